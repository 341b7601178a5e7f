"""The report as plain HTML, for wherever scripts do not run. It uses only what JupyterLab's sanitizer keeps."""

import base64
import re
from collections.abc import Sequence
from html import escape

import numpy as np

from jupyter_prof.analysis.counters import Series
from jupyter_prof.analysis.detail import slowest_rows
from jupyter_prof.analysis.gpu.use import gpu_by_line
from jupyter_prof.analysis.processes.heat import HeatRow
from jupyter_prof.analysis.report.gpu_remarks import PART_NAMES
from jupyter_prof.analysis.report.layers import Layers
from jupyter_prof.analysis.report.line_use import cores_in_use
from jupyter_prof.analysis.report.summary import Summary
from jupyter_prof.analysis.report.verdict import overhead
from jupyter_prof.analysis.steps.buckets import offsets, steps_before
from jupyter_prof.analysis.steps.pauses import recorded_s
from jupyter_prof.analysis.totals import Totals
from jupyter_prof.analysis.units import format_seconds, format_share
from jupyter_prof.analysis.wording import capitalized, shorten
from jupyter_prof.model.columns import Floats, Ints
from jupyter_prof.model.recording import Recording, Steps
from jupyter_prof.views.colours import (
    BUSY_COLOUR,
    FAINT,
    GREY,
    NOT_RECORDED,
    PALEST,
    PALETTE,
    PART_COLOURS,
    SLOW_COLOUR,
    layer_colours,
)
from jupyter_prof.views.gpu import gpu_text, shares_by_bar
from jupyter_prof.views.graph.captions import mention
from jupyter_prof.views.heat import OVER_PROCESSES, caption, loss_text, overall
from jupyter_prof.views.labels import name_text, place_of, printable, sentence
from jupyter_prof.views.markup import NO_MATH, code_markup, swatch
from jupyter_prof.views.tables import (
    Sheet,
    count_text,
    epoch_starts,
    epochs_sentence,
    functions_sheet,
    further_sheets,
    part_share,
    ranked_lines,
    run_facts,
    sampling_legend,
    series_with_captions,
    setup,
    shown_notes,
    slowest_steps,
    steps_title,
)

MOST_BARS, MOST_LINES, MOST_SLOW_STEPS, MOST_EPOCHS, LONGEST_LINE = 120, 10, 5, 40, 80
CHART_WIDTH, CHART_HEIGHT, CURVE_HEIGHT = 720, 90, 32
MOST_PROCESSES, SHADES, ROW_HEIGHT, NAMES_WIDTH, LONGEST_PROCESS = 16, 8, 15, 170, 18


def still(summary: Summary) -> str:
    totals, layers = summary.totals, Layers(summary)
    parts = [
        verdict(summary),
        _steps(summary, layers),
        _processes(summary),
        _lines(summary, dict(zip(layers.rows, PALETTE, strict=False))) or _sheet(functions_sheet(totals)),
        *map(_sheet, further_sheets(summary)),
        _footer(totals),
    ]
    return f'<div class="jupyter-prof-still {NO_MATH}">{"".join(parts)}</div>'


def verdict(summary: Summary) -> str:
    name = f"{escape(name_text(summary.recording.name))}: " if summary.recording.name else ""
    findings = "".join(
        f"<li>{_sentence(each)}</li>" for each in (*(f.message for f in summary.verdict), *summary.remarks)
    )
    parts = [
        _paragraph(f"<b>{name}{_sentence(summary.headline)}</b>"),
        f'<ul style="margin-top:0;margin-bottom:6px">{findings}</ul>' if findings else "",
        _paragraph(_sentence(summary.change)) if summary.change else "",
    ]
    return f'<div class="{NO_MATH}">{"".join(parts)}</div>'


def _paragraph(markup: str, colour: str = "inherit") -> str:
    return f'<div style="margin-bottom:6px;color:{colour}">{markup}</div>'


def _sentence(text: str) -> str:
    return "".join(code_markup(part) if index % 2 else escape(part) for index, part in enumerate(sentence(text)))


def _picture(meaning: str, height: int, shapes: str, summary: Summary) -> str:
    """All of a report's are equally wide, so that they stay lined up where a narrow page shrinks them."""
    width = CHART_WIDTH + NAMES_WIDTH * (summary.heat is not None)
    size = f'width="{width}" height="{height}" viewBox="0 0 {width} {height}"'
    data = base64.b64encode(f'<svg xmlns="http://www.w3.org/2000/svg" {size}>{shapes}</svg>'.encode()).decode()
    return f'<div><img alt="{meaning}" src="data:image/svg+xml;base64,{data}"></div>'


