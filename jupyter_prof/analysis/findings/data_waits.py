"""A loop that waits for the processes that make its data."""

import numpy as np

from jupyter_prof.analysis.findings.blame import Blame, finding_at
from jupyter_prof.analysis.findings.elapsed import elapsed
from jupyter_prof.analysis.findings.fetching import find_fetching
from jupyter_prof.analysis.findings.handover import library_work
from jupyter_prof.analysis.findings.places import Places
from jupyter_prof.analysis.findings.pools import Pool, find_pools
from jupyter_prof.analysis.findings.process_names import count_processes
from jupyter_prof.analysis.intervals import Intervals
from jupyter_prof.analysis.steps.buckets import numbers_in
from jupyter_prof.analysis.totals import sum_by
from jupyter_prof.analysis.units import format_seconds, format_share
from jupyter_prof.model.columns import Bools

LEAST_SHARE, LEAST_COST_S, BUSY = 0.1, 0.02, 0.7
LEAST_OWN_WORK = 0.1
"""A loop over a pool's results that does less with them than this only collects them."""


def find_data_wait(places: Places, pools: list[Pool]) -> tuple[list[Blame], Pool | None]:
    """With the pool that feeds the loop."""
    steps = places.recording.steps
    loaders = find_pools(places.whole, "loader")
    if not (loaders or pools) or not (fetching := find_fetching(places)):
        return [], None
    end_s, steps_s = steps.start_s + steps.duration_s, float(steps.duration_s.sum())
    waited_s = fetching.time_s.clip(0, steps.duration_s)
    waits = Intervals.union(steps.start_s, steps.start_s + waited_s)
    pool = max(loaders or pools, key=lambda each: float(each.busy.area(steps.start_s, end_s).sum()))
    is_awaited = places.is_relay[fetching.place] or (loaders and fetching.has_loader)
    if not is_awaited or (not loaders and waited_s.sum() > (1 - LEAST_OWN_WORK) * steps_s):
        return [], None

    # The first batch has to be waited for however quick the workers are. In a run that is warm-up.
    is_start = np.isin(np.arange(len(steps)), _first_steps(places, pool))
    is_warmup = is_start & (np.arange(len(steps)) == 0) & (len(steps) > 1)
    cost_s, whole_s = float(waited_s[~is_warmup].sum()), float(steps.duration_s[~is_warmup].sum())
    is_lump = len(steps) > 2 and waited_s[~is_warmup & ~is_start].max(initial=0) > 0.6 * cost_s
    if cost_s < max(LEAST_SHARE * whole_s, LEAST_COST_S) or is_lump:
        return [], None

    busy = pool.busy_share(Intervals.union(steps.start_s, end_s))
    are, their = ("is", "its") if len(pool.workers) == 1 else ("are", "their")
    why = f"while {count_processes(pool.workers)} {are} busy for {format_share(busy)} of {their} time"
    place, work, theirs = _costliest(places, pool, fetching.place)
    if len(steps) > 1 and waited_s[is_start & ~is_warmup].sum() >= cost_s / 2:
        remedy = "`persistent_workers=True` keeps them" if loaders else "One pool for all passes would save that"
        place, why = fetching.place, f"mostly for the first batch of workers that were just started. {remedy}"
    elif max(busy, pool.busy_share(waits)) >= BUSY:
        why += f"{work}. More workers, or less work there, would help"
    elif pool.at_work.within(waits.start_s, waits.end_s).sum() >= BUSY * waits.length_s:
        why += f"{work}. Batches come in order, so a slow one holds up the rest"
    else:
        place, why = fetching.place, f"{why}. The time goes to handing batches over, so more workers would not help"
    amount = f"{format_share(cost_s / whole_s)} of the step{'s’ time' if len(steps) > 1 else ''}"
    each_s = format_seconds(cost_s / int(steps.count[~is_warmup].sum())) + " a step" * (len(steps) > 1)
    text = f"Waiting for data: {amount} ({each_s}) goes to {places.name(fetching.place, briefly=True)}, {why}."
    is_held = (waited_s >= LEAST_SHARE * steps.duration_s) & ~is_warmup
    numbers = numbers_in(steps.take(is_held))
    theirs[fetching.place] = True
    explained_s = dict(zip(np.flatnonzero(theirs).tolist(), elapsed(places)[theirs].tolist(), strict=True))
    usual_s = float(np.median(steps.per_step(waited_s)[is_held])) if numbers else 0.0
    usual_s = max(usual_s, float(np.median(pool.task_s)))
    return [Blame(finding_at("data_wait", numbers, places, place, cost_s, text), place, explained_s, usual_s)], pool


def _first_steps(places: Places, pool: Pool) -> list[int]:
    """The positions of the steps that waited for a worker's first task."""
    steps, tasks = places.recording.steps, pool.tasks
    first_end_s = np.full(len(pool.workers), np.inf)
    np.minimum.at(first_end_s, pool.worker, tasks.start_s + tasks.duration_s / tasks.count.clip(1))
    # In a part of a run, a worker that was there before seems to start with it.
    is_new = np.isfinite(first_end_s) & ((pool.start_s > places.whole.start_s) | (places.whole.start_s == 0))
    found = np.searchsorted(steps.start_s, np.append(first_end_s[is_new], pool.start_s[is_new]), "right") - 1
    rows: list[int] = np.unique(found.clip(0)).tolist()
    return rows


def _costliest(places: Places, pool: Pool, fetching: int) -> tuple[int, str, Bools]:
    """The workers' costliest line or else the fetching one, words for it, and all the places that are theirs."""
    costs, is_theirs = places.whole.costs, np.isin(places.process_of_lane, pool.numbers)
    rows = np.flatnonzero(is_theirs[costs.lane])
    time_s = sum_by(places.paths.nearest[costs.node[rows]] + 1, costs.time_s[rows], len(places) + 1)
    theirs, place = (time_s[1:] > 0) & places.is_elsewhere, int(time_s[1:].argmax())
    if time_s[place + 1] > time_s[0] / 4:
        return place, f", {format_share(time_s[place + 1] / time_s.sum())} of it at {places.name(place)}", theirs
    samples = places.recording.samples
    calls = library_work(places, samples.take(is_theirs[samples.lane] & (places.paths.nearest[samples.node] < 0)))
    return fetching, f", in {calls}" * bool(calls), theirs
