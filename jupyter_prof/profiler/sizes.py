"""Estimates the memory that a profile holds."""

import gc
import sys
from typing import Any

import numpy as np

SAMPLE = 32
"""Of a longer sequence, about this many items stand for all."""
_SCALARS = (str, float, int, bytes)


def held_bytes(root: object) -> int:
    """Of all that can be reached through our own objects and plain containers. What is shared counts once."""
    total, seen = 0.0, dict[int, object]()
    pending: list[tuple[Any, float]] = [(root, 1.0)]
    while pending:
        value, weight = pending.pop()
        if id(value) in seen:
            continue
        # Kept, or a value that was made for this would pass its id on.
        seen[id(value)] = value
        total += weight * _own_bytes(value)
        if inner := _inner(value):
            sample = inner[:: max(len(inner) // SAMPLE, 1)] if len(inner) > 8 * SAMPLE else inner
            weight *= len(inner) / len(sample)
            pending += [(each, weight) for each in sample]
    return int(total)


def _is_frame(value: object) -> bool:
    return type(value).__name__ == "DataFrame"


def _own_bytes(value: Any) -> int:
    """An array that is a view has none of its own. A DataFrame's Python objects are those of the recording."""
    return int(value.memory_usage().sum()) if _is_frame(value) else sys.getsizeof(value)


def _inner(value: Any) -> list[Any] | tuple[Any, ...]:
    kind: type = type(value)
    if kind in _SCALARS:
        return ()
    if kind is np.ndarray:
        return () if value.base is None else (value.base,)
    if isinstance(value, tuple | list):
        return value
    if isinstance(value, dict):
        return [list(value), list(value.values())]
    if kind is set or kind is memoryview or kind.__module__.startswith("jupyter_prof."):
        return gc.get_referents(value)
    return ()
