"""Ranks that work longer than the others in most steps, or far more often than chance allows.

One that is slow in a few steps or on a beat makes a pattern in the steps, and is found with that.
"""

import numpy as np

from jupyter_prof.analysis.findings.beneath import sampled_beneath
from jupyter_prof.analysis.findings.blame import CHANCE, Blame, chance_of, finding_at
from jupyter_prof.analysis.findings.causes import EXPLAINS
from jupyter_prof.analysis.findings.confirm import PREEMPTION_RATIO
from jupyter_prof.analysis.findings.late_ranks import columns, holding_up
from jupyter_prof.analysis.findings.library import call_that_costs
from jupyter_prof.analysis.findings.places import NOWHERE, Places
from jupyter_prof.analysis.findings.ranks import Ranks
from jupyter_prof.analysis.steps.buckets import list_rows, numbers_in, weighted_median
from jupyter_prof.analysis.steps.recorded import positions
from jupyter_prof.analysis.totals import sum_by
from jupyter_prof.analysis.units import format_change, format_share
from jupyter_prof.analysis.wording import code
from jupyter_prof.model.columns import Bools, Floats

LATE, LATE_S = 0.1, 2e-4
"""How much longer than the usual rank one has to work, to be late in a step."""
FEW_STEPS, LATE_IN_FEW, LATE_IN_FEW_S = 10, 0.3, 0.03
"""Where the steps are too few to tell chance from habit, the lead has to be plain."""
ALWAYS, RATIO_IF_ALWAYS, RATIO = 0.9, 1.15, 1.5
LEAST_SHARE, MOST_TRIES, MUCH = 0.03, 3, 0.4


def find_slow_ranks(places: Places) -> list[Blame]:
    ranks = places.ranks
    if not ranks or len(ranks) < 2:
        return []
    is_judged = np.zeros(ranks.shape, bool)
    is_judged[:, columns(places) if len(places.whole.steps) else -1] = True
    is_judged &= ranks.duration_s > 0
    is_judged &= is_judged.sum(axis=0) > 1
    usual_s, counts = ranks.usual(ranks.own_s), np.append(places.whole.steps.count, 1)
    lead_s = (ranks.own_s - usual_s) * is_judged
    is_late = lead_s >= np.maximum(LATE * usual_s, LATE_S * counts)
    late, tries = is_late.sum(axis=1), is_judged.sum(axis=1)
    rate = min((np.quantile(late, 0.5, method="lower") + 1) / (tries.max() + 2), 0.5)
    is_plain = lead_s.sum(axis=1) >= np.maximum(LATE_IN_FEW * (usual_s * is_judged).sum(axis=1), LATE_IN_FEW_S)
    is_suspect = np.where(
        tries < FEW_STEPS, is_plain & (2 * late > tries), chance_of(late, tries, rate) * len(ranks) < CHANCE
    )
    found = []
    for _ in range(MOST_TRIES):
        if not is_suspect.any():
            break
        first = int(np.where(is_suspect, (lead_s * is_late).sum(axis=1), -1).argmax())
        place, among = _where(places, ranks, first, is_late[first], is_judged)
        time_s = ranks.at(among) if among.any() else ranks.own_s
        extra_s = (time_s - ranks.usual(time_s)) * is_late
        is_alike = is_suspect & (extra_s.sum(axis=1) >= MUCH * (lead_s * is_late).sum(axis=1))
        is_alike[first] = True
        # Ranks that are late for other reasons are judged on their own, so they do not take from what this costs.
        saved_s = ranks.own_s[is_alike].max(axis=0) - ranks.own_s[~(is_suspect | is_alike)].max(axis=0, initial=0)
        is_suspect &= ~is_alike
        own_s = extra_s[first] / counts
        is_slow = (own_s > 0) & (own_s >= (own_s * extra_s[first]).sum() / (extra_s[first].clip(0).sum() or 1) / 4)
        if is_slow.any() and _is_own_doing(places, ranks, first, among, is_slow, int(tries[first])):
            is_slow = (extra_s[is_alike] / counts >= own_s[is_slow].min()).any(axis=0)
            cost_s = float(saved_s[is_slow].clip(0).sum())
            if cost_s >= LEAST_SHARE * _judged_s(places) and 2 * is_alike.sum() <= len(ranks):
                found.append(_describe(places, ranks, is_alike, place, among, is_slow, extra_s, cost_s))
    return found


def _judged_s(places: Places) -> float:
    """A script's start can take far longer than the few steps that are profiled."""
    return float(places.recording.steps.duration_s.sum()) or places.recording.wall_s


