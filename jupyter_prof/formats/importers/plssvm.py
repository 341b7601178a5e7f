"""PLSSVM's performance tracker, and our own export in its layout: entries, events and hardware samples."""

import math
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import yaml

from jupyter_prof.formats.importers import plssvm_yaml
from jupyter_prof.formats.importers.chrome_events import as_number
from jupyter_prof.formats.importers.labels import Label, Track
from jupyter_prof.formats.importers.trace import Trace
from jupyter_prof.formats.source import InputFile
from jupyter_prof.model.recording import Counter, Entry, Recording

_DURATION = re.compile(r"\s*(-?[0-9.]+(?:e[-+]?\d+)?)\s*(ns|us|µs|ms|s|min|h)\s*")
_NANOSECONDS = {"ns": 1, "us": 1e3, "µs": 1e3, "ms": 1e6, "s": 1e9, "min": 6e10, "h": 3.6e12}
_LONGEST_RUN_NS = 1e16
_ITERATION = re.compile(r"(.*\biter(?:ation)?) ([0-9]{1,15}) start")
_FIXED_LISTS = re.compile(r"flags|available_\w+")


def recognises(file: InputFile) -> bool:
    return bool(re.search(r"""(?:^|[\r\n])["']?(meta_data|total_time|hardware_sampler)["']? *:""", file.text_head))


def read(file: InputFile, document: int | None = None) -> Recording:
    """Without `document`, all of them one after the other."""
    texts, trace = plssvm_yaml.documents(file), Trace("plssvm")
    if document is not None and not -len(texts) <= document < len(texts):
        raise file.error(f"it has no document {document}, only 0 to {len(texts) - 1}")
    chosen = range(len(texts)) if document is None else [document % len(texts)]
    lane, faults, lasted = trace.add_track(Track("MainThread")), [], []
    for index in chosen:
        try:
            content = plssvm_yaml.parse(file, texts[index])
            if not isinstance(content, dict):
                raise yaml.YAMLError("it is no mapping")
            run = _Run(trace, lane, max(trace.bounds_ns, default=0))
            run.add(content)
            lasted.append(f"{index} ({(run.end_ns - run.start_ns) / 1e9:g} s)")
        except yaml.YAMLError as error:
            # Newer versions of libyaml have a limit of their own.
            if "maximum nesting depth" in str(error):
                raise file.too_deep() from None
            faults.append(f"document {index} of its YAML is cut off or damaged ({_gist(error)})")
        except RecursionError:
            raise file.too_deep() from None
    if not lasted or (trace.is_empty and not max(trace.bounds_ns)):
        raise file.error(faults[0] if faults else "its YAML holds no entries, events or samples")
    trace.notes += [f"Left out: {fault}." for fault in faults]
    if len(lasted) > 1:
        listed = ", ".join(lasted[:10]) + ", …" * (len(lasted) > 10)
        trace.notes.append(f"The file's documents are laid end to end: {listed}. Pass document= to load one alone.")
    return trace.recording()


def _gist(error: yaml.YAMLError) -> str:
    if isinstance(error, yaml.MarkedYAMLError) and error.problem_mark:
        return f"{error.problem} in its line {error.problem_mark.line + 1}"
    return str(error).partition("\n")[0]


def _nanoseconds(value: object) -> int | None:
    found = _DURATION.fullmatch(value) if isinstance(value, str) else None
    time_ns = as_number(found[1]) * _NANOSECONDS[found[2]] if found else math.nan
    return round(time_ns) if abs(time_ns) < _LONGEST_RUN_NS else None


def _listed(value: object) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items()}
    return [_plain(item) for item in value] if isinstance(value, list) else value


def _metrics(group: dict[Any, Any]) -> Iterator[tuple[str, Any]]:
    for name, value in group.items():
        if isinstance(value, dict) and "values" not in value:
            yield from _metrics(value)
        else:
            yield str(name), value


