"""A journal's parts join into the run that they came from, and any remnant of one loads or is refused clearly."""

import random
import zlib
from contextlib import closing
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from made_up import Run, training_run
from random_runs import as_data, random_recording

from jupyter_prof.analysis.joining import ORIGIN_CHANGED, join
from jupyter_prof.formats import journal
from jupyter_prof.formats.frames import frame, read_frames, start
from jupyter_prof.formats.source import InputFile, LoadError
from jupyter_prof.model import recording as model
from jupyter_prof.profile import Profile


def part_of(whole, start_s, end_s):
    """As an engine would give it. What is outside the steps, and a step's counts, go to where each begins."""

    def within(table, time_s):
        return table.take((time_s >= start_s) & (time_s < end_s))

    def cut(table):
        starts, ends = table.start_s.clip(start_s, end_s), (table.start_s + table.duration_s).clip(start_s, end_s)
        is_in = (ends > starts) | ((table.start_s >= start_s) & (table.start_s < end_s))
        return replace(table, start_s=starts, duration_s=ends - starts), is_in

    steps, has_step = cut(whole.steps)
    pauses, has_pause = cut(whole.pauses)
    step_start_s = np.append(whole.steps.start_s, 0)
    share = np.append(begins := (step_start_s >= start_s) & (step_start_s < end_s), [])
    np.divide(steps.duration_s, whole.steps.duration_s, out=share[:-1], where=whole.steps.duration_s > 0)
    costs, own = whole.costs, share[whole.costs.step]
    costs = replace(costs, hits=costs.hits * begins[costs.step], time_s=costs.time_s * own, wait_s=costs.wait_s * own)
    by_step = ("calls", "native_work", "line_memory", "step_memory")
    return replace(
        whole,
        **{name: (table := getattr(whole, name)).take(begins[table.step]) for name in by_step},
        **{name: within(table := getattr(whole, name), table.time_s) for name in ("samples", "events", "readings")},
        start_s=start_s,
        wall_s=end_s - start_s,
        overhead_s=whole.overhead_s * (start_s == 0),
        steps=steps.take(has_step),
        step_tags=whole.step_tags.take(has_step) if len(whole.step_tags) else whole.step_tags,
        pauses=pauses.take(has_pause),
        costs=costs.take(np.append(has_step, begins[-1])[costs.step]),
        spans=within(whole.spans, whole.spans.start_s + whole.spans.duration_s),
        collections=within(whole.collections, whole.collections.start_s),
        entries=tuple(each for each in whole.entries if start_s <= each.time_s < end_s),
    )


def renumbered(part):
    """The same, with its sources, functions, sites, labels and counters in reverse order."""

    def back(numbers, rows):
        return len(rows) - 1 - numbers

    sources, functions, labels = part.sources, part.functions, part.labels
    return replace(
        part,
        sources=sources[::-1],
        cell=back(part.cell, sources),
        step_origin=part.step_origin and replace(part.step_origin, source=back(part.step_origin.source, sources)),
        line_memory=replace(part.line_memory, source=back(part.line_memory.source, sources)),
        functions=tuple(replace(each, source=back(each.source, sources)) for each in functions[::-1]),
        calls=replace(part.calls, function=back(part.calls.function, functions)),
        sites=replace(part.sites, function=back(part.sites.function, functions)).take(slice(None, None, -1)),
        nodes=replace(part.nodes, site=back(part.nodes.site, part.sites)),
        labels=labels[::-1],
        spans=replace(part.spans, label=back(part.spans.label, labels)),
        events=replace(part.events, label=back(part.events.label, labels)),
        counters=part.counters[::-1],
        readings=replace(part.readings, counter=back(part.readings.counter, part.counters)),
    )


def parts_of(whole, cuts):
    parts = [part_of(whole, *ends) for ends in pairwise([0, *cuts, whole.wall_s + 1])]
    parts[-1] = replace(parts[-1], wall_s=whole.wall_s - parts[-1].start_s)
    return [renumbered(part) if number % 2 else part for number, part in enumerate(parts)]


def write(path, parts):
    with closing(journal.Writer(path)) as writer:
        for part in parts:
            writer.append(part)
    return path.read_bytes()


@pytest.fixture
def read(tmp_path):
    def read(content):
        (tmp_path / "remnant").write_bytes(content)
        return journal.read(InputFile(tmp_path / "remnant"))

    return read


