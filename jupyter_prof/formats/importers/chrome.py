"""Chrome trace JSON, as PyTorch, JAX, viztracer, Ascend, MindSpore and many others write it."""

import math
import re
from collections import defaultdict
from collections.abc import Hashable
from dataclasses import replace
from enum import IntEnum, auto
from typing import Any

import msgspec
import numpy as np

from jupyter_prof.formats.importers.chrome_dialects import (
    KINDS,
    OURS,
    SIDE_LANES,
    Layout,
    Names,
    Thread,
    writer,
)
from jupyter_prof.formats.importers.chrome_events import Event, Parser, Piece, Shape, arguments, as_number
from jupyter_prof.formats.importers.chrome_links import ASCEND_LAUNCHES, along_arrows, ids_and_bytes
from jupyter_prof.formats.importers.json_pieces import EventArray
from jupyter_prof.formats.importers.labels import Label, Numbering
from jupyter_prof.formats.importers.trace import OPEN, RawSpans, Trace
from jupyter_prof.formats.source import InputFile
from jupyter_prof.model.columns import Ints
from jupyter_prof.model.recording import DEVICE_KINDS, Counter, Recording


class _Use(IntEnum):
    SPAN = 0
    LINKED_SPAN = auto()
    """A device's work, or a call that may have launched some."""
    UNCATEGORISED_SPAN = auto()
    """JAX says in the arguments of such a span whether it is a step."""
    MARK = auto()
    BEGIN = auto()
    END = auto()
    COUNTER = auto()
    MEMORY = auto()
    LAUNCH_ARROW = auto()
    METADATA = auto()
    FLOW = auto()
    BOUND = auto()
    UNKNOWN = auto()
    NOTHING = auto()


_USES = {
    **dict.fromkeys("BbS", _Use.BEGIN),
    **dict.fromkeys("EeF", _Use.END),
    **dict.fromkeys("iInRTp", _Use.MARK),
    **dict.fromkeys("stf", _Use.FLOW),
    "X": _Use.SPAN,
    "C": _Use.COUNTER,
    "M": _Use.METADATA,
}
_LEFT_OUT = {
    _Use.FLOW: "ends of flow arrows",
    _Use.BOUND: "records of the profiler's own start and end",
    _Use.UNKNOWN: "events of unknown types",
}
_ASYNC = frozenset("beSF")
_MEMORY_COUNTERS = {"Total Allocated": "memory allocated", "Total Reserved": "memory reserved"}


class _Document(msgspec.Struct):
    """What is of use outside the events."""

    schemaVersion: Any = None
    distributedInfo: Any = None
    baseTimeNanoseconds: Any = None
    host_name: Any = None
    viztracer_metadata: Any = None
    otherData: Any = None


def recognises(file: InputFile) -> bool:
    return bool(re.match(r'\s*(\[\s*([{\[\]]|$)|\{\s*(["}]|$))', file.text_head))


def read(file: InputFile) -> Recording:
    return read_trace(file).recording()


def read_trace(file: InputFile) -> Trace:
    array, reader = EventArray(file), _Reader()
    for piece in array.pieces(reader.parser.parse):
        reader.add(piece)
    trace = reader.finish(array.rest(msgspec.json.Decoder(_Document).decode) or _Document())
    if trace.is_empty:
        raise file.error("its JSON is cut off" if array.is_unterminated else "its JSON holds no trace events")
    if array.is_unterminated:
        lost = " Its last event is cut off, and is left out." if array.ends_inside_event else ""
        trace.notes.append(f"The trace is unterminated, so later events may be missing.{lost}")
    return trace


def _use(shape: Shape) -> _Use:
    phase, category, name, process, _ = shape
    use = _USES.get(phase or "", _Use.UNKNOWN)
    if use == _Use.SPAN and category == "Trace" and process in ("Spans", "Traces"):
        return _Use.BOUND
    if use == _Use.MARK and (name == "Record Window End" or str(name).startswith("Iteration Start: ")):
        return _Use.BOUND
    if use == _Use.MARK and name == "[memory]":
        return _Use.MEMORY
    if use == _Use.SPAN and category in (None, ""):
        return _Use.UNCATEGORISED_SPAN
    if use == _Use.SPAN and KINDS.get(str(category).lower()) in ("runtime", *DEVICE_KINDS):
        return _Use.LINKED_SPAN
    if use == _Use.FLOW and category == ASCEND_LAUNCHES:
        return _Use.LAUNCH_ARROW
    return use if any(part is not None for part in shape) else _Use.NOTHING


def _text(value: object) -> str:
    return "" if value is None else str(value)


def _thread(shape: Shape) -> Thread:
    phase, category, _, process, thread = shape
    if phase in _ASYNC:
        return Thread(_text(process), _text(category), is_async=True)
    return Thread(_text(process), _text(thread), SIDE_LANES.get(category or "", ""))


