"""What the analysis takes for granted in a recording, checked for one that comes from a file."""

from collections.abc import Iterator
from dataclasses import is_dataclass
from typing import Any

import numpy as np

from jupyter_prof.formats.container import DamageError
from jupyter_prof.formats.records import Column, declared
from jupyter_prof.formats.source import InputFile
from jupyter_prof.model.columns import Table
from jupyter_prof.model.graph import Graph
from jupyter_prof.model.graph_builder import MOST_EDGES
from jupyter_prof.model.recording import NO_PARENT, OUTSIDE, Recording
from jupyter_prof.model.references import may_be_absent, target_of

LONGEST_S = 1e12
LAST_STEP = 2**40
ROUNDING_S = 1e-3
_RANGES: dict[str, tuple[float, float]] = {
    "count": (0, 2**62),
    "depth": (0, 2**31),
    "duration_s": (0, LONGEST_S),
    "epoch": (-1, 2**40),
    "hits": (0, 2**62),
    "line": (-1, 2**24),
    "number": (0, LAST_STEP),
    "passes": (0, 2**62),
    "started_at": (-LONGEST_S, LONGEST_S),
    "step": (OUTSIDE, LAST_STEP),
    "wall_s": (0, LONGEST_S),
    "weight_s": (-ROUNDING_S, LONGEST_S),
}
_PATH_BYTES = 64
"""What the analysis holds for each ancestor of each node."""


def check(recording: Recording, file: InputFile) -> None:
    """Raises `DamageError`, or the file's own error where the call tree is beyond its limits."""
    for place, owner, name, values in _numbers([recording], "recording"):
        low, high = _range_of(recording, owner, name)
        if name in ("launch_s", "longest_s"):
            values = values[~np.isnan(values)]
        # NaN fails both comparisons.
        if len(values) and not (values.min() >= low and values.max() <= high):
            raise DamageError(f"{place}.{name} is out of range")
    if not recording.lanes:
        raise DamageError("it has no lane")
    steps = recording.steps
    if not ((steps.count >= 1) & (steps.count <= 2**40)).all() or (np.diff(steps.number) < steps.count[:-1]).any():
        raise DamageError("its steps are out of order")
    if len(recording.step_tags) not in (0, len(steps)):
        raise DamageError("its steps and their tags differ in number")
    fetches = recording.step_origin.fetches if recording.step_origin else ()
    if not all(-1 <= source < len(recording.sources) and -1 <= line < 2**31 for source, line in fetches):
        raise DamageError("recording.step_origin.fetches is out of range")
    if recording.graph:
        _check_graph(recording.graph)
    parents = recording.nodes.parent
    if (parents >= np.arange(len(parents))).any():
        raise DamageError("a node of its call tree comes before its parent")
    file.check_size(_PATH_BYTES * _sum_of_depths(parents))


def _check_graph(graph: Graph) -> None:
    nodes, places, blocks = graph.nodes, graph.places, graph.blocks
    faults = {
        "places": any(not (-1 <= each.caller < at and 0 <= each.line < 2**24) for at, each in enumerate(places)),
        "blocks": any(not -1 <= each.outer < at for at, each in enumerate(blocks)),
        "nodes": len(nodes) > 2 * MOST_EDGES
        or not all(
            -1 <= each.place < len(places)
            and -1 <= each.block < len(blocks)
            and abs(each.start_s) <= LONGEST_S
            and 0 <= each.duration_s <= LONGEST_S
            for each in nodes
        ),
        "edges": not all(0 <= each.tail < each.head < len(nodes) for each in graph.edges),
    }
    for name, is_faulty in faults.items():
        if is_faulty:
            raise DamageError(f"recording.graph.{name} is out of range")


def _numbers(records: list[Any], place: str) -> Iterator[tuple[str, type, str, Column]]:
    """Each column, and each field of these records that is an index or has a range."""
    owner: type = type(records[0])
    for name, hint in declared(owner).items():
        first = getattr(records[0], name)
        if issubclass(owner, Table) and name not in records[0].columns():
            continue
        if issubclass(owner, Table) or hint in (int, float):
            if target_of(owner, name) or name in _RANGES or name.endswith("_s"):
                is_column = issubclass(owner, Table)
                yield place, owner, name, first if is_column else np.array([getattr(each, name) for each in records])
        elif owner is Recording:
            inner = list(first) if isinstance(first, tuple) else [first]
            if inner and is_dataclass(inner[0]):
                yield from _numbers(inner, f"{place}.{name}")


def _range_of(recording: Recording, owner: type, name: str) -> tuple[float, float]:
    if target := target_of(owner, name):
        return -may_be_absent(owner, name), len(getattr(recording, target)) - 1
    return _RANGES.get(name, (-LONGEST_S, LONGEST_S))


def _sum_of_depths(parents: Column) -> float:
    # Each pass doubles how far up a node points. The place after the last node stands for `NO_PARENT`.
    above, depth = np.append(parents, NO_PARENT), np.append(np.ones(len(parents)), 0)
    while (above != NO_PARENT).any():
        above, depth = above[above], depth + depth[above]
    return float(depth.sum())
