"""Follows the loops inside frameworks, by the calls that model/frameworks.py lists for each."""

import os
import threading
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from enum import IntEnum
from traceback import walk_stack
from types import CodeType, FrameType

from jupyter_prof.analysis.steps.choice import Candidate
from jupyter_prof.contract.engine import StepEvent
from jupyter_prof.model.clock import monotonic
from jupyter_prof.model.frameworks import FRAMEWORKS, Framework, Role, StepLoop, path_in

NO_STEP_SEEN = "No complete step was seen inside"
MOST_EPOCHS = 50_000


class Interest(IntEnum):
    """What an engine is to report of a function from now on. The values are those of `IN_*` in native/recorder.h."""

    NOTHING = 0
    CALLS = 1
    CALLS_AND_EXITS = 2


@dataclass(eq=False)
class FrameworkLoop:
    index: int
    framework: Framework
    known: StepLoop
    passes: int = 0
    completed: int = 0
    busy_s: float = 0.0
    first_entered: float = 0.0
    epoch_starts: list[int] = field(default_factory=list)
    """The pass with which each began, and each run."""
    empty_passes: list[int] = field(default_factory=list)
    """They began, and found no data."""
    early_end: int | None = None
    """How many steps had begun when it last ended early."""
    has_returned: bool = False
    has_rival: bool = False
    """Another thread ran it at the same time."""

    # Of the run in progress.
    thread: int = 0
    depth: int = 0
    entered: float = 0.0
    subject: object = None
    is_open: bool = False
    is_in_step: bool = False

    @property
    def has_too_many_epochs(self) -> bool:
        return max(len(self.epoch_starts), len(self.empty_passes)) >= MOST_EPOCHS

    def begin_epoch(self) -> None:
        """A loop that does not train has no epochs, and can be called without end."""
        if self.known.trains and not self.has_too_many_epochs and self.epoch_starts[-1:] != [self.passes]:
            self.epoch_starts.append(self.passes)

    @property
    def merged_passes(self) -> list[int]:
        """Those that belong to the step before them. If no step completes, that is not known."""
        return self.empty_passes if self.completed else []

    @property
    def first_steps(self) -> list[int]:
        """The step with which each epoch began."""
        starts = [] if self.has_too_many_epochs else self.epoch_starts
        return [start - bisect_left(self.merged_passes, start) for start in starts]

    def candidate(self, key: int, origin: float, in_cell_thread: bool) -> Candidate:
        """`origin` is the run's start on `time.monotonic`."""
        is_training = self.known.trains
        return Candidate(
            key,
            self.passes,
            self.busy_s,
            self.first_entered - origin,
            in_cell_thread=in_cell_thread,
            is_framework=True,
            is_training=is_training,
        )


_KNOWN = [
    (package, *function.split(":"))
    for framework in FRAMEWORKS
    for package in framework.packages
    for loop in framework.loops
    for functions in loop.calls.values()
    for function in functions
]
NAMES = {name.rpartition(".")[2] for _, _, name in _KNOWN}
FILES = tuple({f"/{package}/{file}".replace("/", os.sep) for package, file, _ in _KNOWN})
"""How the paths end whose functions an engine reports."""


