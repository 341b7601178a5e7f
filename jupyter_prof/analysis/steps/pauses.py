"""The time in which a run recorded no detail."""

from dataclasses import replace
from typing import Any, TypeGuard

import numpy as np

from jupyter_prof.analysis.totals import expand
from jupyter_prof.model.columns import Bools, Floats, Ints
from jupyter_prof.model.recording import Pauses, Readings, Recording, Spans

LEAST_RECORDED_SHARE = 0.01
LEAST_RECORDED_S = 1e-7
ROUNDING_S = 1e-8
MOST_COMPARED = 8
"""Comparing with so many pauses in turn is quicker than a search."""
_RULE = ("wait", "warmup", "active", "repeat", "skip_first")


def paused_before(pauses: Pauses, time_s: Floats) -> Floats:
    if not len(pauses):
        return np.zeros(len(time_s))
    edges_s = np.maximum.accumulate(np.column_stack([pauses.start_s, pauses.start_s + pauses.duration_s]).ravel())
    return np.asarray(np.interp(time_s, edges_s, np.repeat(np.append(0, np.cumsum(pauses.duration_s)), 2)[1:-1]))


def is_paused_at(pauses: Pauses, time_s: Floats) -> Bools:
    if len(pauses) <= MOST_COMPARED:
        is_paused = np.zeros(len(time_s), bool)
        for start_s, duration_s in zip(pauses.start_s, pauses.duration_s, strict=True):
            is_paused |= (time_s >= start_s) & (time_s < start_s + duration_s)
        return is_paused
    begun, ended = (
        np.searchsorted(each, time_s, "right") for each in (pauses.start_s, pauses.start_s + pauses.duration_s)
    )
    return np.asarray(begun > ended)


def paused_in_steps(recording: Recording) -> Floats:
    """For each step, the part of its duration that has no line costs."""
    steps, pauses = recording.steps, recording.pauses
    return paused_before(pauses, steps.start_s + steps.duration_s) - paused_before(pauses, steps.start_s)


def recorded_steps(recording: Recording) -> Bools:
    """For each step, whether it has line costs."""
    duration_s, paused_s = recording.steps.duration_s, paused_in_steps(recording)
    least_s = np.maximum(LEAST_RECORDED_SHARE * duration_s, LEAST_RECORDED_S)
    return np.asarray((paused_s == 0) | (duration_s - paused_s > least_s))


def recorded_counts(recording: Recording, schedule: object = None) -> Ints:
    """For each row, how many of its steps have line costs. In a bucket, only a schedule's rule can tell them apart."""
    steps, is_recorded = recording.steps, recorded_steps(recording)
    rule = schedule or recording.provenance.options.get("schedule")
    if not (steps.is_folded and rule):
        return steps.count * is_recorded
    paused_s = paused_in_steps(recording)
    share = 1 - np.divide(paused_s, steps.duration_s, out=np.zeros(len(steps)), where=steps.duration_s > 0)
    counts = np.rint(steps.count * share).astype(np.int64)
    if _is_rule(rule):
        counts = _active_before(rule, steps.last + 1) - _active_before(rule, steps.number)
    return np.where(paused_s > 0, counts.clip(1, steps.count), steps.count) * is_recorded


def recorded_one_by_one(recording: Recording, numbers: Ints) -> Bools:
    """For each step of a folded run, given all their numbers."""
    steps, rule = recording.steps, recording.provenance.options.get("schedule")
    counts, is_recorded = recorded_counts(recording), np.repeat(recorded_steps(recording), steps.count)
    if _is_rule(rule):
        is_mixed = np.repeat(counts < steps.count, steps.count)
        is_recorded &= ~is_mixed | (_active_before(rule, numbers + 1) > _active_before(rule, numbers))
    return is_recorded


def _is_rule(rule: object) -> TypeGuard[dict[str, int]]:
    """A schedule can also be a function, and a file can hold anything."""
    if not isinstance(rule, dict) or not all(type(rule.get(key)) is int and 0 <= rule[key] < 2**30 for key in _RULE):
        return False
    return bool(rule["active"])


def _active_before(rule: dict[str, int], numbers: Ints) -> Ints:
    wait, warmup, active, repeat, skip_first = (rule[key] for key in _RULE)
    length = wait + warmup + active
    cycles, position = np.divmod((numbers - skip_first).clip(0, repeat * length or None), length)
    found: Ints = cycles * active + (position - wait - warmup).clip(0)
    return found


def recorded_s(recording: Recording) -> float:
    """The part of the wall time that has line costs. Shares are of this."""
    return max(recording.wall_s - float(recording.pauses.duration_s.sum()), 0.0)


def between_pauses(spans: Spans, pauses: Pauses) -> Spans:
    """The parts of the spans that lie outside the pauses."""
    if not len(pauses):
        return spans
    opens, closes = np.append(-np.inf, pauses.start_s + pauses.duration_s), np.append(pauses.start_s, np.inf)
    end_s = spans.start_s + spans.duration_s
    first = np.searchsorted(closes, spans.start_s, "right")
    rows, ranks = expand((np.searchsorted(opens, end_s, "left") - first).clip(0))
    window = first[rows] + ranks
    starts, ends = np.maximum(spans.start_s[rows], opens[window]), np.minimum(end_s[rows], closes[window])
    parts = replace(spans.take(rows), start_s=starts, duration_s=ends - starts)
    return parts.take(np.lexsort((parts.depth, starts)))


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


def _on_clock(recording: Recording, gaps: Pauses) -> Readings:
    """Without the readings in gaps, and without what totals gained there."""
    readings, gap_ends = recording.readings, gaps.start_s + gaps.duration_s
    values = readings.value.copy()
    is_kept = (np.searchsorted(gaps.start_s, readings.time_s) == np.searchsorted(gap_ends, readings.time_s)) | (
        readings.time_s <= 0
    )
    for index, counter in enumerate(recording.counters):
        rows = np.flatnonzero(readings.counter == index)
        if counter.is_total and len(rows):
            time_s, value = readings.time_s[rows], readings.value[rows]
            gained = np.cumsum(np.interp(gap_ends, time_s, value) - np.interp(gaps.start_s, time_s, value))
            values[rows] -= np.append(0, gained)[np.searchsorted(gap_ends, time_s)]
    return replace(readings, value=values).take(is_kept)
