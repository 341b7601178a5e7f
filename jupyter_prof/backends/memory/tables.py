"""Cuts the history of the bytes held into the recording's steps, which are known only after the run."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from jupyter_prof.analysis.counters import steps_at
from jupyter_prof.analysis.reshaping.gaps import outside
from jupyter_prof.analysis.steps.pauses import is_paused_at
from jupyter_prof.analysis.units import format_seconds
from jupyter_prof.backends.memory.measured import Measured, Site
from jupyter_prof.contract.context import Context
from jupyter_prof.contract.engine import Part
from jupyter_prof.contract.reported import Reading, Reports
from jupyter_prof.contract.sources import FindSource
from jupyter_prof.model.columns import Floats, Ints, Table
from jupyter_prof.model.recording import OUTSIDE, LineMemory, Pauses, Recording, Source, StepMemory, Steps

TRACK_STRETCHES, PART_STRETCHES = 700, 4
JUST_INSIDE_S = 1e-8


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


@dataclass
class Held:
    """The bytes that the parts so far have accounted for."""

    whole: dict[int, int] = field(default_factory=dict)
    sites: dict[int, int] = field(default_factory=dict)
    """Both by track."""
    lines: dict[tuple[str, int, int], tuple[int, int]] = field(default_factory=dict)
    """By file, line and device: what was allocated outside pauses, and in them."""


class Window(NamedTuple):
    origin: float
    start_s: float = -math.inf
    end_s: float = math.inf


def report(measured: Measured, context: Context) -> None:
    recording, window, held = context.recording, Window(context.origin), Held()
    if recording is None:
        return
    whole = _changes(measured.whole, window, held.whole)
    context.recording = _with_tables(recording, measured, whole, window, held, context.target.find_source)
    gaps = context.engine.gaps or Pauses.from_rows()
    for reading in _readings(whole, {}, recording, context.origin, gaps, TRACK_STRETCHES):
        context.reported.readings.add(tuple(reading))
    if len(recording.steps) and measured.resolution_s > np.median(recording.steps.mean_s) / 2:
        context.note(
            f"Memory is known only to within {format_seconds(measured.resolution_s)}, "
            "so a step's growth and peak can have fallen to one of its neighbours."
        )


def with_memory_of_part(
    measured: Measured, part: Part, reported: Reports, before: Held | None, find_source: FindSource
) -> tuple[Part, Held]:
    """Adds the counters to `reported`."""
    recording = part.recording
    start_s = recording.start_s + JUST_INSIDE_S if before else -math.inf
    window, before = Window(part.origin, start_s, recording.start_s + recording.wall_s), before or Held()
    held = Held(dict(before.whole), dict(before.sites), dict(before.lines))
    whole = _changes(measured.whole, window, held.whole)
    stretches = min(PART_STRETCHES + len(recording.steps), TRACK_STRETCHES)
    reported.readings.extend(_readings(whole, before.whole, recording, part.origin, part.gaps, stretches))
    return part._replace(recording=_with_tables(recording, measured, whole, window, held, find_source)), held


def _with_tables(
    recording: Recording, measured: Measured, whole: Changes, window: Window, held: Held, find_source: FindSource
) -> Recording:
    """Adds the sources that the engine has not met, and brings `held` up to date."""
    sources = list(recording.sources)
    changes = _changes(measured.lines, window, held.sites)
    places = np.full(len(measured.sites), -1)
    for site in np.unique(changes.track // 2).tolist():
        places[site] = _place(measured.sites[site], measured.sites, sources, find_source)
    changes = replace(changes, track=2 * places[changes.track // 2] + changes.track % 2)
    return replace(
        recording,
        sources=tuple(sources),
        memory_detail="lines" if measured.sites else "steps",
        line_memory=_line_memory(changes.take(changes.track >= 0), recording, sources, held),
        step_memory=_step_memory(whole, recording.steps),
        notes=(*recording.notes, *measured.notes),
    )


def _groups(keys: Ints) -> list[Ints]:
    """The positions of each key, in their order."""
    order = np.argsort(keys, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(keys[order])) + 1) if len(keys) else []


def _changes(points: bytes, window: Window, levels: dict[int, int]) -> Changes:
    """Counts from `levels`, and brings them up to date. What is new about earlier times is a change at the start."""
    time_ns, track, level = np.frombuffer(points, np.int64).reshape(-1, 3).T
    time_s, size = time_ns / 1e9 - window.origin, np.zeros(len(level), np.int64)
    for rows in _groups(track[time_s <= window.end_s]):
        rows = rows[max(int(np.searchsorted(time_s[rows], window.start_s)) - 1, 0) :]
        own = int(track[rows[0]])
        size[rows], levels[own] = np.diff(level[rows], prepend=levels.get(own, 0)), int(level[rows[-1]])
    return Changes(time_s.clip(window.start_s), track, size).take(size != 0)


def _in_steps(changes: Changes, steps: Steps, at_first: int = 0) -> tuple[Ints, Ints, Ints, Ints]:
    """For each step with a change of one track: its number, its growth, the most held, and what its start held."""
    step, after = steps_at(steps, changes.time_s), at_first + np.cumsum(changes.size)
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


def _line_memory(changes: Changes, recording: Recording, sources: list[Source], held: Held) -> LineMemory:
    """A track is twice the line's place, plus one for the GPU."""
    tables = [LineMemory.from_rows()]
    for track, own in changes.by_track():
        source, line, on_gpu = *divmod(track // 2, 1 << 32), bool(track % 2)
        key = sources[source].file, line, on_gpu
        shown, hidden = held.lines.get(key, (0, 0))
        visible = _without_pauses(own, recording.pauses, shown, hidden)
        gained = int(visible.size.sum())
        held.lines[key] = shown + gained, hidden + int(own.size.sum()) - gained
        numbers, growth, most, _ = _in_steps(visible, recording.steps, shown)
        same = partial(np.full, len(numbers))
        tables.append(LineMemory(numbers, same(source), same(line), same(on_gpu), growth, most))
    return LineMemory.concat(tables)


def _place(site: Site, sites: list[Site], sources: list[Source], find_source: FindSource) -> int:
    """Its source and shown line in one number, or -1. Adds to the sources."""
    if not site.file:
        return -1
    text = find_source(site.file, site.function, site.first_line)
    # The statement of `%time` has no source of its own.
    if not text.shown and site.stand_in:
        return _place(sites[site.stand_in], sites, sources, find_source)
    number = next((number for number, each in enumerate(sources) if each.file == text.label), len(sources))
    if number == len(sources):
        sources.append(Source(text.label, text.shown))
    elif not sources[number].text:
        sources[number] = Source(text.label, text.shown)
    return number << 32 | text.shown_line(site.line)


def _without_pauses(changes: Changes, pauses: Pauses, shown: int, hidden: int) -> Changes:
    """For one line. A release comes first out of what was allocated in the same state, paused or not."""
    if not len(pauses):
        return changes
    sizes = []
    for size, is_paused in zip(changes.size.tolist(), is_paused_at(pauses, changes.time_s).tolist(), strict=True):
        change = min(hidden + size, 0) if is_paused else max(size, -shown)
        shown, hidden = shown + change, hidden + size - change
        sizes.append(change)
    visible = replace(changes, size=np.array(sizes, np.int64))
    return visible.take(visible.size != 0)


def _readings(
    whole: Changes, at_first: dict[int, int], recording: Recording, origin: float, gaps: Pauses, stretch_count: int
) -> Iterator[Reading]:
    """Each stretch of time gives its lowest reading, its highest and its last."""
    start_s, end_s = recording.start_s, recording.start_s + recording.wall_s
    for on_gpu in sorted({0, *at_first, *np.unique(whole.track).tolist()}):
        own = whole.take(whole.track == on_gpu)
        time_s = np.append(start_s, own.time_s.clip(start_s, end_s))
        held = np.cumsum(np.append(at_first.get(on_gpu, 0), own.size))
        # Those in gaps are dropped later, and must not stand for a stretch.
        is_kept, last = outside(gaps, time_s) | (time_s == start_s), held[-1]
        time_s, held = time_s[is_kept], held[is_kept]
        stretches = _groups(((time_s - start_s) * stretch_count / (recording.wall_s or 1)).astype(np.int64))
        kept = np.union1d([0], [(rows[held[rows].argmin()], rows[held[rows].argmax()], rows[-1]) for rows in stretches])
        name, device = ("held GPU memory", "gpu") if on_gpu else ("held memory", "cpu")
        for at_s, size in [*zip(time_s[kept].tolist(), held[kept].tolist(), strict=True), (end_s, last)]:
            yield Reading(name, "B", device, False, float(size), float(origin + at_s))
