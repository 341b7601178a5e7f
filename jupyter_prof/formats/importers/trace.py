"""Gathers the spans, events and readings of another tool's trace, and makes a recording of them."""

from collections import Counter as Tally
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from jupyter_prof.analysis.nesting import depths, first_fit, give_way, outer_first, parents
from jupyter_prof.analysis.span_totals import family_names
from jupyter_prof.analysis.totals import sum_by
from jupyter_prof.formats.importers.costs import Nested, StepBounds, charge, groups_of
from jupyter_prof.formats.importers.labels import Label, Numbering, Track, skipped_note
from jupyter_prof.formats.importers.launches import NO_LINK, causes, launchers
from jupyter_prof.formats.importers.steps import FoundSteps, find_steps
from jupyter_prof.model.columns import Bools, Floats, Ints, Table, optional
from jupyter_prof.model.recording import (
    DEVICE_KINDS,
    NO_PARENT,
    Counter,
    Entry,
    Events,
    Function,
    Lane,
    Provenance,
    Readings,
    Recording,
    Sites,
    Source,
    SpanLabel,
    Spans,
    StepOrigin,
    Steps,
)

OPEN = np.nan
"""The duration of a span that never ended."""
LONGEST_NS = 2**61
"""No time may be further from zero, so that sums and differences fit 64 bits."""
EARLIEST_UNIX_NS = 10**18
"""The year 2001. A clock that reads less counts from something else."""


@dataclass(frozen=True, eq=False)
class RawSpans(Table):
    label: Ints
    lane: Ints
    start_ns: Ints
    duration_ns: Floats
    link: Ints = optional(NO_LINK)
    """The id that a device's work shares with the call that launched it."""
    payload: Floats = optional(np.nan)


@dataclass(frozen=True, eq=False)
class _Points(Table):
    key: Ints
    time_ns: Ints
    value: Floats


