"""A pool whose workers had nothing to do, and why."""

import numpy as np

from jupyter_prof.analysis.findings.blame import Blame, finding_at
from jupyter_prof.analysis.findings.handover import handover_of
from jupyter_prof.analysis.findings.places import NOWHERE, Places
from jupyter_prof.analysis.findings.pools import Pool
from jupyter_prof.analysis.findings.process_names import at_once, count_processes
from jupyter_prof.analysis.intervals import Intervals
from jupyter_prof.analysis.steps.buckets import numbers_in
from jupyter_prof.analysis.steps.pauses import recorded_time
from jupyter_prof.analysis.totals import sum_by
from jupyter_prof.analysis.units import format_count, format_seconds, format_share
from jupyter_prof.analysis.wording import capitalized
from jupyter_prof.model.columns import Floats

IDLE, LEAST_SHARE, LEAST_COST_S = 0.45, 0.25, 0.1
"""Of the workers' time, and of the run's."""
SHORT_TASK_S, MUCH = 2e-3, 0.4


def find_idle_pool(places: Places, pool: Pool, others: list[Pool], straggling_s: float) -> list[Blame]:
    """It is no news while other pools work, and as far as a straggler explains it."""
    recording, cell = places.recording, handover_of(places).cell
    # Workers that the cell waits for before their first task are importing what it needs.
    starting = Intervals.between(recording.start_s, float(pool.tasks.start_s.min())) - cell.among(~places.is_relay)
    during = recorded_time(places.whole) - starting
    for other in others:
        during -= other.at_work - pool.at_work
    idle_s = float(pool.idle_s(during.start_s, during.end_s).sum())
    share = 1 - pool.busy_share(during)
    cost_s = idle_s - straggling_s
    if cost_s < max(LEAST_SHARE * recording.wall_s, LEAST_COST_S) or share * cost_s / idle_s < IDLE:
        return []
    lengths_s = cell.end_s - cell.start_s
    counted = np.divide(during.within(cell.start_s, cell.end_s), lengths_s, out=0 * lengths_s, where=lengths_s > 0)
    by_sample_s = pool.idle_s(cell.start_s, cell.end_s) * counted
    by_place_s = sum_by(cell.place + 1, by_sample_s, len(places) + 1)[1:]
    if not len(by_sample_s):
        costs = recording.costs
        by_place_s = places.own(costs.time_s * (costs.lane == 0))
        by_place_s = np.where(places.is_relay, by_place_s * 1e-9, by_place_s.clip(max=idle_s))
    serial_s, waiting_s = by_place_s * ~places.is_relay, by_place_s * places.is_relay
    is_one = at_once(pool.workers) == 1 == len(pool.workers)
    who = capitalized(count_processes(pool.workers))
    opening = f"{who} {'is' if is_one else 'are'} idle for {format_share(share)} of {'its' if is_one else 'their'} time"
    if serial_s.sum() >= idle_s / 2:
        place = int(serial_s.argmax())
        extent = "" if serial_s[place] >= 0.9 * idle_s else "mostly " if serial_s[place] >= idle_s / 2 else "partly "
        text = f"{opening}, {extent}while the cell runs {places.name(place)} ({format_seconds(serial_s[place])})."
    else:
        place = int(waiting_s.argmax()) if waiting_s.any() else NOWHERE
        under = f" under {places.name(place, briefly=True)}" if place != NOWHERE else ""
        text = f"{opening}{under}{_reason(pool, during, idle_s)}."
    return [Blame(finding_at("idle_pool", _steps(places, pool), places, place, cost_s, text), place, {})]


def _reason(pool: Pool, during: Intervals, idle_s: float) -> str:
    tasks, count = pool.tasks, int(pool.tasks.count.sum())
    task_s, at_work = float(tasks.busy_s.sum()) / count, pool.at_work & during
    if count < pool.slots:
        return (
            f": there {'is' if count == 1 else 'are'} only {format_count(count, 'task')} for {pool.slots:,} at a time"
        )
    if task_s < SHORT_TASK_S:
        return f": a task takes {format_seconds(task_s)}, less than handing it over, so larger ones would help"
    if pool.idle_s(at_work.start_s, at_work.end_s).sum() >= MUCH * idle_s:
        at_a_time = tasks.busy_s.sum() / pool.at_work.length_s
        return f": too few tasks are ready at a time, {at_a_time:.1f} on average where {pool.slots:,} could run"
    return ": the time between tasks goes to handing them and their results over"


def _steps(places: Places, pool: Pool) -> list[int]:
    steps = places.recording.steps
    idle_s: Floats = pool.idle_s(steps.start_s, steps.start_s + steps.duration_s)
    return numbers_in(steps.take(idle_s > LEAST_SHARE * steps.duration_s))
