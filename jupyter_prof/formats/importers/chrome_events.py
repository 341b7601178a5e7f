"""Parses Chrome trace events into columns. Their `args` stay unparsed until they are asked for."""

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


class _ExactEvent(Event, gc=False):
    """Slower. It takes times that are strings, or that have more digits than a float."""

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
_parse_exactly = msgspec.json.Decoder(list[_ExactEvent]).decode
_parse_one = msgspec.json.Decoder(_ExactEvent).decode
_split = msgspec.json.Decoder(list[msgspec.Raw]).decode


class Parser:
    def __init__(self) -> None:
        self.shapes: Numbering[Shape] = Numbering()
        self.malformed = 0
        self._needs_exact = False

    def parse(self, text: bytes) -> Piece:
        piece = None if self._needs_exact else self._quickly(text)
        return piece or self._exactly(text)

    def _quickly(self, text: bytes) -> Piece | None:
        try:
            events = _parse(text)
        except msgspec.ValidationError:
            return None
        time_us = np.fromiter([event.ts for event in events], np.float64, len(events))
        duration_us = np.fromiter([event.dur for event in events], np.float64, len(events))
        has_time = np.abs(time_us) < LONGEST_NS / 1000
        time_us[~has_time] = 0
        whole_us = np.floor(time_us)
        if ((time_us != whole_us) & (time_us > EXACT_BELOW_US)).any():
            self._needs_exact = True
            return None
        time_ns = whole_us.astype(np.int64) * 1000 + np.rint((time_us - whole_us) * 1000).astype(np.int64)
        return self._piece(events, has_time, time_ns, duration_us)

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
