"""Stragglers in a pool: a worker whose tasks all take longer, and one that works on when the rest have finished."""

import numpy as np

from jupyter_prof.analysis.findings.blame import CHANCE, Blame, chance_of, finding_at
from jupyter_prof.analysis.findings.confirm import PREEMPTION_RATIO
from jupyter_prof.analysis.findings.handover import bounds, handover_of, library_work
from jupyter_prof.analysis.findings.places import NOWHERE, Places
from jupyter_prof.analysis.findings.pools import Pool
from jupyter_prof.analysis.findings.process_names import name_processes
from jupyter_prof.analysis.intervals import Intervals
from jupyter_prof.analysis.steps.buckets import name_rows, numbers_in
from jupyter_prof.analysis.steps.pauses import recorded_time
from jupyter_prof.analysis.totals import sum_by
from jupyter_prof.analysis.units import format_ratio, format_seconds, format_share
from jupyter_prof.analysis.wording import capitalized, code
from jupyter_prof.model.columns import Bools, Floats, Ints

SLOW, FEWEST_TASKS, LEAST_SHARE_OF_SLOW = 2.0, 3, 0.05
FEW_BUSY = 0.1
"""A tail is where one of the pool's slots is busy, or this share of them."""
LEAST_SHARE_OF_TAIL, LEAST_COST_S, MOST_NAMED = 0.15, 0.1, 3


def find_slow_workers(places: Places, pool: Pool) -> list[Blame]:
    if pool.slots < 2 or len(pool.tasks) < 2:
        return []
    usual_s, awaited = _usual_task(pool), _awaited(places)
    is_long = (pool.task_s >= SLOW * usual_s) & (usual_s > 0)
    lonely = awaited - pool.busy.above(max(FEW_BUSY * pool.slots, 1))
    tasks, wall_s = pool.tasks, places.recording.wall_s
    alone_s = lonely.within(tasks.start_s, tasks.start_s + tasks.duration_s)
    # A task that had no company at all is a serial part of the job.
    had_company = pool.busy.area(tasks.start_s, tasks.start_s + tasks.duration_s) - tasks.busy_s >= usual_s / 4
    is_tail = ((is_long & had_company) | _is_backlog(pool)) & (alone_s > 0)

    is_slow = _always_slow(pool, is_long)[pool.worker]
    extra_s = float((tasks.busy_s - usual_s * tasks.count)[is_slow].sum())
    tail = _during(pool, is_tail & is_slow) & lonely
    during = _during(pool, is_slow & is_long) & awaited
    cost_s = min(max(extra_s / pool.slots, tail.length_s), during.length_s)
    matters = cost_s >= max(LEAST_SHARE_OF_SLOW * wall_s, LEAST_COST_S)
    if matters and (blame := _slow_worker(places, pool, is_slow, usual_s, during, cost_s)):
        return [blame]
    tail = _during(pool, is_tail) & lonely
    if tail.length_s >= max(LEAST_SHARE_OF_TAIL * wall_s, LEAST_COST_S):
        return [_long_tail(places, pool, alone_s * is_tail, usual_s, tail)]
    return []


def _during(pool: Pool, rows: Bools) -> Intervals:
    return Intervals.union(pool.tasks.start_s[rows], (pool.tasks.start_s + pool.tasks.duration_s)[rows])


def _awaited(places: Places) -> Intervals:
    """All but the time in which the cell is seen to do something else than wait."""
    return recorded_time(places.whole) - handover_of(places).cell.among(~places.is_relay)


def _lower_medians(groups: Ints, values: Floats, weights: Floats) -> Floats:
    """For each group. They are numbered from 0 without gaps."""
    order = np.lexsort((values, groups))
    totals = np.bincount(groups, weights)
    halves = np.cumsum(totals) - totals / 2
    return values[order][np.searchsorted(np.cumsum(weights[order]), halves - 1e-9)]


def _usual_task(pool: Pool) -> Floats:
    """For each row, the time of a task of its name in the usual worker. For a name that occurs once, of any task."""
    tasks = pool.tasks
    pairs, of_pair = np.unique(tasks.label << 32 | pool.worker, return_inverse=True)
    count = tasks.count.clip(1).astype(np.float64)
    of_label = np.unique(pairs >> 32, return_inverse=True)[1]
    usual_s = _lower_medians(of_label, _lower_medians(of_pair, pool.task_s, count), np.ones(len(pairs)))
    is_lone = np.bincount(of_label[of_pair], count) < 2
    any_s = _lower_medians(np.zeros(len(tasks), np.int64), pool.task_s, count)[0]
    return np.where(is_lone, any_s, usual_s)[of_label[of_pair]]


def _always_slow(pool: Pool, is_long: Bools) -> Bools:
    """For each worker, whether it has more long tasks than their share among the others' explains."""
    count = pool.tasks.count
    long, tries = (sum_by(pool.worker, count * each, len(pool.workers)) for each in (is_long, 1))
    is_suspect = (long >= 0.75 * tries) & (tries >= FEWEST_TASKS)
    rate = (long[~is_suspect].sum() + 0.5) / (tries[~is_suspect].sum() + 1)
    found: Bools = is_suspect & (chance_of(long, tries, rate) * len(pool.workers) < CHANCE)
    return found


def _is_backlog(pool: Pool) -> Bools:
    """For each row, whether it is of a worker that goes straight on with several tasks after all others' last."""
    tasks, end_s = pool.tasks, pool.tasks.start_s + pool.tasks.duration_s
    is_last = pool.worker == pool.worker[end_s.argmax()]
    if is_last.all():
        return np.zeros(len(tasks), bool)
    others_end_s = end_s[~is_last].max()
    rows: Bools = is_last & (end_s > others_end_s)
    is_unbroken = tasks.busy_s[rows].sum() >= 0.9 * (end_s.max() - others_end_s)
    return rows if tasks.count[rows].sum() > FEWEST_TASKS and is_unbroken else np.zeros_like(rows)


