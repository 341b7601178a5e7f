"""Finds the pass of the loop around the steps that each step lies in."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from jupyter_prof.model.columns import Floats, Ints
from jupyter_prof.model.recording import StepTags

LEAST_INSIDE = 0.9


class OuterLoop(NamedTuple):
    description: str
    starts: Floats
    ends: Floats


class Epochs(NamedTuple):
    numbers: Ints
    """For each step, or -1."""
    description: str = ""

    @property
    def tags(self) -> StepTags:
        return StepTags(self.numbers, np.full(len(self.numbers), -1), np.full(len(self.numbers), np.nan))


def find_epochs(moments: Floats, loops: Iterable[OuterLoop]) -> Epochs | None:
    """`moments` has one from each step. The innermost loop that holds nearly all, and groups them, is taken."""
    best, most = None, 0
    for loop in loops:
        number = np.searchsorted(loop.starts, moments, "right") - 1
        number[(number >= 0) & (moments > loop.ends[number])] = -1
        count = len(np.unique(number[number >= 0]))
        # With about a pass for each step, it is the steps' own loop.
        if (number >= 0).mean() >= LEAST_INSIDE and max(most, 1) < count <= len(moments) * 2 / 3:
            best, most = Epochs(number, loop.description), count
    return best


def epochs_beginning_at(first_steps: Ints, count: int) -> Epochs | None:
    numbers = np.searchsorted(np.unique(first_steps), np.arange(count), "right") - 1
    return Epochs(numbers) if 1 < len(np.unique(numbers)) < count else None
