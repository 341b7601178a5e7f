"""How `--dask` is read, and the arithmetic of its clocks."""

import sys

import pytest

import jupyter_prof as jp
from jupyter_prof.backends.dask.clocks import Offset, offset
from jupyter_prof.cli.run import _read
from jupyter_prof.contract.errors import OptionError
from jupyter_prof.ipython.arguments import parse, split


@pytest.mark.parametrize(
    "statement",
    [
        *("f(x)", "x = f()", "x += 1", "x", "x -1", "x -y", "print (x)", "a if b else c", "x in y", "x % 2", "x != 2"),
        *("await f()", "for x in y: f(x)", "not x", "x: int = 3", "a, b = f()", "x = %time f()", "'text' * 3"),
        *("a.b.compute()", "[f(x) for x in y]", "%time f()", "match = 1", "x  # why"),
    ],
)
@pytest.mark.parametrize("value", [True, "client", "self.client", "tcp://127.0.0.1:8786", "localhost:8786", "$where"])
def test_the_line_magic_tells_a_client_from_the_statement(value, statement):
    assert split(f"--dask {'' if value is True else value} {statement}") == ([("dask", value)], statement)


def test_a_value_before_other_options_or_with_an_equals_sign():
    assert split("--dask client -q f()") == ([("dask", "client"), ("quiet", True)], "f()")
    assert split("--dask -q client") == ([("dask", True), ("quiet", True)], "client")
    assert split("--dask client -- (a).b") == split("--dask=client (a).b") == ([("dask", "client")], "(a).b")


@pytest.mark.parametrize(
    ("line", "defaults", "expected"),
    [
        ("", {}, False),
        ("--dask", {}, True),
        ("--dask # the default one", {}, True),
        ("--dask client # mine", {}, "client"),
        ("--with dask", {}, True),
        ("--with dask --dask client", {}, "client"),
        ("", {"dask": "client"}, "client"),
        ("--no-dask", {"dask": "client", "backends": ["dask"]}, False),
    ],
)
def test_the_cell_magic(line, defaults, expected):
    assert parse(line, True, defaults, str).options.dask == expected


@pytest.mark.parametrize("line", ["--no-dask=client", "--dask=", "--with dask --no-dask", "--dask a b"])
def test_bad_lines_are_refused(line):
    with pytest.raises(OptionError):
        parse(line, True, {}, str)


def test_the_command_takes_only_an_address():
    for words, value in ((["--dask"], True), (["--dask", "tcp://127.0.0.1:1"], "tcp://127.0.0.1:1")):
        command = _read([*words, "train.py", "1"])
        assert (command.values["dask"], command.program, command.arguments) == (value, "train.py", ["1"])


def test_defaults_and_names_in_a_kernel(kernel):
    kernel.check("clients = []")
    for value, message in (("'client'", "no `client`. It has to exist"), ("'clients.first'", "AttributeError")):
        kernel.check(f"%config ProfileMagics.dask = {value}")
        assert message in kernel.run("%%profile\npass").error[1]
    kernel.check("%%profile --no-dask\npass")


def test_without_dask_the_error_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(OptionError, match="pip install"):
        jp.Profiler(dask=True).start()


def test_the_narrowest_comparison_decides_and_the_error_covers_all():
    assert offset([(3599, 3601)]) == (3600, 1)
    assert offset([(3599, 3601), (3598, 3610)]) == (3600, 10)


def test_drift_widens_the_error():
    assert offset([(0, 2), (10, 12)]) == (6, 6)
    assert Offset(6, 1).against(Offset(10, 2)) == (-4, 3)
