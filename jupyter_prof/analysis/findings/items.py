"""Times as they would be if every step had the typical number of items."""

import numpy as np

from jupyter_prof.analysis.findings.pattern import probes
from jupyter_prof.analysis.findings.robust import median
from jupyter_prof.model.columns import Floats
from jupyter_prof.model.recording import Recording

FIXED_SHARES = (1.0, 0.99, 0.97, 0.9, 0.8, 0.65, 0.5, 0.35, 0.2, 0.1, 0.03, 0.01, 0.0)
"""How much of a typical step's time may not depend on its items."""
LEAST_SCALE = 0.25
"""Noise does not shrink with the items, so that of a small step is magnified only this far."""
EXTREMES = 10
WORST_ERROR = 1.0
"""In logarithms. A stall is far from every fit, and must not pull one towards it."""


def relative_items(recording: Recording) -> Floats | None:
    """For each step, against the typical one, which also stands in where a step gave none. `None` if all are alike."""
    if not len(recording.step_tags):
        return None
    items = recording.steps.per_step(recording.step_tags.items)
    is_given = np.isfinite(items) & (items >= 0)
    if not (typical := median(items[is_given & (items > 0)])):
        return None
    sizes = np.where(is_given, items / typical, 1.0)
    return sizes if (np.abs(sizes - 1) > 1e-9).any() else None


def counted_items(recording: Recording) -> tuple[float, float]:
    """How many items the steps handled, and how long the steps that gave a count took."""
    items = recording.step_tags.items
    rows = np.flatnonzero(np.isfinite(items) & (items >= 0))
    return float(items[rows].sum()), float(recording.steps.duration_s[rows].sum())


def level(time_s: Floats, sizes: Floats) -> tuple[Floats, Floats]:
    """The levelled times, and for each step how many real seconds stand behind one second of its excess."""
    expected_s, typical_s = _expected(time_s, sizes)
    if typical_s <= 0:
        return time_s, np.ones(len(time_s))
    scale = np.maximum(expected_s / typical_s, LEAST_SCALE)
    return np.maximum(typical_s + (time_s - expected_s) / scale, 0), scale


def _expected(time_s: Floats, sizes: Floats) -> tuple[Floats, float]:
    """A cost for the step and one for each item, neither negative, so that no step can explain away its own delay."""
    order = np.argsort(sizes, kind="stable")
    some = order[np.unique(np.r_[probes(0, len(order)), np.arange(len(order))[-EXTREMES:]])]
    slack_s = 0.02 * median(time_s[some][sizes[some] > 0])
    if slack_s <= 0:
        return time_s, 0.0
    fits = []
    for fixed in FIXED_SHARES:
        shape = fixed + (1 - fixed) * sizes[some]
        typical_s = median(time_s[some][shape > 0] / shape[shape > 0])
        errors = np.abs(np.log((time_s[some].clip(0) + slack_s) / (typical_s * shape + slack_s)))
        fits.append((round(float(errors.clip(max=WORST_ERROR).sum()), 9), -fixed, typical_s))
    _, least_fixed, typical_s = min(fits)
    return typical_s * (-least_fixed + (1 + least_fixed) * sizes), typical_s
