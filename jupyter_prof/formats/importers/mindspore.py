"""MindSpore: a run folder, or one of the binary files in its `FRAMEWORK` folder."""

import csv
import json
import math
import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from jupyter_prof.formats.importers import chrome
from jupyter_prof.formats.importers.chrome_events import as_number
from jupyter_prof.formats.importers.labels import Label, Track, python_frame
from jupyter_prof.formats.importers.mindspore_names import EVENTS, MODULES, STAGES, UNKNOWN
from jupyter_prof.formats.importers.mindspore_records import Layout, Record, layout_of, records
from jupyter_prof.formats.importers.trace import EARLIEST_UNIX_NS, LONGEST_NS, Trace
from jupyter_prof.formats.source import InputFile
from jupyter_prof.model.recording import Counter, Entry, Recording

ASSUMED_MHZ = 100.0
"""As in MindSpore itself. It is right for the ARM hosts of Ascend machines."""
TIMELINE = "ASCEND_PROFILER_OUTPUT/trace_view.json"
_RANGES, _SHAPES, _MEMORY = "mindspore.op_range*", "mindspore.record_shapes*", "mindspore.memory_usage*"
_CPU_OPERATORS, _CPU_MEMORY = "cpu_op_execute_timestamp_*.txt", "cpu_ms_memory_record_*.txt"
_NAME, _FULL_NAME, _GRAPH_MODULE, _GRAPH_EVENT, _OLDER_NAME = 13, 14, 15, 16, 3
_NO_STEP = 2**63
_EXECUTION = re.compile(r"(\d{1,19}),([\d.eE+-]+),(\d+)")


def recognises(file: InputFile) -> bool:
    return layout_of(file.head) is not None


def read(file: InputFile, frequency_mhz: float | None = None) -> Recording:
    reader = _Reader(Trace("mindspore"), frequency_mhz or _recorded_frequency(file.path.parent))
    reader.add_binary(file)
    return reader.finish(file)


def is_run(folder: Path) -> bool:
    return (folder / TIMELINE).is_file() or any(_find(folder, each) for each in (_RANGES, _SHAPES, _CPU_OPERATORS))


def read_run(folder: InputFile, frequency_mhz: float | None = None) -> Recording:
    """The timeline that MindSpore worked out is the fullest. Ascend's profiler for PyTorch writes the same one."""

    def files(pattern: str) -> list[InputFile]:
        return [replace(folder, path=path) for path in _find(folder.path, pattern)]

    timeline, ranges = replace(folder, path=folder.path / TIMELINE), files(_RANGES)
    has_timeline = timeline.path.is_file() and not (frequency_mhz and ranges)
    trace = chrome.read_trace(timeline) if has_timeline else Trace("mindspore")
    reader = _Reader(trace, frequency_mhz or _recorded_frequency(folder.path))
    in_ticks = [*ranges, *files(_MEMORY)]
    in_unix_time = [*([] if has_timeline else files(_CPU_OPERATORS)), *files(_CPU_MEMORY)]
    # Ticks and Unix time have nothing in common to line them up by.
    if ranges and not has_timeline:
        wanted, unused = in_ticks, in_unix_time
    else:
        wanted, unused = in_unix_time, in_ticks[len(ranges) :]
    for file in [*wanted, *files(_SHAPES)]:
        reader.reader_of(file)(file)
    trace.notes += [f"{file.path.name} is left out, since it is on another clock." for file in unused]
    for info in folder.path.glob("profiler_info_*.json"):
        if rank := re.fullmatch(r"profiler_info_([0-9]{1,9})", info.stem):
            trace.provenance = replace(trace.provenance, rank=int(rank[1]))
    return reader.finish(folder)


def _find(folder: Path, pattern: str) -> list[Path]:
    found = [*folder.glob(pattern), *(folder / "FRAMEWORK").glob(pattern)]
    return sorted(path for path in found if path.is_file() and path.stat().st_size)


