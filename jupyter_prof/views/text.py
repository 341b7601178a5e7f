"""The report as plain text, for terminals and for front ends that show nothing richer."""

import textwrap
import unicodedata
from collections.abc import Sequence

import numpy as np

from jupyter_prof.analysis.summary import Summary
from jupyter_prof.analysis.totals import Totals
from jupyter_prof.analysis.units import format_count, format_seconds, format_share
from jupyter_prof.analysis.verdict import overhead
from jupyter_prof.model.columns import Floats
from jupyter_prof.model.recording import Recording
from jupyter_prof.views.labels import place_of, printable

WIDTH = 96
MOST_LINES, MOST_FUNCTIONS, MOST_BARS, MOST_SLOW_STEPS = 12, 8, 80, 5
SMALLEST_SHARE = 0.002
BARS = "▁▂▃▄▅▆▇█"


def text_report(summary: Summary) -> str:
    totals, recording = summary.totals, summary.recording
    tables = [_lines(totals), _functions(totals)]
    sections = [_verdict(summary), _steps(recording), *tables, _footer(totals)]
    return "\n\n".join("\n".join(section) for section in sections if section)


def text_title(summary: Summary) -> str:
    name = summary.recording.name
    return printable(f"{name}: {summary.headline}" if name else summary.headline)


def wrap(text: str, bullet: str = "") -> list[str]:
    return textwrap.wrap(
        printable(text), WIDTH, initial_indent=bullet, subsequent_indent=" " * len(bullet), break_on_hyphens=False
    )


def table(header: Sequence[str], rows: Sequence[Sequence[str]], numbers: int) -> list[str]:
    """The first `numbers` columns are aligned to the right. The last column is cut to fit."""
    cells = [[printable(cell[: 2 * WIDTH]) for cell in row] for row in (header, *rows)]
    widths = [max(_width(row[column]) for row in cells) for column in range(len(header))]
    lines = []
    for row in cells:
        gaps = [" " * (width - _width(cell)) for cell, width in zip(row, widths, strict=True)]
        padded = [
            gap + cell if i < numbers else cell + gap for i, (cell, gap) in enumerate(zip(row, gaps, strict=True))
        ]
        lines.append(_cut("  ".join(padded).rstrip()))
    return lines if rows else []


def sparkline(durations_s: Floats, steps_a_bar: int, tallest_s: float) -> str:
    slowest_s = np.maximum.reduceat(durations_s, np.arange(0, len(durations_s), steps_a_bar))
    return "".join(BARS[height] for height in np.rint(slowest_s / (tallest_s or 1) * (len(BARS) - 1)).astype(int))


def _width(text: str) -> int:
    return sum(2 if unicodedata.east_asian_width(each) in "WF" else not unicodedata.combining(each) for each in text)


def _cut(text: str) -> str:
    if _width(text) <= WIDTH:
        return text
    text = text[:WIDTH]
    while _width(text) >= WIDTH:
        text = text[:-1]
    return text + "…"


def _verdict(summary: Summary) -> list[str]:
    lines = wrap(text_title(summary))
    for finding in summary.verdict:
        lines += wrap(finding.message, "- ")
    return lines + wrap(summary.change)


def _steps(recording: Recording) -> list[str]:
    steps = recording.steps
    if len(steps) < 2:
        return []
    steps_a_bar = -(-len(steps) // MOST_BARS)
    slowest = np.argsort(-steps.duration_s, kind="stable")[:MOST_SLOW_STEPS]
    scale = f" (a bar is the slowest of {steps_a_bar:,})" if steps_a_bar > 1 else ""
    lines = [
        f"Steps {steps.number[0]}–{steps.number[-1]}{scale}",
        sparkline(steps.duration_s, steps_a_bar, float(steps.duration_s.max())),
        *wrap("Slowest: " + ", ".join(f"{steps.number[i]} ({format_seconds(steps.duration_s[i])})" for i in slowest)),
    ]
    outside_s = recording.wall_s - float(steps.duration_s.sum())
    if outside_s > 0.01 * recording.wall_s:
        lines.append(f"Outside the steps: {format_seconds(outside_s)}")
    return lines


def _count(count: int, exact: bool) -> str:
    """None for a line that only continues a statement, or that only samples saw."""
    return f"{'' if exact else '≥'}{count:,}" if count else ""


def _time(seconds: float, exact: bool) -> str:
    return ("" if exact or not seconds else "~") + format_seconds(seconds)


def _lines(totals: Totals) -> list[str]:
    recording, lines = totals.recording, totals.lines
    order = np.lexsort((-lines.total_s, -lines.self_s))
    order = order[lines.total_s[order] >= SMALLEST_SHARE * recording.wall_s]
    rows = []
    for row in order[:MOST_LINES]:
        source, exact = recording.sources[lines.source[row]], lines.exact[row]
        rows.append(
            [
                format_share(lines.self_s[row] / recording.wall_s) if recording.wall_s else "",
                _time(lines.self_s[row], exact),
                _time(lines.total_s[row], exact),
                _count(lines.hits[row], exact),
                place_of(source.file, lines.line[row]),
                source.line(lines.line[row]).strip(),
            ]
        )
    listed = table(["share", "self", "total", "hits", "line", "source"], rows, numbers=4)
    rest = len(lines) - len(rows)
    return [*listed, f"and {format_count(rest, 'cheaper line')}"] if rows and rest else listed


def _functions(totals: Totals) -> list[str]:
    recording, functions = totals.recording, totals.functions
    rows = []
    for row in np.argsort(-functions.total_s, kind="stable")[:MOST_FUNCTIONS]:
        function = recording.functions[functions.function[row]]
        rows.append(
            [
                _time(functions.total_s[row], function.exact),
                _time(functions.self_s[row], function.exact),
                _count(functions.calls[row], function.exact),
                place_of(recording.sources[function.source].file, function.line),
                function.name,
            ]
        )
    return table(["total", "self", "calls", "line", "function"], rows, numbers=3)


def _footer(totals: Totals) -> list[str]:
    recording, lines = totals.recording, []
    if not totals.lines.exact.all() or not all(recording.functions[i].exact for i in totals.functions.function):
        lines.append("~ is a sampled time, and ≥ a count that is a lower bound.")
    if len(np.unique(recording.costs.lane)) > 1:
        lines.append("Times add up over threads and tasks, so shares can exceed 100%.")
    for note in recording.notes:
        lines += wrap(note, "Note: ")
    return lines + wrap(overhead(recording))
