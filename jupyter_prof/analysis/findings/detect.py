"""All the patterns in one series. Each detector sees what those before it left."""

import numpy as np

from jupyter_prof.analysis.findings.growth import find_growth
from jupyter_prof.analysis.findings.pattern import Pattern
from jupyter_prof.analysis.findings.periodic import find_periodic
from jupyter_prof.analysis.findings.spikes import find_spikes
from jupyter_prof.analysis.findings.warmup import find_warmup
from jupyter_prof.model.columns import Floats


def detect(series: Floats, typical_step_s: float) -> list[Pattern]:
    """These are only shapes. Whether one is large enough to report, and is not the machine's doing, comes later."""
    least_s = 0.1 * typical_step_s
    # A rhythm comes first, so that its beat in step 0 is not taken for warm-up.
    patterns, rest = find_periodic(series, least_s), series.copy()
    for pattern in patterns:
        rest[pattern.steps] -= pattern.excess_s
    if warmup := find_warmup(rest, least_s):
        rest[warmup.steps] -= warmup.excess_s
    trend = np.zeros(len(series))
    if growth := find_growth(rest, len(warmup.steps) if warmup else 0, least_s / 4):
        trend[growth.steps] = growth.excess_s
    return patterns + [pattern for pattern in (warmup, growth) if pattern] + find_spikes(rest, trend, least_s)
