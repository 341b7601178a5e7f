"""The magics, in a real kernel and in the terminal."""

import os
import sys
import threading

import pytest
from outside import require_module

pytestmark = pytest.mark.usefixtures("native")
ENGINES = pytest.mark.parametrize("engine", ["", "--line-profiler"])
HOOKS = """(
    __import__('sys').gettrace(), __import__('sys').getprofile(), len(__import__('gc').callbacks),
    [__import__('sys').monitoring.get_tool(n) for n in range(6)] if hasattr(__import__('sys'), 'monitoring') else 0,
)"""


def places(kernel):
    return {row["source"]: (row["file"], row["line"]) for row in kernel.table("lines")}


@ENGINES
def test_lines_are_numbered_as_in_the_editor(kernel, engine):
    kernel.check("\n\n%env B=\\\n2\ndef earlier():\n    return 1")
    kernel.check(f"\n%%profile -q {engine}\n\n\nfirst = earlier()\n%env A=\\\n1\nsecond = 2")
    assert places(kernel) == {
        "return 1": ("Cell In[2]", 6),
        "first = earlier()": ("Cell In[3]", 5),
        "%env A=\\": ("Cell In[3]", 6),
        "second = 2": ("Cell In[3]", 8),
    }


@ENGINES
def test_code_under_other_magics_keeps_its_place(kernel, engine):
    kernel.check("%%time\ndef timed():\n    return 1")
    kernel.check("%%capture\ndef captured():\n    return 2")
    kernel.check(f"%%profile -q {engine}\n%%time\nboth = timed() + captured()")
    found = places(kernel)
    assert found["return 1"] == ("Cell In[2]", 3)
    assert found["return 2"] == ("Cell In[3]", 3)
    assert found["both = timed() + captured()"] == ("Cell In[4]", 3)


@ENGINES
def test_the_line_magic_alone_is_a_cell_of_its_own(kernel, engine):
    kernel.check("def double(n):\n    return 2 * n")
    reply = kernel.check(f"%profile {engine} --name 'a run' -v kept double(21)")
    assert reply.results == [{"text/plain": "42"}]
    assert reply.report.startswith("a run: ")
    assert kernel.hits()["return 2 * n"] == 1
    assert kernel.value("(kept is jp.last(), kept.name, _)") == (True, "a run", 42)
    assert not kernel.check("%profile -q double(1);").results
    assert kernel.check("%profile -q -- -double(1)").results == [{"text/plain": "-2"}]
    kernel.check("import asyncio")
    assert kernel.check("%profile -q await asyncio.sleep(0, 5)").results == [{"text/plain": "5"}]


@ENGINES
def test_the_magic_inside_other_code(kernel, engine):
    kernel.check("def double(n):\n    return 2 * n")
    cell = f"def local(n):\n    result = %profile -q {engine} double(n)\n    return result\n[local(n) for n in (1, 2)]"
    assert kernel.check(cell).results == [{"text/plain": "[2, 4]"}]
    assert (kernel.value("len(jp.history())"), kernel.hits()["return 2 * n"]) == (2, 1)

    body = "made = 0\\nfor n in range(3):\\n    made += double(n)\\nmade"
    reply = kernel.check(f"value = get_ipython().run_cell_magic('profile', '{engine}', '{body}')")
    assert (kernel.value("(value, made)"), kernel.hits()["made += double(n)"]) == ((6, 6), 3)
    assert len(reply.displays) == 1

    reply = kernel.run(f"%%time\n%%profile {engine}\ndouble(1)\n1 / 0")
    assert (reply.error[0], len(reply.displays)) == ("ZeroDivisionError", 1)

    assert not kernel.check(f"%%capture caught\n%%profile {engine}\nprint(double(4))").displays
    assert kernel.value("(caught.stdout, len(caught.outputs))") == ("8\n", 1)


@ENGINES
def test_timing_magics_keep_their_time_on_their_own_line(kernel, engine):
    kernel.check(f"%%profile -q {engine}\nimport time\n%time time.sleep(0.02)\n%timeit -n 2 -r 1 time.sleep(0.01)")
    lines = {row["source"].split()[0]: row for row in kernel.table("lines")}
    assert list(lines) == ["import", "%time", "%timeit"]
    assert all(lines[name]["self_s"] >= 0.02 and lines[name]["hits"] == 1 for name in ("%time", "%timeit"))


