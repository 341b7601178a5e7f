"""Nsight Systems: its SQLite export, and its own reports through `nsys export`."""

import math
import re
import shutil
import sqlite3
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

from jupyter_prof.formats.importers.labels import Label, Track
from jupyter_prof.formats.importers.launches import NO_LINK
from jupyter_prof.formats.importers.trace import OPEN, Trace
from jupyter_prof.formats.source import InputFile
from jupyter_prof.model.names import base_name
from jupyter_prof.model.recording import Recording

SQLITE, REPORT = b"SQLite format 3\0", b"NVIDIA Tegra Profiler Report"
ROWS_AT_ONCE = 50_000
OUR_DOMAIN, CLOCK_MARK = "jupyter_prof", "clock"
FREE_RANGES_LANE = " (start/end ranges)"

_MARKS, _NESTED_RANGES, _FREE_RANGES = (34, 65), (59, 70), (60, 71)
_CATEGORY_NAME, _THREAD_NAME, _DOMAIN_NAME, _DOMAIN_END = 33, 39, 75, 76
_PAYLOADS = ("int64Value", "uint64Value", "int32Value", "uint32Value", "doubleValue", "floatValue")
_NVTX, _RUNTIME = "NVTX_EVENTS", "CUPTI_ACTIVITY_KIND_RUNTIME"
_DEVICE_TABLES = {
    "CUPTI_ACTIVITY_KIND_KERNEL": ("kernel", "demangledName", "shortName"),
    "CUPTI_ACTIVITY_KIND_GRAPH_TRACE": ("kernel", "graphId", ""),
    "CUPTI_ACTIVITY_KIND_MEMCPY": ("memcpy", "copyKind", ""),
    "CUPTI_ACTIVITY_KIND_MEMSET": ("memset", "", ""),
}
"""The kind of each table's spans, and the columns that name them."""
_COPY_KINDS = dict(enumerate(["HtoD", "DtoH", "HtoA", "AtoH", "AtoA", "AtoD", "DtoA", "DtoD", "HtoH", "PtoP"], 1))
_COPY_KINDS |= {11: "unified HtoD", 12: "unified DtoH", 13: "unified DtoD"}
_TORCH_DETAILS = re.compile(r", (op_id|seq|sizes|input_op_ids) = .*", re.DOTALL)
_API_VERSION = re.compile(r"_v\d{4,}$")

_LinkedSpan = tuple[int, int, int, float, int, float]
"""A label, a lane, a start, a duration, a link and a payload."""


def recognises(file: InputFile) -> bool:
    return file.head.startswith((SQLITE, REPORT))


def read(file: InputFile) -> Recording:
    trace = read_trace(file)
    if trace.is_empty:
        raise file.error("it is an export of Nsight Systems without NVTX ranges, CUDA calls, kernels or copies")
    return trace.recording()


def read_trace(file: InputFile, marks_as_spans: bool = False) -> Trace:
    """Unlike events, spans keep their thread and their payload."""
    is_report = file.head.startswith(REPORT)
    if not (is_report or file.is_gzipped):
        return _read_database(file, file.path, marks_as_spans)
    with tempfile.TemporaryDirectory(prefix="jupyter_prof-") as folder:
        # nsys goes by the name, and writes beside its input.
        copy = Path(folder, "report.nsys-rep" if is_report else "report.sqlite")
        nsys = _find_nsys(file) if is_report else ""
        with copy.open("wb") as stream:
            stream.writelines(file.blocks())
        return _read_database(file, _export(file, nsys, copy) if is_report else copy, marks_as_spans)


def _find_nsys(file: InputFile) -> str:
    nsys = shutil.which("nsys")
    if nsys is None:
        raise file.error(
            "it is an Nsight Systems report, and nsys is not on the PATH. Install Nsight Systems, or run "
            "`nsys export --type=sqlite` where it is installed and load the result"
        )
    return nsys


def _export(file: InputFile, nsys: str, report: Path) -> Path:
    database = report.with_suffix(".sqlite")
    command = [nsys, "export", "--type=sqlite", f"--output={database}", str(report)]
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace")
    if done.returncode or not database.exists():
        said = " ".join((done.stderr.strip() or done.stdout).replace(str(report), file.path.name).split())
        raise file.error(f"nsys export failed with status {done.returncode} ({said[-400:]})")
    return database


