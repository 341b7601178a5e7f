"""`--sync`: waits for the devices after each of the user's lines."""

from typing import Any

from jupyter_prof.backends.shared.devices import DEVICES, Device, package_if_started
from jupyter_prof.contract.backend import Backend
from jupyter_prof.contract.context import Context
from jupyter_prof.contract.errors import fault


class SyncBackend(Backend):
    name = "sync"
    follows_schedule = False

    def prepare(self, context: Context) -> None:
        super().prepare(context)
        self._unstarted = list(DEVICES)
        self._started: dict[Device, Any] = {}
        self._has_failed = self._is_called = False

    def start(self) -> None:
        self._is_called = self.context.engine.synchronize_with(self._wait)
        if self._is_called:
            self._wait()  # Earlier work is not the first line's.

    def _wait(self) -> bool:
        for device in tuple(self._unstarted):
            if package := package_if_started(device):
                self._unstarted.remove(device)
                self._started[device] = package
        has_waited = False
        for device, package in tuple(self._started.items()):
            try:
                has_waited |= device.wait(package)
            except Exception as error:
                del self._started[device]
                self._has_failed = True
                self.context.note(fault(f"--sync stopped waiting for {device.name}", error))
        return has_waited

    def collect(self) -> None:
        if not self._is_called:
            self.context.note("--sync needs the native recorder, so nothing was waited for.")
        elif self._started:
            names = " and ".join(device.name for device in self._started)
            self.context.note(
                f"--sync waited for {names} after each line, so the device's work no longer overlaps with Python's, "
                "and the run can be slower than without."
            )
        elif not self._has_failed:
            self.context.note("--sync had no device to wait for: neither CUDA, JAX nor CuPy was in use.")
