"""Steps that are slow at a fixed interval, in a folded run.

The beats that have rows of their own give the period. Where there were too many to keep, the others lie in buckets,
whose longest steps show whether they are there.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from jupyter_prof.analysis.findings import periodic
from jupyter_prof.analysis.findings.folds import Folds
from jupyter_prof.analysis.findings.pattern import Pattern, neighbours, probes
from jupyter_prof.analysis.findings.periodic import ALIKE, BEYOND_CHANCE, LEAST_ATTENDANCE, UNLIKELY
from jupyter_prof.analysis.findings.robust import median
from jupyter_prof.analysis.keys import among, without
from jupyter_prof.analysis.steps.buckets import beats_in
from jupyter_prof.model.columns import Bools, Floats, Ints

FEWEST_BEATS, MOST_COMPARED = 3, 2000
DRIFT = 0.25
"""A line's usual cost can wander by this share."""


@dataclass(frozen=True, eq=False)
class _Rhythm:
    chance: float
    period: int
    phase: int
    hits: Ints
    """The rows of its slow single steps."""


def find_folded_rhythms(series: Floats, least_s: float, folds: Folds) -> list[Pattern]:
    """As `find_periodic`."""
    left, base = series.copy(), folds.running_low(series)
    least_s = max(least_s, 5 * float(np.quantile(np.abs(series - base)[folds.telling], 0.4)))
    always_runs = median(base[folds.telling]) > 0
    found: dict[int, tuple[list[_Rhythm], Floats]] = {}
    for _ in range(periodic.MOST_RHYTHMS):
        rest = np.where(folds.is_bucket, 0, left - base)
        if not (rhythm := _best(rest, left, least_s, always_runs, folds)):
            break
        usual_s = median(rest[_fairest(rhythm.hits, rest, [rhythm], folds)])
        taken, beats = _in_buckets(rhythm, usual_s, left, folds)
        if not always_runs:
            # That the line ran at all shows the beat, also one that was quicker than those that were kept.
            taken = np.where(left * folds.counts <= 1.5 * usual_s * beats, left, taken)
        # The beats in buckets had raised the level that the others were measured against.
        base = folds.running_low(left - taken)
        rest = left - base
        is_beat = ~folds.is_bucket & (folds.steps.number % rhythm.period == rhythm.phase) & (rest > usual_s / 2)
        is_beat[rhythm.hits] = True
        is_shared = rest > ALIKE * usual_s
        is_beat[0] &= not (is_shared[0] and always_runs)
        taken = np.where(is_beat, np.where(is_shared, usual_s, rest), taken).clip(0)
        left -= taken
        rhythms, excess = found.get(rhythm.period, ([], np.zeros(len(series))))
        found[rhythm.period] = [*rhythms, rhythm], excess + taken
    patterns = (_pattern(rhythms, excess, series - base, base, folds) for rhythms, excess in found.values())
    return [pattern for pattern in patterns if pattern]


def _fairest(rows: Ints, rest: Floats, rhythms: list[_Rhythm], folds: Folds) -> Ints:
    """Where only some beats were kept, they were the slowest. The newest steps have them all.

    With few there, each beat in a bucket outweighs one of the slowest that were kept, which leaves the median as it is.
    """
    newest = among(rows, folds.telling)
    if len(newest) >= 2 * FEWEST_BEATS:
        return newest
    buckets = folds.is_bucket & (np.arange(len(rest)) > rows[0]) & (np.arange(len(rest)) < rows[-1])
    hidden = sum(int(beats_in(folds.steps, each.period, each.phase)[1][buckets].sum()) for each in rhythms)
    return np.sort(rows[np.argsort(rest[rows], kind="stable")[: max(len(rows) - hidden, FEWEST_BEATS)]])


def _pattern(rhythms: list[_Rhythm], excess: Floats, rest: Floats, base: Floats, folds: Folds) -> Pattern | None:
    steps, first = np.flatnonzero(excess), rhythms[0]
    singles = steps[~folds.is_bucket[steps]]
    others = without(folds.fair, singles)
    if len(singles) < 2 or len(others) < 2:
        return None
    slow = _fairest(singles, rest, rhythms, folds)
    slow, phases = slow[probes(0, len(slow))], tuple(sorted({each.phase for each in rhythms}))
    usual, is_sure = neighbours(slow, others), first.chance < BEYOND_CHANCE
    return Pattern(
        "periodic", steps, excess[steps], slow, usual, excess[slow], base[slow], first.period, is_sure, phases
    )


def _best(rest: Floats, series: Floats, least_s: float, always_runs: bool, folds: Folds) -> _Rhythm | None:
    rhythms = sorted(_rhythms(rest, least_s, always_runs, folds), key=lambda each: (each.chance, each.period))
    best = next((each for each in rhythms if _is_attended(each, rest, series, folds)), None)
    if best is None:
        return None
    # If every fourth beat was kept, those make the better rhythm, but the newest steps show the rest.
    shorter = [each for each in rhythms if each.period < best.period and best.period % each.period == 0]
    for each in sorted(shorter, key=lambda each: each.period):
        more = among(without(each.hits, best.hits), folds.telling)
        if (
            len(more) >= FEWEST_BEATS
            and best.phase % each.period == each.phase
            and _is_attended(each, rest, series, folds)
        ):
            return each
    return best


