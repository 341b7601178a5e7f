"""Keeps the capture's time from being a line's cost or a step's spike.

What a capture has timed goes off the clock. What it could only estimate counts as the profiler's overhead.
"""

from collections import defaultdict
from dataclasses import replace

import numpy as np

from jupyter_prof.analysis.steps.pauses import is_paused_at, paused_before, recorded_steps
from jupyter_prof.analysis.totals import sum_by
from jupyter_prof.backends.graph.windows import Window
from jupyter_prof.formats.importers.labels import Numbering
from jupyter_prof.model.columns import Bools, Floats, Ints
from jupyter_prof.model.graph import Graph, Place
from jupyter_prof.model.recording import OUTSIDE, Pauses, Recording

MOST_UNTIMED_S = 100e-6
"""For each operator: what a capture may cost beyond its own estimate, as in cold caches."""
MOST_OF_A_LINE, MOST_PLAIN_STEPS = 0.995, 30
MODE_HELPERS = ("find_torch_dispatch_rule",)
"""What torch calls in Python only because there is a mode."""

_Line = tuple[str, int] | None


def own_stretches(windows: list[Window], recording: Recording, origin: float) -> Pauses:
    """In order and apart, also from the run's pauses."""
    times = np.concatenate([np.array(each.own_times) for each in windows]).reshape(-1, 2) - origin
    start_s, end_s = times[np.argsort(times[:, 0])].clip(0, recording.start_s + recording.wall_s).T
    start_s = np.maximum(start_s, np.append(0, np.maximum.accumulate(end_s))[:-1])
    is_free = paused_before(recording.pauses, start_s) == paused_before(recording.pauses, end_s)
    return Pauses(start_s, end_s - start_s).take(is_free & (end_s > start_s))


def _step_rows(recording: Recording, time_s: Floats) -> Ints:
    """Outside the steps it is the row past the last."""
    steps = recording.steps
    rows = np.searchsorted(steps.start_s, time_s, "right") - 1
    return np.where(time_s < np.append(steps.start_s + steps.duration_s, -np.inf)[rows], rows, len(steps))


def _untimed_s(recording: Recording, step: int, counts: Ints, known_s: Floats) -> float:
    """For each operator, from how much longer the graph's step was than those without the capture."""
    steps = recording.steps
    net_s, is_plain = steps.duration_s - steps.overhead_s - known_s, (counts == 0) & recorded_steps(recording)
    rows = np.flatnonzero((steps.number == step) & (counts > 0))
    if step < 1 or not (len(rows) and is_plain.any()):
        return 0.0
    return float(np.clip((net_s[rows[0]] - np.median(net_s[is_plain])) / counts[rows[0]], 0, MOST_UNTIMED_S))


def with_overhead(recording: Recording, captured: list[tuple[Window, Graph]], own: Pauses, step: int) -> Recording:
    """The graphs are on the recording's clock, and name its files."""
    operators = [(graph, node) for _, graph in captured for node in graph.nodes if node.kind == "op"]
    start_s = np.array([node.start_s for _, node in operators])
    steps, size, rows = recording.steps, len(recording.steps) + 1, _step_rows(recording, start_s)
    # A stretch ends as its operator starts, or starts as it ends.
    owners = np.searchsorted(np.maximum.accumulate(start_s), own.start_s + own.duration_s + 1e-8, "right") - 1
    timed_s = sum_by(owners.clip(0), own.duration_s, len(operators))
    counts = [window.builder.operators for window, _ in captured]
    estimated_s = np.repeat([window.overhead_s / window.builder.operators for window, _ in captured], counts)
    known_s = sum_by(rows, timed_s + estimated_s, size)[:-1]
    estimated_s += _untimed_s(recording, step, np.bincount(rows, minlength=size)[:-1], known_s)

    spent: dict[int, dict[_Line, float]] = defaultdict(lambda: defaultdict(float))
    numbers = np.append(steps.number, OUTSIDE)[rows].tolist()
    for (graph, node), number, time_s in zip(operators, numbers, (timed_s + estimated_s).tolist(), strict=True):
        place = graph.places[node.place] if node.place >= 0 else Place("", 0)
        spent[number][place.file, place.line] += time_s
    overhead_s = np.minimum(steps.overhead_s + sum_by(rows, estimated_s, size)[:-1], steps.duration_s)
    collections, kept = recording.collections, _shares_kept(recording, spent)
    is_ours = is_paused_at(own, recording.samples.time_s) | _is_in_helper(recording)[recording.samples.node]
    return replace(
        recording,
        costs=replace(recording.costs, time_s=recording.costs.time_s * kept, wait_s=recording.costs.wait_s * kept),
        samples=recording.samples.take(~is_ours),
        collections=collections.take(~is_paused_at(own, collections.start_s + collections.duration_s / 2)),
        steps=replace(steps, overhead_s=overhead_s),
        overhead_s=min(recording.overhead_s + float(estimated_s.sum()), recording.wall_s),
    )


