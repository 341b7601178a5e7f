"""Which steps are recorded. The rule is that of torch.profiler and MindSpore."""

import operator
import re
from dataclasses import dataclass, fields
from enum import IntEnum
from typing import Any

from jupyter_prof.contract.errors import OptionError, suggestion


class ProfilerAction(IntEnum):
    """What a schedule says of a step."""

    NONE = 0
    WARMUP = 1
    RECORD = 2
    RECORD_AND_SAVE = 3


def number_or_text(text: str) -> int | str:
    """More digits than the recorder can count to stay text."""
    return int(text) if re.fullmatch(r"-?\d{1,18}", text) else text


def _whole_number(name: str, value: Any, least: int = 0) -> int:
    try:
        number = None if isinstance(value, bool) else operator.index(value)
    except TypeError:
        number = None
    if number is None or number < least:
        raise OptionError(f"{name} is a whole number, {least} or more, not {value!r}.")
    return number


@dataclass(frozen=True)
class Schedule:
    wait: int
    warmup: int
    active: int
    repeat: int
    skip_first: int

    @classmethod
    def parse(cls, text: str) -> "Schedule":
        """Takes `wait=1,warmup=1,active=3`."""
        values: dict[str, Any] = {}
        keys = [each.name for each in fields(cls)]
        for part in text.split(","):
            key, equals, value = (each.strip() for each in part.partition("="))
            if not equals:
                raise OptionError(f"A schedule is written as wait=1,warmup=1,active=3, not {text!r}.")
            if key not in keys:
                raise OptionError(f"A schedule has {', '.join(keys)}, but no {key!r}.{suggestion(key, keys)}")
            if key in values:
                raise OptionError(f"The schedule gives {key} twice.")
            values[key] = number_or_text(value)
        if "active" not in values:
            raise OptionError("A schedule needs active=N, the number of steps to record.")
        return schedule(**values)

    def __call__(self, step: int) -> ProfilerAction:
        cycle, position = divmod(_whole_number("A step", step) - self.skip_first, self._length)
        if cycle < 0 or 0 < self.repeat <= cycle or position < self.wait:
            return ProfilerAction.NONE
        if position < self.wait + self.warmup:
            return ProfilerAction.WARMUP
        return ProfilerAction.RECORD if position < self._length - 1 else ProfilerAction.RECORD_AND_SAVE

    @property
    def _length(self) -> int:
        return self.wait + self.warmup + self.active

    def next_busy_step(self, step: int) -> int | None:
        """The first from this one on whose action is not `NONE`."""
        cycle, position = divmod(max(step - self.skip_first, 0), self._length)
        return None if 0 < self.repeat <= cycle else self.skip_first + cycle * self._length + max(position, self.wait)


def schedule(*, wait: int = 0, warmup: int = 0, active: int, repeat: int = 0, skip_first: int = 0) -> Schedule:
    """After `skip_first` steps come cycles of `wait`, `warmup` and `active` steps: `repeat` of them, or for 0 no end.

    Call the result with a step's number to get its `ProfilerAction`.
    """
    given = {"wait": wait, "warmup": warmup, "active": active, "repeat": repeat, "skip_first": skip_first}
    return Schedule(
        *(_whole_number(f"A schedule's {key}", value, int(key == "active")) for key, value in given.items())
    )
