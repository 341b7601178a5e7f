"""The statistics that cProfile and profile write."""

import re
from collections import Counter
from typing import Any, TypeGuard

from jupyter_prof.formats.importers import marshalled
from jupyter_prof.formats.importers.call_graph import unfold
from jupyter_prof.formats.importers.labels import Numbering, skipped_note
from jupyter_prof.formats.importers.trace import function_tables
from jupyter_prof.formats.source import InputFile
from jupyter_prof.model.names import NO_FILE
from jupyter_prof.model.recording import OUTSIDE, Calls, Costs, Nodes, Recording

LARGEST = 2**53
TREE_IS_ESTIMATED = "pstats knows direct callers only. Each function's times are exact; longer call paths are guesses."

_Key = tuple[str, int, str]


def recognises(file: InputFile) -> bool:
    """A marshalled dict that is empty, or whose first key is a tuple."""
    return bool(re.match(rb"[{\xfb]([()\xa8\xa9]|0\Z)", file.head))


def _is_key(value: Any) -> TypeGuard[_Key]:
    return isinstance(value, tuple) and tuple(map(type, value)) == (str, int, str) and abs(value[1]) < 2**31


def _are_numbers(value: Any) -> bool:
    """Two counts of calls, the own time and the total."""
    is_sized = isinstance(value, tuple) and len(value) == 4
    return is_sized and all(isinstance(each, int | float) and abs(each) < LARGEST for each in value)


def read(file: InputFile) -> Recording:
    entries, skipped = marshalled.load(file), Counter[str]()
    stats = {
        key: value
        for key, value in entries
        if _is_key(key) and isinstance(value, tuple) and _are_numbers(value[:-1]) and isinstance(value[-1], list)
    }
    if not stats:
        raise file.error("its marshalled data holds no statistics of functions")
    skipped["entries that are no function's statistics"] = len(entries) - len(stats)
    numbers = {key: number for number, key in enumerate(stats)}
    callees: list[dict[int, float]] = [{} for _ in stats]
    for number, (_, calls, _, total_s, callers) in enumerate(stats.values()):
        for caller, value in callers:
            # The `profile` module counts a caller's calls, and does not time them.
            if isinstance(value, int) and abs(value) < LARGEST:
                value = value, value, 0, total_s * value / max(calls, value, 1)
            if not (_is_key(caller) and _are_numbers(value)):
                skipped["damaged callers"] += 1
            elif caller in numbers and value[3] > 0:
                callees[numbers[caller]][number] = value[3]
    own_s, total_s = ([max(value[column], 0) for value in stats.values()] for column in (2, 3))
    nodes, time_s = unfold(own_s, total_s, callees)
    files: Numbering[str] = Numbering()
    functions = [(name, files[path or NO_FILE], max(line, 0)) for path, line, name in stats]
    return Recording(
        "cProfile",
        sum(own_s),
        **function_tables(list(files), functions),
        nodes=Nodes.from_rows(nodes),
        costs=Costs.from_rows((OUTSIDE, 0, node, 0, seconds, 0) for node, seconds in sorted(time_s.items())),
        calls=Calls.from_rows((OUTSIDE, number, max(value[1], 0)) for number, value in enumerate(stats.values())),
        notes=(TREE_IS_ESTIMATED, *skipped_note(skipped)),
    )
