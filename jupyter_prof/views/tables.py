"""The tables and remarks that the text and the still report share, as cells of plain text."""

import json
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from jupyter_prof.analysis.counters import (
    Series,
    counter_tracks,
    latest_entries,
    mean_over_time,
    step_series,
    steps_at,
    total_energy,
)
from jupyter_prof.analysis.detail import greatest
from jupyter_prof.analysis.gpu.use import gpu_by_function, gpu_by_line
from jupyter_prof.analysis.report.gpu_remarks import PART_NAMES
from jupyter_prof.analysis.report.layers import Part
from jupyter_prof.analysis.report.line_use import memory_by_line
from jupyter_prof.analysis.report.summary import Summary
from jupyter_prof.analysis.steps.buckets import list_rows
from jupyter_prof.analysis.steps.pauses import paused_in_steps, recorded_counts, recorded_s
from jupyter_prof.analysis.totals import Totals
from jupyter_prof.analysis.units import (
    format_bytes,
    format_count,
    format_growth,
    format_quantity,
    format_seconds,
    format_share,
)
from jupyter_prof.analysis.wording import code, list_steps, shorten
from jupyter_prof.model.columns import Ints
from jupyter_prof.model.recording import Recording, SpanLabel
from jupyter_prof.views.gpu import gpu_text, gpus_rows
from jupyter_prof.views.labels import place_of, printable

SMALLEST_MEMORY_SHARE, STANDS_OUT = 0.002, 1.2
MOST_OPERATOR_LINES, MOST_OPERATORS = 6, 3
MOST_NOTES = 20
OWN_ENGINES = ("native", "line_profiler", "")
MOST_FUNCTIONS, MOST_ROWS, MOST_COUNTERS, MOST_SERIES, LONGEST_VALUE = 8, 10, 16, 6, 200


@dataclass(frozen=True)
class Sheet:
    header: list[str]
    rows: list[list[str]]
    numbers: int
    """How many of the first columns hold numbers."""
    left_out: int = 0

    def without_blank_columns(self) -> "Sheet":
        kept = [i for i in range(len(self.header)) if i < self.numbers or any(row[i] for row in self.rows)]
        return replace(self, header=[self.header[i] for i in kept], rows=[[row[i] for i in kept] for row in self.rows])


def count_text(count: int, exact: bool) -> str:
    """None for a line that only continues a statement, or that only samples saw."""
    return f"{'' if exact else '≥'}{count:,}" if count else ""


def time_text(seconds: float, exact: bool) -> str:
    return ("" if exact or not seconds else "~") + format_seconds(seconds)


def value_text(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.6g}"
    try:
        text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)
    except (ValueError, TypeError, RecursionError):
        text = "…"
    return printable(shorten(text, LONGEST_VALUE))


def functions_sheet(totals: Totals) -> Sheet:
    recording, functions = totals.recording, totals.functions
    rows, gpu = [], gpu_by_function(totals)
    for row in np.argsort(-np.fmax(functions.total_s, gpu[0] if gpu else 0), kind="stable")[:MOST_FUNCTIONS]:
        function = recording.functions[functions.function[row]]
        rows.append(
            [
                time_text(functions.total_s[row], function.exact),
                time_text(functions.self_s[row], function.exact),
                count_text(functions.calls[row], function.exact),
                *([gpu_text(gpu[0][row])] if gpu else []),
                place_of(recording.sources[function.source].file, function.line),
                function.name,
            ]
        )
    numbers = ["total", "self", "calls", *["GPU"] * bool(gpu)]
    return Sheet([*numbers, "line", "function"], rows, len(numbers)).without_blank_columns()


def ranked_lines(totals: Totals) -> Ints:
    """The rows of the lines, the costliest first. A launch can be quick and still be what costs."""
    lines, gpu = totals.lines, gpu_by_line(totals)
    return np.lexsort((-lines.total_s, -np.fmax(lines.self_s, gpu[1] if gpu else 0)))


def further_sheets(summary: Summary) -> list[Sheet]:
    """Those of GPUs, spans, memory, counters, events and entries that have rows."""
    totals, recording = summary.totals, summary.recording
    sheets = [
        Sheet([*PART_NAMES, "process", "device"], gpus_rows(totals), len(PART_NAMES)),
        _spans(summary),
        _modules(summary),
        _operators(summary),
        _memory(totals),
        _counters(recording),
        _events(recording),
        _entries(recording),
    ]
    return [sheet.without_blank_columns() for sheet in sheets if sheet.rows]


def _spans(summary: Summary) -> Sheet:
    recording, totals = summary.by_family, summary.label_totals
    top = totals.take(slice(MOST_ROWS))
    rows = [
        [format_seconds(self_s), format_seconds(total_s), f"{count:,}", label.kind, _category(label), label.name]
        for self_s, total_s, count, index in zip(top.self_s, top.total_s, top.count, top.label, strict=True)
        for label in [recording.labels[index]]
    ]
    return Sheet(["self", "total", "count", "kind", "category", "span"], rows, 3, len(totals) - len(rows))


