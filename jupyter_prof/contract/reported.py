"""What markers and backends report during a run. Times are on `time.monotonic`, and any thread may add."""

from __future__ import annotations

import math
import weakref
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import partial
from itertools import chain, count
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from jupyter_prof.contract.buffer import BATCH, SHARE_FOR_LOGS, Buffer, Log, Position, Row, buffer_bytes, to_keep_within
from jupyter_prof.contract.fold_ranges import Label, RangeFold, Sum, is_sum
from jupyter_prof.contract.fold_values import CurveFold, MarkFold, TagFold
from jupyter_prof.contract.values import plain
from jupyter_prof.model.clock import monotonic

if TYPE_CHECKING:
    from jupyter_prof.model.columns import Floats, Ints
    from jupyter_prof.model.recording import Recording, SpanLabel

OPEN_RANGE_BYTES, FEWEST_OPEN_RANGES = 500, 10_000
LONG_TEXT = 200

# For each degree of `Loss`, how the note goes on.
_RANGE_LOSSES = (
    "the timeline leaves out older, short ranges. The table of spans still has their counts and times.",
    "rare names of older ranges were merged. Put a counter in `jp.track`, not in a name.",
)
_MARK_LOSSES = (
    "older marks were thinned out. The table of events still counts them all.",
    "rare names of older marks were merged. Put a counter in `jp.track`, not in a name.",
)
_ENTRY_LOSSES = (
    "older tracked values were thinned out. Each name kept its extremes and its latest value.",
    "some of the older tracked names were left out, since there were too many.",
)
_READING_LOSSES = (
    "older readings were thinned out. Each counter kept its extremes, and totals are exact.",
    "some of the older counters were left out, since there were too many.",
)
_TAG_LOSS = "older steps share their items evenly with their neighbours, and keep only labels that those have too."

Made = TypeVar("Made", bound=Row)


class Range(NamedTuple):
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
    end: float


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


class WorkList:
    """A backend can take its batches back, without moving those of another."""

    def __init__(self) -> None:
        self._batches: dict[int, Work] = {}
        self._numbers = count()
        self._ends: weakref.WeakKeyDictionary[Position, int] = weakref.WeakKeyDictionary()

    def append(self, work: Work) -> int:
        """Returns the number by which it is known."""
        self._batches[number := next(self._numbers)] = work
        return number

    def extend(self, batches: Iterable[Work]) -> list[int]:
        return [self.append(each) for each in batches]

    def clear(self) -> None:
        self._batches.clear()

    def take_back(self, number: int) -> None:
        del self._batches[number]

    def end_for(self, position: Position) -> int:
        end = self._ends[position] = next(self._numbers)
        return end

    @property
    def first_unread(self) -> int:
        """No part that is still to be made has a batch with a lower number."""
        return min((self._ends.get(position, 0) for each in self._ends.keyrefs() if (position := each())), default=0)

    def between(self, start: float, end: float) -> list[Work]:
        return [work for number, work in self._batches.copy().items() if start < number < end]


class Followed(NamedTuple):
    """What another process handed in, or what is known of one that did not."""

    recording: Recording
    """It has one row in `processes`."""
    origin: float
    """Its start, on this process's clock."""
    upkeep: tuple[tuple[float, float], ...] = ()
    """From when to when it was busy with starting to record and with handing in, on the same clock."""


class Reading(NamedTuple):
    name: str
    unit: str
    device: str
    is_total: bool
    value: float
    time: float


class StepTag(NamedTuple):
    """Of one step or, after a fold, of all from `first_time` to `time`."""

    first_time: float
    time: float
    label: str | None
    items: float | None


@dataclass
class Reports:
    """All that was reported in a run, or in a part of one."""

    spans: list[Span] = field(default_factory=list)
    sums: list[Sum] = field(default_factory=list)
    """Of the ranges and spans that were folded."""
    events: list[tuple[str, float, int]] = field(default_factory=list)
    """Each with the number of marks that it stands for."""
    entries: list[tuple[str, str, Any, float]] = field(default_factory=list)
    readings: list[Reading] = field(default_factory=list)
    step_tags: list[StepTag] = field(default_factory=list)
    work: list[Work] = field(default_factory=list)
    ranges: list[Range] = field(default_factory=list)
    """Those that have ended."""
    reference_time: float | None = None
    notes: list[str] = field(default_factory=list)


