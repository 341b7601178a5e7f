"""The five moments of a backend. docs/reference.md describes them."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from jupyter_prof.contract.schedule import ProfilerAction

if TYPE_CHECKING:
    from jupyter_prof.contract.context import Context


class Backend:
    """Backends are prepared and started in order, and stopped and collected in reverse."""

    name = ""
    """By default, its entry point's or its class's."""
    follows_schedule = True
    """Whether a schedule takes it through the five moments in each cycle. If not, they come once for the run."""
    context: Context

    def prepare(self, context: Context) -> None:
        """Do what is slow, and raise `OptionError` for what cannot be done. No hook may be left if no start follows."""
        self.context = context

    def start(self) -> None:
        pass

    def step(self, number: int, action: ProfilerAction) -> None:
        """This step has begun. Called in the thread that runs it."""

    def stop(self) -> None:
        """Remove every hook. Also called after a `start` that failed halfway."""

    def collect(self) -> None:
        """Hand what was recorded to the context."""

    def file(self, name: str, *, intermediate: bool = False) -> Path:
        """A new path to write to. It lasts if there is an `--output-dir`; an intermediate one needs `--keep-files`."""
        return self.context.folder.file(self.name, name, intermediate)
