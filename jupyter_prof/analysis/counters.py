"""Counters and tracked numbers, step by step."""

from collections import defaultdict

import numpy as np

from jupyter_prof.model.columns import Floats, Ints
from jupyter_prof.model.recording import OUTSIDE, Recording, Steps

ENERGY_UNIT = "J"


def steps_at(steps: Steps, time_s: Floats) -> Ints:
    """The number of the step that each time lies in."""
    if not len(steps):
        return np.full(len(time_s), OUTSIDE)
    row = (np.searchsorted(steps.start_s, time_s, "right") - 1).clip(0)
    is_inside = (time_s >= steps.start_s[row]) & (time_s <= steps.start_s[row] + steps.duration_s[row])
    return np.where(is_inside, steps.number[row], OUTSIDE)


def energy_by_step(recording: Recording) -> Floats | None:
    """In joules, over all devices. Between two readings a device is taken to draw evenly."""
    steps, readings, parts = recording.steps, recording.readings, []
    for index, counter in enumerate(recording.counters):
        own = readings.take(readings.counter == index)
        if counter.is_total and counter.unit == ENERGY_UNIT and len(own) > 1:
            ends = (
                np.interp(each, own.time_s, own.value) for each in (steps.start_s + steps.duration_s, steps.start_s)
            )
            parts.append(np.subtract(*ends))
    return np.sum(parts, axis=0) if parts else None


def tracked_by_step(recording: Recording) -> dict[tuple[str, str], tuple[Ints, Floats]]:
    """For each category and name that has a number in several steps: those steps, and the mean in each."""
    found: dict[tuple[str, str], list[tuple[float, float]]] = defaultdict(list)
    for entry in recording.entries:
        if type(entry.value) is float or (type(entry.value) is int and entry.value.bit_length() < 1000):
            found[entry.category, entry.name].append((entry.time_s, entry.value))
    series = {}
    for key, rows in found.items():
        time_s, values = np.array(rows, np.float64).T
        step = steps_at(recording.steps, time_s)
        numbers, groups = np.unique(step[step != OUTSIDE], return_inverse=True)
        if len(numbers) > 1:
            series[key] = numbers, np.bincount(groups, values[step != OUTSIDE]) / np.bincount(groups)
    return series
