"""Steps that end slower than they began: bit by bit (a ramp), or from one step on (a shift)."""

import math

import numpy as np

from jupyter_prof.analysis.findings.folds import Folds
from jupyter_prof.analysis.findings.pattern import Pattern, Shape, probes
from jupyter_prof.analysis.findings.robust import absolute_deviations, jitter, kendall, median, running_median
from jupyter_prof.model.columns import Floats, Ints

MOST_BLOCKS = 64
LEAST_RATIO = 1.25


def find_growth(series: Floats, first: int, least_s: float, folds: Folds | None = None) -> Pattern | None:
    """Looks at the steps from `first` on."""
    size = len(series)
    if size - first < 5:
        return None
    before = folds.edges if folds else np.arange(size + 1)
    bounds = np.linspace(before[first], before[-1], min(size - first, MOST_BLOCKS) + 1).round().astype(np.int64)
    edges = np.unique(np.searchsorted(before, bounds)) if folds else bounds
    if len(edges) <= 5:
        return None
    bounds, spread_over = before[edges], folds.probes if folds else probes
    # Means, since a sampled line shows its cost in only a few of many short steps.
    blocks = np.add.reduceat(series * folds.counts if folds else series, edges[:-1]) / np.diff(bounds)
    end = 2 if len(blocks) < 8 else max(3, len(blocks) // 8)
    low, high = median(blocks[:end]), median(blocks[-end:])
    if high - low <= max(least_s, (LEAST_RATIO - 1) * low, 4 * jitter(blocks) * math.sqrt(2 / end)):
        return None
    if split := _shift(blocks):
        return _shifted(series, edges, blocks, split, folds)
    smooth = running_median(blocks, max(1, end // 2))
    if not _keeps_rising(blocks, smooth, high - low):
        return None
    steps = np.arange(first, size)
    middles = (before[first:-1] + before[first + 1 :] - 1) / 2
    excess = np.maximum(np.interp(middles, (bounds[:-1] + bounds[1:] - 1) / 2, smooth) - low, 0)
    return _pattern(
        "ramp", steps, excess, spread_over(edges[-end - 1], size), spread_over(first, edges[end]), low, high
    )


def _pattern(shape: Shape, steps: Ints, excess: Floats, slow: Ints, usual: Ints, low: float, high: float) -> Pattern:
    return Pattern(shape, steps, excess, slow, usual[None, :], np.full(len(slow), high - low), np.full(len(slow), low))


def _keeps_rising(blocks: Floats, smooth: Floats, rise: float) -> bool:
    tau, sigmas = kendall(blocks)
    never_falls_far = (np.maximum.accumulate(smooth) - smooth).max() <= 0.35 * rise
    return tau == 1 or (sigmas >= 2.8 and (tau >= 0.5 or bool(never_falls_far)))


def _shift(blocks: Floats) -> int:
    """The first block of the higher level, if two levels fit better than a curve. Otherwise 0."""
    if len(blocks) < 8:
        return 0
    splits = np.arange(3, len(blocks) - 2)
    is_before = np.arange(len(blocks)) < splits[:, None]
    split = int(splits[np.argmin(absolute_deviations(blocks, is_before) + absolute_deviations(blocks, ~is_before))])
    low, high = median(blocks[:split]), median(blocks[split:])
    is_high = blocks > (low + high) / 2
    if high <= low or is_high[:split].mean() > 0.15 or is_high[split:].mean() < 0.85:
        return 0
    # Both fits are judged without the spikes, which would bend the curve.
    calm, positions = running_median(blocks, 1), np.arange(len(blocks))
    curve = np.polynomial.Polynomial.fit(positions, calm, 2)(positions)
    levels = np.where(positions < split, low, high)
    return split if np.abs(calm - levels).sum() < 0.8 * np.abs(calm - curve).sum() else 0


def _shifted(series: Floats, edges: Ints, blocks: Floats, split: int, folds: Folds | None) -> Pattern:
    low, high = median(blocks[:split]), median(blocks[split:])
    start, stop = edges[split - 1], edges[split + 1]
    counts, spread_over = (folds.counts[start:stop], folds.probes) if folds else (1, probes)
    onset = int(start + np.cumsum(np.where(series[start:stop] > (low + high) / 2, 1, -1) * counts).argmin()) + 1
    steps = np.arange(onset, len(series))
    slow, usual = spread_over(onset, len(series)), spread_over(edges[0], onset)
    return _pattern("shift", steps, np.full(len(steps), high - low), slow, usual, low, high)
