"""Entries, events and counters as one YAML document in the layout of PLSSVM's performance tracker."""

from collections import defaultdict
from collections.abc import Container, Iterator
from datetime import UTC, datetime
from typing import Any

import numpy as np
import yaml

from jupyter_prof.analysis.totals import Totals
from jupyter_prof.formats.export import well_formed
from jupyter_prof.model.columns import Floats, Ints
from jupyter_prof.model.recording import Readings, Recording

OPEN_SECTIONS = ("meta_data", "dependencies")
"""Entries of these categories join the section."""
CLOSED_SECTIONS = ("events", "hardware_sampler")
"""Readers rely on their shape, so entries of these categories go under another name."""
_GROUPS = {"MHz": "clock", "W": "power", "J": "power", "B": "memory", "°C": "temperature"}
_MOST_DECIMAL_BITS = 14_000
"""Python refuses to convert longer integers to and from decimal."""


class _Text(str):
    """A value, which is always quoted. Keys and durations are quoted only where they have to be."""


class _Dumper(getattr(yaml, "CSafeDumper", yaml.SafeDumper)):  # type: ignore[misc]
    def ignore_aliases(self, data: object) -> bool:
        return True

    def text(self, text: _Text) -> Any:
        return self.represent_scalar("tag:yaml.org,2002:str", str(text), '"')

    def integer(self, number: int) -> Any:
        spelt = hex(number) if number.bit_length() > _MOST_DECIMAL_BITS else str(number)
        return self.represent_scalar("tag:yaml.org,2002:int", spelt)

    def sequence(self, items: list[Any]) -> Any:
        return self.represent_sequence("tag:yaml.org,2002:seq", items, flow_style=True)


_Dumper.add_representer(_Text, _Dumper.text)
_Dumper.add_representer(int, _Dumper.integer)
_Dumper.add_representer(list, _Dumper.sequence)


def encode(totals: Totals) -> Iterator[bytes]:
    recording = totals.recording
    categories = _categories(recording)
    top_level = {"total_time": _duration(recording.wall_s)} | categories.pop("", {})
    own = zip(OPEN_SECTIONS, (_meta_data(recording), _plain(recording.provenance.versions)), strict=True)
    document: dict[str, Any] = {name: fields | categories.pop(name, {}) for name, fields in own}
    if len(recording.events):
        names = [_plain(recording.labels[label].name) for label in recording.events.label.tolist()]
        document["events"] = {"time_points": _time_points(recording, recording.events.time_s), "names": names}
    for name in CLOSED_SECTIONS:
        if name in categories:
            free = _free(name, categories)
            categories[free] = categories.pop(name)
    reserved = {*OPEN_SECTIONS, *CLOSED_SECTIONS, *categories}
    for name, value in sorted(top_level.items()):
        document[_free(name, {*reserved, *top_level, *document}) if name in reserved else name] = value
    if len(recording.readings):
        categories["hardware_sampler"] = _devices(recording)
    document |= sorted(categories.items())
    text: str = yaml.dump(
        document, Dumper=_Dumper, explicit_start=True, sort_keys=False, allow_unicode=True, width=2**30
    )
    yield text.encode()


def _free(name: str, taken: Container[str]) -> str:
    while name in taken:
        name += "_"
    return name


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        items = {key if _is_bare(key) else well_formed(str(key)): _plain(item) for key, item in value.items()}
        return {key: items[key] for key in sorted(items, key=str)}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return value if _is_bare(value) else _Text(well_formed(str(value)))


def _is_bare(value: Any) -> bool:
    return value is None or type(value) in (bool, int, float)


def _categories(recording: Recording) -> dict[str, dict[str, Any]]:
    found: dict[str, dict[str, list[Any]]] = defaultdict(lambda: defaultdict(list))
    for entry in recording.entries:
        found[well_formed(entry.category)][entry.name].append(entry.value)
    return {
        category: _plain({name: values[0] if len(values) == 1 else values for name, values in entries.items()})
        for category, entries in found.items()
    }


def _meta_data(recording: Recording) -> dict[str, Any]:
    origin = recording.provenance
    started = datetime.fromtimestamp(origin.started_at, UTC) if 0 < origin.started_at < 1e11 else None
    known = {
        "date": started and f"{started.astimezone():%Y-%m-%d %H:%M:%S}",
        "hostname": origin.host,
        "name": recording.name,
        "engine": recording.engine,
        "process_id": origin.process_id,
        "rank": origin.rank,
    }
    return {name: _plain(value) for name, value in known.items() if value}


def _duration(time_s: float) -> str:
    return f"{round(time_s * 1000)}ms"


def _time_points(recording: Recording, time_s: Floats) -> list[str]:
    return [_duration(each) for each in (time_s - recording.reference_s).tolist()]


def _devices(recording: Recording) -> dict[str, Any]:
    readings = recording.readings
    by_device: dict[str, dict[int, Readings]] = defaultdict(dict)
    for index in np.unique(readings.counter).tolist():
        device = well_formed(recording.counters[index].device) or "counters"
        by_device[device][index] = readings.take(readings.counter == index)
    return {device: _device(recording, series) for device, series in sorted(by_device.items())}


def _device(recording: Recording, series: dict[int, Readings]) -> dict[str, Any]:
    """A device has one list of times, so each counter gives its nearest reading for each. No reading is left out."""
    densest, *others = sorted((each.time_s for each in series.values()), key=len, reverse=True)
    times = np.sort(densest)
    interval_s = float(np.median(np.diff(times))) if len(times) > 1 else 0.0
    for own in others:
        is_unseen = np.abs(times[_nearest(times, own)] - own) > interval_s / 2
        is_unseen |= ~np.isin(np.arange(len(own)), _nearest(own, times))
        times = np.sort(np.concatenate([times, own[is_unseen]]))
    groups: dict[str, dict[str, Any]] = defaultdict(dict)
    for index, readings in sorted(series.items(), key=lambda item: recording.counters[item[0]].name):
        counter = recording.counters[index]
        values = readings.value if len(readings) == len(times) else readings.value[_nearest(readings.time_s, times)]
        numbers = [int(each) if each.is_integer() and abs(each) < 2**53 else each for each in values.tolist()]
        group = groups[_GROUPS.get(counter.unit, "general")]
        group[_free(well_formed(counter.name), group)] = {"unit": _plain(counter.unit), "values": numbers}
    head = {"sampling_interval": _duration(interval_s), "time_points": _time_points(recording, times)}
    return head | dict(sorted(groups.items()))


def _nearest(among: Floats, times: Floats) -> Ints:
    return np.searchsorted((among[:-1] + among[1:]) / 2, times)
