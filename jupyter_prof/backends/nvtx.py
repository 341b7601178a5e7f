"""`--nvtx`: the `cell` range, and the domain through which the engine emits the others."""

import os
from functools import cache
from typing import Any

from jupyter_prof.contract.backend import Backend
from jupyter_prof.contract.context import Context, Emitter

DOMAIN = "jupyter_prof"


def tool_is_attached() -> bool:
    """NVTX finds its tool through this variable. Asking the `nvtx` package instead would settle it on none for good."""
    return bool(os.environ.get("NVTX_INJECTION64_PATH"))


@cache
def find_domain() -> Any:
    """`None` where nothing would receive a range."""
    try:
        import nvtx
    except ImportError:
        return None
    # Domains ignore NVTX_DISABLE.
    domain = nvtx.get_domain(DOMAIN) if nvtx.enabled() else None
    return domain if isinstance(domain, nvtx.Domain) else None


def attached_domain() -> Any:
    return find_domain() if tool_is_attached() else None


def encodable(text: str) -> str:
    """NVTX takes UTF-8, in which the lone surrogates of a file's name have no form."""
    return text.encode(errors="backslashreplace").decode()


class NvtxBackend(Backend):
    name = "nvtx"
    follows_schedule = False
    _range: int | None = None

    def prepare(self, context: Context) -> None:
        super().prepare(context)
        domain = attached_domain()
        if domain is None:
            context.notes.append(_why_no_ranges())
            return
        self._attributes = domain.get_event_attributes("cell")
        context.emitter = Emitter(
            domain.get_event_attributes,
            domain.get_event_attributes("step"),
            domain.push_range,
            domain.pop_range,
            domain.start_range,
            domain.end_range,
        )

    def start(self) -> None:
        # Not push and pop: a cell can suspend at a top-level `await`.
        if self.context.emitter:
            self._range = self.context.emitter.start_range(self._attributes)
            self._process = os.getpid()

    def stop(self) -> None:
        if self.context.emitter and self._range is not None and self._process == os.getpid():
            self.context.emitter.end_range(self._range)
        self._range = None


def _why_no_ranges() -> str:
    if tool_is_attached():
        return "No NVTX ranges were emitted: the nvtx package is missing or disabled, or could not load the tool."
    return "No NVTX tool is attached, so no NVTX ranges were emitted. Start Jupyter under `nsys` to get them."