class _Reader:
    def __init__(self) -> None:
        self.parser, self._trace, self._names = Parser(), Trace(""), Names()
        self._uses = bytearray()
        """By shape. Shapes are numbered in the order in which they first occur."""
        self._our_categories: dict[int, str] = {}
        self._spans: list[RawSpans] = []
        """Until the end, a shape stands for both the label and the lane."""
        self._arrows: dict[bytes, dict[str | None, tuple[int, int]]] = defaultdict(dict)
        """The shape and time of each end, by the arrow's id and the end's phase."""
        self._marks: list[tuple[Ints, Ints]] = []
        self._halves: dict[Hashable, list[tuple[int, int]]] = defaultdict(list)
        """The time and shape of each begin and end, by what pairs them."""
        self._steps: list[tuple[int, int, float, int]] = []

    def add(self, piece: Piece) -> None:
        skipped = self._trace.skipped
        for row in np.flatnonzero(piece.shape >= len(self._uses)).tolist():
            event = piece.events[row]
            if piece.shape[row] == len(self._uses):
                self._uses.append(_use((event.ph, event.cat, event.name, event.pid, event.tid)))
                if b'"category"' in bytes(event.args):
                    self._our_categories[len(self._uses) - 1] = _text(arguments(event).get("category"))
        use = np.frombuffer(self._uses, np.uint8)[piece.shape]
        is_untimed = (use < _Use.METADATA) & ~piece.has_time
        skipped["events without a time"] += int(is_untimed.sum())
        use[is_untimed] = _Use.NOTHING
        counts = np.bincount(use, minlength=len(_Use))
        for each, what in _LEFT_OUT.items():
            skipped[what] += int(counts[each])
        for row in np.flatnonzero(use == _Use.UNCATEGORISED_SPAN).tolist():
            if self._take_step(piece, row):
                use[row] = _Use.NOTHING
        rows = np.flatnonzero(use <= _Use.UNCATEGORISED_SPAN)
        shapes = piece.shape[rows]
        spans = RawSpans(shapes, shapes, piece.time_ns[rows], piece.duration_ns[rows])
        self._spans.append(_with_links(spans, piece, rows, np.flatnonzero(use[rows] != _Use.SPAN)))
        self._marks.append((piece.shape[use == _Use.MARK], piece.time_ns[use == _Use.MARK]))
        rows = np.flatnonzero((use >= _Use.BEGIN) & (use <= _Use.METADATA))
        readings = []
        for row, shape, time_ns in np.column_stack([rows, piece.shape[rows], piece.time_ns[rows]]).tolist():
            event, its_use = piece.events[row], self._uses[shape]
            if its_use == _Use.METADATA:
                self._names.add(event.name, Thread(_text(event.pid), _text(event.tid)), arguments(event))
            elif its_use == _Use.LAUNCH_ARROW:
                self._arrows[bytes(event.id)][event.ph] = shape, time_ns
            elif its_use >= _Use.COUNTER:
                found = _memory(event) if its_use == _Use.MEMORY else _counters(event)
                skipped["counter readings that are no numbers"] += not found
                readings += [(self._trace.counters[counter], time_ns, value) for counter, value in found]
            else:
                self._halves[_pairing(event)].append((time_ns, shape))
        if readings:
            self._trace.add_readings(*zip(*readings, strict=True))

    def _take_step(self, piece: Piece, row: int) -> bool:
        event = piece.events[row]
        if b'"step_num"' not in bytes(event.args):
            return False
        number = as_number(arguments(event).get("step_num"))
        if math.isfinite(number):
            self._steps.append((int(piece.shape[row]), int(piece.time_ns[row]), piece.duration_ns[row], int(number)))
        return math.isfinite(number)

    def _pair(self) -> None:
        spans: list[tuple[int, int, float]] = []
        for halves in self._halves.values():
            begun: list[int] = []
            for time_ns, shape in sorted(halves, key=lambda half: half[0]):
                if self._uses[shape] == _Use.BEGIN:
                    begun.append(len(spans))
                    spans.append((shape, time_ns, OPEN))
                elif begun:
                    row = begun.pop()
                    spans[row] = (*spans[row][:2], time_ns - spans[row][1])
                else:
                    self._trace.skipped["ends without a beginning"] += 1
        self._spans.append(RawSpans.from_rows((span[0], *span) for span in spans))

    def finish(self, document: _Document) -> Trace:
        self._pair()
        trace, shapes = self._trace, list(self.parser.shapes)
        trace.skipped["malformed events"] += self.parser.malformed
        top_keys = {key for key, value in msgspec.structs.asdict(document).items() if value is not None}
        is_ours = isinstance(document.otherData, dict) and document.otherData.get("exporter") == OURS
        categories = {(each[1] or "").lower() for each in shapes}
        trace.engine = OURS if is_ours else writer(self._names, categories, top_keys)
        spans = RawSpans.concat(self._spans)
        self._spans.clear()
        used = {*np.flatnonzero(np.bincount(spans.label)).tolist(), *(step[0] for step in self._steps)}
        threads = {index: _thread(shapes[index]) for index in sorted(used)}
        with_kernels = {threads[index] for index in used if KINDS.get((shapes[index][1] or "").lower()) in DEVICE_KINDS}
        layout = Layout(self._names, dict.fromkeys(threads.values()), with_kernels, trace.engine)
        lanes: Numbering[Thread] = Numbering()
        label, lane = np.zeros(len(shapes), np.int64), np.zeros(len(shapes), np.int64)
        for index, thread in threads.items():
            _, category, name, _, _ = shapes[index]
            if is_ours:
                # Our export has the kind in the place of the category.
                label[index] = trace.labels[Label(_text(name), category or "", self._our_categories.get(index, ""))]
            else:
                label[index] = trace.labels[layout.label(_text(name), category or "", thread)]
            lane[index] = lanes[layout.home(thread)]
        trace.tracks += map(layout.track, lanes)
        spans = replace(spans, label=label[spans.label], lane=lane[spans.lane])
        if ends := [(each["s"], each["f"]) for each in self._arrows.values() if "s" in each and "f" in each]:
            at = {index: lanes.get(layout.home(_thread(shapes[index])), -1) for pair in ends for index, _ in pair}
            arrows = [((at[tail[0]], tail[1]), (at[head[0]], head[1])) for tail, head in ends]
            spans = replace(spans, link=along_arrows(spans.link, spans.lane, spans.start_ns, arrows))
        trace.add_spans(**spans.columns())
        if self._steps:
            of_steps, starts, durations, _ = zip(*self._steps, strict=True)
            steps = [trace.labels[Label(_text(shapes[each[0]][2]), "range", step=each[3])] for each in self._steps]
            trace.add_spans(steps, lane[list(of_steps)], starts, durations)
        for of_marks, time_ns in self._marks:
            for index in np.unique(of_marks).tolist():
                label[index] = trace.labels[Label(_text(shapes[index][2]), "mark")]
            trace.add_events(label[of_marks], time_ns)
        _describe(trace, document, layout.first_host)
        return trace


