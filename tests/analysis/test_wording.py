import pytest

from jupyter_prof.analysis.units import format_change, format_ratio, format_seconds, format_share
from jupyter_prof.analysis.wording import code, gist, list_steps, name_line, ordinal, split_code


@pytest.mark.parametrize("text", ["x", "a`b", "``", "`x`", "</script>", "a `` b ` c"])
def test_code_comes_back_as_it_was_written(text):
    parts = split_code(f"at {code(text)} in {code('f')}.")
    assert parts == [(False, "at "), (True, text), (False, " in "), (True, "f"), (False, ".")]


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("return gzip.compress(data, 9)  # why", "gzip.compress(data, 9)"),
        ('stats["median"] = X.sort(0)', "X.sort(0)"),
        ("x, y = load(step)", "load(step)"),
        ("total += f(x)", "total += f(x)"),
        ("r=list(p.map(f, xs))", "list(p.map(f, xs))"),
        ("a==f(b)", "a==f(b)"),
        ("def f(i): return sum(i)", "sum(i)"),
        ("def f(i):", "def f(i)"),
        ("c = a @ b", "c = a @ b"),
        ("f(key = g(1))", "f(key = g(1))"),
        ("if a == f(b):", "if a == f(b)"),
        ("print('# kept', \"it's\")  # it's gone", "print('# kept', \"it's\")"),
    ],
)
def test_the_gist_of_a_line(line, expected):
    assert gist(line) == expected


def test_a_line_s_name():
    assert name_line("f(x)", "outer.<locals>.inner", "a.py", 3) == "`f(x)` in `inner`"
    assert name_line("f(x)", "outer.<locals>.<lambda>", "a.py", 3) == "`f(x)`"
    assert name_line("", "<module>", "/src/a.py", 3) == "line 3 of `a.py`"
    assert len(name_line("f(" + "1, " * 5000 + ")", "<module>", "a.py", 3)) < 70


def test_lists_of_steps():
    assert [list_steps(each) for each in ([3], [0, 1, 2], [1, 5, 6], list(range(0, 100, 5)))] == [
        "3",
        "0–2",
        "1, 5–6",
        "0, 5, 10, …, 95",
    ]
    assert " ".join(map(ordinal, (2, 3, 11, 21, 112, 1000))) == "2nd 3rd 11th 21st 112th 1,000th"


def test_numbers():
    times = [0, 4.5e-6, 0.0321, 0.9999, 1.644, 125, 7260]
    assert ", ".join(map(format_seconds, times)) == "0 s, 4.5 µs, 32 ms, 1.00 s, 1.64 s, 2 min 05 s, 2 h 01 min"
    assert (format_change(0.112), format_change(-1.2)) == ("+112 ms", "−1.20 s")
    assert (format_share(0.001), format_share(0.384), format_ratio(4.49)) == ("<1%", "38%", "4.5×")
