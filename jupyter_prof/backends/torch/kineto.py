"""Starts and stops Kineto. A process has one, so it gives way to a profiler of the user's."""

import gc
import os
import tempfile
import time
from collections.abc import Callable, Sequence
from functools import cache, wraps
from importlib import import_module
from pathlib import Path
from types import FunctionType
from typing import Any, cast

from jupyter_prof.backends.shared.devices import DEVICES, package_if_started
from jupyter_prof.backends.shared.uncompiled import keep_uncompiled
from jupyter_prof.backends.torch.shields import without_log
from jupyter_prof.backends.torch.trace import Clocks, Trace, read
from jupyter_prof.contract.errors import OptionError
from jupyter_prof.model.clock import monotonic

CONTINUED = "jupyter_prof continues "
"""Before the name of a range that began before Kineto last started."""
_ENTRANCES = {
    "torch.autograd.profiler": ("_prepare_profiler", "_enable_profiler"),
    "torch.autograd.profiler_legacy": ("_enable_profiler_legacy",),
}
"""Each of torch's profilers, `emit_nvtx` too, goes through one of these."""
_CUDA = next(each for each in DEVICES if each.name == "CUDA")


def import_torch() -> Any:
    try:
        torch = import_module("torch")
    except ImportError as error:
        reason = "" if error.name == "torch" else f" Importing it failed: {error}."
        raise OptionError(f"--torch needs PyTorch.{reason} Install it: pip install torch") from error
    try:
        _configuration(torch)
    except (TypeError, AttributeError) as error:
        found = getattr(torch, "__version__", torch)
        raise OptionError(f"--torch needs PyTorch 2.8 or later, not {found}: pip install --upgrade torch") from error
    if not torch.autograd.kineto_available():
        raise OptionError("--torch needs a PyTorch that was built with Kineto, as the one from pip is.")
    return torch


def _configuration(torch: Any) -> Any:
    """A state that all threads share can also be stopped by any, and autograd does not swap it."""
    configuration = torch._C._profiler._ExperimentalConfig(profile_all_threads=True)
    if hasattr(configuration, "trace_only") and hasattr(torch._C._autograd._ProfilerResult, "trace_activities"):
        configuration.trace_only = True
    return configuration


def _clocks() -> Clocks:
    """Of a few tries, the one that was least interrupted."""
    tries = [(monotonic(), time.time_ns(), monotonic()) for _ in range(5)]
    before, unix_ns, after = min(tries, key=lambda each: each[2] - each[0])
    return Clocks(unix_ns, (before + after) / 2)


def _range_names(results: Any) -> dict[int, str]:
    if hasattr(results, "trace_activities"):
        ranges = [each for each in results.trace_activities() if each.type() == "user_annotation"]
    else:
        ranges = [each for each in results.events() if each.is_user_annotation()]
    return {each.correlation_id(): each.name() for each in ranges}


def _instances(of: type) -> list[Any]:
    return [each for each in gc.get_referrers(of) if type(each) is of]


class Kineto:
    running: "Kineto | None" = None

    def __init__(self, torch: Any, with_gpu: bool, give_way: Callable[[], None]) -> None:
        """`give_way` has to call `stop`."""
        self._torch, self._give_way, self._profiler = torch, give_way, torch.autograd.profiler
        self._replaced: list[tuple[Any, str, Any, Any]] = []
        self.has_gpu = bool(with_gpu and torch.cuda.is_available())
        self.has_gpu &= torch.profiler.ProfilerActivity.CUDA in torch.autograd._supported_activities()
        _follow_forks()

    def is_taken(self) -> bool:
        """By a profiler of the user's, which may also be between its warm-up and its active steps."""
        if self._profiler._is_profiler_enabled or self._torch.autograd._profiler_enabled():
            return True
        if "ProfilerStep" not in self._profiler.KinetoStepTracker._step_dict:
            return False
        begun = (each for each in _instances(self._profiler.profile) if getattr(each, "entered", False))
        return any(not each.profiling_start_time_ns for each in begun)

    def start(self) -> None:
        self._session = self._profiler.profile(
            use_device="cuda" if self.has_gpu else None,
            use_kineto=True,
            record_shapes=True,
            experimental_config=_configuration(self._torch),
        )
        with without_log():
            self._session._prepare_trace()
            self._first = _clocks()
            Kineto.running = self
            self._session._start_trace()
        for module, names in _ENTRANCES.items():
            for name in names:
                self._guard(import_module(module), name)

    def _guard(self, module: Any, name: str) -> None:
        original = getattr(module, name)

        @wraps(original)
        def guarded(*arguments: Any, **keywords: Any) -> Any:
            if Kineto.running is self:
                self._give_way()
                # `emit_nvtx` sets this flag before it comes here, and our stop has cleared it.
                self._profiler._is_profiler_enabled = name == "_enable_profiler"
            return original(*arguments, **keywords)

        keep_uncompiled(cast(FunctionType, guarded).__code__)
        self._replaced.append((module, name, original, guarded))
        setattr(module, name, guarded)

    def _unguard(self) -> None:
        while self._replaced:
            module, name, original, guarded = self._replaced.pop()
            if getattr(module, name) is guarded:
                setattr(module, name, original)

    def can_wait(self) -> bool:
        """To wait for the GPU during the capture of a CUDA graph would spoil it."""
        return not (self.has_gpu and package_if_started(_CUDA) and self._torch.cuda.is_current_stream_capturing())

    def wait_for_gpu(self) -> None:
        """Kineto has only the kernels that have ended. A GPU that is not in use is left alone."""
        if self.has_gpu and package_if_started(_CUDA):
            _CUDA.wait(self._torch)

    def _take_no_more(self) -> None:
        self._session.toggle_collection_dynamic(False, [self._torch.profiler.ProfilerActivity.CPU])

    def stop(self, settle_s: float, doubled: Sequence[tuple[float, float]] = ()) -> Trace:
        """Other threads get `settle_s` to end their operators, for Kineto does not lock what they write to."""
        session = self._session
        Kineto.running = None
        self._unguard()
        # With a device, torch would wait for it, and so start CUDA where the user has not.
        session.use_device = None
        with without_log():
            try:
                self._take_no_more()
                time.sleep(settle_s)
            finally:
                session.__exit__(None, None, None)
                last = _clocks()
                del self._session
            names = _range_names(session.kineto_results)
            with tempfile.TemporaryDirectory(prefix="jupyter_prof-") as folder:
                session.kineto_results.save(os.path.join(folder, "trace.json"))
                del session
                text = Path(folder, "trace.json").read_bytes()
        return read(text, self._first, last, names, doubled)

    def end_ranges(self, names: set[str]) -> list[Any]:
        """After a stop. A range that ended once Kineto runs again would write to memory that has been freed."""
        ranges = [each for each in _instances(self._profiler.record_function) if each.record is not None]
        for each in ranges:
            # The user's own end of it then does nothing.
            self._torch.ops.profiler._record_function_exit._RecordFunction(each.record)
        return [each for each in ranges if each.name in names]

    def continue_range(self, ended: Any) -> None:
        ended.record = self._torch.ops.profiler._record_function_enter_new(CONTINUED + ended.name, None)


@cache
def _follow_forks() -> None:
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=_leave_in_child)


def _leave_in_child() -> None:
    """A data loader's worker would go on recording for as long as it lives."""
    kineto, Kineto.running = Kineto.running, None
    if kineto:
        kineto._unguard()
        with without_log():
            kineto._take_no_more()
