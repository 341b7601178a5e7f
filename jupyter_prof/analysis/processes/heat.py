"""The heat map of processes by steps. Rows and columns are grouped so that what stands out keeps its own."""

import re
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

import numpy as np

from jupyter_prof.analysis.detail import group_rows, slowest_rows
from jupyter_prof.analysis.processes.lanes import natural_key
from jupyter_prof.analysis.processes.use import ProcessUse
from jupyter_prof.analysis.steps.recorded import positions
from jupyter_prof.analysis.totals import Totals, sum_by
from jupyter_prof.model.columns import Floats, Ints

MOST_ROWS, MOST_COLUMNS, MOST_CELLS = 24, 1200, 8000
FEWEST_STEPS, SLICES = 3, 64
LEAST_FULL_EXCESS, MOST_FULL_EXCESS = 0.25, 1.0
"""How much longer than the others a rank takes at full heat. The least keeps noise from looking like a straggler."""
LEAST_ODDNESS, TIMES_USUAL_ODDNESS = 0.05, 1.5

Measure = Literal["own", "tasks", "measured", "lost"]


@dataclass(frozen=True)
class HeatRow:
    """One process or several neighbours. Of several ranks each cell is the slowest; other processes add up."""

    name: str
    measure: Measure
    members: Ints
    loss: str
    level: Floats
    """In each column, from 0 to 1. NaN where it was not there."""
    busy_s: Floats
    room_s: Floats
    count: Floats
    """The tasks that it began, or a rank's steps."""
    slowest: Ints
    """The process that each cell is of, or -1 where it is of several."""


