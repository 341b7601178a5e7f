"""The journal of real runs: killed, forked, and on a disk that fills."""

import errno
import os
import signal
import subprocess
import sys
import textwrap
import time

import pytest
from outside import require_native
from profiling import ENGINES, load, profile_main, rows

import jupyter_prof as jp
from jupyter_prof.backends import journal as backend
from jupyter_prof.backends.shared.own_thread import OwnThread, short_turns
from jupyter_prof.formats import journal

SETUP = """
    import glob, os, time
    def work():
        time.sleep(0.01)
    def journal_size(folder):
        return sum(map(os.path.getsize, glob.glob(f"{folder}/*/journal.jprofj")))
    def wait_for_records(folder, count):
        sizes = {12, 0, journal_size(folder)}
        wanted = len(sizes) + count
        while len(sizes) < wanted:
            sizes.add(journal_size(folder))
            work()
"""


@pytest.fixture
def often(monkeypatch):
    monkeypatch.setattr(backend, "INTERVAL_S", 0.05)
    monkeypatch.setattr(backend, "MOST_SHARE", 100)


@pytest.mark.parametrize("engine", ["", "--line-profiler"])
def test_a_killed_kernel_leaves_its_finished_steps(engine, start_kernel, tmp_path):
    if not engine:
        require_native()
    kernel = start_kernel()
    kernel.check("%load_ext jupyter_prof")
    kernel.check(textwrap.dedent(SETUP) + f"folder, first_seen = {str(tmp_path)!r}, {{}}")
    # The second record was begun after the first was seen, so it has all the steps before that.
    cell = f"""\
        %%profile {engine} --output-dir {tmp_path}
        for step in range(99999):
            work()
            jp.track("train", "loss", step)
            if (size := journal_size(folder)) > 12:
                first_seen.setdefault(size, step)
            if len(first_seen) == 2:
                open(f"{{folder}}/seen", "x", 1).write(f"{{min(first_seen.values())}}\\n")
                os.kill(os.getpid(), 9)
    """
    kernel.check("import jupyter_prof as jp")
    kernel.client.execute(textwrap.dedent(cell))
    assert kernel.manager.provisioner.process.wait(120) == -signal.SIGKILL

    (folder,) = (each for each in tmp_path.iterdir() if each.is_dir())
    profile, finished = jp.load(folder), int((tmp_path / "seen").read_text())
    assert profile.steps.step.tolist()[:finished] == list(range(finished))
    lines, by_step = profile.lines, profile.step_lines
    (sleep,) = lines[lines.source == "time.sleep(0.01)"].itertuples()
    sleeps = by_step[(by_step.file == sleep.file) & (by_step.line == sleep.line) & (by_step.step < finished)]
    assert len(sleeps) == finished > 0
    assert sleeps.total_s.median() > 0.009
    assert len(profile.steps) - 1 <= sleep.hits <= len(profile.steps)
    assert [each.value for each in profile._recording.entries][:finished] == list(range(finished))
    assert "journal of a run that was killed" in profile.notes[0]
    assert "for step in range(99999)" in str(profile)


@pytest.mark.parametrize("options", ENGINES)
def test_the_journal_agrees_with_the_profile_and_goes_at_a_clean_end(options, often, tmp_path):
    source = f"""{SETUP}
    import jupyter_prof as jp, shutil
    def main():
        for step in jp.steps(range(20)):
            for _ in range(step % 3):
                work()
        wait_for_records({str(tmp_path)!r}, 2)
        shutil.copy(glob.glob({f"{tmp_path}/*/journal.jprofj"!r})[0], {str(tmp_path / "copy")!r})
    """
    whole = profile_main(tmp_path, source, output_dir=tmp_path, **options)
    copy = jp.load(tmp_path / "copy")
    # Until the run ends, the last step may yet go on.
    assert copy.steps.duration_s[:-1].tolist() == pytest.approx(whole.steps.duration_s[:-1].tolist(), abs=1e-4)
    for step in range(19):
        assert getattr(rows(copy.step(step)).get("time.sleep(0.01)"), "hits", 0) == step % 3
    assert set(copy.spans.lane) <= set(whole.spans.lane) == {"steps", "MainThread"}
    assert len(whole._recording.lanes) == 1
    (folder,) = tmp_path.glob("*/profile.jprof")
    assert not folder.with_name(journal.FILE_NAME).exists()


