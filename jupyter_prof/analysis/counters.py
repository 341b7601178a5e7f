"""Counters and tracked numbers, step by step."""

from collections import defaultdict
from dataclasses import dataclass, replace

import numpy as np

from jupyter_prof.analysis.detail import extremes
from jupyter_prof.model.columns import Floats, Ints
from jupyter_prof.model.recording import OUTSIDE, Counter, Entry, Readings, Recording, Steps

ENERGY_UNIT = "J"


@dataclass(frozen=True)
class Series:
    """Values against seconds or step numbers, in order."""

    name: str
    unit: str
    at: Floats | Ints
    values: Floats
    is_level: bool = True
    """Each value follows on from the last, as a loss does. A step's energy or peak stands alone."""

    def heights(self) -> Floats:
        """Each finite value, from 0 to 1. What has a unit is drawn from zero, so that a level stays level."""
        values = self.values[np.isfinite(self.values)] / 2
        if not len(values):
            return values
        low, high = (min(values.min(), 0), max(values.max(), 0)) if self.unit else (values.min(), values.max())
        heights: Floats = (values - low) / (high - low or 1)
        return heights

    def reduced(self, most: int) -> "Series":
        kept = extremes(self.values, most)
        return replace(self, at=self.at[kept], values=self.values[kept])


def _readings_by_counter(recording: Recording) -> list[tuple[Counter, Readings]]:
    """Those that have a finite reading."""
    readings = recording.readings.take(np.isfinite(recording.readings.value) & np.isfinite(recording.readings.time_s))
    readings = readings.take(np.argsort(readings.counter, kind="stable"))
    edges = np.searchsorted(readings.counter, np.arange(len(recording.counters) + 1)).tolist()
    return [
        (counter, readings.take(slice(start, end)))
        for counter, start, end in zip(recording.counters, edges, edges[1:], strict=False)
        if end > start
    ]


def counter_tracks(recording: Recording) -> list[Series]:
    """The counters as they are drawn: each value holds until the next, and a total becomes its rate."""
    found, tracks = _readings_by_counter(recording), []
    devices = defaultdict(set)
    for counter, _ in found:
        devices[counter.name].add(counter.device)
    with_power = {counter.device for counter, _ in found if counter.unit == "W"}
    for counter, own in found:
        name = f"{counter.device} {counter.name}".strip() if len(devices[counter.name]) > 1 else counter.name
        is_energy = counter.unit == ENERGY_UNIT
        own = own.take(np.diff(own.time_s, append=np.inf) > 0)
        if not counter.is_total:
            tracks.append(Series(name, counter.unit, own.time_s, own.value))
        elif len(own) > 1 and not (is_energy and counter.device in with_power):
            rates = np.diff(own.value) / np.diff(own.time_s)
            name, unit = (name.replace("energy", "power"), "W") if is_energy else (name, f"{counter.unit}/s")
            tracks.append(Series(name, unit, own.time_s, np.append(rates, rates[-1])))
    return tracks


def mean_over_time(track: Series, start_s: float, end_s: float) -> float:
    held_s = np.diff(np.append(track.at, np.inf).clip(start_s, end_s))
    return float(np.average(track.values, weights=held_s) if held_s.sum() > 0 else track.values.mean())


def steps_at(steps: Steps, time_s: Floats) -> Ints:
    """The number of the step that each time lies in."""
    if not len(steps):
        return np.full(len(time_s), OUTSIDE)
    row = (np.searchsorted(steps.start_s, time_s, "right") - 1).clip(0)
    is_inside = (time_s >= steps.start_s[row]) & (time_s <= steps.start_s[row] + steps.duration_s[row])
    return np.where(is_inside, steps.number[row], OUTSIDE)


def _energy_between(recording: Recording, start_s: Floats, end_s: Floats) -> Floats | None:
    parts = [
        np.interp(end_s, own.time_s, own.value) - np.interp(start_s, own.time_s, own.value)
        for counter, own in _readings_by_counter(recording)
        if counter.is_total and counter.unit == ENERGY_UNIT and len(own) > 1
    ]
    return np.sum(parts, axis=0) if parts else None


def energy_by_step(recording: Recording) -> Floats | None:
    """In joules, over all devices. Between two readings a device is taken to draw evenly."""
    steps = recording.steps
    return _energy_between(recording, steps.start_s, steps.start_s + steps.duration_s)


def total_energy(recording: Recording) -> float | None:
    start_s = np.array([recording.start_s])
    joules = _energy_between(recording, start_s, start_s + recording.wall_s)
    return None if joules is None else float(joules[0])


def is_number(value: object) -> bool:
    """One that a float can hold, and no bool."""
    return type(value) is float or (type(value) is int and value.bit_length() < 1000)


def tracked_by_step(recording: Recording) -> dict[tuple[str, str], tuple[Ints, Floats]]:
    """For each category and name that has a number in several steps: those steps, and the mean in each."""
    found: dict[tuple[str, str], list[tuple[float, float]]] = defaultdict(list)
    for entry in recording.entries:
        if is_number(entry.value):
            found[entry.category, entry.name].append((entry.time_s, entry.value))
    series = {}
    for key, rows in found.items():
        time_s, values = np.array(rows, np.float64).T
        step = steps_at(recording.steps, time_s)
        numbers, groups = np.unique(step[step != OUTSIDE], return_inverse=True)
        if len(numbers) > 1:
            series[key] = numbers, np.bincount(groups, values[step != OUTSIDE]) / np.bincount(groups)
    return series


def step_series(recording: Recording) -> list[Series]:
    """All that is drawn against the steps: memory, tracked numbers and energy."""
    series = []
    for on_gpu, place in ((False, "memory"), (True, "GPU memory")):
        memory = recording.step_memory
        memory = memory.take((memory.on_gpu == on_gpu) & (memory.step != OUTSIDE))
        memory = memory.take(np.argsort(memory.step, kind="stable"))
        if len(memory) > 1 and (memory.growth_bytes.any() or memory.peak_bytes.any()):
            series.append(Series(f"{place} grown", "B", memory.step, np.cumsum(memory.growth_bytes, dtype=np.float64)))
            peaks = memory.peak_bytes.astype(np.float64)
            series.append(Series(f"{place} peak in step", "B", memory.step, peaks, is_level=False))
    tracked = tracked_by_step(recording)
    is_plain = len({name for _, name in tracked}) == len(tracked)
    for (category, name), (numbers, values) in tracked.items():
        if (values != values[0]).any():
            series.append(Series(name if is_plain else f"{category} {name}", "", numbers, values))
    if len(recording.steps) > 1 and (joules := energy_by_step(recording)) is not None:
        series.append(
            Series("energy", ENERGY_UNIT, recording.steps.number, recording.steps.per_step(joules), is_level=False)
        )
    return series


def latest_entries(recording: Recording) -> list[tuple[Entry, int]]:
    """The last entry of each category and name, and how many there were."""
    latest: dict[tuple[str, str], tuple[Entry, int]] = {}
    for entry in recording.entries:
        key = entry.category, entry.name
        latest[key] = entry, latest[key][1] + 1 if key in latest else 1
    return list(latest.values())
