"""Parses Chrome trace events into columns. Their `args` stay unparsed until they are asked for."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import msgspec
import numpy as np

from jupyter_prof.formats.importers.labels import Numbering
from jupyter_prof.formats.importers.trace import LONGEST_NS
from jupyter_prof.model.columns import Bools, Floats, Ints

Id = int | str | float | None
Shape = tuple[str | None, str | None, Id, Id, Id]
"""Phase, category, name, process and thread. Most events share theirs with thousands of others."""

EXACT_BELOW_US = 2.0**43
"""Up to here a float holds microseconds to the nanosecond."""
_ABSENT = msgspec.Raw(b"null")
_LOW_US = 10**9
_HIGH_DIGITS = re.compile(rb",([1-9]\d{0,6})\d{9}(?!\d)")


class Event(msgspec.Struct, gc=False):
    ph: str | None = None
    cat: str | None = None
    name: Id = None
    pid: Id = None
    tid: Id = None
    ts: float = np.nan
    dur: float = np.nan
    args: msgspec.Raw = _ABSENT
    id: msgspec.Raw = _ABSENT
    id2: msgspec.Raw = _ABSENT


class _LateEvent(Event, gc=False):
    """For Unix times, which have more digits than a float, and which some tools write as strings."""

    ts: msgspec.Raw = _ABSENT  # type: ignore[assignment]


class _ExactEvent(Event, gc=False):
    """Slowest. It takes any number or string as a time."""

    ts: Decimal = Decimal("NaN")  # type: ignore[assignment]
    dur: Decimal | None = None  # type: ignore[assignment]


@dataclass(frozen=True)
class Piece:
    events: Sequence[Event]
    shape: Ints
    has_time: Bools
    time_ns: Ints
    duration_ns: Floats


_parse = msgspec.json.Decoder(list[Event]).decode
_parse_late = msgspec.json.Decoder(list[_LateEvent], strict=False).decode
_parse_numbers = msgspec.json.Decoder(list[float | None]).decode
_parse_exactly = msgspec.json.Decoder(list[_ExactEvent]).decode
_parse_one = msgspec.json.Decoder(_ExactEvent).decode
_split = msgspec.json.Decoder(list[msgspec.Raw]).decode


class Parser:
    def __init__(self) -> None:
        self.shapes: Numbering[Shape] = Numbering()
        self.malformed = 0
        self._is_late = False

    def parse(self, text: bytes) -> Piece:
        piece = None if self._is_late else self._quickly(text)
        return piece or self._without_high_digits(text) or self._exactly(text)

    def _quickly(self, text: bytes) -> Piece | None:
        try:
            events = _parse(text)
        except msgspec.ValidationError:
            return None
        time_us = np.fromiter([event.ts for event in events], np.float64, len(events))
        duration_us = np.fromiter([event.dur for event in events], np.float64, len(events))
        has_time = np.abs(time_us) < LONGEST_NS / 1000
        time_us[~has_time] = 0
        if ((time_us != np.floor(time_us)) & (time_us > EXACT_BELOW_US)).any():
            return None
        return self._piece(events, has_time, _nanoseconds(time_us), duration_us)

    def _without_high_digits(self, text: bytes) -> Piece | None:
        """Where all times begin with the same digits, a float holds the rest. A 1 takes their place."""
        try:
            events = _parse_late(text)
            times = b",".join([b"[null", *[event.ts for event in events]]).replace(b'"', b"")
            if not (high := _HIGH_DIGITS.search(times)):
                return None
            low_us = np.array(_parse_numbers(times.replace(b"," + high[1], b",1") + b"]")[1:], np.float64) - _LOW_US
        except msgspec.DecodeError:
            return None
        has_time = ~np.isnan(low_us)
        low_us[~has_time] = 0
        high_ns = int(high[1]) * _LOW_US * 1000
        are_alike = len(low_us) == len(events) and times.count(b"," + high[1]) == has_time.sum()
        if not (are_alike and low_us.min() >= 0 and low_us.max() < _LOW_US and high_ns + _LOW_US * 1000 < LONGEST_NS):
            return None
        self._is_late = True
        duration_us = np.fromiter([event.dur for event in events], np.float64, len(events))
        return self._piece(events, has_time, high_ns + _nanoseconds(low_us), duration_us)

    def _exactly(self, text: bytes) -> Piece:
        try:
            events = _parse_exactly(text)
        except msgspec.ValidationError:
            parsed = [_one(each) for each in _split(text)]
            events = [event for event in parsed if event]
            self.malformed += len(parsed) - len(events)
        time_us = np.array([_number(event.ts) for event in events], np.float64)
        has_time = np.abs(time_us) < LONGEST_NS / 1000
        times = [round(event.ts * 1000) if ok else 0 for event, ok in zip(events, has_time.tolist(), strict=True)]
        duration_us = np.array([_number(event.dur) for event in events], np.float64)
        return self._piece(events, has_time, np.array(times, np.int64), duration_us)

    def _piece(self, events: Sequence[Event], has_time: Bools, time_ns: Ints, duration_us: Floats) -> Piece:
        shapes = self.shapes
        numbers = [shapes[event.ph, event.cat, event.name, event.pid, event.tid] for event in events]
        shape = np.fromiter(numbers, np.int64, len(events))
        return Piece(events, shape, has_time, time_ns, duration_us.clip(-1, LONGEST_NS) * 1000)


def _nanoseconds(time_us: Floats) -> Ints:
    whole_us = np.floor(time_us)
    time_ns: Ints = whole_us.astype(np.int64) * 1000 + np.rint((time_us - whole_us) * 1000).astype(np.int64)
    return time_ns


def _one(text: msgspec.Raw) -> _ExactEvent | None:
    try:
        return _parse_one(text)
    except msgspec.ValidationError:
        return None


def _number(value: Decimal | None) -> float:
    return np.nan if value is None or value.is_nan() else float(value)


def arguments(event: Event) -> dict[str, Any]:
    try:
        found = msgspec.json.decode(event.args)
    except (msgspec.DecodeError, UnicodeError):
        return {}
    return found if isinstance(found, dict) else {}


def as_number(value: object) -> float:
    """Tools write some numbers as strings. NaN for anything else."""
    try:
        return float(value) if isinstance(value, int | float | str) else np.nan
    except (ValueError, OverflowError):
        return np.nan
