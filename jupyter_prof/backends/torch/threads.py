"""What the process's threads are doing, as far as their Python frames tell."""

import os
import sys
import threading
from collections.abc import Iterable
from types import FrameType
from typing import Any

from jupyter_prof.contract.context import Scope
from jupyter_prof.model.folders import is_under

_WITHIN_OPERATOR = (
    *("autograd/function.py", "autograd/graph.py", "utils/_python_dispatch.py"),
    *("_dynamo/eval_frame.py", "_inductor", "_ops.py", "_library"),
)
"""Python code under these runs inside a span of torch's own."""
_CALLED_BY_OPERATORS = ("__torch_dispatch__", "pack_hook", "unpack_hook")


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
        while frame:
            code = frame.f_code
            if code.co_name in _CALLED_BY_OPERATORS or code.co_filename.startswith(self._operator_files):
                return True
            frame = frame.f_back
        return False

    def _is_working(self, frame: FrameType) -> bool:
        """In torch or in the user's code. Idle threads wait in the standard library."""
        file, idle = frame.f_code.co_filename, (*self._scope.library_prefixes, *self._scope.hidden_prefixes)
        return file.startswith(self._folder) or not (file.startswith("<frozen") or is_under(file, idle))

    def do_others_work(self, than: int | None) -> bool:
        return any(self._is_working(frame) for thread, frame in sys._current_frames().items() if thread != than)

    def hold(self, native_ids: Iterable[int | str], is_between_steps: bool = False) -> None:
        """What is open in this very thread has called Python code. Between steps, it lies around the whole loop."""
        frames, own = sys._current_frames(), threading.get_native_id()
        places: dict[object, tuple[int, tuple[int, int]]] = {
            each.native_id: (each.ident, _position(frames[each.ident]))
            for each in threading.enumerate()
            if each.ident in frames and each.native_id != own
        }
        self._held = {"the loop" if each == own and is_between_steps else each: places.get(each) for each in native_ids}

    def reach_step(self) -> None:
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
