"""Grouping by integer keys. Most are indices, so a table over their range is several times quicker than a sort."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from jupyter_prof.model.columns import Ints

MOST_SLOTS_A_KEY = 16


def _slots(keys: Ints) -> tuple[int, int]:
    """The least key, and the size of the range."""
    least = int(keys.min())
    return least, int(keys.max()) - least + 1


def distinct(keys: Ints) -> Ints:
    """As `np.unique`."""
    if not len(keys):
        return keys.astype(np.int64)
    least, size = _slots(keys)
    if size > MOST_SLOTS_A_KEY * len(keys):
        ordered = np.sort(keys)
        return ordered[_firsts(ordered)].astype(np.int64, copy=False)
    return _taken(np.subtract(keys, least, dtype=np.int64), size) + least


def grouped(keys: Ints) -> tuple[Ints, Ints]:
    """As `np.unique` with `return_inverse`: the distinct keys, and where each key is among them."""
    if not len(keys):
        return keys.astype(np.int64), keys.astype(np.int64)
    least, size = _slots(keys)
    if size > MOST_SLOTS_A_KEY * len(keys):
        # The stable sort gains from keys that are nearly in order, as those of steps are.
        order, group = np.argsort(keys, kind="stable"), np.empty(len(keys), np.int64)
        is_first = _firsts(ordered := keys[order])
        group[order] = np.cumsum(is_first) - 1
        return ordered[is_first].astype(np.int64, copy=False), group
    slots = np.subtract(keys, least, dtype=np.int64)
    taken = _taken(slots, size)
    if len(taken) == size:
        return taken + least, slots
    group_of_slot = np.empty(size, np.int64 if size < len(keys) else np.min_scalar_type(len(taken)))
    group_of_slot[taken] = np.arange(len(taken))
    return taken + least, group_of_slot[slots].astype(np.int64, copy=False)


def among(keys: Ints, others: Ints) -> Ints:
    """As `np.intersect1d`."""
    return distinct(keys[np.isin(keys, others)])


def without(keys: Ints, others: Ints) -> Ints:
    """As `np.setdiff1d`."""
    return distinct(keys[~np.isin(keys, others)])


def looked_up(function: Callable[[Ints], NDArray[Any]], keys: Ints) -> NDArray[Any]:
    """`function(keys)`, for one that treats each key by itself, and takes any between the least and the greatest."""
    least, size = _slots(keys) if len(keys) else (0, 1)
    if 2 * size > len(keys):
        return function(keys)
    return function(np.arange(least, least + size))[np.subtract(keys, least, dtype=np.int64)]


def _taken(slots: Ints, size: int) -> Ints:
    is_taken = np.zeros(size, bool)
    is_taken[slots] = True
    return np.flatnonzero(is_taken)


def _firsts(ordered: Ints) -> NDArray[np.bool_]:
    return np.append(True, ordered[1:] != ordered[:-1])
