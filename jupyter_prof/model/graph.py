"""The operator graph of a cell or of one step. Integers are positions in the graph's own sequences, or -1 for none."""

from dataclasses import dataclass
from typing import Literal

Role = Literal["", "input", "parameter", "buffer"]
Phase = Literal["", "backward", "optimizer"]
Shape = tuple[int, ...]
"""A size that is not known is -1."""


@dataclass(frozen=True, slots=True)
class Place:
    """A line of the user's, reached through its caller's. Callers come first."""

    file: str
    """As in `Source.file`."""
    line: int
    caller: int = -1


@dataclass(frozen=True, slots=True)
class Block:
    """One call of a part of a model. Outer ones come first."""

    name: str
    """Its path in the model, such as `layers.0.attention`."""
    kind: str
    """Its class."""
    outer: int = -1


@dataclass(frozen=True, slots=True)
class GraphNode:
    """An operator's call, or a source: a tensor that was there before."""

    name: str
    kind: Literal["op", "source"]
    operator: str = ""
    """Where the name also numbers the call, as `matmul2` does, the name without that."""
    role: Role = ""
    """Of a source."""
    phase: Phase = ""
    place: int = -1
    block: int = -1
    """In the backward pass, that of the forward operator whose gradient this is."""
    start_s: float = 0.0
    duration_s: float = 0.0
    shape: Shape = ()
    dtype: str = ""
    """Both of its first result. The type is empty if it has none."""


@dataclass(frozen=True, slots=True)
class GraphEdge:
    """A tensor, from the node that last wrote it to an operator that reads it. The tail comes before the head."""

    tail: int
    head: int
    name: str
    shape: Shape
    dtype: str


@dataclass(frozen=True, eq=False)
class Graph:
    framework: str
    nodes: tuple[GraphNode, ...] = ()
    """Operators are in the order in which they ran."""
    edges: tuple[GraphEdge, ...] = ()
    places: tuple[Place, ...] = ()
    blocks: tuple[Block, ...] = ()
    step: int = -1
    """The step that it shows, or -1 if it shows no step."""
    is_cut: bool = False
    """More operators ran than it holds."""
