"""Decides whether a pattern is worth a finding: large enough, seen in the steps, and not the machine's doing."""

import math
from dataclasses import dataclass, replace

import numpy as np

from jupyter_prof.analysis.findings.pattern import Pattern
from jupyter_prof.analysis.findings.periodic import LEAST_ATTENDANCE
from jupyter_prof.analysis.findings.places import NOWHERE
from jupyter_prof.analysis.findings.robust import jitter, median
from jupyter_prof.analysis.findings.series import Series, Track
from jupyter_prof.analysis.steps.recorded import positions
from jupyter_prof.analysis.totals import sum_by
from jupyter_prof.model.columns import Floats


@dataclass(frozen=True)
class Floor:
    ratio: float
    """How many times its usual cost the line must take, beyond the machine's own slowdown."""
    of_step: float
    """What it must add, in usual steps."""
    of_step_if_stark: float
    """The same for a line that takes `STARK` times its usual cost, which noise seldom does."""
    least_s: float
    """What it must add to a step however short. Below this lie the clock's ticks and the profiler's own upkeep."""


FLOORS = {
    "warmup": Floor(2.0, 0.5, 0.3, 1e-4),
    "periodic": Floor(1.25, 0.25, 0.15, 2e-5),
    "spike": Floor(2.0, 1.0, 0.4, 1e-4),
    "ramp": Floor(1.4, 0.2, 0.05, 1e-6),
    "shift": Floor(1.5, 0.3, 0.1, 1e-6),
}
STARK = 4.0
FEW_STEPS = 5

LEAST_COST_S, LEAST_SHARE, LEAST_SHARE_IF_NEW = 0.005, 0.01, 0.002
STALL_S, STALL_RATIO = 0.05, 10.0
"""A step this much slower is reported however long the run."""

HICCUP_S, HICCUP_ON_CPU_S = 0.025, 0.01
"""What a shared machine adds to any one step, and how much of that can pass for time on the CPU."""
TIME_SLICES_S, PREEMPTION_S, PREEMPTION_RATIO = 0.012, 0.05, 3.0
"""How long other processes keep a computing line off the CPU: on a beat, now and then, and for each second it runs."""
MOST_SLOWDOWN, UNSEEN_SLOWDOWN, UNEVEN_SLOWDOWN = 2.0, 1.3, 1.1
"""The machine's slowdown: at its worst, where no other line shows it, and from one line to another."""


def confirm(pattern: Pattern, track: Track, series: Series, unexplained_s: Floats) -> Pattern | None:
    """The part of the pattern that made steps slower, given what other causes have left of them."""
    is_new = _runs_only_here(pattern, track, series) or _compiles_or_imports(pattern, track, series)
    if not _matters(pattern, track, series, is_new):
        return None
    rise, base = pattern.pool(pattern.rise_s), pattern.pool(pattern.base_s)
    effect = _effect(pattern, track, series, unexplained_s)
    own = rise if is_new else rise - _preempted(pattern, track, series)
    slowdown = 1.0 if is_new or pattern.beyond_chance else _slowdown(pattern, track, series)
    # A rhythm of a few beats has to be as plain as a spike.
    floor = FLOORS["spike" if pattern.shape == "periodic" and not pattern.beyond_chance else pattern.shape]
    ratio = floor.ratio * (2 if series.step_count < FEW_STEPS else 1)
    of_step = np.where(base + own >= STARK * base, floor.of_step_if_stark, floor.of_step)
    least = np.maximum(of_step * pattern.pool(pattern.baseline(series.step_s)), floor.least_s)
    if not (is_new or pattern.beyond_chance or pattern.is_growth):
        on_cpu = series.places.knows_waiting & (pattern.pool(pattern.rise(track.wait_s)) < rise / 4)
        shrunk = np.minimum(pattern.pool(track.scale_at(pattern.slow)), 1)
        least = np.maximum(least, np.where(on_cpu, HICCUP_ON_CPU_S, HICCUP_S) / shrunk)
    holds = (base + own >= ratio * slowdown * base) & (np.minimum(own, effect) >= least) & (effect > 0)
    if not holds.any():
        return None
    confirmed = replace(pattern, excess_s=pattern.excess_s * effect / np.where(rise > 0, rise, 1))
    confirmed = confirmed.only(holds) if pattern.shape == "spike" else confirmed
    return confirmed if _matters(confirmed, track, series, is_new) else None


def _matters(pattern: Pattern, track: Track, series: Series, is_new: bool) -> bool:
    share = LEAST_SHARE_IF_NEW if is_new else LEAST_SHARE
    excess_s = pattern.excess_s * track.scale_at(pattern.steps)
    is_stall = excess_s.max() >= max(STALL_S, STALL_RATIO * series.typical_s)
    return bool(is_stall or pattern.sum(excess_s) >= max(LEAST_COST_S, share * series.total_s))


