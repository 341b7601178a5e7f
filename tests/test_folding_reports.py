"""What markers and backends report keeps to its share of the buffer, while its totals and extremes stay right."""

import enum
import math
import random
import time
import tracemalloc
from contextlib import nullcontext

import numpy as np
import pytest
from outside import require_native
from profiling import ENGINES, calls, load, profile_main, rows

import jupyter_prof as jp
from jupyter_prof.analysis.counters import total_energy
from jupyter_prof.backends.shared.timeline import Timeline, pauses_and_gaps
from jupyter_prof.contract import buffer
from jupyter_prof.contract.engine import Part, Pause
from jupyter_prof.contract.notes import LEFT_OUT, Notes
from jupyter_prof.contract.reported import Reported
from jupyter_prof.model.recording import Recording, Steps
from jupyter_prof.profile import Profile
from jupyter_prof.profiler.finishing.building import build
from jupyter_prof.worker.tasks import TaskLog

ROOM = 100_000


def small(switches=()):
    reported = Reported(1)
    states = [(when, bool(why), bool(why & ~Pause.OFF_CLOCK)) for when, why in switches]
    reported.buffer.off_clock = lambda: nullcontext(states)
    return reported


def held(reported):
    assert not reported.buffer.fault
    return sum(log.size for log in reported.buffer.logs)


def built(reported, wall_s, switches=(), **tables):
    timeline = Timeline(1, "MainThread")
    timeline.add_ranges(reported.all_ranges(), 0.0)
    spans = timeline.finish(wall_s)
    times, reasons = np.array(switches).reshape(-1, 2).T
    pauses, gaps = pauses_and_gaps(times, reasons.astype(int), wall_s)
    tables |= {"lanes": tuple(timeline.lanes), "labels": timeline.labels, "spans": spans, "pauses": pauses}
    return Profile(build(Part(Recording("native", wall_s, **tables), 0.0, gaps, 0), reported.between()))


def table(profile):
    totals, labels = profile._summary.label_totals, profile._summary.by_family.labels
    rows = zip(totals.label, totals.count.tolist(), totals.total_s.tolist(), totals.self_s.tolist(), strict=True)
    return {labels[label].name: values for label, *values in rows}


def nest(reported, chance, now, depth=0):
    name = chance.choice("abcd") if depth else "all"
    key = object()
    reported.open_ranges[key] = name, 1, "MainThread", 0, "", "", now
    for _ in range(chance.randrange(4 - depth) if depth else 4000):
        now = nest(reported, chance, now + chance.random() / 1000, depth + 1)
    now += chance.expovariate(1000) ** 2 * 1000
    reported.ranges.add((*reported.open_ranges[key], now))
    del reported.open_ranges[key]
    return now


@pytest.mark.parametrize("reasons", [(), (Pause.BY_USER, Pause.OFF_CLOCK)])
def test_the_table_of_ranges_is_as_without_a_fold_and_the_longest_stay(reasons):
    chance = random.Random(0)
    times = sorted(chance.uniform(0, 30) for _ in range(200 * bool(reasons)))
    switches = [(when, 0 if index % 2 else chance.choice(reasons)) for index, when in enumerate(times)]
    folded, whole = small(switches), Reported()
    wall_s, _ = (nest(each, random.Random(1), 0.0) for each in (folded, whole))
    assert held(folded) <= ROOM < held(whole) / 5
    ours, theirs = built(folded, wall_s, switches), built(whole, wall_s, switches)
    assert table(ours).keys() == set("abcd") | {"all"}
    for name, values in table(theirs).items():
        assert table(ours)[name] == pytest.approx(values)
    longest = [each.spans.nlargest(50, "duration_s").start_s.tolist() for each in (ours, theirs)]
    assert longest[0] == longest[1] and len(ours.spans) < len(theirs.spans) / 5
    assert "leaves out older, short ranges" in ours.notes[0] and not theirs.notes
    halves = [each.between(0, wall_s / 2) for each in (ours, theirs)]
    assert table(halves[0])["a"][0] == pytest.approx(table(halves[1])["a"][0], rel=0.05)


