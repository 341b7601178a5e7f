"""Devices that work on after the line that set them off. Nothing is imported or started in order to ask one."""

import sys
import time
from collections.abc import Callable
from typing import Any, NamedTuple

IDLE_CALL_S = 2e-5
"""CUDA does not say whether it had to wait. With nothing queued it returns sooner than this."""


class Device(NamedTuple):
    name: str
    packages: tuple[str, ...]
    """Those whose objects run on it. The first has to be loaded."""
    is_started: Callable[[Any], object]
    wait: Callable[[Any], bool]
    """Returns whether there was anything to wait for. Both get the first package."""


def _took_a_while(call: Callable[[], object]) -> bool:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start > IDLE_CALL_S


def _wait_for_torch(torch: Any) -> bool:
    # To wait during the capture of a CUDA graph would spoil it, and on an unused GPU would make a context there.
    used = [index for index in range(torch.cuda.device_count()) if torch._C._cuda_hasPrimaryContext(index)]
    if not used or (torch.cuda.current_device() in used and torch.cuda.is_current_stream_capturing()):
        return False
    return sum(_took_a_while(lambda: torch.cuda.synchronize(index)) for index in used) > 0  # noqa: B023


def _wait_for_jax(jax: Any) -> bool:
    pending = [array for array in jax.live_arrays() if not array.is_ready()]
    for array in pending:
        try:
            array.block_until_ready()
        except Exception:
            continue  # The user's code gets this error when it reads the array.
    return bool(pending)


def _wait_for_cupy(cupy: Any) -> bool:
    return not cupy.cuda.get_current_stream().is_capturing() and _took_a_while(cupy.cuda.runtime.deviceSynchronize)


DEVICES = (
    Device("CUDA", ("torch",), lambda torch: torch.cuda.is_initialized(), _wait_for_torch),
    Device("JAX", ("jax", "jaxlib"), lambda jax: jax._src.xla_bridge._backends, _wait_for_jax),
    Device("CuPy", ("cupy",), lambda cupy: cupy.cuda.driver.ctxGetCurrent(), _wait_for_cupy),
)


def package_if_started(device: Device) -> Any:
    if (package := sys.modules.get(device.packages[0])) is None:
        return None
    try:
        # A package that is being imported, or lazily so, is not to be hurried.
        is_loaded = type(package).__name__ != "_LazyModule" and not getattr(package.__spec__, "_initializing", False)
        return package if is_loaded and device.is_started(package) else None
    except Exception:
        return None  # Without a driver even the question fails.