@pytest.mark.parametrize("seed", range(15))
def test_parts_join_into_the_whole(seed, tmp_path, read):
    whole, chance = random_recording(seed), random.Random(seed)
    cuts = sorted(chance.uniform(0, whole.wall_s) for _ in range(seed % 6))
    joined = read(write(tmp_path / "journal", parts_of(whole, cuts)))
    for name in ("lines", "functions", "steps", "step_lines"):
        found, expected = (getattr(Profile(each), name) for each in (joined, whole))
        pd.testing.assert_frame_equal(found, expected, atol=1e-12)
    found, expected = (Profile(each).spans[["name", "lane", "duration_s"]].round(12) for each in (joined, whole))
    assert sorted(found.itertuples(index=False)) == sorted(expected.itertuples(index=False))
    for name in ("sources", "functions", "nodes", "step_tags", "step_origin", "events", "entries", "line_memory"):
        assert as_data(getattr(joined, name)) == as_data(getattr(whole, name)), name
    assert sorted(zip(*vars(joined.readings).values(), strict=True)) == [
        *zip(*vars(whole.readings).values(), strict=True)
    ]
    assert joined.pauses.duration_s == pytest.approx(whole.pauses.duration_s)
    assert (joined.wall_s, joined.overhead_s, len(joined.costs)) == pytest.approx(
        (whole.wall_s, 0.001, len(whole.costs))
    )
    assert joined.notes[1:] == whole.notes


def test_a_span_that_ends_in_a_later_part_holds_the_earlier_ones():
    labels = (model.SpanLabel("work", "function"),)
    first = model.Recording("native", 1, labels=labels, spans=model.Spans.from_rows([(0, 0, 0, 0.2, 0.3)]))
    second = replace(first, start_s=1, spans=model.Spans.from_rows([(0, 0, 0, 0.1, 1.8), (0, 0, 1, 1.2, 0.3)]))
    spans = join([first, second]).spans
    assert (spans.start_s.tolist(), spans.depth.tolist()) == ([0.1, 0.2, 1.2], [0, 1, 1])


def test_code_that_came_to_be_sampled_is_not_exact():
    runs = Run(), Run(sampled=["work"]), Run()
    for run in runs:
        run.spend(1, "work()", ("work", "x += 1"))
    profile = Profile(join([run.recording(start_s=second) for second, run in enumerate(runs)]))
    assert profile.lines[["total_s", "exact"]].values.tolist() == [[3, True], [3, False]]
    assert profile.functions[["calls", "exact"]].values.tolist() == [[3, False]]


@pytest.mark.parametrize("origin", [model.StepOrigin("for batch in loader", 0, 4), None], ids=["another", "the same"])
def test_steps_that_were_given_up_become_time_outside_the_steps(origin):
    first = training_run(5).recording()
    second = training_run(2).recording(start_s=first.wall_s, step_origin=origin or first.step_origin)
    joined = join([first, second])
    assert as_data(joined.steps) == as_data(second.steps)
    assert joined.costs.time_s[joined.costs.step == model.OUTSIDE].sum() == pytest.approx(first.wall_s + 0.001)
    assert (joined.step_origin, joined.notes) == (second.step_origin, (ORIGIN_CHANGED,))


def test_source_text_is_written_once(tmp_path):
    write(tmp_path / "journal", parts_of(training_run().recording(), [0.5, 1]))
    frames = read_frames(InputFile(tmp_path / "journal"), journal.MAGIC, 1, "journal").whole
    assert [b"gzip.compress(data)" in zlib.decompress(value) for _, value in frames] == [True, False, False]


def test_a_journal_that_is_cut_at_any_byte_loads_or_is_refused(tmp_path, read):
    parts = [model.Recording("native", 1, start_s=second) for second in range(2)]
    content, first_end = write(tmp_path / "both", parts), len(write(tmp_path / "first", parts[:1]))
    for size in range(first_end):
        with pytest.raises(LoadError, match=r"remnant: (it is empty|the journal is cut off)"):
            read(content[:size])
    for size in [*range(first_end, first_end + 20), *range(first_end + 20, len(content), 7), len(content) - 1]:
        recording = read(content[:size])
        tail = [f"The journal is cut off there, so its last {size - first_end:,} bytes were skipped."]
        assert (recording.wall_s, list(recording.notes[1:])) == (1, tail * (size > first_end))


def test_a_journal_is_read_up_to_where_it_is_damaged(tmp_path, read):
    parts = parts_of(training_run().recording(), [0.5, 1])
    content, first_end = bytearray(write(tmp_path / "all", parts)), len(write(tmp_path / "first", parts[:1]))
    assert "is damaged there" in read(content + bytes(4096)).notes[1]
    content[first_end + 50] ^= 1
    assert read(content).wall_s == 0.5
    content[50] ^= 1
    with pytest.raises(LoadError, match="its first checksum is wrong"):
        read(content)


def test_unknown_records_are_skipped_and_counted(tmp_path, read):
    content = write(tmp_path / "journal", parts_of(training_run().recording(), [1]))
    recording = read(content[:12] + frame(b"NEXT", b"abc") + content[12:] + frame(b"MORE", b""))
    assert len(recording.steps) == 30
    assert recording.notes[1:] == ("Skipped 2 records of a type that this version does not know.",)


def test_a_newer_journal_says_so(read):
    with pytest.raises(LoadError, match="journal of format version 2, from a newer jupyter_prof"):
        read(start(journal.MAGIC, 2))
