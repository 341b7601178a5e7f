"""All that a backend knows of a run, and where it reports."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from types import CodeType, FrameType
from typing import TYPE_CHECKING, Any, NamedTuple

from jupyter_prof.contract.engine import Engine, Part
from jupyter_prof.contract.folder import RunFolder
from jupyter_prof.contract.notes import Notes
from jupyter_prof.contract.options import Options
from jupyter_prof.contract.reported import Reported, Reports
from jupyter_prof.contract.sources import FindSource, SourceText

if TYPE_CHECKING:
    from jupyter_prof.model.recording import Recording

PACKAGE_FOLDER = os.path.dirname(os.path.dirname(__file__)) + os.sep
STEP_NEVER_RAN = "What --step names never ran as Python in this process, so there are no steps."

OffClock = Callable[[], AbstractContextManager[None]]


@dataclass
class Target:
    """The code to profile: a cell, a script, a `with` block or a call."""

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
    outlasts_block: bool = False
    """The run may go on after the block's frame has returned, so its callers are profiled too."""
    function: CodeType | None = None
    """The function that is about to be called, in place of a block."""
    spans_cells: bool = False
    is_program: bool = False
    """A script or module, which counts as a cell. Its run goes on until its threads have ended."""
    has_markers: bool = False
    """The code is known to mark its steps, so no loop stands in for them until it does."""

    inherited: Scope | None = None
    """In a worker, what the run that it works for has worked out from the options."""

    @property
    def has_set_up(self) -> bool:
        return self.is_program or self.spans_cells

    @property
    def ends_with_cell(self) -> bool:
        """Whether what follows the last statement is the shell's time, and so no part of the run."""
        return self.is_cell and not self.is_program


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
    skipped_prefixes: tuple[str, ...] = ()
    """The library prefixes that `--skip` added."""
    requested: dict[CodeType, str] = field(default_factory=dict)
    """The code that `-f` and `--step` have named so far, and how it is watched."""
    texts: Callable[[], dict[str, str]] = dict
    """By `co_filename`, the user's source that a function can have travelled from. The likeliest comes first."""

    @property
    def size(self) -> tuple[int, int]:
        """It grows when the run goes on in another cell, or finds a function that was asked for."""
        return len(self.cell_files), len(self.requested)


class Emitter(NamedTuple):
    """The methods of an NVTX domain. native/ranges.c relies on this order."""

    get_attributes: Callable[[str], Any]
    step_attributes: Any
    """`None` where a backend emits the steps' ranges itself."""
    push_range: Callable[[Any], None]
    pop_range: Callable[[], None]
    start_range: Callable[[Any], int]
    end_range: Callable[[int], None]


@dataclass(eq=False)
class Context:
    """Public are `options`, `note` and the `add_` methods, which any thread may call. Times are `time.monotonic()`."""

    options: Options
    target: Target
    scope: Scope = field(default_factory=Scope)
    notes: Notes = field(default_factory=Notes)
    reported: Reported = field(init=False)
    folder: RunFolder = field(default_factory=RunFolder)
    emitter: Emitter | None = None
    """Set where NVTX ranges are wanted and a tool receives them."""
    wants_trail: bool = False
    """Set in `prepare` by a backend that will report `Work`, so that the engine keeps when each line ran."""
    may_want_trail: bool = False
    """In its place, where there is usually no work. The trail is kept, but read only once `wants_trail` is set."""
    graph_windows: list[tuple[float, float]] = field(default_factory=list)
    """When `--graph` was capturing, which slows operators and shows each twice to other tools. An open end is `inf`."""
    on_loop_end: Callable[[], None] | None = None
    """Called when the loop whose passes are the steps so far is left, by the native engine only."""
    engine: Engine = field(default_factory=Engine)
    part: Callable[[float], Recording | None] = lambda since_s: None
    """During the run: all from the end of the previous part, given in its own seconds, or from 0, until now.

    Its first and last steps are cut off at its ends. It has the spans that ended in it, whole.
    """
    before_part: list[Callable[[], None]] = field(default_factory=list)
    """Called before each part is made, so that a backend which reports in batches can report what it has."""
    off_clock: OffClock = nullcontext
    """Leaves the time inside it out of the profile. Only for the user's threads, once the engine has started."""
    is_paused: Callable[[], bool] = lambda: False
    """By `jp.pause`."""
    before_hand_over: list[Callable[[], None]] = field(default_factory=list)
    """For a backend that sees the whole run, and has to report a cycle's part before `on_trace_ready` gets it."""
    add_memory: Callable[[Part, Reports, Any], tuple[Part, Any]] | None = None
    """Completes a part and its reports. The last of both is what was held as a part ended, or `None` for the first."""

    ending: str = ""
    """See `Recording.ending`."""

    # The engine sets these when it is collected, which is before any other backend.
    recording: Recording | None = None
    origin: float = 0.0
    """The recording's start."""
    step_loop: LoopPlace | None = None
    """The loop whose passes were taken as the steps."""

    def __post_init__(self) -> None:
        self.reported = Reported(self.options.buffer_mb)

    @property
    def run_folder(self) -> Path | None:
        return self.folder.path

    def note(self, text: str) -> None:
        """Say in the report what was sampled, lost or unavailable."""
        self.notes.append(str(text))

    def add_span(self, name: str, start: float, end: float, *, lane: str, kind: str = "range") -> None:
        """Put a span on the timeline, in the lane of this name."""
        if not float(start) <= float(end):
            raise ValueError(f"The span {name!r} ends at {end}, before its start at {start}.")
        self.reported.spans.add((str(name), str(kind), str(lane), float(start), float(end)))

    def add_event(self, name: str, time: float) -> None:
        """Put an instant on the timeline, as `jp.mark` does."""
        self.reported.events.add((str(name), float(time), 1))

    def add_entry(self, category: str, name: str, value: object) -> None:
        """Keep a value, as `jp.track` does."""
        self.reported.add_entry(category, name, value)

    def add_reading(
        self, name: str, unit: str, time: float, value: float, *, device: str = "", is_total: bool = False
    ) -> None:
        """Add to a counter track. `is_total` is for one that only rises, such as energy."""
        self.reported.readings.add((str(name), str(unit), str(device), bool(is_total), float(value), float(time)))
