"""How long each rank worked in each step, and how long it waited for the others.

Ranks in lockstep have equally long steps. The slow one has its extra time at a line of its own, and the others have it
at a line that synchronises. So what a rank spends at such a line beyond the least that any rank does is waiting.
"""

import re
from functools import cached_property

import numpy as np

from jupyter_prof.analysis.findings.activities import Activities
from jupyter_prof.analysis.processes.lanes import lane_processes
from jupyter_prof.analysis.steps.recorded import positions
from jupyter_prof.analysis.totals import Paths, Totals, sum_by
from jupyter_prof.analysis.wording import without_comment
from jupyter_prof.model.columns import Bools, Floats, Ints

MOST_MEETINGS = 12
_MEETS = re.compile(
    r"(?i:\b(\w*(all_?reduce|all_?gather|all_?to_?all|reduce_scatter|barrier)\w*|bcast|i?recv\w*|sendrecv|wait(all|any)?)"
    r"|\b\w*(dist|distributed|comm|world|accelerator|fabric|hvd)\.(broadcast|gather|scatter|reduce|send)\w*"
    r"|\b(backward|wait_for_everyone|gather_for_metrics|sync_global_devices))\s*\("
)
_READS_DEVICE = re.compile(r"\.(item|cpu|numpy|tolist)\s*\(\s*\)|\b(synchronize|block_until_ready|device_get)\s*\(")
_TAKES = re.compile(r"\.get\s*\(\s*(\)|timeout|block)|\.(acquire|join)\s*\(\s*\)")
_MEETING_FILE = re.compile(
    r"torch/(distributed/(?!elastic|checkpoint)|nn/parallel/distributed)|mpi4py/|horovod/|deepspeed/comm/"
    r"|multiprocess(ing)?/synchronize"
)
_COMMUNICATES = re.compile(r"(?i)^(c10d::|gloo:|[nr]ccl|mpi[_:]|record_param_comms)|all_?(reduce|gather)|barrier")
_AWAITS_DEVICE = re.compile(r"(cu|hip)\w*Synchronize|aten::(item|_local_scalar_dense)$")


