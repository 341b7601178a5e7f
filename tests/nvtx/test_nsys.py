"""Real Nsight Systems, which needs no GPU. Its report holds the whole environment, so only the events are read.

No report goes under tmp_path, which pytest keeps.
"""

import json
import os
import re
import signal
import sqlite3
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from functools import partial
from pathlib import Path

import outside
import psutil
import pytest
from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import KernelManager
from kernel import Kernel

import jupyter_prof as jp
from jupyter_prof.cli import main

CELL = """\
%%profile --nvtx -q {mode}
def train_step():
    with jp.annotate("forward"):
        time.sleep(0.005)
for batch in range(3):
    train_step()
"""

# The kernel is a child of what nsys starts, as it is under `nsys profile jupyter lab`.
DRIVER = """\
import sys
from pathlib import Path
sys.path.insert(0, sys.argv[1])
from kernel import Kernel
kernel = Kernel(Path.cwd() / "kernel")
try:
    kernel.check("%load_ext jupyter_prof\\nimport time, jupyter_prof as jp")
    for cell in sys.argv[2:]:
        kernel.check(cell)
    Path("refusal").write_text(kernel.run("%%profile --nsys\\npass").stderr)
finally:
    kernel.client.stop_channels()
    kernel.manager.shutdown_kernel()
"""

# The other types are the domain's own creation and, at a clean exit, its destruction.
RANGES = """
    SELECT coalesce(text, value), int64Value, start, end FROM NVTX_EVENTS LEFT JOIN StringIds ON textId = id
    WHERE eventType IN (59, 60) AND domainId IN
        (SELECT domainId FROM NVTX_EVENTS WHERE eventType = 75 AND text = 'jupyter_prof')
    ORDER BY start
"""
IN_EACH_STEP = [("train_step", None), ("forward", None)]
SECRET = "a-token-that-only-the-environment-has"


def test_nsys_records_the_ranges_of_a_kernel():
    nsys = outside.require_program("nsys")
    outside.require_native()
    options = ["--trace=nvtx", "--sample=none", "--cpuctxsw=none", "--kill=none", "--output=report", "--export=sqlite"]
    cells = [CELL.format(mode=mode) for mode in ("", "--exact", "--line-profiler")]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "driver.py").write_text(DRIVER)
        driver = [sys.executable, "driver.py", Path(__file__).parents[1], *cells]
        subprocess.run([nsys, "profile", *options, *driver], cwd=folder, check=True)
        with closing(sqlite3.connect(Path(folder, "report.sqlite"))) as report:
            rows = report.execute(RANGES).fetchall()
        loaded = jp.load(Path(folder, "report.sqlite"))
        assert "is recording this process already" in Path(folder, "refusal").read_text()

    assert len(rows) == 10 * len(cells)
    for cell, *ranges in (rows[first : first + 10] for first in range(0, len(rows), 10)):
        assert cell[0] == "cell"
        assert [row[:2] for row in ranges] == [each for step in range(3) for each in [("step", step), *IN_EACH_STEP]]
        for first in range(0, 9, 3):
            *_, starts, ends = zip(cell, *ranges[first : first + 3], strict=True)
            times = [*starts, *reversed(ends)]
            assert times == sorted(times)
    assert (len(loaded.steps), set(loaded.spans.name)) == (9, {"cell", "step", "train_step", "forward"})
    assert not any("NVTX rows" in note for note in loaded.notes)


@pytest.fixture(scope="module")
def root():
    outside.require_program("nsys")
    outside.require_native()
    with tempfile.TemporaryDirectory() as folder:
        assert main(["install-kernel", "--nsys", "--prefix", folder, "--name", "traced"]) == 0
        yield Path(folder)


def start(root, name):
    specs = KernelSpecManager(kernel_dirs=[str(root / "share/jupyter/kernels")])
    manager = partial(KernelManager, kernel_name="traced", kernel_spec_manager=specs)
    kernel = Kernel(root / name, {"TOKEN": SECRET, "TMPDIR": str(root)}, manager)
    kernel.check("%load_ext jupyter_prof\nimport os, subprocess, sys, time, nvtx, jupyter_prof as jp")
    return kernel


@pytest.fixture(scope="module")
def kernels(root):
    # As in a server that was started in the background.
    handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        with ThreadPoolExecutor() as pool:
            started = list(pool.map(partial(start, root), "ab"))
    finally:
        signal.signal(signal.SIGINT, handler)
    yield started
    # nsys needs its temporary folder in order to end.
    left = [process for each in started if each.manager.is_alive() for process in family(each)[0]]
    for each in started:
        each.close()
    wait_for_end(left)