def _slow_worker(
    places: Places, pool: Pool, rows: Bools, usual_s: Floats, during: Intervals, cost_s: float
) -> Blame | None:
    costs, tasks, size = places.recording.costs, pool.tasks, len(places)
    slow = np.unique(pool.worker[rows])
    is_slow, is_in_pool = (np.isin(places.process_of_lane, each) for each in (pool.numbers[slow], pool.numbers))
    # What the others would have spent on as many tasks.
    due = float((usual_s * tasks.count)[rows].sum() / ((usual_s * tasks.count)[~rows].sum() or 1))
    weights = np.where(is_slow, 1, -due * is_in_pool)[costs.lane]
    extra_s, own_s = places.own(costs.time_s * weights), float(tasks.busy_s[rows].sum())
    lost_s = own_s - float((usual_s * tasks.count)[rows].sum())
    place = int(extra_s.argmax()) if size and extra_s.max() >= lost_s / 4 else NOWHERE
    if place != NOWHERE and not places.sleeps(place):
        cpu_s = places.own((costs.time_s - costs.wait_s) * is_slow[costs.lane])[place]
        # With more workers than cores, some get less of one.
        if places.own(costs.wait_s * weights)[place] > 0.75 * extra_s[place] <= PREEMPTION_RATIO * cpu_s / 2:
            return None
    name = code(places.recording.labels[int(np.bincount(tasks.label[rows], tasks.busy_s[rows]).argmax())].name)
    who = capitalized(name_processes([pool.workers[each] for each in slow.tolist()]))
    verb, its = ("is a straggler", "its") if len(slow) == 1 else ("are stragglers", "their")
    count = int(tasks.count[rows].sum())
    opening = f"{who} {verb}: {its} {count:,} tasks of {name} take {format_ratio(own_s / (own_s - lost_s))} as long"
    opening += f" as the others’, +{format_seconds(lost_s / count)} each"
    return _blame(places, pool.numbers[slow], during, place, opening, cost_s)


def _long_tail(places: Places, pool: Pool, alone_s: Floats, usual_s: Floats, tail: Intervals) -> Blame:
    by_worker_s = sum_by(pool.worker, alone_s, len(pool.workers))
    late = np.flatnonzero(by_worker_s >= by_worker_s.max() / 4)
    if len(late) > 1 and pool.slots * FEW_BUSY < 2:
        who, verb = "One worker at a time", "works on alone"
        who += f" ({name_processes([pool.workers[each] for each in late.tolist()])})" * (len(late) <= MOST_NAMED)
    else:
        who = capitalized(name_processes([pool.workers[each] for each in late.tolist()]))
        verb = "is a straggler: it works on alone" if len(late) == 1 else "are stragglers: they work on alone"
    row, rows = int(alone_s.argmax()), alone_s > 0
    name, ratio = code(places.recording.labels[pool.tasks.label[row]].name), pool.task_s[row] / (usual_s[row] or 1)
    if ratio >= SLOW:
        some = "a task" if rows.sum() == 1 else "tasks"
        why = f"in {some} of {name} {'' if rows.sum() == 1 else 'up to '}{format_ratio(ratio)} as long as most"
    else:
        why = f"with {int(pool.tasks.count[rows].sum()):,} more tasks of {name}"
    samples = places.recording.samples
    samples = samples.take(np.isin(places.process_of_lane, pool.numbers[late])[samples.lane])
    seen_s = tail.within(*bounds(samples))
    if not seen_s.any():
        costs = places.recording.costs
        by_place_s = np.append(
            0, places.own(costs.time_s * np.isin(places.process_of_lane, pool.numbers[late])[costs.lane])
        )
    else:
        by_place_s = sum_by(places.paths.nearest[samples.node] + 1, seen_s, len(places) + 1)
    opening = f"{who} {verb} for {format_seconds(tail.length_s)}, {why}"
    return _blame(places, pool.numbers[late], tail, int(by_place_s.argmax()) - 1, opening, tail.length_s)


def _blame(places: Places, processes: Ints, during: Intervals, place: int, opening: str, cost_s: float) -> Blame:
    """Work without lines is blamed on the cell's line that waits for it."""
    recording, steps = places.recording, places.recording.steps
    if place != NOWHERE:
        where = f", at {places.name(place)}"
    else:
        cell, samples = handover_of(places).cell, recording.samples
        waited_s = sum_by(cell.place + 1, during.within(cell.start_s, cell.end_s), len(places) + 1)
        place = int(waited_s.argmax()) - 1
        is_theirs = np.isin(places.process_of_lane, processes)[samples.lane] & during.holds(samples.time_s)
        calls = library_work(places, samples.take(is_theirs & (places.paths.nearest[samples.node] < 0)))
        where = "".join(calls.partition(", mostly")[1:])
        where += f", under {places.name(place, briefly=True)}" if place != NOWHERE else ""
    by_step_s = during.within(steps.start_s, steps.start_s + steps.duration_s)
    is_held = by_step_s > 0.1 * (by_step_s**2).sum() / (by_step_s.sum() or 1)
    held = steps.take(is_held & (by_step_s.sum() >= during.length_s / 2))
    numbers, when = numbers_in(held), f", in {name_rows(held)}" * (0 < len(held) < len(steps))
    text = f"{opening}{where}{when}, which costs {format_share(min(cost_s / recording.wall_s, 1))} of the time."
    finding = finding_at("straggler", numbers, places, place, cost_s, text)
    return Blame(finding, place, {place: cost_s} if place != NOWHERE else {}, float(by_step_s.max(initial=0)))
