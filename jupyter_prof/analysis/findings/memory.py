"""Memory that climbs from step to step and has not levelled off by the end. See `docs/how-it-works.md`."""

from dataclasses import dataclass

import numpy as np

from jupyter_prof.analysis.reshaping.folding import evenly, folded
from jupyter_prof.analysis.steps.buckets import numbers_in
from jupyter_prof.analysis.steps.pauses import recorded_steps
from jupyter_prof.analysis.totals import Totals, sum_by
from jupyter_prof.analysis.units import format_bytes, format_share
from jupyter_prof.analysis.wording import name_line
from jupyter_prof.model.columns import Floats, Ints
from jupyter_prof.model.finding import Finding
from jupyter_prof.model.recording import LineMemory, Recording, Steps

LEAST_BYTES = 1e6
LEAST_RISES = 5
LEVELS = 50
"""A rise is a step in which the floor passes one of this many levels, so that a trickle is none."""
LEAST_PACE, MOST_PACE = 0.6, 8.0
"""The rate in the second half of a climb, as a multiple of that in the first."""
NOISE_MARGIN = 4
MOST_LINES = 3
LEAST_SHARE, NEARLY_ALL = 0.1, 0.85


@dataclass(frozen=True)
class Climb:
    """Its ends are positions among the rows of the steps."""

    first: int
    last: int
    total_bytes: float

    def among(self, steps: Steps) -> Steps:
        return steps.take(slice(self.first, self.last + 1))


