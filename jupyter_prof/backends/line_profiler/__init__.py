"""The line_profiler engine: its hits and times, with a trace function that adds calls, spans and steps."""

import sys
import threading
import time

from jupyter_prof.backends.line_profiler.calls import Calls
from jupyter_prof.backends.line_profiler.lines import Lines
from jupyter_prof.backends.line_profiler.passes import Passes
from jupyter_prof.contract.backend import Backend, StepEvent
from jupyter_prof.contract.context import Context, Progress


class LineProfilerEngine(Backend):
    name = "line_profiler engine"

    def prepare(self, context: Context) -> None:
        super().prepare(context)
        self._lines = Lines()
        self._passes = Passes(context, lambda time_s: self._calls.take_snapshot(time_s))
        self._calls: Calls = Calls(context, self._lines, self._passes)
        self._outer_traces = sys.gettrace(), threading.gettrace()
        context.watch = self._calls.watch
        context.before_statement = self._before_statement
        context.progress = lambda: Progress(*self._passes.recent(), self._calls.recent_line_times())
        if context.options.level == "all":
            context.notes.append("--level all needs the native recorder, so library code was not measured.")

    def start(self) -> None:
        self._lines.separate_twins(self._calls.known_codes)
        threading.settrace(self._calls.on_call)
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

    def step(self, event: StepEvent) -> None:
        self._passes.mark(event)

    def stop(self) -> None:
        self._lines.disable()
        sys.settrace(self._outer_traces[0])
        threading.settrace(self._outer_traces[1])
        self._calls.close()
        self._passes.close()
        self._lines.restore()

    def collect(self) -> None:
        from jupyter_prof.backends.line_profiler.reading import read

        read(self.context, self._calls, self._passes, self._lines)
