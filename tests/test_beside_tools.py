"""Debuggers, coverage.py and %autoreload in a real kernel. They and the profiler must both give their right answer."""

import re
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from debugger import Debugger
from outside import require_installed

pytestmark = pytest.mark.usefixtures("native")

CELL = """\
%%profile -q {options}
def double(n):
    twice = 2 * n
    return twice
total = 0
for n in range(3):
    {pause}
    total += double(n)
print(total)
"""
HITS = {"twice = 2 * n": 3, "return twice": 3, "for n in range(3):": 3, "total += double(n)": 3, "print(total)": 1}


def check_counts(kernel, true_hits=HITS, *, is_whole=True):
    rows = {row["source"]: row for row in kernel.table("lines")}
    if is_whole:
        assert {text: rows[text]["hits"] for text in true_hits} == true_hits
    for text in true_hits.keys() & rows.keys():
        assert rows[text]["hits"] == true_hits[text] if rows[text]["exact"] else rows[text]["hits"] <= true_hits[text]


def converse(kernel, cell, *commands):
    """Runs the cell, and types each command at the debugger's next prompt."""

    def type_commands():
        for command in commands:
            kernel.client.get_stdin_msg(timeout=30)
            kernel.client.input(command)

    with ThreadPoolExecutor(1) as typist:
        typing = typist.submit(type_commands)
        reply = kernel.run(cell, allow_stdin=True)
        typing.result()
    return reply


def test_debugpy_stops_steps_and_detaches(kernel):
    require_installed("debugpy")
    debugger = Debugger(kernel)
    for options in ("", "--exact"):
        cell = CELL.format(options=options, pause="abs(n)")
        debugger.break_at(cell, 8)
        assert debugger.run(cell) == ("<module>", 8)
        assert debugger.go("stepIn") == ("double", 3)
        assert debugger.go("next") == ("double", 4)
        assert debugger.go("stepOut") == ("<module>", 8)
        assert (debugger.go("continue"), debugger.value("n")) == (("<module>", 8), "1")
        assert (debugger.go("continue"), debugger.value("total")) == (("<module>", 8), "2")
        assert (debugger.detach() if options else debugger.go("continue")) == "ok"
        check_counts(kernel)
    assert debugger.printed == "6\n6\n"


def test_debugpy_stops_in_code_that_is_left_to_the_sampler(kernel):
    require_installed("debugpy")
    cell = "%%profile -q\ndef tick(n):\n    if n == 49_999:\n        return 1\nfor n in range(50_000):\n    tick(n)\n"
    debugger = Debugger(kernel)
    debugger.break_at(cell, 4)
    assert (debugger.run(cell), debugger.value("n")) == (("tick", 4), "49999")
    assert debugger.go("continue") == "ok"
    check_counts(kernel, {"if n == 49_999:": 50_000, "tick(n)": 50_000, "return 1": 1}, is_whole=False)
    assert not all(row["exact"] for row in kernel.table("lines"))


@pytest.mark.parametrize("call", ["breakpoint()", "__import__('pdb').set_trace()"])
def test_a_breakpoint_call_steps_as_it_does_without_the_magic(kernel, call):
    cell = CELL.format(options="", pause=f"n or {call}")
    commands = ["tbreak 3", "c", "next", "return", "step", "next", "next", "step", "step", "p 'n', n", "c"]
    # With debugpy installed the kernel sends `breakpoint()` there, whether or not it is attached.
    kernel.check("import sys; sys.breakpointhook = sys.__breakpointhook__")
    plain, profiled = (converse(kernel, each, *commands) for each in (cell.replace("%%", "# ", 1), cell))
    assert profiled.status == "ok" and "('n', 1)" in profiled.stdout and profiled.stdout.endswith("6\n")
    assert stops(profiled) == stops(plain) and len(stops(plain)) >= 8
    check_counts(kernel)


def stops(reply):
    return re.findall(r"\.py\((\d+)\)(\S+)\(\)", re.sub(r"\x1b\[[\d;]*m", "", reply.stdout))


