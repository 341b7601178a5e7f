"""`--memory` in what is read during a run: the journal, and a schedule's cycles."""

import ctypes
import signal
import subprocess
import sys
import textwrap
from dataclasses import replace

import pytest
from made_up import training_run
from profiling import ENGINES, rows
from test_memory import IMPORTS, MB, Memory, about, loop, measure, tracker  # noqa: F401

import jupyter_prof as jp
from jupyter_prof.backends import journal as backend
from jupyter_prof.formats import journal
from jupyter_prof.model.recording import Provenance

LEAK = "kept.append(np.ones(125_000))"
WAIT = """
def wait_for_records(folder):
    import glob, os
    sizes = {0, 12}
    while len(sizes) < 5:
        sizes.add(sum(map(os.path.getsize, glob.glob(f"{folder}/*/journal.jprofj"))))
        time.sleep(0.002)
"""


@pytest.fixture
def from_journal(tmp_path, monkeypatch):
    monkeypatch.setattr(backend, "INTERVAL_S", 0.02)
    monkeypatch.setattr(backend, "MOST_SHARE", 100)

    def run(source, **options):
        source = f"{WAIT}\nwait = lambda: wait_for_records({str(tmp_path)!r})\n{textwrap.dedent(source)}"
        whole = measure(tmp_path, source, output_dir=tmp_path, keep_files=True, **options)
        return Memory(jp.load(whole.profile.folder / journal.FILE_NAME))

    return run


def test_a_killed_script_leaves_its_leak(tmp_path):
    source = loop(LEAK, "time.sleep(0.01)", over="jp.steps(range(30))")
    end = "    wait_for_records('.')\n    __import__('os').kill(__import__('os').getpid(), 9)\nmain()"
    (tmp_path / "work.py").write_text(IMPORTS + WAIT + source + end)
    command = [sys.executable, "-m", "jupyter_prof", "run", "--memory", "--output-dir", ".", "work.py"]
    assert subprocess.run(command, cwd=tmp_path, timeout=100).returncode == -signal.SIGKILL
    (folder,) = tmp_path.glob("*_pid*")
    profile = jp.load(folder)
    assert profile.steps.growth_bytes.tolist()[1:29] == [about(MB)] * 28
    assert (rows(profile)[LEAK].growth_bytes, rows(profile)[LEAK].peak_bytes) == (about(30 * MB), about(30 * MB))
    assert profile.counters.query("name == 'held memory'").value.iloc[-1] == about(30 * MB)
    assert [each.source for each in profile.findings if each.kind == "memory"] == [LEAK]


@pytest.mark.parametrize("engine", ENGINES)
def test_a_step_that_spans_records_has_its_growth_and_peak(from_journal, engine):
    temporary = "temporary = np.ones(250_000)"
    memory = from_journal(
        loop(LEAK, "wait()", temporary, "del temporary", "wait()", over="jp.steps(range(3))"), **engine
    )
    assert memory.steps.growth_bytes.tolist() == [about(MB, 0.2)] * 3
    assert memory.steps.peak_bytes.tolist() == [about(3 * MB)] * 3
    assert (memory.growth[LEAK], memory.peak[LEAK]) == (about(3 * MB), about(3 * MB))
    assert (memory.growth[temporary], memory.peak[temporary]) == (about(0), about(2 * MB))


def test_the_journal_counts_pages_as_they_come_to_be_used(from_journal):
    source = """
        def main():
            kept.append(np.zeros(50_000_000))
            wait()
            kept[0][:5_000_000] = 1
            wait()
    """
    memory = from_journal(source)
    # Pages can be 2 MB large.
    assert memory.growth["kept.append(np.zeros(50_000_000))"] == about(40 * MB, 0.15)
    assert memory.profile.counters.value.max() == about(40 * MB, 0.15)


def test_without_the_c_module_the_journal_has_steps_and_no_line_has_columns(from_journal, monkeypatch):
    monkeypatch.setitem(sys.modules, "jupyter_prof.backends.memory.allocations", None)
    # Pages that earlier tests left resident would be used again.
    ctypes.CDLL(None).malloc_trim(0)
    memory = from_journal(loop("kept.append(np.ones(5_000_000))", "wait()", over="jp.steps(range(2))"))
    assert memory.profile.steps.growth_bytes.sum() == about(80 * MB, 0.25)
    assert "growth_bytes" not in memory.profile.lines and "resident size" in memory.notes


def test_a_journal_without_memory_has_no_columns_and_says_so(tmp_path):
    writer = journal.Writer(tmp_path / "old")
    writer.append(replace(training_run().recording(), provenance=Provenance(options={"memory": True})))
    writer.close()
    profile = jp.load(tmp_path / "old")
    assert "peak_bytes" not in {*profile.lines, *profile.steps, *profile.step_lines}
    assert "`--memory`" in profile.notes[1]


def test_each_cycle_has_its_memory(tmp_path):
    cycles, schedule = [], jp.schedule(wait=2, warmup=1, active=3, repeat=3)
    measure(tmp_path, loop(LEAK, over="jp.steps(range(20))"), schedule=schedule, on_trace_ready=cycles.append)
    assert len(cycles) == 3
    for number, cycle in enumerate(cycles, 1):
        assert (rows(cycle)[LEAK].growth_bytes, rows(cycle)[LEAK].peak_bytes) == (about(3 * MB), about(number * 3 * MB))
        assert cycle.steps.growth_bytes.tolist() == [about(MB)] * 3
        assert cycle.counters.value.max() == about(number * 6 * MB, 0.2)


@pytest.mark.parametrize("active, repeat", [(3, 1), (1, 1), (3, 0)])
def test_a_few_recorded_steps_name_the_line_of_a_climb(tmp_path, active, repeat):
    source = loop(LEAK, "batch = np.ones(250_000)", "time.sleep(0.001)", over="jp.steps(range(30))")
    profile = measure(tmp_path, source, schedule=jp.schedule(wait=2, warmup=1, active=active, repeat=repeat)).profile
    (finding,) = (each for each in profile.findings if each.kind == "memory")
    assert finding.source == LEAK and len(finding.steps) >= 28
    assert f"MB in all: allocated at `{LEAK}`" in finding.message