def _recorded_frequency(folder: Path) -> float | None:
    """On an Ascend machine, msprof leaves it in the run folder."""
    for path in (folder.parent if folder.name == "FRAMEWORK" else folder).glob("PROF_*/host/info.json"):
        try:
            frequency_mhz = as_number(json.loads(InputFile(path).text())["CPU"][0]["Frequency"])
        except (ValueError, LookupError, TypeError, OSError, RecursionError):
            continue
        if 0 < frequency_mhz < math.inf:
            return frequency_mhz
    return None


def _range(record: Record, is_older: bool) -> tuple[Label | None, int, int, int, int]:
    """The label, thread, start, end and step. An arrow has no label."""
    fixed, fields = record
    if is_older:
        name, step = fields.get(_OLDER_NAME, ""), fixed[8] if len(fixed) > 9 else _NO_STEP
        return None if name == "flow" else Label(name, "op"), fixed[4], fixed[0], fixed[1], step
    thread, _, step, start, end, _, module, event, stage, _, is_graph_data, is_stage, is_stack = fixed
    name, label = fields.get(_NAME, ""), None
    if is_stack:
        label, step = python_frame(name), _NO_STEP
    elif is_graph_data:
        label = Label(f"{fields.get(_GRAPH_MODULE, '')}::{fields.get(_GRAPH_EVENT, '')}::{name}", "op")
    elif is_stage:
        label = Label(STAGES.get(stage, UNKNOWN), "op")
    elif name != "flow":
        parts = MODULES.get(module, UNKNOWN), EVENTS.get(event, UNKNOWN), fields.get(_FULL_NAME, "")
        label = Label("::".join(parts), "range" if parts[1] == "PythonObserved" else "op")
    return label, thread, start, end, step