def _is_in_helper(recording: Recording) -> Bools:
    """For each node."""
    is_helper = [each.name in MODE_HELPERS for each in recording.functions]
    found: list[bool] = []
    for parent, site in zip(recording.nodes.parent.tolist(), recording.nodes.site.tolist(), strict=True):
        found.append(is_helper[recording.sites.function[site]] or (parent >= 0 and found[parent]))
    return np.array(found, bool)


def _lines_of_nodes(recording: Recording) -> list[_Line]:
    """The time of a function without line rows is on the line that called it."""
    lines: list[_Line] = []
    for parent, site in zip(recording.nodes.parent.tolist(), recording.nodes.site.tolist(), strict=True):
        function = recording.functions[recording.sites.function[site]]
        own = recording.sources[function.source].file, int(recording.sites.line[site])
        lines.append(own if function.has_lines else lines[parent] if parent >= 0 else None)
    return lines


def _usual_s(recording: Recording, line_of_cost: Ints, lines: int, captured: list[int]) -> Floats:
    """For each line, its median in the first steps without the capture."""
    steps, costs = recording.steps, recording.costs
    plain = steps.number[recorded_steps(recording) & ~np.isin(steps.number, captured)][:MOST_PLAIN_STEPS]
    by_step = [sum_by(line_of_cost[rows], costs.time_s[rows], lines) for each in plain for rows in [costs.step == each]]
    usual_s: Floats = np.median(by_step, axis=0) if by_step else np.zeros(lines)
    return usual_s


def _shares_kept(recording: Recording, spent: dict[int, dict[_Line, float]]) -> Floats:
    """For each row of the costs. An estimate can be too high for one line, so each first gives up only what it has
    beyond its usual cost. The rest is taken from what others have beyond theirs, and then from all."""
    costs, kept, numbers = recording.costs, np.ones(len(recording.costs)), Numbering[_Line]()
    line_of_cost = np.array([numbers[each] for each in _lines_of_nodes(recording)], np.int64)[costs.node]
    lines = list(numbers)
    usual_s = _usual_s(recording, line_of_cost, len(lines), list(spent))
    for step, by_line in spent.items():
        rows = np.flatnonzero(costs.step == step)
        held_s = sum_by(line_of_cost[rows], costs.time_s[rows], len(lines))
        most_s = MOST_OF_A_LINE * held_s
        spare_s = (held_s - usual_s * (step != OUTSIDE)).clip(0, most_s)
        taken_s = np.minimum([by_line.get(each, 0.0) for each in lines], spare_s)
        for room_s in (spare_s, most_s):
            left_s, free_s = sum(by_line.values()) - taken_s.sum(), room_s - taken_s
            taken_s += free_s * np.clip(left_s / (free_s.sum() or 1), 0, 1)
        kept[rows] = (1 - taken_s / np.where(held_s > 0, held_s, 1))[line_of_cost[rows]]
    return kept