class Reported:
    def __init__(self, buffer_mb: float = 256) -> None:
        self._within = to_keep_within(buffer_mb)
        self.buffer = buffer = Buffer(buffer_bytes(buffer_mb) * SHARE_FOR_LOGS)
        self.open_ranges: dict[object, Row] = {}
        """Each as a `Range` without its end."""
        self.most_open_ranges = max(int(buffer.room / OPEN_RANGE_BYTES), FEWEST_OPEN_RANGES)
        self.has_refused_ranges = False
        self.ranges = Log(buffer, RangeFold(_of_range, partial(_as_ended, self.open_ranges)))
        self.spans = Log(buffer, RangeFold(_of_span, list))
        self.events, self.step_tags = Log(buffer, MarkFold()), Log(buffer, TagFold())
        self.entries, self.readings = Log(buffer, CurveFold()), Log(buffer, CurveFold())
        self.work = WorkList()
        self.work_sums = Log(buffer, RangeFold(_of_span, list))
        """In place of work that was taken back. No part has them, since the parts have had that work."""
        self.followed: list[Followed] = []
        """In the order of their lanes. They come only when the run is over."""
        self.reference_time: float | None = None
        self.has_step_markers = False

    def add_entry(self, category: object, name: object, value: object) -> None:
        if type(value) is float or (type(value) is int and value.bit_length() < 64):
            self.entries.add((str(category), str(name), value, monotonic()))
            return
        kept = plain(value)
        is_large = len(kept) > LONG_TEXT if isinstance(kept, str) else type(kept) in (list, dict)
        (self.entries.add_large if is_large else self.entries.add)((str(category), str(name), kept, monotonic()))

    def all_ranges(self) -> list[Range]:
        """With those that are open, whose end is `inf`."""
        still_open, rows = _as_ended(self.open_ranges), self.ranges.read()[0]
        # Another thread can have ended one meanwhile.
        ended = {row[:-1] for row in rows[-len(still_open) - BATCH :]} if still_open else set()
        return _made(Range, [row for row in still_open if row[:-1] not in ended] + rows)

    def extent(self) -> Extent:
        logs = self.buffer.position()
        return Extent(logs, self.work.end_for(logs))

    def between(self, start: Extent | None = None, end: Extent | None = None) -> Reports:
        notes: list[str] = []

        def read(log: Log, *losses: str) -> list[Any]:
            rows, loss = log.read(start and start.logs, end and end.logs)
            notes.extend(f"{self._within}, {each}" for each in losses[:loss])
            return rows

        ranges, spans = read(self.ranges, *_RANGE_LOSSES), read(self.spans, *_RANGE_LOSSES)
        work_sums = [] if end else read(self.work_sums)
        reports = Reports(
            _made(Span, spans),
            [Sum._make(each) for each in chain(ranges, spans, work_sums) if is_sum(each)],
            read(self.events, *_MARK_LOSSES),
            read(self.entries, *_ENTRY_LOSSES),
            _made(Reading, read(self.readings, *_READING_LOSSES)),
            _made(StepTag, read(self.step_tags, _TAG_LOSS)),
            self.work.between(start.work if start else -1, end.work if end else math.inf),
            # The engine has had those of a whole run.
            _made(Range, ranges) if end else [],
            self.reference_time,
            notes,
        )
        if self.has_refused_ranges:
            notes.append(f"Annotations that began while {self.most_open_ranges:,} were open are left out.")
        if self.buffer.fault:
            notes.append(f"What was reported could not be folded, and outgrew --buffer-mb: {self.buffer.fault}")
        return reports


class Extent(NamedTuple):
    """How much of each kind had been reported."""

    logs: Position
    work: int


def _made(kind: type[Made], rows: list[Row]) -> list[Made]:
    return [tuple.__new__(kind, row) for row in rows if not is_sum(row)]


def _as_ended(open_ranges: dict[object, Row]) -> list[Row]:
    return [(*each, math.inf) for each in list(open_ranges.values())]


def _of_range(row: Row) -> tuple[Label, object]:
    name, thread, _, task, color, category, _, _ = row
    return (name, "range", color, category), -task or thread


def _of_span(row: Row) -> tuple[Label, object]:
    return row[:2], row[2]
