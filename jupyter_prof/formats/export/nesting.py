"""Spans as strictly nested tracks in whole nanoseconds. Other viewers drop or refuse spans that partly overlap."""

import heapq
from array import array

import numpy as np

from jupyter_prof.model.columns import Floats, Ints
from jupyter_prof.model.recording import NO_PARENT, Recording

ROUNDING_NS = 2


class Nested:
    """In order of their start, so parents come before their children."""

    def __init__(self) -> None:
        self.row = array("q")
        """In the table that they came from."""
        self.parent = array("q")
        """A position in these arrays."""
        self.start_ns, self.end_ns = array("q"), array("q")

    def add(self, row: int, parent: int, start_ns: int, end_ns: int) -> None:
        self.row.append(row)
        self.parent.append(parent)
        self.start_ns.append(start_ns)
        self.end_ns.append(end_ns)


def nanoseconds(time_s: Floats) -> Ints:
    """Viewers drop what comes before zero."""
    time_ns: Ints = np.rint(time_s.clip(0, 9e9) * 1e9).astype(np.int64)
    return time_ns


def nest(start_s: Floats, duration_s: Floats, rows: Ints | None = None) -> list[Nested]:
    """The first track has all that nest. The others go side by side into as few further tracks as will hold them."""
    rows = np.arange(len(start_s)) if rows is None else rows
    starts, ends = nanoseconds(start_s[rows]), nanoseconds(start_s[rows] + duration_s[rows])
    order = np.lexsort((-ends, starts))
    main = Nested()
    tracks = [main]
    stack: list[int] = []
    busy_until: list[tuple[int, int]] = []
    for row, start, end in zip(rows[order].data, starts[order].data, ends[order].data, strict=True):
        while stack and (top_end := main.end_ns[stack[-1]]) <= start + ROUNDING_NS * (end > top_end):
            main.end_ns[stack.pop()] = min(top_end, start)
        if not stack or end <= top_end + ROUNDING_NS:
            main.add(row, stack[-1] if stack else NO_PARENT, start, min(end, top_end) if stack else end)
            stack.append(len(main.row) - 1)
            continue
        if busy_until and busy_until[0][0] <= start:
            track = heapq.heappop(busy_until)[1]
        else:
            track = len(tracks)
            tracks.append(Nested())
        tracks[track].add(row, NO_PARENT, start, end)
        heapq.heappush(busy_until, (end, track))
    return tracks if len(rows) else []


def nest_lanes(recording: Recording) -> list[tuple[int, int, Nested]]:
    """Each track, after its lane and its number within that lane."""
    spans = recording.spans
    # Of two spans with the same bounds, the shallower is the parent.
    order = np.lexsort((spans.depth, spans.lane))
    return [
        (int(spans.lane[rows[0]]), number, track)
        for rows in np.split(order, np.flatnonzero(np.diff(spans.lane[order])) + 1)
        for number, track in enumerate(nest(spans.start_s, spans.duration_s, rows))
    ]


def nest_rank_steps(recording: Recording) -> list[tuple[str, int, Nested]]:
    """Each track of a rank's own steps, after the rank's name and its number within that rank."""
    steps = recording.rank_steps
    order = np.argsort(steps.process, kind="stable")
    return [
        (recording.processes[steps.process[rows[0]]].name, number, track)
        for rows in np.split(order, np.flatnonzero(np.diff(steps.process[order])) + 1)
        for number, track in enumerate(nest(steps.start_s, steps.duration_s, rows))
    ]


def track_name(name: str, number: int) -> str:
    return f"{name} (overlapping {number})" if number else name