def _read_database(file: InputFile, path: Path, marks_as_spans: bool) -> Trace:
    try:
        # Immutable, so that SQLite takes no lock and makes no journal beside the file.
        with closing(sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro&immutable=1", uri=True)) as connection:
            export = _Export(connection)
            if not {_NVTX, _RUNTIME, "StringIds", *_DEVICE_TABLES} & set(export.tables):
                raise file.error("it is an SQLite database, but no export of Nsight Systems")
            return export.read(marks_as_spans)
    except (sqlite3.DatabaseError, UnicodeError) as error:
        raise file.error(f"its SQLite data is cut off or damaged ({error})") from None


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _whole(value: object) -> int:
    return value if isinstance(value, int) else 0


def _process_of(global_id: object) -> int:
    """A global id packs the machine, the process and the thread, of which the last two have 24 bits each."""
    return _whole(global_id) >> 24


def _link(global_id: object, correlation: object) -> int:
    """Each process numbers its own calls, in 32 bits."""
    if not isinstance(correlation, int) or not 0 < correlation < 2**32:
        return NO_LINK
    return (_process_of(global_id) & 0x7FFFFFFF) << 32 | correlation


class _Export:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection, self._trace = connection, Trace("nsys")
        connection.text_factory = lambda text: text.decode(errors="replace")
        connection.execute("PRAGMA trusted_schema = OFF")
        # Views, virtual tables and generated columns are programs, so only what is stored is read.
        stored = connection.execute("SELECT name FROM sqlite_master WHERE type = 'table' AND rootpage > 0").fetchall()
        self.tables = {
            name: {row[1] for row in connection.execute(f"PRAGMA table_info({_quoted(name)})")}
            for (name,) in stored
            if isinstance(name, str)
        }
        self._strings = {number: str(text) for number, text in self._rows("StringIds", "id", "value")}
        self._lanes: dict[tuple[Any, ...], int] = {}
        self._thread_names = {
            thread: self._strings.get(name, "") for thread, name in self._rows("ThreadNames", "globalTid", "nameId")
        }

    def _select(self, table: str, *columns: str) -> sqlite3.Cursor:
        """Tables and columns vary between exports. A missing column is NULL, and a missing table empty."""
        wanted = ", ".join(_quoted(each) if each in self.tables.get(table, ()) else "NULL" for each in columns)
        source = f"FROM {_quoted(table)}" if table in self.tables else "WHERE 0"
        return self._connection.execute(f"SELECT {wanted} {source}")

    def _rows(self, table: str, *columns: str) -> list[tuple[Any, ...]]:
        return self._select(table, *columns).fetchall()

    def _first(self, table: str, column: str) -> int:
        return _whole((self._select(table, column).fetchone() or [0])[0])

    def read(self, marks_as_spans: bool) -> Trace:
        trace = self._trace
        self._add(self._ranges(marks_as_spans))
        self._add(self._calls())
        for table, naming in _DEVICE_TABLES.items():
            self._add(self._device_work(table, *naming))
        for table, columns in self.tables.items():
            is_read = table in (_NVTX, _RUNTIME, *_DEVICE_TABLES, "DIAGNOSTIC_EVENT", "PROFILER_OVERHEAD")
            if not is_read and columns & {"start", "timestamp"}:
                count = self._connection.execute(f"SELECT count(*) FROM {_quoted(table)}").fetchone()[0]
                trace.skipped[f"rows of {table}"] = count
        self._name_lanes()
        trace.unix_offset_ns = self._first("TARGET_INFO_SESSION_START_TIME", "utcEpochNs")
        trace.monotonic_offset_ns = self._first("TARGET_INFO_SESSION_START_TIME", "systemClockNs")
        version = dict(self._rows("META_DATA_EXPORT", "name", "value")).get("EXPORT_PRODUCT_VERSION")
        host = dict(self._rows("TARGET_INFO_SYSTEM_ENV", "name", "value")).get("Hostname")
        versions = {"nsys": str(version)} if version else {}
        trace.provenance = replace(trace.provenance, host=str(host or ""), versions=versions)
        return trace

    def _add(self, spans: Iterator[_LinkedSpan]) -> None:
        while rows := [span for _, span in zip(range(ROWS_AT_ONCE), spans, strict=False)]:
            self._trace.add_spans(*zip(*rows, strict=True))

    def _timed(self, table: str, *columns: str) -> Iterator[tuple[int, float, list[Any]]]:
        """The start, the duration and the other columns."""
        for start, end, *others in self._select(table, "start", "end", *columns):
            if isinstance(start, int):
                yield start, end - start if isinstance(end, int) else OPEN, others
            else:
                self._trace.skipped["rows without a time"] += 1

    def _lane(self, kind: Literal["thread", "task", "device"], *ids: object) -> int:
        return self._lanes.setdefault((kind, *ids), len(self._lanes))

    def _ranges(self, marks_as_spans: bool) -> Iterator[_LinkedSpan]:
        trace, domains = self._trace, {}
        for kind, thread, domain, text, text_id in self._select(
            _NVTX, "eventType", "globalTid", "domainId", "text", "textId"
        ):
            if kind == _DOMAIN_NAME:
                domains[_process_of(thread), domain] = str(text or self._strings.get(text_id, ""))
            elif kind == _THREAD_NAME:
                self._thread_names[thread] = str(text or self._strings.get(text_id, ""))
        began_ns = self._first("ANALYSIS_DETAILS", "startTime")
        began_ns = began_ns or self._first("TARGET_INFO_SESSION_START_TIME", "systemClockNs")
        lasted_ns = self._first("ANALYSIS_DETAILS", "duration")
        trace_end_ns = 0
        columns = "eventType", "globalTid", "domainId", "text", "textId", "color", *_PAYLOADS
        marks = []
        for start, duration, (kind, thread, domain_id, text, text_id, color, *payloads) in self._timed(_NVTX, *columns):
            name = _TORCH_DETAILS.sub("", str(text or self._strings.get(text_id, "")))
            domain = domains.get((_process_of(thread), domain_id), "")
            label = Label(name, "range", domain, f"#{color & 0xFFFFFF:06x}" if isinstance(color, int) else "")
            payload = next((each for each in payloads if isinstance(each, int | float)), math.nan)
            if kind in _MARKS and marks_as_spans:
                yield (
                    trace.labels[label._replace(kind="mark")],
                    self._lane("thread", thread),
                    start,
                    0,
                    NO_LINK,
                    payload,
                )
            elif kind in _MARKS:
                if (name, domain) != (CLOCK_MARK, OUR_DOMAIN):
                    marks.append((trace.labels[label._replace(kind="mark")], start))
            elif kind in _NESTED_RANGES or kind in _FREE_RANGES:
                # nsys gives a range that was never closed the system's own clock at both ends.
                if duration == 0 and 0 < began_ns <= start and start > lasted_ns:
                    start, duration, trace_end_ns = start - began_ns, OPEN, lasted_ns
                # One that is open at `nsys stop` has it only at its end.
                elif 0 < began_ns <= start + duration and start + duration > lasted_ns > 0:
                    duration, trace_end_ns = OPEN, lasted_ns
                if (name, domain) == ("step", OUR_DOMAIN):
                    label = label._replace(step=next((each for each in payloads if isinstance(each, int)), -1))
                lane = self._lane("task" if kind in _FREE_RANGES else "thread", thread)
                yield trace.labels[label], lane, start, duration, NO_LINK, payload
            elif kind not in (_CATEGORY_NAME, _THREAD_NAME, _DOMAIN_NAME, _DOMAIN_END):
                trace.skipped["NVTX rows of unknown types"] += 1
        trace.bounds_ns += [trace_end_ns] if 0 < trace_end_ns < 2**61 else []
        if marks:
            trace.add_events(*zip(*marks, strict=True))

    def _calls(self) -> Iterator[_LinkedSpan]:
        labels: dict[object, int] = {}
        for start, duration, (name, thread, number) in self._timed(_RUNTIME, "nameId", "globalTid", "correlationId"):
            if name not in labels:
                text = _API_VERSION.sub("", self._strings.get(name, "CUDA call"))
                labels[name] = self._trace.labels[Label(text, "runtime")]
            yield labels[name], self._lane("thread", thread), start, duration, _link(thread, number), math.nan

    def _device_work(self, table: str, kind: str, naming: str, second_naming: str) -> Iterator[_LinkedSpan]:
        labels: dict[object, int] = {}
        columns = naming, second_naming, "correlationId", "bytes", "globalPid", "deviceId", "streamId"
        for start, duration, (key, second_key, number, size, *place) in self._timed(table, *columns):
            key = second_key if key is None else key
            if key not in labels:
                names = {
                    "demangledName": self._strings.get(key, "kernel"),
                    "graphId": f"CUDA graph {key}",
                    "copyKind": f"Memcpy {_COPY_KINDS.get(key, '')}".strip(),
                }
                labels[key] = self._trace.labels[Label(names.get(naming, "Memset"), kind)]
            size = size if isinstance(size, int) else math.nan
            yield labels[key], self._lane("device", *place), start, duration, _link(place[0], number), size

    def _name_lanes(self) -> None:
        programs = {
            _process_of(each): base_name(str(name or "")) for each, name in self._rows("PROCESSES", "globalPid", "name")
        }
        is_alone = len({_process_of(key[1]) for key in self._lanes}) == 1
        for kind, owner, *device in self._lanes:
            pid, tid = _process_of(owner) & 0xFFFFFF, _whole(owner) & 0xFFFFFF
            program = programs.get(_process_of(owner))
            process = (program or "main") if is_alone else f"{program} ({pid})" if program else f"Process {pid}"
            name = "GPU {} stream {}".format(*device) if device else self._thread_names.get(owner) or f"Thread {tid}"
            name += FREE_RANGES_LANE if kind == "task" else ""
            self._trace.add_track(Track(name, kind, process, is_main=pid == tid, process_id=pid, thread_id=tid))
