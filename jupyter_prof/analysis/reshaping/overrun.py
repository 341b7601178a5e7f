"""Cuts a worker's recording to the run that it worked for. It records for a moment before and after that run."""

from dataclasses import replace
from typing import TypeVar

import numpy as np

from jupyter_prof.analysis.reshaping.narrowing import clipped, clipped_tasks
from jupyter_prof.analysis.steps.recorded import positions
from jupyter_prof.model.recording import Recording, Spans, Steps

_Timed = TypeVar("_Timed", Steps, Spans)


def within_run(recording: Recording, wall_s: float) -> Recording:
    """Its times are on the run's clock already. What may lie inside, given the error of its own clock, stays."""
    process, spans, samples = recording.processes[0], recording.spans, recording.samples
    first_s, last_s = -process.clock_error_s, wall_s + process.clock_error_s
    start_s, end_s = np.clip([process.start_s, process.start_s + process.duration_s], 0, wall_s).tolist()
    samples = samples.take((samples.time_s >= first_s) & (samples.time_s <= last_s))
    return replace(
        _with_costs_between(recording, first_s, last_s),
        processes=(replace(process, start_s=start_s, duration_s=end_s - start_s),),
        steps=_inside(recording.steps, wall_s),
        spans=_inside(spans.take((spans.start_s + spans.duration_s >= first_s) & (spans.start_s <= last_s)), wall_s),
        tasks=clipped_tasks(recording.tasks, first_s, last_s),
        pauses=clipped(recording.pauses, 0, wall_s),
        samples=replace(samples, time_s=samples.time_s.clip(0, wall_s)),
        events=replace(recording.events, time_s=recording.events.time_s.clip(0, wall_s)),
    )


def _with_costs_between(recording: Recording, first_s: float, last_s: float) -> Recording:
    """A step or task that is cut keeps its counts, and its share of the time."""
    steps, costs, calls, work = recording.steps, recording.costs, recording.calls, recording.native_work
    end_s = steps.start_s + steps.duration_s
    is_kept = np.append((end_s >= first_s) & (steps.start_s <= last_s), True)
    lost_s = (first_s - steps.start_s).clip(0) + (end_s - last_s).clip(0)
    share = np.append(1 - lost_s / steps.duration_s.clip(1e-12), 1).clip(0)
    of_cost, of_work = positions(steps, costs.step), positions(steps, work.step)
    costs = replace(costs, time_s=costs.time_s * share[of_cost], wait_s=costs.wait_s * share[of_cost])
    return replace(
        recording,
        costs=costs.take(is_kept[of_cost]),
        calls=calls.take(is_kept[positions(steps, calls.step)]),
        native_work=replace(work, cpu_s=work.cpu_s * share[of_work]).take(is_kept[of_work]),
    )


def _inside(table: _Timed, wall_s: float) -> _Timed:
    starts, ends = table.start_s.clip(0, wall_s), (table.start_s + table.duration_s).clip(0, wall_s)
    return replace(table, start_s=starts, duration_s=ends - starts)