class _Reader:
    def __init__(self, trace: Trace, frequency_mhz: float | None) -> None:
        self._trace, self._frequency_mhz = trace, frequency_mhz
        self._lanes: dict[int, int] = {}
        self._first_tick: int | None = None
        self._spans: list[tuple[int, int, int, float]] = []
        self._marks: list[tuple[int, int]] = []
        self._readings: list[tuple[int, int, float]] = []
        self._steps: dict[int, tuple[int, int, int]] = {}
        """By the step that records say they belong to: a lane, the first start and the last end."""

    def reader_of(self, file: InputFile) -> Callable[[InputFile], None]:
        if file.path.match(_CPU_OPERATORS):
            return self._add_cpu_operators
        return self._add_cpu_memory if file.path.match(_CPU_MEMORY) else self.add_binary

    def _lane(self, thread: int) -> int:
        if thread not in self._lanes:
            self._lanes[thread] = self._trace.add_track(Track(f"Thread {thread}"))
        return self._lanes[thread]

    def _nanoseconds(self, ticks: int) -> float:
        return ticks * 1000 / (self._frequency_mhz or ASSUMED_MHZ)

    def _time(self, tick: int) -> int:
        """Since the first tick read, for a float could not hold the whole count."""
        self._first_tick = tick if self._first_tick is None else self._first_tick
        return round(max(-LONGEST_NS, min(self._nanoseconds(tick - self._first_tick), LONGEST_NS)))

    def add_binary(self, file: InputFile) -> None:
        data = file.read()
        layout = layout_of(data)
        if layout is None:
            raise file.error("its first record is cut off, or in no layout of MindSpore's that is known")
        for record in records(data, layout, self._trace.skipped):
            if layout.content == "shapes":
                self._add_shapes(record[1])
            elif layout.content == "memory":
                self._add_memory(record[0])
            else:
                self._add_range(record, layout)

    def _add_shapes(self, fields: dict[int, str]) -> None:
        shapes = [
            [int(size) if re.fullmatch("-?[0-9]{1,19}", size) else size for size in shape.split(",") if size]
            for shape in fields.get(1, "").split(";")
        ]
        value = {"shapes": shapes, "dtypes": fields.get(2, "").split(";")}
        self._trace.entries.append(Entry("inputs", fields.get(0, ""), value))

    def _add_memory(self, fixed: tuple[Any, ...]) -> None:
        device, _, _, created, _, _, used, _, allocated, *_ = fixed
        if created > EARLIEST_UNIX_NS and self._first_tick is not None:
            self._trace.skipped["memory records on another clock"] += 1
            return
        time_ns = min(created, LONGEST_NS) if created > EARLIEST_UNIX_NS else self._time(created)
        for name, value in (("allocated", used), ("reserved", allocated)):
            counter = Counter(f"npu{device} memory {name}", "B", f"npu{device}")
            self._readings.append((self._trace.counters[counter], time_ns, float(value)))

    def _add_range(self, record: Record, layout: Layout) -> None:
        trace = self._trace
        label, thread, start, end, step = _range(record, layout.content == "older ranges")
        if label is None or start == 0:
            trace.skipped["flow arrows" if label is None else "records without a start"] += 1
        elif start == end:
            self._marks.append((trace.labels[label._replace(kind="mark")], self._time(start)))
        else:
            lane, start_ns, end_ns = self._lane(thread), self._time(start), self._time(end)
            self._spans.append((trace.labels[label], lane, start_ns, self._nanoseconds(end - start)))
            if step < _NO_STEP and start < end:
                lane, first_ns, last_ns = self._steps.get(step, (lane, start_ns, end_ns))
                self._steps[step] = lane, min(first_ns, start_ns), max(last_ns, end_ns)

    def _add_cpu_operators(self, file: InputFile) -> None:
        for line in filter(str.strip, file.text().splitlines()):
            name, _, rest = line.partition(";")
            label = self._trace.labels[Label(name, "op")]
            for execution in rest.partition(";")[2].split() or [""]:
                found = _EXECUTION.fullmatch(execution)
                if found and math.isfinite(duration_ms := as_number(found[2])):
                    start_ns = min(int(found[1]), LONGEST_NS)
                    self._spans.append((label, self._lane(int(found[3][:19])), start_ns, duration_ms * 1e6))
                else:
                    self._trace.skipped["damaged records"] += 1

    def _add_cpu_memory(self, file: InputFile) -> None:
        header, *rows = list(csv.reader(file.text().replace("\0", "").splitlines())) or [[]]
        names = [re.sub(r"^total |\(.*", "", name.lower()) for name in header[1:]]
        counters = [self._trace.counters[Counter(f"cpu memory {name}", "B", "cpu")] for name in names]
        for row in filter(None, rows):
            if len(row) == len(header) and re.fullmatch("[0-9]{1,19}", row[0]):
                time_ns = min(int(row[0]), LONGEST_NS)
                self._readings += [(each, time_ns, as_number(row[at])) for at, each in enumerate(counters, 1)]
            else:
                self._trace.skipped["damaged records"] += 1

    def finish(self, file: InputFile) -> Recording:
        trace = self._trace
        if len(self._steps) > 1 and not any("ProfilerStep#" in label.name for label in trace.labels):
            lane = self._steps[min(self._steps)][0]
            for step, (_, start_ns, end_ns) in self._steps.items():
                self._spans.append((trace.labels[Label("step", "range", step=step)], lane, start_ns, end_ns - start_ns))
        if self._spans:
            trace.add_spans(*zip(*self._spans, strict=True))
        if self._marks:
            trace.add_events(*zip(*self._marks, strict=True))
        if self._readings:
            trace.add_readings(*zip(*self._readings, strict=True))
        if trace.is_empty:
            raise file.error("it is from MindSpore, but holds no whole record with a time")
        if self._first_tick is not None and not self._frequency_mhz:
            trace.notes.append(
                f"Times are counter ticks, taken to be at {ASSUMED_MHZ:g} MHz as MindSpore does. Unless the host is an "
                "Ascend machine they are too long: pass the counter's frequency as frequency_mhz."
            )
        return trace.recording()
