"""All that a backend knows of a run, and where it reports."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from types import CodeType, FrameType
from typing import TYPE_CHECKING, Any, NamedTuple

from jupyter_prof.contract.options import Options
from jupyter_prof.contract.sources import FindSource, SourceText

if TYPE_CHECKING:
    from jupyter_prof.model.recording import Recording

PACKAGE_FOLDER = os.path.dirname(os.path.dirname(__file__)) + os.sep


@dataclass
class Target:
    """The code to profile: a cell, or a `with` block."""

    file: str
    """Its `co_filename`."""
    source: SourceText
    namespace: Mapping[str, object]
    find_source: FindSource
    block: FrameType | None = None
    """The frame of a `with` block. It is let go at the start."""
    identity: str = ""
    """The same for each run of one cell, through edits where the front end tells."""
    is_cell: bool = True


class LoopPlace(NamedTuple):
    """Where a loop's header is, in the lines that were compiled."""

    file: str
    first_line: int
    last_line: int


@dataclass
class Scope:
    """Which code is measured. Prefixes are paths, and match whole components."""

    library_prefixes: tuple[str, ...] = ()
    hidden_prefixes: tuple[str, ...] = ()
    measured_prefixes: tuple[str, ...] = ()
    cell_files: set[str] = field(default_factory=set)
    mentions: set[str] = field(default_factory=set)
    """The identifiers in the cell. This set and `cell_files` grow when the cell runs another."""
    loop: LoopPlace | None = None
    """The loop of `--step LINE`, or else the one whose passes were the steps last time."""


class Emitter(NamedTuple):
    """The methods of an NVTX domain. native/ranges.c relies on this order."""

    get_attributes: Callable[[str], Any]
    step_attributes: Any
    push_range: Callable[[Any], None]
    pop_range: Callable[[], None]
    start_range: Callable[[Any], int]
    end_range: Callable[[int], None]


@dataclass(slots=True, eq=False)
class Annotation:
    name: str
    thread: int
    """The native id."""
    thread_name: str
    task: int
    """The engine's number for the task, or 0."""
    start: float
    """On `time.monotonic`."""
    end: float | None = None


class Reading(NamedTuple):
    name: str
    unit: str
    device: str
    is_total: bool
    time: float
    value: float


class Progress(NamedTuple):
    steps: int
    recent_steps_s: list[float]
    lines: list[tuple[str, int, float]]
    """The time so far at `(co_filename, line)`. A line can come more than once."""


@dataclass
class Context:
    options: Options
    target: Target
    scope: Scope = field(default_factory=Scope)
    notes: list[str] = field(default_factory=list)
    annotations: list[Annotation] = field(default_factory=list)
    emitter: Emitter | None = None
    """Set where NVTX ranges are wanted and a tool receives them."""

    # An engine, the backend that measures lines, sets the rest.
    watch: Callable[[CodeType, str], None] = lambda code, how: None
    """Takes code to measure by `"lines"`, to take as `"steps"`, that the cell `"mention"`s, or that is `"known"`."""
    before_statement: Callable[[], None] = lambda: None
    current_task: Callable[[], int] = lambda: 0
    progress: Callable[[], Progress | None] = lambda: None
    recording: Recording | None = None
    origin: float = 0.0
    """The recording's start, on `time.monotonic`."""
    step_loop: LoopPlace | None = None
    """The loop whose passes were taken as the steps."""
    readings: list[Reading] = field(default_factory=list)

    def note(self, text: str) -> None:
        """Say in the report what was sampled, lost or unavailable."""
        self.notes.append(str(text))

    def add_reading(
        self, name: str, unit: str, time: float, value: float, *, device: str = "", is_total: bool = False
    ) -> None:
        """Add to a counter track. `is_total` is for one that only rises, such as energy."""
        self.readings.append(Reading(str(name), str(unit), str(device), bool(is_total), float(time), float(value)))
