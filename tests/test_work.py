"""What a tool saw beneath Python's lines is joined to the line and step that caused it."""

import threading
import time

import numpy as np
import pytest
from outside import require_native
from profiling import load

import jupyter_prof as jp
from jupyter_prof.analysis.trailing import nodes_at
from jupyter_prof.contract.engine import Part
from jupyter_prof.contract.reported import Work
from jupyter_prof.model.recording import Pauses, Recording, SpanLabel, Spans
from jupyter_prof.model.trail import Glimpses, Stretches, Trail
from jupyter_prof.profiler.finishing.work import with_work

PROGRAM = """\
def inner(tool):
    tool.work("in inner")
def main(tool):
    for step in range(3):
        tool.work("first")
        inner(tool)
        tool.launch("kernel")
        tool.work("mark", "mark")
        tool.rest()
"""


class Tool(jp.Backend):
    name = "tool"
    follows_schedule = False

    def prepare(self, context):
        context.wants_trail = True
        self.rows = []

    def work(self, name, kind="range"):
        start = time.monotonic() + 5e-4
        time.sleep(0.002)
        self.rows.append((SpanLabel(name, kind, domain="lib"), threading.get_native_id(), start, start + 1e-3, np.nan))

    def launch(self, name):
        now = time.monotonic() + 5e-4
        time.sleep(0.001)
        self.rows.append((SpanLabel(name, "kernel"), "GPU 0 stream 7", now + 10, now + 10.5, now))

    def rest(self):
        time.sleep(0.002)

    def collect(self):
        labels, lanes, start, end, launch = zip(*self.rows, strict=True)
        rows, launch = np.arange(len(labels)), np.array(launch)
        launch_lane = np.where(np.isnan(launch), -1, len(lanes))
        lanes = [*lanes, threading.get_native_id()]
        times = np.array(start), np.array(end)
        self.context.reported.work.append(
            Work(list(labels), lanes, rows, rows, *times, launch_lane, launch, rows * 1.0)
        )


def run(folder, **options):
    main, tool = load(folder, PROGRAM)["main"], Tool()
    with jp.Profiler(quiet=True, backends=[tool], **options) as profiler:
        main(tool)
    return profiler.profile


@pytest.fixture
def profile(tmp_path):
    require_native()
    return run(tmp_path, exact=True)


def path_lines(profile, name):
    """For each span of this name, the lines of the program that are drawn above it."""
    spans = profile.spans
    lines = spans[(spans.kind == "line") & spans.file.str.endswith("work.py") & ~spans.file.str.endswith("_work.py")]
    return [
        lines[(lines.start_s <= each.start_s) & (lines.start_s + lines.duration_s > each.start_s)].line.tolist()
        for each in spans[spans.name == name].itertuples()
    ]


def test_spans_lie_under_their_lines_and_know_their_steps(profile):
    spans = profile.spans
    assert path_lines(profile, "first") == [[5]] * 3
    assert path_lines(profile, "in inner") == [[6, 2]] * 3
    first = spans[spans.name == "first"]
    assert (first.step.tolist(), first.payload.tolist(), set(first.domain)) == ([0, 1, 2], [0, 4, 8], {"lib"})
    assert set(first.lane) == {"MainThread"}
    assert len(set(first.depth)) == 1
    assert "tool.rest()" not in set(spans.name)


def test_a_kernel_belongs_to_the_step_of_its_launch_even_if_it_runs_after_the_cell(profile):
    kernels = profile.spans[profile.spans.kind == "kernel"]
    assert kernels.step.tolist() == [0, 1, 2]
    assert kernels.duration_s.tolist() == pytest.approx([0.5] * 3)
    assert set(kernels.lane) == {"GPU 0 stream 7"}


def test_marks_are_events(profile):
    assert profile.events[["name", "domain", "step", "payload"]].values.tolist() == [
        ["mark", "lib", step, 4 * step + 3] for step in range(3)
    ]


def test_causes_survive_a_file(profile, tmp_path):
    profile.save(tmp_path / "run.jprof")
    loaded = jp.load(tmp_path / "run.jprof")
    assert loaded.spans.equals(profile.spans)
    assert loaded.events.equals(profile.events)


def test_the_other_engine_shows_the_spans_and_says_that_they_have_no_lines(tmp_path):
    profile = run(tmp_path, line_profiler=True)
    assert profile.spans[profile.spans.name == "first"].lane.tolist() == ["MainThread"] * 3
    assert any("Only the native recorder joins" in note for note in profile.notes)


def test_samples_stand_in_under_hot_code_and_other_threads_work_for_the_cell():
    stretches = Stretches.from_rows([(0, 0.0, 1.0, 10), (0, 1.0, 2.0, 11), (1, 0.0, 0.5, 12)])
    glimpses = Glimpses.from_rows([(0, 1.1, 11, 20), (0, 1.9, 11, 21), (0, 3.0, -1, 22)])
    moments = [(0, 0.9), (0, 1.2), (0, 1.7), (1, 0.2), (1, 0.7), (2, 0.3), (0, 3.01), (0, 4.0)]
    node, is_estimate = nodes_at(Trail({}, stretches, glimpses), *map(np.array, zip(*moments, strict=True)))
    assert node.tolist() == [10, 20, 21, 12, 10, 10, 22, -1]
    assert is_estimate.tolist() == [False, True, True, False, False, False, True, False]


def test_a_call_that_opens_or_closes_a_range_does_not_push_it_down_a_row():
    calls = Spans.from_rows([(0, 0, 0, 0.1, 20e-6), (0, 0, 0, 0.3, 20e-6), (0, 0, 0, 0.5, 0.1)])
    recording = Recording("native", 1.0, labels=(SpanLabel("push_range", "function"),), spans=calls)
    rows = np.zeros(2, np.int64)
    work = Work([SpanLabel("a", "range")], [7], rows, rows, np.array([0.10001, 0.55]), np.array([0.30001, 0.9]))
    spans = with_work(recording, Part(recording, 0.0, Pauses.from_rows(), 0, Trail({7: 0})), [work]).spans
    assert spans.depth.tolist() == [0, 0, 1, 0, 1]
    assert spans.duration_s[spans.label == 0] == pytest.approx([10e-6, 10e-6, 0.1])