def _with_links(spans: RawSpans, piece: Piece, rows: Ints, linked: Ints) -> RawSpans:
    """`rows` are the spans' events, and `linked` the spans whose arguments are worth reading."""
    if not len(linked):
        return spans
    link, payload = spans.link.copy(), spans.payload.copy()
    link[linked], payload[linked] = ids_and_bytes([piece.events[row] for row in rows[linked].tolist()])
    return replace(spans, link=link, payload=spans.payload if np.isnan(payload).all() else payload)


def _pairing(event: Event) -> Hashable:
    if event.ph not in _ASYNC:
        return _text(event.pid), _text(event.tid)
    # An id holds across processes, unless it says that it is local.
    second_id = bytes(event.id2)
    return event.cat, event.name, bytes(event.id), second_id, b"local" in second_id and event.pid


def _counters(event: Event) -> list[tuple[Counter, float]]:
    args, name = arguments(event), _text(event.name)
    if (series := bytes(event.id).decode(errors="replace").strip('"')) != "null":
        name = f"{name}[{series}]"
    if len(args) > 1:
        return [(Counter(f"{name}.{key}", ""), as_number(value)) for key, value in args.items()]
    # Our own export names the value by its unit.
    units = {key: key if event.cat == "counter" and key != "value" else "" for key in args}
    return [(Counter(name, unit), as_number(args[key])) for key, unit in units.items()]


def _memory(event: Event) -> list[tuple[Counter, float]]:
    """PyTorch notes each allocation with the totals after it."""
    args = arguments(event)
    device = f"gpu{args.get('Device Id', 0)}" if args.get("Device Type") else "cpu"
    names = {key: name for key, name in _MEMORY_COUNTERS.items() if key in args}
    return [(Counter(f"{device} {name}", "B", device), as_number(args[key])) for key, name in names.items()]


def _describe(trace: Trace, document: _Document, process: str) -> None:
    distributed, viztracer = (
        each if isinstance(each, dict) else {} for each in (document.distributedInfo, document.viztracer_metadata)
    )
    if viztracer.get("overflow"):
        trace.notes.append("viztracer's buffer overflowed, so the earliest calls are missing.")
    trace.unix_offset_ns = _whole(document.baseTimeNanoseconds or viztracer.get("baseTimeNanoseconds"))
    trace.provenance = replace(
        trace.provenance,
        host=_text(document.host_name),
        process_id=int(process) if re.fullmatch("[0-9]{1,10}", process) else 0,
        rank=_whole(distributed.get("rank")),
        world_size=_whole(distributed.get("world_size")) or 1,
        versions={"viztracer": str(viztracer["version"])} if "version" in viztracer else {},
    )


def _whole(value: object) -> int:
    return value if isinstance(value, int) and 0 <= value < 2**63 else 0
