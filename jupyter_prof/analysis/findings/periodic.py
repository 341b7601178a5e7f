"""Steps that are slow at a fixed interval."""

import math
from collections import defaultdict
from collections.abc import Iterator

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from jupyter_prof.analysis.findings.pattern import Pattern, all_but, neighbours, probes
from jupyter_prof.analysis.findings.robust import median, quantile, running_low
from jupyter_prof.analysis.keys import distinct
from jupyter_prof.model.columns import Floats, Ints

MOST_RHYTHMS, MOST_PERIODS, MOST_CUTS = 6, 10, 8
BEYOND_CHANCE, UNLIKELY = math.log(1e-5), math.log(0.05)
LEAST_ATTENDANCE = 0.75
CROWDED, FEWEST_ON_A_GRID = 6, 4
"""So many times the slow steps that chance would put on a beat."""
ALIKE = 2.5
"""Repeats of one piece of work cost the same, within this factor."""


def find_periodic(series: Floats, least_s: float) -> list[Pattern]:
    """One pattern for each period. A step counts as slow if it stands `least_s` or more above its neighbours."""
    if len(series) < 6 or np.ptp(series) <= least_s:
        return []
    base = running_low(series)
    rest, always_runs = series - base, median(base) > 0
    # The 40th percentile still measures the noise when every other step is slow.
    least_s = max(least_s, 5 * quantile(np.abs(rest), 0.4))
    excess: dict[int, Floats] = defaultdict(lambda: np.zeros(len(series)))
    chances: dict[int, float] = {}
    for _ in range(MOST_RHYTHMS):
        rhythm = min(_rhythms(rest, least_s, always_runs), key=lambda rhythm: rhythm[:2], default=None)
        if rhythm is None:
            break
        chance, period, hits = rhythm
        steps, taken = _take(rest, period, hits, always_runs)
        rest[steps] -= taken
        excess[period][steps] += taken
        _reclaim(excess, period, steps, median(taken))
        chances.setdefault(period, chance)
    patterns = (_pattern(excess[period], base, period, chance) for period, chance in chances.items())
    return [pattern for pattern in patterns if pattern is not None]


def _reclaim(excess: dict[int, Floats], period: int, steps: Ints, usual_s: float) -> None:
    """Where two rhythms meet, the one found first has taken the whole step."""
    mine = excess[period]
    beats = np.arange(steps[0] % period, len(mine), period)
    for theirs in excess.values():
        shared = beats[(mine[beats] == 0) & (theirs[beats] > 1.5 * usual_s)]
        theirs[shared] -= usual_s
        mine[shared] = usual_s


def _pattern(excess: Floats, base: Floats, period: int, chance: float) -> Pattern | None:
    steps = np.flatnonzero(excess)
    if not 2 <= len(steps) < len(excess) - 1:
        return None
    slow = steps[probes(0, len(steps))]
    usual = neighbours(slow, all_but(steps, len(excess)))
    return Pattern(
        "periodic", steps, excess[steps], slow, usual, excess[slow], base[slow], period, chance < BEYOND_CHANCE
    )


def _rhythms(rest: Floats, least_s: float, always_runs: bool) -> Iterator[tuple[float, int, Ints]]:
    """Each as the log of its chance, its period and its steps."""
    for slow in slow_at_each_cut(rest, least_s):
        if (pair := pair_among(slow, rest[slow], len(rest), always_runs)) is not None and lookalikes(rest, pair) == 0:
            yield UNLIKELY, int(pair[1] - pair[0]), pair
        for period in _likely_periods(slow):
            # A rhythm lasts through a quarter of the run, and has most of its beats there.
            if len(slow) < LEAST_ATTENDANCE * (len(rest) / (4 * period) - 2):
                continue
            phases = slow - slow // period * period  # NumPy has vector code for `//`, and none for `%`.
            hits = slow[phases == np.bincount(phases).argmax()]
            chance = log_chance(hits, period, slow, len(rest))
            if chance < BEYOND_CHANCE or (chance < UNLIKELY and lookalikes(rest, hits) <= 1):
                yield chance, period, hits


def slow_at_each_cut(rest: Floats, least_s: float) -> Iterator[Ints]:
    """Higher cuts shed the noise around a strong rhythm."""
    highest, seen = float(rest.max()), 0
    if highest <= least_s:
        return
    cuts = np.geomspace(max(least_s, highest * 1e-4), highest, MOST_CUTS, endpoint=False)
    slow = np.flatnonzero(rest > cuts[0])
    for cut in cuts:
        slow = slow[rest[slow] > cut]
        if len(slow) >= 2 and len(slow) != seen:
            seen = len(slow)
            yield slow


