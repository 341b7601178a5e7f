"""Ordinary plotly figures, reduced to what plotly draws quickly. Plotly is imported only when one is asked for."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from jupyter_prof.analysis.detail import slowest_of_each
from jupyter_prof.analysis.evidence import coloured_rows
from jupyter_prof.analysis.summary import Summary
from jupyter_prof.analysis.totals import Totals, sum_by
from jupyter_prof.analysis.units import format_seconds
from jupyter_prof.analysis.wording import check_choice, shorten
from jupyter_prof.model.columns import Floats, Ints
from jupyter_prof.model.recording import Recording
from jupyter_prof.views.labels import place_of, printable

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

MOST_BARS, MOST_LINES, MOST_SPANS, MOST_ROWS = 300, 15, 1500, 40
LONGEST_LABEL = 56
PALETTE = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#f0e442")
"""Okabe and Ito's, which colour-blind readers can tell apart."""
GREY = "#999999"

# Plotly reads tags in labels, fills in `%{…}` and hands `$…$` to MathJax. It decodes entities after all three.
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;", "%": "&#37;", "$": "&#36;"})

Spec = dict[str, Any]


def figure(summary: Summary, kind: str) -> "Figure":
    check_choice("plot", kind, KINDS)
    return _FIGURES[kind](summary)


def figures(summary: Summary) -> "list[Figure]":
    """The figures that have something to show, or one that says there is nothing."""
    recording = summary.recording
    rows = {"steps": len(recording.steps), "lines": len(summary.totals.lines), "timeline": len(recording.spans)}
    return [figure(summary, kind) for kind in KINDS if rows[kind]] or [figure(summary, "lines")]


def label(text: str) -> str:
    """The user's text, in a form that plotly shows as written."""
    return printable(shorten(text, LONGEST_LABEL)).translate(_ENTITIES)


def time_unit(longest_s: float) -> tuple[str, float]:
    """The unit for an axis, and how many of it make a second."""
    return ("s", 1.0) if longest_s >= 2 else ("ms", 1e3) if longest_s >= 2e-3 else ("µs", 1e6)


def bar_figure(bars: list[Spec], title: str, **layout: Any) -> "Figure":
    from plotly.graph_objects import Figure

    common = {"title": {"text": title}, "margin": {"t": 50, "r": 20, "b": 50}, "height": 380}
    return Figure([{"type": "bar", **bar} for bar in bars], common | layout)


def row_axis(labels: list[str]) -> Spec:
    """Rows are numbered, since plotly would merge rows that have the same label."""
    ticks = {"tickmode": "array", "tickvals": list(range(len(labels))), "ticktext": labels}
    return {**ticks, "range": [len(labels) - 0.5, -0.5], "automargin": True, "showgrid": False}


def _line_label(totals: Totals, row: int) -> str:
    source, line = totals.recording.sources[totals.lines.source[row]], totals.lines.line[row]
    return label(f"{place_of(source.file, line)} {source.line(line).strip()}")


