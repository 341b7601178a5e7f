"""The line_profiler engine: its hits and times, with a trace function that adds calls, spans and steps."""

import sys
import threading
from bisect import bisect_right
from collections.abc import Callable
from types import CodeType

from jupyter_prof.backends.line_profiler.calls import Calls
from jupyter_prof.backends.line_profiler.lines import Lines
from jupyter_prof.backends.line_profiler.passes import Passes
from jupyter_prof.backends.shared.statements import Statements
from jupyter_prof.contract.context import Context
from jupyter_prof.contract.engine import Engine, Part, Pause, Progress, StepEvent, StepPlan
from jupyter_prof.contract.reported import Range
from jupyter_prof.contract.sources import SourceText
from jupyter_prof.model.clock import monotonic

_left_hooked: dict[int, Callable[[], None]] = {}
"""By thread. On Python 3.11 no other can remove its hook, so that waits for its next run."""


class LineProfilerEngine(Engine):
    name = "line_profiler"

    def prepare(self, context: Context) -> None:
        super().prepare(context)
        if unhook := _left_hooked.pop(threading.get_ident(), None):
            unhook()
        self._thread = threading.get_ident()
        self._lines = Lines()
        self._passes = Passes(
            context,
            lambda time_s: self._calls.take_snapshot(time_s),
            lambda seconds, line: self._calls.excuse(seconds, line),
        )
        self._calls: Calls = Calls(context, self._lines, self._passes)
        self._outer_traces = sys.gettrace(), threading.gettrace()
        self._statements: dict[SourceText, Statements] = {}
        if context.options.level == "all":
            context.note("--level all needs the native recorder, so library code was not measured.")

    def watch(self, code: CodeType, how: str) -> None:
        self._calls.watch(code, how)

    def listen(self, listener: Callable[[int], StepPlan], plan: StepPlan) -> None:
        self._passes.listener, self._passes.plan = listener, plan

    def start(self) -> None:
        self._lines.separate_twins(self._calls.known_codes)
        self._calls.line_events.open()
        threading.settrace(self._calls.on_call)
        self._calls.origin = self._passes.origin = monotonic()
        self._passes.follow_plan()
        # First, because CPython drops the INSTRUCTION events of a code's only tool when a second one comes.
        self._hook()
        if block := self.context.target.block:
            self._calls.adopt(block, self.context.target.outlasts_block)

    def _hook(self) -> None:
        # On 3.11 line_profiler takes the trace slot, and calls whatever it found there.
        sys.settrace(self._calls.on_call)
        self._lines.enable()

    def before_statement(self) -> None:
        """An exception inside a trace function, such as a RecursionError, removes it."""
        if not self._calls.is_inside_cell:
            self._lines.disable()
            self._hook()

    def mark(self, event: StepEvent) -> None:
        self._passes.mark(event)

    def pause(self, reason: Pause, is_on: bool) -> None:
        if not self._calls.is_over and self._passes.switch(reason, is_on, self._passes.now_s()):
            self._passes.take_due_snapshot()

    def excuse(self, seconds: float) -> None:
        self._calls.excuse(seconds, None)

    def switches(self, since: float = 0.0) -> list[tuple[float, int]]:
        origin, switches = self._passes.origin, self._passes.switches
        first = max(bisect_right(switches, since - origin, key=lambda each: each[0]) - 1, 0)
        return [(origin + time_s, reasons) for time_s, reasons in switches[first:]]

    def progress(self) -> Progress:
        return Progress(*self._passes.recent(), self._calls.recent_line_times())

    def prepare_parts(self) -> None:
        import jupyter_prof.backends.line_profiler.reading  # noqa: F401

    def part(self, start: int, ranges: list[Range]) -> Part | None:
        from jupyter_prof.backends.line_profiler.reading import read

        # The journal starts first, and may ask before there is an origin.
        if self._calls.is_over or not self._passes.origin:
            return None
        self._calls.take_snapshot(self._passes.now_s())
        return read(self.context, self._calls, self._statements, ranges, start)

    def stop(self) -> None:
        lines, outer_trace = self._lines, self._outer_traces[0]

        def unhook() -> None:
            lines.disable()
            sys.settrace(outer_trace)

        if threading.get_ident() == self._thread:
            unhook()
        elif sys.version_info >= (3, 12):
            lines.disable_from_another_thread()
        else:
            _left_hooked[self._thread] = unhook
            self.context.note("Another thread stopped the run, so line_profiler slows this one until its next run.")
        threading.settrace(self._outer_traces[1])
        self._calls.close()
        self._passes.close()
        self._lines.restore()

    def whole(self, ranges: list[Range]) -> Part:
        from jupyter_prof.backends.line_profiler.reading import read

        try:
            return read(self.context, self._calls, self._statements, ranges, None)
        finally:
            self._calls.forget()
