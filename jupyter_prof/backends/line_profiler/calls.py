"""A trace function that finds the code to measure, and records its calls."""

from __future__ import annotations

import inspect
import sys
import threading
import traceback
from collections import defaultdict
from dataclasses import dataclass, field
from opcode import opmap, opname
from types import CodeType, FrameType
from typing import Any

from jupyter_prof.backends.line_profiler.frame_passes import CodeLoops, FramePasses
from jupyter_prof.backends.line_profiler.line_events import LineEvents
from jupyter_prof.backends.line_profiler.lines import Label, Lines, label_of
from jupyter_prof.backends.line_profiler.passes import Passes
from jupyter_prof.backends.line_profiler.stores import CallSpans, Snapshot, Snapshots
from jupyter_prof.backends.shared.framework_loops import FILES, Interest
from jupyter_prof.contract.buffer import buffer_bytes
from jupyter_prof.contract.context import Context
from jupyter_prof.model.clock import monotonic
from jupyter_prof.model.folders import is_under
from jupyter_prof.model.names import TYPED_FILES, is_comprehension

IN_GENERATED_PATHS = ("/torchinductor_", "/__autograph_generated_")
SUSPENDS = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR


@dataclass(eq=False)
class Watched:
    code: CodeType
    label: Label
    is_user_code: bool
    is_hidden: bool
    is_cell: bool
    has_lines: bool
    is_named: bool
    is_step: bool = False
    interest: int = Interest.NOTHING
    is_registered: bool = False
    calls: int = 0
    loops: CodeLoops | None = None


@dataclass(eq=False)
class Path:
    """One function under one calling line, in one thread."""

    caller: Path | None
    calling_line: int
    watched: Watched
    thread: tuple[int, str]
    own_s: float = 0.0
    callees: dict[tuple[int, Watched], Path] = field(default_factory=dict)

    def through(self, line: int) -> Path | None:
        """The path above this one that left this function at that line, as under recursion."""
        path: Path | None = self
        while path and path.caller and not (path.caller.watched is self.watched and path.calling_line == line):
            path = path.caller
        return path.caller if path else None


