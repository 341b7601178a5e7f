"""What the process's threads are doing, as far as their Python frames tell."""

import os
import sys
import threading
from collections.abc import Iterable
from types import FrameType
from typing import Any

from jupyter_prof.contract.context import Scope

_WITHIN_OPERATOR = (
    *("autograd/function.py", "autograd/graph.py", "utils/_python_dispatch.py"),
    *("_dynamo/eval_frame.py", "_inductor", "_ops.py", "_library"),
)
"""Python code under these runs inside a span of torch's own."""


def _position(frame: FrameType) -> tuple[int, int]:
    return id(frame.f_code), frame.f_lasti


class Threads:
    """An operator that ended once Kineto runs again would write to memory that the last stop has freed."""

    def __init__(self, scope: Scope, torch: Any) -> None:
        self._folder = os.path.dirname(torch.__file__) + os.sep
        self._operator_files = tuple(self._folder + each.replace("/", os.sep) for each in _WITHIN_OPERATOR)
        self._scope = scope
        self._held: dict[int | str, tuple[int, tuple[int, int]] | None] = {}
        """By native id, those that were inside an operator at the last stop: the ident and position, if known."""

    def is_within_operator(self, frame: FrameType | None) -> bool:
        while frame and not frame.f_code.co_filename.startswith(self._operator_files):
            frame = frame.f_back
        return frame is not None

    def _is_working(self, frame: FrameType) -> bool:
        """In torch or in the user's code. Idle threads wait in the standard library."""
        file, idle = frame.f_code.co_filename, (*self._scope.library_prefixes, *self._scope.hidden_prefixes, "<frozen")
        return file.startswith(self._folder) or not file.startswith(idle)

    def do_others_work(self, than: int | None) -> bool:
        return any(self._is_working(frame) for thread, frame in sys._current_frames().items() if thread != than)

    def hold(self, native_ids: Iterable[int | str]) -> None:
        frames = sys._current_frames()
        known: dict[object, int] = {
            each.native_id: each.ident for each in threading.enumerate() if each.ident in frames
        }
        self._held = {
            each: (known[each], _position(frames[known[each]])) if each in known else None for each in native_ids
        }

    def release_this_one(self) -> None:
        if self._held:
            self._held.pop(threading.get_native_id(), None)

    def are_clear(self) -> bool:
        """Whether all those operators are known to have ended."""
        frames = sys._current_frames() if self._held else {}
        return all(each is not None and self._has_left(frames.get(each[0]), each[1]) for each in [*self._held.values()])

    def _has_left(self, frame: FrameType | None, position: tuple[int, int]) -> bool:
        if frame is None:
            return True
        return (_position(frame) != position or not self._is_working(frame)) and not self.is_within_operator(frame)
