"""Sets of moments, as intervals in order and apart."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from jupyter_prof.model.columns import Bools, Floats, Table


@dataclass(frozen=True, eq=False)
class Intervals(Table):
    start_s: Floats
    end_s: Floats

    @classmethod
    def union(cls, start_s: Floats, end_s: Floats) -> Self:
        """Of intervals in any order."""
        order = np.argsort(start_s, kind="stable")
        order = order[(start_s < end_s)[order]]
        start_s, end_s = start_s[order], np.maximum.accumulate(end_s[order])
        is_first = np.append(True, start_s[1:] > end_s[:-1])[: len(order)]
        return cls(start_s[is_first], end_s[np.roll(is_first, -1)])

    @classmethod
    def between(cls, start_s: float, end_s: float) -> Self:
        return cls.union(np.array([start_s], np.float64), np.array([end_s], np.float64))

    @property
    def length_s(self) -> float:
        return float((self.end_s - self.start_s).sum())

    def holds(self, time_s: Floats) -> Bools:
        return np.searchsorted(self.start_s, time_s, "right") > np.searchsorted(self.end_s, time_s, "right")

    def within(self, start_s: Floats, end_s: Floats) -> Floats:
        """How much of the set lies in each of these intervals."""
        return (self._before(end_s) - self._before(start_s)).clip(0)

    def _before(self, time_s: Floats) -> Floats:
        if not len(self):
            return np.zeros(len(time_s))
        lengths_s, latest = self.end_s - self.start_s, (np.searchsorted(self.start_s, time_s, "right") - 1).clip(0)
        earlier_s = np.append(0, np.cumsum(lengths_s))[latest]
        before_s: Floats = earlier_s + (time_s - self.start_s[latest]).clip(0, lengths_s[latest])
        return before_s

    def __and__(self, other: Self) -> Self:
        return self - other._outside()

    def __sub__(self, other: Self) -> Self:
        outside = self.concat([self._outside(), other])
        gaps = self.union(outside.start_s, outside.end_s)._outside()
        return gaps.take(gaps.start_s < gaps.end_s)

    def _outside(self) -> Self:
        return type(self)(np.append(-np.inf, self.end_s), np.append(self.start_s, np.inf))