def test_a_cancelled_await_stops_counting(kernel):
    kernel.check("import asyncio, contextlib, time")
    cell = """%%profile -q
with contextlib.suppress(TimeoutError):
    async with asyncio.timeout(0.02):
        await asyncio.sleep(100)
time.sleep(0.2)"""
    kernel.check(cell)
    waited_s = {row["source"]: row["wait_s"] for row in kernel.table("lines")}["await asyncio.sleep(100)"]
    assert 0.015 < waited_s <= kernel.value("jp.last().wall_s") - 0.2


def test_bad_input_is_a_usage_error_and_nothing_runs(kernel):
    kernel.check("def train(): pass\nnumber = 3")
    for line, message in {
        "--nvtz": "no option --nvtz. Did you mean --nvtx?",
        "--quiet": "Did you mean -q?",
        "nvtx": "Did you mean --nvtx?",
        "--level line": "not 'line'. Did you mean lines?",
        "--view": "--view needs a value",
        "--name --exact": "--name needs a value",
        "--exact=1": "takes no value",
        "--name 'open": "quote is not closed",
        "-v 2x": "name of a variable",
        "-f trian": "no `trian` and the cell does not bind it. Did you mean train?",
        "-f train.nothing": "no `nothing`",
        "-f number": "int, not a function",
        "-f train()": "takes a name",
        "-m not_a_module": "no such module",
        "-m json.not_a_module": "no such module",
        "--skip /no/such/folder": "no such path or module",
        "--step 2": "no loop on line 2. Loops begin on line 3",
        "--step 99": "no loop on line 99",
        "--step nothing": "no `nothing`",
        "--level all --line-profiler": "cannot go with",
    }.items():
        reply = kernel.run(f"%%profile {line}\nran = True\nfor n in (): pass")
        assert (reply.status, reply.error[0]) == ("error", "UsageError"), line
        assert message in reply.stderr, line
    assert "needs a statement" in kernel.run("%profile --exact").stderr
    assert "no option --bad" in kernel.run("%profile --bad ran = True").stderr
    assert kernel.value("('ran' in globals(), jp.last())") == (False, None)
    assert "running already" in kernel.run("%%profile -q\nouter = 1\n%profile inner = 1").stderr
    assert kernel.hits()["outer = 1"] == 1


@ENGINES
def test_the_cell_may_bind_what_is_to_be_measured(kernel, engine):
    imports = "from colorsys import rgb_to_hsv as hsv\nimport calendar as cal"
    kernel.check(f"%%profile -q {engine} -f hsv -m cal\n{imports}\nhsv(1, 1, 1)\ncal.isleap(4)")
    assert {os.path.basename(row["file"]) for row in kernel.table("lines")} >= {"colorsys.py", "calendar.py"}
    kernel.check(f"%%profile -q {engine} --step inner\nif True:\n    def inner(): pass\n    inner(); inner()")
    assert len(kernel.table("steps")) == 2
    kernel.check(f"%%profile -q {engine} -f len -f never\nif False:\n    never = 1")
    notes = " ".join(kernel.value("jp.last().notes"))
    assert "`len` has no Python code" in notes
    assert "-f never had no effect" in notes


def test_help_config_and_variables(kernel):
    text = kernel.check("%%profile?").payload[0]["data"]["text/plain"]
    for flag in (
        "--nvtx",
        "--exact",
        "--level",
        "-f FUNC",
        "-m MODULE",
        "--skip",
        "--step",
        "--name",
        "-v VAR",
        "--view",
        "-q",
    ):
        assert flag in text
    assert "ProfileMagics.exact" in kernel.check("%config ProfileMagics").stdout
    kernel.check("%config ProfileMagics.quiet = True\nlabel = 'mine'")
    assert not kernel.check("%%profile --name=$label  # a comment\n1").displays
    assert kernel.value("jp.last().name") == "mine"
    assert kernel.check("%%profile --no-quiet --view text\n1").displays[0].keys() == {"text/plain"}