class Trace:
    """Times are whole nanoseconds on the tool's clock, in any order. The recording starts with the first."""

    def __init__(self, engine: str) -> None:
        self.engine = engine
        self.labels: Numbering[Label] = Numbering()
        self.tracks: list[Track] = []
        self.counters: Numbering[Counter] = Numbering()
        self.entries: list[Entry] = []
        self.provenance = Provenance()
        self.unix_offset_ns = 0
        """Added to a time, it gives Unix time."""
        self.monotonic_offset_ns = 0
        """The same for the monotonic clock of the machine that recorded it."""
        self.bounds_ns: list[int] = []
        """Times that the recording reaches to, even if nothing happened then."""
        self.notes: list[str] = []
        self.skipped: Tally[str] = Tally()
        self._spans = [RawSpans.from_rows()]
        self._events = [_Points.from_rows()]
        self._readings = [_Points.from_rows()]

    def add_track(self, track: Track) -> int:
        self.tracks.append(track)
        return len(self.tracks) - 1

    def add_spans(
        self,
        label: ArrayLike,
        lane: ArrayLike,
        start_ns: ArrayLike,
        duration_ns: ArrayLike,
        link: ArrayLike | None = None,
        payload: ArrayLike | None = None,
    ) -> None:
        whole = (np.asarray(column, np.int64) for column in (label, lane, start_ns))
        spans = RawSpans(next(whole), next(whole), next(whole), np.asarray(duration_ns, np.float64))
        if link is not None:
            spans = replace(spans, link=np.asarray(link, np.int64))
        if payload is not None and not np.isnan(values := np.asarray(payload, np.float64)).all():
            spans = replace(spans, payload=values)
        is_sound = _is_time(spans.start_ns) & ~((spans.duration_ns < 0) | (spans.duration_ns > LONGEST_NS))
        self.skipped["spans with impossible times"] += len(spans) - int(is_sound.sum())
        self._spans.append(spans if is_sound.all() else spans.take(is_sound))

    def add_events(self, label: ArrayLike, time_ns: ArrayLike) -> None:
        self._events.append(self._points(label, time_ns, np.zeros(np.shape(time_ns)), "events with impossible times"))

    def in_order(self) -> RawSpans:
        """The spans as they were added, on the tool's clock."""
        spans = RawSpans.concat(self._spans)
        return spans.take(outer_first(spans.start_ns, spans.duration_ns))

    def add_readings(self, counter: ArrayLike, time_ns: ArrayLike, value: ArrayLike) -> None:
        self._readings.append(self._points(counter, time_ns, value, "counter readings that are no numbers"))

    def _points(self, key: ArrayLike, time_ns: ArrayLike, value: ArrayLike, if_unsound: str) -> _Points:
        points = _Points(np.asarray(key, np.int64), np.asarray(time_ns, np.int64), np.asarray(value, np.float64))
        sound = points.take(_is_time(points.time_ns) & np.isfinite(points.value))
        self.skipped[if_unsound] += len(points) - len(sound)
        return sound

    @property
    def is_empty(self) -> bool:
        return not (self.entries or any(map(len, [*self._spans, *self._events, *self._readings])))

    def recording(self) -> Recording:
        spans, events, readings = RawSpans.concat(self._spans), _joined(self._events), _joined(self._readings)
        self._spans.clear()
        wall_ns = self._start_at_zero(spans, events, readings)
        labels = list(self.labels)
        # Our own export has spans of lines, which would pass for functions here.
        if (is_line := np.array([each.kind == "line" for each in labels], bool)).any():
            spans = spans.take(~is_line[spans.label])
        spans = spans.take(outer_first(spans.start_ns, spans.duration_ns))
        found = find_steps(labels, self.tracks, spans.label, spans.lane, spans.start_ns, _ends(spans))
        steps, bounds = self._steps(spans, found)
        main = int(spans.lane[found.rows[0]]) if found else None
        called = list(labels)
        if found and found.is_guess:
            for index in np.unique(spans.label[found.rows]).tolist():
                called[index] = labels[index]._replace(name=found.description)
        elif found:
            spans = spans.take(np.delete(np.arange(len(spans)), found.rows))
        tracks = self._order_lanes(spans, main)
        nested = _untangled(spans, labels)
        depth, parent = _nest(nested, tracks)
        tree, caused = _call_tree(nested, parent, called, tracks, bounds)
        shown: Numbering[SpanLabel] = Numbering()
        shown_label = np.zeros(len(labels), np.int64)
        for index in np.flatnonzero(np.bincount(np.append(spans.label, events.key))).tolist():
            label = labels[index]
            shown_label[index] = shown[SpanLabel(label.name, label.kind, label.color, label.category)]
        readings = readings.take(np.argsort(readings.key, kind="stable"))
        times_s = spans.start_ns / 1e9, spans.duration_ns / 1e9
        return Recording(
            self.engine,
            wall_ns / 1e9,
            lanes=tuple(Lane(track.name, track.kind, track.process) for track in tracks),
            labels=tuple(shown),
            spans=Spans(shown_label[spans.label], spans.lane, depth, *times_s, payload=spans.payload, **caused),
            steps=steps,
            step_origin=StepOrigin(found.description) if found else None,
            events=Events(shown_label[events.key], events.time_ns / 1e9),
            counters=tuple(self.counters),
            readings=Readings(readings.key, readings.time_ns / 1e9, readings.value),
            entries=tuple(self.entries),
            provenance=self.provenance,
            notes=(*self.notes, *skipped_note(self.skipped)),
            **tree,
        )

    def _start_at_zero(self, spans: RawSpans, *points: _Points) -> float:
        """Also ends the open spans. Returns the duration of the whole."""
        columns = [spans.start_ns, np.array(self.bounds_ns, np.int64), *(each.time_ns for each in points)]
        first_ns = min((int(column.min()) for column in columns if len(column)), default=0)
        for column in columns:
            column -= first_ns
        if self.unix_offset_ns + first_ns > EARLIEST_UNIX_NS:
            self.provenance = replace(self.provenance, started_at=(self.unix_offset_ns + first_ns) / 1e9)
        is_open = np.isnan(spans.duration_ns)
        wall_ns = float(max(each.max(initial=0) for each in [*columns, (spans.start_ns + spans.duration_ns)[~is_open]]))
        if is_open.any():
            spans.duration_ns[is_open] = np.maximum(wall_ns - spans.start_ns[is_open], 0)
            self.notes.append(f"Spans that never ended ({is_open.sum():,}) last until the end of the trace.")
        return wall_ns

    def _steps(self, spans: RawSpans, found: FoundSteps | None) -> tuple[Steps, StepBounds]:
        if found is None:
            return Steps.from_rows(), StepBounds.from_rows()
        if found.is_renumbered:
            self.notes.append("The steps' own numbers repeat or fall, or are too large, so here they count from 0.")
        chosen = spans.take(found.rows)
        duration_ns = np.minimum(chosen.duration_ns, np.append(np.diff(chosen.start_ns), np.inf))
        steps = Steps(found.numbers, chosen.start_ns / 1e9, duration_ns / 1e9, np.zeros(len(chosen)))
        return steps, StepBounds(found.numbers, chosen.start_ns, _ends(replace(chosen, duration_ns=duration_ns)))

    def _order_lanes(self, spans: RawSpans, main: int | None) -> list[Track]:
        """The lane of the steps comes first, or else the main thread. Lanes without spans go, and names are unique."""
        busy_ns = sum_by(spans.lane, spans.duration_ns + 1, len(self.tracks))
        used = np.flatnonzero(busy_ns).tolist()
        threads = [lane for lane in used if self.tracks[lane].kind == "thread" and self.tracks[lane].is_counted]
        if main not in threads:
            main = max(threads, key=lambda lane: (self.tracks[lane].is_main, busy_ns[lane]), default=None)

        def place(lane: int) -> tuple[Any, ...]:
            track, first = self.tracks[lane], self.tracks[lane if main is None else main]
            where = track.process != first.process, track.process, track.kind == "device", track.kind == "task"
            return lane != main, *where, track.name if track.kind == "device" else ""

        used.sort(key=place)
        numbers = np.zeros(len(self.tracks), np.int64)
        numbers[used] = np.arange(len(used))
        spans.lane[:] = numbers[spans.lane]
        seen: Tally[tuple[str, str]] = Tally()
        tracks = []
        for track in (self.tracks[lane] for lane in used):
            count = seen[track.process, track.name] = seen[track.process, track.name] + 1
            tracks.append(track if count == 1 else track._replace(name=f"{track.name} ({count})"))
        return tracks or [Track("MainThread")]