def test_names_with_a_counter_merge_and_the_frequent_stay_exact():
    reported = small()
    for step in range(10_000):
        reported.ranges.add(("load", 1, "MainThread", 0, "", "", step, step + 0.25))
        reported.ranges.add((f"step {step}", 1, "MainThread", 0, "", "", step, step + 0.5 + step % 7 / 100))
        reported.events.add((f"mark {step}", step, 1))
        reported.spans.add(("copy", "memcpy", "gpu", step, step + 0.125))
    profile = built(reported, 10_000)
    assert held(reported) <= ROOM and profile._recording.events.count.sum() == 10_000
    found = table(profile)
    assert found.keys() == {"load", "step N", "copy"} and found["step N"][0] == 10_000
    assert found["load"] == [10_000, 2500, 2500] and found["copy"] == [10_000, 1250, 1250]
    assert any("rare names of older ranges" in each for each in profile.notes)


def test_marks_are_all_counted_and_a_rare_one_stays(tmp_path):
    reported = small()
    for step in range(30_000):
        reported.events.add(("rare" if step % 10_000 == 5 else "tick", step, 1))
    built(reported, 30_000).save(tmp_path / "marks.jprof")
    profile = jp.load(tmp_path / "marks.jprof")
    assert profile.events.query("name == 'rare'").time_s.tolist() == [5, 10_005, 20_005]
    assert held(reported) <= ROOM and "29,997" in str(profile)


def test_curves_keep_their_extremes_their_totals_and_even_detail():
    reported, odd = small(), {300: 9.0, 20_000: -9.0, 777: math.nan}
    reported.entries.add(("run", "seed", 7, 0.0))
    for step in range(50_001):
        reported.entries.add(("train", "loss", odd.get(step, math.sin(step)), step))
        reported.readings.add(("energy", "J", "gpu0", True, 3.0 * step, step))
    profile = built(reported, 50_000)
    loss = np.array([(each.time_s, each.value) for each in profile._recording.entries if each.name == "loss"])
    assert held(reported) <= ROOM and total_energy(profile._recording) == 150_000
    assert {0, 300, 777, 20_000, 50_000} <= set(loss[:, 0]) and profile.entries.value[0] == 7
    assert np.histogram(loss[:, 0], 10)[0].min() >= 5


@pytest.mark.parametrize(
    "entry", [lambda n: ("weights", [float(n)] * 500), lambda n: (f"name {n}", n), lambda n: (f"log {n}", "x" * 900)]
)
def test_large_values_and_endless_names_are_bounded_and_the_latest_stays(entry):
    reported = small()
    for step in range(1500):
        reported.add_entry("train", *entry(step))
        assert held(reported) <= ROOM
    assert reported.between().entries[-1][1:3] == entry(1499)


def test_items_add_up_and_a_slow_step_keeps_its_own():
    reported, duration_s = small(), np.where(np.arange(20_000) == 900, 9.0, 1.0)
    ends = np.cumsum(duration_s)
    for step, end in enumerate(ends.tolist()):
        reported.step_tags.add((end - 0.1, end - 0.1, *(("save", 5.0) if step == 900 else ("train", 32.0))))
    steps = Steps(np.arange(20_000), ends - duration_s, duration_s, 0 * ends)
    recording = built(reported, ends[-1], steps=steps)._recording
    tags = recording.step_tags
    assert held(reported) <= ROOM and tags.items == pytest.approx(np.where(duration_s > 1, 5, 32))
    assert [recording.step_labels[each] for each in tags.label[899:902]] == ["train", "save", "train"]


def test_parts_lose_and_repeat_nothing_across_folds():
    reported, start, counts = small(), None, []
    for _ in range(5):
        for step in range(7000):
            reported.events.add(("tick", step, 1))
        end = reported.extent()
        for step in range(5000):
            reported.events.add(("tick", step, 1))
        counts.append(sum(count for _, _, count in reported.between(start, end).events))
        start = end
    assert counts == [7000, 12_000, 12_000, 12_000, 12_000]


