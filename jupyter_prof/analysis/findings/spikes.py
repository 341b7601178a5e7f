"""Steps that stand far above the rest, alone or in a stretch."""

import math

import numpy as np

from jupyter_prof.analysis.findings.pattern import Pattern, all_but, neighbours
from jupyter_prof.analysis.findings.robust import median, spread
from jupyter_prof.model.columns import Floats

LEAST_RATIO, CLEAR_GAP, PLAIN_RATIO = 1.8, 1.5, 10.0
UNLIKE = 10.0
"""Spikes that a gap of this factor parts have different causes."""


def find_spikes(series: Floats, trend: Floats, least_s: float) -> list[Pattern]:
    """`trend` is what growth adds to each step."""
    size = len(series)
    base = max(median(series - trend), 0) + trend
    if size < 3 or (series - base).max() <= least_s:
        return []
    # Timing noise multiplies, so its tail is judged in logarithms. `least_s` steadies a line that seldom runs.
    ratios = (np.maximum(series, 0) + least_s) / (base + least_s)
    # The largest of n normal values lies about sqrt(2 ln n) standard deviations out.
    noise_reach = math.exp(min(spread(np.log(ratios)) * (math.sqrt(2 * math.log(size)) + 1), 50))
    count = _stand_clear(ratios, max(LEAST_RATIO, noise_reach))
    if not 0 < count < size / 2:
        return []
    steps = np.sort(np.argpartition(-ratios, count - 1)[:count])
    excess = series[steps] - base[steps]
    spikes = Pattern("spike", steps, excess, steps, neighbours(steps, all_but(steps, size)), excess, base[steps])
    ranked = np.sort(excess)
    group = np.searchsorted(ranked[1:][ranked[1:] > UNLIKE * ranked[:-1]], excess, "right")
    return [spikes.only(group == each) for each in np.unique(group)]


def _stand_clear(ratios: Floats, least: float) -> int:
    """How many of the highest have a gap below them. A heavy tail thins out without one."""
    is_high = ratios > least
    if is_high.all():
        return 0
    ranked = np.append(-np.sort(-ratios[is_high]), ratios[~is_high].max())
    stands_clear = (ranked[:-1] >= CLEAR_GAP * ranked[1:]) | (ranked[:-1] >= max(PLAIN_RATIO, least**2))
    return int(np.flatnonzero(stands_clear).max(initial=-1)) + 1