class _Run:
    """One document."""

    def __init__(self, trace: Trace, lane: int, start_ns: int) -> None:
        self._trace, self._lane = trace, lane
        self.start_ns = self.end_ns = start_ns

    def add(self, content: dict[Any, Any]) -> None:
        trace, total_ns = self._trace, _nanoseconds(content.get("total_time"))
        for key, value in content.items():
            if not isinstance(value, dict):
                self._entry("", key, value)
            elif key == "hardware_sampler":
                for device, samples in value.items():
                    self._add_device(str(device), samples if isinstance(samples, dict) else {})
            elif key != "events":
                for name, item in value.items():
                    self._entry(key, name, item)
        if isinstance(events := content.get("events"), dict):
            self._add_events(self._times(events.get("time_points")), _listed(events.get("names")))
        self.end_ns = max(self.end_ns, self.start_ns + (total_ns or 0))
        trace.bounds_ns += [self.start_ns, self.end_ns]
        if total_ns is None:
            trace.notes.append("A document has no total_time, so it may be cut off. It ends with its last record.")
        about, versions = content.get("meta_data"), content.get("dependencies")
        if isinstance(about, dict):
            trace.provenance = replace(trace.provenance, host=str(about.get("hostname") or ""))
            trace.engine = "jupyter_prof" if "engine" in about else trace.engine
        if isinstance(versions, dict):
            named = {str(name).removesuffix("_version"): str(version) for name, version in versions.items()}
            trace.provenance = replace(trace.provenance, versions=named)

    def _entry(self, category: object, name: object, value: object) -> None:
        self._trace.entries.append(Entry(str(category), str(name), _plain(value), self.start_ns / 1e9))

    def _times(self, points: object) -> list[int | None]:
        if isinstance(points, dict):
            points = [f"{each}{points.get('unit', 's')}" for each in _listed(points.get("values"))]
        times = [None if (each := _nanoseconds(point)) is None else self.start_ns + each for point in _listed(points)]
        self.end_ns = max(self.end_ns, *(each for each in times if each is not None), 0)
        return times

    def _add_events(self, times: list[int | None], names: list[Any]) -> None:
        """`cg start` and `cg end` make a range. An iteration lasts until the next, or until its range ends."""
        trace = self._trace
        events = [(time, str(name)) for time, name in zip(times, names, strict=False) if time is not None]
        trace.skipped["events without a time or a name"] += max(len(times), len(names)) - len(events)
        trace.add_events([trace.labels[Label(name, "mark")] for _, name in events], [time for time, _ in events])
        begun: dict[str, int] = {}
        iteration: tuple[Label, int] | None = None
        for time, name in sorted(events, key=lambda event: event[0]):
            found, (what, _, edge) = _ITERATION.fullmatch(name), name.rpartition(" ")
            if iteration and (found or (edge == "end" and iteration[0].name.startswith(what))):
                self._add_range(iteration[0], iteration[1], time)
                iteration = None
            if found:
                iteration = Label(found[1], "range", step=int(found[2])), time
            elif edge == "start" and what:
                begun[what] = time
            elif edge == "end" and what in begun:
                self._add_range(Label(what, "range"), begun.pop(what), time)
        if iteration:
            self._add_range(iteration[0], iteration[1], self.end_ns)

    def _add_range(self, label: Label, start_ns: int, end_ns: int) -> None:
        self._trace.add_spans([self._trace.labels[label]], [self._lane], [start_ns], [end_ns - start_ns])

    def _add_device(self, device: str, samples: dict[Any, Any]) -> None:
        """A metric with a number for each time is a counter. The others are fixed, and become entries."""
        trace, times = self._trace, self._times(samples.get("time_points"))
        for name, metric in _metrics({key: value for key, value in samples.items() if key != "time_points"}):
            values, unit = (metric["values"], metric.get("unit")) if isinstance(metric, dict) else (metric, "")
            is_series = isinstance(values, list) and len(values) == len(times) and not _FIXED_LISTS.fullmatch(name)
            if not (is_series and values and all(isinstance(each, int | float) for each in values)):
                self._entry(f"hardware_sampler.{device}", name, values)
                continue
            counter = trace.counters[Counter(name, str(unit or ""), device, is_total=unit == "J")]
            readings = [(time, as_number(value)) for time, value in zip(times, values, strict=True) if time is not None]
            trace.skipped["samples without a time"] += len(times) - len(readings)
            trace.add_readings(
                [counter] * len(readings), [each[0] for each in readings], [each[1] for each in readings]
            )
