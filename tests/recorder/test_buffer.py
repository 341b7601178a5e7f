"""With a small `buffer_mb` old detail folds, while totals, the number of steps and the slow steps stay right."""

import subprocess
import sys
import textwrap

import numpy as np
import pytest
from profiling import calls, load, profile_main, rows

import jupyter_prof as jp

STEPS, SLOW = 60_000, [3, 777, 20_001, 20_002, 41_000]
BODY = f"""
    import time
    import jupyter_prof as jp
    def work(step):
        if step in {SLOW}:
            time.sleep(0.1)
        return step
"""
LOOPS = {
    "a loop": "for step in range(STEPS):\n    work(step)",
    "jp.step": "for step in range(STEPS):\n    work(step)\n    jp.step()",
    "jp.steps": "for step in jp.steps(range(STEPS)):\n    work(step)",
}


def folded(tmp_path, main, body=BODY, **options):
    source = textwrap.dedent(body) + f"STEPS = {STEPS}\ndef main():\n" + textwrap.indent(main, "    ")
    return profile_main(tmp_path, source, exact=True, buffer_mb=1, **options)


def check_steps(recording, count=STEPS):
    steps = recording.steps
    assert len(steps) < count / 5 and steps.count.sum() == count
    assert (np.diff(steps.number) == steps.count[:-1]).all() and steps.number[0] == 0
    assert np.allclose((steps.start_s + steps.duration_s)[:-1], steps.start_s[1:])
    assert np.isin(recording.costs.step, [-1, *steps.number]).all()


@pytest.mark.parametrize("name", LOOPS)
def test_totals_the_number_of_steps_and_the_slow_steps_stay_right(tmp_path, name):
    profile = folded(tmp_path, LOOPS[name])
    steps, lines = profile._recording.steps, rows(profile)
    check_steps(profile._recording)
    assert (lines["return step"].hits, calls(profile)["work"], lines["time.sleep(0.1)"].hits) == (STEPS, STEPS, 5)
    assert 0.5 <= lines["time.sleep(0.1)"].total_s <= profile.lines.self_s.sum() <= profile.wall_s * 1.001
    slow = steps.take(np.isin(steps.number, SLOW))
    assert slow.count.tolist() == [1] * 5 and (slow.duration_s >= 0.1).all()
    assert profile.step(777).lines.set_index("source").hits["time.sleep(0.1)"] == 1
    buckets = steps.take(steps.count > 1)
    assert (buckets.longest_s >= 0.99 * buckets.duration_s / buckets.count).all()
    assert (buckets.longest_s <= 1.01 * buckets.duration_s).all()
    assert any("were folded into" in each for each in profile.notes) and not len(profile._recording.pauses)


def test_the_longest_spans_stay_and_so_do_those_that_are_open(tmp_path):
    source = BODY + "    def main():\n        for step in range(60_000):\n            work(step)\n"
    names = load(tmp_path, source)
    with jp.Profiler(quiet=True, exact=True, buffer_mb=1, functions=[names["work"]]) as profiler:
        names["main"]()
    spans = profiler.profile.spans.query("name == 'work'")
    assert len(spans) < 20_000 and (spans.duration_s >= 0.1).sum() >= 5
    assert profiler.profile.spans.query("name == 'main'").duration_s.item() >= spans.duration_s.sum()
    assert any(f"leaves out {60_000 - len(spans):,} older" in each for each in profiler.profile.notes)


