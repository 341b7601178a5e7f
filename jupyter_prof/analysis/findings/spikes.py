"""Steps that stand far above the rest, alone or in a stretch."""

import math

import numpy as np

from jupyter_prof.analysis.findings.folds import Folds
from jupyter_prof.analysis.findings.pattern import Pattern, all_but, neighbours
from jupyter_prof.analysis.findings.robust import median, spread
from jupyter_prof.analysis.keys import without
from jupyter_prof.model.columns import Floats, Ints

LEAST_RATIO, CLEAR_GAP, PLAIN_RATIO = 1.8, 1.5, 10.0
UNLIKE = 10.0
"""Spikes that a gap of this factor parts have different causes."""


def find_spikes(series: Floats, trend: Floats, least_s: float, folds: Folds | None = None) -> list[Pattern]:
    """`trend` is what growth adds to each step."""
    size, total = len(series), folds.total if folds else len(series)
    base = max(median((series - trend)[folds.probes(0, size)] if folds else series - trend), 0) + trend
    if size < 3 or (series - base).max() <= least_s:
        return []
    # Timing noise multiplies, so its tail is judged in logarithms. `least_s` steadies a line that seldom runs.
    ratios = (np.maximum(series, 0) + least_s) / (base + least_s)
    # The largest of n normal values lies about sqrt(2 ln n) standard deviations out.
    noise = spread(np.log(ratios[folds.telling] if folds else ratios))
    least = max(LEAST_RATIO, math.exp(min(noise * (math.sqrt(2 * math.log(total)) + 1), 50)))
    if folds:
        steps = _among_buckets(series, ratios, base + least_s, least, folds)
        count, others = int(folds.counts[steps].sum()), without(folds.fair, steps)
    else:
        count = _stand_clear(ratios, least)
        steps = np.sort(np.argpartition(-ratios, count - 1)[:count]) if count else np.zeros(0, np.int64)
        others = all_but(steps, size)
    if not (0 < count < total / 2 and len(others)):
        return []
    excess = series[steps] - base[steps]
    spikes = Pattern("spike", steps, excess, steps, neighbours(steps, others), excess, base[steps])
    ranked = np.sort(excess)
    group = np.searchsorted(ranked[1:][ranked[1:] > UNLIKE * ranked[:-1]], excess, "right")
    return [spikes.only(group == each) for each in np.unique(group)]


def _among_buckets(series: Floats, ratios: Floats, unit_s: Floats, least: float, folds: Folds) -> Ints:
    """The steps that were kept are the top of the noise. Only the buckets' longest say whether a gap lies below."""
    hidden_s = np.minimum(np.nan_to_num(folds.hidden_s), series.clip(0) * (folds.counts - 1))
    seen = np.append(ratios, (ratios + hidden_s / unit_s)[folds.is_bucket])
    if not (count := _stand_clear(seen, least)):
        return np.zeros(0, np.int64)
    return np.flatnonzero((ratios >= np.partition(seen, -count)[-count]) & folds.is_even)


def _stand_clear(ratios: Floats, least: float) -> int:
    """How many of the highest have a gap below them. A heavy tail thins out without one."""
    is_high = ratios > least
    if is_high.all():
        return 0
    ranked = np.append(-np.sort(-ratios[is_high]), ratios[~is_high].max())
    stands_clear = (ranked[:-1] >= CLEAR_GAP * ranked[1:]) | (ranked[:-1] >= max(PLAIN_RATIO, least**2))
    return int(np.flatnonzero(stands_clear).max(initial=-1)) + 1
