"""`--memory`: the growth and the peak of memory in each line and step."""

from __future__ import annotations

from typing import TYPE_CHECKING

from jupyter_prof.contract.backend import Backend
from jupyter_prof.contract.context import Context

if TYPE_CHECKING:
    from jupyter_prof.backends.memory.allocations import Allocations
    from jupyter_prof.backends.memory.resident import ResidentSize


class MemoryBackend(Backend):
    name = "memory"
    follows_schedule = False

    def prepare(self, context: Context) -> None:
        super().prepare(context)
        self._meter = _meter(context)

    def start(self) -> None:
        self._meter.start()

    def stop(self) -> None:
        self._meter.stop()

    def collect(self) -> None:
        from jupyter_prof.backends.memory.tables import report

        report(self._meter.collect(), self.context)


def _meter(context: Context) -> Allocations | ResidentSize:
    try:
        from jupyter_prof.backends.memory.allocations import Allocations
    except ImportError:
        from jupyter_prof.backends.memory.resident import ResidentSize

        return ResidentSize(context)
    return Allocations(context)
