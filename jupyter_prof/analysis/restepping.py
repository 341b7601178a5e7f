"""Moves a process's costs from its own steps, or tasks, to the steps of another that were going on at the time."""

from dataclasses import replace

import numpy as np

from jupyter_prof.analysis.pauses import between_pauses, is_paused_at, paused_before
from jupyter_prof.analysis.recorded import positions
from jupyter_prof.analysis.step_shares import StepShares, merged
from jupyter_prof.model.columns import Floats, Ints
from jupyter_prof.model.recording import Costs, Recording, StepMemory, StepTags

THINNED = "There are too many steps to give each its share of the other processes' lines, so some steps hold several."


def in_steps_of(main: Recording, recording: Recording, most_rows: int, stagger: int = 0) -> Recording:
    """Both are on one clock. A cost is taken to have arisen evenly over its own step, and pauses take their share.

    Where that would make more than `most_rows`, only every so many steps get costs, beginning at `stagger`.
    """
    costs, pauses, steps = recording.costs, main.pauses, main.steps
    start_s, end_s = _periods(recording)
    live_start_s, live_end_s = (each - paused_before(pauses, each) for each in (start_s, end_s))
    length_s = end_s - start_s
    is_live = ~is_paused_at(pauses, start_s)
    kept = np.divide(live_end_s - live_start_s, length_s, out=is_live.astype(np.float64), where=length_s > 0).clip(0, 1)
    is_counted = is_live | (kept > 0.5)

    edges_s = np.append(steps.start_s, (steps.start_s + steps.duration_s)[-1:])
    live_edges_s = edges_s - paused_before(pauses, edges_s)
    each_step = StepShares(live_edges_s, steps.number)
    stride = max(-(-len(steps) * len(np.unique(costs.lane << 32 | costs.node)) // max(most_rows, 1)), 1)
    chosen = np.unique(np.append(0, np.arange(stagger % stride, len(steps), stride))) if stride > 1 else None
    shares = each_step if chosen is None else StepShares(live_edges_s[np.append(chosen, -1)], steps.number[chosen])

    def begun_in(own_step: Ints) -> Ints:
        return each_step.step_at(live_start_s[positions(recording.steps, own_step)])

    at = positions(recording.steps, costs.step)
    step, key, (time_s, wait_s) = shares.spread(
        costs.lane << 32 | costs.node,
        live_start_s[at],
        live_end_s[at],
        costs.time_s * kept[at],
        costs.wait_s * kept[at],
    )
    nothing = np.zeros(len(costs))
    hits = replace(costs, step=begun_in(costs.step), hits=costs.hits * is_counted[at], time_s=nothing, wait_s=nothing)
    times = Costs(step, key >> 32, key & 0xFFFFFFFF, np.zeros_like(step), time_s, wait_s)
    calls = recording.calls.take(is_counted[positions(recording.steps, recording.calls.step)])
    samples = recording.samples.take(~is_paused_at(pauses, recording.samples.time_s))
    by_time = StepShares(edges_s, steps.number)
    return replace(
        recording,
        steps=steps,
        step_tags=StepTags.from_rows(),
        costs=merged(Costs.concat([hits, times])),
        calls=replace(calls, step=begun_in(calls.step)),
        samples=replace(samples, step=by_time.step_at(samples.time_s)),
        native_work=replace(recording.native_work, step=begun_in(recording.native_work.step)),
        line_memory=replace(recording.line_memory, step=begun_in(recording.line_memory.step)),
        step_memory=StepMemory.from_rows(),
        collections=replace(recording.collections, step=by_time.step_at(recording.collections.start_s)),
        spans=between_pauses(recording.spans, pauses),
        notes=(*recording.notes, *[THINNED] * (stride > 1)),
    )


def _periods(recording: Recording) -> tuple[Floats, Floats]:
    """For each step and, last, for the costs outside them: the longer of the times before and after the steps."""
    steps, process = recording.steps, recording.processes[0]
    start_s, end_s, ends_s = process.start_s, process.start_s + process.duration_s, steps.start_s + steps.duration_s
    if len(steps) and (len(recording.tasks) or steps.start_s[0] - start_s >= end_s - ends_s[-1]):
        # Outside its tasks, a worker runs only its initializer.
        start_s, end_s = min(start_s, steps.start_s[0]), steps.start_s[0]
    elif len(steps):
        start_s = ends_s[-1]
    return np.append(steps.start_s, start_s), np.append(ends_s, end_s)
