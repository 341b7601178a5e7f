"""What the detectors need to know of a folded run, whose series hold the mean of each bucket."""

import numpy as np

from jupyter_prof.analysis.findings.pattern import probes
from jupyter_prof.analysis.findings.robust import running_low
from jupyter_prof.analysis.steps.buckets import offsets, telling_rows, unselected
from jupyter_prof.analysis.steps.recorded import positions
from jupyter_prof.model.columns import Floats, Ints
from jupyter_prof.model.recording import Steps

EVEN = 2.0
"""A bucket whose longest step is within this factor of its mean has steps that are all alike."""


class Folds:
    def __init__(self, recorded: Steps, whole: Steps) -> None:
        self.steps = steps = whole.take(positions(whole, recorded.number))
        """With all the steps of each row, also those that a schedule left out."""
        self.counts, self.total = recorded.count, recorded.total
        self.edges = np.append(offsets(recorded), self.total)
        """How many steps come before each row, and before the end."""
        self.is_bucket = steps.count > 1
        self.telling = telling_rows(steps)
        self.fair = np.flatnonzero(self.is_bucket | unselected(steps))
        """All rows but those that were kept for being slow."""
        self.hidden_s = np.where(self.is_bucket, steps.longest_s - recorded.mean_s, 0).clip(0)
        """How far a bucket's longest step stands above its mean. NaN where that is not known."""
        self.is_even = self.hidden_s <= (EVEN - 1) * recorded.mean_s

    def row_at(self, share: float) -> int:
        """The row that has this share of the steps before it."""
        return int(np.searchsorted(self.edges, int(share * self.total), "right")) - 1

    def probes(self, start: int, stop: int) -> Ints:
        """Rows of this range, spread evenly over its steps. A long bucket is there several times."""
        stop = min(stop, len(self.counts))
        return np.searchsorted(self.edges, probes(self.edges[min(start, stop)], self.edges[stop]), "right") - 1

    def running_low(self, values: Floats) -> Floats:
        return np.interp(np.arange(len(values)), self.fair, running_low(values[self.fair]))
