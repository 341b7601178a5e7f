"""The five moments of a backend."""

from enum import IntEnum

from jupyter_prof.contract.context import Context


class StepEvent(IntEnum):
    """What the markers report. The values are those of `CUT_*` in native/recorder.h."""

    FETCH = 0
    """`jp.steps` is about to ask for an item."""
    PASS = 1
    """It got one, so that fetch began a step."""
    EXIT = 2
    MARK = 3
    """`jp.step` ended a step."""


class Backend:
    """Backends are prepared and started in order, and stopped and collected in reverse."""

    name = "backend"
    follows_schedule = True

    def prepare(self, context: Context) -> None:
        """Do what is slow, and raise `OptionError` for what cannot be done. No hook may be left if no start follows."""
        self.context = context

    def start(self) -> None:
        pass

    def step(self, event: StepEvent) -> None:
        """Called from whichever thread ran the marker."""

    def stop(self) -> None:
        """Remove every hook. Also called after a `start` that failed halfway."""

    def collect(self) -> None:
        """Hand what was recorded to the context."""
