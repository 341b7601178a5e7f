"""With no other tool attached, `--nvtx` shows the ranges of a C library and of Python's `nvtx`."""

import json
import shutil
import subprocess
import sys
import tempfile
import textwrap
import uuid
from collections import Counter
from pathlib import Path

import pytest
from kernel import Kernel

LOAD = """\
import ctypes
library = ctypes.CDLL({path!r})
library.start.restype, library.end.argtypes = ctypes.c_uint64, [ctypes.c_uint64]
library.set_up()
"""
# The usual notebook: libraries are first used in a cell that is not profiled.
SETUP = """\
import asyncio, os, threading, time, nvtx, jupyter_prof as jp
@nvtx.annotate("decode", color="red", domain="io", category="codec")
def decode():
    time.sleep(0.001)
"""


class Notebook:
    def __init__(self, kernel):
        self.kernel = kernel

    def profile(self, cell, options="", error=None):
        cell = f"%%profile --nvtx -q {options}\n{textwrap.dedent(cell).strip()}"
        reply = self.kernel.run(cell, cell_id=uuid.uuid4().hex)
        assert (reply.error and reply.error[0]) == error, reply.traceback or reply.stderr

    def _rows(self, frame, columns):
        rows = self.kernel.value(f"{frame}.reindex(columns={list(columns)}).fillna('').values.tolist()")
        return [tuple(row) if len(row) > 1 else row[0] for row in rows]

    def spans(self, *columns, kind="range", of="jp.last()"):
        return self._rows(f"{of}.spans.query('kind == {json.dumps(kind)}')", columns)

    def marks(self, *columns):
        return self._rows("jp.last().events", columns)

    def counts(self, of="jp.last()"):
        return self.kernel.value(f"{of}.spans.query('kind == \"range\"').name.value_counts().to_dict()")

    @property
    def notes(self):
        return [each for each in self.kernel.value("list(jp.last().notes)") if "NVTX" in each]


@pytest.fixture(scope="module")
def notebook(emitter):
    with tempfile.TemporaryDirectory() as root:
        kernel = Kernel(Path(root))
        for cell in ("%load_ext jupyter_prof", LOAD.format(path=str(emitter)), SETUP):
            kernel.check(cell)
        yield Notebook(kernel)
        kernel.close()


