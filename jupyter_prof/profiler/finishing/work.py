"""Puts what other tools saw beneath Python's lines into a recording, under the lines that caused it."""

from dataclasses import dataclass, replace

import numpy as np

from jupyter_prof.analysis.launches import watches_of
from jupyter_prof.analysis.nesting import give_way, restacked
from jupyter_prof.analysis.reshaping.gaps import across_gaps
from jupyter_prof.analysis.steps.pauses import is_paused_at, recorded_time
from jupyter_prof.analysis.trailing import UNKNOWN, executions, nodes_at
from jupyter_prof.analysis.units import format_seconds
from jupyter_prof.contract.engine import Part
from jupyter_prof.contract.reported import Work
from jupyter_prof.model.columns import Bools, Floats, Ints, Table
from jupyter_prof.model.recording import DEVICE_KINDS, Events, Lane, Recording, SpanLabel, Spans, Watches
from jupyter_prof.model.trail import Stretches, Trail

CLOCK_ERROR_S = 20e-6
"""An operator lies within its line, so its line is looked up this far in. Tools have clocks of their own."""
LONGEST_LINE = 120
LONGEST_RETURN_S = 1e-4


@dataclass(frozen=True, eq=False)
class _Rows(Table):
    label: Ints
    lane: Ints
    start_s: Floats
    end_s: Floats
    launch_lane: Ints
    launch_s: Floats
    payload: Floats


class _Index:
    def __init__(self, recording: Recording, trail: Trail) -> None:
        self.labels = {label: number for number, label in enumerate(recording.labels)}
        self.lanes = list(recording.lanes)
        self._names = {each.name for each in recording.lanes}
        self._lanes: dict[int | str, int] = dict(trail.threads.items())

    def label(self, label: SpanLabel) -> int:
        return self.labels.setdefault(label, len(self.labels))

    def _lane(self, key: int | str, work: Work) -> int:
        if key not in self._lanes:
            self._lanes[key] = len(self.lanes)
            if isinstance(key, str):
                self.lanes.append(Lane(key, "device"))
            else:
                name = (work.thread_names or {}).get(key)
                self.lanes.append(Lane(f"{name} ({key})" if name in self._names else name or f"Thread {key}"))
                self._names.add(self.lanes[-1].name)
        return self._lanes[key]

    def rows(self, work: Work, origin: float) -> _Rows:
        labels = np.array([self.label(each) for each in work.labels], np.int64)
        lanes = np.array([*(self._lane(each, work) for each in work.lanes), UNKNOWN], np.int64)
        absent = np.full(len(work.label), np.nan)
        return _Rows(
            labels[work.label],
            lanes[work.lane],
            work.start - origin,
            work.end - origin,
            np.full(len(work.label), UNKNOWN) if work.launch_lane is None else lanes[work.launch_lane],
            absent if work.launch is None else work.launch - origin,
            absent if work.payload is None else work.payload,
        )


def with_work(recording: Recording, part: Part, reported: list[Work]) -> Recording:
    if not reported:
        return recording
    trail, end_s = part.trail or Trail({}), recording.start_s + recording.wall_s
    index = _Index(recording, trail)
    rows = _Rows.concat([index.rows(each, part.origin) for each in reported])
    is_launched = ~np.isnan(rows.launch_s)
    is_in_run = np.where(is_launched, rows.launch_s >= 0, rows.end_s >= 0) & (
        np.fmin(rows.launch_s, rows.start_s) <= end_s
    )
    is_kept = is_in_run & ~(is_launched & is_paused_at(recording.pauses, rows.launch_s))
    # Work from before the recorded time keeps its device busy in it all the same.
    is_earlier = is_launched & ~is_kept & (recorded_time(recording).within(rows.start_s, rows.end_s) > 0)
    rows, is_earlier = rows.take(is_kept | is_earlier), is_earlier[is_kept | is_earlier]

    is_launched, kinds = ~np.isnan(rows.launch_s), np.array([each.kind for each in index.labels], str)
    is_mark, is_operator = (kinds == "mark")[rows.label], (kinds == "op")[rows.label]
    is_unexplained = np.array([each.kind == "device" for each in index.lanes])[rows.lane] & ~is_launched | is_earlier
    inset_s = is_operator * np.minimum((rows.end_s - rows.start_s) / 2, CLOCK_ERROR_S)
    cause_s = np.where(is_launched, rows.launch_s, rows.start_s + inset_s)
    cause_lane = np.where(is_launched, rows.launch_lane.clip(0), rows.lane)
    node, is_estimate = nodes_at(trail, cause_lane, cause_s)
    node[is_unexplained], is_estimate[is_unexplained] = UNKNOWN, False

    # A device can still be working on what the cell launched when the cell ends or its recording pauses.
    start_s, last_s = rows.start_s.clip(0), np.where(is_launched, rows.end_s, rows.end_s.clip(max=end_s))
    spans = Spans(
        rows.label, rows.lane, 0 * node, start_s, (last_s - start_s).clip(0), node, rows.launch_s, rows.payload
    )
    # A line that only opens a range, as `with` does, would be a sliver that pushes the range down a row.
    until_s = np.where((kinds == "range")[rows.label] & ~is_launched, last_s, cause_s)
    known = ~is_unexplained
    lines = _line_spans(
        recording, index, executions(recording, trail, part.gaps, cause_lane[known], cause_s[known], until_s[known])
    )
    on_host = across_gaps(Spans.concat([lines, spans.take(~is_mark & ~is_launched)]), recording.pauses, part.gaps)
    is_range = np.array([each.kind == "range" for each in index.labels], bool)[on_host.label]
    events = Events.concat([recording.events, Events(rows.label, start_s, node, rows.payload).take(is_mark)])
    recording = replace(
        recording,
        labels=tuple(index.labels),
        lanes=tuple(index.lanes),
        spans=restacked(
            Spans.concat([_made_to_nest(recording.spans, on_host, is_range), on_host, spans.take(is_launched)])
        ),
        events=events.take(np.argsort(events.time_s, kind="stable")),
        notes=(*recording.notes, *_notes(recording, trail, cause_s, int(is_estimate.sum()))),
    )
    return replace(recording, watches=_watches(watches_of(recording).lane, reported, part.origin))


