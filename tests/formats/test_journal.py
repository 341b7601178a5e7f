"""A journal's parts join into the run that they came from, and any remnant of one loads or is refused clearly."""

import random
import zlib
from dataclasses import replace

import pandas as pd
import pytest
from journal_parts import parts_of, write
from made_up import Run, training_run
from random_runs import as_data, random_recording

from jupyter_prof.analysis.reshaping.joining import ORIGIN_CHANGED, join
from jupyter_prof.formats import journal
from jupyter_prof.formats.container import frame, read_frames, start
from jupyter_prof.formats.source import InputFile, LoadError
from jupyter_prof.model import recording as model
from jupyter_prof.profile import Profile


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