def kept_path(notes):
    (path,) = re.findall(r"reports? (?:is|are in) (.+?)\. (?:It|They) hold", " ".join(notes))
    return Path(path)


def ranges_of(kernel):
    spans = json.loads(kernel.value("jp.last().spans.to_json(orient='records')"))
    return [each for each in spans if each["kind"] == "range"]


CAPTURED = """\
%%profile --nsys --view html
def train_step(batch):
    with jp.annotate("forward"), nvtx.annotate("gemm", domain="lib", color="red", payload=batch + 10):
        time.sleep(0.01)
for batch in range(3):
    train_step(batch)
    nvtx.mark("done", payload=0.5)
left_open = nvtx.start_range("open")
time.sleep(0.01)
"""


def test_one_cell_is_captured_and_merged(kernels):
    kernel = kernels[0]
    kernel.check("with nvtx.annotate('before'): pass")
    reply = kernel.check(CAPTURED)
    ranges, notes = ranges_of(kernel), kernel.value("list(jp.last().notes)")
    assert sorted(each["name"] for each in ranges) == ["forward"] * 3 + ["gemm"] * 3 + ["open"]
    ours, theirs = ([each for each in ranges if each["name"] == name] for name in ("forward", "gemm"))
    assert [[each[key] for key in ("step", "line", "domain", "payload", "lane")] for each in theirs] == [
        [step, 3, "lib", step + 10, "MainThread"] for step in range(3)
    ]
    for outer, inner in zip(ours, theirs, strict=True):
        assert (
            outer["start_s"] - 1e-4
            < inner["start_s"]
            < outer["start_s"] + outer["duration_s"] - inner["duration_s"] + 1e-4
        )
    assert kernel.value("jp.last().events[['name', 'step', 'payload']].values.tolist()") == [
        ["done", step, 0.5] for step in range(3)
    ]
    assert "NVTX ranges that were left open (1) last until the end of the capture." in notes

    report = kept_path(notes)
    assert (list(report.parent.iterdir()), report.stat().st_mode & 0o077) == ([report], 0)
    assert SECRET not in repr(reply.messages)
    loaded = jp.load(report)
    calls = loaded.functions.set_index("function").calls.to_dict()
    assert calls.items() >= {"cell": 1, "train_step": 3, "forward": 3, "gemm": 3, "open": 1}.items()
    assert "before" not in calls and "clock" not in str(loaded) and "`cell`" not in str(loaded.findings)
    assert loaded.steps.step.tolist() == [0, 1, 2] and loaded.wall_s < 60


def test_kernels_capture_side_by_side_also_an_error_and_an_interrupt(kernels, root):
    cell = "%%profile --nsys -q {}\nwith nvtx.annotate({!r}):\n    print('in', flush=True)\n    {}"
    child = "subprocess.run([sys.executable, '-c', 'import nvtx; nvtx.push_range(\"child\"); nvtx.pop_range()']); 1 / 0"

    def interrupt(message):
        if message["content"].get("text") == "in\n":
            kernels[1].manager.interrupt_kernel()

    with ThreadPoolExecutor() as pool:
        failed = pool.submit(kernels[0].run, cell.format(f"--output-dir {root}/100%n", "fails", child))
        interrupted = kernels[1].run(cell.format("", "waits", "time.sleep(100)"), on_message=interrupt)
    assert (failed.result().error[0], interrupted.error[0]) == ("ZeroDivisionError", "KeyboardInterrupt")
    lanes = [{each["name"]: each["lane"] for each in ranges_of(kernel)} for kernel in kernels]
    assert (sorted(lanes[0]), lanes[1]) == (["child", "fails"], {"waits": "MainThread"})
    assert " of process " in lanes[0]["child"]
    assert [kept_path(kernels[0].value("jp.last().notes"))] == list(root.glob("100%n/*/nsys/*"))


INTERRUPT_AT_START = """\
def interrupt_once(event, arguments, left=[True]):
    if event == "subprocess.Popen" and "start" in arguments[1] and left and left.pop():
        __import__("threading").Timer(0.05, os.kill, [os.getpid(), 2]).start()
sys.addaudithook(interrupt_once)
"""


