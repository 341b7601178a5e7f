"""How annotations' ranges and backends' spans fold: the longest stay, and the others become sums.

One length decides for all, so no span that stays has lost the one around it. With the label of that outer span in each
sum, the own time of every label can still be worked out.
"""

import heapq
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from operator import itemgetter
from typing import Any, NamedTuple

from jupyter_prof.contract.buffer import Fold, Loss, Row, Switches
from jupyter_prof.contract.fold_values import fewer_names, runs

Label = tuple[str, ...]
"""The first fields of a `SpanLabel`."""


class Sum(NamedTuple):
    """Spans of one label that lay directly inside those of another."""

    label: Label
    outer: Label | None
    spans: int
    busy_s: float
    start: float
    end: float


def is_sum(row: Row) -> bool:
    return type(row[0]) is tuple


class Recorded:
    """What the report would make of a span: pauses are left out, and those on the clock cut it into pieces."""

    def __init__(self, switches: Switches) -> None:
        self._times = [time for time, _, _ in switches]
        self._states = [(0.0, False, False, 0.0, 0)]
        """After each switch: its own fields, the paused time before it, and how many cuts have ended."""
        for time, is_paused, cuts in switches:
            since, was_paused, did_cut, paused_s, ended = self._states[-1]
            paused_s += (time - since) * was_paused
            self._states.append((time, is_paused, cuts, paused_s, ended + (did_cut and not cuts)))

    def __call__(self, start: float, end: float) -> tuple[int, float]:
        """The number of pieces, and their time."""
        first, last = self._states[bisect_right(self._times, start)], self._states[bisect_right(self._times, end)]
        if first is last:
            return (0, 0.0) if first[1] else (1, end - start)
        paused_s = last[3] + (end - last[0]) * last[1] - first[3] - (start - first[0]) * first[1]
        return last[4] - first[4] + (not first[2]), max(end - start - paused_s, 0.0)


class RangeFold(Fold):
    """A row that is no `Sum` ends with its start and its end."""

    def __init__(self, describe: Callable[[Row], tuple[Label, object]], still_open: Callable[[], list[Row]]) -> None:
        """`describe` gives a row's label and lane."""
        self._describe, self._still_open = describe, still_open

    def survey(self, old: Iterable[Row], newer: Iterable[list[Row]], most: int, switches: Switches) -> None:
        self._recorded = recorded = Recorded(switches)
        self._stacks: dict[object, list[tuple[float, float, Label]]] = {}
        lengths = (recorded(row[-2], row[-1])[1] for row in old if not is_sum(row))
        # Quicker than `nlargest`, and as small.
        longest = [-1.0] * (most // 2 + 1)
        for length in lengths:
            if length > longest[0]:
                heapq.heapreplace(longest, length)
        self._longest_folded_s = longest[0]
        self._with_outers(self._still_open())
        for rows in newer:
            self._with_outers(rows)

    def _with_outers(self, rows: list[Row]) -> list[tuple[Row, Label, Label | None]]:
        """The latest first. Spans are added as they end, so going back in time each comes before those inside it."""
        found, labels = [], dict[Label, Label]()
        for row in sorted((each for each in rows if not is_sum(each)), key=lambda each: (-each[-1], each[-2])):
            label, lane = self._describe(row)
            label, stack = labels.setdefault(label, label), self._stacks.setdefault(lane, [])
            while stack and not (stack[-1][0] <= row[-2] and row[-1] <= stack[-1][1]):
                stack.pop()
            found.append((row, label, stack[-1][2] if stack else None))
            stack.append((row[-2], row[-1], label))
        # Each task is a lane, and most are over soon. All that is still to come ended before these.
        if found and len(self._stacks) > len(found):
            time = found[-1][0][-1]
            self._stacks = {lane: stack for lane, stack in self._stacks.items() if stack[0][0] <= time}
        return found

    def reduce(self, rows: list[Row], most: int, most_names: int) -> tuple[list[Row], Loss]:
        kept, sums = [], [each for each in rows if is_sum(each)]
        for row, label, outer in reversed(self._with_outers(rows)):
            pieces, busy_s = self._recorded(row[-2], row[-1])
            if pieces and busy_s > self._longest_folded_s:
                kept.append(row)
            elif pieces:
                sums.append((label, outer, pieces, busy_s, row[-2], row[-1]))
        by_labels, loss = _by_labels(sums), Loss(bool(sums))
        if len(by_labels) > most_names:
            by_labels, loss = _by_labels(_with_fewer_names(sums, most_names)), Loss.NAMES
        for labels, own in by_labels.items():
            for run in runs(own, itemgetter(-2), most / 2 / len(by_labels)):
                _, _, counts, times_s, starts, ends = zip(*run, strict=True)
                kept.append((*labels, sum(counts), sum(times_s), min(starts), max(ends)))
        return kept, loss


def _by_labels(sums: list[Row]) -> dict[Row, list[Row]]:
    by_labels = defaultdict(list)
    for each in sums:
        by_labels[each[:2]].append(each)
    return by_labels


def _with_fewer_names(sums: list[Row], most: int) -> list[Row]:
    counts: Counter[str] = Counter()
    for label, outer, count, *_ in sums:
        counts[label[0]] += count
        if outer:
            counts[outer[0]] += 0
    names = fewer_names(counts, most)

    def renamed(label: Any) -> Any:
        return label if label is None or names[label[0]] == label[0] else (names[label[0]], *label[1:])

    sums = [(renamed(label), renamed(outer), *rest) for label, outer, *rest in sums]
    if len(_by_labels(sums)) > most:
        # It is the categories, the colours or the pairs of names that are too many.
        sums = [(label[:2], None, *rest) for label, _, *rest in sums]
    return sums