def _steps(summary: Summary) -> "Figure":
    totals, steps, costs = summary.totals, summary.recording.steps, summary.recording.costs
    if len(steps) == 0:
        return bar_figure([], "This run has no steps")
    steps_a_bar = -(-len(steps) // MOST_BARS)
    slowest = slowest_of_each(steps.duration_s, steps_a_bar)
    shown = steps.take(slowest)
    is_shown = np.isin(costs.step, shown.number)
    costs, elapsed_s = costs.take(is_shown), summary.elapsed_s[is_shown]
    bar_of_cost, row_of_cost = np.searchsorted(shown.number, costs.step), totals.line_paths.nearest[costs.node]
    # Samples can add up to more than a short step, whose height has to stay its duration.
    measured_s = sum_by(bar_of_cost, elapsed_s, len(shown))
    fit = np.divide(shown.duration_s, measured_s, out=np.ones(len(shown)), where=measured_s > shown.duration_s)
    parts = [
        (_line_label(totals, row), sum_by(bar_of_cost, elapsed_s * (row_of_cost == row), len(shown)), colour)
        for row, colour in zip(coloured_rows(summary), PALETTE, strict=False)
    ]
    rest_s = np.maximum(shown.duration_s - sum((seconds for _, seconds, _ in parts), np.zeros(len(shown))) * fit, 0)
    unit, scale = time_unit(shown.duration_s.max())
    bars = [
        {
            "name": name,
            "x": (steps.number[::steps_a_bar] + (steps_a_bar - 1) / 2).tolist(),
            "y": (seconds * fit * scale).tolist(),
            "marker": {"color": colour, "line": {"width": 0}},
            "hovertext": [
                f"step {number}: {format_seconds(duration_s)}<br>{name}: {format_seconds(part_s)}"
                for number, duration_s, part_s in zip(shown.number, shown.duration_s, seconds, strict=True)
            ],
            "hoverinfo": "text",
        }
        for name, seconds, colour in [*parts, ("the rest", rest_s / np.where(fit > 0, fit, 1), GREY)]
    ]
    title = "Steps by line" + (f" (each bar is the slowest of {steps_a_bar:,} steps)" if steps_a_bar > 1 else "")
    axes = {"xaxis": {"title": {"text": "step"}}, "yaxis": {"title": {"text": unit}}}
    legend = {"orientation": "h", "y": -0.2, "yanchor": "top", "traceorder": "normal"}
    return bar_figure(bars, title, barmode="stack", bargap=0.1, legend=legend, height=460, **axes)


def _lines(summary: Summary) -> "Figure":
    totals, lines = summary.totals, summary.totals.lines
    if len(lines) == 0:
        return bar_figure([], "No line was measured")
    rows = np.argsort(-lines.total_s, kind="stable")[:MOST_LINES]
    labels = [_line_label(totals, row) for row in rows.tolist()]
    shown = lines.take(rows)
    unit, scale = time_unit(shown.total_s.max())
    hovers = [
        f"{name}<br>total {format_seconds(total_s)}, self {format_seconds(self_s)}, waiting {format_seconds(wait_s)}"
        + (f"<br>hits: {hits:,}" if exact else f"<br>sampled; hits: at least {hits:,}")
        for name, total_s, self_s, wait_s, hits, exact in zip(
            labels, shown.total_s, shown.self_s, shown.wait_s, shown.hits, shown.exact, strict=True
        )
    ]
    parts = (("the line itself", shown.self_s, PALETTE[0]), ("lines it calls", shown.total_s - shown.self_s, GREY))
    common = {"orientation": "h", "y": list(range(len(shown))), "hovertext": hovers, "hoverinfo": "text"}
    bars = [{"name": name, "x": (s * scale).tolist(), "marker": {"color": c}, **common} for name, s, c in parts]
    axes = {"xaxis": {"title": {"text": unit}}, "yaxis": row_axis(labels)}
    return bar_figure(bars, "Costliest lines", barmode="stack", height=160 + 24 * len(shown), **axes)


def _timeline(summary: Summary) -> "Figure":
    recording = summary.recording
    names, name, row, start_s, duration_s, rows = _timeline_rows(recording)
    kept = np.flatnonzero(row < MOST_ROWS)
    kept = np.sort(kept[np.argsort(-duration_s[kept], kind="stable")[:MOST_SPANS]])
    if len(kept) == 0:
        return bar_figure([], "This run has no spans")
    unit, scale = time_unit(recording.start_s + recording.wall_s)
    ranking = np.argsort(-sum_by(name[kept], duration_s[kept], len(names)), kind="stable")
    coloured = [each for each in ranking.tolist() if each < len(recording.labels)][: len(PALETTE)]
    groups = [(label(names[each]), name[kept] == each, colour) for each, colour in zip(coloured, PALETTE, strict=False)]
    bars = [
        {
            "name": group,
            "orientation": "h",
            "y": row[spans].tolist(),
            "base": (start_s[spans] * scale).tolist(),
            "x": (duration_s[spans] * scale).tolist(),
            "width": 0.9,
            "marker": {"color": colour},
            "hovertext": [f"{label(names[name[i]])}<br>{format_seconds(duration_s[i])}" for i in spans],
            "hoverinfo": "text",
        }
        for group, members, colour in [*groups, ("steps and the rest", ~np.isin(name[kept], coloured), GREY)]
        if len(spans := kept[members])
    ]
    title = "Timeline" + (f" (the longest {len(kept):,} of {len(row):,} spans)" if len(kept) < len(row) else "")
    rows = rows[:MOST_ROWS]
    axes = {"xaxis": {"title": {"text": unit}}, "yaxis": row_axis([label(each) for each in rows])}
    return bar_figure(bars, title, barmode="overlay", height=max(280, 160 + 24 * len(rows)), **axes)


def _timeline_rows(recording: Recording) -> tuple[list[str], Ints, Ints, Floats, Floats, list[str]]:
    """Spans and steps together: all names; each one's name, row, start and duration; the title of each row."""
    spans, steps = recording.spans, recording.steps
    places, row = np.unique(spans.lane << 32 | spans.depth, return_inverse=True)
    lanes = (places >> 32).tolist()
    rows = [recording.lanes[lane].name if i == 0 or lane != lanes[i - 1] else "" for i, lane in enumerate(lanes)]
    step_rows = ["steps"] if len(steps) else []
    return (
        [each.name for each in recording.labels] + [f"step {number}" for number in steps.number.tolist()],
        np.concatenate([spans.label, len(recording.labels) + np.arange(len(steps))]),
        np.concatenate([row + len(step_rows), np.zeros(len(steps), np.int64)]),
        np.concatenate([spans.start_s, steps.start_s]),
        np.concatenate([spans.duration_s, steps.duration_s]),
        step_rows + rows,
    )


_FIGURES: "dict[str, Callable[[Summary], Figure]]" = {"steps": _steps, "lines": _lines, "timeline": _timeline}
KINDS = tuple(_FIGURES)
