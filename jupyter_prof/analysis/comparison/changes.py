"""What changed from one run to another, and whether it is more than the steps vary anyway."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from jupyter_prof.analysis.comparison.footing import Footing
from jupyter_prof.analysis.comparison.matching import ABSENT, match_functions, match_lines, tokens
from jupyter_prof.analysis.endings import unfinished
from jupyter_prof.analysis.findings.beneath import name_piece
from jupyter_prof.analysis.findings.elapsed import elapsed
from jupyter_prof.analysis.findings.items import counted_items, level, relative_items
from jupyter_prof.analysis.findings.pattern import probes
from jupyter_prof.analysis.findings.places import Places, places_of
from jupyter_prof.analysis.findings.robust import MAD_TO_SIGMA, jitter
from jupyter_prof.analysis.findings.splits import OTHER, Piece, find_splits
from jupyter_prof.analysis.gpu.use import gpu_of
from jupyter_prof.analysis.steps.buckets import telling_rows, typical_step_s
from jupyter_prof.analysis.steps.pauses import recorded_steps
from jupyter_prof.analysis.steps.recorded import positions
from jupyter_prof.analysis.totals import Totals, sum_by
from jupyter_prof.analysis.units import format_change, format_count, format_ratio, format_seconds, format_share
from jupyter_prof.analysis.wording import code, format_amount, name_line
from jupyter_prof.model.columns import Floats
from jupyter_prof.model.recording import Recording

FEWEST_STEPS = 5
"""Fewer have no spread to speak of."""
SLIGHT_SHARE, SLIGHT_S = 0.03, 0.001
SAMPLE_S = 0.001
MOST_SENTENCES, LEAST_PART = 3, 0.15
MOST_LEVELLED = 50
COSTLY_OPTIONS = ("level", "exact", "memory", "sync", "torch", "graph", "line_profiler", "workers", "dask")
"""These change how long the same code takes, or which lines its time is on."""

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
    """What it added to the wall time, without its callees."""
    inside: str = ""
    """Words for the part of a split line that holds most of its change."""

    @property
    def latest(self) -> Side:
        return self.before if self.status == "removed" else self.after


def change_line(before: Totals, after: Totals, other: str = "the previous run") -> str:
    """One line against the previous run of the same cell."""
    difference = Difference(before, after)
    outcome = difference.outcome(other)
    if difference.changed_options:
        return f"{outcome}, but the runs differ in {difference.changed_options}."
    if difference.within_spread or difference.is_slight:
        return f"{outcome}."
    reason = difference.main_reason()
    return f"{outcome}: {reason}." if reason else f"{outcome}."


class Difference:
    def __init__(self, before: Totals, after: Totals) -> None:
        self.before, self.after = before, after
        self._runs = before.recording, after.recording
        self._step_counts = before.recording.steps.total, after.recording.steps.total
        self._footing = footing = Footing(before, after)
        self.walls_s = footing.wall_before_s, after.recording.wall_s
        """Where both runs counted items, the first is what it would have taken for the second's."""
        is_alike = footing.by_item or self._step_counts[0] == self._step_counts[1]
        self._has_spread = is_alike and min(self._step_counts) >= FEWEST_STEPS
        self._is_one_blank = any(run.wall_s and not len(run.costs) for run in self._runs)
        """Whether a run recorded nothing, so that all of the other's would seem new, or gone."""
        self.change_s = self.walls_s[1] - self.walls_s[0]
        self.is_slight = abs(self.change_s) <= max(SLIGHT_SHARE * self.walls_s[0], SLIGHT_S)
        old_s, new_s = map(_step_spread, self._runs)
        if footing.by_item:
            old_items, new_items = (counted_items(run)[0] / run.steps.total for run in self._runs)
            old_s *= new_items / old_items
        self._spread_s = math.hypot(old_s, new_s)
        """How much a step differs from the next, in the two runs together."""
        self.within_spread = self._has_spread and abs(self.change_s) <= self._spread_s * self._step_counts[1] + 1e-12

    @cached_property
    def changed_options(self) -> str:
        """Such as `--level` and `--exact`, or nothing."""
        old, new = (run.provenance.options for run in self._runs)
        names = [name for name in COSTLY_OPTIONS if name in old and name in new and old[name] != new[name]]
        return " and ".join(code(f"--{name.replace('_', '-')}") for name in names)

    def outcome(self, other: str) -> str:
        """`2.1× faster than the previous run (1.64 s → 780 ms)`."""
        numbers = " → ".join(format_seconds(run.wall_s) for run in self._runs)
        if self._footing.by_item:
            numbers += f", {' → '.join(format_amount(counted_items(run)[0]) for run in self._runs)} items"
            other += " for each item"
        elif min(self._step_counts) > 0 and self._step_counts[0] != self._step_counts[1]:
            numbers += f", {self._step_counts[0]:,} → {format_count(self._step_counts[1], 'step')}"
        remark = ", within the steps’ own spread" if self.within_spread else ""
        if self.is_slight:
            return f"About the same as {other} ({numbers}){remark}"
        low_s, high_s = sorted(self.walls_s)
        direction = "slower" if self.change_s > 0 else "faster"
        if low_s == 0:
            return f"{direction.capitalize()} than {other} ({numbers})"
        share = abs(self.change_s) / self.walls_s[0]
        size = format_ratio(high_s / low_s) if high_s >= 1.5 * low_s else format_share(share)
        return f"{size} {direction} than {other} ({numbers}){remark}"

    @cached_property
    def headline(self) -> str:
        parts = [self.outcome("before")]
        if min(self._step_counts) > 1:
            typical = " → ".join(format_seconds(typical_step_s(run.steps)) for run in self._runs)
            spread = f", spread ±{format_seconds(self._spread_s)}" if self._has_spread else ""
            parts.append(f"typical step {typical}{spread}")
        counts = [counted_items(run) for run in self._runs]
        if min(map(min, counts)) > 0:
            parts.append(" → ".join(format_amount(items / time_s) for items, time_s in counts) + " items/s")
        splits = [
            gpu.summed_split for each in (self.before, self.after) if (gpu := gpu_of(each)) and len(gpu.summed_up)
        ]
        if len(splits) == 2:
            parts.append("GPU busy " + " → ".join(format_share(each[:3].sum() / each[:4].sum()) for each in splits))
        return " · ".join(parts)

    @cached_property
    def sentences(self) -> list[str]:
        """The lines that moved the time most, in either direction. Where a run has none, the functions."""
        ended = unfinished(*self._runs)
        warnings = [f"These are not times of the same work: {ended}."] * bool(ended)
        levels = {run.provenance.options.get("level") for run in self._runs} - {None}
        # What only one level measures would be called new, or gone.
        if self._is_one_blank or (len(levels) > 1 and levels != {"functions", "lines"}):
            return warnings
        least_s = max(LEAST_PART * abs(self.change_s), SLIGHT_SHARE * self.walls_s[1], SLIGHT_S) / self._footing.reach
        changes = sorted(self.lines or self.functions, key=lambda change: -abs(change.blame_s))
        beyond_spread = [change for change in changes if abs(change.blame_s) >= least_s and not change.within_spread]
        return warnings + [f"{self._reason(change)}." for change in beyond_spread[:MOST_SENTENCES]]

    def main_reason(self) -> str:
        """What explains most of the change, if anything explains enough of it."""
        if self._is_one_blank:
            return ""
        main = max(self.lines or self.functions, key=lambda change: change.blame_s / self.change_s, default=None)
        return self._reason(main) if main and main.blame_s * self._footing.reach / self.change_s >= LEAST_PART else ""

    def _reason(self, change: Change) -> str:
        side, footing = change.latest, self._footing
        amount = format_change(change.blame_s / (footing.units or 1))
        amount += (" an item" if footing.by_item else " a step") * bool(footing.units)
        line = name_line(side.source, side.function, side.file, side.line)
        where = f"at {line}" if self.lines else f"in {code(side.function)}"
        return f"{amount} {where}{_REMARKS[change.status]}" + f", mostly in {change.inside}" * bool(change.inside)

    @cached_property
    def notes(self) -> list[str]:
        (before, after), notes = self._runs, []
        if before.engine != after.engine:
            notes.append(f"The runs were measured by different engines, {before.engine} and {after.engine}.")
            if "cProfile" in (before.engine, after.engine):
                notes.append("cProfile’s times include its own cost, which can be most of them where calls are short.")
        elif abs(after.overhead_s - before.overhead_s) > max(abs(self.change_s) / 4, SLIGHT_SHARE * after.wall_s):
            overheads = " → ".join(format_seconds(run.overhead_s) for run in self._runs)
            notes.append(f"The profiler’s own overhead changed too ({overheads}).")
        if self.changed_options:
            notes.append(f"The runs differ in {self.changed_options.replace('`', '')}, which changes what is measured.")
        footing = self._footing
        if footing.factor != 1:
            units = f"{format_amount(footing.units)} {'items' if footing.by_item else 'recorded steps'}"
            notes.append(
                f"The first run’s costs in its steps are scaled by {footing.factor:.3g}, to the second’s {units}."
            )
        if not footing.has_lines and max(len(self.before.lines), len(self.after.lines)):
            notes.append("One of the runs has no lines, so only functions are compared.")
        if footing.left_out:
            notes.append(f"Left out: {format_count(footing.left_out, 'function')} that only one of the tools measures.")
        if not self._has_spread:
            notes.append(
                f"To tell a change from noise, both runs need the same number of steps, {FEWEST_STEPS} or more."
            )
        return notes

    @cached_property
    def lines(self) -> list[Change]:
        """The greatest change comes first."""
        if not self._footing.has_lines:
            return []
        both = self._footing.before, self._footing.after
        olds, news = ([*_line_sides(totals), Side()] for totals in both)
        (old_spread_s, old_wall_s), (new_spread_s, new_wall_s) = map(_spread_and_wall, both)
        old_pieces, new_pieces = map(_pieces, both)
        changes = []
        for old, new in match_lines(*both):
            status = _status(old, new, is_edited=tokens(olds[old].source) != tokens(news[new].source))
            change_s, noise_s = news[new].self_s - olds[old].self_s, math.hypot(old_spread_s[old], new_spread_s[new])
            is_noise = self._has_spread and ABSENT not in (old, new) and abs(change_s) <= noise_s + 1e-12
            blame_s = float(new_wall_s[new] - old_wall_s[old])
            inside = _main_piece(old_pieces.get(old, {}), new_pieces.get(new, {}), change_s)
            changes.append(Change(olds[old], news[new], status, change_s, is_noise, blame_s, inside))
        return sorted(changes, key=_size, reverse=True)

    @cached_property
    def functions(self) -> list[Change]:
        """The greatest change comes first."""
        both = self._footing.before, self._footing.after
        olds, news = ([*_function_sides(totals), Side()] for totals in both)
        changes = [
            Change(old, new, status, new.total_s - old.total_s, blame_s=new.self_s - old.self_s)
            for old, new, status in ((olds[a], news[b], _status(a, b)) for a, b in match_functions(*both))
        ]
        return sorted(changes, key=_size, reverse=True)


