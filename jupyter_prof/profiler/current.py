"""What the markers report to. These are a module's variables because nothing is quicker to read."""

from __future__ import annotations

from typing import TYPE_CHECKING, Protocol

from jupyter_prof.backends.nvtx.tools import tool_is_attached

if TYPE_CHECKING:
    from jupyter_prof.contract.context import Context


class Running(Protocol):
    context: Context
    is_paused: bool


run: Running | None = None
is_heard = tool_is_attached()
"""Whether a run or an NVTX tool would get an annotation."""


def replace(new: Running | None) -> None:
    global run, is_heard
    run, is_heard = new, new is not None or tool_is_attached()
