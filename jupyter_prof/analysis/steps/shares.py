"""Shares out amounts over the steps by the time in which they arose."""

import numpy as np

from jupyter_prof.analysis.keys import grouped
from jupyter_prof.analysis.totals import expand
from jupyter_prof.model.columns import Floats, Ints
from jupyter_prof.model.recording import OUTSIDE, Costs


class StepShares:
    def __init__(self, boundaries: Floats, numbers: Ints | None = None) -> None:
        """Step `n` runs from boundary `n` to boundary `n + 1`. Slot 0 is before the steps, and the last is after."""
        self._boundaries = boundaries
        self.numbers = np.arange(max(len(boundaries) - 1, 0)) if numbers is None else numbers
        self._step_of_slot: Ints = np.concatenate([[OUTSIDE], self.numbers, [OUTSIDE]])

    def step_at(self, time: Floats) -> Ints:
        return self._step_of_slot[np.searchsorted(self._boundaries, time, "right")]

    def count_between(self, start: Floats, end: Floats) -> Ints:
        """How many steps begin in each stretch."""
        return np.searchsorted(self._boundaries, end) - np.searchsorted(self._boundaries, start)

    def spread(
        self, key: Ints, start: Floats, end: Floats, *amounts: Floats, periods: Ints | None = None
    ) -> tuple[Ints, Ints, list[Floats]]:
        """Each amount accrued evenly from its start to its end. Returns steps, keys and the amounts' parts.

        Where many share a start and an end, `periods` says which of these each has.
        """
        periods = np.arange(len(key)) if periods is None else periods
        first = np.searchsorted(self._boundaries, start, "right")
        last = np.maximum(np.searchsorted(self._boundaries, end, "left"), first)
        whole = (first == last)[periods]
        if not len(cut := np.flatnonzero(~whole)):
            return self._step_of_slot[first][periods], key, list(amounts)
        whole_slots = first[periods[whole]]
        start, end, first, last = start[periods[cut]], end[periods[cut]], first[periods[cut]], last[periods[cut]]
        rates = [amount[cut] / (end - start) for amount in amounts]
        head, tail = self._boundaries[first] - start, end - self._boundaries[last - 1]
        inner_slots, inner_keys, inner_rates = _sum_runs(key[cut], first + 1, last, rates)
        widths = np.diff(self._boundaries)[inner_slots - 1]
        return (
            self._step_of_slot[np.concatenate([whole_slots, first, last, inner_slots])],
            np.concatenate([key[whole], key[cut], key[cut], inner_keys]),
            [
                np.concatenate([amount[whole], rate * head, rate * tail, inner_rate * widths])
                for amount, rate, inner_rate in zip(amounts, rates, inner_rates, strict=True)
            ],
        )


def steps_from(start_s: float, end_s: float, starts: Floats, numbers: Ints, earlier: int) -> tuple[Floats, Ints]:
    """The boundaries and numbers of a part's steps. The step `earlier`, unless below 0, was running when it began."""
    if earlier >= 0:
        starts, numbers = np.append(start_s, starts), np.append(earlier, numbers)
    return np.append(starts, end_s) if len(starts) else starts, numbers


def _sum_runs(key: Ints, first: Ints, end: Ints, rates: list[Floats]) -> tuple[Ints, Ints, list[Floats]]:
    """One row for each key and slot, however many runs of slots cover it: a thousand tasks can wait at one line."""
    keys, slots = np.concatenate([key, key]), np.concatenate([first, end])
    order = np.lexsort((slots, keys))
    keys, slots = keys[order], slots[order]
    open_runs = np.cumsum(np.concatenate([np.ones_like(key), -np.ones_like(key)])[order])
    events, offsets = expand(np.where(open_runs[:-1] > 0, np.diff(slots), 0))
    sums = [np.cumsum(np.concatenate([rate, -rate])[order]).clip(0)[events] for rate in rates]
    return slots[events] + offsets, keys[events], sums


def merged(*tables: Costs) -> Costs:
    """With one row for each step, lane and node, and none that is empty."""
    parts = [kept for each in tables if len(kept := each.where((each.hits > 0) | (each.time_s > 0)))]
    if not parts:
        return Costs.from_rows()
    lanes, nodes = (max(int(getattr(each, name).max()) for each in parts) + 1 for name in ("lane", "node"))
    keys, group = grouped(np.concatenate([(each.step * lanes + each.lane) * nodes + each.node for each in parts]))
    hits, time_s, wait_s = np.zeros(len(keys), np.int64), np.zeros(len(keys)), np.zeros(len(keys))
    for part in parts:
        groups, group = group[: len(part)], group[len(part) :]
        for sums, values in ((hits, part.hits), (time_s, part.time_s), (wait_s, part.wait_s)):
            if values.any():
                np.add.at(sums, groups, values)
    cell = keys // nodes
    step = cell // lanes
    keys -= cell * nodes
    cell -= step * lanes
    return Costs(step, cell, keys, hits, time_s, np.minimum(wait_s, time_s, out=wait_s))
