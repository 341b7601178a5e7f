"""A part of a recording. Line costs are kept for each step, so a range widens to the steps that it touches."""

from dataclasses import replace
from typing import TypeVar

import numpy as np

from jupyter_prof.analysis.launches import cause_times, is_device_work, watches_of
from jupyter_prof.analysis.processes.lanes import lane_processes
from jupyter_prof.analysis.steps.buckets import name_step
from jupyter_prof.analysis.totals import Totals, sum_by
from jupyter_prof.model.columns import Bools, Floats
from jupyter_prof.model.recording import (
    OUTSIDE,
    Calls,
    Costs,
    Pauses,
    Process,
    Readings,
    Recording,
    Spans,
    SpanSums,
    Steps,
    Tasks,
)

Timed = TypeVar("Timed", Spans, Pauses, Tasks, SpanSums)
Runs = TypeVar("Runs", Tasks, SpanSums)
Bound = float | Floats
"""One for all rows, or one for each."""

TOLERANCE_S = 1e-9
"""Absorbs rounding, so that a step's own bounds do not touch its neighbours."""

OUTSIDE_LEFT_OUT = "Line costs are those of the steps in this range; the time outside them is left out."
FROM_SAMPLES = "This range holds no step, so its line costs are estimated from samples, without counts."
NO_COSTS = "This range holds no step and no sample, so it has no line costs."


def narrow(recording: Recording, start_s: float, end_s: float) -> Recording:
    """The steps that overlap the open interval. Where there are none, line costs come from its samples."""
    run_start_s, run_end_s = recording.start_s, recording.start_s + recording.wall_s
    if not start_s <= end_s:
        raise ValueError(f"A range has to start before it ends, but this one is from {start_s:g} to {end_s:g} s.")
    if start_s > run_end_s + TOLERANCE_S or end_s < run_start_s - TOLERANCE_S:
        raise ValueError(
            f"{start_s:g} to {end_s:g} s is outside this profile, which spans {run_start_s:g} to {run_end_s:g} s."
        )
    if start_s <= run_start_s + TOLERANCE_S and end_s >= run_end_s - TOLERANCE_S:
        return recording
    start_s, end_s = (min(max(time_s, run_start_s), run_end_s) for time_s in (start_s, end_s))
    steps = recording.steps
    steps = steps.take(_overlap(steps.start_s, steps.duration_s, start_s, end_s))
    if len(steps) == 0:
        return _estimate_from_samples(_window(recording, steps, start_s, end_s), recording)
    first_s, last_s = _bounds(steps)
    narrowed = _window(recording, steps, min(start_s, first_s), max(end_s, last_s))
    narrowed = _with_buckets_noted(narrowed, start_s > first_s + TOLERANCE_S, end_s < last_s - TOLERANCE_S)
    is_all_steps = start_s >= first_s - TOLERANCE_S and end_s <= last_s + TOLERANCE_S
    return narrowed if is_all_steps else _with_note(narrowed, OUTSIDE_LEFT_OUT)


def narrow_to_steps(recording: Recording, first: int, last: int) -> Recording:
    """The steps numbered from `first` to `last`, both included, and the others of their buckets."""
    numbers, lasts = recording.steps.number, recording.steps.last
    steps = recording.steps.take((lasts >= first) & (numbers <= last))
    if len(steps) == 0:
        wanted = first if first == last else f"from {first} to {last}"
        known = f"its steps are {numbers[0]} to {lasts[-1]}" if len(numbers) else "it has no steps"
        raise IndexError(f"This profile has no step {wanted}: {known}.")
    return _with_buckets_noted(
        _window(recording, steps, *_bounds(steps)), int(steps.number[0]) < first, int(steps.last[-1]) > last
    )


def _with_buckets_noted(narrowed: Recording, starts_early: bool, ends_late: bool) -> Recording:
    """Says where a bucket made it wider than was asked for."""
    steps = narrowed.steps
    ends = [
        row for row, is_wider in ((0, starts_early), (len(steps) - 1, ends_late)) if is_wider and steps.count[row] > 1
    ]
    for row in dict.fromkeys(ends):
        name = name_step(steps.number[row], steps.count[row]).capitalize()
        narrowed = _with_note(narrowed, f"{name} were folded into one bucket, so this part holds them all.")
    return narrowed


