"""From Python 3.12, the lines that a frame reaches, heard through `sys.monitoring`.

A trace function would also be called for each item of a comprehension. And if an interrupt lands in it at such a jump
within a line, CPython 3.12 loses the frame's place, and skips the user's `except`, `finally` and `with`.
"""

import sys
from collections.abc import Callable
from contextlib import suppress
from types import CodeType, FrameType
from typing import Any

monitoring: Any = getattr(sys, "monitoring", None)
TOOL_IDS = (5, 4, 3)
"""Higher ones hear of an event first, and we must before line_profiler, which has 2."""


class LineEvents:
    def __init__(self, on_reach: Callable[[FrameType, int], None]) -> None:
        self._on_reach = on_reach
        self._tool: int | None = None
        self._followed: dict[int, tuple[CodeType, dict[int, int]]] = {}

    def open(self) -> None:
        for tool in TOOL_IDS if monitoring else ():
            with suppress(ValueError):
                monitoring.use_tool_id(tool, "jupyter_prof")
                self._tool = tool
                monitoring.register_callback(tool, monitoring.events.LINE, self._on_line)
                monitoring.register_callback(tool, monitoring.events.INSTRUCTION, self._on_instruction)
                return

    def follow(self, code: CodeType, jumps: dict[int, int]) -> bool:
        """Of jumps within a line, only these are told. Returns False if the trace function must do the job."""
        if self._tool is None:
            return False
        if id(code) not in self._followed:
            self._followed[id(code)] = code, jumps
            events = monitoring.events
            # A JUMP event has the same fault as the trace function.
            monitoring.set_local_events(self._tool, code, events.LINE | (events.INSTRUCTION if jumps else 0))
        return True

    def _on_line(self, _code: CodeType, _line: int) -> None:
        frame = sys._getframe(1)
        self._on_reach(frame, frame.f_lasti)

    def _on_instruction(self, code: CodeType, offset: int) -> object:
        followed = self._followed.get(id(code))
        if not followed or offset not in followed[1]:
            return monitoring.DISABLE
        self._on_reach(sys._getframe(1), followed[1][offset])
        return None

    def close(self) -> None:
        tool, self._tool = self._tool, None
        if tool is None:
            return
        while self._followed:
            code, _ = self._followed.popitem()[1]
            monitoring.set_local_events(tool, code, 0)
        for event in (monitoring.events.LINE, monitoring.events.INSTRUCTION):
            monitoring.register_callback(tool, event, None)
        monitoring.free_tool_id(tool)