def _where(places: Places, ranks: Ranks, rank: int, is_late: Bools, is_judged: Bools) -> tuple[int, Bools]:
    """The place of a rank's extra time, and the places that count with it: none, if it is in none of them."""
    weights = np.where(is_judged, -is_late.astype(np.float64) / (is_judged.sum(axis=0) - 1).clip(1), 0)
    weights[rank] = is_late
    lead_s = float((weights * ranks.own_s).sum())
    nodes, size = places.whole.costs.node[ranks.rows], len(places)
    by_node = sum_by(nodes, (ranks.time_s - ranks.waiting_s) * weights.ravel()[ranks.cell], len(places.whole.nodes))
    own_s, total_s = places.paths.own(by_node, size), places.paths.totals(by_node, size)
    if own_s.max(initial=0) <= 0.1 * lead_s:
        return NOWHERE, np.zeros(size, bool)
    place = int(own_s.argmax())
    if own_s[place] >= EXPLAINS * lead_s:
        return place, np.arange(size) == place
    holds_the_loop = (places.hits <= 1) & (len(places.recording.steps) > 1)
    caller = places.deepest((total_s >= EXPLAINS * lead_s) & ~holds_the_loop)
    if caller != NOWHERE and own_s[place] < MUCH * lead_s:
        return caller, places.with_callees(caller)
    return place, np.arange(size) == place if own_s[place] >= MUCH * lead_s else np.ones(size, bool)


def _is_own_doing(places: Places, ranks: Ranks, rank: int, among: Bools, is_slow: Bools, tries: int) -> bool:
    """Ranks on shared cores are late by turns, off the CPU in lines that compute. That counts only if it never ends."""
    time_s, blocked_s = ranks.at(among) if among.any() else ranks.own_s, ranks.blocked_at(among)
    own_s, usual_s = time_s[rank, is_slow].sum(), ranks.usual(time_s)[is_slow].sum()
    if tries >= 2 * FEW_STEPS and is_slow.sum() >= ALWAYS * tries:
        return bool(own_s >= RATIO_IF_ALWAYS * usual_s)
    own_blocked_s, usual_blocked_s = blocked_s[rank, is_slow].sum(), ranks.usual(blocked_s)[is_slow].sum()
    sleeps = among.sum() == 1 and places.sleeps(int(among.argmax()))
    if usual_blocked_s < 0.8 * usual_s and not sleeps and own_blocked_s <= PREEMPTION_RATIO * (own_s - own_blocked_s):
        own_s, usual_s = own_s - own_blocked_s, usual_s - usual_blocked_s
    return bool(own_s >= RATIO * usual_s)


def _describe(
    places: Places, ranks: Ranks, who: Bools, place: int, among: Bools, is_slow: Bools, extra_s: Floats, cost_s: float
) -> Blame:
    rows, counts = places.whole.steps.take(is_slow[:-1]), np.append(places.whole.steps.count, 1)[is_slow]
    steps, by_step_s = numbers_in(rows), extra_s[who].max(axis=0)[is_slow]
    amount_s, all_s = weighted_median(by_step_s / counts, counts), float(by_step_s.sum())
    count = int(places.whole.steps.count[columns(places)].sum())
    if not steps or rows.total == count > 1:
        when = " in every step" * bool(steps)
    elif "…" in (listed := list_rows(rows)):
        when = f" in {rows.total:,} of {count:,} steps ({listed})"
    else:
        when = f" in step{'s' * (len(steps) > 1)} {listed}"
    if place == NOWHERE:
        where = ["outside the recorded code"]
    elif among.all() and len(among) > 1:
        where = [f"over many lines, most at {places.name(place)}"]
    elif among.sum() > 1:
        where = [f"at {places.name(place)}", places.spread_over_callees]
    else:
        is_waiting = ranks.blocked_at(among)[who][:, is_slow].sum() >= EXPLAINS * ranks.at(among)[who][:, is_slow].sum()
        where = [f"{'waiting ' * bool(is_waiting)}at {places.name(place)}", *_inside(places, place, steps, all_s)]
    amount = format_change(amount_s) + " a step" * (len(steps) > 1)
    share = f"which costs {format_share(min(cost_s / _judged_s(places), 1))} of the {'steps’ ' * bool(steps)}time"
    text = f"{holding_up(places, ranks, np.flatnonzero(who), all_s)}{when}: {amount} {', '.join([*where, share])}."
    explained_s = {place: all_s} if among.sum() == 1 else {}
    return Blame(finding_at("straggler", steps, places, place, cost_s, text), place, explained_s, amount_s)


def _inside(places: Places, place: int, steps: list[int], extra_s: float) -> list[str]:
    """Only where the extra time is most of the line's, since the samples are of all of it."""
    recording = places.recording
    weights = np.append(np.isin(recording.steps.number, steps), not steps).astype(np.float64)
    if extra_s < EXPLAINS * sampled_beneath(places, place, weights).sum():
        return []
    call = call_that_costs(places, place, weights[positions(recording.steps, recording.samples.step)], False)
    return [f"mostly inside {code(call)}"] if call else []
