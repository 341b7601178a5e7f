"""How marks, tracked values, readings and the tags of steps fold."""

import heapq
import math
from collections import Counter, defaultdict
from collections.abc import Callable
from itertools import pairwise
from operator import itemgetter
from typing import TypeVar

from jupyter_prof.contract.buffer import Fold, Loss, Row
from jupyter_prof.model.names import OTHER_NAMES, without_numbers

Item = TypeVar("Item")


def runs(items: list[Item], time_of: Callable[[Item], float], most: float) -> list[list[Item]]:
    """Those in each of about `most` equal stretches of time. The stretches of one fold lie inside those of the next."""
    if len(items) <= most:
        return [[each] for each in items]
    times = list(map(time_of, items))
    width = (max(times) - min(times)) / most
    if most < 2 or not 0 < width < math.inf or math.isnan(sum(times)):
        return [items]
    width, found = 2.0 ** math.ceil(math.log2(width)), defaultdict(list)
    for item, time in zip(items, times, strict=True):
        found[time // width].append(item)
    return list(found.values())


def fewer_names(counts: Counter[str], most: int) -> dict[str, str]:
    """A name for each of these. The most frequent stay, and the others lose their numbers, or else become one."""
    names = {name: name for name, count in counts.most_common(most // 4) if count > 1}
    rest = {name: without_numbers(name) for name in counts if name not in names}
    sizes = Counter(rest.values())
    # A name that is alone in its family is no counter, and stays as it is.
    families = {family for family, _ in sizes.most_common(most // 4)}
    for name, family in rest.items():
        names[name] = OTHER_NAMES if family not in families else family if sizes[family] > 1 else name
    return names


class MarkFold(Fold):
    """A row is a name, a time and a count. A run of marks of one name becomes its first."""

    def reduce(self, rows: list[Row], most: int, most_names: int) -> tuple[list[Row], Loss]:
        counts: Counter[str] = Counter()
        for name, _, count in rows:
            counts[name] += count
        names = fewer_names(counts, most_names) if len(counts) > most_names else {}
        by_name = defaultdict(list)
        for row in rows:
            by_name[names.get(row[0], row[0])].append(row)
        kept: list[Row] = []
        for name, own in by_name.items():
            # Each name has the same room, so a rare one keeps all its marks.
            for run in runs(own, itemgetter(1), most / len(by_name)):
                kept.append((name, run[0][1], sum([each[2] for each in run])))
        kept.sort(key=lambda row: row[1])
        return kept, Loss.NAMES if names else Loss(len(kept) < len(rows))


class CurveFold(Fold):
    """A row is what names a curve, then a value and a time. A run keeps its least, its greatest and its last value."""

    def reduce(self, rows: list[Row], most: int, most_names: int) -> tuple[list[Row], Loss]:
        curves = defaultdict(list)
        for index, row in enumerate(rows):
            curves[row[:-2]].append(index)
        chosen = list(curves.values())
        if len(chosen) > most_names:
            chosen = heapq.nlargest(most_names // 2, chosen, key=lambda own: (len(own) > 1, own[-1]))
        values, kept = [row[-2] for row in rows], set[int]()
        for own in chosen:
            kept.add(own[0])
            room = most / len(chosen)
            for run in runs(own, lambda at: rows[at][-1], room if len(own) <= room else room / 3):
                numbers = [at for at in run if type(values[at]) in (float, int)]
                finite = [at for at in numbers if -math.inf < values[at] < math.inf]
                kept.add(run[-1])
                if finite:
                    kept.update((min(finite, key=values.__getitem__), max(finite, key=values.__getitem__)))
                if len(finite) < len(numbers):
                    kept.add(min(set(numbers) - set(finite)))
        loss = Loss.NAMES if len(chosen) < len(curves) else Loss(len(kept) < len(rows))
        return [rows[at] for at in sorted(kept)], loss


class TagFold(Fold):
    """A row is the time of a run's first and last tag, their label and their items. Slow steps keep their own."""

    def reduce(self, rows: list[Row], most: int, most_names: int) -> tuple[list[Row], Loss]:
        if len(rows) <= most:
            return rows, Loss.NONE
        # Nothing says when the first row's step began, so that row stays too.
        single = (at for at in range(1, len(rows)) if rows[at][0] == rows[at][1])
        slow = [0, *heapq.nlargest(max(most // 4, 1), single, key=lambda at: rows[at][0] - rows[at - 1][1])]
        even = (run[0] for run in runs(list(range(len(rows))), lambda at: rows[at][0], most / 2))
        firsts = sorted({*even, *slow, *(at + 1 for at in slow), len(rows)})
        kept = []
        for run in (rows[first:end] for first, end in pairwise(firsts)):
            labels, items = {each[2] for each in run}, [each[3] for each in run if each[3] is not None]
            label = labels.pop() if len(labels) == 1 else None
            kept.append((run[0][0], run[-1][1], label, sum(items) if items else None))
        return kept, Loss(len(kept) < len(rows))
