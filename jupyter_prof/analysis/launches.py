"""Which spans are a device's work, and when each span was caused."""

import numpy as np

from jupyter_prof.model.columns import Bools, Floats, Ints
from jupyter_prof.model.recording import DEVICE_KINDS, OUTSIDE, Recording, Spans, Steps, Watches

ROUNDING_S = 1e-9


def is_device_work(recording: Recording) -> Bools:
    """For each span."""
    is_device = np.array([lane.kind == "device" for lane in recording.lanes], bool)
    if not is_device.any():
        return np.zeros(len(recording.spans), bool)
    is_work = np.array([label.kind in DEVICE_KINDS for label in recording.labels], bool)
    found: Bools = is_device[recording.spans.lane] & is_work[recording.spans.label]
    return found


def cause_times(spans: Spans) -> Floats:
    """The launch where there is one, and otherwise the start."""
    return np.where(np.isnan(spans.launch_s), spans.start_s, spans.launch_s)


def steps_begun_at(steps: Steps, time_s: Floats) -> Ints:
    """The number of the step that each time lies in. A step holds its start, and not its end."""
    row = np.searchsorted(steps.start_s, time_s + ROUNDING_S, "right") - 1
    is_within = time_s + ROUNDING_S < np.append(steps.start_s + steps.duration_s, -np.inf)[row]
    return np.where(is_within, np.append(steps.number, OUTSIDE)[row], OUTSIDE)


def watches_of(recording: Recording) -> Watches:
    """Where the recording does not say, each lane with a device's work was watched throughout."""
    if len(recording.watches):
        return recording.watches
    lanes = np.flatnonzero(np.bincount(recording.spans.lane[is_device_work(recording)]))
    return Watches(lanes, np.full(len(lanes), recording.start_s), np.full(len(lanes), recording.wall_s))