def find_memory(totals: Totals) -> list[Finding]:
    on_gpu = np.unique(totals.recording.step_memory.on_gpu).tolist()
    recording, steps = totals.recording, totals.recording.steps
    if on_gpu and steps.is_folded:
        # A pace can be read off rows only if they are equally long.
        recording = folded(recording, np.flatnonzero(evenly(steps, steps.total // int(steps.count.max()))))
    return [finding for each in on_gpu for finding in _on_device(totals, recording, each)]


def _on_device(totals: Totals, recording: Recording, on_gpu: bool) -> list[Finding]:
    every, numbers, has_lines = recording.steps, recording.steps.number, recorded_steps(recording)
    steps = recording.step_memory.take(recording.step_memory.on_gpu == on_gpu)
    growth = _by_step(numbers, steps.step, steps.growth_bytes)
    rows, whole = recording.line_memory.take(recording.line_memory.on_gpu == on_gpu), _find_climb(growth)
    if whole and not has_lines.all():
        inside = slice(whole.first, whole.last + 1)
        row_bytes = whole.total_bytes / len(whole.among(every))
        if shares := _shares_in_recorded_steps(rows, numbers[inside][has_lines[inside]], row_bytes):
            return [_describe(totals, on_gpu, whole, every, place, share) for share, place in shares[:MOST_LINES]]
    climbing = _climbing_lines(rows, numbers[has_lines])
    if not climbing:
        return [_describe(totals, on_gpu, whole, every, None)] if whole else []
    # A line that replaces what others allocated climbs while the whole does not.
    fall = _find_climb(sum(own for _, _, own in climbing) - growth[has_lines])
    if fall and fall.total_bytes > sum(climb.total_bytes for climb, _, _ in climbing) / 2:
        return []
    return [
        _describe(totals, on_gpu, climb, every.take(has_lines), place)
        for climb, place, _ in climbing[:MOST_LINES]
        if climb.total_bytes >= LEAST_SHARE * climbing[0][0].total_bytes
    ]


def _by_step(numbers: Ints, step: Ints, values: Ints) -> Floats:
    known = np.isin(step, numbers)
    return sum_by(np.searchsorted(numbers, step[known]), values[known], len(numbers))


def _climbing_lines(rows: LineMemory, numbers: Ints) -> list[tuple[Climb, tuple[int, int], Floats]]:
    """Each with its source and line, and its growth in each step. The largest comes first."""
    keys, groups = np.unique(rows.source << 32 | rows.line, return_inverse=True)
    found = []
    for group in np.flatnonzero(sum_by(groups, rows.growth_bytes.clip(0), len(keys)) >= LEAST_BYTES).tolist():
        own = groups == group
        growth = _by_step(numbers, rows.step[own], rows.growth_bytes[own])
        if climb := _find_climb(growth):
            found.append((climb, divmod(int(keys[group]), 1 << 32), growth))
    return sorted(found, key=lambda each: -each[0].total_bytes)


def _shares_in_recorded_steps(
    rows: LineMemory, numbers: Ints, step_bytes: float
) -> list[tuple[float, tuple[int, int]]]:
    """They can be too few to show a climb. So these are the lines that grow in most of them, the largest first."""
    if not len(numbers):
        return []
    keys, groups = np.unique(rows.source << 32 | rows.line, return_inverse=True)
    # Releases in the steps that follow count too, or the last recorded step's temporaries would be a leak.
    is_later = rows.step >= numbers[0]
    kept = sum_by(groups, rows.growth_bytes * is_later, len(keys)) / len(numbers)
    found = []
    for group in np.flatnonzero(kept >= LEAST_SHARE * step_bytes).tolist():
        own = groups == group
        growth = _by_step(numbers, rows.step[own], rows.growth_bytes[own])
        if (growth >= kept[group] / 4).mean() > 0.5:
            found.append((float(growth.mean()) / step_bytes, divmod(int(keys[group]), 1 << 32)))
    return sorted(found, reverse=True)


def _find_climb(growth: Floats) -> Climb | None:
    if len(growth) < LEAST_RISES:
        return None
    held = np.append(0, np.cumsum(growth))
    # What a function has collected is let go when it returns, which can fall into its loop's last steps.
    ending = held[-max(2, len(held) // 20) :]
    if ending[-1] < ending.max() / 2:
        held = held[: len(held) - int(ending[::-1].argmax())]
    # The floor is what is never given back, so temporaries and garbage that is collected later are no part of it.
    floor = np.minimum.accumulate(held[::-1])[::-1]
    least = max(LEAST_BYTES, NOISE_MARGIN * float(np.quantile(held - floor, 0.9)))
    # The first rises can be a load or a warm-up, and a leak can begin late.
    for first in dict.fromkeys([0, 1, len(floor) // 8, len(floor) // 2]):
        if climb := _climb_from(floor, first, least):
            return climb
    return None


def _climb_from(floor: Floats, first: int, least: float) -> Climb | None:
    total = float(floor[-1] - floor[first])
    if total < least:
        return None
    rises = first + np.flatnonzero(np.diff(np.floor((floor[first:] - floor[first]) / total * LEVELS)))
    if len(rises) < LEAST_RISES:
        return None
    size, gap, start, end = len(floor) - 1, int(np.diff(rises).max()), int(rises[0]), int(rises[-1])
    if size - 1 - end > 1.5 * gap or gap > (end - start) / 2 or end - start < size / 5:
        return None
    middle = int(rises[np.abs(rises - (start + end) / 2).argmin()])
    ends = np.array([start, middle, end])
    early, late = np.diff(floor[ends + 1]) / np.diff(ends)
    is_lumpy = np.diff(floor[first:]).max() > total / 2
    if is_lumpy or not LEAST_PACE * early <= late <= MOST_PACE * early:
        return None
    return Climb(first if start - first <= gap else start, size - 1, total)


def _describe(
    totals: Totals, on_gpu: bool, climb: Climb, rows: Steps, place: tuple[int, int] | None, share: float = 1.0
) -> Finding:
    steps, step_bytes = numbers_in(climb.among(rows)), climb.total_bytes / climb.among(rows).total
    onset = f" from step {steps[0]} on" if climb.first > max(1, len(rows) // 8) else ""
    opening = (
        f"{'GPU memory' if on_gpu else 'Memory'} climbs by {format_bytes(step_bytes)} a step{onset}, "
        f"{format_bytes(climb.total_bytes)} in all"
    )
    if place is None:
        return Finding("memory", steps, "", "", 0, 0.0, f"{opening}.")
    (number, line), lines = place, totals.lines
    source, owners = totals.recording.sources[number], lines.function[(lines.source == number) & (lines.line == line)]
    function = totals.recording.functions[int(owners[0])].name if len(owners) else "<module>"
    text = source.line(line).strip()
    part = f"in the recorded steps, {format_share(share)} of it is " * (share < NEARLY_ALL)
    message = f"{opening}: {part}allocated at {name_line(text, function, source.file, line)}."
    return Finding("memory", steps, text, source.file, line, 0.0, message)
