"""Suggests following the processes that a run mostly waited for."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from jupyter_prof.contract.options import Options

if TYPE_CHECKING:
    from jupyter_prof.model.recording import Recording


class Children:
    def __init__(self) -> None:
        self._made = _made()

    def advice(self, recording: Recording, options: Options) -> Iterator[str]:
        from jupyter_prof.analysis.processes.unfollowed import waited_for

        awaited = waited_for(recording)
        # Pools of threads wait in the same functions. `active_children` is not asked, since it reaps.
        if awaited == "processes" and not options.workers and (_made() != self._made or any(_states("_children"))):
            yield "Most of the time was spent waiting for child processes. Add --workers to see their lines."
        elif awaited == "dask" and not options.dask:
            yield "Most of the time was spent waiting for Dask. Add --dask to see its workers’ lines."


def _states(name: str) -> list[Any]:
    return [getattr(sys.modules.get(f"{each}.process"), name, None) for each in ("multiprocessing", "multiprocess")]


def _made() -> list[str]:
    """The number of the next process, as in `count(3)`. A counter shows it in no other way without moving on."""
    return [repr(each) if each else "count(1)" for each in _states("_process_counter")]
