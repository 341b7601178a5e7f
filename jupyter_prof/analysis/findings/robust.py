"""Statistics that a few wild values do not move."""

import math

import numpy as np

from jupyter_prof.model.columns import Bools, Floats

MAD_TO_SIGMA = 1.4826
MOST_SORTED = 500


def median(values: Floats) -> float:
    """Zero for no values. On the few that it mostly gets, this is several times quicker than `np.median`."""
    size = len(values)
    if size == 0:
        return 0.0
    low, high = _ranked(values, (size - 1) // 2)
    return low if size % 2 else (low + high) / 2


def row_medians(values: Floats) -> Floats:
    ordered, width = np.sort(values, axis=1), values.shape[1]
    if width == 0:
        return np.full(len(values), np.nan)
    medians: Floats = (ordered[:, (width - 1) // 2] + ordered[:, width // 2]) / 2
    return medians


def quantile(values: Floats, share: float) -> float:
    """As `np.quantile`, which takes several times as long."""
    rank, part = divmod(share * (len(values) - 1), 1)
    low, high = _ranked(values, int(rank))
    return low + (high - low) * part if part < 0.5 else high - (high - low) * (1 - part)


def _ranked(values: Floats, rank: int) -> tuple[float, float]:
    """The value of this rank, and the next. NumPy has vector code for a partition at one rank only."""
    if len(values) <= MOST_SORTED:
        ordered = np.sort(values)
        return float(ordered[rank]), float(ordered[min(rank + 1, len(values) - 1)])
    ordered = np.partition(values, rank)
    return float(ordered[rank]), float(np.fmin.reduce(ordered[min(rank + 1, len(values) - 1) :]))


def spread(values: Floats) -> float:
    """The standard deviation that normal values with this median absolute deviation would have."""
    return MAD_TO_SIGMA * median(np.abs(values - median(values)))


def absolute_deviations(values: Floats, subsets: Bools) -> Floats:
    """For each row of `subsets`, the summed distance of its values from their median: the upper half less the lower."""
    order = np.argsort(values)
    is_in = subsets[:, order]
    side = np.sign(2 * is_in.cumsum(axis=1) - 1 - is_in.sum(axis=1, keepdims=True))
    sums: Floats = (side * is_in * values[order]).sum(axis=1)
    return sums


def jitter(values: Floats) -> float:
    """The spread from one value to the next, which a trend or a shift does not add to."""
    return spread(np.diff(values)) / math.sqrt(2)


def running_low(values: Floats) -> Floats:
    """The fourth smallest of the nine values around each. Unlike a median, it stays low if every other one is high."""
    # The nine are three triples, which neighbouring windows share. Sorted both ways, they leave few candidates.
    padded, size = np.pad(values, 4, mode="reflect"), len(values)
    lows, middles, highs = (
        (each[:size], each[3 : size + 3], each[6:]) for each in in_order(padded[:-2], padded[1:-1], padded[2:])
    )
    (_, second_low, third_low), (first_middle, second_middle, _) = in_order(*lows), in_order(*middles)
    first_high = np.minimum(np.minimum(highs[0], highs[1]), highs[2])
    # These are the greatest of each way in which four can be the smallest.
    ways = np.minimum(np.maximum(third_low, first_middle), np.maximum(second_low, first_high))
    lowest: Floats = np.minimum(ways, second_middle)
    return lowest


def in_order(first: Floats, second: Floats, third: Floats) -> tuple[Floats, Floats, Floats]:
    low, high = np.minimum(first, second), np.maximum(first, second)
    return np.minimum(low, third), np.maximum(low, np.minimum(high, third)), np.maximum(high, third)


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
