"""Moves a process's costs from its own steps, or tasks, to the steps of another that were going on at the time."""

from dataclasses import replace

import numpy as np

from jupyter_prof.analysis.steps.pauses import between_pauses, is_paused_at, paused_before
from jupyter_prof.analysis.steps.recorded import positions
from jupyter_prof.analysis.steps.shares import StepShares, merged
from jupyter_prof.analysis.totals import Paths
from jupyter_prof.model.columns import Bools, Floats, Ints
from jupyter_prof.model.recording import OUTSIDE, Costs, Pauses, Recording, StepMemory, StepTags

THINNED = "There are too many steps to give each its share of the other processes' lines, so some steps hold several."


class _Periods:
    """On a clock that stands in the pauses."""

    def __init__(self, start_s: Floats, end_s: Floats, pauses: Pauses) -> None:
        self.start_s, self.end_s = (each - paused_before(pauses, each) for each in (start_s, end_s))
        is_live, length_s = ~is_paused_at(pauses, start_s), end_s - start_s
        share = np.divide(self.end_s - self.start_s, length_s, out=is_live.astype(np.float64), where=length_s > 0)
        self.recorded_share: Floats = share.clip(0, 1)
        self.is_counted: Bools = is_live | (share > 0.5)


def in_steps_of(main: Recording, recording: Recording, most_rows: int, stagger: int = 0) -> Recording:
    """Both are on one clock. A cost is taken to have arisen evenly over its own step, and pauses take their share.

    Where that would make more than `most_rows`, only every so many steps get costs, beginning at `stagger`.
    """
    costs, pauses, steps = recording.costs, main.pauses, main.steps
    of_steps, of_costs = (_Periods(*each, pauses) for each in (_step_periods(recording), _cost_periods(recording)))
    edges_s = np.append(steps.start_s, (steps.start_s + steps.duration_s)[-1:])
    live_edges_s = edges_s - paused_before(pauses, edges_s)
    each_step = StepShares(live_edges_s, steps.number)
    stride = max(-(-len(steps) * len(np.unique(costs.lane << 32 | costs.node)) // max(most_rows, 1)), 1)
    chosen = np.unique(np.append(0, np.arange(stagger % stride, len(steps), stride))) if stride > 1 else None
    shares = each_step if chosen is None else StepShares(live_edges_s[np.append(chosen, -1)], steps.number[chosen])

    def begun_in(own_step: Ints) -> Ints:
        return each_step.step_at(of_steps.start_s[positions(recording.steps, own_step)])

    amounts = costs.time_s * of_costs.recorded_share, costs.wait_s * of_costs.recorded_share
    step, key, (time_s, wait_s) = shares.spread(
        costs.lane << 32 | costs.node, of_costs.start_s, of_costs.end_s, *amounts
    )
    times, nothing = Costs(step, key >> 32, key & 0xFFFFFFFF, np.zeros_like(step), time_s, wait_s), np.zeros(len(costs))
    hit_step = each_step.step_at(of_costs.start_s)
    hits = Costs(hit_step, costs.lane, costs.node, costs.hits * of_costs.is_counted, nothing, nothing)
    calls = recording.calls.take(of_steps.is_counted[positions(recording.steps, recording.calls.step)])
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


def _step_periods(recording: Recording) -> tuple[Floats, Floats]:
    """For each step and, last, for what lies outside them: the longer of the times before and after the steps."""
    steps, process = recording.steps, recording.processes[0]
    start_s, end_s, ends_s = process.start_s, process.start_s + process.duration_s, steps.start_s + steps.duration_s
    if len(steps) and (len(recording.tasks) or steps.start_s[0] - start_s >= end_s - ends_s[-1]):
        # Outside its tasks, a worker runs only its initializer.
        start_s, end_s = min(start_s, steps.start_s[0]), steps.start_s[0]
    elif len(steps):
        start_s = ends_s[-1]
    return np.append(steps.start_s, start_s), np.append(ends_s, end_s)


def _cost_periods(recording: Recording) -> tuple[Floats, Floats]:
    """Without steps, a line ran from its first sample to its last. One that has none is put at the start."""
    costs, samples, size = recording.costs, recording.samples, len(recording.nodes)
    start_s, end_s = (each[positions(recording.steps, costs.step)] for each in _step_periods(recording))
    if len(recording.steps) or not len(samples):
        return start_s, end_s
    has_cost = np.bincount(costs.node[costs.step == OUTSIDE], minlength=size) > 0
    owner = Paths(recording.nodes.parent, np.where(has_cost, np.arange(size), -1)).nearest[samples.node]
    first_s, last_s = np.full(size + 1, np.inf), np.full(size + 1, -np.inf)
    np.minimum.at(first_s, owner, samples.time_s - samples.weight_s / 2)
    np.maximum.at(last_s, owner, samples.time_s + samples.weight_s / 2)
    is_seen = np.isfinite(last_s[costs.node])
    return np.where(is_seen, first_s[costs.node], start_s), np.where(is_seen, last_s[costs.node], start_s)