def test_post_mortem_debugging_finds_the_frames_of_the_cell(kernel):
    cell = CELL.format(options="", pause="double(None if n == 2 else n)")
    commands = ["p 'inner', n", "up", "p 'outer', n", "quit"]
    assert kernel.run(cell).error[0] == "TypeError"
    asked = converse(kernel, "%debug", *commands)
    kernel.check("%pdb on")
    for reply in (asked, converse(kernel, cell, *commands)):
        assert "('inner', None)" in reply.stdout and "('outer', 2)" in reply.stdout
        assert stops(reply) == [("3", "double"), ("7", "<module>")]
    check_counts(kernel, {"twice = 2 * n": 5, "return twice": 4, "total += double(n)": 2})


MODULE = """\
def sign(n):
    if n < 0:
        return -1
    if n == 99_999:
        return 2
    return 1
def evens(size):
    for n in range(size):
        if n % 2 == 0:
            yield n + 1
def work(size):
    total = 0
    for n in evens(size):
        total += sign(n)
    return total
"""
CORES = ["ctrace", "pytrace"] + ["sysmon"] * (sys.version_info >= (3, 14))


@pytest.mark.parametrize("core", CORES)
def test_coverage_sees_the_same_branches(kernel, core):
    require_installed("coverage")
    kernel.check(f"""
import coverage, pathlib, runpy
pathlib.Path("signs.py").write_text({MODULE!r})
def prepare():
    global tool, work
    tool = coverage.Coverage(data_file=None, branch=True, include="signs.py")
    tool.set_option("run:core", {core!r})
    work = runpy.run_path("signs.py")["work"]
def arcs():
    data = tool.get_data()
    return sorted(data.arcs(*data.measured_files()))
""")

    def arcs_of(*cells):
        for cell in ("prepare()", *cells):
            assert not kernel.check(cell).stderr
        return kernel.value("arcs()")

    for size, options in [(10, ""), (100_000, ""), (1000, "--exact")]:
        magic, work = f"%%profile -q {options}\n", f"work({size})\n"
        plain = arcs_of(f"tool.start()\n{work}tool.stop()")
        assert (2, 4) in plain and (2, 3) not in plain and ((4, 5) in plain) == (size == 100_000)
        for cells in (["tool.start()", magic + work, "tool.stop()"], [f"{magic}tool.start()\n{work}tool.stop()"]):
            assert arcs_of(*cells) == plain
            true_hits = {"if n < 0:": size // 2, "if n % 2 == 0:": size, "return total": 1}
            check_counts(kernel, true_hits, is_whole=size < 100_000)


@pytest.mark.parametrize("mode", ["2", "2 --full"])
def test_autoreload_brings_new_code_and_its_rows_or_a_note(kernel, mode):
    source = "class Shop:\n    def price(self):\n        return {}\ndef rate():\n{}    return Shop().price()\n"

    def save(text, time):
        kernel.check(f"pathlib.Path('shop.py').write_text({text!r}); os.utime('shop.py', (now + {time},) * 2)")

    kernel.check("import os, pathlib, sys, time\nsys.path.append(os.getcwd())\nnow = time.time()")
    kernel.check(f"%load_ext autoreload\n%autoreload {mode}")
    save(source.format(1, ""), 0)
    kernel.check("from shop import Shop, rate\nkept = Shop()")
    cell = "%%profile -q\nprint(rate(), kept.price())"
    assert kernel.check(cell).stdout == "1 1\n"
    first = kernel.table("lines")
    for price, above in [(2, ""), (3, "print(end='')\n\n")]:
        save(above + source.format(price, "    abs(0)\n"), 5 * price)
        assert kernel.check(cell).stdout == f"{price} {price}\n"
        shift = above.count("\n")
        rows = {(row["line"] - shift, row["source"], row["hits"]) for row in kernel.table("lines")}
        are_right = {(3, f"return {price}", 2), (5, "abs(0)", 1), (6, "return Shop().price()", 1)} <= rows
        assert are_right != any("shop.py no longer has" in note for note in kernel.value("jp.last().notes"))
        assert are_right or mode == "2"
    assert kernel.value("jp.history()[0].lines.source.tolist()") == [row["source"] for row in first]