def lookalikes(rest: Floats, hits: Ints) -> int:
    """How many other steps after the first are about as slow. Among many, a few are always evenly spaced."""
    is_alike = (rest > rest[hits].min() / 2) & (rest < 2 * rest[hits].max())
    is_alike[hits] = False
    return int(is_alike[1:].sum())


def _likely_periods(slow: Ints) -> list[int]:
    gaps = np.concatenate([slow[lag:] - slow[:-lag] for lag in range(1, min(len(slow), 9))])
    counts = np.bincount(gaps)
    periods = np.flatnonzero(counts[2:] >= 2) + 2
    counts = counts[periods]
    plausible = counts * periods >= 0.2 * (slow[-1] - slow[0])
    likely: list[int] = periods[plausible][np.argsort(-counts[plausible], kind="stable")[:MOST_PERIODS]].tolist()
    return likely


def shared_grid(hits: Ints, period: int, slow: Ints) -> int:
    """A shorter beat of these steps on which other slow steps crowd too, or 1.

    If some of every 50th step stall at random, those fall on every 100th far more often than any steps would.
    """
    shared = np.gcd(slow - hits[0], period)
    others = shared[shared < period]
    for grid in distinct(others)[::-1].tolist():
        least = len(others) * min(CROWDED / grid, LEAST_ATTENDANCE)
        if np.count_nonzero(others % grid == 0) >= max(least, FEWEST_ON_A_GRID):
            return int(grid)
    return 1


def log_chance(hits: Ints, period: int, slow: Ints, size: int) -> float:
    """That so many slow steps would fall on one beat, of all beats up to this period, if they fell at random."""
    if len(hits) < 3:
        return 0.0
    first, last = int(hits[0]), int(hits[-1])
    beats, tries = (last - first) // period + 1, float(period) ** 2
    if _spans_run(first, last, period, size):
        others, room = len(slow) - len(hits), size - beats
    elif len(hits) >= 4 and last - first + period >= size / 4:
        others, room = int(((slow > first) & (slow < last)).sum()) - len(hits) + 2, last - first + 1 - beats
        tries *= size / period
    else:
        return 0.0
    if len(hits) < LEAST_ATTENDANCE * beats:
        return 0.0
    if len(slow) >= 3 * len(hits) and (grid := shared_grid(hits, period, slow)) > 1:
        return log_chance(hits // grid, period // grid, slow[slow % grid == first % grid] // grid, -(-size // grid))
    orders = math.lgamma(beats + 1) - math.lgamma(len(hits) + 1) - math.lgamma(beats - len(hits) + 1)
    return math.log(tries) + orders + len(hits) * math.log((others + 1) / (room + 1))


def _spans_run(first: int, last: int, period: int, size: int) -> bool:
    """Step 0 is often exempt, and what follows the last step is outside the steps: neither counts as a miss."""
    return first - period <= 0 and last + period >= size - 1


def pair_among(slow: Ints, excess_s: Floats, size: int, always_runs: bool) -> Ints | None:
    """Any two steps are evenly spaced. They are a rhythm if `step % n == 0` or the end of an epoch would pick them."""
    pair = slow[1:] if len(slow) == 3 and slow[0] == 0 else slow
    if len(pair) != 2:
        return None
    first, last = pair.tolist()
    period = last - first
    if first == 0 and (always_runs or last == size - 1) and period % 5:
        return None  # More likely a warm-up, and a spike or the clearing up.
    is_natural = period > 2 and first in (0, period - 1, period) and _spans_run(first, last, period, size)
    return pair if is_natural and excess_s[-2:].max() <= ALIKE * excess_s[-2:].min() else None


def _take(rest: Floats, period: int, hits: Ints, always_runs: bool) -> tuple[Ints, Floats]:
    """The rhythm's steps and its part of each. Where another cause falls on a beat, that part is left."""
    beats = np.arange(hits[0] % period, len(rest), period)
    around = np.pad(rest[hits], 2, mode="reflect")
    expected = np.interp(beats, hits, np.median(sliding_window_view(around, 5), axis=1))
    is_shared = rest[beats] > ALIKE * expected
    kept = np.isin(beats, hits) | (rest[beats] > expected / 2)
    if beats[0] == 0 and is_shared[0] and always_runs:
        kept[0] = False  # A line that always runs is more likely warming up.
    return beats[kept], np.where(is_shared, expected, rest[beats])[kept]