def _effect(pattern: Pattern, track: Track, series: Series, unexplained_s: Floats) -> Floats:
    """How much of a line's rise the steps show."""
    places, place, rise = series.places, track.place, pattern.pool(pattern.rise_s)
    # The overhead was subtracted once already. It is an estimate, so the effect has to survive twice as much.
    overhead = pattern.pool(np.maximum(pattern.rise(series.overhead_s), 0))
    seen = pattern.pool(pattern.rise(unexplained_s)) - overhead
    noise_s = 2.5 * jitter(series.telling(unexplained_s))
    doubt = noise_s * math.sqrt(1 / (1 if pattern.shape == "spike" else len(pattern.slow)) + 0.15)
    if place != NOWHERE and (places.is_concurrent[place] or places.is_relay[place]):
        # A worker keeps its own beat, and the steps can be slow on some of those beats for another reason.
        shows = pattern.rise(unexplained_s) + noise_s > np.minimum(pattern.rise_s, seen) / 2
        if pattern.shape == "periodic" and shows.mean() < LEAST_ATTENDANCE:
            return np.zeros(1)
        return np.where(seen > doubt / 2, np.minimum(rise, seen), 0)
    if pattern.is_growth and place != NOWHERE and places.exact[place] and not _is_traded(pattern, series):
        # Between the start and the end of a run the machine drifts by more than a small line grows.
        return np.maximum(rise - 2 * overhead - pattern.pool(np.maximum(pattern.rise(series.collecting_s), 0)), 0)
    # A noisy step cannot confirm a small line, but it can contradict it: time that only moved between lines.
    is_contradicted = seen + min(doubt, 0.4 * series.typical_s) < rise / 2
    return np.where(is_contradicted, 0, np.minimum(rise, np.maximum(seen, 0) + doubt))


def _is_traded(pattern: Pattern, series: Series) -> bool:
    """Whether other lines gave up much of what this one gained, as when the loop takes another branch."""
    levels = [(median(pattern.baseline(each.time_s)), median(each.time_s[pattern.slow])) for each in series.tracks]
    return sum(usual - late for usual, late in levels if usual > 1.25 * MOST_SLOWDOWN * late) > pattern.typical_s / 3


def _runs_only_here(pattern: Pattern, track: Track, series: Series) -> bool:
    """Noise slows the code that runs. It does not make other code run."""
    if track.place != NOWHERE and not series.places.exact[track.place]:
        return False
    # A step can be so short that nothing is left of it without the overhead. It ran all the same.
    if track.place == NOWHERE and median(pattern.baseline(series.step_s)) == 0:
        return False
    # Time in steps where a statement has no hit was shared out from a run of steps, or began before them.
    if track.hits.any() and median(track.hits[pattern.slow]) == 0:
        return False
    return median(pattern.baseline(track.time_s)) == 0 and median(pattern.baseline(track.hits)) == 0


def _compiles_or_imports(pattern: Pattern, track: Track, series: Series) -> bool:
    """That is other code too, though beneath a line that always runs."""
    samples = series.places.recording.samples
    if pattern.is_growth or track.place == NOWHERE or not series.is_once.any():
        return False
    samples = samples.take(series.is_once & (series.places.paths.nearest[samples.node] == track.place))
    once_s = sum_by(positions(series.places.recording.steps, samples.step), samples.weight_s, series.size + 1)
    return bool(pattern.rise(series.per_step(once_s[:-1])).sum() >= max(pattern.rise_s.sum() / 2, LEAST_COST_S))


def _is_computing(pattern: Pattern, track: Track, series: Series) -> bool:
    places, place = series.places, track.place
    if place == NOWHERE:
        return True
    if places.is_relay[place] or places.sleeps(place):
        return False
    usually_computes = median(pattern.baseline(track.wait_s)) < 0.7 * median(pattern.baseline(track.time_s))
    return bool(usually_computes or places.wait_s[place] < 0.7 * places.time_s[place])


def _preempted(pattern: Pattern, track: Track, series: Series) -> Floats | float:
    """The part of the rise that is a computing line waiting for its turn on the CPU."""
    if not _is_computing(pattern, track, series):
        return 0.0
    waited = np.maximum(pattern.pool(pattern.rise(track.wait_s)), 0)
    on_cpu = pattern.pool((track.time_s - track.wait_s)[pattern.slow])
    most = TIME_SLICES_S if pattern.beyond_chance else np.maximum(PREEMPTION_S, PREEMPTION_RATIO * on_cpu)
    return np.where(waited * np.minimum(pattern.pool(track.scale_at(pattern.slow)), 1) <= most, waited, 0)


def _slowdown(pattern: Pattern, track: Track, series: Series) -> Floats | float:
    """How much slower the machine may have been in these steps. A slow machine slows all computing lines alike."""
    if not _is_computing(pattern, track, series):
        return 1.0
    others_s = series.computing.time_s - series.computing.wait_s
    if track.place == NOWHERE:
        return MOST_SLOWDOWN if median(others_s) > 0.3 * series.typical_s else UNSEEN_SLOWDOWN
    if series.computes[track.place]:
        others_s = others_s - (track.time_s - track.wait_s)
    usual = pattern.pool(pattern.baseline(others_s))
    if median(usual) <= 0.05 * series.typical_s:
        return UNSEEN_SLOWDOWN
    during = pattern.pool(others_s[pattern.slow])
    return np.clip(np.divide(during, usual, out=np.ones(len(usual)), where=usual > 0), UNEVEN_SLOWDOWN, MOST_SLOWDOWN)