def run_python(folder, source, *arguments):
    (folder / "script.py").write_text(source)
    done = subprocess.run([sys.executable, *arguments, "script.py"], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_our_declarations_agree_with_the_headers(compile_c):
    assert compile_c("abi").exists()


def test_a_c_librarys_ranges_lie_under_their_line_and_step(notebook):
    notebook.profile("for i in range(3):\n    time.sleep(0.001)\n    library.solve(10 + i)", "--exact")
    found = notebook.spans("name", "step", "line", "depth", "domain", "category", "color", "payload")
    assert found == [
        row
        for i in range(3)
        for row in [("solve", i, 4, 1, "solver", "algebra", "#76b900", 10 + i), ("factor", i, 4, 2, "", "", "", "")]
    ]
    assert min(notebook.spans("duration_s")) >= 0.002
    assert notebook.spans("name", "depth", kind="line") == [("library.solve(10 + i)", 0)] * 3
    assert notebook.marks("name", "step", "line", "domain", "payload") == [
        ("converged", i, 4, "solver", 0.5) for i in range(3)
    ]
    assert notebook.notes == []
    table = notebook.kernel.value("str(jp.last())").partition("kind")[2]
    assert "solver · algebra" in table
    assert "library.solve" not in table


def test_pythons_nvtx_is_heard_and_our_own_ranges_are_not_shown_twice(notebook):
    cell = """
        for i in range(2):
            with nvtx.annotate("batch", payload=i):
                decode()
            with jp.annotate("ours"):
                jp.mark("once")
        nvtx.mark("done", payload=2.5)
    """
    notebook.profile(cell, "--exact")
    each_step = [("batch", 3, "", "#0000ff"), ("decode", 4, "io", "#ff0000"), ("ours", 0, "", "")]
    assert notebook.spans("name", "line", "domain", "color") == each_step * 2
    assert notebook.marks("name", "payload") == [("once", ""), ("once", ""), ("done", 2.5)]
    # The `with` line only opens its range, so it has no span above it.
    assert notebook.spans("name", kind="line")[:-1] == ["decode()"] * 2
    assert notebook.kernel.value("__import__('sys').modules['jupyter_prof.profiler.current'].is_heard") is False


def test_every_form_of_call(notebook):
    notebook.profile("library.every_form()")
    assert notebook.marks("name", "category") == [("mark A", ""), ("mark W €😀", ""), ("mark Ex", "narrow")]
    assert notebook.spans("name", "domain", "category") == [
        *[("start A", "", ""), ("start W", "", ""), ("start Ex", "", "größer")],
        *[("push W", "", ""), ("push Ex", "", "7"), ("registered W", "weiß", "own")],
    ]


def test_every_type_of_payload(notebook):
    notebook.profile("library.every_payload()\nlibrary.structured()\nnvtx.mark('list', payload=[1, 2])")
    assert notebook.marks("payload") == [2**63, -(2**40), 0.1, 4_000_000_000, -7, 1.5, "", ""]
    assert notebook.spans("name", "depth") == [("around", 1), ("(unnamed)", 2), ("(unnamed)", 2)]
    assert notebook.notes == ["Left out 4 structured NVTX payloads: only single numbers are read."]


def test_pushes_pair_up_within_a_domain_and_return_their_level(notebook):
    calls = "[library.push(b'a'), library.push_in_solver(b'b'), library.push(b'c'), library.pop(), library.pop(), "
    calls += "time.sleep(0.002), library.pop_in_solver(), library.pop()]"
    notebook.profile(f"levels = {calls}")
    assert notebook.kernel.value("levels") == notebook.kernel.value(calls) == [0, 0, 1, 1, 0, None, 0, -1]
    ends = {name: start_s + length_s for name, start_s, length_s in notebook.spans("name", "start_s", "duration_s")}
    assert ends["c"] <= ends["a"] < ends["b"] - 0.002


def test_quick_ranges_on_neighbouring_lines_and_names_that_share_a_buffer(notebook):
    cell = """
        name = ctypes.create_string_buffer(2)
        for i in range(2000):
            name.value = b"a"; library.repeat(name, 1)
            name.value = b"b"; library.repeat(name, 1)
    """
    notebook.profile(cell, "--exact")
    assert Counter(notebook.spans("name", "line")) == {("a", 4): 2000, ("b", 5): 2000}


def test_native_threads_that_end_and_ranges_that_they_end_for_another(notebook):
    notebook.profile("x = 1\nlibrary.in_threads()")
    found = Counter((name, lane.split()[0], line) for name, lane, line in notebook.spans("name", "lane", "line"))
    assert found == {
        ("in thread", "worker", 3): 3000,
        ("forgotten", "worker", 3): 3,
        ("handed over", "MainThread", 3): 3,
    }
    assert len(set(notebook.spans("lane"))) == 4
    assert notebook.notes == ["Closed 3 NVTX ranges that the run or a thread had left open: `forgotten`."]


def test_python_threads_have_their_own_lines_and_tasks_may_overlap(notebook):
    cell = """
        def work():
            library.repeat(b"in work", 1)
        async def wait(name, delay):
            started = nvtx.start_range(name)
            await asyncio.sleep(delay)
            nvtx.end_range(started)
        thread = threading.Thread(target=work, name="loader")
        thread.start(), thread.join()
        await asyncio.gather(wait("short", 0.01), wait("long", 0.03))
    """
    notebook.profile(cell, "--exact")
    assert notebook.spans("name", "line") == [("in work", 3), ("short", 5), ("long", 5)]
    assert notebook.spans("lane")[0] == "loader"
    assert notebook.spans("duration_s")[2] >= 0.03


def test_ranges_across_the_ends_of_a_run_and_unbalanced_calls_are_notes(notebook):
    notebook.kernel.check("library.push(b'earlier'); earlier = library.start(b'earlier')")
    cell = """
        library.pop(), library.end(earlier)
        library.pop(), library.end(12345), library.end(0)
        twice = library.start(b'twice'); library.end(twice), library.end(twice)
        library.push(b'open'); later = library.start(b'started')
        1 / 0
    """
    notebook.profile(cell, error="ZeroDivisionError")
    assert notebook.spans("name") == ["twice", "open", "started"]
    assert notebook.notes == [
        "Closed 2 NVTX ranges that the run or a thread had left open: `open`, `started`.",
        "Ignored 3 unbalanced NVTX calls: a pop or an end of no open range.",
        "Left out 2 NVTX ranges that began before the run.",
    ]
    notebook.profile("library.repeat(b'next', 1), library.pop(), library.end(later)")
    assert notebook.spans("name") == ["next"]
    assert notebook.notes == ["Left out 2 NVTX ranges that began before the run."]


def test_awkward_names(notebook, tmp_path):
    cell = r"""
        for name in (b"caf\xe9", None, b"", "é".encode() * 5000, b"<b>`\n"):
            library.push(name), library.pop()
        library.push_wide("a\udc80"), library.pop()
    """
    notebook.profile(cell)
    assert notebook.spans("name") == [r"caf\xe9", "(unnamed)", "(unnamed)", "é" * 500, "<b>`\n", r"a\xed\xb2\x80"]
    assert notebook.notes == [r"NVTX names that are not UTF-8 are shown with escapes: `caf\xe9`, `a\xed\xb2\x80`."]
    notebook.kernel.check(f"jp.last().show(); jp.last().save({str(tmp_path / 'run.jprof')!r})")


def test_the_names_that_torchs_emit_nvtx_gives_lose_their_serial_numbers(notebook):
    names = [b"aten::mm, seq = 7, op_id = 31, sizes = [[8, 4], []], input_op_ids = [(29,0)]", b"aten::t, op_id = 32"]
    notebook.profile(f"for name in {[*names, b'a, b']}:\n    library.repeat(name, 1)")
    found = notebook.spans("name", "detail", "payload")
    assert found == [("aten::mm", "[[8, 4], []]", 7), ("aten::t", "", ""), ("a, b", "", "")]


def test_a_frequent_name_gives_way_to_rare_ones(notebook):
    notebook.profile("library.repeat(b'hot', 3_000_000)\nlibrary.repeat(b'rare', 5)")
    assert notebook.counts() == {"hot": 1_000_000, "rare": 5}
    assert notebook.notes[0].startswith("Only the first 1,000,000 of 3,000,000 NVTX ranges and marks of `hot`")


def test_names_and_open_ranges_are_bounded(notebook):
    deep = "any(library.push(b'deep') < 0 for _ in range(10_005)), any(library.pop() < 0 for _ in range(10_005))"
    notebook.profile(f"{deep}\nlibrary.number(100_100)")
    assert notebook.kernel.value("jp.last().spans.name.value_counts()[['deep', '(too many names)']].tolist()") == [
        10_000,
        103,
    ]
    too_deep, too_many = notebook.notes
    assert "5 NVTX ranges that began while too many were open" in too_deep
    assert "stands for 103 ranges" in too_many


def test_a_schedules_cycles_get_their_ranges_and_its_pauses_take_no_room(notebook):
    cell = """
        cycles = []
        plan = jp.schedule(wait=1, active=2)
        with jp.Profiler(nvtx=True, quiet=True, schedule=plan, on_trace_ready=cycles.append):
            for i in jp.steps(range(7)):
                library.solve(i)
                library.repeat(b"waiting", 0 if i % 3 else 1_100_000)
    """
    notebook.kernel.check(textwrap.dedent(cell))
    for cycle, steps in enumerate([(1, 2), (4, 5)]):
        found = notebook.spans("name", "step", "payload", "line", of=f"cycles[{cycle}]")
        assert [row for row in found if row[0] == "solve"] == [("solve", step, step, 6) for step in steps]
    assert notebook.counts() == {"solve": 4, "factor": 4}
    assert notebook.notes == []


def test_the_journal_gets_the_ranges(notebook, tmp_path):
    cell = f"""
        import pathlib
        library.solve(1)
        journal = None
        while not (journal and journal.stat().st_size > 1000):
            time.sleep(0.1)
            journal = next(pathlib.Path({str(tmp_path)!r}).glob("*/*journal*"), None)
        library.solve(2)
    """
    notebook.profile(cell, f"--output-dir {tmp_path} --keep-files")
    assert notebook.spans("name", "line", of="jp.load(journal)")[:2] == [("solve", 3), ("factor", 3)]
    assert notebook.counts() == {"solve": 2, "factor": 2}


def test_runs_and_forks_beside_a_thread_that_never_stops_emitting(notebook):
    cell = """
        if not (child := os.fork()):
            library.repeat(b"in child", 1000)
            os._exit(0)
        assert os.waitpid(child, 0)[1] == 0
        time.sleep(0.02)
    """
    notebook.kernel.check("library.set_chatting(1)")
    for options in ("", "--line-profiler", "--memory", ""):
        notebook.profile(cell, options)
        assert set(notebook.spans("name", "lane")) == {("chat", "chatter")}
    notebook.kernel.check("library.set_chatting(0)")


def test_children_inherit_the_listener_and_can_listen_for_themselves(notebook, emitter, tmp_path):
    script = LOAD.format(path=str(emitter)) + textwrap.dedent("""
        import jupyter_prof as jp
        with jp.Profiler(nvtx=True, quiet=True) as profiler:
            library.solve(1)
        print(profiler.profile.spans.query("kind == 'range'").name.tolist(), profiler.profile.notes)
    """)
    (tmp_path / "child.py").write_text(script)
    command = [sys.executable, str(tmp_path / "child.py")]
    assert notebook.kernel.value(f"__import__('subprocess').check_output({command})") == b"['solve', 'factor'] []\n"
    assert notebook.kernel.value("'NVTX_INJECTION64_PATH' in os.environ") is False


def test_a_library_that_started_nvtx_too_early_is_named(emitter, start_kernel, tmp_path):
    early, unused = (shutil.copy(emitter, tmp_path / name) for name in ("early.so", "unused.so"))
    notebook = Notebook(start_kernel())
    notebook.kernel.check(LOAD.format(path=str(early)) + f"unused = ctypes.CDLL({str(unused)!r})")
    notebook.kernel.check("import nvtx\nnvtx.mark('early')\n%load_ext jupyter_prof")
    notebook.profile("library.solve(1)\nunused.repeat(b'heard', 1)")
    assert notebook.spans("name") == ["heard"]
    [note] = notebook.notes
    assert note.startswith("`early.so`, `nvtx` had started NVTX before we could listen")

    notebook.kernel.check("%env NVTX_DISABLE=1")
    notebook.profile("unused.repeat(b'unheard', 1)")
    assert (notebook.spans("name"), notebook.notes) == (
        [],
        ["NVTX_DISABLE is set, so libraries' NVTX ranges are not shown."],
    )


def test_a_script_is_heard_from_its_first_line(emitter, tmp_path):
    import jupyter_prof as jp

    script = LOAD.format(path=str(emitter)) + "library.solve(1)\n"
    run_python(tmp_path, script, "-m", "jupyter_prof", "run", "--nvtx", "--output-dir", "runs")
    spans = jp.load(next(tmp_path.glob("runs/*/profile.jprof"))).spans.query("kind == 'range'")
    assert spans[["name", "line"]].values.tolist() == [["solve", 5], ["factor", 5]]
