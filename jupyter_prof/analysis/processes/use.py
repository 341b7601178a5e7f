"""How busy each process was, in steps or in slices of time."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from jupyter_prof.analysis.processes.lanes import lane_processes, processes_of
from jupyter_prof.analysis.processes.rank_waits import rank_waits
from jupyter_prof.analysis.steps.pauses import ROUNDING_S, paused_before
from jupyter_prof.analysis.steps.recorded import positions
from jupyter_prof.analysis.steps.shares import StepShares
from jupyter_prof.analysis.totals import Totals, sum_by
from jupyter_prof.model.columns import Floats, Ints, Table
from jupyter_prof.model.recording import OUTSIDE


@dataclass(frozen=True, eq=False)
class Use(Table):
    """One row for each process and column in which it was there, in that order."""

    process: Ints
    column: Ints
    busy_s: Floats
    room_s: Floats
    """How long it could have been busy."""
    tasks: Floats
    """How many it began. A run of short ones is shared out by time."""
    steps: Floats
    """How many of its own a rank had."""


class ProcessUse:
    """Busy is a worker's time in tasks, a rank's time without its waits for the others, and otherwise measured time."""

    def __init__(self, totals: Totals) -> None:
        self._totals, self._recording = totals, totals.recording
        self.processes = processes_of(self._recording)
        self.of_lane = lane_processes(self._recording)
        count = len(self.processes)
        self.is_rank = np.bincount(self._recording.rank_steps.process, minlength=count) > 0
        self.is_lost = np.array([bool(each.loss) for each in self.processes])
        self.takes_tasks = np.array([each.role in ("worker", "loader") for each in self.processes]) & ~self.is_rank
        self._start_s = np.array([each.start_s for each in self.processes], np.float64)
        self._end_s = self._start_s + [each.duration_s for each in self.processes]

    def in_steps(self, starts: Ints) -> Use:
        """A column is the steps from one of these positions to the next."""
        steps = self._recording.steps
        if not len(steps):
            return Use.from_rows()
        counts = np.diff(starts, append=len(steps))
        column = np.append(np.repeat(np.arange(len(starts)), counts), OUTSIDE)
        start_s, end_s = steps.start_s[starts], (steps.start_s + steps.duration_s)[starts + counts - 1]
        process, position, time_s = self._measured
        ranks = self._of_ranks(column[positions(steps, self._recording.rank_steps.step)])
        return _added_up([*self._by_time(start_s, end_s), _part(process, column[position], busy_s=time_s), ranks])

    def in_slices(self, count: int) -> Use:
        """Equal ones of the whole run. Measured time is known only by step, so it is taken to be even within each."""
        recording, steps, rows = self._recording, self._recording.steps, self._recording.rank_steps
        edges_s = recording.start_s + np.linspace(0, recording.wall_s, count + 1)
        process, position, time_s = self._measured
        start_s = np.maximum(np.append(steps.start_s, -np.inf)[position], self._start_s[process])
        end_s = np.minimum(np.append(steps.start_s + steps.duration_s, np.inf)[position], self._end_s[process])
        shares = StepShares(edges_s)
        column, process, (busy_s,) = shares.spread(process, start_s, np.maximum(start_s, end_s), time_s)
        ranks = self._of_ranks(shares.step_at(rows.start_s.clip(edges_s[0], edges_s[-1] - ROUNDING_S)))
        return _added_up([*self._by_time(edges_s[:-1], edges_s[1:]), _part(process, column, busy_s=busy_s), ranks])

    @cached_property
    def whole(self) -> Use:
        """A row for every process, over the whole run."""
        tasks, size, use = self._recording.tasks, len(self.processes), self.in_slices(1)
        busy_s, room_s, steps = (sum_by(use.process, each, size) for each in (use.busy_s, use.room_s, use.steps))
        count = sum_by(tasks.process, tasks.count, size)
        return Use(np.arange(size), np.zeros(size, np.int64), busy_s, room_s, count, steps)

    @cached_property
    def _waits_s(self) -> Floats:
        return rank_waits(self._totals) if len(self._recording.rank_steps) else np.zeros(0)

    def _of_ranks(self, column: Ints) -> Use:
        rows = self._recording.rank_steps
        own_s = (rows.duration_s - self._waits_s).clip(0)
        counts = np.append(self._recording.steps.count, 1.0)[positions(self._recording.steps, rows.step)]
        return _part(rows.process, column, busy_s=own_s, room_s=rows.duration_s, steps=counts)

    @cached_property
    def _measured(self) -> tuple[Ints, Ints, Floats]:
        """Process, step's position and time, of one thread of each process that has neither tasks nor steps."""
        recording, costs = self._recording, self._recording.costs
        is_main = np.array([each.role == "main" for each in self.processes])
        lane_s = sum_by(costs.lane, costs.time_s, len(self.of_lane))
        lane_s[0] = np.inf
        order = np.lexsort((-lane_s, self.of_lane))
        is_counted = np.zeros(len(lane_s), bool)
        is_counted[order[np.diff(self.of_lane[order], prepend=-1) != 0]] = True
        is_counted &= ~(self.is_rank | self.takes_tasks)[self.of_lane]
        costs = costs.take(is_counted[costs.lane])
        process = self.of_lane[costs.lane]
        # The cell is measured from end to end, also while it only waits for the others.
        return process, positions(recording.steps, costs.step), costs.time_s - costs.wait_s * is_main[process]

    def _by_time(self, start_s: Floats, end_s: Floats) -> list[Use]:
        """The tasks, and when each process other than a rank was there, in columns with these bounds."""
        tasks, pauses = self._recording.tasks, self._recording.pauses
        edges_s = np.maximum.accumulate(np.column_stack([start_s, end_s]).ravel())
        columns = np.column_stack([np.arange(len(start_s)), np.full(len(start_s), OUTSIDE)]).ravel()[:-1]
        shares, ends_s = StepShares(edges_s, columns), tasks.start_s + tasks.duration_s
        column, process, (busy_s,) = shares.spread(tasks.process, tasks.start_s, ends_s, tasks.busy_s)
        busy = _part(process, column, busy_s=busy_s)
        begun_s = tasks.start_s + ROUNDING_S
        until_s = np.where(tasks.count > 1, np.maximum(ends_s, begun_s), begun_s)
        column, process, (count,) = shares.spread(tasks.process, begun_s, until_s, tasks.count.astype(np.float64))
        begun = _part(process, column, tasks=count)

        there = np.flatnonzero(~self.is_rank & ~self.is_lost)
        slots = np.array([max(each.slots, 1) for each in self.processes])
        lives_s = (self._end_s - self._start_s) * slots
        column, process, (room_s,) = shares.spread(there, self._start_s[there], self._end_s[there], lives_s[there])
        # Tasks go on through a pause, but nothing is measured in it.
        paused_s = paused_before(pauses, end_s) - paused_before(pauses, start_s)
        paused = np.divide(paused_s, end_s - start_s, out=np.zeros(len(end_s)), where=end_s > start_s)
        return [busy, begun, _part(process, column, room_s=room_s * (1 - paused[column] * ~self.takes_tasks[process]))]


_AMOUNTS = ("busy_s", "room_s", "tasks", "steps")


def _part(process: Ints, column: Ints, **amounts: Floats) -> Use:
    return Use(process, column, *(amounts.get(name, np.zeros(len(process))) for name in _AMOUNTS))


def _added_up(parts: list[Use]) -> Use:
    rows = Use.concat(parts)
    rows = rows.take(rows.column != OUTSIDE)
    keys, cell = np.unique(rows.process << 32 | rows.column, return_inverse=True)
    busy_s, room_s, tasks, steps = (sum_by(cell, getattr(rows, name), len(keys)) for name in _AMOUNTS)
    use = Use(keys >> 32, keys & 0xFFFFFFFF, busy_s, np.maximum(room_s, busy_s), tasks, steps)
    return use.take((use.room_s > ROUNDING_S) | (steps > 0))
