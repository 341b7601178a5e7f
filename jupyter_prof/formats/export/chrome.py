"""Chrome's trace events, for Perfetto: spans, steps, marks and counters, on the run's clock."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import chain, count
from typing import Any

import numpy as np

from jupyter_prof.analysis.counters import is_number
from jupyter_prof.analysis.launches import cause_times
from jupyter_prof.analysis.steps.buckets import name_step, step_names
from jupyter_prof.analysis.totals import Totals
from jupyter_prof.analysis.units import format_seconds
from jupyter_prof.analysis.wording import gist, shorten
from jupyter_prof.formats.export import NothingToExportError, json_items, json_text, well_formed
from jupyter_prof.formats.export.nesting import Nested, nanoseconds, nest, nest_lanes, nest_rank_steps, track_name
from jupyter_prof.model.columns import Floats, Ints
from jupyter_prof.model.recording import Events, Recording, Spans, Steps

LINES_A_STEP, LONGEST_LINE = 3, 80
FIRST_PROCESS = 1
LABEL_KEYS = ("category", "domain", "detail", "color")


def encode(totals: Totals) -> Iterator[bytes]:
    recording = totals.recording
    trace = _Trace(recording)
    trace.add_steps(totals)
    trace.add_rank_steps()
    trace.add_spans(totals)
    if not trace.has_slices and recording.cell >= 0:
        whole_run = np.array([recording.start_s]), np.array([recording.wall_s])
        trace.add_plain("Run", recording.name or recording.sources[recording.cell].file, "run", *whole_run)
    for name, kind, table in (
        ("Paused", "pause", recording.pauses),
        ("Garbage collection", "gc", recording.collections),
    ):
        trace.add_plain(name, name, kind, table.start_s, table.duration_s)
    points = [*_marks(totals), *_counters(recording), *_tracked_numbers(recording)]
    if not (trace.has_slices or points):
        raise NothingToExportError("it has totals but no timeline")
    about = {"exporter": "jupyter_prof", "name": well_formed(recording.name), "engine": well_formed(recording.engine)}
    other = json_text(about | {"notes": [*map(well_formed, recording.notes)]})
    yield b'{"traceEvents":[\n'
    yield from json_items(chain(*trace.events, points))
    yield f'\n],"displayTimeUnit":"ms","otherData":{other}}}\n'.encode()


def _microseconds(time_ns: int) -> str:
    return f"{time_ns // 1000}.{time_ns % 1000:03}"


def _naming(name: str, category: str) -> str:
    return f'"name":{json_text(well_formed(name))},"cat":{json_text(well_formed(category))}'


class _Trace:
    def __init__(self, recording: Recording) -> None:
        self._recording = recording
        self.events: list[Iterable[str]] = []
        self.has_slices = False
        self._processes = dict(zip(dict.fromkeys(lane.process for lane in recording.lanes), count(FIRST_PROCESS)))
        # Perfetto takes a thread with the id of its process for the main one, so the ids stay apart.
        self._threads = count(FIRST_PROCESS + len(self._processes))
        for name, process in self._processes.items():
            self._describe("process", name, process, 0, order=process)

    def _describe(self, what: str, name: str, process: int, thread: int, order: int, **more: str) -> None:
        for key, arguments in (("name", {"name": well_formed(name), **more}), ("sort_index", {"sort_index": order})):
            event = {"ph": "M", "name": f"{what}_{key}", "pid": process, "tid": thread, "args": arguments}
            self.events.append([json_text(event)])

    def _add(
        self, name: str, track: Nested, fields: Iterable[str], process: int = FIRST_PROCESS, kind: str = "thread"
    ) -> None:
        thread, self.has_slices = next(self._threads), True
        self._describe("thread", name, process, thread, order=thread, kind=kind)
        self.events.append(
            f'{{"ph":"X",{own},"pid":{process},"tid":{thread},'
            f'"ts":{_microseconds(start)},"dur":{_microseconds(end - start)}}}'
            for own, start, end in zip(fields, track.start_ns, track.end_ns, strict=True)
        )

    def add_plain(self, title: str, name: str, kind: str, start_s: Floats, duration_s: Floats) -> None:
        for number, track in enumerate(nest(start_s, duration_s)):
            self._add(track_name(title, number), track, [_naming(name, kind)] * len(track.row))

    def add_steps(self, totals: Totals) -> None:
        steps, details = self._recording.steps, _step_details(totals)
        for number, track in enumerate(nest(steps.start_s, steps.duration_s)):
            fields = (
                _naming(_step_name(steps, row), "step") + f',"args":{json_text(details[row])}' for row in track.row
            )
            self._add(track_name("Steps", number), track, fields)

    def add_rank_steps(self) -> None:
        for name, number, track in nest_rank_steps(self._recording):
            names = step_names(self._recording.steps, self._recording.rank_steps.step[track.row])
            # Not under PyTorch's name, or a reader might take one rank's steps for the run's.
            fields = (_naming(each, "range") for each in names)
            self._add(track_name("Own steps", number), track, fields, self._processes.get(name, FIRST_PROCESS))

    def add_spans(self, totals: Totals) -> None:
        recording, spans = self._recording, self._recording.spans
        fields = _Fields(totals)
        for index, number, track in nest_lanes(recording):
            lane, own = recording.lanes[index], fields.of(spans.take(np.array(track.row, np.int64)))
            self._add(track_name(lane.name, number), track, own, self._processes[lane.process], lane.kind)


class _Fields:
    """The name, category and arguments of spans and marks."""

    def __init__(self, totals: Totals) -> None:
        self._totals, labels = totals, totals.recording.labels
        self._namings = [_naming(each.name, each.kind) for each in labels]
        self._arguments = [
            "".join(f',"{key}":{json_text(well_formed(text))}' for key in LABEL_KEYS if (text := getattr(each, key)))
            for each in labels
        ]

    @cached_property
    def _lines(self) -> list[str]:
        """For each node, and then for none."""
        lines, sources = self._totals.lines, self._totals.recording.sources
        places = [
            f',"file":{json_text(well_formed(sources[source].file))},"line":{line}'
            for source, line in zip(lines.source.tolist(), lines.line.tolist(), strict=True)
        ]
        return [*(places[row] if row >= 0 else "" for row in self._totals.line_paths.nearest.tolist()), ""]

    @cached_property
    def _launches_ns(self) -> Ints:
        launch_s = self._totals.recording.spans.launch_s
        return np.unique(nanoseconds(launch_s[~np.isnan(launch_s)]))

    def _correlations(self, rows: Spans | Events) -> Ints:
        """As in PyTorch's traces, a device's work and the call that launched it share a number. 0 is none."""
        if isinstance(rows, Events) or not len(launches_ns := self._launches_ns):
            return np.zeros(len(rows), np.int64)
        may_launch = np.array([each.kind == "runtime" for each in self._totals.recording.labels])[rows.label]
        time_ns = nanoseconds(cause_times(rows))
        found = np.searchsorted(launches_ns, time_ns).clip(max=len(launches_ns) - 1)
        return np.where((launches_ns[found] == time_ns) & (may_launch | ~np.isnan(rows.launch_s)), found + 1, 0)

    def of(self, rows: Spans | Events) -> Iterator[str]:
        columns = rows.label, rows.node, rows.payload, self._correlations(rows)
        for label, node, payload, correlation in zip(*(each.tolist() for each in columns), strict=True):
            own = self._arguments[label] + (self._lines[node] if node >= 0 else "")
            own += f',"correlation":{correlation}' if correlation else ""
            if math.isfinite(payload):
                own += f',"payload":{int(payload) if payload.is_integer() and abs(payload) < 2**63 else payload}'
            yield f'{self._namings[label]},"args":{{{own[1:]}}}' if own else self._namings[label]


def _step_name(steps: Steps, row: int) -> str:
    """PyTorch's name for a step, which trace tools look for. They must not take a bucket for one."""
    number, count = steps.number[row], steps.count[row]
    return f"ProfilerStep#{number}" if count == 1 else name_step(number, count)


