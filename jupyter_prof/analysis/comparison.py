"""What changed from one run to another, and whether it is more than the steps vary anyway."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from jupyter_prof.analysis.findings.elapsed import elapsed
from jupyter_prof.analysis.findings.pattern import probes
from jupyter_prof.analysis.findings.places import Places
from jupyter_prof.analysis.findings.robust import MAD_TO_SIGMA, jitter, median
from jupyter_prof.analysis.matching import ABSENT, match_functions, match_lines, tokens
from jupyter_prof.analysis.recorded import positions
from jupyter_prof.analysis.totals import Totals, sum_by
from jupyter_prof.analysis.units import format_change, format_count, format_ratio, format_seconds, format_share
from jupyter_prof.analysis.wording import name_line
from jupyter_prof.model.columns import Floats
from jupyter_prof.model.recording import Recording

FEWEST_STEPS = 5
"""Fewer have no spread to speak of."""
SLIGHT_SHARE, SLIGHT_S = 0.03, 0.001
SAMPLE_S = 0.001
MOST_SENTENCES, LEAST_PART = 3, 0.15

Status = Literal["same", "edited", "added", "removed"]
_REMARKS = {"same": "", "edited": ", which was edited", "added": ", which is new", "removed": ", which no longer runs"}


@dataclass(frozen=True)
class Side:
    """A line or a function in one of the two runs."""

    file: str = ""
    line: int = 0
    function: str = ""
    source: str = ""
    count: int = 0
    total_s: float = 0.0
    self_s: float = 0.0
    exact: bool = True


@dataclass(frozen=True)
class Change:
    before: Side
    after: Side
    status: Status
    change_s: float
    """Of a line's own time, or of a function's total."""
    within_spread: bool = False
    blame_s: float = 0.0
    """What a line added to the wall time."""

    @property
    def latest(self) -> Side:
        return self.before if self.status == "removed" else self.after


def change_line(before: Totals, after: Totals) -> str:
    """One line against the previous run of the same cell."""
    difference = Difference(before, after)
    outcome = difference.outcome("the previous run")
    if difference.within_spread or difference.is_slight:
        return f"{outcome}."
    main = max(difference.lines, key=lambda change: change.blame_s / difference.change_s, default=None)
    if main is None or main.blame_s / difference.change_s < LEAST_PART:
        return f"{outcome}."
    return f"{outcome}: {_reason(main)}."


class Difference:
    def __init__(self, before: Totals, after: Totals) -> None:
        self.before, self.after = before, after
        self._runs = before.recording, after.recording
        self._step_counts = len(before.recording.steps), len(after.recording.steps)
        self._has_spread = self._step_counts[0] == self._step_counts[1] >= FEWEST_STEPS
        self.change_s = after.recording.wall_s - before.recording.wall_s
        self.is_slight = abs(self.change_s) <= max(SLIGHT_SHARE * before.recording.wall_s, SLIGHT_S)
        self._spread_s = math.hypot(*(jitter(run.steps.duration_s) for run in self._runs))
        """How much a step differs from the next, in the two runs together."""
        self.within_spread = self._has_spread and abs(self.change_s) <= self._spread_s * self._step_counts[0] + 1e-12

    def outcome(self, other: str) -> str:
        """`2.1× faster than the previous run (1.64 s → 780 ms)`."""
        numbers = " → ".join(format_seconds(run.wall_s) for run in self._runs)
        if min(self._step_counts) > 0 and self._step_counts[0] != self._step_counts[1]:
            numbers += f", {self._step_counts[0]:,} → {format_count(self._step_counts[1], 'step')}"
        remark = ", within the steps’ own spread" if self.within_spread else ""
        if self.is_slight:
            return f"About the same as {other} ({numbers}){remark}"
        low_s, high_s = sorted(run.wall_s for run in self._runs)
        direction = "slower" if self.change_s > 0 else "faster"
        if low_s == 0:
            return f"{direction.capitalize()} than {other} ({numbers})"
        share = abs(self.change_s) / self._runs[0].wall_s
        size = format_ratio(high_s / low_s) if high_s >= 1.5 * low_s else format_share(share)
        return f"{size} {direction} than {other} ({numbers}){remark}"

    @cached_property
    def headline(self) -> str:
        parts = [self.outcome("before")]
        if min(self._step_counts) > 1:
            typical = " → ".join(format_seconds(median(run.steps.duration_s)) for run in self._runs)
            spread = f", spread ±{format_seconds(self._spread_s)}" if self._has_spread else ""
            parts.append(f"typical step {typical}{spread}")
        return " · ".join(parts)

    @cached_property
    def sentences(self) -> list[str]:
        """The lines that moved the time most, in either direction."""
        least_s = max(LEAST_PART * abs(self.change_s), SLIGHT_SHARE * self._runs[1].wall_s, SLIGHT_S)
        changes = sorted(self.lines, key=lambda change: -abs(change.blame_s))
        beyond_spread = [change for change in changes if abs(change.blame_s) >= least_s and not change.within_spread]
        return [f"{_reason(change)}." for change in beyond_spread[:MOST_SENTENCES]]

    @cached_property
    def notes(self) -> list[str]:
        (before, after), notes = self._runs, []
        if before.engine != after.engine:
            notes.append(f"The runs were measured by different engines, {before.engine} and {after.engine}.")
        elif abs(after.overhead_s - before.overhead_s) > max(abs(self.change_s) / 4, SLIGHT_SHARE * after.wall_s):
            overheads = " → ".join(format_seconds(run.overhead_s) for run in self._runs)
            notes.append(f"The profiler’s own overhead changed too ({overheads}).")
        if not self._has_spread:
            notes.append(
                f"To tell a change from noise, both runs need the same number of steps, {FEWEST_STEPS} or more."
            )
        return notes

    @cached_property
    def lines(self) -> list[Change]:
        """The greatest change comes first."""
        olds, news = ([*_line_sides(totals), Side()] for totals in (self.before, self.after))
        (old_spread_s, old_wall_s), (new_spread_s, new_wall_s) = map(_spread_and_wall, (self.before, self.after))
        changes = []
        for old, new in match_lines(self.before, self.after):
            status = _status(old, new, is_edited=tokens(olds[old].source) != tokens(news[new].source))
            change_s, noise_s = news[new].self_s - olds[old].self_s, math.hypot(old_spread_s[old], new_spread_s[new])
            is_noise = self._has_spread and ABSENT not in (old, new) and abs(change_s) <= noise_s + 1e-12
            blame_s = float(new_wall_s[new] - old_wall_s[old])
            changes.append(Change(olds[old], news[new], status, change_s, is_noise, blame_s))
        return sorted(changes, key=_size, reverse=True)

    @cached_property
    def functions(self) -> list[Change]:
        """The greatest change comes first."""
        olds, news = ([*_function_sides(totals), Side()] for totals in (self.before, self.after))
        changes = [
            Change(olds[old], news[new], _status(old, new), news[new].total_s - olds[old].total_s)
            for old, new in match_functions(self.before, self.after)
        ]
        return sorted(changes, key=_size, reverse=True)


def _size(change: Change) -> tuple[float, float]:
    return round(abs(change.change_s), 9), change.latest.total_s


def _status(old: int, new: int, is_edited: bool = False) -> Status:
    return "added" if old == ABSENT else "removed" if new == ABSENT else "edited" if is_edited else "same"


def _reason(change: Change) -> str:
    side = change.latest
    line = name_line(side.source, side.function, side.file, side.line)
    return f"{format_change(change.blame_s)} at {line}{_REMARKS[change.status]}"


def _line_sides(totals: Totals) -> list[Side]:
    recording, lines = totals.recording, totals.lines
    columns = lines.source, lines.line, lines.function, lines.hits, lines.total_s, lines.self_s, lines.exact
    return [
        Side(recording.sources[source].file, line, recording.functions[function].name, text, *costs)
        for source, line, function, *costs in zip(*(column.tolist() for column in columns), strict=True)
        for text in [recording.sources[source].line(line).strip()]
    ]


def _function_sides(totals: Totals) -> list[Side]:
    recording, rows = totals.recording, totals.functions
    functions = [recording.functions[index] for index in rows.function]
    return [
        Side(recording.sources[each.source].file, each.line, each.name, "", calls, total_s, self_s, each.exact)
        for each, calls, total_s, self_s in zip(
            functions, rows.calls.tolist(), rows.total_s.tolist(), rows.self_s.tolist(), strict=True
        )
    ]


def _spread_and_wall(totals: Totals) -> tuple[Floats, Floats]:
    """For each line, and then zero for `ABSENT`: its spread over all steps, and its part of the wall time."""
    if len(totals.lines) == 0:
        return np.zeros(1), np.zeros(1)
    recording, places = totals.recording, Places(totals)
    # The number of samples that a line gets varies by its square root.
    sampling_s = 2 * np.sqrt(places.time_s.clip(0) * SAMPLE_S) * ~places.exact
    spread_s = np.maximum(_line_jitter(recording, places) * len(recording.steps), sampling_s)
    return np.append(spread_s, 0), np.append(elapsed(places), 0)


def _line_jitter(recording: Recording, places: Places) -> Floats:
    if len(recording.steps) < FEWEST_STEPS:
        return np.zeros(len(places))
    steps = recording.steps.take(probes(0, len(recording.steps)))
    cells = (places.of_cost + 1) * (len(steps) + 1) + positions(steps, recording.costs.step)
    by_step = sum_by(cells, recording.costs.time_s, (len(places) + 1) * (len(steps) + 1))
    gaps = np.diff(by_step.reshape(len(places) + 1, -1)[1:, :-1])
    deviations: Floats = np.median(np.abs(gaps - np.median(gaps, axis=1, keepdims=True)), axis=1)
    return MAD_TO_SIGMA / math.sqrt(2) * deviations
