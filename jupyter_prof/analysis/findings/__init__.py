"""Finds what sets steps apart, and what costs most. `docs/how-it-works.md` explains the method."""

import numpy as np

from jupyter_prof.analysis.findings.across import find_across
from jupyter_prof.analysis.findings.arrivals import longest_gap
from jupyter_prof.analysis.findings.causes import Cause, find_causes
from jupyter_prof.analysis.findings.gpu import find_gpu
from jupyter_prof.analysis.findings.hotspots import SHORTEST_RUN_S, find_hotspots
from jupyter_prof.analysis.findings.memory import find_memory
from jupyter_prof.analysis.findings.messages import describe_anomaly, describe_hotspot, tell_apart
from jupyter_prof.analysis.findings.pieces import split_hotspots
from jupyter_prof.analysis.findings.places import NOWHERE, places_of
from jupyter_prof.analysis.findings.series import Series
from jupyter_prof.analysis.findings.unrecorded import Anomaly, find_anomalies
from jupyter_prof.analysis.steps.buckets import holding
from jupyter_prof.analysis.totals import Totals
from jupyter_prof.model.finding import STEADY_KINDS, Finding

MOST_ANOMALIES = 12


def find(totals: Totals) -> list[Finding]:
    """In order of the time at stake."""
    if totals.recording.wall_s < SHORTEST_RUN_S:
        return find_memory(totals)
    series = Series(places_of(totals))
    gap_s = longest_gap(series)
    anomalies = find_anomalies(series, find_causes(series, gap_s))[:MOST_ANOMALIES]
    return _ranked(_describe(anomalies, series, gap_s > 0) + find_memory(totals))


def find_in_part(part: Totals, in_whole: list[Finding]) -> list[Finding]:
    """A few steps cannot show what is unusual about them: those findings are the whole run's, where they touch it."""
    series, steps = Series(places_of(part)), part.recording.steps
    findings = [each for each in in_whole if each.kind not in STEADY_KINDS and holding(steps, each.steps).any()]
    return _ranked(findings + _describe([], series, longest_gap(series) > 0, is_part=True))


def _describe(anomalies: list[Anomaly], series: Series, collects: bool, is_part: bool = False) -> list[Finding]:
    """The anomalies, the findings across processes, the stalls of the GPU, and the hotspots that they leave."""
    places, anomalous_s = series.places, np.zeros(len(series.places))
    across, anomalies = find_across(places, anomalies, is_part)
    causes: list[Cause] = [each.blamed.cause for each in anomalies if each.blamed]
    for cause in causes:
        if cause.place != NOWHERE:
            anomalous_s[cause.place] += cause.pattern.cost_s
    for blame in across:
        anomalous_s[list(blame.explained_s)] += list(blame.explained_s.values())
    hotspots = split_hotspots(find_hotspots(places, anomalous_s), series, causes)
    findings = [describe_anomaly(anomaly, collects) for anomaly in anomalies]
    # A straggler that is slow in a few steps makes spikes.
    steps = places.whole.steps
    is_rare = [
        each.kind == "straggler" and 4 * steps.count[holding(steps, each.steps)].sum() < series.step_count
        for each in findings
    ]
    unusual = [each for each, rare in zip(findings, is_rare, strict=True) if rare or each.kind in ("warmup", "spike")]
    stalls = find_gpu(places, [step for each in unusual for step in each.steps])
    hotspots = [each for each in hotspots if not any(each.place in stall.replaces for stall in stalls)]
    findings += [stall.finding for stall in stalls] + [blame.finding for blame in across]
    findings += [describe_hotspot(hotspot, series, collects) for hotspot in hotspots]
    at = [each.blamed.cause.place if each.blamed else NOWHERE for each in anomalies]
    at += [stall.place for stall in stalls] + [blame.place for blame in across]
    return tell_apart(findings, at + [each.place for each in hotspots], places)


def _ranked(findings: list[Finding]) -> list[Finding]:
    return sorted(findings, key=lambda finding: -finding.cost_s)
