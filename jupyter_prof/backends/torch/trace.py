"""Turns the trace that Kineto writes into `Work`. Operators are counted as torch's own `key_averages()` counts them."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import msgspec
import numpy as np

from jupyter_prof.contract.reported import Work
from jupyter_prof.formats.importers.chrome_dialects import KINDS, SIDE_LANES
from jupyter_prof.formats.importers.chrome_events import as_number
from jupyter_prof.formats.importers.labels import Numbering
from jupyter_prof.model.columns import Bools, Ints
from jupyter_prof.model.recording import DEVICE_KINDS, SpanLabel

LONGEST_SHAPES = 200
_UNCOUNTED = {
    "profiler::_record_function_enter",
    "profiler::_record_function_enter_new",
    "profiler::_record_function_exit",
    "aten::is_leaf",
    "aten::output_nr",
    "aten::_version",
}
_MODE = "PythonDispatchMode"
_NAME = re.compile(rb'("name": )"(.*)"(,\s*"pid": )')


class _Arguments(msgspec.Struct, gc=False):
    shapes: msgspec.Raw = msgspec.field(default=msgspec.Raw(b"[]"), name="Input Dims")
    operator: Any = msgspec.field(default=None, name="External id")
    correlation: Any = None
    bytes: Any = None
    size: Any = None
    """ROCm gives a copy's bytes on its launch."""
    finished: Any = True


class _Event(msgspec.Struct, gc=False):
    ph: str = ""
    cat: str = ""
    name: str = ""
    pid: int | str = 0
    tid: int | str = 0
    ts: float = 0.0
    dur: float = 0.0
    args: _Arguments = msgspec.field(default_factory=_Arguments)


class _Document(msgspec.Struct):
    traceEvents: list[_Event]
    baseTimeNanoseconds: int = 0


class Clocks(NamedTuple):
    """One moment."""

    unix_ns: int
    monotonic_s: float


class Trace(NamedTuple):
    work: Work
    is_open: Bools
    """For each row, whether it had not ended when Kineto stopped."""


def read(
    text: bytes,
    first: Clocks,
    last: Clocks,
    range_names: dict[int, str] | None = None,
    doubled: Sequence[tuple[float, float]] = (),
) -> Trace:
    """The clocks are those of the trace's two ends, so that a change of the system's time is spread over it.

    Kineto writes `unknown` for a name that is not plain ASCII. `range_names` has the true ones, by external id.
    `doubled` are the times at which the profiler's own dispatch mode was on.
    """
    document = _decode(text)
    kinds = {each: _kind(each) for each in {event.cat for event in document.traceEvents}}
    events = [each for each in document.traceEvents if each.ph == "X" and kinds[each.cat]]
    events = [each for each in events if each.name not in _UNCOUNTED]
    for each in events if range_names else ():
        if each.cat == "user_annotation":
            each.name = (range_names or {}).get(each.args.operator, each.name)
    label_keys: Numbering[tuple[str, str, bytes]] = Numbering()
    lane_keys: Numbering[tuple[str, int | str, int | str]] = Numbering()
    label = np.array([label_keys[each.name, each.cat, bytes(each.args.shapes)] for each in events], np.int64)
    lane = np.array([lane_keys[each.cat, each.pid, each.tid] for each in events], np.int64)
    labels = [_label(name, kinds[category], shapes) for name, category, shapes in label_keys]
    kind = np.array([each.kind for each in labels], str)[label]
    is_on_device = np.isin(kind, [*DEVICE_KINDS, "sync"])

    lanes: Numbering[int | str] = Numbering()
    threads = _threads_of_calls(events, kind)
    lane = np.array([lanes[_lane(*key, threads)] for key in lane_keys], np.int64)[lane]
    start_us = np.array([each.ts for each in events], np.float64)
    whole_us = np.floor(start_us)
    start_ns = whole_us.astype(np.int64) * 1000 + np.rint((start_us - whole_us) * 1000).astype(np.int64)
    start_ns += document.baseTimeNanoseconds - first.unix_ns
    end_ns = start_ns + np.rint(np.array([each.dur for each in events]).clip(0) * 1000).astype(np.int64)
    scale = (last.monotonic_s - first.monotonic_s) / (last.unix_ns - first.unix_ns)
    start, end = first.monotonic_s + start_ns * scale, first.monotonic_s + end_ns * scale

    calls = {events[row].args.correlation: row for row in np.flatnonzero(kind == "runtime").tolist()}
    calls.pop(None, None)
    call, payload = np.full(len(events), -1), np.full(len(events), np.nan)
    for row in np.flatnonzero(is_on_device).tolist():
        arguments = events[row].args
        call[row] = found = calls.get(arguments.correlation, -1)
        if kind[row] in ("memcpy", "memset"):
            size = events[found].args.size if arguments.bytes is None and found >= 0 else arguments.bytes
            payload[row] = as_number(size)

    launch_lane, launch = np.append(lane, -1)[call], np.append(start, np.nan)[call]
    work = Work(labels, list(lanes), label, lane, start, end, launch_lane, launch, payload)
    is_open = np.array([each.args.finished in (False, "false") for each in events], bool)
    is_kept = ~_is_doubled(work, start_ns, end_ns, doubled)
    is_kept[is_kept] = is_on_device[is_kept] | ~_is_echo(only(work, is_kept), start_ns[is_kept], end_ns[is_kept])
    return Trace(only(work, is_kept), is_open[is_kept])


