"""The time in which a run recorded no detail."""

from dataclasses import replace
from typing import TypeGuard

import numpy as np

from jupyter_prof.analysis.intervals import Intervals
from jupyter_prof.analysis.totals import expand
from jupyter_prof.model.columns import Bools, Floats, Ints
from jupyter_prof.model.recording import Pauses, Recording, Spans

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


def recorded_time(recording: Recording) -> Intervals:
    pauses, whole = recording.pauses, Intervals.between(recording.start_s, recording.start_s + recording.wall_s)
    return whole - Intervals.union(pauses.start_s, pauses.start_s + pauses.duration_s)