def test_the_size_that_is_counted_is_the_memory_that_is_held():
    tracemalloc.start()
    try:
        reported = Reported()
        for step in range(10_000):
            reported.add_entry("train", "loss", step / 7)
        used = tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()
    assert 0.8 < used / held(reported) < 1.2
    assert reported.buffer.room / (used / 10_000) > 500_000


def test_a_subclass_of_str_is_kept_as_text():
    name, reported = enum.StrEnum("Phase", ["load"]).load, small()
    reported.entries.add((name, name, {name: [name]}, 0.0))
    assert reported.between().entries == [("load", "load", {"load": ["load"]}, 0.0)]


def test_a_fold_that_fails_or_is_interrupted_loses_nothing(monkeypatch):
    errors, reported = [ValueError("broken"), KeyboardInterrupt()], small()

    def fail(*_):
        raise errors.pop()

    monkeypatch.setattr(buffer.Log, "_reduced", fail)
    added = 0
    while errors:
        added += 1
        try:
            reported.events.add(("tick", added, 1))
        except KeyboardInterrupt:
            assert len(errors) == 1
    reports = reported.between()
    assert len(reports.events) == added and "ValueError: broken" in reports.notes[0]


def test_notes_are_bounded_and_one_kind_does_not_crowd_out_another():
    notes = Notes()
    for step in range(5000):
        notes += [f"Step {step:,} failed.", "Again."]
    notes.append("The last word.")
    assert len(notes) == 23 and notes[-2:] == [LEFT_OUT, "The last word."]


def test_a_note_can_be_brought_up_to_date_any_number_of_times():
    notes = Notes()
    for count in range(1, 100):
        notes.withdraw(f"There are {count - 1} reports.")
        notes.append(f"There are {count} reports.")
    assert notes == ["There are 99 reports."]


MARKERS = """
    import threading
    import jupyter_prof as jp
    def work(steps):
        for step in range(steps):
            with jp.annotate("load"):
                jp.track("train", "loss", float(step))
            jp.mark("tick")
    def main():
        thread = threading.Thread(target=work, args=[2000])
        thread.start()
        with jp.annotate("all"):
            for _ in range(100):
                work(50)
                jp.step(items=8)
        thread.join()
"""


@pytest.mark.parametrize("engine", ENGINES)
def test_a_real_run_with_two_threads_and_a_journal(tmp_path, engine):
    profile = profile_main(tmp_path, MARKERS, buffer_mb=1, output_dir=tmp_path, **engine)
    for each in (profile, jp.load(profile.folder)):
        assert table(each)["load"][0] == each._recording.events.count.sum() == 7000
        assert each.entries.value.max() == 1999 and np.nansum(each._recording.step_tags.items) == 800
    assert len(profile.entries) < 3500 and not any("pause" in each for each in profile.notes)
    assert "7,000" in profile._repr_mimebundle_()["text/plain"]


@pytest.mark.parametrize("engine", ENGINES)
def test_a_fold_is_in_no_line_and_no_range(monkeypatch, engine):
    fold, folds = buffer.Log.fold, []
    monkeypatch.setattr(buffer.Log, "fold", lambda *given: (folds.append(time.sleep(0.2)), fold(*given)))
    with jp.Profiler(quiet=True, buffer_mb=1, **engine) as profiler:
        began = time.monotonic()
        while len(folds) < 2:
            with jp.annotate("step"):
                jp.track("train", "loss", 0.5)
        took_s = time.monotonic() - began
    profile = profiler.profile
    assert max(table(profile)["step"][1], profile.lines.self_s.sum() - 0.05) < profile.wall_s < took_s - 0.35
    assert profiler.entries.value.iloc[-1] == 0.5
    profiler.clear_entries()
    assert profiler.entries.empty


