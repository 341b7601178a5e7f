"""Counts the capture's time as the profiler's own, so that it is neither a line's cost nor a step's spike."""

from collections import Counter
from dataclasses import replace

import numpy as np

from jupyter_prof.analysis.pauses import recorded_steps
from jupyter_prof.analysis.totals import sum_by
from jupyter_prof.backends.graph.windows import Window
from jupyter_prof.model.columns import Floats, Ints
from jupyter_prof.model.graph import Graph
from jupyter_prof.model.recording import OUTSIDE, Recording

MOST_UNTIMED_S = 100e-6
"""For each operator: what a capture may cost beyond its own estimate, as in cold caches and garbage collection."""
MOST_OF_A_LINE = 0.95


def _step_rows(recording: Recording, graph: Graph) -> Ints:
    """For each operator. Outside the steps it is the row past the last."""
    steps, time_s = recording.steps, np.array([each.start_s for each in graph.nodes if each.kind == "op"])
    rows = np.searchsorted(steps.start_s, time_s, "right") - 1
    is_inside = time_s < np.append(steps.start_s + steps.duration_s, -np.inf)[rows]
    return np.where(is_inside, rows, len(steps))


def _untimed_s(recording: Recording, step: int, counts: Ints, timed_s: Floats) -> float:
    """For each operator, from how much longer the graph's step was than those without the capture."""
    steps = recording.steps
    net_s, is_plain = steps.duration_s - steps.overhead_s - timed_s, (counts == 0) & recorded_steps(recording)
    rows = np.flatnonzero((steps.number == step) & (counts > 0))
    if step < 1 or not (len(rows) and is_plain.any()):
        return 0.0
    return float(np.clip((net_s[rows[0]] - np.median(net_s[is_plain])) / counts[rows[0]], 0, MOST_UNTIMED_S))


def with_overhead(recording: Recording, captured: list[tuple[Window, Graph]], step: int) -> Recording:
    """The graphs are on the recording's clock, and name its files."""
    steps, size = recording.steps, len(recording.steps) + 1
    rows = np.concatenate([_step_rows(recording, graph) for _, graph in captured])
    operators = [window.builder.operators for window, _ in captured]
    each_s = np.repeat([window.overhead_s / window.builder.operators for window, _ in captured], operators)
    each_s += _untimed_s(recording, step, np.bincount(rows, minlength=size)[:-1], sum_by(rows, each_s, size)[:-1])

    by_line: Counter[tuple[int, str, int]] = Counter()
    places = [(*g.places, None)[node.place] for _, g in captured for node in g.nodes if node.kind == "op"]
    for place, number, spent_s in zip(places, np.append(steps.number, OUTSIDE)[rows].tolist(), each_s, strict=True):
        if place:
            by_line[number, place.file, place.line] += spent_s
    overhead_s = np.minimum(steps.overhead_s + sum_by(rows, each_s, size)[:-1], steps.duration_s)
    return replace(
        _without_costs(recording, by_line),
        steps=replace(steps, overhead_s=overhead_s),
        overhead_s=min(recording.overhead_s + float(each_s.sum()), recording.wall_s),
    )


def _without_costs(recording: Recording, by_line: Counter[tuple[int, str, int]]) -> Recording:
    costs, sites = recording.costs, recording.sites
    files = [recording.sources[each.source].file for each in recording.functions]
    rows: dict[tuple[int, str, int], list[int]] = {}
    for row in np.flatnonzero(np.isin(costs.step, [key[0] for key in by_line])).tolist():
        site = recording.nodes.site[costs.node[row]]
        rows.setdefault((int(costs.step[row]), files[sites.function[site]], int(sites.line[site])), []).append(row)
    kept = np.ones(len(costs))
    for key in by_line.keys() & rows.keys():
        if spent_s := costs.time_s[rows[key]].sum():
            kept[rows[key]] = 1 - min(by_line[key] / spent_s, MOST_OF_A_LINE)
    time_s = costs.time_s * kept
    return replace(recording, costs=replace(costs, time_s=time_s, wait_s=np.minimum(costs.wait_s, time_s)))