class Ranks:
    """Its matrices have a row for each rank, and a column for each step and, last, for outside them."""

    def __init__(self, totals: Totals, processes: Ints) -> None:
        self._recording = recording = totals.recording
        self._lines = totals.lines
        self._paths = totals.line_paths if len(totals.lines) else totals.function_paths
        self.places = len(totals.lines) or len(recording.functions)
        self.processes = processes
        self.shape = len(processes), len(recording.steps) + 1
        rank_of = np.full(len(recording.processes), -1)
        rank_of[processes] = np.arange(len(processes))
        of_lane = lane_processes(recording)
        self.of_lane = rank_of[of_lane]
        """For each lane, its rank's row, or -1."""
        self.is_first_lane = np.isin(np.arange(len(of_lane)), np.unique(of_lane, return_index=True)[1])
        self.is_first_lane &= self.of_lane >= 0

        costs, steps = recording.costs, recording.rank_steps
        self.rows = np.flatnonzero(self.is_first_lane[costs.lane])
        """Those of the costs that are in the ranks' first lanes. `cell`, `place` and `time_s` go with them."""
        self.cell = self._cells(costs.lane[self.rows], costs.step[self.rows])
        self.place = self._paths.nearest[costs.node[self.rows]]
        self.time_s = costs.time_s[self.rows]
        self.measured_s = self.matrix(self.cell, self.time_s)
        self.of_rank_step = rank_of[steps.process] * self.shape[1] + positions(recording.steps, steps.step)
        """For each row of `rank_steps`, its cell."""
        self.duration_s = self.matrix(self.of_rank_step.clip(0), steps.duration_s * (rank_of[steps.process] >= 0))
        self.duration_s[:, -1] = self.measured_s[:, -1]
        self.waiting_s = self._waiting()
        """For each of `rows`, the part that was waiting for other ranks."""
        waits_s = np.maximum(self.matrix(self.cell, self.waiting_s), self._waits_in_other_lanes())
        self.waits_s = np.minimum(waits_s, self.duration_s)
        self.own_s = self.duration_s - self.waits_s

    def __len__(self) -> int:
        return len(self.processes)

    def matrix(self, cells: Ints, values: Floats) -> Floats:
        return sum_by(cells, values, self.shape[0] * self.shape[1]).reshape(self.shape)

    def at(self, places: Bools) -> Floats:
        """The time at these places, without the waiting for other ranks."""
        rows = np.flatnonzero(np.append(places, False)[self.place])
        return self.matrix(self.cell[rows], self.time_s[rows] - self.waiting_s[rows])

    def blocked_at(self, places: Bools) -> Floats:
        """The part of that which was off the CPU."""
        rows = np.flatnonzero(np.append(places, False)[self.place])
        blocked_s = self._recording.costs.wait_s[self.rows[rows]] - self.waiting_s[rows]
        return self.matrix(self.cell[rows], blocked_s.clip(0))

    def usual(self, matrix: Floats) -> Floats:
        """For each step, the lower median of the ranks that ran it. Of two ranks, that is the quicker."""
        ran = self.duration_s > 0
        ordered = np.sort(np.where(ran, matrix, np.inf), axis=0)
        middle = ordered[(ran.sum(axis=0) - 1).clip(0) // 2, np.arange(self.shape[1])]
        return np.where(ran.any(axis=0), middle, 0.0)

    @cached_property
    def critical(self) -> Ints:
        """For each step, the rank that worked longest, among those that recorded it if any did."""
        is_recorded = self.measured_s > 0
        found: Ints = np.where(is_recorded | ~is_recorded.any(axis=0), self.own_s, -1).argmax(axis=0)
        return found

    def _cells(self, lanes: Ints, steps: Ints) -> Ints:
        cells: Ints = self.of_lane[lanes] * self.shape[1] + positions(self._recording.steps, steps)
        return cells

    def _above_least(self, matrix: Floats) -> Floats:
        ran = (self.duration_s > 0) & (self.measured_s > 0)
        return np.where(ran, matrix - np.where(ran, matrix, np.inf).min(axis=0), 0.0)

    def _waiting(self) -> Floats:
        costs, waiting_s = self._recording.costs, np.zeros(len(self.rows))
        is_whole, is_meeting = self._meetings_of_lines() if len(self._lines) else self._meetings_of_trace()
        samples = self._recording.samples
        samples = samples.take(self.is_first_lane[samples.lane] & is_meeting.any())
        sampled_place = self._paths.nearest[samples.node]
        meeting_s = sum_by(sampled_place + 1, samples.weight_s * is_meeting[samples.node], self.places + 1)[1:]
        meeting_s = np.where(is_whole, sum_by(self.place + 1, self.time_s, self.places + 1)[1:], meeting_s)
        costliest = np.argsort(-meeting_s, kind="stable")[:MOST_MEETINGS]
        for place in costliest[meeting_s[costliest] > 0].tolist():
            rows = np.flatnonzero(self.place == place)
            time_s = self.matrix(self.cell[rows], self.time_s[rows])
            if is_whole[place]:
                # Where the slow work is in the same line, as in a backward pass, the others are off the CPU for longer.
                blocked_s = self.matrix(self.cell[rows], costs.wait_s[self.rows[rows]])
                waits_s = np.maximum(self._above_least(time_s), self._above_least(blocked_s))
            else:
                own = samples.take(sampled_place == place)
                cells = self._cells(own.lane, own.step)
                seen_s, met_s = (self.matrix(cells, own.weight_s * each) for each in (1, is_meeting[own.node]))
                share = np.divide(met_s, seen_s, out=np.full(self.shape, met_s.sum() / seen_s.sum()), where=seen_s > 0)
                waits_s = self._above_least(time_s * share)
            share = np.divide(waits_s, time_s, out=np.zeros(self.shape), where=time_s > 0).clip(0, 1)
            waiting_s[rows] = self.time_s[rows] * share.ravel()[self.cell[rows]]
        return waiting_s

    def _meetings_of_lines(self) -> tuple[Bools, Bools]:
        """The lines that may synchronise by their text, and the nodes that do by their library frames."""
        recording, lines, activities = self._recording, self._lines, Activities(self._recording)
        places = zip(lines.source.tolist(), lines.line.tolist(), strict=True)
        texts = [without_comment(recording.sources[source].line(line)[:500]) for source, line in places]

        def reading(pattern: re.Pattern[str]) -> Bools:
            return np.array([bool(pattern.search(text)) for text in texts], bool)

        files = [recording.sources[each.source].file.replace("\\", "/") for each in recording.functions]
        is_meeting = np.array([bool(_MEETING_FILE.search(file)) for file in files], bool)[self._functions]
        is_meeting = (is_meeting & ~activities.among("data")) | activities.among("backward", "device wait")
        is_whole = reading(_MEETS)
        # Where ranks have collectives, a queue more likely holds their data.
        if not (is_whole.any() or is_meeting.any()):
            is_whole = reading(_TAKES)
        if recording.unsynced_devices or any(lane.kind == "device" for lane in recording.lanes):
            is_whole |= reading(_READS_DEVICE)
        return is_whole, is_meeting

    def _meetings_of_trace(self) -> tuple[Bools, Bools]:
        patterns = (_COMMUNICATES, _AWAITS_DEVICE)
        is_whole = [any(each.search(function.name) for each in patterns) for function in self._recording.functions]
        return np.array(is_whole, bool), np.zeros(len(self._recording.nodes), bool)

    @property
    def _functions(self) -> Ints:
        return self._recording.sites.function[self._recording.nodes.site]

    def _waits_in_other_lanes(self) -> Floats:
        """In a trace, a collective runs in a thread or stream of its own. Several of those wait side by side."""
        recording, longest_s = self._recording, np.zeros(self.shape)
        if len(self._lines):
            return longest_s
        communicates = np.array([bool(_COMMUNICATES.search(each.name)) for each in recording.functions], bool)
        is_beneath = Paths(recording.nodes.parent, np.where(communicates[self._functions], 0, -1)).nearest == 0
        costs = recording.costs
        costs = costs.take(is_beneath[costs.node] & ((self.of_lane >= 0) & ~self.is_first_lane)[costs.lane])
        keys, groups = np.unique(
            costs.lane * self.shape[1] + positions(recording.steps, costs.step), return_inverse=True
        )
        lanes, columns = np.divmod(keys, self.shape[1])
        np.maximum.at(longest_s, (self.of_lane[lanes], columns), sum_by(groups, costs.time_s, len(keys)))
        return self._above_least(longest_s)


def ranks_of(totals: Totals) -> Ranks | None:
    """`None` without ranks, and where the steps are the cell's own: its ranks are then helpers like any others."""
    recording = totals.recording
    if Ranks not in totals.derived:
        is_rank = np.array([process.role == "rank" and not process.loss for process in recording.processes], bool)
        if not is_rank.any() or (len(recording.steps) and not len(recording.rank_steps)):
            return None
        totals.derived[Ranks] = Ranks(totals, np.flatnonzero(is_rank))
    known: Ranks | None = totals.derived[Ranks]
    return known
