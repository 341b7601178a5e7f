"""A shape in one series of step times. Steps are positions in the series here, not their numbers."""

from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from jupyter_prof.analysis.findings.robust import median, row_medians
from jupyter_prof.model.columns import Bools, Floats, Ints

Shape = Literal["warmup", "periodic", "spike", "ramp", "shift"]

NEIGHBOURS = 4
MOST_PROBES = 400
"""A median of this many steps is as good as one of them all."""


@dataclass(frozen=True, eq=False)
class Pattern:
    shape: Shape
    steps: Ints
    excess_s: Floats
    """What the pattern adds to each of its steps."""
    slow: Ints
    """The steps in which to measure it. Those of a ramp are its last."""
    usual: Ints
    """The steps to measure it against: a row for each of `slow`, or one row for all."""
    rise_s: Floats
    base_s: Floats
    """In each of `slow`, the series stands `rise_s` above its usual `base_s`."""
    period: int = 0
    beyond_chance: bool = False
    """Whether it repeats so often that its regularity alone sets it apart from noise."""
    phases: tuple[int, ...] = ()
    """In a folded run, the remainders of its steps' numbers by the period."""
    counts: Ints | None = None
    """In a folded run, how many steps each of `steps` stands for. Its `excess_s` is then their mean."""

    def sum(self, values: Floats) -> float:
        """From a value for each of `steps`."""
        return float((values if self.counts is None else values * self.counts).sum())

    @property
    def cost_s(self) -> float:
        return self.sum(self.excess_s)

    @property
    def is_growth(self) -> bool:
        return self.shape in ("ramp", "shift")

    @property
    def typical_s(self) -> float:
        """What it adds to one of `slow`."""
        return self.middle(self.excess_s[np.searchsorted(self.steps, self.slow)])

    def middle(self, values: Floats) -> float:
        """Warm-up fades, so its median would leave out most of its cost."""
        return float(values.mean() if self.shape == "warmup" else median(values))

    def baseline(self, series: Floats) -> Floats:
        """For each of `slow`, what any series of this run usually holds there."""
        return np.broadcast_to(row_medians(series[self.usual]), self.slow.shape)

    def rise(self, series: Floats) -> Floats:
        return series[self.slow] - self.baseline(series)

    def pool(self, values: Floats) -> Floats:
        """Spikes are judged one by one. Other patterns stand or fall as a whole, by one value."""
        return values if self.shape == "spike" else np.array([self.middle(values)])

    def only(self, kept: Bools) -> Self:
        """Some of a set of spikes."""
        columns = ("steps", "excess_s", "slow", "usual", "rise_s", "base_s", *["counts"] * (self.counts is not None))
        return replace(self, **{name: getattr(self, name)[kept] for name in columns})

    def weights(self, size: int) -> tuple[Floats, Floats]:
        """Weights over all steps that give a mean of the slow steps, and a mean of the usual ones."""
        slow, usual = (np.bincount(steps.ravel(), minlength=size) / steps.size for steps in (self.slow, self.usual))
        return slow, usual


def probes(start: int, stop: int) -> Ints:
    """The positions in the range, or enough of them, spread evenly."""
    return np.linspace(start, stop - 1, min(stop - start, MOST_PROBES)).round().astype(np.int64)


def neighbours(steps: Ints, others: Ints) -> Ints:
    """For each step, a row of the nearest of `others`, from both sides."""
    width = min(2 * NEIGHBOURS, len(others))
    first = np.clip(np.searchsorted(others, steps) - NEIGHBOURS, 0, len(others) - width)
    return sliding_window_view(others, width)[first]


def all_but(steps: Ints, size: int) -> Ints:
    return np.delete(np.arange(size), steps)