class Heat:
    def __init__(self, totals: Totals, use: ProcessUse, slices: int = SLICES) -> None:
        recording, steps = totals.recording, totals.recording.steps
        self._totals, self._use, processes = totals, use, use.processes
        shown = [index for index, each in enumerate(processes) if each.role != "main"]
        self._shown = sorted(shown, key=lambda i: (processes[i].role != "rank", natural_key(processes[i].name)))
        # A rank's own time is known only for whole steps, so slices would say nothing of it.
        self.by_step = len(steps) >= (1 if use.is_rank.any() else FEWEST_STEPS)
        most = min(MOST_CELLS // min(max(len(shown), 1), MOST_ROWS), MOST_COLUMNS)
        self.starts = group_rows(steps, most) if self.by_step else np.arange(slices)
        """The position of each column's first step."""
        self.slice_s = 0.0 if self.by_step else recording.wall_s / slices
        cells = use.in_steps(self.starts) if self.by_step else use.in_slices(slices)
        grids = np.zeros((3, len(processes), len(self.starts)))
        count = np.where(use.is_rank[cells.process], cells.steps, cells.tasks)
        grids[:, cells.process, cells.column] = cells.busy_s, cells.room_s, count
        self._busy_s, self._room_s, self._count = grids
        self._level = _ratio(self._busy_s, self._room_s)
        excess = _excess(_ratio(self._busy_s[use.is_rank], self._count[use.is_rank]))
        # One very slow step must not wash out a rank that is always somewhat slow.
        often = np.quantile(np.nan_to_num(excess).max(axis=0, initial=0), 0.9)
        self.full_excess = float(np.clip(often, LEAST_FULL_EXCESS, MOST_FULL_EXCESS))
        self._level[use.is_rank] = excess / self.full_excess

    def __len__(self) -> int:
        """How many processes it shows."""
        return len(self._shown)

    def columns_under(self, steps_a_bar: int) -> Ints:
        """For each bar, the column of its slowest step. Slices of time are all kept."""
        if not self.by_step:
            return self.starts
        slowest = slowest_rows(self._totals.recording.steps, steps_a_bar)
        return np.searchsorted(self.starts, slowest, "right") - 1

    def rows(self, most: int = MOST_ROWS) -> list[HeatRow]:
        """At most so many, or one for each kind of process."""
        if len(self) <= most:
            return [self._row([each]) for each in self._shown]
        kinds = self._kinds()
        order = [each for members in kinds for each in members]
        cuts = {0, *np.cumsum([len(members) for members in kinds]).tolist()}
        place = {process: index for index, process in enumerate(order)}
        lost = [each for each in order if self._use.is_lost[each]]
        for process in [*lost[: most // 6], *self.outliers()]:
            wanted = cuts | {place[process], place[process] + 1}
            if len(wanted) - 1 <= most:
                cuts = wanted
        while len(cuts) - 1 < most:
            # Rows of the lost have no cells, so they are divided last.
            rows = [(first, end) for first, end in pairwise(sorted(cuts)) if end - first > 1]
            first, end = max(rows, key=lambda row: (row[0] < len(order) - len(lost), row[1] - row[0]))
            cuts.add((first + end) // 2)
        return [self._row(order[first:end]) for first, end in pairwise(sorted(cuts))]

    def outliers(self) -> list[int]:
        """The processes that differ from the others of their kind, the oddest first."""
        oddness = np.zeros(len(self._level))
        for members in self._kinds():
            level = self._level[members]
            # The fourth power lets one very slow step count, beside many that are a little slow.
            apart = np.nan_to_num(level - _lower_median(level)) ** 2
            own = (apart * apart).mean(axis=1) ** 0.25
            oddness[members] = own * (own > max(LEAST_ODDNESS, TIMES_USUAL_ODDNESS * float(np.median(own))))
        order = np.argsort(-oddness, kind="stable")
        return [int(each) for each in order[oddness[order] > 0]]

    def costliest_nodes(self, rows: list[HeatRow]) -> Ints:
        """For each row and column, a node of the line or function with the most time, or -1. Slices get the run's."""
        totals, recording, costs = self._totals, self._totals.recording, self._totals.recording.costs
        line, function = totals.line_paths.nearest, totals.function_paths.nearest
        places = np.where(line >= 0, line, np.where(function >= 0, len(totals.lines) + function, -1))
        _, node_of_place, place = np.unique(places, return_index=True, return_inverse=True)
        width = len(self.starts) if self.by_step else 1
        # The last column is the time outside the steps.
        cell = np.full((len(self._level), width + 1), -1)
        for index, row in enumerate(rows):
            is_counted = (row.slowest[:width] < 0) | (row.slowest[:width] == row.members[:, None])
            cell[row.members, :width] = np.where(is_counted, index * width + np.arange(width), -1)
        column = np.zeros(len(costs), np.int64)
        if self.by_step:
            of_step = np.repeat(np.arange(width), np.diff(self.starts, append=len(recording.steps)))
            column = np.append(of_step, width)[positions(recording.steps, costs.step)]
        of_cost = cell[self._use.of_lane[costs.lane], column]
        kept = np.flatnonzero((of_cost >= 0) & (places[costs.node] >= 0) & (costs.time_s > 0))
        keys, group = np.unique(of_cost[kept] << 32 | place[costs.node[kept]], return_inverse=True)
        keys = keys[np.lexsort((-sum_by(group, costs.time_s[kept], len(keys)), keys >> 32))]
        keys = keys[np.diff(keys >> 32, prepend=-1) != 0]
        nodes = np.full(len(rows) * width, -1)
        nodes[keys >> 32] = node_of_place[keys & 0xFFFFFFFF]
        return np.broadcast_to(nodes.reshape(len(rows), width), (len(rows), len(self.starts)))

    def _measure(self, process: int) -> Measure:
        use = self._use
        if use.is_lost[process]:
            return "lost"
        return "own" if use.is_rank[process] else "tasks" if use.takes_tasks[process] else "measured"

    def _kinds(self) -> list[list[int]]:
        """Those that may share a row. The lost come last."""
        kinds: dict[tuple[Measure, str], list[int]] = {}
        for each in self._shown:
            kinds.setdefault((self._measure(each), self._use.processes[each].role), []).append(each)
        return [kinds[key] for key in sorted(kinds, key=lambda key: key[0] == "lost")]

    def _row(self, numbers: list[int]) -> HeatRow:
        members, measure, columns = np.array(numbers), self._measure(numbers[0]), np.arange(len(self.starts))
        processes, grids = [self._use.processes[each] for each in numbers], (self._busy_s, self._room_s, self._count)
        if measure == "own":
            slowest = members[np.nan_to_num(self._level[members], nan=-np.inf).argmax(axis=0)]
            level, busy_s, room_s, count = (each[slowest, columns] for each in (self._level, *grids))
        else:
            busy_s, room_s, count = (each[members].sum(axis=0) for each in grids)
            level, slowest = _ratio(busy_s, room_s), np.full(len(columns), -1)
        losses = {each.loss for each in processes}
        loss = losses.pop() if len(losses) == 1 else "was lost, as the notes tell"
        name = _name_of([each.name for each in processes], measure == "lost")
        return HeatRow(name, measure, members, loss, level.clip(0, 1), busy_s, room_s, count, slowest)


def _ratio(part: Floats, whole: Floats) -> Floats:
    ratio: Floats = np.divide(part, whole, out=np.full(part.shape, np.nan), where=whole > 0)
    return ratio


def _lower_median(values: Floats) -> Floats:
    """Of each column, without its NaNs. Of two ranks, it is the quicker."""
    middle = (np.isfinite(values).sum(axis=0) - 1).clip(0) // 2
    median: Floats = np.sort(values, axis=0)[middle, np.arange(values.shape[1])]
    return median


def _excess(own_s: Floats) -> Floats:
    """How much longer each rank took than the middle one, as a share of that."""
    if not len(own_s):
        return own_s
    usual_s = _lower_median(own_s)
    return (own_s - usual_s) / np.maximum(usual_s, 1e-6)


def _name_of(names: list[str], is_scattered: bool) -> str:
    if len(names) == 1:
        return names[0]
    first, last = (re.fullmatch(r"(.*?)(\d+)", each) for each in (names[0], names[-1]))
    if first and last and first[1] == last[1] and not is_scattered:
        return f"{names[0]}–{last[2]}"
    return f"{names[0]} +{len(names) - 1:,}"