def test_the_time_of_folding_markers_is_said_and_that_of_packing_is_overhead(monkeypatch):
    fold, pack, packs = buffer.Log.fold, buffer.Log.pack, []
    monkeypatch.setattr(buffer.Log, "fold", lambda *given: (time.sleep(0.2), fold(*given)))
    monkeypatch.setattr(buffer.Log, "pack", lambda log: (packs.append(time.sleep(0.002)), pack(log)))
    require_native()
    with jp.Profiler(quiet=True, buffer_mb=1) as profiler:
        for _ in range(6400):
            with jp.annotate("step"):
                pass
    assert any(note.startswith("Folding took") for note in profiler.profile.notes)
    assert profiler.profile._recording.overhead_s >= 100 * 0.002


def test_a_journal_says_once_what_was_folded(tmp_path):
    def work():
        return sum(range(1000))

    require_native()
    with jp.Profiler(quiet=True, exact=True, buffer_mb=1, output_dir=str(tmp_path)):
        end = time.monotonic() + 4
        while time.monotonic() < end:
            work()
        notes = jp.load(tmp_path).notes
    assert [sum(words in note for note in notes) for words in ("were folded", "timeline leaves out")] == [1, 1]


def test_each_cycle_has_its_own_ranges_across_folds():
    cycles, schedule = [], jp.schedule(wait=1, warmup=0, active=2, repeat=0)
    with jp.Profiler(quiet=True, buffer_mb=1, schedule=schedule, on_trace_ready=cycles.append) as profiler:
        for step in range(12):
            for _ in range(1000):
                with jp.annotate("load"):
                    pass
            jp.track("train", "step", step)
            profiler.step()
    assert [each.entries.value.tolist() for each in cycles] == [[1, 2], [4, 5], [7, 8], [10, 11]]
    assert [table(each)["load"][0] for each in cycles] == [2000] * 4
    assert table(profiler.profile)["load"][0] == 8000


def test_ranges_that_are_never_stopped_are_bounded():
    with jp.Profiler(quiet=True, buffer_mb=1) as profiler:
        for _ in range(10_100):
            last = jp.annotate("open").start()
        last.stop()
    assert table(profiler.profile)["open"][0] == 10_000
    assert any("while 10,000 were open" in each for each in profiler.profile.notes)


def test_line_profiler_keeps_its_totals_and_its_longest_calls(tmp_path):
    source = """
        import time
        import jupyter_prof as jp
        def work(step):
            if step == 20:
                time.sleep(0.2)
        def main():
            for step in jp.steps(range(290)):
                for _ in range(10):
                    work(step * (_ == 0))
    """
    names = load(tmp_path, source)
    with jp.Profiler(quiet=True, line_profiler=True, buffer_mb=1, functions=[names["work"]]) as profiler:
        names["main"]()
    profile = profiler.profile
    assert rows(profile)["if step == 20:"].hits == calls(profile)["work"] == 2900 and len(profile.steps) == 290
    spans = profile.spans.query("name == 'work'")
    assert len(spans) < 2000 and spans.duration_s.max() >= 0.2
    assert rows(profile.step(20))["time.sleep(0.2)"].total_s >= 0.19
    assert sum("To keep within --buffer-mb 1" in each for each in profile.notes) == 2


def test_a_workers_tasks_are_all_counted_and_a_slow_one_keeps_its_row():
    log, now = TaskLog(buffer_mb=2), 0.0
    for number in range(40_000):
        duration_s = 30.0 if number == 30_000 else 0.001
        log.add("ab"[number % 2], "MainThread", now, now + duration_s, 2)
        now += duration_s + 0.001
    _, _, start, end, count, busy_s, tasks = np.array(log.rows).reshape(-1, len(log.COLUMNS)).T
    assert len(log.rows) * log.rows.itemsize <= ROOM
    assert (count.sum(), busy_s.sum()) == (80_000, pytest.approx(69.999)) and tasks[(end - start).argmax()] == 1
