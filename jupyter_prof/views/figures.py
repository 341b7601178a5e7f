"""Ordinary plotly figures, reduced to what plotly draws quickly. Plotly is imported only when one is asked for."""

import textwrap
from collections.abc import Callable
from itertools import islice
from typing import TYPE_CHECKING, Any

import numpy as np

from jupyter_prof.analysis.counters import Series, counter_tracks, step_series
from jupyter_prof.analysis.detail import first_rows, slowest_rows
from jupyter_prof.analysis.processes.heat import HeatRow
from jupyter_prof.analysis.report.layers import Layers
from jupyter_prof.analysis.report.line_use import cores_in_use, memory_by_line
from jupyter_prof.analysis.report.summary import Summary
from jupyter_prof.analysis.steps.buckets import name_step, offsets, step_names
from jupyter_prof.analysis.totals import Totals, sum_by
from jupyter_prof.analysis.units import format_bytes, format_growth, format_number, format_seconds
from jupyter_prof.analysis.wording import check_choice, shorten
from jupyter_prof.model.columns import Floats, Ints
from jupyter_prof.model.recording import Recording, Steps
from jupyter_prof.views.colours import (
    BUSY_COLOUR,
    GREY,
    NOT_RECORDED,
    PALEST,
    PALETTE,
    SLOW_COLOUR,
    checked_colour,
    layer_colours,
)
from jupyter_prof.views.heat import caption, loss_text, overall
from jupyter_prof.views.labels import place_of, printable
from jupyter_prof.views.tables import epoch_starts

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

MOST_BARS, MOST_LINES, MOST_SPANS, MOST_ROWS = 300, 15, 1500, 40
MOST_CURVES, MOST_POINTS, MOST_MARKS = 24, 1000, 100
LONGEST_LABEL = 56

# Plotly reads tags in labels, fills in `%{…}` and hands `$…$` to MathJax. It decodes entities after all three.
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;", "%": "&#37;", "$": "&#36;"})

Spec = dict[str, Any]


def figure(summary: Summary, kind: str) -> "Figure":
    check_choice("plot", kind, KINDS)
    return _FIGURES[kind](summary)


