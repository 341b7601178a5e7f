"""What the backend that measures lines offers the rest of a run."""

from __future__ import annotations

from collections.abc import Callable
from enum import IntEnum
from types import CodeType
from typing import TYPE_CHECKING, Any, NamedTuple

from jupyter_prof.contract.backend import Backend
from jupyter_prof.contract.reported import Range
from jupyter_prof.model.clock import monotonic

if TYPE_CHECKING:
    from jupyter_prof.model.recording import Pauses, Recording
    from jupyter_prof.model.trail import Trail

NEVER = 2**62
LOOP_ENDED = -1
"""What a listener gets in place of a step's number when the followed loop has been left."""


class StepEvent(IntEnum):
    """What the markers report. The values are those of `CUT_*` and `LOOP_*` in native/recorder.h."""

    FETCH = 0
    """`jp.steps` is about to ask for an item."""
    PASS = 1
    """It got one, so that fetch began a step."""
    EXIT = 2
    MARK = 3
    """`jp.step` ended a step."""
    ENTER = 5
    """A framework's loop has been called, and sets itself up."""
    WITHDRAW = 6
    """Its last fetch, if that has not begun a step, never will."""


class Pause(IntEnum):
    """Why nothing is recorded. The values are the bits `PAUSED_*` in native/recorder.h."""

    BY_SCHEDULE = 1
    BY_USER = 2
    OFF_CLOCK = 4
    """The time is left out of the profile altogether."""


class StepPlan(NamedTuple):
    """native/live_steps.c relies on this order."""

    records_this: bool
    records_next: bool
    """It holds from the next step's fetch on, until the listener is called again."""
    next_call: int
    """The listener is called at this step, and whenever other steps come to be followed."""
    is_scheduled: bool
    """The steps must be followed, whatever that costs."""


class Progress(NamedTuple):
    steps: int
    recent_steps_s: list[float]
    lines: list[tuple[str, int, float]]
    """The time so far at `(co_filename, line)`. A line can come more than once."""


class Part(NamedTuple):
    recording: Recording
    origin: float
    """The run's start on `time.monotonic`."""
    gaps: Pauses
    """All of the run's pauses that are off the clock."""
    end: int
    """Where the next part begins."""
    trail: Trail | None = None


class Engine(Backend):
    """This one stands in for an engine that failed, and measures nothing."""

    follows_schedule = False
    gaps: Pauses | None = None
    trail: Trail | None = None
    """Both once it is collected."""

    def watch(self, code: CodeType, how: str, /) -> None:
        """Takes code to measure by `"lines"`, to take as `"steps"` or as the `"cell"`, that the cell `"mention"`s, or
        that is `"known"`."""

    def listen(self, listener: Callable[[int], StepPlan], plan: StepPlan) -> None:
        """Before the start. The listener gets the number of a step that has begun."""

    def synchronize_with(self, wait: Callable[[], bool], /) -> bool:
        """Before the start. Has `wait` called as each line ends, or returns that it cannot."""
        return False

    def tell_calls(self, code: CodeType, listener: Callable[[Any, bool], None] | None, /) -> None:
        """The listener gets the first argument of each call, with `True` as it begins and `False` as it ends.

        A run has one such function, which is given before the start. Its listener can come and go at any time, and
        hears nothing of compiled code.
        """

    def interject(self, errand: Callable[[], object], /) -> bool:
        """From any thread: has the main thread run this between two instructions, or returns that it cannot.

        It is dropped if that thread is then in a hook or in compiled code, so ask until it has run.
        """
        return False

    def before_statement(self) -> None:
        pass

    def mark(self, event: StepEvent, /) -> None:
        pass

    def pause(self, reason: Pause, is_on: bool, /) -> None:
        pass

    def switches(self, since: float = 0.0) -> list[tuple[float, int]]:
        """During the run: when on `time.monotonic` the reasons for a pause changed, and to what.

        The first is the last at or before `since`, if there is one.
        """
        return []

    def pause_edges(self) -> int:
        """For C code: the address of a 32-bit count of the starts and ends of pauses, or 0 if there is none."""
        return 0

    def discount(self, seconds: float, /) -> None:
        """Count time that the profiler has just taken from the user's code as its overhead."""

    def excuse(self, seconds: float, /) -> None:
        """This thread has just spent so long off the clock, for an engine that would leave it on the running line."""

    def clock(self) -> float:
        """The clock of the recording's origin: `time.monotonic`, whatever has been put in that function's place."""
        return monotonic()

    def current_task(self) -> int:
        return 0

    def progress(self) -> Progress | None:
        return None

    def whole(self, ranges: list[Range]) -> Part | None:
        """Once it has stopped."""
        return None

    def collect(self) -> None:
        if whole := self.whole(self.context.reported.all_ranges()):
            self.context.recording, self.context.origin, self.gaps, _, self.trail = whole

    def prepare_parts(self) -> None:
        """Import what `part` needs. During the run, that would hold up a step."""

    def part(self, start: int, ranges: list[Range]) -> Part | None:
        """From 0 or an earlier part's `end` until now, with the steps as they are followed during the run."""
        return None