def _is_time(time_ns: Ints) -> Bools:
    return (time_ns > -LONGEST_NS) & (time_ns < LONGEST_NS)


def _joined(parts: list[_Points]) -> _Points:
    points = _Points.concat(parts)
    return points.take(np.argsort(points.time_ns, kind="stable"))


def _ends(spans: RawSpans) -> Ints:
    return spans.start_ns + np.rint(spans.duration_ns).astype(np.int64)


def _untangled(spans: RawSpans, labels: list[Label]) -> RawSpans:
    """A range begins inside the call of `__enter__` and ends inside that of `__exit__`, so such calls end early."""
    is_frame, is_range = (np.array([each.kind == kind for each in labels], bool) for kind in ("function", "range"))
    if not (is_frame.any() and is_range.any()):
        return spans
    end_ns, duration_ns = _ends(spans), spans.duration_ns.copy()
    for rows in groups_of(spans.lane):
        frames, ranges = rows[is_frame[spans.label[rows]]], rows[is_range[spans.label[rows]]]
        early_ns = give_way(spans.start_ns[frames], end_ns[frames], spans.start_ns[ranges], end_ns[ranges])
        duration_ns[frames] -= end_ns[frames] - early_ns
    return replace(spans, duration_ns=duration_ns.clip(0))


