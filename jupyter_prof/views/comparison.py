"""A comparison as text, as HTML that needs no script and survives JupyterLab's sanitizer, and as plotly figures."""

import base64
from html import escape
from typing import TYPE_CHECKING

import numpy as np

from jupyter_prof.analysis.comparison.changes import Change, Difference, Side
from jupyter_prof.analysis.detail import slowest_rows
from jupyter_prof.analysis.units import format_change, format_seconds
from jupyter_prof.analysis.wording import check_choice, shorten, split_code
from jupyter_prof.model.recording import Steps
from jupyter_prof.views.colours import FAINT, GREY, PALETTE
from jupyter_prof.views.figures import bar_figure, label, row_axis, time_unit
from jupyter_prof.views.labels import place_of, printable
from jupyter_prof.views.markup import NO_MATH, code_markup, swatch
from jupyter_prof.views.text import sparkline, table, wrap

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

MOST_LINES, MOST_FUNCTIONS, MOST_POINTS, LONGEST_TEXT = 12, 8, 400, 80
SMALLEST_SHARE = 0.002
FASTER, SLOWER = PALETTE[0], PALETTE[5]
CHART_WIDTH, CHART_HEIGHT, BAR_WIDTH = 720, 90, 60
MARKS = {"same": "", "edited": "edited", "added": "new", "removed": "gone"}
KINDS = ("lines", "functions", "steps")


def comparison_title(difference: Difference) -> str:
    before, after = _names(difference)
    return printable(f"{before} → {after}: " * ((before, after) != ("before", "after")) + difference.headline)


