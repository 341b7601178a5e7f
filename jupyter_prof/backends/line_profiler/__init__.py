"""The line_profiler engine: its hits and times, with a trace function that adds calls, spans and steps."""

import sys
import threading
import time
from types import FrameType
from typing import Any

from jupyter_prof.backends.line_profiler.calls import Calls
from jupyter_prof.backends.line_profiler.lines import Lines
from jupyter_prof.backends.line_profiler.passes import Passes
from jupyter_prof.contract.backend import Backend, StepEvent
from jupyter_prof.contract.context import Context, Progress

HAS_MONITORING = sys.version_info >= (3, 12)


class LineProfilerEngine(Backend):
    name = "line_profiler engine"

    def prepare(self, context: Context) -> None:
        super().prepare(context)
        self._lines = Lines()
        self._passes = Passes(context, lambda time_s: self._calls.take_snapshot(time_s))
        self._calls: Calls = Calls(context, self._lines, self._passes)
        self._outer_traces = sys.gettrace(), threading.gettrace()
        self._is_over = False
        context.watch = self._calls.watch
        context.before_statement = self._before_statement
        context.progress = lambda: Progress(*self._passes.recent(), self._calls.recent_line_times())
        if context.options.level == "all":
            context.notes.append("--level all needs the native recorder, so library code was not measured.")

    def start(self) -> None:
        self._lines.separate_twins(self._calls.known_codes)
        threading.settrace(self._begin_thread)
        self._calls.origin = self._passes.origin = time.monotonic()
        if block := self.context.target.block:
            self._calls.adopt(block)
        self._hook()

    def _hook(self) -> None:
        # On 3.11 line_profiler takes the trace slot, and calls whatever it found there.
        sys.settrace(self._calls.on_call)
        self._lines.enable()

    def _before_statement(self) -> None:
        """An exception inside a trace function, such as a RecursionError, removes it."""
        if not self._calls.is_inside_cell:
            self._lines.disable()
            self._hook()

    def _begin_thread(self, frame: FrameType, event: str, argument: object) -> Any:
        """From 3.12 line_profiler sees all threads by itself."""
        if not self._is_over:
            sys.settrace(self._in_other_thread)
            if not HAS_MONITORING:
                self._lines.enable()
        return self._in_other_thread(frame, event, argument)

    def _in_other_thread(self, frame: FrameType, event: str, argument: object) -> Any:
        if not self._is_over:
            return self._calls.on_call(frame, event, argument)
        # Only a thread itself can remove its hooks, and line_profiler's must not be freed while it is calling this.
        sys.settrace(None)
        return None

    def step(self, event: StepEvent) -> None:
        self._passes.mark(event)

    def stop(self) -> None:
        self._is_over = True
        self._lines.disable()
        sys.settrace(self._outer_traces[0])
        threading.settrace(self._outer_traces[1])
        self._calls.close()
        self._passes.close()
        self._lines.restore()

    def collect(self) -> None:
        from jupyter_prof.backends.line_profiler.reading import read

        read(self.context, self._calls, self._passes, self._lines)
