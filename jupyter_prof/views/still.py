"""The report as plain HTML, for wherever scripts do not run. It uses only what JupyterLab's sanitizer keeps."""

import base64
from html import escape

import numpy as np

from jupyter_prof.analysis.detail import slowest_of_each
from jupyter_prof.analysis.evidence import coloured_rows
from jupyter_prof.analysis.summary import Summary
from jupyter_prof.analysis.totals import sum_by
from jupyter_prof.analysis.units import format_seconds, format_share
from jupyter_prof.analysis.verdict import overhead
from jupyter_prof.analysis.wording import shorten
from jupyter_prof.model.recording import Recording
from jupyter_prof.views.figures import GREY, PALETTE
from jupyter_prof.views.labels import place_of, printable
from jupyter_prof.views.listing import name_text
from jupyter_prof.views.payload import sentence, shown_notes

MOST_BARS, MOST_LINES, MOST_SLOW_STEPS, LONGEST_LINE = 120, 10, 5, 80
CHART_WIDTH, CHART_HEIGHT = 720, 90
FAINT = "#808080"
"""Readable on light and dark themes alike."""
_NO_MATH = "tex2jax_ignore mathjax_ignore"
"""Keeps MathJax from reading `$…$` in a name as a formula."""
_CODE = '<code style="background-color:transparent;padding:0">'


def still(summary: Summary) -> str:
    colours = dict(zip(coloured_rows(summary), PALETTE, strict=False))
    parts = [verdict(summary), _steps(summary, colours), _lines(summary, colours), _footer(summary.recording)]
    return f'<div class="jupyter-prof-still {_NO_MATH}">{"".join(parts)}</div>'


def verdict(summary: Summary) -> str:
    name = f"{escape(name_text(summary.recording.name))}: " if summary.recording.name else ""
    findings = "".join(f"<li>{_sentence(finding.message)}</li>" for finding in summary.verdict)
    parts = [
        _paragraph(f"<b>{name}{_sentence(summary.headline)}</b>"),
        f'<ul style="margin-top:0;margin-bottom:6px">{findings}</ul>' if findings else "",
        _paragraph(_sentence(summary.change)) if summary.change else "",
    ]
    return f'<div class="{_NO_MATH}">{"".join(parts)}</div>'


def _paragraph(markup: str, colour: str = "inherit") -> str:
    return f'<div style="margin-bottom:6px;color:{colour}">{markup}</div>'


def _code(text: str) -> str:
    return f"{_CODE}{escape(text)}</code>"


def _sentence(text: str) -> str:
    return "".join(_code(part) if index % 2 else escape(part) for index, part in enumerate(sentence(text)))


def _steps(summary: Summary, colours: dict[int, str]) -> str:
    steps = summary.recording.steps
    if len(steps) < 2:
        return ""
    steps_a_bar = -(-len(steps) // MOST_BARS)
    picture = base64.b64encode(_bars(summary, colours, steps_a_bar).encode()).decode()
    slowest = np.argsort(-steps.duration_s, kind="stable")[:MOST_SLOW_STEPS]
    caption = (
        f"Steps {steps.number[0]}–{steps.number[-1]}"
        + (f", each bar the slowest of {steps_a_bar:,}" if steps_a_bar > 1 else "")
        + ". Slowest: "
        + ", ".join(f"{steps.number[each]} ({format_seconds(steps.duration_s[each])})" for each in slowest)
    )
    image = f'<img alt="Step durations, stacked by line" src="data:image/svg+xml;base64,{picture}">'
    return f"<div>{image}</div>{_paragraph(caption, FAINT)}"


def _bars(summary: Summary, colours: dict[int, str], steps_a_bar: int) -> str:
    recording = summary.recording
    shown = recording.steps.take(slowest_of_each(recording.steps.duration_s, steps_a_bar))
    is_shown = np.isin(recording.costs.step, shown.number)
    costs, elapsed_s = recording.costs.take(is_shown), summary.elapsed_s[is_shown]
    bars, rows = np.searchsorted(shown.number, costs.step), summary.totals.line_paths.nearest[costs.node]
    heights = shown.duration_s / (shown.duration_s.max() or 1) * CHART_HEIGHT
    # Samples can add up to more than a short step, whose height has to stay its duration.
    scale = heights / np.maximum(sum_by(bars, elapsed_s, len(shown)), shown.duration_s).clip(1e-12)
    parts = [sum_by(bars, elapsed_s * (rows == row), len(shown)) * scale for row in colours]
    pitch = min(CHART_WIDTH / len(shown), 40)
    layers = []
    # Each layer is drawn from the baseline, over the taller one before it.
    for tops, colour in reversed([*zip(np.cumsum(parts, axis=0), colours.values(), strict=False), (heights, GREY)]):
        path = "".join(f"M{(bar + 0.5) * pitch:.0f} {CHART_HEIGHT}v-{top:.0f}" for bar, top in enumerate(tops))
        layers.append(f'<path stroke="{colour}" d="{path}"/>')
    size = f'width="{CHART_WIDTH}" height="{CHART_HEIGHT}" viewBox="0 0 {CHART_WIDTH} {CHART_HEIGHT}"'
    return f'<svg xmlns="http://www.w3.org/2000/svg" {size} stroke-width="{pitch * 0.8:.1f}">{"".join(layers)}</svg>'


def _lines(summary: Summary, colours: dict[int, str]) -> str:
    recording, lines = summary.recording, summary.totals.lines
    rows = []
    for row in np.lexsort((-lines.total_s, -lines.self_s))[:MOST_LINES].tolist():
        source, number, exact = recording.sources[lines.source[row]], int(lines.line[row]), lines.exact[row]
        about = "" if exact else "~"
        swatch = f'<span style="color:{colours.get(row, GREY)}">■</span> '
        cells = [
            swatch + _code(printable(shorten(source.line(number).strip(), LONGEST_LINE))),
            escape(printable(place_of(source.file, number))),
            about + format_seconds(lines.self_s[row]),
            format_share(lines.self_s[row] / recording.wall_s) if recording.wall_s else "",
            about + format_seconds(lines.total_s[row]),
            f"{'' if exact else '≥'}{lines.hits[row]:,}" if lines.hits[row] else "",
        ]
        rows.append(_row("td", cells))
    header = _row("th", ["Line", "Where", "Self", "Share", "Total", "Hits"])
    table = f'<table style="margin-left:0"><thead>{header}</thead><tbody>{"".join(rows)}</tbody></table>'
    return table if rows else ""


def _row(tag: str, cells: list[str]) -> str:
    styles = (f"text-align:{'left' if column < 2 else 'right'};padding:2px 8px" for column in range(len(cells)))
    markup = "".join(f'<{tag} style="{style}">{cell}</{tag}>' for style, cell in zip(styles, cells, strict=True))
    return f"<tr>{markup}</tr>"


def _footer(recording: Recording) -> str:
    legend = "" if recording.sites.exact.all() else "~ is a sampled time, and ≥ a count that is a lower bound."
    facts = f"{overhead(recording)} {legend}".strip()
    return _paragraph("<br>".join(filter(None, [facts, *map(_sentence, shown_notes(recording))])), FAINT)