def _size(change: Change) -> tuple[float, float]:
    return round(abs(change.change_s), 9), change.latest.total_s


def _status(old: int, new: int, is_edited: bool = False) -> Status:
    return "added" if old == ABSENT else "removed" if new == ABSENT else "edited" if is_edited else "same"


def _pieces(totals: Totals) -> dict[int, dict[Piece, float]]:
    """For each line that is split, the time of its pieces."""
    places, pieces = places_of(totals), {}
    for split in find_splits(places):
        sampled_s = sum_by(split.of_node + 1, places.sampled_s, len(split.pieces) + 1)[1:]
        time_s = sampled_s * places.time_s[split.place] / sampled_s.sum()
        pieces[split.place] = dict(zip(split.pieces, time_s.tolist(), strict=True))
    return pieces


def _main_piece(old: dict[Piece, float], new: dict[Piece, float], change_s: float) -> str:
    if not (old and new and change_s):
        return ""
    shares = {piece: (new.get(piece, 0) - old.get(piece, 0)) / change_s for piece in old | new}
    main = max(shares, key=shares.__getitem__)
    return name_piece(main) if shares[main] > 0.6 and main.name != OTHER else ""


def _step_spread(recording: Recording) -> float:
    """Without what the steps' items explain, or their being recorded."""
    sizes, duration_s = relative_items(recording), recording.steps.mean_s
    duration_s = duration_s if sizes is None else level(duration_s, sizes)[0]
    rows = telling_rows(recording.steps)
    is_recorded = recorded_steps(recording)[rows]
    return jitter(duration_s[rows][is_recorded == (is_recorded.sum() * 2 >= len(is_recorded))])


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
    places = places_of(totals)
    recording = places.recording
    # The number of samples that a line gets varies by its square root.
    sampling_s = 2 * np.sqrt(places.time_s.clip(0) * SAMPLE_S) * ~places.exact
    spread_s = np.maximum(_line_jitter(recording, places) * recording.steps.total, sampling_s)
    return np.append(spread_s, 0), np.append(elapsed(places), 0)


def _line_jitter(recording: Recording, places: Places) -> Floats:
    if len(recording.steps) < FEWEST_STEPS:
        return np.zeros(len(places))
    rows = telling_rows(recording.steps)
    rows = rows[probes(0, len(rows))]
    steps = recording.steps.take(rows)
    cells = (places.of_cost + 1) * (len(steps) + 1) + positions(steps, recording.costs.step)
    by_step = sum_by(cells, recording.costs.time_s, (len(places) + 1) * (len(steps) + 1))
    by_step = steps.per_step(by_step.reshape(len(places) + 1, -1)[1:, :-1])
    if (sizes := relative_items(recording)) is not None:
        for row in np.argsort(-places.time_s)[:MOST_LEVELLED]:
            by_step[row] = level(by_step[row], sizes[rows])[0]
    gaps = np.diff(by_step)
    deviations: Floats = np.median(np.abs(gaps - np.median(gaps, axis=1, keepdims=True)), axis=1)
    return MAD_TO_SIGMA / math.sqrt(2) * deviations
