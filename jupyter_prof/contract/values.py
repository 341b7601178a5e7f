"""Turns users' values into plain data, so that a profile keeps none of their objects alive and can be saved."""

import dataclasses
import math
import os
from argparse import Namespace
from collections.abc import Mapping
from datetime import timedelta
from enum import Enum
from types import SimpleNamespace
from typing import Any

MOST_ITEMS = 10_000
MOST_NESTING = 8
MOST_BITS = 4096


def as_mapping(value: Any) -> Mapping[Any, Any] | None:
    """Parameters come as a dict, a dataclass, a named tuple or parsed arguments."""
    if isinstance(value, Mapping):
        return value
    if isinstance(value, Namespace | SimpleNamespace):
        return vars(value)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {each.name: getattr(value, each.name, None) for each in dataclasses.fields(value)}
    fields = getattr(value, "_fields", None) if isinstance(value, tuple) else None
    return dict(zip(fields, value, strict=False)) if fields else None


def plain(value: Any, nesting: int = 0) -> Any:
    """What has no plain form, or is too large, becomes text that says what it was."""
    if value is None or type(value) in (float, str, bool):
        return value
    try:
        return _converted(value, nesting)
    except Exception:
        return f"<{type(value).__name__}>"


def _converted(value: Any, nesting: int) -> Any:
    if isinstance(value, Enum):
        return value.name
    if isinstance(value, int):
        return int(value) if value.bit_length() <= MOST_BITS else f"<int of {value.bit_length():,} bits>"
    if isinstance(value, float | timedelta):
        return float(value) if isinstance(value, float) else value.total_seconds()
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    if hasattr(type(value), "shape") and hasattr(type(value), "tolist"):
        if math.prod(value.shape) > MOST_ITEMS:
            return f"<{type(value).__name__} of shape {tuple(value.shape)}>"
        if nesting < MOST_NESTING:
            return plain(value.tolist(), nesting + 1)
    mapping = as_mapping(value)
    items = mapping if mapping is not None else value if isinstance(value, list | tuple | set | frozenset) else None
    if items is None:
        return str(value)[:]
    if len(items) > MOST_ITEMS or nesting >= MOST_NESTING:
        return f"<{type(value).__name__} of {len(items):,} items>"
    if mapping is not None:
        return {str(key): plain(each, nesting + 1) for key, each in mapping.items()}
    return [plain(each, nesting + 1) for each in items]
