"""Many threads that each stay at a line through many steps, without a row of costs for each thread in each step.

A line's time in each step stays true, and so does each thread's time at that line. Only which thread it was in which
step is given up: the threads take the steps' time one after another.
"""

import numpy as np

from jupyter_prof.analysis.keys import grouped
from jupyter_prof.analysis.steps.shares import StepShares
from jupyter_prof.analysis.totals import sum_by
from jupyter_prof.model.columns import Bools, Floats, Ints

FEWEST_THREADS, FEWEST_STEPS, FEWEST_ROWS = 100, 10, 20_000
LEAST_PIECE_S = 1e-9

CROWD_NOTE = (
    "Over a hundred threads waited through many steps. The time of each line, step and thread is right, but within a "
    "step it is not known which of those threads it belongs to."
)


def in_crowd(shares: StepShares, lane: Ints, start: Floats, end: Floats) -> Bools:
    """Of these stays at a line, the long ones of other threads than the cell's, if there are too many."""
    steps = shares.count_between(start, end)
    is_long: Bools = (steps >= FEWEST_STEPS) & (lane != 0)
    return is_long & (steps[is_long].sum() > FEWEST_ROWS and len(np.unique(lane[is_long])) > FEWEST_THREADS)


def take_turns(
    shares: StepShares, line: Ints, start: Floats, end: Floats, time_s: Floats, wait_s: Floats
) -> tuple[Ints, Ints, Floats, Floats]:
    """Cuts the stays into pieces, and returns each one's stay, step, time and wait."""
    step, owner, amounts = shares.spread(line, start, end, time_s, wait_s)
    width = int(step.max()) + 2
    cells, cell_of = grouped(owner * width + step + 1)
    cell_s, cell_wait_s = (sum_by(cell_of, each, len(cells)) for each in amounts)
    # Laid end to end, the stays at a line are as long as its steps. A piece is where one of each overlap.
    stays = np.lexsort((start + end, line))
    stay_ends, cell_ends = np.cumsum(time_s[stays]), np.cumsum(cell_s)
    ends = np.union1d(stay_ends, cell_ends)
    piece_s = np.diff(ends, prepend=0)
    stay, cell = (np.searchsorted(each, ends).clip(max=len(each) - 1) for each in (stay_ends, cell_ends))
    # Rounding leaves slivers where one line ends and the next begins.
    is_kept = (piece_s >= LEAST_PIECE_S) & (line[stays[stay]] == cells[cell] // width) & (cell_s[cell] > 0)
    stay, cell, piece_s = stays[stay[is_kept]], cell[is_kept], piece_s[is_kept]
    return stay, cells[cell] % width - 1, piece_s, piece_s * cell_wait_s[cell] / cell_s[cell]