def _bounds(steps: Steps) -> tuple[float, float]:
    return float(steps.start_s[0]), float(steps.start_s[-1] + steps.duration_s[-1])


def _overlap(starts: Floats, durations: Floats, start_s: Bound, end_s: Bound) -> Bools:
    return (starts < end_s - TOLERANCE_S) & (starts + durations > start_s + TOLERANCE_S)


def clipped(table: Timed, start_s: Bound, end_s: Bound) -> Timed:
    is_kept = _overlap(table.start_s, table.duration_s, start_s, end_s)
    starts = np.maximum(table.start_s, start_s)[is_kept]
    ends = np.minimum(table.start_s + table.duration_s, end_s)[is_kept]
    return replace(table.take(is_kept), start_s=starts, duration_s=ends - starts)


def _clipped_runs(runs: Runs, start_s: float, end_s: float) -> Runs:
    """A row that is cut keeps its share of the busy time and of the count."""
    runs = runs.take(_overlap(runs.start_s, runs.duration_s, start_s, end_s))
    cut = clipped(runs, start_s, end_s)
    share = np.divide(cut.duration_s, runs.duration_s, out=np.ones(len(cut)), where=runs.duration_s > 0)
    return replace(cut, busy_s=cut.busy_s * share, count=np.rint(cut.count * share).astype(np.int64))


def clipped_tasks(tasks: Tasks, start_s: float, end_s: float) -> Tasks:
    """A run that is cut keeps at least one task."""
    cut = _clipped_runs(tasks, start_s, end_s)
    return replace(cut, count=cut.count.clip(1))


def _clipped_sums(sums: SpanSums, start_s: float, end_s: float) -> SpanSums:
    cut = _clipped_runs(sums, start_s, end_s)
    return cut.take(cut.count > 0)


def _clipped_process(process: Process, start_s: float, end_s: float) -> Process:
    first_s, last_s = (min(max(process.start_s + each, start_s), end_s) for each in (0, process.duration_s))
    return replace(process, start_s=first_s, duration_s=last_s - first_s)


def _lane_bounds(recording: Recording, steps: Steps, start_s: float, end_s: float) -> tuple[Floats, Floats]:
    """A rank ran these steps at times of its own, if at all. What the range has outside the steps stays in it."""
    rows, size = recording.rank_steps, max(len(recording.processes), 1)
    first_s, last_s = np.full(size, start_s), np.full(size, end_s)
    if len(rows) and len(steps):
        steps_start_s, steps_end_s = _bounds(steps)
        own = rows.take(np.isin(rows.step, steps.number))
        first_s[rows.process] = start_s if start_s < steps_start_s - TOLERANCE_S else np.inf
        last_s[rows.process] = end_s if end_s > steps_end_s + TOLERANCE_S else -np.inf
        np.minimum.at(first_s, own.process, own.start_s)
        np.maximum.at(last_s, own.process, own.start_s + own.duration_s)
    process = lane_processes(recording)
    return first_s[process], last_s[process]


def _spans_in(recording: Recording, steps: Steps, start_s: float, end_s: float) -> Spans:
    """A device's work stays whole: what the range launched, and what ran during the range or ahead of that."""
    spans, is_work = recording.spans, is_device_work(recording)
    from_s, to_s = _lane_bounds(recording, steps, start_s, end_s)
    calls = spans.take(~is_work) if is_work.any() else spans
    calls = clipped(calls, from_s[calls.lane], to_s[calls.lane])
    if not is_work.any():
        return calls.take(np.argsort(calls.start_s, kind="stable"))
    work = spans.take(is_work)
    cause_s = cause_times(work) + TOLERANCE_S
    is_launched = (cause_s >= from_s[work.lane]) & (cause_s < to_s[work.lane])
    first_s = float(work.start_s[is_launched].min(initial=start_s))
    last_s = float((work.start_s + work.duration_s)[is_launched].max(initial=end_s))
    work = work.take(is_launched | _overlap(work.start_s, work.duration_s, first_s, last_s))
    kept = Spans.concat([calls, work])
    return kept.take(np.argsort(kept.start_s, kind="stable"))


