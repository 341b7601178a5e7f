"""Statistics that a few wild values do not move."""

import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from jupyter_prof.model.columns import Floats

MAD_TO_SIGMA = 1.4826


def median(values: Floats) -> float:
    """Zero for no values. On the few that it mostly gets, this is several times quicker than `np.median`."""
    size = len(values)
    if size == 0:
        return 0.0
    ordered = np.partition(values, ((size - 1) // 2, size // 2))
    return float(ordered[(size - 1) // 2] + ordered[size // 2]) / 2


def spread(values: Floats) -> float:
    """The standard deviation that normal values with this median absolute deviation would have."""
    return MAD_TO_SIGMA * median(np.abs(values - median(values)))


def jitter(values: Floats) -> float:
    """The spread from one value to the next, which a trend or a shift does not add to."""
    return spread(np.diff(values)) / math.sqrt(2)


def running_low(values: Floats) -> Floats:
    """The fourth smallest of the nine values around each. Unlike a median, it stays low if every other one is high."""
    windows = sliding_window_view(np.pad(values, 4, mode="reflect"), 9)
    return np.sort(windows, axis=1)[:, 3]


def running_median(values: Floats, reach: int) -> Floats:
    """For three or more values, but not many. The ends follow Tukey's rule, which keeps a trend and drops a spike."""
    reaches = [min(reach, index, len(values) - 1 - index) for index in range(len(values))]
    smooth = np.array([median(values[index - r : index + r + 1]) for index, r in enumerate(reaches)])
    for end, near, far in ((0, 1, 2), (-1, -2, -3)):
        smooth[end] = np.median([values[end], smooth[near], 3 * smooth[near] - 2 * smooth[far]])
    return smooth


def kendall(values: Floats) -> tuple[float, float]:
    """How steadily the values rise, from -1 to 1, and how many standard deviations from chance that is."""
    size = len(values)
    tau = float(np.triu(np.sign(values[None, :] - values[:, None])).sum()) / math.comb(size, 2)
    return tau, tau / math.sqrt(2 * (2 * size + 5) / (9 * size * (size - 1)))
