"""Times the passes of the cell's own loops, of the markers and of the `--step` function."""

import itertools
import sys
import threading
from array import array
from collections.abc import Callable
from dataclasses import dataclass, field

from jupyter_prof.backends.line_profiler.lines import Label
from jupyter_prof.backends.line_profiler.ranges import Ranges
from jupyter_prof.backends.shared.framework_loops import FrameworkLoop, FrameworkLoops
from jupyter_prof.backends.shared.statements import Header, LoopStatement, Statements
from jupyter_prof.contract.context import PACKAGE_FOLDER, Context
from jupyter_prof.contract.engine import NEVER, Pause, StepEvent, StepPlan
from jupyter_prof.model.clock import monotonic

MOST_STEPS = 250_000
FREE_SNAPSHOTS = 300
"""For each loop. After these, snapshots may take `SNAPSHOT_SHARE` of the time."""
SNAPSHOT_SHARE = 0.03
SHORTEST_INNER_STEP_S = 0.001
LONGEST_PRELUDE_S = 0.05


@dataclass(eq=False)
class Loop:
    file: str = ""
    header: Header | None = None
    last_line: int = 0
    one_liner: LoopStatement | None = None
    """Its syntax, if its body begins on its header's line."""
    framework: FrameworkLoop | None = None
    starts: "array[float]" = field(default_factory=lambda: array("d"))
    stride: int = 1
    passes: int = 0
    busy_s: float = 0.0
    entered_s: float = 0.0
    fetched_s: float | None = None
    end_s: float = 0.0
    is_running: bool = False
    has_skipped_snapshots: bool = False


