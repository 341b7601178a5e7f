"""Suggests following the processes that a run mostly waited for."""

from __future__ import annotations

import sys
import threading
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from jupyter_prof.contract.options import Options

if TYPE_CHECKING:
    from jupyter_prof.model.recording import Recording

BUSY = 0.3


class Children:
    def __init__(self) -> None:
        self._made, self._thread, self._others_s = _made(), threading.get_ident(), _cpu_of_other_threads()

    def advice(self, recording: Recording, options: Options) -> Iterator[str]:
        from jupyter_prof.analysis.processes.unfollowed import waited_for

        awaited = waited_for(recording)
        if awaited == "processes" and not options.workers and self._may_have_worked(recording.wall_s):
            yield "Most of the time was spent waiting for child processes. Add --workers to see their lines."
        elif awaited == "dask" and not options.dask:
            yield "Most of the time was spent waiting for Dask. Add --dask to see its workers’ lines."

    def _may_have_worked(self, wall_s: float) -> bool:
        """Pools of threads wait in the same functions, and have no samples if they run only library code."""
        if _made() != self._made:
            return True
        threads_s = (_cpu_of_other_threads() - self._others_s) * (threading.get_ident() == self._thread)
        # `active_children` is not asked, since it reaps.
        return any(_states("_children")) and threads_s < BUSY * wall_s


def _cpu_of_other_threads() -> float:
    return time.process_time() - time.thread_time()


def _states(name: str) -> list[Any]:
    return [getattr(sys.modules.get(f"{each}.process"), name, None) for each in ("multiprocessing", "multiprocess")]


def _made() -> list[str]:
    """The number of the next process, as in `count(3)`. A counter shows it in no other way without moving on."""
    return [repr(each) if each else "count(1)" for each in _states("_process_counter")]