class FrameworkLoops:
    def __init__(self, mark: Callable[[int, StepEvent], None]) -> None:
        self._mark = mark
        known = [(framework, loop) for framework in FRAMEWORKS for loop in framework.loops]
        self.loops = [FrameworkLoop(index, *each) for index, each in enumerate(known)]
        self._roles: dict[int, list[tuple[FrameworkLoop, Role]]] = {}
        """By the id of the code, which the engine keeps alive."""

    def _roles_of(self, code: CodeType) -> list[tuple[FrameworkLoop, Role]]:
        if code.co_name not in NAMES:
            return []
        if id(code) not in self._roles:
            self._roles[id(code)] = [
                (loop, role)
                for loop in self.loops
                for role in loop.known.calls
                if _has_role(loop, role, code.co_filename, code.co_qualname)
            ]
        return self._roles[id(code)]

    def on_call(self, code: CodeType, subject: object) -> int:
        """`subject` is the first argument."""
        interest, thread = Interest.NOTHING, threading.get_ident()
        for loop, role in self._roles_of(code):
            spans = role in ("run", "aside")
            interest = max(interest, Interest.CALLS_AND_EXITS if spans else Interest.CALLS)
            if role == "run" and not loop.depth:
                loop.thread, loop.depth, loop.entered, loop.subject = thread, 1, monotonic(), subject
                loop.is_open, loop.is_in_step, loop.first_entered = True, False, loop.first_entered or loop.entered
                loop.begin_epoch()
                self._mark(loop.index, StepEvent.ENTER)
            elif loop.thread != thread:
                loop.has_rival |= role == "run"
            elif spans:
                loop.depth += 1
                self._mark(loop.index, StepEvent.WITHDRAW)
            elif loop.depth == 1 and loop.is_open:
                self._advance(loop, role)
        return int(interest)

    def runs_around(self, frame: FrameType | None) -> list[CodeType]:
        """The calls on this stack that hold a loop, the outermost first."""
        codes = [each.f_code for each, _ in walk_stack(frame)][::-1] if frame else []
        return [code for code in codes if any(role == "run" for _, role in self._roles_of(code))]

    def _advance(self, loop: FrameworkLoop, role: Role) -> None:
        if role == "fetch" and not loop.is_in_step:
            self._mark(loop.index, StepEvent.FETCH)
        elif role == "begin" and not loop.is_in_step:
            loop.is_in_step, loop.passes = True, loop.passes + 1
            self._mark(loop.index, StepEvent.PASS)
        elif role == "complete" and loop.is_in_step:
            loop.is_in_step, loop.completed = False, loop.completed + 1
        elif role in ("epoch", "end"):
            if loop.is_in_step and not loop.has_too_many_epochs:
                loop.empty_passes.append(loop.passes - 1)
            loop.is_in_step, loop.is_open = False, role == "epoch"
            if loop.is_open:
                loop.begin_epoch()
            self._mark(loop.index, StepEvent.WITHDRAW if loop.is_open else StepEvent.EXIT)

    def on_exit(self, code: CodeType, has_raised: bool) -> None:
        for loop, role in self._roles_of(code):
            if role in ("run", "aside") and loop.thread == threading.get_ident():
                loop.depth -= 1
                if not loop.depth:
                    self._leave(loop, has_raised)

    def _leave(self, loop: FrameworkLoop, has_raised: bool) -> None:
        if loop.is_open:
            self._mark(loop.index, StepEvent.EXIT)
        loop.has_returned |= not has_raised
        if has_raised or _was_stopped(loop):
            loop.early_end = loop.passes - len(loop.merged_passes)
        self._close(loop)

    def _close(self, loop: FrameworkLoop) -> None:
        loop.busy_s += monotonic() - loop.entered
        loop.thread, loop.depth, loop.subject = 0, 0, None

    def close(self) -> None:
        for loop in self.loops:
            if loop.depth:
                self._close(loop)

    def notes(self, chosen: FrameworkLoop | None, functions: Iterable[tuple[str, str]]) -> Iterator[str]:
        """`functions` are the files and names of all that the run is known to have entered."""
        if chosen and chosen.has_rival:
            yield f"`{chosen.known.name}` ran in several threads at once. The steps are those of one at a time."
        if chosen and chosen.has_too_many_epochs:
            yield (
                f"There were over {MOST_EPOCHS:,} epochs, so they are not shown, and a later one's fetch that found no "
                "data counts as a step."
            )
        if chosen and chosen.early_end is not None:
            yield f"`{chosen.known.name}` ended early, in step {max(chosen.early_end - 1, 0):,}."
        functions = list(functions)
        for loop in (each for each in self.loops if not each.completed):
            is_unseen = not loop.entered and any(_has_role(loop, "run", *each) for each in functions)
            if is_unseen or loop.has_returned:
                yield (
                    f"{NO_STEP_SEEN} `{loop.known.name}`. Either it ran none, or this version of "
                    f"{loop.framework.name} runs them in a way that we do not know. --step FUNC names the steps."
                )
            elif loop.early_end is not None and not loop.passes:
                yield f"`{loop.known.name}` ended early, before its first step."


def _has_role(loop: FrameworkLoop, role: Role, file: str, name: str) -> bool:
    functions = (each.partition(":") for each in loop.known.calls[role])
    return any(
        (name.endswith(known[1:]) if known.startswith("*") else name == known) and path_in(loop.framework, file) == path
        for path, _, known in functions
    )


def _was_stopped(loop: FrameworkLoop) -> bool:
    try:
        return bool(loop.known.was_stopped(loop.subject))
    except Exception:
        return False  # Another version keeps it elsewhere.
