"""Captures PyTorch's operators with a dispatch mode."""

import gc
import os
import sys
import threading
from importlib import import_module
from typing import Any

from jupyter_prof.backends.graph.capture import Capture
from jupyter_prof.backends.graph.torch_callers import Callers, is_in_module
from jupyter_prof.backends.graph.torch_names import Names
from jupyter_prof.backends.graph.torch_operators import Operators
from jupyter_prof.backends.graph.user_code import UserCode
from jupyter_prof.backends.shared.uncompiled import keep_uncompiled
from jupyter_prof.contract.context import Context
from jupyter_prof.contract.errors import fault
from jupyter_prof.model.clock import monotonic
from jupyter_prof.model.graph_builder import GraphBuilder

torch: Any = import_module("torch")
_Base: Any = import_module("torch.utils._python_dispatch").TorchDispatchMode

CROSSING_S = 8e-6
"""About what the dispatcher takes to call Python and to be called again, which a mode cannot time."""
MOST_TIMES, NEARLY_DUE = 400_000, 200
_frames = torch._C._dynamo.eval_frame
_can_skip_code = hasattr(_frames, "set_code_exec_strategy") and hasattr(_Base, "_should_skip_dynamo")
_KEY = torch._C.DispatchKey
_LAZY_KEYS = torch._C.DispatchKeySet(_KEY.Conjugate).add(_KEY.Negative).add(_KEY.ZeroTensor)


def _with_lazy_keys() -> Any:
    """Beneath a mode, torch ignores a tensor's pending conjugation or negation, on which some kernels rely."""
    included, excluded = torch._C._dispatch_tls_local_include_set(), torch._C._dispatch_tls_local_exclude_set()
    return torch._C._ForceDispatchKeyGuard(included, excluded - _LAZY_KEYS)


class _Recorder:
    def __init__(self, capture: "TorchCapture", builder: GraphBuilder) -> None:
        names = Names(torch, capture.context.target.namespace)
        self.capture, self.builder = capture, builder
        self._callers = Callers(torch, builder, capture.user_code, names)
        self._operators = Operators(torch, builder, names)
        self._lock = threading.RLock()
        """Each GPU has its own thread in the backward pass."""

    def before(self, operator: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        with self._lock, torch._C.DisableTorchFunction():
            signature = self._operators.signature(operator)
            if signature.is_silent or not self.builder.has_room() or _is_tracing():
                return None
            within = self._callers.find(sys._getframe(2))
            return within and (signature, self._operators.inputs(signature, arguments, keywords), within)

    def after(self, seen: Any, call: Any, times: tuple[float, float]) -> None:
        with self._lock, torch._C.DisableTorchFunction():
            self._operators.add(seen[0], seen[1], call, seen[2], times)


def _bring_collection_forward() -> None:
    """The graph's own objects make garbage collections due. They are to fall in its time, not in the user's."""
    missing = gc.get_threshold()[0] - gc.get_count()[0]
    if 0 <= missing < NEARLY_DUE:
        # Unlike lists and tuples, sets are never reused, so each one counts.
        [set() for _ in range(missing + 2)]


def _is_tracing() -> bool:
    return torch._C._get_dispatch_mode(torch._C._TorchDispatchModeKey.FAKE) is not None


class _Mode(_Base):  # type: ignore[misc]
    supports_higher_order_operators = True
    recorder: _Recorder | None = None
    """Without one, operators only pass through."""

    @classmethod
    def ignore_compile_internals(cls) -> bool:
        """Otherwise a function that is first called under the mode is never compiled."""
        return True

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        """Torch's way to keep its compiler out of a mode imports that compiler, which takes seconds."""
        return not _can_skip_code

    def __torch_dispatch__(self, operator: Any, types: Any, arguments: Any = (), keywords: Any = None) -> Any:
        __tracebackhide__ = True
        entered, recorder, keywords, seen = monotonic(), self.recorder, keywords or {}, None
        if not recorder:
            with _with_lazy_keys():
                return operator(*arguments, **keywords)
        try:
            seen = recorder.before(operator, arguments, keywords)
        except Exception as error:
            self._give_up(recorder, operator, error)
        with _with_lazy_keys():
            start = monotonic()
            result = operator(*arguments, **keywords)
            end = monotonic()
        try:
            if seen:
                recorder.after(seen, (arguments, keywords, result), (start, end))
        except Exception as error:
            self._give_up(recorder, operator, error)
        _bring_collection_forward()
        capture = recorder.capture
        capture.overhead_s += CROSSING_S
        if len(capture.own_times) < MOST_TIMES:
            capture.own_times.extend((entered, start, end, monotonic()))
        else:
            capture.overhead_s += monotonic() - end + start - entered
        return result

    def _give_up(self, recorder: _Recorder, operator: Any, error: Exception) -> None:
        self.recorder = None
        recorder.capture.context.note(fault(f"The graph ends early, at {operator}", error))


def _stack() -> list[Any]:
    return [torch._C._get_dispatch_stack_at(index) for index in range(torch._C._len_torch_dispatch_stack())]


def _remove_modes() -> None:
    """From this thread's stack, where the user's own may lie above ours."""
    stack = _stack()
    if ours := [index for index, mode in enumerate(stack) if isinstance(mode, _Mode)]:
        _restack(len(stack) - ours[0], [mode for mode in stack[ours[0] :] if not isinstance(mode, _Mode)])


def _restack(popped: int, pushed: list[Any]) -> None:
    for _ in range(popped):
        torch._C._pop_torch_dispatch_stack(None)
    for mode in pushed:
        torch._C._push_on_torch_dispatch_stack(mode)


class TorchCapture(Capture):
    framework = "torch"

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.user_code = UserCode(context.scope)
        self._mode = _Mode()
        if not hasattr(_Base, "ignore_compile_internals"):
            context.note("This PyTorch does not compile a function that is first called while --graph captures.")

    def begin(self, builder: GraphBuilder) -> None:
        self._mode = _Mode()
        self._mode.recorder = _Recorder(self, builder)
        # Beneath the user's modes, each of which pops whatever is on top when its block ends.
        stack = _stack()
        _restack(len(stack), [self._mode, *stack])

    def end(self) -> None:
        self._mode.recorder = None
        _remove_modes()

    def close(self) -> None:
        """A step of another thread may have ended the stretch that began in this one."""
        _remove_modes()

    def is_inside_model(self) -> bool:
        return is_in_module(torch)


if _can_skip_code:
    keep_uncompiled(_Mode.__torch_dispatch__.__code__)
if hasattr(os, "register_at_fork"):
    # A DataLoader's workers would keep the mode for life.
    os.register_at_fork(after_in_child=_remove_modes)
