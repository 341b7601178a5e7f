"""The lanes, spans and pauses of a recording, as both engines gather them."""

import numpy as np

from jupyter_prof.analysis.nesting import depths, first_fit, outer_first
from jupyter_prof.contract.engine import Pause
from jupyter_prof.contract.reported import Range
from jupyter_prof.model.columns import Bools, Floats, Ints
from jupyter_prof.model.recording import Lane, Pauses, SpanLabel, Spans


class Timeline:
    """Lanes and spans. Until `finish`, a lane below zero is a task: tasks that do not overlap come to share a lane."""

    def __init__(self, owner: int, owner_name: str) -> None:
        self.lanes = [Lane(owner_name)]
        self.threads = {owner: 0}
        """The lane of each native id."""
        self._names = {owner_name}
        self._labels: dict[SpanLabel, int] = {}
        self._parts: list[tuple[Ints, Ints, Floats, Floats]] = []

    def lane(self, thread: int, name: str | None = None) -> int:
        number = self.threads.setdefault(thread, len(self.lanes))
        if number == len(self.lanes):
            name = name or f"Thread {thread}"
            self.lanes.append(Lane(f"{name} ({thread})" if name in self._names else name))
            self._names.add(self.lanes[-1].name)
        return number

    def label(self, name: str, kind: str, color: str = "", category: str = "") -> int:
        return self._labels.setdefault(SpanLabel(name, kind, color, category), len(self._labels))

    @property
    def labels(self) -> tuple[SpanLabel, ...]:
        return tuple(self._labels)

    def add(self, label: Ints, lane: Ints, start_s: Floats, end_s: Floats) -> None:
        self._parts.append((label, lane, start_s, end_s))

    def add_ranges(self, ranges: list[Range], origin: float) -> None:
        """`origin` is the run's start on `time.monotonic`."""
        self.add(
            np.array([self.label(each.name, "range", each.color, each.category) for each in ranges], np.int64),
            np.array([-each.task or self.lane(each.thread, each.thread_name) for each in ranges], np.int64),
            np.array([each.start for each in ranges], np.float64) - origin,
            np.array([each.end for each in ranges], np.float64) - origin,
        )

    def finish(self, wall_s: float) -> Spans:
        label, lane, start, end = self._take_parts()
        order = outer_first(start, end)
        # One at a time, so that each can take the memory that the last has freed.
        start = start[order]
        end = end[order]
        label = label[order]
        lane = lane[order] if lane.any() else lane
        start, end = start.clip(0, wall_s, out=start), end.clip(0, wall_s, out=end)
        self._pack_tasks(lane, start, end)
        depth = _depths_by_lane(lane, start, end) if lane.any() else depths(start, end)
        return Spans(label, lane, depth, start, np.subtract(end, start, out=end))

    def _take_parts(self) -> tuple[Ints, Ints, Floats, Floats]:
        """Often one part has all the spans, and there can be millions to copy."""
        parts, self._parts = [each for each in self._parts if len(each[0])] or self._parts, []
        if len(parts) == 1:
            return parts[0]
        label, lane, start, end = (np.concatenate(column) for column in zip(*parts, strict=True))
        return label, lane, start, end

    def _pack_tasks(self, lane: Ints, start: Floats, end: Floats) -> None:
        rows = np.flatnonzero(lane < 0)
        _, first_rows, tasks = np.unique(lane[rows], return_index=True, return_inverse=True)
        ends = np.zeros(len(first_rows))
        np.maximum.at(ends, tasks, end[rows])
        order = np.argsort(first_rows)
        slots = np.zeros(len(order), np.int64)
        slots[order] = first_fit(start[rows][first_rows][order], ends[order])
        lane[rows] = len(self.lanes) + slots[tasks]
        self.lanes += [Lane(f"Tasks {slot + 1}", "task") for slot in range(int(slots.max(initial=-1)) + 1)]


def _depths_by_lane(lane: Ints, start: Floats, end: Floats) -> Ints:
    depth, by_lane = np.zeros(len(lane), np.int64), np.argsort(lane, kind="stable")
    for rows in np.split(by_lane, np.flatnonzero(np.diff(lane[by_lane])) + 1):
        depth[rows] = depths(start[rows], end[rows])
    return depth


def pauses_and_gaps(time_s: Floats, reasons: Ints, end_s: float) -> tuple[Pauses, Pauses]:
    """From each change in the reasons for a pause: all pauses, and those that are off the clock."""

    def stretches(is_on: Bools) -> Pauses:
        edges_s = np.append(time_s, end_s)[np.flatnonzero(np.diff(is_on, prepend=False, append=False))].clip(0, end_s)
        return Pauses(edges_s[::2], edges_s[1::2] - edges_s[::2]).take(edges_s[1::2] > edges_s[::2])

    return stretches(reasons != 0), stretches(reasons & Pause.OFF_CLOCK != 0)
