"""Ranks as if they were one process: in each step, the rank that the others waited for."""

from dataclasses import replace

import numpy as np

from jupyter_prof.analysis.findings.ranks import Ranks
from jupyter_prof.analysis.processes.lanes import lane_processes
from jupyter_prof.analysis.steps.recorded import positions
from jupyter_prof.analysis.totals import Paths, sum_by
from jupyter_prof.model.columns import Bools, Floats, Ints
from jupyter_prof.model.recording import OUTSIDE, Costs, Recording


def along_critical_path(recording: Recording, ranks: Ranks, paths: Paths) -> tuple[Recording, Ints]:
    """With the rows of the costs that it keeps. A cell that started the ranks has only the time outside the steps."""
    costs, samples, steps = recording.costs, recording.samples, recording.steps
    is_cell = (np.arange(len(recording.lanes)) == 0) & (ranks.of_lane < 0)
    lane_of = _as_one_rank(recording, ranks)

    def is_kept(lane: Ints, step: Ints) -> Bools:
        rank = ranks.of_lane[lane]
        kept: Bools = (rank < 0) | (rank == ranks.critical[positions(steps, step)])
        return kept

    rows = np.flatnonzero(is_kept(costs.lane, costs.step))
    kept, first = costs.take(rows), np.flatnonzero(ranks.is_first_lane[costs.lane[rows]])
    waiting_s = np.zeros(len(kept))
    waiting_s[first] = ranks.waiting_s[np.searchsorted(ranks.rows, rows[first])]
    of_cell, of_rank = is_cell[kept.lane], ranks.is_first_lane[kept.lane]
    kept = replace(kept, step=np.where(of_cell, OUTSIDE, kept.step))

    # A rank can begin a step before the last one does, and so have more time in it than the step is long.
    column, everywhere = positions(steps, kept.step), np.arange(ranks.shape[1])
    room_s = np.append(steps.duration_s, max(recording.wall_s - steps.duration_s.sum(), 0))
    in_steps = samples.take(is_cell[samples.lane] & (samples.step != OUTSIDE))
    awaits_ranks = np.isin(paths.nearest[kept.node], paths.nearest[in_steps.node]) | (not len(in_steps))
    for_ranks_s = kept.wait_s * (of_cell & awaits_ranks)
    cell_s = kept.time_s * of_cell - for_ranks_s
    cell_fit, room_s = _fit(sum_by(column, cell_s, len(room_s)), room_s)
    waited_s = sum_by(column, waiting_s, len(room_s))
    rank_fit, room_s = _fit(ranks.duration_s[ranks.critical, everywhere] - waited_s, room_s)
    waiting_fit, _ = _fit(waited_s + sum_by(column, for_ranks_s, len(room_s)), room_s)
    fit = np.select([of_cell, of_rank], [cell_fit[column], rank_fit[column]], 1.0)
    waiting_s += for_ranks_s
    blocked_s = np.minimum(waiting_s, kept.wait_s)
    time_s = (kept.time_s - waiting_s) * fit + waiting_s * waiting_fit[column]
    wait_s = (kept.wait_s - blocked_s) * fit + blocked_s * waiting_fit[column]

    samples = samples.take(is_kept(samples.lane, samples.step) & ~(is_cell[samples.lane] & (samples.step != OUTSIDE)))
    calls, work, collections = recording.calls, recording.native_work, recording.collections
    return replace(
        recording,
        costs=Costs(kept.step, lane_of[kept.lane], kept.node, kept.hits, time_s, np.minimum(wait_s, time_s)),
        samples=replace(samples, lane=lane_of[samples.lane]),
        # These have no lanes, so the mean stands for each rank. The collections are the first process's.
        calls=replace(calls, count=-(-calls.count // len(ranks))),
        native_work=replace(work, cpu_s=work.cpu_s / len(ranks)),
        collections=collections.take(ranks.critical[positions(steps, collections.step)] == ranks.of_lane[0]),
    ), rows


def _fit(asked_s: Floats, room_s: Floats) -> tuple[Floats, Floats]:
    """The share of what is asked that there is room for, and the room that is left."""
    given_s = np.minimum(asked_s.clip(0), room_s)
    return np.divide(given_s, asked_s, out=np.ones(len(room_s)), where=asked_s > 0), room_s - given_s


def _as_one_rank(recording: Recording, ranks: Ranks) -> Ints:
    """For each lane, the first that has the same place in its rank."""
    counts: dict[tuple[int, str], int] = {}
    firsts: dict[tuple[str, int], int] = {}
    lane_of = np.arange(len(recording.lanes))
    for number, (lane, process) in enumerate(zip(recording.lanes, lane_processes(recording).tolist(), strict=True)):
        if ranks.of_lane[number] >= 0:
            counts[process, lane.kind] = counts.get((process, lane.kind), 0) + 1
            lane_of[number] = firsts.setdefault((lane.kind, counts[process, lane.kind]), number)
    return np.where(ranks.is_first_lane, 0, lane_of)