class Calls:
    def __init__(self, context: Context, lines: Lines, passes: Passes) -> None:
        self.context, self.lines, self.passes = context, lines, passes
        self.origin, self.end, self.is_over = 0.0, 0.0, False
        self.owner = threading.get_native_id(), threading.current_thread().name
        self.watched: dict[int, Watched] = {}
        self.paths: list[Path] = []
        self.forget()
        self.adjustments_s: dict[tuple[Label, int], float] = defaultdict(float)
        self.running: dict[int, Activation] = {}
        self.suspended: dict[int, Activation] = {}
        """Both by the id of the frame, which is not kept."""
        self._requests: dict[Label, set[str]] = defaultdict(set)
        self._roots: dict[tuple[int, Watched], Path] = {}
        self.known_codes: list[CodeType] = []
        self.line_events = LineEvents(self._on_reach)

    def forget(self) -> None:
        """Frames that were running keep their trace functions, and so all of this, after the run."""
        room = buffer_bytes(self.context.options.buffer_mb)
        self.spans, self.snapshots = CallSpans[Path](room), Snapshots(room)

    def watch(self, code: CodeType, how: str) -> None:
        self._requests[label_of(code)].add(how)
        decided = self._decide(code)
        if decided.has_lines:
            self.known_codes.append(code)
        if known := self.watched.get(id(code)):
            known.is_hidden &= decided.is_hidden
            for name in ("is_user_code", "is_cell", "has_lines", "is_named", "is_step"):
                setattr(known, name, getattr(known, name) or getattr(decided, name))
        for inner in code.co_consts if how == "lines" else ():
            if isinstance(inner, CodeType):
                self.watch(inner, how)

    def _decide(self, code: CodeType) -> Watched:
        scope, file, wishes = self.context.scope, code.co_filename, self._requests.get(label_of(code), set())
        is_cell = file in scope.cell_files or "cell" in wishes
        is_measured = "lines" in wishes or is_under(file, scope.measured_prefixes)
        is_hidden = not is_cell and not is_measured and is_under(file, scope.hidden_prefixes)
        # Their time is on their line already, and each item would cost an event here.
        is_hidden |= is_comprehension(code.co_name)
        is_generated = file.startswith("<") and not file.startswith(TYPED_FILES)
        is_generated |= any(each in file for each in IN_GENERATED_PATHS)
        is_user_code = is_cell or not (is_hidden or is_generated or is_under(file, scope.library_prefixes))
        is_mentioned = is_user_code and ("mention" in wishes or code.co_name in scope.mentions)
        is_function = _is_def(code)
        return Watched(
            code,
            label_of(code),
            is_user_code or is_measured or "steps" in wishes,
            is_hidden,
            is_cell,
            has_lines=is_measured or (is_user_code and self.context.options.has_lines),
            is_named=is_function and (is_mentioned or bool(wishes & {"lines", "steps", "cell"})),
            is_step="steps" in wishes,
            interest=Interest.CALLS if is_function and not code.co_flags & SUSPENDS and file.endswith(FILES) else 0,
        )

    @property
    def is_inside_cell(self) -> bool:
        return self._caller_of(sys._getframe())[0] is not None

    def _caller_of(self, frame: FrameType) -> tuple[Activation | None, int]:
        above = frame.f_back
        while above and not (id(above) in self.running and self.running[id(above)].path.watched.code is above.f_code):
            above = above.f_back
        return (self.running[id(above)], above.f_lineno or 0) if above else (None, 0)

    def adopt(self, block: FrameType, with_callers: bool) -> None:
        frames = [block]
        while with_callers and (caller := frames[-1].f_back):
            frames.append(caller)
        for frame in reversed(frames):
            watched = self._decide(frame.f_code)
            if watched.is_user_code or not with_callers:
                self.watched[id(frame.f_code)] = watched
                watched.is_cell = watched.is_user_code = True
                watched.has_lines |= self.context.options.has_lines
                watched.is_named = False
                frame.f_trace = self._enter(frame, watched, is_call=False, follows_loops=True)

    def excuse(self, seconds: float, line: int | None) -> None:
        """Takes time off the running line, or off this line of the same function."""
        caller, running_line = self._caller_of(sys._getframe())
        if caller:
            watched = caller.path.watched
            caller.in_callees_s += seconds
            if watched.has_lines:
                self.adjustments_s[watched.label, line or running_line] -= seconds

    def on_call(self, frame: FrameType, _event: str, _argument: object) -> Any:
        if self.is_over:
            # Only a thread itself can remove its trace function.
            sys.settrace(None)
            return None
        code = frame.f_code
        watched = self.watched.get(id(code)) or self.watched.setdefault(id(code), self._decide(code))
        if watched.is_hidden or self.passes.teller == threading.get_ident():
            return None
        if self.passes.is_snapshot_due:
            self.passes.take_due_snapshot()
        if watched.interest:
            subject = frame.f_locals.get(code.co_varnames[0]) if code.co_argcount else None
            watched.interest = self.passes.frameworks.on_call(code, subject)
        caller = self.running.get(id(frame.f_back))
        if caller and caller.path.watched.is_cell and self.context.options.has_functions and _can_be_named(code):
            watched.is_named = True
        elif not (watched.is_user_code or watched.interest == Interest.CALLS_AND_EXITS):
            return None
        opcode, argument = code.co_code[frame.f_lasti : frame.f_lasti + 2]
        is_call = not code.co_flags & SUSPENDS or (opcode == opmap["RESUME"] and argument & 3 == 0)
        is_top = not code.co_flags & inspect.CO_OPTIMIZED or code is self.context.target.function
        return self._enter(frame, watched, is_call, watched.is_cell and is_top)

    def _enter(self, frame: FrameType, watched: Watched, is_call: bool, follows_loops: bool) -> Activation:
        if watched.has_lines and not watched.is_registered:
            watched.is_registered = True
            self.lines.add(watched.code)
        if follows_loops and not watched.loops:
            watched.loops = CodeLoops(self.passes, watched.code)
        loops = watched.loops if follows_loops else None
        caller, line = self._caller_of(frame)
        earlier = self.suspended.pop(id(frame), None)
        if earlier and (is_call or earlier.path.watched is not watched):
            earlier.end(earlier.started)
            earlier = None
        activation = earlier or Activation(self, FramePasses(self.passes, loops) if loops else None)
        activation.begin(self._path(caller, line, watched), caller, line, is_call)
        self.running[id(frame)] = activation
        # On 3.11 line_profiler needs these events too.
        if sys.version_info >= (3, 12) and (
            not loops or self.line_events.follow(watched.code, loops.jumps_within_line)
        ):
            frame.f_trace_lines = False
        return activation

    def _on_reach(self, frame: FrameType, offset: int) -> None:
        activation = self.running.get(id(frame))
        if activation and activation.passes and not self.is_over:
            if frame.f_trace is not activation:
                # A debugger has taken the frame, and on 3.12 does not ask for its lines.
                frame.f_trace_lines = True
            if self.passes.is_snapshot_due:
                self.passes.take_due_snapshot()
            activation.passes.reach(frame.f_lineno, offset)

    def _path(self, caller: Activation | None, line: int, watched: Watched) -> Path:
        above = (caller.path.through(line) or caller.path) if caller else None
        table, key = (above.callees, (line, watched)) if above else (self._roots, (threading.get_ident(), watched))
        if key not in table:
            thread = above.thread if above else (threading.get_native_id(), threading.current_thread().name)
            self.paths.append(table.setdefault(key, Path(above, line, watched, thread)))
        return table[key]

    def take_snapshot(self, time_s: float) -> None:
        calls: dict[Label, int] = defaultdict(int)
        for each in list(self.watched.values()):
            if each.calls:
                calls[each.label] += each.calls
        sums = self.lines.totals(), dict(self.adjustments_s), calls
        self.snapshots.add(Snapshot(next(self.snapshots.numbers), time_s, *sums, len(self.passes.switches)))

    def recent_line_times(self) -> list[tuple[str, int, float]]:
        lines, adjustments_s = self.lines.totals(), self.adjustments_s
        return [
            (key[0][0], key[1], max(time_s + adjustments_s.get(key, 0.0), 0.0)) for key, (_, time_s) in lines.items()
        ]

    def close(self) -> None:
        now, self.is_over = monotonic(), True
        self.line_events.close()
        self._give_lines_back()
        if self.passes.is_snapshot_due:
            self.passes.take_due_snapshot()
        for activation in reversed(list(self.running.values())):
            activation.leave(now)
        for activation in [*self.running.values(), *self.suspended.values()]:
            activation.end(now)
        self.end = (self.context.target.ends_with_cell and self.end) or now - self.origin
        self.take_snapshot(now - self.origin)

    def _give_lines_back(self) -> None:
        """To the next debugger or coverage tool, in frames that outlast the run."""
        # Not from this frame: if it held itself, its callers and their profile would wait for the collector.
        for innermost in (sys._current_frames() | {threading.get_ident(): sys._getframe(1)}).values():
            for frame, _ in traceback.walk_stack(innermost):
                if id(frame) in self.running:
                    frame.f_trace_lines = True


