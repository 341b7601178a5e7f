"""One run: its backends from their preparation to the profile. A fault in one of them becomes a note."""

from __future__ import annotations

import os
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from types import CodeType
from typing import TYPE_CHECKING, ClassVar

from jupyter_prof.backends.nvtx import NvtxBackend
from jupyter_prof.contract.backend import Backend, StepEvent
from jupyter_prof.contract.context import Context, Target
from jupyter_prof.contract.options import OptionError, Options
from jupyter_prof.profiler import history
from jupyter_prof.profiler.progress import ProgressBackend
from jupyter_prof.profiler.requests import Requests

if TYPE_CHECKING:
    from jupyter_prof.profile import Profile


class AlreadyRunningError(RuntimeError):
    def __init__(self) -> None:
        super().__init__(
            "A profile is running already, and profiles cannot be nested. Use jp.annotate() to mark a part."
        )


def _engine(context: Context) -> Backend:
    if not context.options.line_profiler:
        try:
            from jupyter_prof.backends.tracer import Tracer
        except ImportError:
            context.notes.append(
                "The C module is missing, so line_profiler measured the lines, which slows Python code. "
                "Install again with a C compiler, on CPython 3.11 to 3.14."
            )
        else:
            return Tracer()
    from jupyter_prof.backends.line_profiler import LineProfilerEngine

    return LineProfilerEngine()


class Run:
    active: ClassVar[Run | None] = None
    """The run that markers report to."""

    def __init__(self, options: Options, target: Target) -> None:
        """Raises `OptionError` or `AlreadyRunningError`, with nothing changed."""
        if Run.active:
            raise AlreadyRunningError
        self.context = context = Context(options, target)
        self.thread, self._process = threading.get_ident(), os.getpid()
        self._requests = Requests(context)
        if options.step is None:
            context.scope.loop = history.previous_step_loop(target)
        self._prepared: list[Backend] = []
        self._running: list[Backend] = []
        self._started = self._stopped = time.monotonic()
        # The engine starts last and stops first, so that it sees none of the others.
        extra = [
            getattr(__import__(f"jupyter_prof.backends.{name}", fromlist=["_"]), f"{name.title()}Backend")()
            for name in ("hardware", "memory")
            if getattr(options, name)
        ]
        shown = [*[ProgressBackend()] * (not options.quiet), *[NvtxBackend()] * options.nvtx]
        for backend in [*shown, *extra, _engine(context)]:
            with self._noting_faults(f"The {backend.name} could not be set up"):
                backend.prepare(context)
                self._prepared.append(backend)
        with self._noting_faults("The functions to measure could not be looked up"):
            self._requests.watch_all(context.watch)

    @contextmanager
    def _noting_faults(self, loss: str) -> Iterator[None]:
        try:
            yield
        except OptionError:
            raise
        except Exception as error:
            self._note_fault(loss, error)

    def _note_fault(self, loss: str, error: Exception) -> None:
        self.context.notes.append(f"{loss}: {type(error).__name__}: {error}")

    def start(self) -> None:
        Run.active = self
        self._started = time.monotonic()
        for backend in list(self._prepared):
            self._running.append(backend)
            try:
                backend.start()
            except Exception as error:
                self._note_fault(f"The {backend.name} could not start, so what it measures is missing", error)
                self._prepared.remove(backend)
        self.context.target.block = None

    def before_statement(self, code: CodeType) -> None:
        """The shell is about to run a top-level statement."""
        try:
            self._requests.watch_new(self.context.watch)
            self._requests.watch_definitions(code, self.context.watch)
            self.context.before_statement()
        except Exception as error:
            self._note_fault("A statement could not be set up for measuring", error)

    def step(self, event: StepEvent) -> None:
        for backend in self._running:
            backend.step(event)

    def stop(self) -> None:
        """Can be called again, as it is after an interrupt that came in the middle."""
        while self._running:
            try:
                self._running[-1].stop()
            except Exception as error:
                self._note_fault(f"The {self._running[-1].name} did not stop cleanly", error)
            self._running.pop()
        if Run.active is self:
            Run.active, self._stopped = None, time.monotonic()

    def finish(self) -> Profile | None:
        """`None` in a forked child, which leaves the report to its parent."""
        self.stop()
        if os.getpid() != self._process:
            return None
        context = self.context
        for backend in reversed(self._prepared):
            with self._noting_faults(f"What the {backend.name} recorded was lost"):
                backend.collect()

        from jupyter_prof.analysis.comparison import change_line
        from jupyter_prof.analysis.totals import Totals
        from jupyter_prof.model.recording import Recording
        from jupyter_prof.profile import Profile

        recording, change = context.recording or Recording("none", self._stopped - self._started), ""
        if (previous := history.previous_run(context.target)) and context.recording:
            with self._noting_faults("This run could not be compared with the previous one"):
                change = change_line(previous.profile._totals, Totals(recording))
        notes = tuple(dict.fromkeys([*context.notes, *self._requests.notes()]))
        profile = Profile(replace(recording, name=context.options.name, notes=notes), change)
        history.remember(profile, context.target, context.step_loop)
        return profile

    def show(self, profile: Profile) -> None:
        if self.context.options.quiet:
            return
        try:
            profile.show(self.context.options.view)
        except Exception as error:
            print(f"jupyter_prof could not show its report ({type(error).__name__}: {error}).", file=sys.stderr)
            print("The profile is kept in jupyter_prof.last().", file=sys.stderr)
