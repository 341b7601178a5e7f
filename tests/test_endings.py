"""Where a run ends: after an error, with the last of overlapping calls, and before the shell's own work."""

import asyncio
import glob
import signal
import sys
import threading
import time
from contextlib import suppress
from dataclasses import replace

import pytest
from made_up import training_run
from outside import require_native
from profiling import ENGINES, load, rows
from test_cli_run import RUN, finished, in_own_folder, saved, write, write_notebook  # noqa: F401

import jupyter_prof as jp
from jupyter_prof.cli import main
from jupyter_prof.model.recording import KILLED
from jupyter_prof.profile import Profile


def ending_notes(profile):
    return [note for note in profile.notes if "incomplete" in note]


@pytest.mark.parametrize(
    "error, words",
    [
        (ValueError("secret"), "was cut short by `ValueError`"),
        (KeyboardInterrupt(), "was interrupted"),
        (SystemExit(3), "ended with exit status 3"),
        (SystemExit("secret"), "ended with exit status 1"),
        (SystemExit(0), None),
        (SystemExit(), None),
    ],
)
def test_a_profile_says_how_its_code_ended(error, words):
    profiler = jp.Profiler(quiet=True)

    def block():
        with profiler:
            raise error

    @profiler
    def call():
        raise error

    def start_and_stop():
        profiler.start()
        try:
            raise error
        finally:
            profiler.stop()

    for form in (block, call, start_and_stop):
        with pytest.raises(type(error)):
            form()
        assert ending_notes(profiler.profile) == [f"The code {words}, so this run is incomplete."] * bool(words)


def test_errors_that_did_not_end_the_code_are_no_ending():
    profiler = jp.Profiler(quiet=True)

    @profiler
    def recurse(depth):
        if not depth:
            raise ValueError
        with suppress(ValueError):
            recurse(depth - 1)

    @profiler
    def count():
        yield from range(9)

    recurse(1)
    items = count()
    next(items)
    items.close()
    try:
        raise ValueError
    except ValueError:
        profiler.start().stop()
    assert [ending_notes(each) for each in jp.history()[-3:]] == [[], [], []]


@pytest.mark.parametrize("ending, words", [("ValueError", "was cut short by `ValueError`"), (KILLED, "was killed")])
def test_comparisons_warn_of_an_incomplete_run_and_do_not_pass_it(ending, words, capsys):
    whole = Profile(training_run().recording())
    cut = Profile(replace(whole._recording, ending=ending))
    whole.save("whole.jprof")
    cut.save("cut.jprof")
    for files, which in ((["whole.jprof", "cut.jprof"], "second"), (["cut.jprof", "whole.jprof"], "first")):
        assert main(["compare", *files, "--fail-over", "10%"]) == 2
        output, errors = capsys.readouterr()
        assert (
            f"the {which} run {words}" in errors and "not times of the same work" in output and "Passed" not in output
        )
    assert "same work" not in str(jp.compare(cut.step(3), cut.step(4)))
    assert "same work" in jp.compare(cut.step(3), cut.step(-1))._repr_mimebundle_()["text/html"]


def test_the_line_on_the_previous_run_skips_incomplete_runs_and_names_other_options():
    def change(fails=False, **options):
        with suppress(ZeroDivisionError), jp.Profiler(quiet=True, **options):
            time.sleep(0.001 / (not fails))
        return jp.last()._summary.change

    assert (change(), change(fails=True)) == ("", "")
    assert "the last complete run" in change()
    assert "the previous run" in change()
    assert change(level="marks").endswith(", but the runs differ in `--level`.")
    assert "differ in --level" in str(jp.compare(*jp.history()[-2:]))


def test_show_says_that_a_script_failed(capsys):
    write("work.py", "raise SystemExit(4)")
    assert finished(*RUN, "-q", "work.py")[0] == 4
    assert main(["show", *glob.glob("profiles/*")]) == 0
    assert "The code ended with exit status 4" in capsys.readouterr().out