def _is_def(code: CodeType) -> bool:
    return bool(code.co_flags & inspect.CO_OPTIMIZED) and not code.co_name.startswith("<")


def _can_be_named(code: CodeType) -> bool:
    """A library's wrapper has one name for all that it wraps, and the import system is not called by name."""
    is_wrapper = "<locals>" in code.co_qualname and bool(code.co_flags & inspect.CO_VARARGS)
    return _is_def(code) and not is_wrapper and not code.co_filename.startswith("<frozen importlib")


class Activation:
    """The local trace function of one watched frame."""

    def __init__(self, calls: Calls, passes: FramePasses | None) -> None:
        self._calls, self.passes = calls, passes
        self._span_start: float | None = None
        self._raised_at = -1

    def begin(self, path: Path, caller: Activation | None, line: int, is_call: bool) -> None:
        calls, watched = self._calls, path.watched
        self.path, self._caller, self._calling_line, self.in_callees_s = path, caller, line, 0.0
        if is_call and watched.is_step:
            calls.passes.call_began(watched.label)
        watched.calls += is_call
        self.started = monotonic()
        if not (watched.is_named and calls.context.options.has_functions):
            return
        self._span_start = self._span_start or self.started
        if is_call and not calls.passes.paused:
            calls.passes.ranges.begin_call(self, watched.code.co_qualname)

    def __call__(self, frame: FrameType, event: str, _argument: object) -> Activation | None:
        calls = self._calls
        if calls.is_over:
            return None
        if calls.passes.is_snapshot_due:
            calls.passes.take_due_snapshot()
        if event == "line":
            if self.passes:
                self.passes.reach(frame.f_lineno, frame.f_lasti)
        elif event == "exception":
            self._raised_at = frame.f_lasti
            if self.passes:
                self.passes.raise_at(frame.f_lasti)
        elif event == "return" and calls.running.get(id(frame)) is self:
            del calls.running[id(frame)]
            self._return(frame)
        if sys.version_info < (3, 12) and self.path.thread[0] != calls.owner[0]:
            calls.lines.on_event(frame, event, None)
        return self

    def _return(self, frame: FrameType) -> None:
        now, code = monotonic(), frame.f_code
        self.leave(now)
        if self.path.watched.interest == Interest.CALLS_AND_EXITS:
            self._calls.passes.frameworks.on_exit(code, not opname[code.co_code[frame.f_lasti]].startswith("RETURN_"))
        is_at_yield = code.co_code[frame.f_lasti] in (opmap["YIELD_VALUE"], opmap["RESUME"])
        if code.co_flags & SUSPENDS and is_at_yield and self._raised_at != frame.f_lasti:
            self._calls.suspended[id(frame)] = self
            if not code.co_flags & inspect.CO_COROUTINE:
                self._end_span(now)
        else:
            self.end(now)

    def leave(self, now: float) -> None:
        calls, watched, duration_s = self._calls, self.path.watched, now - self.started
        self.path.own_s += duration_s - self.in_callees_s
        if not watched.has_lines:
            calls.adjustments_s[watched.label, 0] += duration_s - self.in_callees_s
        if caller := self._caller:
            caller.in_callees_s += duration_s
            if caller.path.watched.has_lines:
                calls.adjustments_s[caller.path.watched.label, self._calling_line] -= duration_s
        elif watched.is_cell:
            calls.end = now - calls.origin
            calls.passes.in_cell_s += duration_s

    def _end_span(self, now: float) -> None:
        if self._span_start is not None:
            self._calls.spans.add(self.path, self._span_start, now)
        self._span_start = None

    def end(self, now: float) -> None:
        self._end_span(now)
        self._calls.passes.ranges.end(self)
        if self.passes:
            self.passes.leave()
        if self.path.watched.is_step:
            self._calls.passes.call_ended()