def _steps(summary: Summary, layers: Layers) -> str:
    recording, steps = summary.recording, summary.recording.steps
    if len(steps) < 2:
        return ""
    steps_a_bar = -(-steps.total // MOST_BARS)
    scale = f", each bar the slowest of {steps_a_bar:,}" if steps_a_bar > 1 else ""
    sentences = steps_title(recording, scale), epochs_sentence(recording), slowest_steps(recording, MOST_SLOW_STEPS)
    title = escape(printable(". ".join(filter(None, sentences))))
    legend = [
        swatch(colour)
        + code_markup(name_text(shorten(part.name, LONGEST_LINE)))
        + escape(f" {part_share(recording, part)}")
        for part, colour in zip(layers.parts, layer_colours(layers)[len(layers.rows) :], strict=True)
    ]
    pitch = min(CHART_WIDTH / -(-steps.total // steps_a_bar), 40)
    parts = [
        _picture(
            "Step durations, stacked by line", CHART_HEIGHT, _bars(recording, layers, steps_a_bar, pitch), summary
        ),
        _paragraph("&emsp; ".join(["Of the steps:", *legend])) if legend else "",
        _paragraph(title, FAINT),
    ]
    if (shares := shares_by_bar(summary.totals, steps_a_bar)) is not None:
        names = [swatch(colour) + name for colour, name in zip(PART_COLOURS, PART_NAMES, strict=True)]
        parts += [
            _picture("What the GPU did in each step", CURVE_HEIGHT, _split_bars(shares, pitch), summary),
            _paragraph(
                "&emsp; ".join(["GPU:", *names, *["blank: not recorded"] * bool(np.isnan(shares).any())]), FAINT
            ),
        ]
    for series, text in series_with_captions(recording):
        curve = _curve(series.reduced(2 * MOST_BARS), steps, pitch / steps_a_bar)
        parts += [
            _picture("A number against the steps", CURVE_HEIGHT, curve, summary),
            _paragraph(escape(printable(text)), FAINT),
        ]
    return "".join(parts)


def _processes(summary: Summary) -> str:
    """The names are on the right, so that the columns stand under the bars."""
    if not (heat := summary.heat):
        return ""
    rows, steps_a_bar = heat.rows(MOST_PROCESSES), max(-(-summary.recording.steps.total // MOST_BARS), 1)
    columns = heat.columns_under(steps_a_bar)
    pitch, shapes = min(CHART_WIDTH / len(columns), 40), []
    for index, row in enumerate(rows):
        name = escape(printable(f"{shorten(row.name, LONGEST_PROCESS)} · {'lost' if row.loss else overall(row)}"))
        label = f'<text x="{pitch * len(columns) + 6:.0f}" y="11">{name.removesuffix(" · ")}</text>'
        cells = _cells(row, columns, pitch, 0.8 if heat.by_step else 1)
        shapes.append(f'<g transform="translate(0 {index * ROW_HEIGHT})">{cells}{label}</g>')
    # XML has no way to write these two.
    drawing = re.sub("[\ufffe\uffff]", "?", "".join(shapes))
    drawing = f'<g font-family="sans-serif" font-size="11" fill="{FAINT}">{drawing}</g>'
    losses = [f"Lost: {shorten(row.name, LONGEST_LINE)}; {shorten(loss_text(row), 200)}." for row in rows if row.loss]
    text = " ".join([caption(heat, rows, summary.recording, steps_a_bar), *losses])
    picture = _picture("How busy each process was", len(rows) * ROW_HEIGHT, drawing, summary)
    return picture + _paragraph(escape(printable(text)), FAINT)


def _cells(row: HeatRow, columns: Ints, pitch: float, filled: float) -> str:
    shades, paths = np.rint(row.level[columns] * SHADES), []
    for shade in np.unique(shades[np.isfinite(shades)]):
        path = "".join(f"M{(bar + 0.5) * pitch:.0f} 0v{ROW_HEIGHT - 1}" for bar in np.flatnonzero(shades == shade))
        paths.append(f'<path stroke-opacity="{PALEST + (1 - PALEST) * shade / SHADES:.2f}" d="{path}"/>')
    colour = SLOW_COLOUR if row.measure == "own" else BUSY_COLOUR
    return f'<g stroke="{colour}" stroke-width="{pitch * filled:.1f}">{"".join(paths)}</g>'


def _bars(recording: Recording, layers: Layers, steps_a_bar: int, pitch: float) -> str:
    slowest = slowest_rows(recording.steps, steps_a_bar)
    heights = np.array(layers.seconds(slowest)) / (recording.steps.mean_s.max() or 1) * CHART_HEIGHT
    tops = np.rint(np.cumsum(heights, axis=0)).astype(np.int64).tolist()
    edges = np.rint(offsets(recording.steps)[epoch_starts(recording)[1:]] / steps_a_bar * pitch)
    rules = "".join(f"M{x:.0f} 0v{CHART_HEIGHT}" for x in edges) if len(edges) <= MOST_EPOCHS else ""
    epochs = rules and f'<path stroke="{FAINT}" stroke-dasharray="2" d="{rules}"/>'
    return _stacked([*layer_colours(layers), GREY, NOT_RECORDED], tops, pitch, CHART_HEIGHT) + epochs


def _split_bars(shares: Floats, pitch: float) -> str:
    tops = np.rint(np.cumsum(np.nan_to_num(shares), axis=0) * CURVE_HEIGHT).astype(np.int64).tolist()
    return _stacked(PART_COLOURS, tops, pitch, CURVE_HEIGHT)


def _stacked(colours: Sequence[str], tops: list[list[int]], pitch: float, height: int) -> str:
    paths = []
    for colour, lows, highs in zip(colours, [[0] * len(tops[0]), *tops], tops, strict=False):
        path = "".join(
            f"M{(bar + 0.5) * pitch:.0f} {height - low}v-{high - low}"
            for bar, (low, high) in enumerate(zip(lows, highs, strict=True))
            if high > low
        )
        paths.append(f'<path stroke="{colour}" d="{path}"/>')
    return f'<g stroke-width="{pitch * 0.8:.1f}">{"".join(paths)}</g>'


def _curve(series: Series, steps: Steps, pitch: float) -> str:
    is_finite, across = np.isfinite(series.values), (steps_before(steps, series.at) + 0.5) * pitch
    down = CURVE_HEIGHT - 2 - series.heights() * (CURVE_HEIGHT - 4)
    points = " ".join(f"{x:.0f},{y:.0f}" for x, y in zip(across[is_finite], down, strict=True))
    odd = "".join(f"M{x:.0f} 0v{CURVE_HEIGHT}" for x in across[~is_finite])
    line = f'<polyline fill="none" stroke="{PALETTE[0]}" stroke-width="1.5" points="{points}"/>'
    return f'{line}<path stroke="{PALETTE[5]}" d="{odd}"/>'


def _lines(summary: Summary, colours: dict[int, str]) -> str:
    recording, lines = summary.recording, summary.totals.lines
    whole_s, cores, rows = recorded_s(recording), cores_in_use(summary.totals), []
    gpu = gpu_by_line(summary.totals)
    for row in ranked_lines(summary.totals)[:MOST_LINES].tolist():
        source, number, exact = recording.sources[lines.source[row]], int(lines.line[row]), lines.exact[row]
        about = "" if exact else "~"
        cells = [
            swatch(colours.get(row, GREY)) + code_markup(printable(shorten(source.line(number).strip(), LONGEST_LINE))),
            escape(printable(place_of(source.file, number))) + (f" · {cores[row]:.1f} cores" if cores[row] else ""),
            about + format_seconds(lines.self_s[row]),
            format_share(lines.self_s[row] / whole_s) if whole_s else "",
            about + format_seconds(lines.total_s[row]),
            count_text(lines.hits[row], exact),
            *([gpu_text(gpu[1][row]), gpu_text(gpu[0][row])] if gpu else []),
        ]
        rows.append(cells)
    return _table(
        ["Line", "Where", "Self", "Share", "Total", "Hits", *["GPU self", "GPU total"] * bool(gpu)], rows, texts=2
    )


def _sheet(sheet: Sheet) -> str:
    """The text columns move to the front, as in the table of lines."""
    header, *rows = (
        [escape(printable(shorten(cell, LONGEST_LINE))) for cell in row[sheet.numbers :] + row[: sheet.numbers]]
        for row in ([*map(capitalized, sheet.header)], *sheet.rows)
    )
    more = _paragraph(f"and {sheet.left_out:,} more", FAINT) if sheet.left_out else ""
    return _table(header, rows, texts=len(header) - sheet.numbers) + more


def _table(header: list[str], rows: list[list[str]], texts: int) -> str:
    def row(tag: str, cells: list[str]) -> str:
        styles = (f"text-align:{'left' if column < texts else 'right'};padding:2px 8px" for column in range(len(cells)))
        markup = "".join(f'<{tag} style="{style}">{cell}</{tag}>' for style, cell in zip(styles, cells, strict=True))
        return f"<tr>{markup}</tr>"

    content = f"<thead>{row('th', header)}</thead><tbody>{''.join(row('td', cells) for cells in rows)}</tbody>"
    return f'<table style="margin-left:0;margin-bottom:6px">{content}</table>' if rows else ""


def _footer(totals: Totals) -> str:
    recording, legend = totals.recording, sampling_legend(totals)
    adding_up = OVER_PROCESSES * (len(recording.processes) > 1)
    facts = " ".join(filter(None, [overhead(recording), legend, adding_up, *map(_sentence, run_facts(totals))]))
    lines = "<br>".join(filter(None, [facts, *map(_sentence, [mention(recording.graph), *shown_notes(recording)])]))
    folded = "<br>".join(f"{title}: {escape(text)}" for title, text in setup(recording))
    return _paragraph(lines + (folded and f"<details><summary>Options and versions</summary>{folded}</details>"), FAINT)
