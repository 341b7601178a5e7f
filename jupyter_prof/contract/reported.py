"""What markers and backends report during a run. Times are on `time.monotonic`, and any thread may add."""

from __future__ import annotations

import time
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

from jupyter_prof.contract.values import plain

if TYPE_CHECKING:
    from jupyter_prof.model.columns import Floats, Ints
    from jupyter_prof.model.recording import Recording, SpanLabel


@dataclass(slots=True, eq=False)
class Range:
    """An annotation's."""

    name: str
    thread: int
    """The native id."""
    thread_name: str
    task: int
    """The engine's number for the task, or 0."""
    color: str
    category: str
    start: float
    end: float | None = None


class Span(NamedTuple):
    """A backend's."""

    name: str
    kind: str
    lane: str
    start: float
    end: float


class Work(NamedTuple):
    """Spans that a tool saw beneath Python's lines, in any order. Each is joined to the line that caused it."""

    labels: list[SpanLabel]
    """Rows whose label is of kind `mark` become events."""
    lanes: list[int | str]
    """A thread's native id, or the name of a device's lane."""
    label: Ints
    lane: Ints
    start: Floats
    end: Floats
    launch_lane: Ints | None = None
    launch: Floats | None = None
    """For work on a device, the thread and the start of the call that launched it. Otherwise -1 and NaN."""
    payload: Floats | None = None
    thread_names: dict[int, str] | None = None
    watched: tuple[float, float] | None = None
    """When the tool recorded the devices. By default from its first row to its last, if it has a device's work."""


class Followed(NamedTuple):
    """What another process handed in, or what is known of one that did not."""

    recording: Recording
    """It has one row in `processes`."""
    origin: float
    """Its start, on this process's clock."""


class Reading(NamedTuple):
    name: str
    unit: str
    device: str
    is_total: bool
    time: float
    value: float


class StepTag(NamedTuple):
    time: float
    label: str | None
    items: float | None


class Position(NamedTuple):
    """How much of each kind has been reported."""

    ranges: int = 0
    spans: int = 0
    events: int = 0
    entries: int = 0
    readings: int = 0
    step_tags: int = 0
    work: int = 0


@dataclass(eq=False)
class Reported:
    ranges: list[Range] = field(default_factory=list)
    """Those that have ended."""
    spans: list[Span] = field(default_factory=list)
    events: list[tuple[str, float]] = field(default_factory=list)
    entries: list[tuple[str, str, Any, float]] = field(default_factory=list)
    readings: list[Reading] = field(default_factory=list)
    step_tags: list[StepTag] = field(default_factory=list)
    work: list[Work] = field(default_factory=list)
    followed: list[Followed] = field(default_factory=list)
    """In the order of their lanes. They come only when the run is over."""
    open_ranges: set[Range] = field(default_factory=set)
    reference_time: float | None = None
    has_step_markers: bool = False
    _cleared_entries: int = 0

    def add_entry(self, category: object, name: object, value: object) -> None:
        self.entries.append((str(category), str(name), plain(value), time.monotonic()))

    def clear_entries(self) -> None:
        count = len(self.entries)
        del self.entries[:count]
        self._cleared_entries += count

    def all_ranges(self) -> list[Range]:
        return list(dict.fromkeys([*self.open_ranges, *self.ranges]))

    def position(self) -> Position:
        sizes = Position(*(len(getattr(self, name)) for name in Position._fields))
        return sizes._replace(entries=sizes.entries + self._cleared_entries)

    def between(self, start: Position, end: Position) -> Reported:
        entries = slice(*(max(each.entries - self._cleared_entries, 0) for each in (start, end)))
        return Reported(
            self.ranges[start.ranges : end.ranges],
            self.spans[start.spans : end.spans],
            self.events[start.events : end.events],
            self.entries[entries],
            self.readings[start.readings : end.readings],
            self.step_tags[start.step_tags : end.step_tags],
            self.work[start.work : end.work],
            reference_time=self.reference_time,
        )
