"""Gaps are pauses that come off a run's clock, such as the time that a tool takes for itself."""

from dataclasses import replace
from typing import Any

import numpy as np

from jupyter_prof.analysis.steps.pauses import ROUNDING_S, between_pauses, is_paused_at, paused_before
from jupyter_prof.model.columns import Bools, Floats
from jupyter_prof.model.recording import Pauses, Readings, Recording, Spans


def across_gaps(spans: Spans, pauses: Pauses, gaps: Pauses) -> Spans:
    """As `between_pauses`, but a span stays one across a pause that is all off the clock, and so will vanish."""
    if len(gaps):
        rows = np.flatnonzero(is_paused_at(gaps, spans.start_s))
        start_s, duration_s = spans.start_s[rows], spans.duration_s[rows]
        off_s = paused_before(gaps, start_s + duration_s) - paused_before(gaps, start_s)
        if len(lost := rows[duration_s - off_s < ROUNDING_S]):
            spans = spans.take(np.delete(np.arange(len(spans)), lost))
    return between_pauses(spans, on_clock_pauses(pauses, gaps))


def on_clock_pauses(pauses: Pauses, gaps: Pauses) -> Pauses:
    off_s = paused_before(gaps, pauses.start_s + pauses.duration_s) - paused_before(gaps, pauses.start_s)
    return pauses.take((off_s == 0) | (pauses.duration_s - off_s > ROUNDING_S))


def without_gaps(recording: Recording, gaps: Pauses) -> Recording:
    """Takes these pauses off the clock, so that all after each comes earlier by its length."""
    if not len(gaps):
        return recording

    def moved(time_s: Floats) -> Floats:
        paused_s = paused_before(gaps, time_s)
        return np.subtract(time_s, paused_s, out=paused_s)

    def shortened(table: Any) -> Any:
        start_s, end_s = moved(table.start_s), moved(table.start_s + table.duration_s)
        end_s -= start_s
        return replace(table, start_s=start_s, duration_s=end_s.clip(0, out=end_s))

    start_s, end_s = moved(np.array([recording.start_s, recording.start_s + recording.wall_s])).tolist()
    entry_times = moved(np.array([each.time_s for each in recording.entries], np.float64)).tolist()
    steps, pauses, readings = shortened(recording.steps), shortened(recording.pauses), _on_clock(recording, gaps)
    spans, graph = shortened(recording.spans), recording.graph
    if graph:
        times = zip(graph.nodes, moved(np.array([each.start_s for each in graph.nodes])).tolist(), strict=True)
        graph = replace(graph, nodes=tuple(replace(node, start_s=time_s) for node, time_s in times))
    if "launch_s" in spans.columns():
        # A device works on while the clock stands.
        duration_s = np.where(np.isnan(spans.launch_s), spans.duration_s, recording.spans.duration_s)
        spans = replace(spans, duration_s=duration_s, launch_s=moved(spans.launch_s))
    tasks = shortened(recording.tasks)
    kept = np.divide(tasks.duration_s, recording.tasks.duration_s, out=np.ones(len(tasks)), where=tasks.duration_s > 0)
    lives_s = [moved(np.array([each.start_s, each.start_s + each.duration_s])).tolist() for each in recording.processes]
    return replace(
        recording,
        processes=tuple(
            replace(each, start_s=first_s, duration_s=max(last_s - first_s, 0.0))
            for each, (first_s, last_s) in zip(recording.processes, lives_s, strict=True)
        ),
        tasks=replace(tasks, busy_s=tasks.busy_s * kept * (tasks.duration_s > 0)),
        rank_steps=shortened(recording.rank_steps),
        start_s=start_s,
        wall_s=end_s - start_s,
        overhead_s=min(recording.overhead_s, end_s - start_s),
        reference_s=float(moved(np.array([recording.reference_s]))[0]),
        steps=replace(steps, overhead_s=np.minimum(steps.overhead_s, steps.duration_s)),
        spans=spans,
        graph=graph,
        span_sums=shortened(recording.span_sums),
        collections=shortened(recording.collections),
        watches=shortened(recording.watches),
        pauses=pauses.take(pauses.duration_s > ROUNDING_S),
        samples=replace(recording.samples, time_s=moved(recording.samples.time_s)),
        events=replace(recording.events, time_s=moved(recording.events.time_s)),
        readings=replace(readings, time_s=moved(readings.time_s)),
        entries=tuple(
            replace(each, time_s=time_s) for each, time_s in zip(recording.entries, entry_times, strict=True)
        ),
    )


def outside(gaps: Pauses, time_s: Floats) -> Bools:
    is_outside: Bools = np.searchsorted(gaps.start_s, time_s) == np.searchsorted(gaps.start_s + gaps.duration_s, time_s)
    return is_outside


def _on_clock(recording: Recording, gaps: Pauses) -> Readings:
    """Without the readings in gaps, and without what totals gained there."""
    readings, gap_ends = recording.readings, gaps.start_s + gaps.duration_s
    values = readings.value.copy()
    is_kept = outside(gaps, readings.time_s) | (readings.time_s <= 0)
    for index, counter in enumerate(recording.counters):
        rows = np.flatnonzero(readings.counter == index)
        if counter.is_total and len(rows):
            time_s, value = readings.time_s[rows], readings.value[rows]
            gained = np.cumsum(np.interp(gap_ends, time_s, value) - np.interp(gaps.start_s, time_s, value))
            values[rows] -= np.append(0, gained)[np.searchsorted(gap_ends, time_s)]
    return replace(readings, value=values).take(is_kept)
