"""Processes in sentences."""

import re
from collections.abc import Sequence

import numpy as np

from jupyter_prof.analysis.wording import code, list_names, list_steps
from jupyter_prof.model.recording import Process

_OUR_NAME = re.compile(r"(rank|worker|Dask worker|loader|process|child) (\d+)")
_PLURALS = {"rank": "ranks", "worker": "workers", "Dask worker": "Dask workers", "loader": "loaders"}


def name_processes(processes: Sequence[Process]) -> str:
    """`rank 1`, `ranks 8–15`, or a list. A name that the user gave is code."""
    matches = [match for each in processes if (match := _OUR_NAME.fullmatch(each.name))]
    if len(matches) == len(processes) > 1 and {match[1] for match in matches} in ({noun} for noun in _PLURALS):
        listed = list_steps(sorted(int(match[2]) for match in matches))
        plural = _PLURALS[matches[0][1]]
        return f"{len(processes):,} {plural} ({listed})" if "…" in listed else f"{plural} {listed}"
    return list_names([each.name if _OUR_NAME.fullmatch(each.name) else code(each.name) for each in processes])


def count_processes(processes: Sequence[Process]) -> str:
    """`4 workers`, or the name of one. Those that only replace others are not counted."""
    if len(processes) == 1:
        return name_processes(processes)
    roles, count = {each.role for each in processes}, at_once(processes)
    plural = _PLURALS.get(roles.pop(), "processes") if len(roles) == 1 else "processes"
    return f"{count:,} {plural}" if count > 1 else f"{len(processes):,} {plural} in turn"


def at_once(processes: Sequence[Process]) -> int:
    """The most that were there at one time."""
    starts = np.sort([each.start_s for each in processes])
    ends = np.sort([each.start_s + each.duration_s for each in processes])
    return int((np.arange(1, len(starts) + 1) - np.searchsorted(ends, starts, "right")).max(initial=1))