def _names(difference: Difference) -> tuple[str, str]:
    before, after = difference.before.recording.name, difference.after.recording.name
    if before == after:
        return "before", "after"
    return shorten(before or "before", LONGEST_TEXT // 2), shorten(after or "after", LONGEST_TEXT // 2)


def _shown(difference: Difference, kind: str) -> list[Change]:
    changes, most = (difference.lines, MOST_LINES) if kind == "lines" else (difference.functions, MOST_FUNCTIONS)
    least_s = SMALLEST_SHARE * max(difference.before.recording.wall_s, difference.after.recording.wall_s)
    return [each for each in changes if max(_cost(each.before, kind), _cost(each.after, kind)) > least_s][:most]


def _cost(side: Side, kind: str) -> float:
    return side.self_s if kind == "lines" else side.total_s


def _cells(change: Change, kind: str) -> list[str]:
    """The change, before, after, a mark, the place and the text."""
    costs = [
        ("" if side.exact else "~") + format_seconds(_cost(side, kind)) if side.file else "–"
        for side in (change.before, change.after)
    ]
    latest, amount = change.latest, format_change(change.change_s)
    text = latest.source if kind == "lines" else latest.function
    place = place_of(latest.file, latest.line)
    return [f"({amount})" if change.within_spread else amount, *costs, MARKS[change.status], place, text]


def _header(difference: Difference, kind: str) -> list[str]:
    has_places = any(place_of(each.latest.file, each.latest.line) for each in _shown(difference, kind))
    cost, text = ("self", "source") if kind == "lines" else ("total", "function")
    return ["change", f"{cost} before", "after", "", "line" * has_places, text]


def _footnotes(difference: Difference) -> list[str]:
    lines = _shown(difference, "lines")
    old, new = (len(each.recording.processes) or 1 for each in (difference.before, difference.after))
    counts = f"{old:,}" if old == new else f"{old:,} before and {new:,} after"
    remarks = {
        f"The tables add up over the processes, of which there are {counts}.": max(old, new) > 1,
        "A change in brackets is within that line’s own spread.": any(each.within_spread for each in lines),
        "~ is a sampled time.": not all(each.before.exact and each.after.exact for each in lines),
    }
    return [remark for remark, applies in remarks.items() if applies] + difference.notes


def _steps(difference: Difference) -> list[tuple[str, Steps]]:
    both = difference.before.recording.steps, difference.after.recording.steps
    return [(name, steps) for name, steps in zip(_names(difference), both, strict=True) if len(steps) > 1]


def comparison_text(difference: Difference) -> str:
    verdict = wrap(comparison_title(difference)) + [line for each in difference.sentences for line in wrap(each, "- ")]
    runs = _steps(difference)
    tallest_s = max((float(steps.mean_s.max()) for _, steps in runs), default=0)
    steps_a_bar = -(-max((steps.total for _, steps in runs), default=1) // 60)
    bars = [[name[:24], sparkline(steps, steps_a_bar, tallest_s)] for name, steps in runs]
    tables = [
        table(_header(difference, kind), [_cells(change, kind) for change in _shown(difference, kind)], numbers=3)
        for kind in ("lines", "functions")
    ]
    footer = [line for note in _footnotes(difference) for line in wrap(note)]
    sections = [verdict, table(["", f"steps, up to {format_seconds(tallest_s)}"], bars, numbers=0), *tables, footer]
    return "\n\n".join("\n".join(section) for section in sections if section)


def comparison_html(difference: Difference) -> str:
    before, after = _names(difference)
    names = "" if (before, after) == ("before", "after") else escape(printable(f"{before} → {after}: "))
    sentences = "".join(f"<li>{_sentence(sentence)}</li>" for sentence in difference.sentences)
    parts = [
        f"<b>{names}{escape(difference.headline)}</b>",
        f'<ul style="margin-top:0;margin-bottom:0">{sentences}</ul>' if sentences else "",
        _chart(difference),
        _table(difference, "lines"),
        _table(difference, "functions"),
        *(f'<span style="color:{FAINT}">{escape(printable(note))}</span>' for note in _footnotes(difference)),
    ]
    body = "".join(f'<div style="margin-bottom:6px">{part}</div>' for part in parts if part)
    return f'<div class="{NO_MATH}">{body}</div>'


def _code(text: str) -> str:
    return code_markup(printable(text))


def _sentence(text: str) -> str:
    return "".join(_code(part) if is_code else escape(part) for is_code, part in split_code(text))


def _table(difference: Difference, kind: str) -> str:
    changes = _shown(difference, kind)
    if not changes:
        return ""
    greatest_s = abs(changes[0].change_s) or 1
    rows = [_row("th", ["", *(title.capitalize() for title in _header(difference, kind))])]
    for change in changes:
        *cells, text = _cells(change, kind)
        colour = GREY if change.within_spread else SLOWER if change.change_s > 0 else FASTER
        size = f"width:{abs(change.change_s) / greatest_s * BAR_WIDTH:.0f}px;height:10px"
        bar = f'<span style="display:inline-block;{size};background-color:{colour}"></span>'
        rows.append(_row("td", [bar, *(escape(printable(cell)) for cell in cells), _code(shorten(text, LONGEST_TEXT))]))
    return f'<table style="margin-left:0"><thead>{rows[0]}</thead><tbody>{"".join(rows[1:])}</tbody></table>'


def _row(tag: str, cells: list[str]) -> str:
    aligned = [("right;white-space:nowrap" if column < 4 else "left", cell) for column, cell in enumerate(cells)]
    return f"""<tr>{"".join(f'<{tag} style="padding:2px 8px;text-align:{a}">{c}</{tag}>' for a, c in aligned)}</tr>"""


def _thinned(difference: Difference) -> tuple[list[tuple[str, Steps, str]], str]:
    """Each run's name, the steps to draw and their colour; and what was left out."""
    runs = _steps(difference)
    size = -(-max((steps.total for _, steps in runs), default=1) // MOST_POINTS)
    colours = dict(zip(_names(difference), (GREY, FASTER), strict=True))
    thinned = [(name, steps.take(np.unique(slowest_rows(steps, size))), colours[name]) for name, steps in runs]
    return thinned, f" (each point is the slowest of {size:,} steps)" if size > 1 else ""


def _chart(difference: Difference) -> str:
    runs, remark = _thinned(difference)
    if not runs:
        return ""
    first, last = min(steps.number[0] for _, steps, _ in runs), max(steps.last[-1] for _, steps, _ in runs)
    tallest_s = max(float(steps.mean_s.max()) for _, steps, _ in runs)
    shapes = [f'<path stroke="{FAINT}" stroke-opacity="0.4" d="M0 {CHART_HEIGHT - 1}h{CHART_WIDTH}"/>']
    for _, steps, colour in runs:
        x = 2 + (steps.number - first) / (last - first or 1) * (CHART_WIDTH - 4)
        y = CHART_HEIGHT - 2 - steps.mean_s / (tallest_s or 1) * (CHART_HEIGHT - 4)
        points = " ".join(f"{x:.0f},{y:.0f}" for x, y in np.column_stack([x, y]))
        shapes.append(f'<polyline stroke="{colour}" stroke-width="2" stroke-linejoin="round" points="{points}"/>')
    size = f'width="{CHART_WIDTH}" height="{CHART_HEIGHT}" viewBox="0 0 {CHART_WIDTH} {CHART_HEIGHT}"'
    svg = f'<svg xmlns="http://www.w3.org/2000/svg" {size} fill="none">{"".join(shapes)}</svg>'
    key = " ".join(swatch(colour) + escape(printable(name)) for name, _, colour in runs)
    caption = f"{key} · steps {first}–{last}, up to {format_seconds(tallest_s)}{remark}"
    source = f"data:image/svg+xml;base64,{base64.b64encode(svg.encode()).decode()}"
    return f'<img alt="Step durations in both runs" src="{source}"><div style="color:{FAINT}">{caption}</div>'


def comparison_figure(difference: Difference, kind: str) -> "Figure":
    check_choice("plot", kind, KINDS)
    if kind == "steps":
        return _steps_figure(difference)
    changes = _shown(difference, kind)
    if not changes:
        return bar_figure([], f"No {kind} were measured")
    labels = [label(" ".join(_cells(change, kind)[-2:])) for change in changes]
    sides = [change.before for change in changes], [change.after for change in changes]
    unit, scale = time_unit(max(_cost(side, kind) for each in sides for side in each))
    bars = [
        {
            "name": label(name),
            "orientation": "h",
            "y": list(range(len(changes))),
            "x": [_cost(side, kind) * scale for side in each],
            "marker": {"color": colour},
            "hovertext": [f"{text}<br>{format_seconds(_cost(s, kind))}" for text, s in zip(labels, each, strict=True)],
            "hoverinfo": "text",
        }
        for name, each, colour in zip(_names(difference), sides, (GREY, FASTER), strict=True)
    ]
    axes = {"xaxis": {"title": {"text": unit}}, "yaxis": row_axis(labels)}
    title = f"The {kind} that changed most, by {'their own' if kind == 'lines' else 'total'} time"
    return bar_figure(bars, title, barmode="group", height=160 + 36 * len(changes), **axes)


def _steps_figure(difference: Difference) -> "Figure":
    runs, remark = _thinned(difference)
    if not runs:
        return bar_figure([], "These runs have no steps")
    unit, scale = time_unit(max(steps.mean_s.max() for _, steps, _ in runs))
    traces = [
        {
            "type": "scatter",
            "name": label(name),
            "x": steps.number.tolist(),
            "y": (steps.mean_s * scale).tolist(),
            "line": {"color": colour},
        }
        for name, steps, colour in runs
    ]
    axes = {"xaxis": {"title": {"text": "step"}}, "yaxis": {"title": {"text": unit}, "rangemode": "tozero"}}
    return bar_figure(traces, f"Steps{remark}", showlegend=True, **axes)