def _modules(summary: Summary) -> Sheet:
    """Most of a module's time is in its operators, so the table of spans by their own time seldom has it."""
    labels, totals = summary.by_family.labels, summary.label_totals
    totals = totals.take(np.array([each.kind == "module" for each in labels], bool)[totals.label])
    top = totals.take(np.argsort(-totals.total_s, kind="stable")[:MOST_ROWS])
    rows = [
        [format_seconds(total_s), f"{count:,}", shorten(labels[index].category, 30), labels[index].name]
        for total_s, count, index in zip(top.total_s, top.count, top.label, strict=True)
    ]
    return Sheet(["total", "calls", "class", "module"], rows, 2, len(totals) - len(rows))


def _operators(summary: Summary) -> Sheet:
    """The lines with the most time in operators, each with its costliest."""
    found, labels, lines = summary.line_operators[0], summary.by_family.labels, summary.totals.lines
    rows, all_lines = [], list(dict.fromkeys(found.row.tolist()))
    for row in all_lines[:MOST_OPERATOR_LINES]:
        own, source = found.take(found.row == row), summary.recording.sources[lines.source[row]]
        names = (shorten(labels[each].name.removeprefix("aten::"), 28) for each in own.label[:MOST_OPERATORS])
        shares = ", ".join(f"{name} {format_share(share)}" for name, share in zip(names, own.share, strict=False))
        text = shorten(source.line(lines.line[row]).strip(), 24)
        rows.append(
            [format_seconds(own.self_s[0] / own.share[0]), place_of(source.file, lines.line[row]), text, shares]
        )
    return Sheet(["operators", "line", "source", "costliest"], rows, 1, len(all_lines) - len(rows))


def _category(label: SpanLabel) -> str:
    """All that sets it apart from other labels of its name."""
    parts = (label.domain, "" if label.category == label.kind else label.category, label.detail)
    return shorten(" · ".join(filter(None, parts)), 36 if label.domain or label.detail else 20)


def _events(recording: Recording) -> Sheet:
    """By name, in the order in which each first happened."""
    events, rows = recording.events, []
    labels, firsts = np.unique(events.label, return_index=True)
    counts = np.bincount(events.label, events.count).astype(np.int64)[labels]
    for row in np.argsort(firsts)[:MOST_ROWS]:
        label, time_s = recording.labels[labels[row]], events.time_s[events.label == labels[row]]
        where = list_rows(recording.steps.take(np.isin(recording.steps.number, steps_at(recording.steps, time_s))))
        rows.append([f"{counts[row]:,}", format_seconds(time_s[0]), where, _category(label), label.name])
    return Sheet(["times", "first at", "in steps", "category", "event"], rows, 2, len(labels) - len(rows))


def _memory(totals: Totals) -> Sheet:
    rows, lines = [], memory_by_line(totals)
    for index, line, on_gpu, growth, peak in lines[:MOST_ROWS]:
        if max(growth, peak) < SMALLEST_MEMORY_SHARE * max(lines[0][3:]):
            break
        source = totals.recording.sources[index]
        where = ["GPU" if on_gpu else "RAM", place_of(source.file, line), source.line(line).strip()]
        rows.append([format_growth(growth), format_bytes(peak), *where])
    return Sheet(["growth", "peak", "in", "line", "source"], rows, 2, len(lines) - len(rows))


def _counters(recording: Recording) -> Sheet:
    tracks, rows = [track for track in counter_tracks(recording) if track.values.any()], []
    for track in tracks[:MOST_COUNTERS]:
        mean = mean_over_time(track, recording.start_s, recording.start_s + recording.wall_s)
        values = (track.values.min(), mean, track.values.max())
        rows.append([*(format_quantity(value, track.unit) for value in values), track.name])
    return Sheet(["least", "mean", "most", "counter"], rows, 3, len(tracks) - len(rows))


def _entries(recording: Recording) -> Sheet:
    entries = latest_entries(recording)
    rows = [
        [f"{count:,}", shorten(entry.category, 24), shorten(entry.name, 32), value_text(entry.value)]
        for entry, count in entries[:MOST_ROWS]
    ]
    return Sheet(["times", "category", "name", "last value"], rows, 1, len(entries) - len(rows))


def series_with_captions(recording: Recording) -> list[tuple[Series, str]]:
    return [(each, f"{shorten(each.name, 40)}: {_course(each)}") for each in step_series(recording)[:MOST_SERIES]]