def _around(readings: Readings, start_s: float, end_s: float) -> Bools:
    """With each counter's last reading before the range and its first after, which give the values at the ends."""
    is_kept = (readings.time_s >= start_s) & (readings.time_s <= end_s)
    for counter in np.unique(readings.counter):
        rows = np.flatnonzero(readings.counter == counter)
        is_kept[rows[readings.time_s[rows] < start_s][-1:]] = True
        is_kept[rows[readings.time_s[rows] > end_s][:1]] = True
    return is_kept


def _with_note(recording: Recording, note: str) -> Recording:
    return recording if note in recording.notes else replace(recording, notes=(*recording.notes, note))


def _window(recording: Recording, steps: Steps, start_s: float, end_s: float) -> Recording:
    samples, collections = recording.samples, recording.collections
    events, readings, tags = recording.events, recording.readings, recording.step_tags
    if len(steps):
        kept_samples = np.isin(samples.step, steps.number)
    else:
        kept_samples = (samples.time_s >= start_s) & (samples.time_s < end_s)
    is_at_end = end_s >= recording.start_s + recording.wall_s - TOLERANCE_S
    has_last_step = len(steps) > 0 and steps.number[-1] == recording.steps.number[-1]
    return replace(
        recording,
        ending=recording.ending if is_at_end or has_last_step else "",
        start_s=start_s,
        wall_s=end_s - start_s,
        overhead_s=float(steps.overhead_s.sum()),
        steps=steps,
        costs=recording.costs.take(np.isin(recording.costs.step, steps.number)),
        calls=recording.calls.take(np.isin(recording.calls.step, steps.number)),
        samples=samples.take(kept_samples),
        spans=_spans_in(recording, steps, start_s, end_s),
        span_sums=_clipped_sums(recording.span_sums, start_s, end_s),
        watches=watches_of(recording),
        pauses=clipped(recording.pauses, start_s, end_s),
        step_tags=tags.take(np.isin(recording.steps.number, steps.number)) if len(tags) else tags,
        native_work=recording.native_work.take(np.isin(recording.native_work.step, steps.number)),
        line_memory=recording.line_memory.take(np.isin(recording.line_memory.step, steps.number)),
        step_memory=recording.step_memory.take(np.isin(recording.step_memory.step, steps.number)),
        events=events.take((events.time_s >= start_s) & (events.time_s < end_s)),
        entries=tuple(each for each in recording.entries if start_s <= each.time_s < end_s),
        readings=readings.take(_around(readings, start_s, end_s)),
        processes=tuple(_clipped_process(each, start_s, end_s) for each in recording.processes),
        tasks=clipped_tasks(recording.tasks, start_s, end_s),
        rank_steps=recording.rank_steps.take(np.isin(recording.rank_steps.step, steps.number)),
        collections=collections.take(_overlap(collections.start_s, collections.duration_s, start_s, end_s)),
    )


def _estimate_from_samples(window: Recording, whole: Recording) -> Recording:
    samples, width = window.samples, len(whole.nodes)
    if len(samples) == 0:
        return _with_note(window, NO_COSTS)
    keys, groups = np.unique(samples.lane * width + samples.node, return_inverse=True)
    nodes, time_s = keys % width, sum_by(groups, samples.weight_s, len(keys))
    costs = Costs(
        step=np.full(len(keys), OUTSIDE),
        lane=keys // width,
        node=nodes,
        hits=np.zeros(len(keys), np.int64),
        time_s=time_s,
        wait_s=time_s * _waiting_shares(whole)[nodes],
    )
    estimated = replace(
        window,
        overhead_s=whole.overhead_s * window.wall_s / whole.wall_s,
        costs=costs,
        calls=Calls.from_rows(),
        sites=replace(whole.sites, exact=np.zeros(len(whole.sites), bool)),
        functions=tuple(replace(function, exact=False) for function in whole.functions),
    )
    return _with_note(estimated, FROM_SAMPLES)


def _waiting_shares(recording: Recording) -> Floats:
    """For each node, how much of its line's own time was waiting. Samples do not say, so the whole run does."""
    rows, costs = Totals(recording).line_paths.nearest + 1, recording.costs
    size = int(rows.max()) + 1
    time_s, wait_s = (sum_by(rows[costs.node], values, size) for values in (costs.time_s, costs.wait_s))
    return np.divide(wait_s, time_s, out=np.zeros(size), where=time_s > 0)[rows]
