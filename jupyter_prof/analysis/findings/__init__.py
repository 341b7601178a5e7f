"""Finds what sets steps apart, and what costs most. `docs/findings.md` explains the method."""

import numpy as np

from jupyter_prof.analysis.findings.causes import find_causes
from jupyter_prof.analysis.findings.hotspots import find_hotspots
from jupyter_prof.analysis.findings.messages import describe_cause, describe_hotspot
from jupyter_prof.analysis.findings.places import NOWHERE, Places
from jupyter_prof.analysis.findings.series import Series
from jupyter_prof.analysis.totals import Totals
from jupyter_prof.model.finding import Finding

MOST_ANOMALIES = 12


def find(totals: Totals) -> list[Finding]:
    """In order of the time at stake."""
    places = Places(totals)
    series = Series(places)
    causes = find_causes(series)[:MOST_ANOMALIES]
    anomalous_s = np.zeros(len(places))
    for cause in causes:
        if cause.place != NOWHERE:
            anomalous_s[cause.place] += cause.pattern.excess_s.sum()
    findings = [describe_cause(cause, series) for cause in causes]
    findings += [describe_hotspot(hotspot, places) for hotspot in find_hotspots(places, anomalous_s)]
    return sorted(findings, key=lambda finding: -finding.cost_s)


def find_in_part(part: Totals, in_whole: list[Finding]) -> list[Finding]:
    """A few steps cannot show what is unusual about them: those findings are the whole run's, where they touch it."""
    places, numbers = Places(part), set(part.recording.steps.number.tolist())
    findings = [each for each in in_whole if each.kind != "hotspot" and not numbers.isdisjoint(each.steps)]
    findings += [describe_hotspot(hotspot, places) for hotspot in find_hotspots(places, np.zeros(len(places)))]
    return sorted(findings, key=lambda finding: -finding.cost_s)
