"""Counts as overhead the time that a run waited while its workers started to record, or handed in."""

from dataclasses import replace

import numpy as np

from jupyter_prof.analysis.intervals import Intervals
from jupyter_prof.analysis.steps.pauses import ROUNDING_S
from jupyter_prof.analysis.steps.recorded import positions
from jupyter_prof.analysis.totals import Paths, sum_by
from jupyter_prof.analysis.units import format_seconds
from jupyter_prof.model.columns import Floats
from jupyter_prof.model.recording import Recording

NOTABLE_SHARE, LEAST_NOTABLE_S = 0.05, 0.02


def with_upkeep(main: Recording, others: list[Recording], upkeep: Intervals) -> Recording:
    """It costs nothing while another worker is at work, or the run itself."""
    at_work = Intervals.concat([_at_work(each) for each in others])
    delays = (upkeep & Intervals.between(0.0, main.wall_s)) - Intervals.union(at_work.start_s, at_work.end_s)
    if not len(delays):
        return main
    steps, costs, samples = main.steps, main.costs, main.samples
    start_s = samples.time_s - samples.weight_s / 2
    in_delays_s = delays.within(start_s, start_s + samples.weight_s) * (samples.lane == 0)
    delay_s = costs.wait_s * _share_of_waits(main, in_delays_s)
    by_step_s, total_s = sum_by(positions(steps, costs.step), delay_s, len(steps) + 1)[:-1], float(delay_s.sum())
    left_s = samples.weight_s - in_delays_s
    note = (
        f"The run waited {format_seconds(total_s)} while processes started to record or handed in. "
        "That is in the overhead and in the steps, and not in the lines."
    )
    return replace(
        main,
        costs=replace(costs, time_s=(costs.time_s - delay_s).clip(0), wait_s=costs.wait_s - delay_s),
        samples=replace(samples, weight_s=left_s).take(left_s > ROUNDING_S),
        steps=replace(steps, overhead_s=np.minimum(steps.overhead_s + by_step_s, steps.duration_s)),
        overhead_s=min(main.overhead_s + total_s, main.wall_s),
        notes=(*main.notes, *[note] * (total_s >= max(NOTABLE_SHARE * main.wall_s, LEAST_NOTABLE_S))),
    )


def _share_of_waits(main: Recording, by_sample_s: Floats) -> Floats:
    """For each row of the costs, how much of its wait these seconds of its samples come to."""
    costs, samples, size = main.costs, main.samples, len(main.nodes)
    has_cost = np.bincount(costs.node, minlength=size) > 0
    owner = Paths(main.nodes.parent, np.where(has_cost, np.arange(size), -1)).nearest[samples.node]
    steps = positions(main.steps, np.append(costs.step, samples.step))
    keys, cell = np.unique(steps * (size + 1) + np.append(costs.node, owner) + 1, return_inverse=True)
    of_cost, of_sample, is_own = cell[: len(costs)], cell[len(costs) :], costs.lane == 0
    waited_s = sum_by(of_cost, costs.wait_s * is_own, len(keys)).clip(1e-12)
    shares: Floats = (sum_by(of_sample, by_sample_s, len(keys)) / waited_s).clip(max=1)[of_cost] * is_own
    return shares


def _at_work(recording: Recording) -> Intervals:
    process, tasks = recording.processes[0], recording.tasks
    if process.role in ("worker", "loader"):
        return Intervals(tasks.start_s, tasks.start_s + tasks.duration_s)
    return Intervals.between(process.start_s, process.start_s + process.duration_s)
