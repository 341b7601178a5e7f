"""Shares of the wall time. Measured times add up over threads and tasks, and count a wait beside its cause."""

import numpy as np

from jupyter_prof.analysis.findings.places import Places
from jupyter_prof.model.columns import Floats


def elapsed(places: Places) -> Floats:
    """For each place. What the cell spends waiting for threads and tasks goes to their lines."""
    recording, costs = places.recording, places.recording.costs
    time_s, cpu_s, wall_s = places.time_s, places.time_s - places.wait_s, recording.wall_s
    relay_s = places.wait_s * places.is_relay
    if not places.is_concurrent.any():
        return time_s.clip(max=wall_s)
    waits_for_others = places.is_relay & ~places.is_elsewhere
    own_work_s = float(np.where(places.is_relay, cpu_s, time_s)[~places.is_concurrent].sum())
    waited_s = min(float(relay_s.sum()), max(wall_s - own_work_s, 0))
    pairs = np.unique(costs.lane * (len(places) + 1) + places.of_cost + 1)
    lanes = np.maximum(np.bincount(pairs % (len(places) + 1), minlength=len(places) + 1)[1:], 1)
    # A thread that waits through the whole run, also while the cell works, holds nothing up.
    looks_on = (places.wait_s > 0.9 * wall_s * lanes) & (waited_s < 0.8 * wall_s) & places.is_elsewhere
    helps_s = time_s * (places.is_concurrent & ~places.is_relay & ~looks_on)
    handed_s = min(waited_s, float(helps_s.sum()))
    helper_s = np.maximum(helps_s * (handed_s / (float(helps_s.sum()) or 1)), cpu_s / lanes)
    kept_s = (waited_s - handed_s) * relay_s * waits_for_others / (float(relay_s[waits_for_others].sum()) or 1)
    elapsed_s = np.select([places.is_relay, places.is_concurrent], [cpu_s + kept_s, helper_s], time_s)
    return elapsed_s.clip(max=wall_s)
