"""Cuts the history of the bytes held into the recording's steps, which are known only after the run."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from jupyter_prof.analysis.counters import steps_at
from jupyter_prof.analysis.units import format_seconds
from jupyter_prof.backends.memory.measured import Measured, Site
from jupyter_prof.contract.context import Context
from jupyter_prof.model.columns import Bools, Floats, Ints, Table
from jupyter_prof.model.recording import OUTSIDE, LineMemory, Pauses, Recording, Source, StepMemory, Steps

TRACK_STRETCHES = 700


@dataclass(frozen=True, eq=False)
class Changes(Table):
    """In order of time."""

    time_s: Floats
    track: Ints
    """Odd for the GPU."""
    size: Ints
    """Negative for a release."""

    def by_track(self) -> Iterator[tuple[int, "Changes"]]:
        for rows in _groups(self.track):
            yield int(self.track[rows[0]]), self.take(rows)


def report(measured: Measured, context: Context) -> None:
    recording = context.recording
    if recording is None:
        return
    whole = _changes(measured.whole, context.origin)
    sources, line_memory = _line_memory(measured, recording, context)
    step_memory = _step_memory(whole, recording.steps)
    context.recording = replace(recording, sources=sources, line_memory=line_memory, step_memory=step_memory)
    _add_tracks(whole, recording.wall_s, context)
    if len(recording.steps) and measured.resolution_s > np.median(recording.steps.duration_s) / 2:
        context.note(
            f"Memory is known only to within {format_seconds(measured.resolution_s)}, "
            "so a step's growth and peak can have fallen to one of its neighbours."
        )


def _groups(keys: Ints) -> list[Ints]:
    """The positions of each key, in their order."""
    order = np.argsort(keys, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(keys[order])) + 1) if len(keys) else []


def _changes(points: bytes, origin: float) -> Changes:
    time_ns, track, level = np.frombuffer(points, np.int64).reshape(-1, 3).T
    size = np.zeros(len(level), np.int64)
    for rows in _groups(track):
        size[rows] = np.diff(level[rows], prepend=0)
    return Changes(time_ns / 1e9 - origin, track, size).take(size != 0)


def _in_steps(changes: Changes, steps: Steps) -> tuple[Ints, Ints, Ints, Ints]:
    """For each step with a change of one track: its number, its growth, the most held, and what its start held."""
    step, after = steps_at(steps, changes.time_s), np.cumsum(changes.size)
    before, order = after - changes.size, np.argsort(step, kind="stable")
    numbers, starts = np.unique(step[order], return_index=True)
    # What a step left behind is no peak of the time outside the steps.
    highest = np.where(step == OUTSIDE, after * (changes.size > 0), np.maximum(before, after))
    growth, most = np.add.reduceat(changes.size[order], starts), np.maximum.reduceat(highest[order], starts)
    return numbers, growth, most, before[order[starts]]


def _step_memory(whole: Changes, steps: Steps) -> StepMemory:
    """Each step has a row for the processor, and one for the GPU if the run used that."""
    tables = []
    for on_gpu in sorted({0, *np.unique(whole.track).tolist()}):
        numbers, growth, most, at_start = _in_steps(whole.take(whole.track == on_gpu), steps)
        inside, size = numbers != OUTSIDE, len(steps)
        table = StepMemory(steps.number, np.full(size, bool(on_gpu)), *np.zeros((2, size), np.int64))
        rows = np.searchsorted(steps.number, numbers[inside])
        table.growth_bytes[rows], table.peak_bytes[rows] = growth[inside], (most - at_start)[inside]
        tables.append(table)
    return StepMemory.concat(tables)


def _line_memory(measured: Measured, recording: Recording, context: Context) -> tuple[tuple[Source, ...], LineMemory]:
    """Also the sources, with those that the engine has not met."""
    sources = list(recording.sources)
    changes = _changes(measured.lines, context.origin)
    places = np.array([_place(site, measured.sites, sources, context) for site in measured.sites], np.int64)
    changes = replace(changes, track=2 * places[changes.track // 2] + changes.track % 2)
    tables = [LineMemory.from_rows()]
    for track, own in changes.take(changes.track >= 0).by_track():
        numbers, growth, most, _ = _in_steps(_without_pauses(own, recording.pauses), recording.steps)
        key = (*divmod(track // 2, 1 << 32), bool(track % 2))
        source, line, on_gpu = (np.full(len(numbers), each) for each in key)
        tables.append(LineMemory(numbers, source, line, on_gpu, growth, most))
    return tuple(sources), LineMemory.concat(tables)


def _place(site: Site, sites: list[Site], sources: list[Source], context: Context) -> int:
    """Its source and shown line in one number, or -1. Adds to the sources."""
    if not site.file:
        return -1
    text = context.target.find_source(site.file, site.function, site.first_line)
    # The statement of `%time` has no source of its own.
    if not text.shown and site.stand_in:
        return _place(sites[site.stand_in], sites, sources, context)
    number = next((number for number, each in enumerate(sources) if each.file == text.label), len(sources))
    if number == len(sources):
        sources.append(Source(text.label, text.shown))
    elif not sources[number].text:
        sources[number] = Source(text.label, text.shown)
    return number << 32 | text.shown_line(site.line)


def _are_paused(pauses: Pauses, time_s: Floats) -> Bools:
    latest = np.searchsorted(pauses.start_s, time_s, "right") - 1
    return (latest >= 0) & (time_s < (pauses.start_s + pauses.duration_s)[latest])


def _without_pauses(changes: Changes, pauses: Pauses) -> Changes:
    """For one line. A release comes first out of what was allocated in the same state, paused or not."""
    if not len(pauses):
        return changes
    sizes, shown, hidden = [], 0, 0
    for size, is_paused in zip(changes.size.tolist(), _are_paused(pauses, changes.time_s).tolist(), strict=True):
        change = min(hidden + size, 0) if is_paused else max(size, -shown)
        shown, hidden = shown + change, hidden + size - change
        sizes.append(change)
    visible = replace(changes, size=np.array(sizes, np.int64))
    return visible.take(visible.size != 0)


def _add_tracks(whole: Changes, wall_s: float, context: Context) -> None:
    """Each stretch of time gives its lowest reading, its highest and its last."""
    for on_gpu, own in whole.by_track():
        time_s, held = own.time_s.clip(0, wall_s), np.cumsum(own.size)
        stretches = _groups((time_s * TRACK_STRETCHES / (wall_s or 1)).astype(np.int64))
        kept = np.unique([(rows[held[rows].argmin()], rows[held[rows].argmax()], rows[-1]) for rows in stretches])
        name, device = ("Held GPU memory", "gpu") if on_gpu else ("Held memory", "cpu")
        for at_s, size in [(0.0, 0), *zip(time_s[kept], held[kept], strict=True), (wall_s, held[-1])]:
            context.add_reading(name, "B", context.origin + at_s, size, device=device)
