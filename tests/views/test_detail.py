import numpy as np
import pytest
from large_runs import large_run
from made_up import Library, Run, training_run
from rich_runs import caused_run

from jupyter_prof.analysis.detail import group_steps, merge_spans, span_runs
from jupyter_prof.analysis.report.call_tree import CallTree
from jupyter_prof.analysis.report.evidence import coloured_rows, steps_to_select
from jupyter_prof.analysis.report.summary import Summary
from jupyter_prof.analysis.steps.buckets import middle_rows
from jupyter_prof.model.finding import Finding
from jupyter_prof.model.recording import Spans, Steps


def test_few_steps_are_not_grouped():
    assert group_steps(np.ones(5), 5).tolist() == [0, 1, 2, 3, 4]


def test_a_slow_step_and_a_cut_keep_their_edges():
    durations = np.ones(10_000)
    durations[[4321, 9999]] = 9
    starts = group_steps(durations, 100, [777]).tolist()
    assert {0, 777, 4321, 4322, 9999} <= set(starts)
    assert len(starts) <= 103


@pytest.mark.parametrize(("durations", "middle"), [([], []), ([3], [0]), ([9, 1, 2, 3, 1], [2])])
def test_middle_steps_surround_the_median(durations, middle):
    assert middle_rows(Steps.from_rows((n, 0, s, 0) for n, s in enumerate(durations))).tolist() == middle


def test_merging_keeps_long_spans_and_counts_the_rest():
    short = [(1 + (each % 10 == 0), 0, 0, each * 0.001, 0.0009) for each in range(1000)]
    merged, short_s = merge_spans(span_runs(Spans.from_rows([*short, (0, 0, 0, 1.0, 0.5)]), 10), 20)
    assert 10 < len(merged) <= 20
    assert merged.count.sum() == 1001
    assert merged.label.tolist() == [1] * (len(merged) - 1) + [0]
    assert (merged.start_s[-1], merged.end_s[-1], merged.count[-1]) == (1.0, 1.5, 1)
    assert 0.001 < short_s < 0.5


def test_merging_stays_within_a_track():
    runs = span_runs(large_run(10, 12_000).spans, 10)
    merged, _ = merge_spans(runs, 100)
    assert np.add.reduceat(merged.count, np.flatnonzero(merged.begins_track())).tolist() == [1000] * 12


def test_the_cells_thread_and_the_busiest_lanes_stay():
    spans = Spans.from_rows([(0, 0, 0, 0.0, 0.1), (0, 1, 0, 0.0, 0.2), (0, 2, 0, 0.0, 0.3)])
    assert span_runs(spans, 2).lane.tolist() == [0, 2]


def test_a_cheap_call_path_folds_into_its_caller():
    run = Run()
    run.spend(1.0, "main()", ("main", "costly()"), Library("json.py", "dumps"))
    run.spend(0.1, "main()", ("main", "cheap()"))
    tree = CallTree(run.totals(), 2)
    assert tree.place.tolist() == [0, 1, 2, 0]
    assert tree.is_sampled.tolist() == [False, False, True]
    assert tree.folded == 1


def test_steady_lines_are_at_the_base_of_the_stack():
    totals = training_run().totals()
    sources, lines = totals.recording.sources, totals.lines
    texts = [sources[lines.source[row]].line(lines.line[row]).strip() for row in coloured_rows(Summary(totals))]
    assert texts[:4] == ["loss.backward()", "loss = model(x)", "return X[step]", "return gzip.compress(data)"]


@pytest.mark.parametrize(
    ("kind", "steps", "selected"),
    [
        ("warmup", [0, 1], (0, 1)),
        ("spike", [3, 7], (7, 7)),
        ("growth", list(range(30)), (27, 29)),
        ("hotspot", list(range(30)), None),
    ],
)
def test_a_finding_selects_the_steps_that_show_it(kind, steps, selected):
    assert steps_to_select(training_run().totals(), Finding(kind, steps, "", "", 0, 0.0, "")) == selected


def test_merged_spans_keep_a_line_that_they_share_and_no_payload():
    spans = caused_run(repeats=10).spans
    spans.node[-1] = 0
    merged, _ = merge_spans(span_runs(spans, 10), 3)
    assert (merged.count.tolist(), merged.node.tolist()) == ([100] * 3, [1, 1, -1])
    assert np.isnan(merged.payload).all()