def test_a_disk_that_fills_is_a_note_and_leaves_the_journal_whole(often, tmp_path, monkeypatch):
    write, records, refusals = os.write, [], []

    def write_to_small_disk(descriptor, data):
        if data[:4] == b"PART":
            records.append(descriptor)
            return write(descriptor, data[: None if len(records) == 1 else 100])
        if records[1:] == [descriptor] and not refusals:
            refusals.append(descriptor)
            raise OSError(errno.ENOSPC, "No space left on device")
        return write(descriptor, data)

    monkeypatch.setattr(os, "write", write_to_small_disk)
    work = load(tmp_path, SETUP)["work"]
    with jp.Profiler(quiet=True, output_dir=tmp_path) as profiler:
        while not refusals:
            work()
        time.sleep(0.2)
        left = next(tmp_path.glob(f"*/{journal.FILE_NAME}")).read_bytes()
    assert any(note.startswith("The journal ended after") and "No space" in note for note in profiler.profile.notes)
    assert rows(profiler.profile)["time.sleep(0.01)"].hits > 0
    (tmp_path / "left").write_bytes(left)
    assert not any("cut off" in note for note in jp.load(tmp_path / "left").notes)


@pytest.mark.parametrize(("many_costs", "waits"), [(10_000, True), (-1, False)])
def test_costly_records_come_less_often_unless_rows_are_the_cause(many_costs, waits, often, tmp_path, monkeypatch):
    monkeypatch.setattr(backend, "MANY_COSTS", many_costs)
    monkeypatch.setattr(backend, "MOST_SHARE", 1e-4)
    wait_for_records = load(tmp_path, SETUP)["wait_for_records"]
    with jp.Profiler(quiet=True, output_dir=tmp_path) as profiler:
        wait_for_records(tmp_path, 2)
    assert any("The journal was costly to write" in note for note in profiler.profile.notes) == waits


def test_a_flush_that_comes_due_as_the_run_stops_is_not_called_costly(often, tmp_path, monkeypatch):
    monkeypatch.setattr(backend, "MANY_COSTS", -1)
    monkeypatch.setattr(backend, "MOST_SHARE", 1e-9)
    stop = OwnThread.stop
    monkeypatch.setattr(OwnThread, "stop", lambda thread: (time.sleep(0.3), stop(thread)))
    wait_for_records = load(tmp_path, SETUP)["wait_for_records"]
    with jp.Profiler(quiet=True, output_dir=tmp_path) as profiler:
        wait_for_records(tmp_path, 2)
    assert not any("The journal was costly to write" in note for note in profiler.profile.notes)


@pytest.mark.filterwarnings("ignore:.*multi-threaded.*:DeprecationWarning")
def test_a_forked_child_neither_writes_nor_removes_the_journal(often, tmp_path):
    wait_for_records, child = load(tmp_path, SETUP)["wait_for_records"], None
    try:
        with jp.Profiler(quiet=True, output_dir=tmp_path):
            wait_for_records(tmp_path, 1)
            if child := os.fork():
                assert os.waitpid(child, 0)[1] == 0
                wait_for_records(tmp_path, 1)
                (path,) = tmp_path.glob("*/*.jprof*")
                (tmp_path / "copy").write_bytes(path.read_bytes())
            else:
                time.sleep(0.2)
    finally:
        if child == 0:
            os._exit(0)
    lines = jp.load(tmp_path / "copy").lines
    assert "time.sleep(0.2)" not in lines.source.tolist()
    assert "time.sleep(0.01)" in lines.source.tolist()


@pytest.mark.parametrize("engine", ["", "line_profiler=True"])
def test_the_first_record_imports_nothing_beside_the_users_code(engine, tmp_path):
    program = f"""{SETUP}
    import sys, jupyter_prof as jp
    with jp.Profiler(quiet=True, output_dir=".", {engine}):
        before = set(sys.modules)
        wait_for_records(".", 1)
        print(sorted(set(sys.modules) - before), flush=True)
        os._exit(0)
    """
    assert subprocess.check_output([sys.executable, "-c", textwrap.dedent(program)], cwd=tmp_path) == b"[]\n"


@pytest.mark.parametrize("set_meanwhile", [None, 0.002])
def test_the_switch_interval_is_put_back_unless_the_user_has_set_it(monkeypatch, set_meanwhile):
    before, sleep = sys.getswitchinterval(), time.sleep
    monkeypatch.setattr(time, "sleep", lambda _: sleep(before))
    try:
        with short_turns():
            assert sys.getswitchinterval() < before
            if set_meanwhile:
                sys.setswitchinterval(set_meanwhile)
        assert sys.getswitchinterval() == (set_meanwhile or before)
    finally:
        sys.setswitchinterval(before)
