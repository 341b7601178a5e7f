"""The few sentences that open a report. `wording.split_code` finds the code in them."""

import numpy as np

from jupyter_prof.analysis.totals import Totals
from jupyter_prof.analysis.units import format_count, format_seconds
from jupyter_prof.analysis.wording import code
from jupyter_prof.model.finding import Finding

MOST_FINDINGS = 4


def headline(totals: Totals) -> str:
    recording, steps = totals.recording, totals.recording.steps
    parts = [format_seconds(recording.wall_s)]
    origin = f" of {code(recording.step_origin.description)}" if recording.step_origin else ""
    if len(steps) == 0:
        parts.append("no steps")
    elif steps.number[0] == 0:
        parts.append(format_count(len(steps), "step") + origin)
    elif len(steps) == 1:
        parts.append(f"step {steps.number[0]}{origin}")
    else:
        parts.append(f"steps {steps.number[0]}–{steps.number[-1]}{origin}")
    if len(steps) > 1:
        parts.append(f"typical step {format_seconds(float(np.median(steps.duration_s)))}")
    return " · ".join(parts)


def verdict(totals: Totals, findings: list[Finding]) -> list[Finding]:
    """What sets steps apart comes first, since tables hide it. The greatest steady cost always has a place."""
    anomalies = [finding for finding in findings if finding.kind != "hotspot"]
    hotspots = [finding for finding in findings if finding.kind == "hotspot"]
    return (anomalies[: MOST_FINDINGS - bool(hotspots)] + hotspots)[:MOST_FINDINGS]
