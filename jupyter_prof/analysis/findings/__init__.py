"""Finds what sets steps apart, and what costs most. `docs/findings.md` explains the method."""

import numpy as np

from jupyter_prof.analysis.findings.arrivals import longest_gap
from jupyter_prof.analysis.findings.causes import find_causes
from jupyter_prof.analysis.findings.hotspots import SHORTEST_RUN_S, find_hotspots
from jupyter_prof.analysis.findings.messages import describe_cause, describe_hotspot, tell_apart
from jupyter_prof.analysis.findings.places import NOWHERE, Places
from jupyter_prof.analysis.findings.series import Series
from jupyter_prof.analysis.totals import Totals
from jupyter_prof.model.finding import Finding

MOST_ANOMALIES = 12


def find(totals: Totals) -> list[Finding]:
    """In order of the time at stake."""
    if totals.recording.wall_s < SHORTEST_RUN_S:
        return []
    places = Places(totals)
    series = Series(places)
    gap_s = longest_gap(series)
    causes = find_causes(series, gap_s)[:MOST_ANOMALIES]
    anomalous_s = np.zeros(len(places))
    for cause in causes:
        if cause.place != NOWHERE:
            anomalous_s[cause.place] += cause.pattern.excess_s.sum()
    findings = [describe_cause(cause, series, gap_s > 0) for cause in causes]
    hotspots = find_hotspots(places, anomalous_s)
    findings += [describe_hotspot(hotspot, places, gap_s > 0) for hotspot in hotspots]
    findings = tell_apart(findings, [cause.place for cause in causes] + [each.place for each in hotspots], places)
    return sorted(findings, key=lambda finding: -finding.cost_s)


def find_in_part(part: Totals, in_whole: list[Finding]) -> list[Finding]:
    """A few steps cannot show what is unusual about them: those findings are the whole run's, where they touch it."""
    places, numbers = Places(part), set(part.recording.steps.number.tolist())
    findings = [each for each in in_whole if each.kind != "hotspot" and not numbers.isdisjoint(each.steps)]
    hotspots, collects = find_hotspots(places, np.zeros(len(places))), longest_gap(Series(places)) > 0
    described = [describe_hotspot(hotspot, places, collects) for hotspot in hotspots]
    findings += tell_apart(described, [hotspot.place for hotspot in hotspots], places)
    return sorted(findings, key=lambda finding: -finding.cost_s)
