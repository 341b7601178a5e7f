"""How far one clock is ahead of another, from the bounds that round trips gave."""

from collections.abc import Sequence
from typing import NamedTuple


class Offset(NamedTuple):
    ahead_s: float
    error_s: float

    def against(self, other: "Offset") -> "Offset":
        """Both are of the same third clock."""
        return Offset(self.ahead_s - other.ahead_s, self.error_s + other.error_s)


def offset(bounds: Sequence[Sequence[float]]) -> Offset:
    """Each pair is the least and the most at one moment. The error reaches all of them, so it holds any drift."""
    lows, highs = [min(each) for each in bounds], [max(each) for each in bounds]
    agree = max(lows) <= min(highs)
    ahead_s = (max(lows) + min(highs)) / 2 if agree else (min(lows) + max(highs)) / 2
    return Offset(ahead_s, max(ahead_s - min(lows), max(highs) - ahead_s))