def _rhythms(rest: Floats, least_s: float, always_runs: bool, folds: Folds) -> Iterator[_Rhythm]:
    numbers, first = folds.steps.number, int(folds.steps.number[0])
    size = int(folds.steps.last[-1]) + 1 - first
    cuts = list(periodic.slow_at_each_cut(rest, least_s))
    for slow in cuts:
        pair = periodic.pair_among(numbers[slow] - first, rest[slow], size, always_runs)
        if pair is not None and periodic.lookalikes(rest, hits := slow[-2:]) == 0:
            period = int(pair[1] - pair[0])
            yield _Rhythm(UNLIKELY, period, int(numbers[hits[0]] % period), hits)
        for period in _likely_periods(numbers[slow]) | _likely_periods(numbers[among(slow, folds.telling)]):
            phases, counts = np.unique(numbers[slow] % period, return_counts=True)
            phase = int(phases[counts.argmax()])
            hits = slow[numbers[slow] % period == phase]
            on_beat, all_slow = numbers[hits] - first, numbers[slow] - first
            chance = periodic.log_chance(on_beat, period, all_slow, size)
            if _log_chance_of_some(len(hits), len(slow), period) < chance:
                # A high cut leaves too few other steps to show it.
                grid = max(periodic.shared_grid(on_beat, period, numbers[each] - first) for each in cuts)
                on_grid = int((numbers[slow] % grid == phase % grid).sum())
                chance = min(chance, _log_chance_of_some(len(hits), on_grid, period // grid))
            if chance < BEYOND_CHANCE or (chance < UNLIKELY and periodic.lookalikes(rest, hits) <= 1):
                yield _Rhythm(chance, period, phase, hits)


def _likely_periods(slow: Ints) -> set[int]:
    """The commonest gaps, and what they are multiples of."""
    if len(slow) < FEWEST_BEATS:
        return set()
    slow = slow[max(len(slow) - MOST_COMPARED, 0) // 2 :][:MOST_COMPARED]
    gaps = np.concatenate([slow[lag:] - slow[:-lag] for lag in range(1, min(len(slow), 9))])
    periods, counts = np.unique(gaps[gaps > 1], return_counts=True)
    likely = periods[counts >= 2][np.argsort(-counts[counts >= 2], kind="stable")[: periodic.MOST_PERIODS]]
    return {*likely.tolist(), *np.gcd.accumulate(likely).tolist()} - {1}


def _log_chance_of_some(hits: int, slow: int, period: int) -> float:
    """That so many of the slow steps would share a beat, however many beats are missing among them."""
    if hits < 2 * FEWEST_BEATS or hits * period <= 1.5 * slow:
        return 0.0
    orders = math.lgamma(slow + 1) - math.lgamma(hits + 1) - math.lgamma(slow - hits + 1)
    chance = (2 - hits) * math.log(period) + orders + (slow - hits) * math.log1p(-1 / period) + math.log(2)
    return chance if chance < BEYOND_CHANCE else 0.0


def _in_buckets(rhythm: _Rhythm, usual_s: float, series: Floats, folds: Folds) -> tuple[Floats, Ints]:
    """What it adds to the mean of each bucket that can hide it, and how many beats each row has."""
    beats = beats_in(folds.steps, rhythm.period, rhythm.phase)[1]
    share = beats / folds.steps.count
    if folds.total < folds.steps.total and len(folds.telling) >= FEWEST_BEATS * rhythm.period:
        # A schedule can record all of the beats, or few.
        share *= rhythm.period * (folds.steps.number[folds.telling] % rhythm.period == rhythm.phase).mean()
    can_hide = folds.is_bucket & ~(folds.hidden_s < usual_s * (1 - share) / 2) & (series >= usual_s * share / 2)
    return np.minimum(usual_s * share, series) * can_hide, beats


def _is_raised(series: Floats, beats: Ints, usual_s: float, folds: Folds) -> Bools:
    """False where a bucket's mean is clearly too low to hold this much. Its longest step may be another line's."""
    calm, added_s = folds.telling[beats[folds.telling] == 0], usual_s * beats / folds.steps.count
    is_first = calm < folds.is_bucket.argmax()
    level_s = min((median(series[rows]) for rows in (calm[is_first], calm[~is_first]) if len(rows)), default=0)
    return (added_s < DRIFT * level_s) | (series - level_s >= added_s / 2) | (folds.total < folds.steps.total)


def _is_attended(rhythm: _Rhythm, rest: Floats, series: Floats, folds: Folds) -> bool:
    """Between its first and its last hit, as far as can be seen: in all rows, and in the newest alone."""
    usual_s = median(rest[_fairest(rhythm.hits, rest, [rhythm], folds)])
    hidden_s, beats = _in_buckets(rhythm, usual_s, series, folds)
    is_there = ((hidden_s > 0) & _is_raised(series, beats, usual_s, folds)) | (rest > usual_s / 2)
    is_there[rhythm.hits] = True
    inside = np.arange(rhythm.hits[0], rhythm.hits[-1] + 1)
    for rows in (inside, among(inside, folds.telling)):
        if beats[rows].sum() >= FEWEST_BEATS and beats[rows] @ is_there[rows] < LEAST_ATTENDANCE * beats[rows].sum():
            return False
    return True
