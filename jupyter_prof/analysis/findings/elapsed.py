"""Shares of the wall time. Measured times add up over threads and tasks, and count a wait beside its cause."""

import numpy as np

from jupyter_prof.analysis.findings.places import Places
from jupyter_prof.analysis.recorded import positions
from jupyter_prof.analysis.totals import sum_by
from jupyter_prof.model.columns import Bools, Floats, Ints


def elapsed(places: Places) -> Floats:
    """For each place. What the cell spends waiting for threads and tasks goes to their lines."""
    time_s, cpu_s, wall_s = places.time_s, places.time_s - places.wait_s, places.recording.wall_s
    relay_s, costs = places.wait_s * places.is_relay, places.recording.costs
    if not places.are_lines:
        # In a trace, several threads or processes often run the same function side by side.
        time_s = np.where(places.is_elsewhere, time_s, places.own(costs.time_s * (costs.lane == 0)))
    if not places.is_concurrent.any():
        return time_s.clip(max=wall_s)
    waits_for_others = places.is_relay & ~places.is_elsewhere
    waited_s, lanes, looks_on = _waited(places), count_lanes(places), _looks_on(places)
    helps_s = np.where(_only_queues(places), cpu_s, time_s) * (places.is_concurrent & ~places.is_relay & ~looks_on)
    handed_s = min(waited_s, float(helps_s.sum()))
    helper_s = np.maximum(helps_s * (handed_s / (float(helps_s.sum()) or 1)), cpu_s / lanes)
    kept_s = (waited_s - handed_s) * relay_s * waits_for_others / (float(relay_s[waits_for_others].sum()) or 1)
    elapsed_s: Floats = np.select([places.is_relay, places.is_concurrent], [cpu_s + kept_s, helper_s], time_s)
    return elapsed_s.clip(max=wall_s)


def elapsed_by_cost(places: Places) -> Floats:
    """For each row of the costs, so that a step's rows add up to no more than its duration."""
    recording, costs, steps = places.recording, places.recording.costs, places.recording.steps
    if not places.is_concurrent.any():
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
    for claim in range(4):
        asked_s = (costs.time_s - costs.wait_s) * (claim_of_work == claim) + costs.wait_s * (claim_of_wait == claim)
        total_s = sum_by(step, asked_s, len(left_s))
        given_s = np.minimum(total_s, left_s)
        elapsed_s += asked_s * np.divide(given_s, total_s, out=np.zeros(len(left_s)), where=total_s > 0)[step]
        left_s -= given_s
    return elapsed_s


def _only_queues(places: Places) -> Bools:
    """Where threads hand over the GIL, a line that does next to no work holds the time of other threads' lines."""
    return places.waits_for_turn & (places.wait_s > 0.9 * places.time_s)


def _waited(places: Places) -> float:
    """How long the cell waited for threads and tasks."""
    relay_s = places.wait_s * places.is_relay
    own_work_s = float((places.time_s - relay_s)[~places.is_concurrent].sum())
    return min(float(relay_s.sum()), max(places.recording.wall_s - own_work_s, 0))


def count_lanes(places: Places) -> Ints:
    pairs = np.unique(places.recording.costs.lane * (len(places) + 1) + places.of_cost + 1)
    return np.maximum(np.bincount(pairs % (len(places) + 1), minlength=len(places) + 1)[1:], 1)


def _looks_on(places: Places) -> Bools:
    """A thread that waits through the whole run, also while the cell works, holds nothing up."""
    wall_s = places.recording.wall_s
    return (places.wait_s > 0.9 * wall_s * count_lanes(places)) & (_waited(places) < 0.8 * wall_s) & places.is_elsewhere