def test_loading_twice_reloading_and_unloading_are_clean(start_kernel):
    kernel = start_kernel()
    state = """(
        sorted(set(vars(get_ipython())) & {'run_code', 'run_ast_nodes'}), len(get_ipython().input_transformers_post),
        len(get_ipython().events.callbacks['post_run_cell']), get_ipython().find_cell_magic('profile') is None,
    )"""
    before = kernel.value(state)
    for line in ("%load_ext", "%load_ext", "%reload_ext"):
        kernel.check(f"{line} jupyter_prof")
        assert len(kernel.check("%%profile\n1").displays) == 1
    assert kernel.value("len(jp.history())") == 3
    reply = kernel.check("%%profile\n%unload_ext jupyter_prof\nstill = 1")
    assert (len(reply.displays), reply.stdout, reply.stderr) == (1, "", "")
    assert kernel.value(state) == before
    assert kernel.run("%%profile\n1").error[0] == "UsageError"


@ENGINES
@pytest.mark.parametrize("wait", ["while True: pass", "time.sleep(100)", "while True: await asyncio.sleep(0.01)"])
def test_an_interrupt_shows_the_profile_so_far_and_leaves_no_hook(kernel, engine, wait):
    kernel.check("import asyncio, time")
    before = kernel.value(HOOKS)

    def interrupt_once_started(message):
        if message["content"].get("text", "").startswith("started"):
            threading.Timer(0.3, kernel.manager.interrupt_kernel).start()

    reply = kernel.run(
        f"%%profile {engine}\nprint('started', flush=True)\n{wait}\nlater = 1", on_message=interrupt_once_started
    )
    assert reply.error[0] in ("KeyboardInterrupt", "CancelledError")
    assert [kind for kind, _ in reply.messages if kind in ("error", "display_data")] == ["error", "display_data"]
    assert wait in kernel.hits()
    assert "later = 1" not in kernel.hits()
    assert kernel.value("bool(jp.last().lines.self_s.sum() <= jp.last().wall_s + 1e-3)")
    assert kernel.value(HOOKS) == before


@ENGINES
def test_the_stack_and_the_threads_are_those_of_a_plain_cell(kernel, engine):
    cell = (
        "import inspect, threading\nprint([each.function for each in inspect.stack(0)][:4], threading.active_count())"
    )
    plain = kernel.check(cell).stdout
    assert kernel.check(f"%%profile {engine}\n{cell}", allow_stdin=True).stdout == plain


def test_a_traceback_has_the_editors_line_numbers(kernel):
    assert "----> 4 1 / 0" in kernel.run("%%profile -q\n\nx = 1\n1 / 0").traceback
    assert "line 3" in kernel.run("%%profile -q\nx = 1\ny = (1 +* 2)").error[1]


def test_a_silent_request_is_profiled_too(kernel):
    kernel.check("%%profile -q\nsilent = 1", silent=True)
    assert kernel.hits() == {"silent = 1": 1}


def test_a_second_run_counts_as_the_first_did(kernel):
    kernel.check("def tick(n):\n    return n + 1")
    kernel.check("%%profile -q\nfor n in range(2_000_000):\n    tick(n)")
    for _ in range(2):
        kernel.check("%%profile -q\nfor n in range(5):\n    tick(n)")
        assert kernel.hits() == {"for n in range(5):": 5, "tick(n)": 5, "return n + 1": 5}
        assert all(row["exact"] for row in kernel.table("lines"))
        assert len(kernel.table("steps")) == 5


def test_terminal_ipython_with_post_mortem_debugging(tmp_path):
    pexpect = require_module("pexpect")
    arguments = ["-m", "IPython", "--simple-prompt", "--no-banner", "--colors=nocolor", "--ext", "jupyter_prof"]
    environment = os.environ | {"IPYTHONDIR": str(tmp_path)}
    with pexpect.spawn(sys.executable, arguments, env=environment, encoding="utf-8", timeout=60) as terminal:
        for typed, expected in [
            ("import time", r"In \[2\]"),
            ("%%profile\nfor n in range(3):\n    time.sleep(0.01)\n\n", r"3 steps of `for n in range\(3\)`"),
            ("%profile (lambda secret: 1 / 0)(6 * 7)", r"ZeroDivisionError: division(?s:.*)no steps"),
            ("%debug", "ipdb>"),
            ("p secret", "42"),
        ]:
            terminal.sendline(typed)
            assert terminal.expect(expected) == 0
