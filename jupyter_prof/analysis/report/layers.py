"""What step bars are stacked from: lines, the parts of one line, or the spans of a trace that has no lines."""

import re
from dataclasses import dataclass

import numpy as np

from jupyter_prof.analysis.report.evidence import MOST_COLOURS, coloured_rows
from jupyter_prof.analysis.report.summary import Summary
from jupyter_prof.analysis.span_totals import phases
from jupyter_prof.analysis.steps.pauses import paused_in_steps
from jupyter_prof.analysis.totals import sum_by
from jupyter_prof.analysis.wording import split_code
from jupyter_prof.model.columns import Floats, Ints
from jupyter_prof.model.recording import OUTSIDE

MOST_LAYERS = 8


@dataclass(frozen=True)
class Part:
    name: str
    row: int
    """The row in `Totals.lines` that it is a part of, or -1."""
    seconds: Floats
    """In each step."""
    colour: str = ""
    """The one that its spans were given, where no other part has it too."""
    outside_s: float = 0.0
    """Outside the steps, for a part of a line."""


class Layers:
    """Colours go to the rows and then to the parts, in order."""

    def __init__(self, summary: Summary) -> None:
        self._summary = summary
        self.parts = _line_parts(summary) if len(summary.totals.lines) else _span_parts(summary)
        divided = {part.row for part in self.parts}
        self.rows = [row for row in coloured_rows(summary) if row not in divided][: MOST_LAYERS - len(self.parts)]

    def part_named(self, message: str, row: int) -> int:
        """Which of this row's parts a finding names first, or -1."""
        parts = {part.name: index for index, part in enumerate(self.parts) if part.row == row >= 0}
        words = (
            word for is_code, text in split_code(message) for word in ([text] if is_code else re.findall(r"\w+", text))
        )
        return next((parts[word] for word in words if word in parts), -1)

    def seconds(self, positions: Ints) -> list[Floats]:
        """In the mean step at these positions: each row, each part, the rest, and what was not recorded."""
        rows, of_position = np.unique(positions, return_inverse=True)
        shown = self._summary.recording.steps.take(rows)
        return [shown.per_step(layer)[of_position] for layer in self._sums(rows)]

    def _sums(self, positions: Ints) -> list[Floats]:
        summary, recording = self._summary, self._summary.recording
        shown, paused_s = recording.steps.take(positions), paused_in_steps(recording)[positions]
        is_shown = np.isin(recording.costs.step, shown.number) & (recording.costs.step != OUTSIDE)
        costs, elapsed_s = recording.costs.take(is_shown), summary.elapsed_s[is_shown]
        bars, rows = np.searchsorted(shown.number, costs.step), summary.totals.line_paths.nearest[costs.node]
        layers = [sum_by(bars, elapsed_s * (rows == row), len(shown)) for row in self.rows]
        layers += [part.seconds[positions] for part in self.parts]
        # Samples can add up to more than a short step, whose height has to stay its duration.
        room_s, coloured_s = (shown.duration_s - paused_s).clip(0), sum(layers, np.zeros(len(shown)))
        measured_s = np.maximum(sum_by(bars, elapsed_s, len(shown)), coloured_s)
        fit = np.divide(room_s, measured_s, out=np.ones(len(shown)), where=measured_s > room_s)
        return [*(layer * fit for layer in layers), (room_s - coloured_s * fit).clip(0), paused_s]


def _span_parts(summary: Summary) -> list[Part]:
    found = phases(summary.recording, MOST_COLOURS)
    colour_of = {label.name: label.color for label in summary.by_family.labels if label.name in found}
    colours = [colour_of[name] for name in found]
    return [Part(name, -1, s, colour_of[name] * (colours.count(colour_of[name]) == 1)) for name, s in found.items()]


def _line_parts(summary: Summary) -> list[Part]:
    """The costliest, in their own order. What a line spends elsewhere stays in the bars' grey rest."""
    steps, found = summary.recording.steps, summary.parts
    costs, parts = found.costs.take(found.costs.step != OUTSIDE), []
    for index, part in enumerate(found.parts):
        own = costs.take(costs.part == index)
        if part.is_call or part.name != "other":
            seconds = sum_by(np.searchsorted(steps.number, own.step), own.time_s, len(steps))
            parts.append(Part(part.name, part.row, seconds, outside_s=max(part.time_s - float(seconds.sum()), 0)))
    sums_s = [float(part.seconds.sum()) if len(steps) else part.outside_s for part in parts]
    kept = sorted(np.argsort(sums_s, kind="stable")[::-1][: MOST_LAYERS - 1].tolist())
    return [parts[index] for index in kept if sums_s[index] > 0]