def _step_details(totals: Totals) -> list[dict[str, Any]]:
    """For each step: its tags, and the lines that took most of its time."""
    recording, tags, lines = totals.recording, totals.recording.step_tags, totals.lines
    details: dict[int, dict[str, Any]] = {step: {"step": step} for step in recording.steps.number.tolist()}
    buckets = recording.steps.take(recording.steps.count > 1)
    for step, size, longest_s in zip(
        buckets.number.tolist(), buckets.count.tolist(), buckets.longest_s.tolist(), strict=True
    ):
        details[step] |= {"steps": size} | ({"longest_s": longest_s} if math.isfinite(longest_s) else {})
    for own, epoch, label, items in zip(details.values(), tags.epoch, tags.label, tags.items, strict=False):
        own |= {"epoch": int(epoch)} if epoch >= 0 else {}
        own |= {"label": well_formed(recording.step_labels[label])} if label >= 0 else {}
        own |= {"items": float(items)} if math.isfinite(items) else {}
    texts = [
        well_formed(shorten(gist(recording.sources[source].line(line)), LONGEST_LINE) or f"line {line}")
        for source, line in zip(lines.source.tolist(), lines.line.tolist(), strict=True)
    ]
    costs = totals.step_lines.take(totals.step_lines.self_s > 0)
    costs = costs.take(np.lexsort((-costs.self_s, costs.step)))
    costs = costs.take(np.arange(len(costs)) - np.searchsorted(costs.step, costs.step) < LINES_A_STEP)
    for step, row, self_s in zip(costs.step.tolist(), costs.row.tolist(), costs.self_s.tolist(), strict=True):
        details.get(step, {}).setdefault("costliest", []).append(f"{format_seconds(self_s)}: {texts[row]}")
    return list(details.values())


