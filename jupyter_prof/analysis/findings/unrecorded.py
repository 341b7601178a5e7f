"""Patterns in a run with pauses. Lines are judged in the recorded steps alone, and durations in all of them."""

from dataclasses import dataclass, replace

import numpy as np

from jupyter_prof.analysis.findings.causes import Cause, Precedence, find_causes, locate
from jupyter_prof.analysis.findings.confirm import HICCUP_S
from jupyter_prof.analysis.findings.pattern import Pattern, all_but, neighbours
from jupyter_prof.analysis.findings.places import NOWHERE, Places
from jupyter_prof.analysis.findings.robust import median, running_low
from jupyter_prof.analysis.findings.series import Series
from jupyter_prof.analysis.steps.pauses import paused_in_steps, recorded_counts, recorded_steps
from jupyter_prof.analysis.totals import Totals
from jupyter_prof.model.columns import Bools, Floats, Ints
from jupyter_prof.model.recording import Recording

MOSTLY = 0.75


@dataclass(frozen=True, eq=False)
class Sighting:
    """A cause, with the series whose steps it counts."""

    cause: Cause
    series: Series


@dataclass(frozen=True, eq=False)
class Anomaly:
    seen: Sighting
    """Says which steps were slow."""
    blamed: Sighting | None
    """Says why. There is none if the time lies where no lines were recorded."""


def find_anomalies(series: Series, causes: list[Cause]) -> list[Anomaly]:
    """`causes` are those of the recorded steps."""
    whole = series.places.whole
    if not len(whole.pauses) or len(whole.steps) < 2:
        return [_as_recorded(cause, series) for cause in causes]
    is_recorded, paused_s = recorded_steps(whole), whole.steps.per_step(paused_in_steps(whole))
    is_bucket = whole.steps.count > 1
    causes = [cause for cause in causes if not _comes_of_switching(cause, is_recorded)]
    durations = _durations(whole, is_recorded, paused_s, causes)
    recorded, anomalies = np.flatnonzero(is_recorded), []
    for wide in find_causes(durations, 0.0):
        steps, extra_s = wide.pattern.steps, wide.pattern.excess_s
        is_dark = ~is_recorded[steps] | (
            (paused_s[steps] - median(paused_s[recorded]) > extra_s / 2) & ~is_bucket[steps]
        )
        if not is_dark.any():
            continue
        if wide.pattern.shape == "spike":
            # Spikes need not share a cause, so a recorded one says nothing of the others.
            anomalies.append(Anomaly(Sighting(replace(wide, pattern=wide.pattern.only(is_dark)), durations), None))
            continue
        lit = np.searchsorted(recorded, steps[~is_dark])
        within = [cause for cause in causes if _lies_in(cause.pattern, wide.pattern, lit)]
        blamed = within[0] if within else _locate(wide, lit, series)
        causes = [cause for cause in causes if cause is not blamed]
        anomalies.append(Anomaly(Sighting(wide, durations), Sighting(blamed, series) if blamed else None))
    anomalies += [_as_recorded(cause, series) for cause in causes]
    return sorted(anomalies, key=lambda anomaly: -anomaly.seen.cause.cost_s)


def _as_recorded(cause: Cause, series: Series) -> Anomaly:
    return Anomaly(Sighting(cause, series), Sighting(cause, series))


def _comes_of_switching(cause: Cause, is_recorded: Bools) -> bool:
    """Starting to record and handing over a cycle both take time, which is in no line or in one that always runs."""
    pattern = cause.pattern
    is_slight = median(pattern.base_s) > 0 and pattern.typical_s < HICCUP_S
    if pattern.is_growth or not (cause.place == NOWHERE or is_slight):
        return False
    beside = np.pad(is_recorded, 1, constant_values=True)
    is_edge = ~(beside[:-2] & beside[2:])[is_recorded]
    return (
        bool(is_edge[pattern.slow if pattern.phases else pattern.steps].mean() >= MOSTLY)
        and cause.precedence != Precedence.COLLECTOR
    )


def _durations(whole: Recording, is_recorded: Bools, paused_s: Floats, causes: list[Cause]) -> Series:
    """Of all steps, with the recorded ones brought down to the level of those around them: recording slows them."""
    step_s = whole.steps.per_step(whole.steps.duration_s - whole.steps.overhead_s).clip(0)
    lit, dark = np.flatnonzero(is_recorded), np.flatnonzero(~is_recorded)
    # A bucket can hold steps of both kinds, and then stays as it is.
    is_whole = (recorded_counts(whole) == whole.steps.count)[lit]
    if is_whole.any() and len(dark):
        kept_s = paused_s[lit].copy()
        for pattern in (cause.pattern for cause in causes if not cause.pattern.is_growth):
            kept_s[pattern.steps] += pattern.excess_s
        lit, kept_s = lit[is_whole], kept_s[is_whole]
        rest_s = (step_s[lit] - kept_s).clip(0)
        lit_s, dark_s = running_low(rest_s), np.interp(lit, dark, running_low(step_s[dark]))
        step_s[lit] = kept_s + rest_s * np.divide(dark_s, lit_s, out=np.ones(len(lit)), where=lit_s > dark_s)
    steps = replace(whole.steps, duration_s=step_s * whole.steps.count, overhead_s=np.zeros(len(step_s)))
    bare = Recording(whole.engine, whole.wall_s, steps=steps, step_tags=whole.step_tags, step_labels=whole.step_labels)
    return Series(Places(Totals(bare)))


def _lies_in(narrow: Pattern, wide: Pattern, lit: Ints) -> bool:
    """`lit` are the wide pattern's recorded steps."""
    if narrow.is_growth or wide.is_growth:
        return narrow.is_growth and wide.is_growth
    shared = int(np.isin(narrow.steps, lit).sum())
    return shared >= MOSTLY * len(narrow.steps) and shared >= len(lit) / 2


def _locate(wide: Cause, lit: Ints, series: Series) -> Cause | None:
    """Too few steps were recorded to show the pattern themselves, but they can show its line."""
    if wide.pattern.is_growth or not 0 < len(lit) < series.size:
        return None
    extra_s, usual = np.full(len(lit), wide.pattern.typical_s), neighbours(lit, all_but(lit, series.size))
    pattern = Pattern(wide.pattern.shape, lit, extra_s, lit, usual, extra_s, np.median(series.step_s[usual], axis=1))
    found = locate(Cause(pattern, NOWHERE, Precedence.WHOLE_STEP, 0.0), series)
    return found if found.place != NOWHERE and not found.others_s else None
