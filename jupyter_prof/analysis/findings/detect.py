"""All the patterns in one series. Each detector sees what those before it left."""

from dataclasses import replace

import numpy as np

from jupyter_prof.analysis.findings.confirm import FLOORS, LEAST_COST_S
from jupyter_prof.analysis.findings.folded_rhythms import find_folded_rhythms
from jupyter_prof.analysis.findings.folds import Folds
from jupyter_prof.analysis.findings.growth import find_growth
from jupyter_prof.analysis.findings.pattern import Pattern
from jupyter_prof.analysis.findings.periodic import find_periodic
from jupyter_prof.analysis.findings.spikes import find_spikes
from jupyter_prof.analysis.findings.warmup import find_warmup
from jupyter_prof.model.columns import Floats

LONG_SERIES = 1000


def detect(
    series: Floats, typical_step_s: float, in_seconds: bool = False, folds: Folds | None = None
) -> list[Pattern]:
    """These are only shapes. Whether one is large enough to report, and is not the machine's doing, comes later.

    In a long series that will be judged `in_seconds` as it is, shapes that cannot be large enough are not looked for.
    """
    least_s = 0.1 * typical_step_s
    skips = in_seconds and (folds.total if folds else len(series)) >= LONG_SERIES
    may_spike = not skips or _has_room_for(series, "spike", folds)
    least_beat_s = max(least_s, FLOORS["periodic"].least_s / 2) if skips else least_s
    # A rhythm comes first, so that its beat in step 0 is not taken for warm-up.
    if folds:
        patterns = find_folded_rhythms(series, least_beat_s, folds)
    else:
        patterns = find_periodic(series, least_beat_s) if not skips or _has_room_for(series, "periodic") else []
    rest = series.copy()
    for pattern in patterns:
        rest[pattern.steps] -= pattern.excess_s
    if warmup := find_warmup(rest, least_s, folds):
        rest[warmup.steps] -= warmup.excess_s
    trend = np.zeros(len(series))
    if growth := find_growth(rest, len(warmup.steps) if warmup else 0, least_s / 4, folds):
        trend[growth.steps] = growth.excess_s
    spikes = find_spikes(rest, trend, least_s, folds) if may_spike else []
    patterns += [pattern for pattern in (warmup, growth) if pattern] + spikes
    return [replace(each, counts=folds.counts[each.steps]) for each in patterns] if folds else patterns


def _has_room_for(series: Floats, shape: str, folds: Folds | None = None) -> bool:
    """Each spike has to reach its floor. So has half of a rhythm's steps, which then hold half of its cost or more."""
    rises = series - series.min()
    high_s = float((rises * folds.counts if folds else rises)[rises >= FLOORS[shape].least_s].sum())
    return high_s >= LEAST_COST_S / (2 if shape == "periodic" else 1)
