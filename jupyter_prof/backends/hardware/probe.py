"""One thing to read from the machine, and the readings that come of it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

from jupyter_prof.contract.context import Context
from jupyter_prof.model.clock import monotonic


@dataclass
class Probe:
    names: tuple[str, ...]
    unit: str
    read: Callable[[], Sequence[float]]
    """Gives a value for each name."""
    kind: Literal["level", "rate", "total"] = "level"
    """A rate or a total is read as a sum that rises."""
    device: str = "cpu"
    most: float = float("inf")
    blocks: bool = False
    """It takes too long to be read on the user's thread."""
    is_quick: bool = False
    """It can be read without letting go of the GIL, so it is read more often."""
    has_worked: bool = False
    failure: str = ""
    """Why the latest read failed."""
    _earlier: tuple[float, Sequence[float]] | None = None

    def sample(self, context: Context, is_last: bool = False) -> None:
        try:
            values = self.read()
        except Exception as error:
            self.failure = str(error) or type(error).__name__
            return
        now, self.has_worked, self.failure = monotonic(), True, ""
        if self.kind == "level":
            self._add(context, now, values)
            return
        then, before = self._earlier = self._earlier or (now, values)
        gains = [max(value - old, 0) for value, old in zip(values, before, strict=True)]
        if self.kind == "total":
            self._add(context, now, gains)
        elif now > then:
            # A reading holds until the next, so a rate belongs to the start of its interval.
            rates = [min(gain / (now - then), self.most) for gain in gains]
            for moment in (then, now) if is_last else (then,):
                self._add(context, moment, rates)
            self._earlier = now, values

    def _add(self, context: Context, moment: float, values: Sequence[float]) -> None:
        for name, value in zip(self.names, values, strict=True):
            context.add_reading(name, self.unit, moment, value, device=self.device, is_total=self.kind == "total")
