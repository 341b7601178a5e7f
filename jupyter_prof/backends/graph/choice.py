"""Picks the graph from what was captured, now that the run's steps are known."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from jupyter_prof.analysis.graph.parts import joined, operators_between
from jupyter_prof.backends.graph.windows import TYPICAL_STEP, Window
from jupyter_prof.model.columns import Floats
from jupyter_prof.model.graph import Graph
from jupyter_prof.model.recording import Recording

MOST_STEPS_IN_A_WINDOW = 1000


class Choice(NamedTuple):
    graph: Graph
    note: str


class _Candidate(NamedTuple):
    is_whole: bool
    is_warm: bool
    operators: int
    number: int
    window: Window
    start: float
    end: float


def _operator_starts(window: Window) -> Floats:
    return np.sort(np.array([each.start_s for each in window.builder.nodes if each.kind == "op"], np.float64))


def _works_from(window: Window, start: float) -> bool:
    """Whether what follows runs a model, or most of the operators."""
    later = [each for each in window.builder.nodes if each.kind == "op" and each.start_s >= start]
    return 2 * len(later) > window.builder.operators or any(each.block >= 0 or each.phase for each in later)


def _candidates(window: Window, recording: Recording, origin: float) -> Iterator[_Candidate]:
    """A window can hold many steps, as when the report takes the batches of an epoch that was followed as one step."""
    steps, times = recording.steps, _operator_starts(window)
    starts = origin + steps.start_s
    ends = starts + steps.duration_s
    if window.step:
        # A step is announced once its item has been fetched, so the window ends with the fetch of the next instead.
        # That stands in for its own only where the work is done there, as in a generator that runs the model.
        first, last = np.searchsorted(starts, [window.start, window.end], "right") - 1
        if first >= 0 and last == first + 1:
            ends[first] = window.end if _works_from(window, float(starts[last])) else ends[first]
            starts[last] = ends[last] = window.end
    counts = np.searchsorted(times, ends) - np.searchsorted(times, starts)
    rows = np.flatnonzero(counts)[:MOST_STEPS_IN_A_WINDOW].tolist()
    for row in rows:
        is_begun = starts[row] >= window.start or (window.step is not None and row == rows[0])
        is_ended = ends[row] <= window.end + 1e-3 and not (window.builder.is_cut and ends[row] > times[-1])
        number, bounds = int(steps.number[row]), (float(starts[row]), float(ends[row]))
        is_whole = bool(is_begun and (is_ended or (row == rows[0] and window.builder.is_cut)))
        yield _Candidate(is_whole, number >= TYPICAL_STEP, int(counts[row]), number, window, *bounds)


def _of_step(candidates: list[_Candidate], recording: Recording) -> Choice:
    best = max((each.is_whole, each.is_warm) for each in candidates)
    equals = [each for each in candidates if (each.is_whole, each.is_warm) == best]
    usual = sorted(each.operators for each in equals)[len(equals) // 2]
    like_most = [each for each in equals if each.operators == usual]
    chosen = like_most[0] if best[1] else like_most[-1]
    graph = replace(operators_between(chosen.window.builder.graph(), chosen.start, chosen.end), step=chosen.number)
    if not chosen.is_whole:
        note = f"The graph is of a part of step {chosen.number:,}. Use --step to name the steps."
    elif chosen.is_warm:
        note = f"The graph is of step {chosen.number:,}, past the warm-up."
    elif len(recording.steps) == 1:
        note = "The graph is of the only step."
    else:
        note = f"The graph is of step {chosen.number}, which may be warm-up: no later one was captured with operators."
    return Choice(graph, note)


def _is_inside_a_call(candidate: _Candidate) -> bool:
    """Whether the step is only a part of one call of a model, as is a pass of a loop over its layers."""
    builder, outermost = candidate.window.builder, list[int]()
    for index, block in enumerate(builder.blocks):
        outermost.append(outermost[block.outer] if block.outer >= 0 else index)
    inside, outside = set[int](), set[int]()
    for node in builder.nodes:
        if node.block >= 0 and not node.phase:
            (inside if candidate.start <= node.start_s < candidate.end else outside).add(outermost[node.block])
    return not inside.isdisjoint(outside)


def choose(windows: list[Window], has_gaps: bool, is_named: bool, recording: Recording, origin: float) -> Choice:
    """There is at least one window, and each has operators. `is_named` says that the user chose the steps."""
    candidates = [each for window in windows for each in _candidates(window, recording, origin)]
    is_one_call = bool(candidates) and not is_named and _is_inside_a_call(candidates[len(candidates) // 2])
    passes = [each for each in windows if each.is_typical and each.runs_model]
    if candidates and not is_one_call and (any(each.is_whole for each in candidates) or not passes):
        return _of_step(candidates, recording)
    if passes:
        note = f"The graph is of pass {passes[-1].step:,} of a loop that was not taken as the steps."
        return Choice(passes[-1].builder.graph(), note)
    framework = max(windows, key=lambda each: each.builder.operators).builder.framework
    graph = joined([each.builder.graph() for each in windows if each.builder.framework == framework])
    if has_gaps:
        return Choice(graph, "The graph is of the cell, without some passes of its loops.")
    return Choice(graph, "The graph is of the whole cell, whose steps lie within one call of a model." * is_one_call)