def test_a_cell_that_may_fail_does_not_end_a_notebook():
    write_notebook("work.ipynb", ("1 / 0", "raises-exception"), "{}[0]")
    assert finished(*RUN, "-q", "work.ipynb")[0] == 1
    assert ending_notes(saved()) == ["A cell was cut short by `KeyError`, so this run is incomplete."]


@pytest.mark.skipif(sys.platform == "win32", reason="needs signals")
def test_sigterm_leaves_a_journal_that_loads():
    source = """
        import glob, os, signal, time
        for step in range(99999):
            time.sleep(0.01)
            if sum(map(os.path.getsize, glob.glob("profiles/*/journal.jprofj"))) > 12:
                os.kill(os.getpid(), signal.SIGTERM)
    """
    write("work.py", source)
    assert finished(*RUN, "work.py")[0] == -signal.SIGTERM
    profile = saved()
    assert len(profile.steps) > 1 and rows(profile)["time.sleep(0.01)"].total_s > 0
    assert "killed" in profile.notes[0] and profile._recording.ending == KILLED


OVERLAPPING = """
    import asyncio, time
    async def wait(seconds):
        await asyncio.sleep(seconds)
    def work(arrived, may_end, seconds):
        arrived.set()
        may_end()
        time.sleep(seconds)
"""


@pytest.mark.parametrize("engine", ENGINES)
def test_a_run_lasts_until_the_last_overlapping_call_ends(tmp_path, engine):
    if not engine:
        require_native()
    profiles, code = [], load(tmp_path, OVERLAPPING)
    profiler = jp.Profiler(quiet=True, on_trace_ready=profiles.append, **engine)
    wait, work = profiler(code["wait"]), profiler(code["work"])

    async def both():
        await asyncio.gather(wait(0.005), wait(0.1))

    asyncio.run(both())
    first_arrived, second_arrived = threading.Event(), threading.Event()
    first = threading.Thread(target=work, args=(first_arrived, second_arrived.wait, 0))
    first.start()
    first_arrived.wait()
    work(second_arrived, first.join, 0.1)

    in_tasks, in_threads = profiles
    assert min(in_tasks.wall_s, in_threads.wall_s) >= 0.099
    assert rows(in_tasks)["await asyncio.sleep(seconds)"].hits == 2
    if not engine:
        assert rows(in_threads)["time.sleep(seconds)"].total_s >= 0.099
    assert jp.running() is None


def test_a_callback_that_calls_the_function_starts_no_run():
    calls = []
    work = jp.Profiler(quiet=True, on_trace_ready=lambda _profile: work())(lambda: calls.append(bool(jp.running())))
    work()
    assert calls == [True, False]


SLOW = """
import time, jupyter_prof as jp
class Slow(Exception):
    def __repr__(self):
        time.sleep(0.3)
        return "slow"
    def _render_traceback_(self):
        return [repr(self)]
"""


def test_a_kernel_keeps_its_own_work_off_the_clock_and_shows_a_report_once(kernel):
    kernel.check(SLOW)
    kernel.check("%profile_start")
    assert kernel.run("raise Slow").status == "error"
    assert kernel.check("Slow()").results == [{"text/plain": "slow"}]
    kernel.check("time.sleep(0.05)")
    assert "A cell was cut short by `Slow`" in kernel.check("%profile_stop").report
    assert 0.05 <= kernel.value("jp.last().wall_s") < 0.3

    kernel.check("%%profile\ntime.sleep(0.05)\nSlow()")
    assert 0.05 <= kernel.value("jp.last().wall_s") < 0.3
    for cell in ("%%profile\n1 / 0", "%profile 1 / 0", "pass\n%profile 1 / 0", "%%profile\n%%capture\n1 / 0"):
        assert "The code was cut short by `ZeroDivisionError`" in kernel.run(cell).report

    reply = kernel.check("profiler = jp.Profiler().start()\nprofiler.stop()")
    assert len(reply.displays) == 1 and [list(each) for each in reply.results] == [["text/plain"]]
    assert reply.results[0]["text/plain"].startswith("<Profile ") and "incomplete" not in reply.report
    assert len(kernel.check("display(profiler.start().stop())").displays) == 2
    assert "text/html" in kernel.check("profiler.profile").results[0]