def test_batches_keep_their_epochs(tmp_path):
    main = "for epoch in range(6):\n    for batch in jp.steps(range(10_000)):\n        work(0)"
    recording = folded(tmp_path, main)._recording
    check_steps(recording)
    assert (recording.step_tags.epoch == recording.steps.number // 10_000).all()
    assert (recording.step_tags.epoch == (recording.steps.number + recording.steps.count - 1) // 10_000).all()


def test_pauses_keep_their_length_and_take_no_hits(tmp_path):
    main = "for step in jp.steps(range(STEPS)):\n    work(0)\n    jp.pause()\n    work(1)\n    jp.resume()"
    profile = folded(tmp_path, main)
    recording = profile._recording
    check_steps(recording)
    assert calls(profile)["work"] == STEPS and len(recording.pauses) < STEPS / 4
    assert profile.lines.self_s.sum() + recording.pauses.duration_s.sum() == pytest.approx(profile.wall_s, rel=0.1)


def test_a_schedule_records_its_share_of_the_steps(tmp_path):
    profile = folded(tmp_path, LOOPS["jp.steps"], schedule="wait=3,active=1")
    check_steps(profile._recording)
    assert calls(profile)["work"] == STEPS // 4


def test_tasks_that_wait_across_steps_keep_their_time(tmp_path):
    body = """
        import asyncio, time
        import jupyter_prof as jp
        waited = []
        async def wait():
            for _ in range(STEPS // 20):
                start = time.perf_counter()
                await asyncio.sleep(0)
                waited.append(time.perf_counter() - start)
        async def count():
            for step in jp.steps(range(STEPS // 20)):
                await asyncio.sleep(0.0)
        async def run():
            await asyncio.gather(count(), *(wait() for _ in range(20)))
    """
    profile = folded(tmp_path, "asyncio.run(run())\njp.track('true', 'waited', sum(waited))", body)
    line, true_s = rows(profile)["await asyncio.sleep(0)"], profile.entries.value.item()
    assert line.hits == STEPS and 0.7 * true_s < line.total_s <= true_s
    assert profile._recording.steps.count.sum() == STEPS // 20


def test_the_journal_of_a_folding_run_has_each_hit_once(tmp_path):
    main = (
        "for step in jp.steps(range(STEPS)):\n    work(step)\n    if step == 41_001: time.sleep(1.2)\ntime.sleep(1.2)"
    )
    profile = folded(tmp_path, main, output_dir=tmp_path, keep_files=True)
    journal = jp.load(profile.folder / "journal.jprofj")
    assert rows(journal)["return step"].hits == STEPS
    steps = journal._recording.steps
    assert steps.count.sum() == STEPS and (np.diff(steps.number) == steps.count[:-1]).all()
    assert jp.load(profile.folder)._recording.steps.count.tolist() == profile._recording.steps.count.tolist()


GROWING = {
    "steps and calls": "for step in jp.steps(range(size)):\n    work(step)",
    "code of libraries": "for number in range(size // 8):\n    eval(compile(f'{number} + 1', '<made>', 'eval'))",
    "code of the user's": "for number in range(size // 20):\n    eval(compile(f'{number} + 1', 'made.py', 'eval'))",
    "threads": "for number in range(size // 100):\n    in_a_thread()",
}


@pytest.mark.usefixtures("native")
@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize("name", GROWING)
def test_memory_stays_within_the_buffer(tmp_path, name):
    (tmp_path / "grow.py").write_text(f"""
import threading
import jupyter_prof as jp
def resident_mb():
    return int(open("/proc/self/statm").read().split()[1]) * 4096 / 1e6
def work(step):
    return step
def in_a_thread():
    (thread := threading.Thread(target=work, args=[0])).start()
    thread.join()
def main(size):
{textwrap.indent(GROWING[name], "    ")}
main(100_000)
with jp.Profiler(quiet=True, exact=True, buffer_mb=4, functions=[work]) as profiler:
    before = resident_mb()
    main(1_000_000)
    print(resident_mb() - before)
assert str(profiler.profile) and "stopped early" not in str(profiler.profile.notes)
""")
    done = subprocess.run([sys.executable, "grow.py"], cwd=tmp_path, capture_output=True, text=True)
    assert done.stderr == "" and float(done.stdout) < 4.5


@pytest.mark.parametrize("value", [0, -1, 0.5, "much", True, None, float("nan"), float("inf"), 10**400])
def test_a_buffer_is_a_number_of_megabytes(value):
    with pytest.raises(jp.OptionError, match="--buffer-mb is a number of megabytes"):
        jp.Profiler(buffer_mb=value)