def _nest(spans: RawSpans, tracks: list[Track]) -> tuple[Ints, Ints]:
    """Depths and parents. Tasks and a device's kernels overlap without one calling the other."""
    end_ns = _ends(spans)
    slack_ns = 1 if (spans.start_ns[:100_000] % 1000).any() else 1000
    depth, parent = np.zeros(len(spans), np.int64), np.full(len(spans), NO_PARENT)
    for track, rows in zip(tracks, groups_of(spans.lane), strict=False):
        start, end = spans.start_ns[rows], end_ns[rows]
        depth[rows] = first_fit(start, end) if track.kind == "task" else depths(start, end, slack_ns)
        if track.kind == "thread":
            parent[rows] = np.append(rows, NO_PARENT)[parents(start, end, slack_ns)]
    return depth, parent


def _call_tree(
    spans: RawSpans, parent: Ints, labels: list[Label], tracks: list[Track], steps: StepBounds
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The fields of a recording that say what each function cost, and the columns that say what caused each span."""
    is_counted = np.array([track.is_counted for track in tracks])[spans.lane]
    if not is_counted.all():
        parent = np.append(np.cumsum(is_counted) - 1, NO_PARENT)[parent[is_counted]]
        spans = spans.take(is_counted)
    counts = np.bincount(spans.label, minlength=len(labels))
    names = family_names([(label.name, label.kind) for label in labels], counts)
    files: Numbering[str] = Numbering()
    functions: Numbering[tuple[str, int, int]] = Numbering()
    function = np.zeros(len(labels), np.int64)
    for index in np.flatnonzero(counts).tolist():
        function[index] = functions[names[index], files[labels[index].file], labels[index].line]
    is_operator = np.array([label.kind == "op" for label in labels], bool)[spans.label]
    is_call = ~(is_operator & _only_passes_on(spans.label, parent))
    is_on_host = np.array([track.kind != "device" for track in tracks])[spans.lane]
    is_work = np.array([label.kind in DEVICE_KINDS for label in labels], bool)[spans.label] & ~is_on_host
    launcher = launchers(spans.link, is_on_host, is_work)
    is_launched = launcher >= 0
    cause_ns = np.where(is_launched, spans.start_ns[launcher], spans.start_ns)
    nested = Nested(function[spans.label], spans.lane, parent, cause_ns, spans.duration_ns, is_call, is_launched)
    nodes, costs, calls, own_node = charge(nested, steps)
    tree = {**function_tables(list(files), list(functions)), "nodes": nodes, "costs": costs, "calls": calls}
    if not is_work.any():
        return tree, {}
    is_api_call = np.array([label.kind == "runtime" for label in labels], bool)[spans.label]
    node, launch_s = np.full(len(is_counted), -1), np.full(len(is_counted), np.nan)
    node[is_counted] = causes(own_node, parent, is_api_call, is_on_host, launcher)
    launch_s[is_counted] = np.where(is_launched, cause_ns / 1e9, np.nan)
    return tree, {"node": node, "launch_s": launch_s}


def _only_passes_on(label: Ints, parent: Ints) -> Bools:
    """Whether it is the only child of its namesake. For PyTorch, an operator and such an overload are one call."""
    is_only_child = np.bincount(parent + 1)[parent + 1] == 1
    passes_on: Bools = is_only_child & (parent != NO_PARENT) & (label[parent] == label)
    return passes_on


def function_tables(files: list[str], functions: list[tuple[str, int, int]]) -> dict[str, Any]:
    """The fields of a recording for functions without lines, each given by its name, file and line."""
    return {
        "sources": tuple(Source(file, "") for file in files),
        "functions": tuple(Function(*each, has_lines=False) for each in functions),
        "sites": Sites.from_rows((number, line, True) for number, (_, _, line) in enumerate(functions)),
    }
