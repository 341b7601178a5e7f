"""What this engine keeps of the past, within the buffer. Each new item pushes an old one out, so nothing stalls."""

import heapq
import itertools
from bisect import bisect_right
from collections import deque
from dataclasses import dataclass
from typing import Generic, TypeVar

from jupyter_prof.backends.line_profiler.lines import Label
from jupyter_prof.contract.buffer import SHARE_FOR_CALLS, SHARE_FOR_SNAPSHOTS

SPAN_BYTES = 170
SNAPSHOT_BYTES, LINE_BYTES, ITEM_BYTES = 800, 250, 70
FEWEST_SNAPSHOTS, MOST_TRIES, KEPT_PART_ENDS = 16, 16, 4

Owner = TypeVar("Owner")


class CallSpans(Generic[Owner]):
    """The newest, and of the others the longest."""

    def __init__(self, buffer_bytes: float) -> None:
        self._half = buffer_bytes * SHARE_FOR_CALLS / SPAN_BYTES / 2
        self._newest: deque[tuple[float, float, int, Owner]] = deque()
        self._longest: list[tuple[float, float, int, Owner]] = []
        self.dropped = 0

    def add(self, owner: Owner, start: float, end: float) -> None:
        # Owners have no order, so their id settles a tie.
        self._newest.append((end - start, end, id(owner), owner))
        if len(self._newest) <= self._half:
            return
        if len(self._longest) < self._half:
            heapq.heappush(self._longest, self._newest.popleft())
        else:
            heapq.heappushpop(self._longest, self._newest.popleft())
            self.dropped += 1

    def read(self) -> list[tuple[Owner, float, float]]:
        return [(owner, end - length, end) for length, end, _, owner in [*self._longest, *self._newest.copy()]]


@dataclass(frozen=True, slots=True)
class Snapshot:
    """Sums since the start. Line 0 stands for a function without line rows."""

    number: int
    time_s: float
    lines: dict[tuple[Label, int], tuple[int, float]]
    adjustments_s: dict[tuple[Label, int], float]
    """What turns a line's total into its own time."""
    calls: dict[Label, int]
    switches: int
    """How often a pause had begun or ended."""

    @property
    def size(self) -> int:
        return SNAPSHOT_BYTES + LINE_BYTES * len(self.lines) + ITEM_BYTES * (len(self.adjustments_s) + len(self.calls))


class Snapshots:
    """They are sums, so one can go with no loss to the totals. Those around a slow step or a pause stay."""

    def __init__(self, buffer_bytes: float) -> None:
        self._room, self._size = buffer_bytes * SHARE_FOR_SNAPSHOTS, 0
        self._all: list[Snapshot] = []
        self._next, self._longest_s = 1, 1e-4
        """Which one is looked at next, and how long a stretch it may leave without any."""
        self._part_ends: deque[int] = deque(maxlen=KEPT_PART_ENDS)
        self.numbers = itertools.count(1)
        self.are_thinned = False

    def add(self, snapshot: Snapshot) -> None:
        self._all.append(snapshot)
        self._size += snapshot.size
        for _ in range(MOST_TRIES):
            if self._size <= self._room or len(self._all) < FEWEST_SNAPSHOTS:
                return
            self._try_to_drop()

    def _try_to_drop(self) -> None:
        if self._next >= len(self._all) * 3 // 4:
            # Evenly spread, they would be closer together than this.
            self._next, self._longest_s = 1, max(self._longest_s, 4 * self._all[-1].time_s / len(self._all))
        before, own, after = self._all[(at := self._next) - 1 : at + 2]
        is_needed = own.switches != before.switches or own.number in self._part_ends
        if not is_needed and after.time_s - before.time_s <= self._longest_s:
            self._size, self.are_thinned = self._size - self._all.pop(at).size, True
        self._next += 1

    def since(self, number: int) -> list[Snapshot]:
        """From this one on, or from the nearest before it. The last is where the next part begins."""
        found = self._all[:]
        self._part_ends.append(found[-1].number)
        return found[max(bisect_right(found, number, key=lambda each: each.number) - 1, 0) :]
