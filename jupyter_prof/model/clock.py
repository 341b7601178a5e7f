"""The clock of all that a run records: `time.monotonic`, made finer where it is coarse.

On Windows before Python 3.13 it moves only every 16 ms, so there `time.perf_counter` is set by it.
"""

import sys
import time
from collections.abc import Callable


def offset_of(coarse: Callable[[], float], fine: Callable[[], float]) -> float:
    """The coarse clock is right at the moment that it moves. A test's stand-in for it may never move."""
    before, deadline = coarse(), fine() + 0.05
    while coarse() == before and fine() < deadline:
        pass
    return coarse() - fine()


if sys.platform == "win32" and sys.version_info < (3, 13):
    _fine = time.perf_counter
    NATIVE_OFFSET_S = offset_of(time.monotonic, _fine)
    """To be added to the C module's clock."""

    def monotonic() -> float:
        return _fine() + NATIVE_OFFSET_S

else:
    NATIVE_OFFSET_S, monotonic = 0.0, time.monotonic
