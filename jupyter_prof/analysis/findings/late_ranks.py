"""Which ranks a pattern or a steady cost belongs to, where not to all."""

import numpy as np

from jupyter_prof.analysis.findings.causes import Cause
from jupyter_prof.analysis.findings.places import NOWHERE, Places
from jupyter_prof.analysis.findings.process_names import name_processes
from jupyter_prof.analysis.findings.ranks import Ranks
from jupyter_prof.analysis.steps.recorded import positions
from jupyter_prof.analysis.wording import capitalized
from jupyter_prof.model.columns import Ints

ALONE, MOST_NAMED = 0.75, 3


def columns(places: Places) -> Ints:
    """For each recorded step, its column in the ranks' matrices."""
    return positions(places.whole.steps, places.recording.steps.number)


def ranks_behind(cause: Cause, places: Places) -> Ints | None:
    """`None` if most ranks show the pattern, and empty if it is now one and now another."""
    ranks, pattern = places.ranks, cause.pattern
    if not ranks or len(ranks) < 2:
        return None
    if cause.place == NOWHERE:
        time_s = ranks.own_s
    else:
        time_s = ranks.at(
            places.with_callees(cause.place) if cause.with_callees else np.arange(len(places)) == cause.place
        )
    time_s = places.whole.steps.per_step(time_s[:, :-1])
    slow, usual = columns(places)[pattern.slow], columns(places)[np.unique(pattern.usual)]
    rise_s = time_s[:, slow] - np.median(time_s[:, usual], axis=1, keepdims=True)
    greatest_s = rise_s.max(axis=0)
    is_late = (rise_s >= greatest_s / 2) & (rise_s > 0)
    is_late &= 2 * is_late.sum(axis=0) <= (ranks.duration_s[:, slow] > 0).sum(axis=0)
    # Not by the ranks' own rises: those can hold another finding's stall.
    weights = pattern.rise_s.clip(0) if pattern.shape == "spike" else np.ones(len(slow))
    if weights[is_late.any(axis=0)].sum() <= ALONE * weights.sum():
        return None
    always = np.flatnonzero(is_late.mean(axis=1) >= ALONE)
    ever = np.flatnonzero(is_late.any(axis=1))
    return always if len(always) else ever if len(ever) <= min(MOST_NAMED, len(ranks) / 2) else ever[:0]


def ranks_that_run(places: Places, place: int) -> Ints:
    """Those that spend twice as long at a place as most do."""
    ranks = places.ranks
    if not ranks or places.is_elsewhere[place]:
        return np.zeros(0, np.int64)
    time_s = ranks.at(np.arange(len(places)) == place).sum(axis=1)
    return np.flatnonzero((time_s > 2 * np.quantile(time_s, 0.5, method="lower")) & (time_s >= time_s.max() / 2))


def name_ranks(places: Places, ranks: Ranks, chosen: Ints) -> str:
    return name_processes([places.whole.processes[each] for each in ranks.processes[chosen].tolist()])


def holding_up(places: Places, ranks: Ranks, chosen: Ints, extra_s: float) -> str:
    """`Rank 1 holds up the other 3`. Ranks that are not seen to wait are not said to be held up."""
    others = np.setdiff1d(np.arange(len(ranks)), chosen)
    whom = name_ranks(places, ranks, others) if len(others) == 1 else f"the other {len(others):,} ranks"
    verb = "hold{} up" if np.median(ranks.waits_s[others].sum(axis=1)) >= extra_s / 4 else "lag{} behind"
    return f"{capitalized(name_ranks(places, ranks, chosen))} {verb.format('s' * (len(chosen) == 1))} {whom}"