def figures(summary: Summary) -> "list[Figure]":
    """The figures that have something to show, or one that says there is nothing."""
    recording = summary.recording
    rows = {
        "steps": len(recording.steps),
        "processes": summary.heat is not None,
        "lines": len(summary.totals.lines) or len(summary.totals.functions),
        "timeline": len(recording.spans) or len(recording.events),
        "counters": len(recording.readings) or len(step_series(recording)),
    }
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
    totals, recording, steps = summary.totals, summary.recording, summary.recording.steps
    if len(steps) == 0:
        return bar_figure([], "This run has no steps")
    steps_a_bar = -(-steps.total // MOST_BARS)
    slowest, layers = slowest_rows(steps, steps_a_bar), Layers(summary)
    names = [*(_line_label(totals, row) for row in layers.rows), *(label(part.name) for part in layers.parts)]
    styles = [*zip(names, layer_colours(layers), strict=True), ("the rest", GREY), ("not recorded", NOT_RECORDED)]
    titles = [_step_title(recording, row) for row in slowest.tolist()]
    unit, scale = time_unit(steps.mean_s.max())
    bars = [
        {
            "name": name,
            "x": (_first_numbers(steps, steps_a_bar) + (steps_a_bar - 1) / 2).tolist(),
            "y": (seconds * scale).tolist(),
            "marker": {"color": colour, "line": {"width": 0}},
            "hovertext": [f"{each}<br>{name}: {format_seconds(s)}" for each, s in zip(titles, seconds, strict=True)],
            "hoverinfo": "text",
        }
        for (name, colour), seconds in zip(styles, layers.seconds(slowest), strict=True)
        if colour != NOT_RECORDED or seconds.any()
    ]
    title = "Steps by line" if len(totals.lines) else "Steps"
    title += f" (each bar is the slowest of {steps_a_bar:,} steps)" if steps_a_bar > 1 else ""
    axes = {"xaxis": {"title": {"text": "step"}}, "yaxis": {"title": {"text": unit}}}
    legend = {"orientation": "h", "y": -0.2, "yanchor": "top", "traceorder": "normal"}
    return bar_figure(bars, title, barmode="stack", bargap=0.1, legend=legend, height=460, **_epochs(recording), **axes)


def _first_numbers(steps: Steps, steps_a_bar: int) -> Ints:
    rows = first_rows(steps, steps_a_bar)
    return steps.number[rows] + np.arange(0, steps.total, steps_a_bar) - offsets(steps)[rows]


def _epochs(recording: Recording) -> Spec:
    """A rule where each begins, and a name over some."""
    starts = epoch_starts(recording)
    edges = list(
        zip(recording.step_tags.epoch[starts].tolist(), (recording.steps.number[starts] - 0.5).tolist(), strict=True)
    )
    rule = {"type": "line", "yref": "paper", "y0": 0, "y1": 1, "line": {"color": GREY, "width": 1, "dash": "dot"}}
    place = {"yref": "paper", "y": 1, "xanchor": "left", "yanchor": "bottom", "showarrow": False}
    return {
        "shapes": [{**rule, "x0": x, "x1": x} for _, x in edges[1:]] if len(edges) <= MOST_MARKS else [],
        "annotations": [{**place, "x": x, "text": f"epoch {epoch}"} for epoch, x in edges[:: len(edges) // 10 + 1]],
    }


def _step_title(recording: Recording, row: int) -> str:
    steps, tags = recording.steps, recording.step_tags
    count, longest_s = steps.count[row], steps.longest_s[row]
    parts = [f"{name_step(steps.number[row], count)}: {format_seconds(steps.duration_s[row] / count)}"]
    if count > 1:
        parts[0] += " a step" + (f", the longest {format_seconds(longest_s)}" if np.isfinite(longest_s) else "")
    if len(tags) and tags.label[row] >= 0:
        parts.append(label(recording.step_labels[tags.label[row]]))
    if len(tags) and tags.epoch[row] >= 0:
        parts.append(f"epoch {tags.epoch[row]}")
    if len(tags) and np.isfinite(tags.items[row]) and steps.duration_s[row]:
        parts.append(f"{format_number(tags.items[row] / steps.duration_s[row])} items/s")
    return " · ".join(parts)


def _processes(summary: Summary) -> "Figure":
    if not (heat := summary.heat):
        return bar_figure([], "This run has one process")
    recording, steps, rows = summary.recording, summary.recording.steps, heat.rows()
    steps_a_bar = max(-(-steps.total // MOST_BARS), 1)
    columns = heat.columns_under(steps_a_bar)
    if heat.by_step:
        unit, edges = "step", np.append(_first_numbers(steps, steps_a_bar), steps.last[-1] + 1) - 0.5
        ends = zip(steps.number[heat.starts], steps.last[np.append(heat.starts[1:], 0) - 1], strict=True)
        titles = [f"step {first}" if first == last else f"steps {first}–{last}" for first, last in ends]
    else:
        unit, scale = time_unit(recording.start_s + recording.wall_s)
        edges = (recording.start_s + np.arange(len(columns) + 1) * heat.slice_s) * scale
        titles = [f"from {format_seconds(each / scale)}" for each in edges]
    maps = []
    for is_rank, colour in ((True, SLOW_COLOUR), (False, BUSY_COLOUR)):
        is_drawn = [(row.measure == "own") == is_rank and not row.loss for row in rows]
        levels = np.where(np.array(is_drawn)[:, None], [row.level[columns] for row in rows], np.nan)
        hovers = [
            [_cell(recording, row, each, titles[each]) if drawn else "" for each in columns]
            for row, drawn in zip(rows, is_drawn, strict=True)
        ]
        palest = f"rgba({','.join(map(str, bytes.fromhex(colour[1:])))},{PALEST})"
        look = {"zmin": 0, "zmax": 1, "colorscale": [[0, palest], [1, colour]], "showscale": False, "ygap": 1}
        hover = {"hovertext": hovers, "hoverinfo": "text", "hoverongaps": False}
        maps += [{"type": "heatmap", "x": edges.tolist(), "z": levels.tolist(), **look, **hover}] * any(is_drawn)
    place = {"xref": "paper", "x": 0, "xanchor": "left", "showarrow": False, "align": "left"}
    notes = [{**place, "y": index, "text": label(loss_text(row))} for index, row in enumerate(rows) if row.loss]
    words = textwrap.wrap(caption(heat, rows, recording, steps_a_bar), 100)
    text = "<br>".join(each.translate(_ENTITIES) for each in words)
    notes.append({**place, "yref": "paper", "y": 1, "yanchor": "bottom", "text": text, "font": {"size": 11}})
    names = [label(f"{row.name} · {'lost' if row.loss else overall(row)}".removesuffix(" · ")) for row in rows]
    axes = {"xaxis": {"title": {"text": unit}, "showgrid": False}, "yaxis": row_axis(names) | {"zeroline": False}}
    margin = {"t": 30 + 15 * len(words), "r": 20, "b": 50}
    height = 100 + 15 * len(words) + 22 * len(rows)
    return bar_figure(maps, "", annotations=notes, margin=margin, height=height, plot_bgcolor="rgba(0,0,0,0)", **axes)


def _cell(recording: Recording, row: HeatRow, column: int, title: str) -> str:
    busy_s, rest_s, count = row.busy_s[column], row.room_s[column] - row.busy_s[column], row.count[column]
    name = label(recording.processes[row.slowest[column]].name if row.measure == "own" else row.name)
    if row.measure == "own":
        own, waiting = (format_seconds(each / (count or 1)) for each in (busy_s, rest_s))
        return f"{name} · {title}<br>own time {own}, waiting {waiting}"
    if row.measure == "tasks":
        return f"{name} · {title}<br>busy {format_seconds(busy_s)}, idle {format_seconds(rest_s)}; {count:,.0f} begun"
    return f"{name} · {title}<br>measured {format_seconds(busy_s)}"


def _lines(summary: Summary) -> "Figure":
    totals, lines = summary.totals, summary.totals.lines
    if len(lines) == 0:
        return _functions(totals) if len(totals.functions) else bar_figure([], "No line was measured")
    rows = np.argsort(-lines.total_s, kind="stable")[:MOST_LINES]
    labels = [_line_label(totals, row) for row in rows.tolist()]
    shown = lines.take(rows)
    hovers = [
        f"{name}<br>total {format_seconds(total_s)}, self {format_seconds(self_s)}, waiting {format_seconds(wait_s)}"
        + (f"<br>hits: {hits:,}" if exact else f"<br>sampled; hits: at least {hits:,}")
        + use
        for name, total_s, self_s, wait_s, hits, exact, use in zip(
            labels, shown.total_s, shown.self_s, shown.wait_s, shown.hits, shown.exact, _uses(totals, rows), strict=True
        )
    ]
    return _ranking("line", labels, hovers, shown.self_s, shown.total_s)


def _uses(totals: Totals, rows: Ints) -> list[str]:
    """For each line's hover: its cores and its memory."""
    uses = {
        (totals.lines.source[row], totals.lines.line[row]): f"<br>{cores:.1f} cores" if cores else ""
        for row, cores in zip(rows, cores_in_use(totals)[rows], strict=True)
    }
    for source, line, on_gpu, growth, peak in memory_by_line(totals):
        if (source, line) in uses:
            uses[source, line] += f"<br>{'GPU ' * on_gpu}memory {format_growth(growth)}, peak {format_bytes(peak)}"
    return [uses[totals.lines.source[row], totals.lines.line[row]] for row in rows]


def _functions(totals: Totals) -> "Figure":
    shown = totals.functions.take(np.argsort(-totals.functions.total_s, kind="stable")[:MOST_LINES])
    labels = [label(totals.recording.functions[each].name) for each in shown.function]
    hovers = [
        f"{name}<br>total {format_seconds(total_s)}, self {format_seconds(self_s)}<br>calls: {calls:,}"
        for name, total_s, self_s, calls in zip(labels, shown.total_s, shown.self_s, shown.calls, strict=True)
    ]
    return _ranking("function", labels, hovers, shown.self_s, shown.total_s)


def _ranking(noun: str, labels: list[str], hovers: list[str], self_s: Floats, total_s: Floats) -> "Figure":
    unit, scale = time_unit(total_s.max())
    parts = ((f"the {noun} itself", self_s, PALETTE[0]), (f"{noun}s it calls", total_s - self_s, GREY))
    common = {"orientation": "h", "y": list(range(len(labels))), "hovertext": hovers, "hoverinfo": "text"}
    bars = [{"name": name, "x": (s * scale).tolist(), "marker": {"color": c}, **common} for name, s, c in parts]
    axes = {"xaxis": {"title": {"text": unit}}, "yaxis": row_axis(labels)}
    return bar_figure(bars, f"Costliest {noun}s", barmode="stack", height=160 + 24 * len(labels), **axes)


def _timeline(summary: Summary) -> "Figure":
    recording = summary.by_family
    names, name, row, start_s, duration_s, rows = _timeline_rows(recording)
    own_name = np.concatenate([summary.recording.spans.label, name[len(recording.spans) :]])
    kept = np.flatnonzero(row < MOST_ROWS)
    kept = np.sort(kept[np.argsort(-duration_s[kept], kind="stable")[:MOST_SPANS]])
    if len(kept) == 0 and not len(recording.events):
        return bar_figure([], "This run has no spans")
    unit, scale = time_unit(recording.start_s + recording.wall_s)
    ranking = np.argsort(-sum_by(name[kept], duration_s[kept], len(names)), kind="stable")
    ranked = [each for each in ranking.tolist() if each < len(recording.labels)]
    own = {each: colour for each in ranked if (colour := checked_colour(recording.labels[each].color))}
    colours = dict(islice(own.items(), MOST_CURVES))
    colours |= zip((each for each in ranked if each not in own), PALETTE, strict=False)
    coloured = [each for each in ranked if each in colours]
    groups = [(label(names[each]), name[kept] == each, colours[each]) for each in coloured]
    bars = [
        {
            "name": group,
            "orientation": "h",
            "y": row[spans].tolist(),
            "base": (start_s[spans] * scale).tolist(),
            "x": (duration_s[spans] * scale).tolist(),
            "width": 0.9,
            "marker": {"color": colour},
            "hovertext": [f"{label(names[own_name[i]])}<br>{format_seconds(duration_s[i])}" for i in spans],
            "hoverinfo": "text",
        }
        for group, members, colour in [*groups, ("steps and the rest", ~np.isin(name[kept], coloured), GREY)]
        if len(spans := kept[members])
    ]
    title = "Timeline" + (f" (the longest {len(kept):,} of {len(row):,} spans)" if len(kept) < len(row) else "")
    rows, events = rows[:MOST_ROWS], recording.events
    if len(events := events.take(slice(None, None, -(-len(events) // MOST_POINTS) or 1))):
        bars.append(
            {
                "type": "scatter",
                "name": "events" if len(events) == len(recording.events) else f"{len(events):,} of the events",
                "mode": "markers",
                "x": (events.time_s * scale).tolist(),
                "y": [len(rows)] * len(events),
                "marker": {
                    "symbol": "diamond",
                    "color": [checked_colour(recording.labels[each].color) or PALETTE[5] for each in events.label],
                },
                "hovertext": [label(names[each]) for each in events.label],
                "hoverinfo": "text",
            }
        )
        rows.append("events")
    axes = {"xaxis": {"title": {"text": unit}}, "yaxis": row_axis([label(each) for each in rows])}
    return bar_figure(
        bars, title, barmode="overlay", height=max(280, 160 + 24 * len(rows)), shapes=_pauses(recording, scale), **axes
    )


def _timeline_rows(recording: Recording) -> tuple[list[str], Ints, Ints, Floats, Floats, list[str]]:
    """Spans and steps together: all names; each one's name, row, start and duration; the title of each row."""
    spans, steps = recording.spans, recording.steps
    places, row = np.unique(spans.lane << 32 | spans.depth, return_inverse=True)
    lanes = (places >> 32).tolist()
    has_processes = len({recording.lanes[lane].process for lane in lanes}) > 1
    titles = [f"{lane.process} · {lane.name}" if has_processes else lane.name for lane in recording.lanes]
    rows = [titles[lane] if i == 0 or lane != lanes[i - 1] else "" for i, lane in enumerate(lanes)]
    step_rows = ["steps"] if len(steps) else []
    return (
        [each.name for each in recording.labels] + list(step_names(steps, steps.number)),
        np.concatenate([spans.label, len(recording.labels) + np.arange(len(steps))]),
        np.concatenate([row + len(step_rows), np.zeros(len(steps), np.int64)]),
        np.concatenate([spans.start_s, steps.start_s]),
        np.concatenate([spans.duration_s, steps.duration_s]),
        step_rows + rows,
    )


def _pauses(recording: Recording, scale: float) -> list[Spec]:
    pauses = recording.pauses.take(np.argsort(-recording.pauses.duration_s, kind="stable")[:MOST_MARKS])
    shade = {"type": "rect", "yref": "paper", "y0": 0, "y1": 1, "fillcolor": NOT_RECORDED, "line": {"width": 0}}
    return [
        {**shade, "layer": "below", "x0": start_s * scale, "x1": (start_s + duration_s) * scale}
        for start_s, duration_s in zip(pauses.start_s.tolist(), pauses.duration_s.tolist(), strict=True)
    ]


def _counters(summary: Summary) -> "Figure":
    """A row for each counter against time, and then for each number against the steps."""
    recording = summary.recording
    unit, scale = time_unit(recording.start_s + recording.wall_s)
    timed, by_step = sorted(counter_tracks(recording), key=lambda track: not track.values.any()), step_series(recording)
    count, by_step = len(timed) + len(by_step), by_step[: max(MOST_CURVES // 2, MOST_CURVES - len(timed))]
    timed = timed[: MOST_CURVES - len(by_step)]
    curves = [*timed, *by_step]
    if not curves:
        return bar_figure([], "This run has no counters or tracked numbers")
    # In rows. The gap between the two kinds holds the axis of time.
    gap = 0.6 * bool(timed and by_step)
    rows, traces = len(curves) + gap, []
    layout: Spec = {"annotations": [], "showlegend": False, "hovermode": "x", "height": int(110 + 100 * rows)}
    for index, curve in enumerate(curves):
        is_timed, number = index < len(timed), str(index + 1) if index else ""
        top = 1 - (index + gap * (not is_timed)) / rows
        across = "" if is_timed or not timed else "2"
        traces.append(_curve(curve, scale if is_timed else 0) | {"xaxis": f"x{across}", "yaxis": f"y{number}"})
        layout[f"yaxis{number}"] = {
            "domain": [max(top - 1 / rows, 0), top - 0.25 / rows],
            "anchor": f"x{across}",
            "rangemode": "tozero" if is_timed else "normal",
            "exponentformat": "SI",
        }
        layout[f"xaxis{across}"] = {"anchor": f"y{number}", "title": {"text": unit if is_timed else "step"}}
        name = label(f"{curve.name} ({curve.unit})" if curve.unit else curve.name)
        place = {"xref": "paper", "yref": "paper", "x": 0, "y": top - 0.25 / rows, "yanchor": "bottom"}
        layout["annotations"].append({"text": name, "showarrow": False, "xanchor": "left", **place})
    title = "Counters" + (f" ({len(curves)} of {count:,})" if len(curves) < count else "")
    return bar_figure(traces, title, **layout)


def _curve(series: Series, scale: float) -> Spec:
    """`scale` is that of the axis of time, or zero for the axis of steps."""
    series = series.reduced(MOST_POINTS)
    return {
        "type": "scatter",
        "name": label(series.name),
        "mode": "lines" if len(series.values) > 60 else "lines+markers",
        "x": (series.at * (scale or 1)).tolist(),
        "y": np.where(np.isfinite(series.values), series.values, np.nan).tolist(),
        "line": {"shape": "hv" if scale else "linear", "color": PALETTE[0], "width": 1.5},
        "marker": {"size": 4},
    }


_FIGURES: "dict[str, Callable[[Summary], Figure]]" = {
    "steps": _steps,
    "processes": _processes,
    "lines": _lines,
    "timeline": _timeline,
    "counters": _counters,
}
KINDS = tuple(_FIGURES)