class Passes:
    def __init__(
        self, context: Context, take_snapshot: Callable[[float], None], excuse: Callable[[float, int | None], None]
    ) -> None:
        self._context, self._take_snapshot, self._excuse = context, take_snapshot, excuse
        self.listener: Callable[[int], StepPlan] | None = None
        self.plan = StepPlan(True, True, NEVER, False)
        self.teller = 0
        """The thread that is in the listener."""
        self.paused = 0
        self.switches: list[tuple[float, int]] = []
        self.origin = 0.0
        self.in_cell_s = 0.0
        """The time in the cell's statements, without the shell's between them."""
        self.loops: dict[str, list[Loop]] = {}
        self.iterated, self.marked, self.called = Loop(), Loop(), Loop()
        self.frameworks = FrameworkLoops(self._mark_framework)
        self.in_frameworks = [Loop(framework=each) for each in self.frameworks.loops]
        self.step_function: Label | None = None
        self.followed: Loop | None = None
        """The loop whose passes are NVTX ranges."""
        self.has_switched = self.is_snapshot_due = False
        self._due_s = self._next_snapshot_s = 0.0
        self.ranges = Ranges(context.emitter)
        self._awaited: Loop | None = None
        """Its next pass opens the range of the step that `step()` has begun."""

    def now_s(self) -> float:
        return monotonic() - self.origin

    def loops_in(self, file: str) -> list[Loop]:
        if file not in self.loops:
            statements = Statements(self._context.target.find_source(file, "<module>", 1))
            self.loops[file] = [
                Loop(
                    file,
                    statements.header_at(line, False),
                    node.body[-1].end_lineno or line,
                    node if line in statements.one_liners else None,
                )
                for line, node in statements.loops.items()
            ]
        return self.loops[file]

    def fetch(self, loop: Loop) -> None:
        loop.fetched_s = self._cut(loop)
        if loop is self.followed and loop.passes:
            self.switch(Pause.BY_SCHEDULE, not self.plan.records_next, loop.fetched_s)

    def switch(self, reason: Pause, is_on: bool, time_s: float) -> bool:
        """Returns whether anything changed. Then a snapshot is due, which parts the costs before from those after."""
        before, self.paused = self.paused, self.paused | reason if is_on else self.paused & ~reason
        if before != self.paused:
            self.switches.append((time_s, self.paused))
            self._due_s, self.is_snapshot_due = time_s, True
        return before != self.paused

    def follow_plan(self) -> None:
        self.switch(Pause.BY_SCHEDULE, not self.plan.records_this, self.now_s() if self.followed else 0.0)

    def _announce(self, loop: Loop, is_new: bool) -> None:
        self.plan = self.plan._replace(records_this=self.plan.records_next)
        if self.listener and not self.teller and (is_new or loop.passes - 1 >= self.plan.next_call):
            self.teller, before_s = threading.get_ident(), self.now_s()
            try:
                self.plan = self.listener(loop.passes - 1)
            finally:
                self.teller = 0
                # From 3.12 line_profiler has yet to hear that the header is over.
                in_header = loop.header and sys.version_info >= (3, 12)
                self._excuse(self.now_s() - before_s, loop.header.first_line if loop.header and in_header else None)
        self.follow_plan()

    def _cut(self, loop: Loop) -> float:
        now_s = self.now_s()
        if loop is self.followed:
            self.ranges.end(self)
        if loop.passes > FREE_SNAPSHOTS and now_s < self._next_snapshot_s:
            loop.has_skipped_snapshots = True
            return now_s
        self._due_s, self.is_snapshot_due = now_s, True
        # From 3.12 line_profiler gets an event after we do, and only then counts the line before.
        if loop in (self.iterated, self.marked) or sys.version_info < (3, 12):
            self.take_due_snapshot()
        return now_s

    def take_due_snapshot(self) -> None:
        self.is_snapshot_due, before_s = False, self.now_s()
        self._take_snapshot(self._due_s)
        self._next_snapshot_s = before_s + (self.now_s() - before_s) / SNAPSHOT_SHARE

    def confirm(self, loop: Loop, is_outermost: bool = False) -> None:
        if loop.fetched_s is None:
            return
        if loop.passes % loop.stride == 0:
            loop.starts.append(loop.fetched_s)
        if len(loop.starts) > MOST_STEPS:
            loop.starts, loop.stride = loop.starts[::10], loop.stride * 10
        earlier = self.followed
        if loop is self._awaited:
            self._awaited = None
            self.ranges.begin_step(self, self.marked.passes - 1)
        elif self._is_to_follow(loop, is_outermost):
            self.has_switched |= self.followed not in (None, loop)
            self.followed = loop
            if not self._awaited:
                self.ranges.begin_step(self, loop.passes)
        loop.passes, loop.fetched_s = loop.passes + 1, None
        if loop is self.followed:
            self._announce(loop, is_new=loop is not earlier or loop.passes <= 2)

    def _is_to_follow(self, loop: Loop, is_outermost: bool) -> bool:
        if not (loop.header or loop.framework):
            return loop is not self.called or not (self.iterated.passes or self.marked.passes)
        if self.iterated.passes or self.marked.passes or self._context.target.has_markers:
            return False
        if (wanted := self._context.scope.loop) and wanted.file in self.loops:
            return (loop.file, loop.header and loop.header.first_line) == wanted[:2]
        return loop is self.followed or (self._context.options.step is None and self._is_better(loop, is_outermost))

    def _is_better(self, loop: Loop, is_outermost: bool) -> bool:
        """The rule of native/live_steps.c."""
        followed = self.followed
        if followed and followed.framework and followed.is_running:
            return False
        if loop.framework and loop.framework.known.trains:
            return True
        if not loop.passes:
            return not followed or (is_outermost and not followed.is_running and followed.busy_s < LONGEST_PRELUDE_S)
        now_s = self.now_s()
        busy_s = loop.busy_s + now_s - loop.entered_s
        since_s = followed.entered_s if followed and followed.is_running else 0.0
        if 2 * busy_s < now_s - since_s or busy_s < SHORTEST_INNER_STEP_S * loop.passes:
            return False
        if followed and not followed.is_running and loop.entered_s < followed.entered_s:
            return 2 * followed.busy_s < busy_s
        return not followed or not followed.is_running or loop.passes > followed.passes

    def exit(self, loop: Loop) -> None:
        loop.is_running, loop.end_s = False, self._cut(loop)
        loop.busy_s += loop.end_s - loop.entered_s
        self._withdraw(loop, loop.end_s)

    def _withdraw(self, loop: Loop, now_s: float) -> None:
        loop.fetched_s = None
        if loop is self.followed:
            if not self.plan.records_this and not self.paused & Pause.BY_SCHEDULE:
                # The fetch gave no item, so it is part of a step that is not recorded.
                self.switches[-1] = self.switches[-1][0], self.paused | Pause.BY_SCHEDULE
            self.switch(Pause.BY_SCHEDULE, not self.plan.records_this, now_s)

    def call_began(self, function: Label) -> None:
        self.step_function = function
        self.fetch(self.called)
        self.confirm(self.called)
        # Before the call is counted, which belongs to the new step.
        if self.is_snapshot_due:
            self.take_due_snapshot()

    def call_ended(self) -> None:
        self.exit(self.called)

    def mark(self, event: StepEvent) -> None:
        if event is StepEvent.FETCH:
            self.fetch(self.iterated)
        elif event is StepEvent.PASS:
            self.confirm(self.iterated)
        elif event is StepEvent.EXIT:
            self.exit(self.iterated)
        else:
            self._end_marked_step()

    def _mark_framework(self, index: int, event: StepEvent) -> None:
        loop = self.in_frameworks[index]
        if event is StepEvent.ENTER:
            loop.is_running, loop.entered_s = True, self.now_s()
        elif event is StepEvent.EXIT:
            self.exit(loop)
        elif event is StepEvent.WITHDRAW:
            self._withdraw(loop, self.now_s())
        elif event is StepEvent.FETCH or loop.fetched_s is None:
            self.fetch(loop)
        if event is StepEvent.PASS:
            self.confirm(loop, is_outermost=True)

    def _end_marked_step(self) -> None:
        """Step 0 began with the run. Whether another follows is unknown, so at a loop's end its next pass decides."""
        loop = self.marked
        if not loop.passes:
            loop.starts.append(0.0)
            loop.passes = 1
            if self.followed is None or self.followed.passes != 1:
                self.has_switched |= self.followed is not None
                self.ranges.begin_step(self, 0)
            self.followed = loop
        elif self._awaited:
            self.ranges.begin_step(self, loop.passes - 1)
        self._awaited = self._loop_at_its_end()
        self.fetch(loop)
        self.confirm(loop)

    def _loop_at_its_end(self) -> Loop | None:
        """The innermost loop on whose last line `step()` was called."""
        frame = sys._getframe()
        while frame.f_back and frame.f_code.co_filename.startswith(PACKAGE_FOLDER):
            frame = frame.f_back
        loops = self.loops.get(frame.f_code.co_filename, ())
        ending = [loop for loop in loops if loop.is_running and loop.last_line == frame.f_lineno]
        return max(ending, key=lambda loop: loop.entered_s, default=None)

    def recent(self) -> tuple[int, list[float]]:
        starts = list(self.followed.starts[-41:]) if self.followed else []
        durations = [after - before for before, after in itertools.pairwise(starts) if after > before]
        return self.followed.passes if self.followed else 0, durations

    def close(self) -> None:
        self.ranges.close()
        self.frameworks.close()