def _course(series: Series) -> str:
    values, unit = series.values, series.unit
    if not series.is_level:
        usual, top = float(np.median(values)), int(values.argmax())
        most = f", and {format_quantity(values[top], unit)} in step {series.at[top]}"
        return f"typically {format_quantity(usual, unit)}{most if values[top] > STANDS_OUT * usual else ''}"
    course = f"from {format_quantity(values[0], unit)} to {format_quantity(values[-1], unit)}"
    if odd := series.at[~np.isfinite(values)].tolist():
        return f"{course}, not finite in step{'s' * (len(odd) > 1)} {list_steps(odd)}"
    if np.abs(values).max() / STANDS_OUT > np.abs(values[[0, -1]]).max():
        return f"{course}, reaching {format_quantity(values[np.abs(values).argmax()], unit)}"
    return course


def steps_title(recording: Recording, scale: str) -> str:
    steps, counts = recording.steps, recorded_counts(recording)
    lit = steps.take(counts > 0)
    listed = list_rows(lit) if counts.sum() == lit.total else f"{counts.sum():,} of them"
    recorded = "" if counts.sum() == steps.total else f", with lines in {listed or 'none'}"
    return f"Steps {list_rows(steps)}{scale}{recorded}" + ", with folded steps at their bucket’s mean" * steps.is_folded


def epoch_starts(recording: Recording) -> Ints:
    """The positions of the steps that begin an epoch. None where there is only one."""
    epochs = recording.step_tags.epoch
    starts = np.flatnonzero((np.diff(epochs, prepend=-1) != 0) & (epochs >= 0))
    return starts if len(starts) > 1 else starts[:0]


def epochs_sentence(recording: Recording) -> str:
    numbers = recording.steps.number[epoch_starts(recording)].tolist()
    listed = ", ".join(map(str, numbers if len(numbers) <= 8 else [*numbers[:4], "…", numbers[-1]]))
    return f"Epochs begin at steps {listed}" if numbers else ""


def slowest_steps(recording: Recording, most: int) -> str:
    steps, tags, named = recording.steps, recording.step_tags, []
    singles = np.flatnonzero(steps.count == 1)
    ranked = singles[greatest(steps.duration_s[singles], most)]
    # Further down, a folded step would come first.
    hidden_s = np.nan_to_num(steps.longest_s[steps.count > 1]).max(initial=0)
    for row in ranked[: max(int((steps.duration_s[ranked] >= hidden_s).sum()), 1)]:
        label = f"{shorten(recording.step_labels[tags.label[row]], 30)}, " if len(tags) and tags.label[row] >= 0 else ""
        named.append(f"{steps.number[row]} ({label}{format_seconds(steps.duration_s[row])})")
    return "Slowest: " * bool(named) + ", ".join(named)


def part_share(recording: Recording, part: Part) -> str:
    """Of the steps' recorded time."""
    steps_s = float((recording.steps.duration_s - paused_in_steps(recording)).sum())
    return format_share(part.seconds.sum() / steps_s) if steps_s > 0 else ""


def part_shares(recording: Recording, parts: list[Part]) -> str:
    shares = ", ".join(f"{code(part.name)} {part_share(recording, part)}" for part in parts)
    return shares and f"Of the steps: {shares}."


def sampling_legend(totals: Totals) -> str:
    functions = totals.recording.functions
    is_exact = totals.lines.exact.all() and all(functions[each].exact for each in totals.functions.function)
    return "" if is_exact else "~ is a sampled time, and ≥ a count that is a lower bound."


def run_facts(totals: Totals) -> list[str]:
    """Sentences for the footer."""
    recording = totals.recording
    facts = [] if recording.engine in OWN_ENGINES else [f"Recorded by {code(recording.engine)}."]
    if len(recording.pauses):
        facts.append(f"Shares are of the {format_seconds(recorded_s(recording))} in which detail was recorded.")
    if joules := total_energy(recording):
        each = f", or {format_quantity(joules / recording.wall_s, 'W')}" if recording.wall_s else ""
        facts.append(f"Energy: {format_quantity(joules, 'J')}{each}.")
    compiled = [
        f"{code(each.name)} ({shorten(each.compiled_by, 40)})" for each in recording.functions if each.compiled_by
    ]
    if compiled:
        facts.append(
            f"Compiled, so their lines are not measured: {', '.join(compiled[:5])}{', …' * (len(compiled) > 5)}."
        )
        if any(recording.functions[each].compiled_by for each in np.unique(totals.lines.function)):
            facts.append("A time on such a line is of its uncompiled runs only, as when the compiler traced it.")
    return facts


def setup(recording: Recording) -> list[tuple[str, str]]:
    """The options that were set and the versions, each under its title."""
    provenance = recording.provenance
    options = [f"{name}={value_text(value)}" for name, value in provenance.options.items() if value]
    versions = [f"{name} {version}" for name, version in provenance.versions.items()]
    titled = (("Options", options), ("Versions", versions))
    return [(title, printable(shorten(", ".join(items), 2000))) for title, items in titled if items]


def shown_notes(recording: Recording) -> list[str]:
    notes, hidden = list(recording.notes[:MOST_NOTES]), len(recording.notes) - MOST_NOTES
    return [*notes, f"`Profile.notes` has {format_count(hidden, 'more note')}."] if hidden > 0 else notes