def _marks(totals: Totals) -> Iterator[str]:
    events = totals.recording.events
    for naming, time_ns in zip(_Fields(totals).of(events), nanoseconds(events.time_s).tolist(), strict=True):
        yield f'{{"ph":"i","s":"p",{naming},"pid":{FIRST_PROCESS},"tid":0,"ts":{_microseconds(time_ns)}}}'


def _series(name: str, unit: str, category: str, time_s: Floats, values: Floats) -> Iterator[str]:
    start = f'{{"ph":"C",{_naming(name, category)},"pid":{FIRST_PROCESS},"tid":0'
    key, is_finite = json_text(well_formed(unit) or "value"), np.isfinite(values)
    for time_ns, value in zip(nanoseconds(time_s[is_finite]).tolist(), values[is_finite].tolist(), strict=True):
        yield f'{start},"ts":{_microseconds(time_ns)},"args":{{{key}:{value}}}}}'


def _counters(recording: Recording) -> Iterator[str]:
    uses = Counter(counter.name for counter in recording.counters)
    for index, counter in enumerate(recording.counters):
        own = recording.readings.take(recording.readings.counter == index)
        name = f"{counter.device} {counter.name}".strip() if uses[counter.name] > 1 else counter.name
        yield from _series(name, counter.unit, "counter", own.time_s, own.value)


def _tracked_numbers(recording: Recording) -> Iterator[str]:
    """Those that were tracked more than once."""
    found: dict[str, list[tuple[float, float]]] = defaultdict(list)
    for entry in recording.entries:
        if is_number(entry.value):
            found[".".join(filter(None, [entry.category, entry.name]))].append((entry.time_s, entry.value))
    for name, rows in found.items():
        if len(rows) > 1:
            yield from _series(name, "", "tracked", *np.array(rows, np.float64).T)
