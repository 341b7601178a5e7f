"""What an operator runs within: the user's lines, the model's modules, the backward pass, an optimizer.

The stack says so. Module hooks would too, but they turn off fused paths and make torch.compile compile again.
"""

import os
import sys
import threading
from types import CodeType, FrameType
from typing import Any, NamedTuple

from jupyter_prof.backends.graph.torch_names import Names
from jupyter_prof.backends.graph.user_code import UserCode
from jupyter_prof.model.graph import Phase
from jupyter_prof.model.graph_builder import GraphBuilder

_OTHER, _USER, _MODULE, _OPTIMIZER, _SET_UP = range(5)
_MARK = "<jupyter_prof>"
"""A key among the locals of torch's own frame, which tells two calls of one module apart and goes with the frame."""
_SETTING_UP = ("__init__", "reset_parameters", "_reset_parameters", "_apply", "load_state_dict", "__setstate__")
_MOST_NEW_NODES = 16


class Within(NamedTuple):
    place: int = -1
    block: int = -1
    phase: Phase = ""


def is_in_module(torch: Any) -> bool:
    frame: FrameType | None = sys._getframe()
    while frame and frame.f_code is not torch.nn.Module._call_impl.__code__:
        frame = frame.f_back
    return frame is not None


class Callers:
    def __init__(self, torch: Any, builder: GraphBuilder, user_code: UserCode, names: Names) -> None:
        self._torch, self._builder, self._user_code, self._names = torch, builder, user_code, names
        self._folder = os.path.dirname(torch.__file__) + os.sep
        self._kinds: dict[int, tuple[CodeType, int]] = {}
        self._thread, self._token = threading.get_ident(), object()
        self._sequence = torch.autograd._get_sequence_nr()
        self._forward_blocks: dict[int, int] = {}
        self._backward_block = -1

    def _kind(self, code: CodeType) -> int:
        file, name = code.co_filename, code.co_qualname
        path = file.removeprefix(self._folder).replace(os.sep, "/") if file.startswith(self._folder) else ""
        if path == "nn/modules/module.py" and name == "Module._call_impl":
            return _MODULE
        if path == "optim/optimizer.py" and name == "Optimizer.profile_hook_step.<locals>.wrapper":
            return _OPTIMIZER
        if path == "nn/init.py" or (path.startswith("nn/modules/") and code.co_name in _SETTING_UP):
            return _SET_UP
        return _USER if self._user_code.holds(file) else _OTHER

    def _on_stack(self, frame: FrameType | None) -> Within | None:
        within, inner = Within(), []
        while frame:
            code = frame.f_code
            kind = (self._kinds.get(id(code)) or self._kinds.setdefault(id(code), (code, self._kind(code))))[1]
            if kind == _SET_UP:
                return None
            if kind in (_MODULE, _OPTIMIZER) and (mark := frame.f_locals.get(_MARK)) and mark[0] is self._token:
                within = mark[1]
                break
            if kind:
                inner.append((frame, kind))
            frame = frame.f_back
        place, block, phase = within
        for frame, kind in reversed(inner):
            if kind == _USER:
                place = self._builder.place(frame.f_code.co_filename, frame.f_lineno or 0, place)
                continue
            subject = frame.f_locals["self"]
            if kind == _OPTIMIZER:
                self._names.add_optimizer(subject)
            name, phase = ("optimizer", "optimizer") if kind == _OPTIMIZER else (self._names.of_module(subject), phase)
            block = self._builder.block(name, type(subject).__name__, block)
            frame.f_locals[_MARK] = self._token, Within(place, block, phase)
        return Within(place, block, phase)

    def find(self, frame: FrameType | None) -> Within | None:
        """`None` while torch makes a module or fills its parameters, which are sources and no results."""
        if not (within := self._on_stack(frame)):
            return None
        if node := self._torch._C._current_autograd_node():
            if within.place < 0 and threading.get_ident() != self._thread:
                # A GPU's backward pass has a thread of its own, for which the caller of `backward` waits.
                caller = sys._current_frames().get(self._thread)
                within = within._replace(place=self._user_code.place(self._builder, caller))
            # The nodes that store gradients have no forward operator, and stay with the one before.
            self._backward_block = self._forward_blocks.get(node._sequence_nr(), self._backward_block)
            is_recomputed = within.block >= 0 and not within.phase
            within = Within(within.place, within.block if is_recomputed else self._backward_block, "backward")
        # Autograd has numbered this operator's node by now.
        sequence = self._torch.autograd._get_sequence_nr()
        for number in range(max(self._sequence, sequence - _MOST_NEW_NODES), sequence):
            self._forward_blocks.setdefault(number, within.block)
        self._sequence = sequence
        return within