def _made_to_nest(calls: Spans, others: Spans, is_range: Bools) -> Spans:
    """A call such as `push_range` returns just after its range begins. It is ended there, to stay out of the way."""
    duration_s, returns_s = calls.duration_s.copy(), np.append(np.sort(calls.start_s + calls.duration_s), np.inf)
    edges_s = np.stack([others.start_s, others.start_s + others.duration_s])
    is_near = (returns_s[np.searchsorted(returns_s, edges_s)] - edges_s < LONGEST_RETURN_S).any(axis=0)
    ranges = others.take(is_range & is_near)
    for lane in np.intersect1d(calls.lane, np.flatnonzero(np.bincount(ranges.lane))).tolist():
        rows, firm = np.flatnonzero(calls.lane == lane), ranges.take(ranges.lane == lane)
        firm = firm.take(np.lexsort((-firm.duration_s, firm.start_s)))
        start_ns, end_ns = _edges_ns(calls.take(rows))
        cut_s = (end_ns - give_way(start_ns, end_ns, *_edges_ns(firm))) / 1e9
        duration_s[rows] -= cut_s * (cut_s < LONGEST_RETURN_S)
    return replace(calls, duration_s=duration_s.clip(0))


def _edges_ns(spans: Spans) -> tuple[Ints, Ints]:
    start_s, end_s = spans.start_s, spans.start_s + spans.duration_s
    return np.rint(start_s * 1e9).astype(np.int64), np.rint(end_s * 1e9).astype(np.int64)


def _watches(lanes: Ints, reported: list[Work], origin: float) -> Watches:
    windows = []
    for work in reported:
        if work.watched:
            windows.append(work.watched)
        elif len(work.start) and any(each.kind in DEVICE_KINDS for each in work.labels):
            is_launched = np.zeros(len(work.start), bool) if work.launch is None else ~np.isnan(work.launch)
            start = work.start if work.launch is None else np.fmin(work.launch, work.start)
            windows.append((start.min(), np.where(is_launched, start, work.end).max()))
    return Watches.from_rows((lane, start - origin, max(end - start, 0)) for lane in lanes for start, end in windows)


def _line_spans(recording: Recording, index: _Index, lines: Stretches) -> Spans:
    sites, site_of = np.unique(recording.nodes.site[lines.node], return_inverse=True)
    labels = []
    for function, line in zip(recording.sites.function[sites], recording.sites.line[sites].tolist(), strict=True):
        source = recording.sources[recording.functions[function].source]
        place = f"{source.file}:{line}"
        labels.append(index.label(SpanLabel(source.line(line).strip()[:LONGEST_LINE] or place, "line", detail=place)))
    label, duration_s = np.array(labels, np.int64)[site_of], lines.end_s - lines.start_s
    return Spans(label, lines.lane, np.zeros_like(label), lines.start_s, duration_s, lines.node)


def _notes(recording: Recording, trail: Trail, cause_s: Floats, estimates: int) -> list[str]:
    notes = []
    if len(cause_s) and recording.engine == "line_profiler":
        notes.append("Only the native recorder joins libraries' spans to the lines that caused them.")
    if (cause_s > trail.end_s).any():
        notes.append(f"After {format_seconds(trail.end_s)}, only samples say which line caused a library's span.")
    elif estimates:
        notes.append(
            f"Libraries' spans under code that was too hot to trace ({estimates:,}) have the line of the nearest "
            "sample. --exact gives their own."
        )
    return notes
