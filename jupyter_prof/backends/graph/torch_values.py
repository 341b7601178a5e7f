"""Which operator made each tensor as it now is. No tensor and no storage is kept alive."""

import math
import weakref
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

Held = TypeVar("Held")

MOST_WRITES = 256
"""Of the writes to different parts of one storage, only so many of the latest are remembered."""
_MOST_WORK = 1000


class ByIdentity(Generic[Held]):
    """A weak mapping that never calls `==`, which a tensor answers element by element."""

    def __init__(self) -> None:
        self._items: dict[int, tuple[weakref.ref[Any], Held]] = {}

    def get(self, key: object) -> Held | None:
        found = self._items.get(id(key))
        return found[1] if found and found[0]() is key else None

    def set(self, key: object, value: Held) -> Held:
        self._items[id(key)] = weakref.ref(key), value
        return value


class Value(NamedTuple):
    node: int
    name: str
    is_named: bool = False
    """The name is the user's, so it outlasts a write."""


class Region(NamedTuple):
    """A tensor's elements in its storage."""

    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    item_bytes: int

    def bounds(self) -> tuple[int, int]:
        reach = sum((size - 1) * stride for size, stride in zip(self.shape, self.strides, strict=True)) + 1
        return self.offset * self.item_bytes, (self.offset + reach * (0 not in self.shape)) * self.item_bytes

    def equals(self, other: "Region") -> bool:
        """Whether both hold the same elements, in whatever shape."""
        return self == other or (self.bounds() == other.bounds() and self._is_dense() and other._is_dense())

    def _is_dense(self) -> bool:
        low, high = self.bounds()
        return high - low == self.item_bytes * math.prod(self.shape)

    def overlaps(self, other: "Region") -> bool:
        (low, high), (other_low, other_high) = self.bounds(), other.bounds()
        if max(low, other_low) >= min(high, other_high):
            return False
        try:
            return self == other or np.shares_memory(self._outline(), other._outline(), max_work=_MOST_WORK)  # type: ignore[arg-type, unused-ignore]
        except (np.exceptions.TooHardError, ValueError):
            return True

    def _outline(self) -> Any:
        """An array of this layout at a made-up address. It is never read."""
        interface = {
            "version": 3,
            "data": (4096 + self.offset * self.item_bytes, True),
            "shape": self.shape,
            "strides": tuple(stride * self.item_bytes for stride in self.strides),
            "typestr": f"|V{self.item_bytes}",
        }
        return np.asarray(SimpleNamespace(__array_interface__=interface))


@dataclass
class _Memory:
    first: Value
    views: dict[Region, Value] = field(default_factory=dict)
    """For the tensors that autograd has saved, which come back as new objects."""
    writes: list[tuple[Region, Value]] = field(default_factory=list)


def _locate(tensor: Any) -> tuple[Any, Region] | None:
    """Sparse and nested tensors have no one storage, and are known by their identity alone."""
    try:
        region = Region(tensor.storage_offset(), tuple(tensor.shape), tensor.stride(), tensor.element_size())
        hash(region)  # Symbolic sizes refuse.
        return tensor.untyped_storage(), region
    except (RuntimeError, TypeError):
        return None


class Values:
    def __init__(self) -> None:
        self._tensors: ByIdentity[Value] = ByIdentity()
        self._memories: ByIdentity[_Memory] = ByIdentity()

    def own(self, tensor: Any) -> Value | None:
        return self._tensors.get(tensor)

    def of_alias(self, tensor: Any) -> Value | None:
        """For an unknown object that shares its memory with a known one."""
        if (found := _locate(tensor)) and (memory := self._memories.get(found[0])):
            return memory.views.get(found[1], memory.first)
        return None

    def with_writes(self, tensor: Any, value: Value, part: Any = None) -> list[Value]:
        """What a reader depends on, once others have written to the same memory. A view needs only its `part`."""
        found = _locate(tensor)
        memory = found and self._memories.get(found[0])
        if not (found and memory and memory.writes and memory.writes[-1][1].node > value.node):
            return [value]
        narrower = None if part is None else _locate(part)
        region, writers = narrower[1] if narrower and narrower[0] is found[0] else found[1], []
        for written, writer in reversed(memory.writes):
            if writer.node <= value.node:
                break
            if written.overlaps(region):
                writers.append(writer)
                if written.equals(found[1]):
                    return writers[::-1]
        return [value, *writers[::-1]]

    def define(self, tensor: Any, value: Value, is_written: bool = False) -> None:
        self._tensors.set(tensor, value)
        if not (found := _locate(tensor)):
            return
        storage, region = found
        memory = self._memories.get(storage) or self._memories.set(storage, _Memory(value))
        memory.views[region] = value
        if is_written:
            memory.writes = [each for each in memory.writes[1 - MOST_WRITES :] if each[0] != region]
            memory.writes.append((region, value))

    def alias(self, tensor: Any, value: Value) -> None:
        self._tensors.set(tensor, value)

    def has(self, tensor: Any) -> bool:
        """Whether a known tensor has just these elements."""
        found = _locate(tensor)
        return bool(found and (memory := self._memories.get(found[0])) and found[1] in memory.views)
