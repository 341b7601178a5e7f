"""What ran inside the lines that hold most of a step, such as `trainer.train()`, for stacking their bars.

A line that is split has several parts, and in each step they add up to the line's own share of the wall time: the sum
of `Summary.elapsed_s` over its rows of the costs. So a view draws the parts in place of the line.
The user's own functions that the library calls back are in no part. They keep their lines.
"""

from dataclasses import dataclass

import numpy as np

from jupyter_prof.analysis.findings.places import Places
from jupyter_prof.analysis.findings.splits import find_splits
from jupyter_prof.analysis.steps.recorded import positions
from jupyter_prof.analysis.totals import sum_by
from jupyter_prof.model.columns import Floats, Ints, Table
from jupyter_prof.model.recording import OUTSIDE


@dataclass(frozen=True)
class Part:
    row: int
    """Its line, in `Totals.lines`."""
    name: str
    """An `Activity` such as `backward`, a function such as `PCA.fit_transform`, or `other` for the rest of the line."""
    is_call: bool
    """Whether the name is a function's, and so is code."""
    time_s: float
    """In the whole recording."""


@dataclass(frozen=True, eq=False)
class PartCosts(Table):
    """In order of part, then step, with `OUTSIDE` last. There is no row without time."""

    step: Ints
    """Its number, or `OUTSIDE`."""
    part: Ints
    """In `Parts.parts`."""
    time_s: Floats


@dataclass(frozen=True, eq=False)
class Parts:
    parts: tuple[Part, ...]
    """Empty if no line is split. Within a line: activities in a step's order, calls by their cost, then `other`."""
    costs: PartCosts
    """The line's time is measured. Its division is estimated from the samples of each step."""


def find_parts(places: Places, elapsed_s: Floats) -> Parts:
    """`elapsed_s` is for each row of the costs."""
    steps, costs, elapsed_s = places.recording.steps, places.recording.costs, elapsed_s[places.rows]
    numbers = np.append(steps.number, OUTSIDE)
    parts: list[Part] = []
    tables = [PartCosts.from_rows()]
    for split in find_splits(places) if places.are_lines else []:
        line_s = sum_by(positions(steps, costs.step), elapsed_s * (places.of_cost == split.place), len(numbers))
        for piece, time_s in zip(split.pieces, split.shares(places) * line_s, strict=True):
            if len(ran := np.flatnonzero(time_s > 0)):
                tables.append(PartCosts(numbers[ran], np.full(len(ran), len(parts)), time_s[ran]))
                parts.append(Part(split.place, piece.name, piece.is_call, float(time_s.sum())))
    return Parts(tuple(parts), PartCosts.concat(tables))
