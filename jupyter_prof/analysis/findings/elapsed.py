"""Shares of the wall time. Measured times add up over threads and tasks, and count a wait beside its cause."""

import numpy as np

from jupyter_prof.analysis.findings.handover import handover_of, to_wall_in_steps
from jupyter_prof.analysis.findings.places import Places
from jupyter_prof.analysis.keys import distinct
from jupyter_prof.analysis.steps.recorded import positions
from jupyter_prof.analysis.totals import sum_by
from jupyter_prof.model.columns import Bools, Floats, Ints


def elapsed(places: Places) -> Floats:
    """For each place. What the cell spends waiting for threads, tasks and processes goes to their lines."""
    time_s, cpu_s, wall_s = places.time_s, places.time_s - places.wait_s, places.recording.wall_s
    relay_s, costs = _relayed(places), places.recording.costs
    is_concurrent, remote_s = places.is_concurrent, np.zeros(len(places))
    if places.is_remote.any():
        # A thread takes the GIL from the cell. Another process costs it only the time that it waits.
        is_remote = places.is_remote[costs.lane]
        remote_s = places.own(costs.time_s * is_remote)
        time_s, cpu_s = (time_s - remote_s).clip(0), places.own((costs.time_s - costs.wait_s) * ~is_remote)
        remote_s *= handover_of(places).to_wall
        is_concurrent = is_concurrent & ~(
            places.is_elsewhere & (places.own(costs.time_s * (costs.lane == 0)) > time_s / 2)
        )
    if not places.are_lines:
        # In a trace, several threads or processes often run the same function side by side.
        time_s = np.where(places.is_elsewhere, time_s, places.own(costs.time_s * (costs.lane == 0)))
    if not (is_concurrent.any() or remote_s.any()):
        return time_s.clip(max=wall_s)
    waits_for_others = places.is_relay & ~places.is_elsewhere
    waited_s, lanes, helps = _waited(places), count_lanes(places), ~places.is_relay & ~_looks_on(places)
    helps_s, remote_s = np.where(_only_queues(places), cpu_s, time_s) * (is_concurrent & helps), remote_s * helps
    offered_s = float(helps_s.sum() + remote_s.sum())
    handed_s = min(waited_s, offered_s)
    helper_s = np.maximum(helps_s * (handed_s / (offered_s or 1)), cpu_s / lanes)
    kept_s = (waited_s - handed_s) * relay_s * waits_for_others / (float(relay_s[waits_for_others].sum()) or 1)
    kept_s += (places.wait_s - relay_s) * waits_for_others
    elapsed_s: Floats = np.select([places.is_relay, is_concurrent], [cpu_s + kept_s, helper_s], time_s)
    return (elapsed_s + remote_s * (handed_s / (offered_s or 1))).clip(max=wall_s)


def elapsed_by_cost(places: Places) -> Floats:
    """For each row of the whole recording's costs, so that a step's rows add up to no more than its duration."""
    if isinstance(places.rows, slice):
        return _elapsed_by_cost(places)
    costs, elapsed_s = places.whole.costs, np.zeros(len(places.whole.costs))
    elapsed_s[places.rows] = _elapsed_by_cost(places) * (costs.step[places.rows] == places.recording.costs.step)
    return elapsed_s


def _elapsed_by_cost(places: Places) -> Floats:
    recording, costs, steps = places.recording, places.recording.costs, places.recording.steps
    if not (places.is_concurrent.any() or places.is_remote.any()):
        return costs.time_s
    relays, concurrent, elsewhere, held_up = (
        np.append(each, False)[places.of_cost]
        for each in (
            places.is_relay,
            places.is_concurrent,
            places.is_elsewhere,
            _only_queues(places) | _looks_on(places),
        )
    )
    # Each claim gets what those before it left: the cell's own work, its helpers, its wait for them, and the rest.
    claim_of_work = elsewhere.astype(np.int64)
    claim_of_wait = np.select([relays & ~elsewhere, relays | (concurrent & held_up), concurrent], [2, 3, 1], 0)
    step, elapsed_s = positions(steps, costs.step), np.zeros(len(costs))
    left_s = np.append(steps.duration_s, max(recording.wall_s - steps.duration_s.sum(), 0))
    work_s, wait_s = costs.time_s - costs.wait_s, costs.wait_s
    if places.is_remote.any():
        # A line can run in the cell and in its workers too. And the wait for work without lines is the cell's own.
        is_remote, is_own = places.is_remote[costs.lane], elsewhere & ~relays & (costs.lane == 0)
        claim_of_work[is_own] = claim_of_wait[is_own] = 0
        claim_of_work[is_remote], claim_of_wait[is_remote] = 1, np.where(relays | held_up, 3, 1)[is_remote]
        kept_s = wait_s * (claim_of_wait == 2) * np.append(handover_of(places).in_libraries, 0)[places.of_cost]
        to_wall = to_wall_in_steps(places)
        work_s, wait_s = (work_s + kept_s) * to_wall, (wait_s - kept_s) * to_wall
    for claim in range(4):
        asked_s = work_s * (claim_of_work == claim) + wait_s * (claim_of_wait == claim)
        total_s = sum_by(step, asked_s, len(left_s))
        given_s = np.minimum(total_s, left_s)
        elapsed_s += asked_s * np.divide(given_s, total_s, out=np.zeros(len(left_s)), where=total_s > 0)[step]
        left_s -= given_s
    return elapsed_s


def _only_queues(places: Places) -> Bools:
    """Where threads hand over the GIL, a line that does next to no work holds the time of other threads' lines."""
    return places.waits_for_turn & (places.wait_s > 0.9 * places.time_s)


def _relayed(places: Places) -> Floats:
    """For each place, the part of its wait that other lines may answer for."""
    relay_s = places.wait_s * places.is_relay
    return relay_s * (1 - handover_of(places).kept) if places.is_remote.any() else relay_s


def _waited(places: Places) -> float:
    """How long the cell waited for the lines of threads, tasks and processes."""
    relay_s = _relayed(places)
    own_s, costs = places.time_s - relay_s, places.recording.costs
    if places.is_remote.any():
        own_s -= places.own(costs.time_s * places.is_remote[costs.lane])
    own_work_s = float(own_s[~places.is_concurrent].sum())
    return min(float(relay_s.sum()), max(places.recording.wall_s - own_work_s, 0))


def count_lanes(places: Places) -> Ints:
    pairs = distinct(places.recording.costs.lane * (len(places) + 1) + places.of_cost + 1)
    return np.maximum(np.bincount(pairs % (len(places) + 1), minlength=len(places) + 1)[1:], 1)


def _looks_on(places: Places) -> Bools:
    """A thread that waits through the whole run, also while the cell works, holds nothing up."""
    wall_s = places.recording.wall_s
    return (places.wait_s > 0.9 * wall_s * count_lanes(places)) & (_waited(places) < 0.8 * wall_s) & places.is_elsewhere