def only(work: Work, rows: Bools) -> Work:
    names = ("label", "lane", "start", "end", "launch_lane", "launch", "payload")
    columns: dict[str, Any] = {name: each[rows] for name in names if (each := getattr(work, name)) is not None}
    return work._replace(**columns)


def _decode(text: bytes) -> _Document:
    try:
        return msgspec.json.decode(text, type=_Document)
    except (msgspec.DecodeError, UnicodeError):
        # Kineto writes the user's names without escaping them.
        mended = _NAME.sub(lambda each: each[1] + msgspec.json.encode(each[2].decode(errors="replace")) + each[3], text)
        return msgspec.json.decode(mended.decode(errors="replace"), type=_Document)


def _kind(category: str) -> str:
    """Empty for what is left out. A range's copy on the GPU's track tells nothing that its kernels do not."""
    return "" if category == "gpu_user_annotation" else KINDS.get(category.lower(), "")


def _label(name: str, kind: str, shapes: bytes) -> SpanLabel:
    """Arguments that are no tensors have an empty shape, as scalars do."""
    detail = ", ".join(str(each) for each in msgspec.json.decode(shapes) if each) if kind == "op" else ""
    return SpanLabel(name, kind, detail=detail if len(detail) <= LONGEST_SHAPES else detail[:LONGEST_SHAPES] + "…")


def _threads_of_calls(events: list[_Event], kind: Any) -> dict[int | str, int | str]:
    """CUPTI can number a thread otherwise than the system does. The operator that made the call has the system's."""
    if not len(calls := np.flatnonzero(kind == "runtime").tolist()):
        return {}
    threads = {events[row].args.operator: events[row].tid for row in np.flatnonzero(kind == "op").tolist()}
    known = set(threads.values())
    strangers = (events[row] for row in calls if events[row].tid not in known and events[row].args.operator)
    return {each.tid: threads[each.args.operator] for each in strangers if each.args.operator in threads}


def _lane(category: str, process: int | str, thread: int | str, threads: dict[int | str, int | str]) -> int | str:
    if _kind(category) in (*DEVICE_KINDS, "sync"):
        return f"GPU {process} stream {str(thread).removeprefix('stream ')} {SIDE_LANES.get(category, '')}".strip()
    return int(threads.get(thread, thread))


def _is_doubled(work: Work, start_ns: Ints, end_ns: Ints, times: Sequence[tuple[float, float]]) -> Bools:
    """An operator calls the mode, which calls it again. The inner call stays, since its time is without the mode's."""
    is_doubled, is_under = np.zeros(len(start_ns), bool), np.zeros(len(start_ns), bool)
    for first, last in times:
        is_under |= (work.start >= first) & (work.start < last)
    order = np.lexsort((-end_ns, start_ns, work.lane))
    around: list[tuple[int, str]] = []
    for row in order[is_under[order]].tolist():
        while around and (work.lane[around[-1][0]] != work.lane[row] or end_ns[around[-1][0]] <= start_ns[row]):
            around.pop()
        name = work.labels[work.label[row]].name
        is_doubled[row] = name == _MODE
        if [each for _, each in around[-2:]] == [name, _MODE]:
            is_doubled[around[-2][0]] = True
        around.append((row, name))
    return is_doubled


def _is_echo(work: Work, start_ns: Ints, end_ns: Ints) -> Bools:
    """Whether a span is the only one inside another of its name, as when an operator calls its own overload."""
    names: Numbering[str] = Numbering()
    name = np.array([names[each.name] for each in work.labels], np.int64)[work.label]
    is_echo = np.zeros(len(name), bool)
    order = np.lexsort((-end_ns, start_ns, work.lane))
    for rows in np.split(order, np.flatnonzero(np.diff(work.lane[order])) + 1):
        start, end = start_ns[rows], end_ns[rows]
        after = np.maximum(np.searchsorted(start, end[1:]), np.arange(2, len(rows) + 1))
        has_sibling = np.append(start, np.iinfo(np.int64).max)[after] < end[:-1]
        is_inside = (start[1:] < end[:-1]) & (end[1:] <= end[:-1])
        is_echo[rows[1:]] = is_inside & ~has_sibling & (name[rows[1:]] == name[rows[:-1]])
    return is_echo
