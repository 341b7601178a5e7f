"""When to capture. Nobody knows beforehand whether a loop will come, or how many passes it will have.

So the capture is on from the start until a first step has ended, and again for one step past the warm-up.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

from jupyter_prof.backends.graph.capture import Capture
from jupyter_prof.contract.context import Context
from jupyter_prof.contract.errors import fault
from jupyter_prof.model.clock import monotonic
from jupyter_prof.model.graph_builder import GraphBuilder

TYPICAL_STEP = 2
MOST_WINDOWS = 8
MOST_TRIES = 100
"""After so many windows, ever fewer are opened, since switching would slow a quick loop that has no operators."""


@dataclass(eq=False)
class Window:
    """Times are `time.monotonic()`."""

    start: float
    step: int | None
    """As the steps were counted during the run, if it opened with one."""
    end: float = math.inf
    builders: list[GraphBuilder] = field(default_factory=list)
    """One for each framework."""
    overhead_s: float = 0.0
    own_times: list[float] = field(default_factory=list)

    @property
    def builder(self) -> GraphBuilder:
        return max(self.builders, key=lambda each: each.operators, default=GraphBuilder(""))

    @property
    def is_typical(self) -> bool:
        return self.step is not None and self.step >= TYPICAL_STEP and self.builder.operators > 0

    @property
    def runs_model(self) -> bool:
        """Unlike a pass of a loop that only makes layers or data."""
        return bool(self.builder.blocks) or any(each.phase for each in self.builder.nodes)


class Windows:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._captures: list[Capture] = []
        self.closed: list[Window] = []
        self.has_gaps = False
        """Whether passes of a loop went by without the capture."""
        self._open: Window | None = None
        self._number, self._wants_first, self._wants_typical, self._is_settled = -1, True, True, False
        self._is_recorded, self._tries = True, 0

    def add(self, capture: Capture) -> None:
        self._captures.append(capture)
        if self._open:
            self._begin(capture, self._open)

    def _guarded(self, capture: Capture, action: Callable[[], object]) -> bool:
        """One framework's fault must leave neither its own capture nor the other's on."""
        try:
            action()
        except Exception as error:
            self._context.note(fault(f"--graph lost the operators of {capture.framework}", error))
            return False
        return True

    def _begin(self, capture: Capture, window: Window) -> None:
        builder, capture.overhead_s = GraphBuilder(capture.framework), 0.0
        del capture.own_times[:]
        window.builders.append(builder)
        if not self._guarded(capture, lambda: capture.begin(builder)):
            self._captures.remove(capture)
            self._guarded(capture, capture.end)
            self._guarded(capture, capture.close)

    def _start(self, step: int | None) -> None:
        self._tries += 1
        if self._tries > MOST_TRIES and self._tries.bit_count() > 1:
            self.has_gaps = True
            return
        self._open = window = Window(monotonic(), step)
        self._context.graph_windows.append((window.start, math.inf))
        for capture in list(self._captures):
            self._begin(capture, window)

    def _end(self) -> None:
        if not (window := self._open):
            return
        window.end = monotonic()
        for capture in self._captures:
            self._guarded(capture, capture.end)
        self._open, window.overhead_s = None, sum(each.overhead_s for each in self._captures)
        self._context.graph_windows[-1] = window.start, window.end
        if not window.builder.operators:
            self._context.graph_windows.pop()
            return
        window.own_times = [each for capture in self._captures for each in capture.own_times]
        self.closed.append(window)
        if len(self.closed) > MOST_WINDOWS:
            self.closed.remove(min(self.closed[1:-1], key=lambda each: each.is_typical))
        if window.is_typical:
            self._wants_typical, self._is_settled = False, window.runs_model

    def _is_inside_model(self) -> bool:
        return self._open is not None and any(each.is_inside_model() for each in self._captures)

    def step(self, number: int, is_recorded: bool) -> None:
        is_other_loop, self._number, self._is_recorded = number != self._number + 1, number, is_recorded
        if self._is_inside_model() or (number == 0 and self._open and self._open.step is None):
            return
        self._end()
        if is_other_loop:
            self._tries = 0
            self._wants_typical, self._is_settled, self._wants_first = True, False, number < TYPICAL_STEP
        if is_recorded and (self._wants_typical if number >= TYPICAL_STEP else self._wants_first):
            self._wants_first = False
            self._start(number)
        else:
            self.has_gaps = True

    def leave_loop(self) -> None:
        """If that loop ran no model, what follows may."""
        if self._is_inside_model() or (self._open and not self._open.step):
            return
        self._end()
        if self._is_recorded and not self._is_settled:
            self._start(None)

    def stop(self) -> None:
        self._end()
        while self._captures:
            capture = self._captures.pop()
            self._guarded(capture, capture.close)