def test_after_an_interrupted_start_each_cycle_of_a_schedule_is_a_capture(kernels):
    kernel = kernels[1]
    kernel.check(INTERRUPT_AT_START)
    reply = kernel.run("%%profile --nsys -q\nprint('ran')")
    assert (reply.error[0], reply.stdout, reply.stderr) == ("KeyboardInterrupt", "", "")
    kernel.check(
        "%%profile --nsys -q --schedule wait=1,active=2,repeat=2\nfor batch in range(7):\n"
        "    with nvtx.annotate('work', payload=batch):\n        time.sleep(0.01)"
    )
    assert [(each["step"], each["payload"]) for each in ranges_of(kernel)] == [(1, 1), (2, 2), (4, 4), (5, 5)]
    folder = kept_path(kernel.value("jp.last().notes"))
    assert sorted(each.name for each in folder.iterdir()) == ["cycle-0.nsys-rep", "cycle-1.nsys-rep"]
    assert jp.load(folder / "cycle-1.nsys-rep").steps.step.tolist() == [4, 5]


def family(kernel):
    launcher = psutil.Process(kernel.manager.provisioner.pid)
    processes = [launcher, *launcher.children(recursive=True)]
    (name,) = {word.partition("=")[2] for each in processes for word in each.cmdline() if "--session-new=" in word}
    (agent,) = [each for each in psutil.process_iter(["cmdline"]) if name in (each.info["cmdline"] or ())]
    return [*processes, agent], name


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def wait_for_end(processes):
    deadline = time.monotonic() + 60
    while any(map(is_alive, processes)) and time.monotonic() < deadline:
        time.sleep(0.05)
    assert not list(filter(is_alive, processes))


def test_a_restart_and_a_kill_leave_no_process_or_session(kernels, root):
    restarted, killed = kernels
    (first, one), (second, other) = map(family, kernels)
    killed.client.execute("%%profile --nsys -q\nprint('in', flush=True)\ntime.sleep(100)")
    while killed.client.get_iopub_msg(timeout=100)["content"].get("text") != "in\n":
        pass
    killed.manager.signal_kernel(signal.SIGKILL)
    restarted.manager.restart_kernel()
    wait_for_end(first + second)
    restarted.client.wait_for_ready(100)
    new = family(restarted)[1]
    variables = os.environ | {"TMPDIR": str(root)}
    sessions = subprocess.check_output(["nsys", "sessions", "list"], env=variables, text=True).split()
    assert (new in sessions, one in sessions, other in sessions) == (True, False, False)


def test_a_script_is_started_again_under_nsys(root):
    (root / "job.py").write_text(
        "import sys, nvtx\nwith nvtx.annotate('work'):\n    print(input(), sys.argv[1:])\nsys.exit(7)\n"
    )
    command = [sys.executable, "-m", "jupyter_prof", "run", "--nsys", "-q", "job.py", "a b", ""]
    done = subprocess.run(command, cwd=root, input="typed\n", capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (7, "typed ['a b', '']\n", "")
    (folder,) = (root / "profiles").iterdir()
    assert jp.load(folder).spans.query("name == 'work'").line.tolist() == [2]
    assert (folder / "nsys" / "report.nsys-rep").is_file()


def test_where_a_kernel_is_installed(root, tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("JUPYTER_DATA_DIR", str(tmp_path / "user"))
    monkeypatch.setattr(sys, "prefix", str(tmp_path / "environment"))
    assert main(["install-kernel", "--nsys", "--user", "--display-name", "Mine"]) == 0
    assert main(["install-kernel", "--nsys", "--sys-prefix"]) == 0
    titles = {
        str(each.parent.relative_to(tmp_path)): json.loads(each.read_text())["display_name"]
        for each in tmp_path.rglob("kernel.json")
    }
    assert titles == {
        "user/kernels/python3-nsys": "Mine",
        "environment/share/jupyter/kernels/python3-nsys": "Python 3 (Nsight Systems)",
    }
    for wrong, complaint in [("--name=../up", "A kernel's name"), ("--nsys-options=--trace=nothing", "nsys launch")]:
        assert main(["install-kernel", "--nsys", wrong]) == 2
        assert complaint in capsys.readouterr().err
    assert len(list(tmp_path.rglob("kernel.json"))) == 2


def test_outside_a_session_nothing_runs(root):
    with pytest.raises(jp.OptionError, match="install-kernel --nsys"), jp.Profiler(nsys=True):
        pytest.fail("it ran")


def test_without_nsys_nothing_runs(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(jp.OptionError, match="Install NVIDIA Nsight Systems"), jp.Profiler(backends=["nsys"]):
        pytest.fail("it ran")
    for words in (["install-kernel", "--nsys", "--prefix", str(tmp_path)], ["run", "--nsys", os.devnull]):
        assert main(words) == 2
        assert "Install NVIDIA Nsight Systems" in capsys.readouterr().err
    assert not list(tmp_path.iterdir())
