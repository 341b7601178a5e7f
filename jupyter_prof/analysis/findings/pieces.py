"""Shares out the steady cost of a line that is split among its pieces."""

from dataclasses import replace

import numpy as np

from jupyter_prof.analysis.findings.causes import Cause
from jupyter_prof.analysis.findings.elapsed import elapsed
from jupyter_prof.analysis.findings.hotspots import LEAST_SHARE, MOST_HOTSPOTS, Hotspot, Portion
from jupyter_prof.analysis.findings.series import Series
from jupyter_prof.analysis.findings.splits import Split
from jupyter_prof.analysis.totals import sum_by
from jupyter_prof.model.columns import Bools, Floats


def split_hotspots(hotspots: list[Hotspot], series: Series, causes: list[Cause]) -> list[Hotspot]:
    """Each phase of a framework's loop is a hotspot of its own. Any other line stays one, with its portions."""
    found = {each.place: [replace(each, calm=_calm(each.place, series, causes))] for each in hotspots}
    for split in series.splits:
        portions, whole = _portions(split, series, causes), found.get(split.place, [])
        if split.has_phases:
            least_s = LEAST_SHARE * series.places.recording.wall_s
            costly = [each for each in portions if each.cost_s >= least_s] or portions[: len(whole)]
            found[split.place] = [
                Hotspot(split.place, each.cost_s, anomalous_s=each.anomalous_s, portion=each) for each in costly
            ]
        else:
            found[split.place] = [replace(each, portions=tuple(portions)) for each in whole]
    ranked = sorted((each for same in found.values() for each in same), key=lambda hotspot: -hotspot.cost_s)
    return ranked[:MOST_HOTSPOTS]


def _calm(place: int, series: Series, causes: list[Cause]) -> Bools:
    """For each step and, last, for outside them: whether no other finding is about the place there."""
    calm = np.ones(series.size + 1, bool)
    for cause in causes:
        if cause.place == place and not cause.pattern.is_growth:
            calm[cause.pattern.steps] = False
    return calm


def _portions(split: Split, series: Series, causes: list[Cause]) -> list[Portion]:
    """The costliest first."""
    places, costs, place = series.places, series.places.recording.costs, split.place
    line_s = sum_by(series.of_cost, costs.time_s * (places.of_cost == place), series.size + 1)
    to_wall = elapsed(places)[place] / places.time_s[place]
    time_s, calm = split.shares(places) * line_s * to_wall, _calm(place, series, causes)
    steady_s = time_s.copy()
    for pattern in (cause.pattern for cause in causes if cause.place == place and cause.pattern.is_growth):
        mean_s = series.per_step(line_s[:-1])[pattern.steps]
        steady_s[:, pattern.steps] *= (1 - pattern.excess_s / np.maximum(mean_s, 1e-12)).clip(0)
    if calm[:-1].any():
        count = places.recording.steps.count
        usual_s: Floats = steady_s[:, :-1][:, calm[:-1]].sum(axis=1, keepdims=True) / count[calm[:-1]].sum()
        steady_s[:, ~calm] = np.minimum(steady_s[:, ~calm], usual_s * count[~calm[:-1]])
    counts = np.bincount(split.of_node[places.recording.samples.node] + 1, minlength=len(split.pieces) + 1)[1:]
    portions = [
        # What is cut from a piece that has no pattern of its own is noise.
        Portion(piece, row, cut_s if cut_s > 0.1 * row.sum() else 0.0, count)
        for piece, row, cut_s, count in zip(
            split.pieces, steady_s, (time_s - steady_s).sum(axis=1).tolist(), counts.tolist(), strict=True
        )
    ]
    return sorted(portions, key=lambda portion: -portion.cost_s)
