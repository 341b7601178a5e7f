"""The report as plain text, for terminals and for front ends that show nothing richer."""

import textwrap
import unicodedata
from collections.abc import Sequence

import numpy as np

from jupyter_prof.analysis.counters import Series
from jupyter_prof.analysis.detail import slowest_rows
from jupyter_prof.analysis.gpu.use import gpu_by_line
from jupyter_prof.analysis.processes.heat import SLICES
from jupyter_prof.analysis.report.layers import Layers
from jupyter_prof.analysis.report.line_use import cores_in_use
from jupyter_prof.analysis.report.summary import Summary
from jupyter_prof.analysis.report.verdict import overhead
from jupyter_prof.analysis.steps.buckets import steps_before
from jupyter_prof.analysis.steps.pauses import recorded_s
from jupyter_prof.analysis.totals import Totals
from jupyter_prof.analysis.units import format_count, format_seconds, format_share
from jupyter_prof.analysis.wording import shorten
from jupyter_prof.model.recording import Steps
from jupyter_prof.views.gpu import gpu_text, shares_by_bar
from jupyter_prof.views.graph.captions import mention
from jupyter_prof.views.heat import OVER_PROCESSES, caption, loss_text, overall
from jupyter_prof.views.labels import BARS, place_of, printable
from jupyter_prof.views.tables import (
    Sheet,
    count_text,
    epochs_sentence,
    functions_sheet,
    further_sheets,
    part_shares,
    ranked_lines,
    run_facts,
    sampling_legend,
    series_with_captions,
    setup,
    slowest_steps,
    steps_title,
    time_text,
)

WIDTH = 96
MOST_LINES, MOST_BARS, MOST_SLOW_STEPS = 12, 80, 5
MOST_PROCESSES, LONGEST_PROCESS = 10, 20
SMALLEST_SHARE = 0.002


def text_report(summary: Summary) -> str:
    totals = summary.totals
    tables = [_lines(totals), *map(_sheet, [functions_sheet(totals), *further_sheets(summary)])]
    sections = [_verdict(summary), _steps(summary), _processes(summary), *tables, _footer(totals)]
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


def sparkline(steps: Steps, steps_a_bar: int, tallest_s: float) -> str:
    slowest_s = steps.mean_s[slowest_rows(steps, steps_a_bar)]
    return "".join(BARS[height] for height in np.rint(slowest_s / (tallest_s or 1) * (len(BARS) - 1)).astype(int))


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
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
    for remark in summary.remarks:
        lines += wrap(remark, "- ")
    return lines + wrap(summary.change)


def _steps(summary: Summary) -> list[str]:
    recording, steps = summary.recording, summary.recording.steps
    if len(steps) < 2:
        return []
    steps_a_bar = -(-steps.total // MOST_BARS)
    scale = f" (a bar is the slowest of {steps_a_bar:,})" if steps_a_bar > 1 else ""
    lines = [
        *wrap(steps_title(recording, scale)),
        sparkline(steps, steps_a_bar, float(steps.mean_s.max())),
        *wrap(slowest_steps(recording, MOST_SLOW_STEPS)),
        *wrap(epochs_sentence(recording)),
        *wrap(part_shares(recording, Layers(summary).parts)),
    ]
    outside_s = recording.wall_s - float(steps.duration_s.sum())
    if outside_s > 0.01 * recording.wall_s:
        lines.append(f"Outside the steps: {format_seconds(outside_s)}")
    if (shares := shares_by_bar(summary.totals, steps_a_bar)) is not None:
        heights = ("·" if np.isnan(idle) else BARS[round((1 - idle) * (len(BARS) - 1))] for idle in shares[-1])
        lines += ["GPU busy, from none of a step to all" + " (· is not recorded)" * bool(np.isnan(shares).any())]
        lines += ["".join(heights)]
    for series, title in series_with_captions(recording):
        lines += [*wrap(title), _curve(series, steps, steps_a_bar)]
    return lines


def _processes(summary: Summary) -> list[str]:
    if not (heat := summary.heat):
        return []
    rows, steps_a_column = heat.rows(MOST_PROCESSES), max(-(-summary.recording.steps.total // SLICES), 1)
    columns, cells = heat.columns_under(steps_a_column), []
    for row in rows:
        bars = "".join(" " if np.isnan(each) else BARS[round(each * (len(BARS) - 1))] for each in row.level[columns])
        figure, course = ("lost", loss_text(row)) if row.loss else (overall(row), bars)
        cells.append([shorten(row.name, LONGEST_PROCESS), figure.rjust(6), course])
    return [*wrap(caption(heat, rows, summary.recording, steps_a_column)), *table(["", "", ""], cells, 0)[1:]]


def _curve(series: Series, steps: Steps, steps_a_bar: int) -> str:
    """Under the steps' bars. `!` is a value that is not finite."""
    bars, is_finite = steps_before(steps, series.at) // steps_a_bar, np.isfinite(series.values)
    marks = np.full(min(int(bars.max()) + 1, MOST_BARS), " ")
    bars, heights = bars.clip(0, len(marks) - 1), np.zeros(len(marks), np.int64)
    np.maximum.at(heights, bars[is_finite], np.rint(series.heights() * (len(BARS) - 1)).astype(np.int64))
    marks[bars[is_finite]] = np.array(list(BARS))[heights[bars[is_finite]]]
    marks[bars[~is_finite]] = "!"
    return "".join(marks)


def _lines(totals: Totals) -> list[str]:
    recording, lines = totals.recording, totals.lines
    whole_s, cores = recorded_s(recording), cores_in_use(totals)
    order, gpu = ranked_lines(totals), gpu_by_line(totals)
    order = order[np.fmax(lines.total_s, gpu[0] if gpu else 0)[order] >= SMALLEST_SHARE * whole_s]
    rows = []
    for row in order[:MOST_LINES]:
        source, exact = recording.sources[lines.source[row]], lines.exact[row]
        rows.append(
            [
                format_share(lines.self_s[row] / whole_s) if whole_s else "",
                time_text(lines.self_s[row], exact),
                time_text(lines.total_s[row], exact),
                count_text(lines.hits[row], exact),
                *([gpu_text(gpu[1][row]), gpu_text(gpu[0][row])] if gpu else []),
                *[f"{cores[row]:.1f}" if cores[row] else ""] * bool(cores.any()),
                place_of(source.file, lines.line[row]),
                source.line(lines.line[row]).strip(),
            ]
        )
    numbers = ["share", "self", "total", "hits", *["GPU self", "GPU total"] * bool(gpu), *["cores"] * bool(cores.any())]
    listed = table([*numbers, "line", "source"], rows, len(numbers))
    rest = len(lines) - len(rows)
    return [*listed, f"and {format_count(rest, 'cheaper line')}"] if rows and rest else listed


def _sheet(sheet: Sheet) -> list[str]:
    return table(sheet.header, sheet.rows, sheet.numbers) + [f"and {sheet.left_out:,} more"] * bool(sheet.left_out)


def _footer(totals: Totals) -> list[str]:
    recording, lines = totals.recording, wrap(sampling_legend(totals))
    if len(recording.processes) > 1:
        lines.append(OVER_PROCESSES)
    elif (recording.costs.lane != recording.costs.lane[:1]).any():
        lines.append("Times add up over threads and tasks, so shares can exceed 100%.")
    lines += wrap(" ".join(run_facts(totals)))
    lines += wrap(mention(recording.graph))
    for note in recording.notes:
        lines += wrap(note, "Note: ")
    for title, text in setup(recording):
        lines += wrap(text, f"{title}: ")
    return lines + wrap(overhead(recording))
