"""Puts the rows of several recordings into one set of tables."""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import fields, replace
from typing import Any, TypeVar

import numpy as np

from jupyter_prof.model.columns import Ints, Table, is_left_out
from jupyter_prof.model.recording import (
    Calls,
    Costs,
    Function,
    LineMemory,
    NativeWork,
    Nodes,
    Recording,
    Sites,
    Source,
    StepMemory,
    StepOrigin,
    Steps,
)
from jupyter_prof.model.references import target_of

Rows = TypeVar("Rows", bound=Table)
Places = dict[str, Ints]
"""For each field of a part, where its rows are in the pooled tables. A last -1 keeps an index of -1 as it is."""

_LISTS = ("sources", "functions", "lanes", "labels", "counters", "step_labels", "processes")
_KEYS: dict[type, tuple[str, ...]] = {
    Costs: ("step", "lane", "node"),
    Calls: ("step", "function"),
    NativeWork: ("step", "node"),
    LineMemory: ("step", "source", "line", "on_gpu"),
    StepMemory: ("step", "on_gpu"),
    Steps: ("number",),
}
"""The tables in which rows with the same key are pieces of one."""


class Index:
    """One row for each source, function, site, node, lane and label, in however many parts it is."""

    def __init__(self) -> None:
        self._numbers: dict[str, dict[Hashable, int]] = {name: {} for name in _LISTS}
        self._rows: dict[str, list[Any]] = {name: [] for name in _LISTS}
        self._sites: dict[tuple[int, int], int] = {}
        self._inexact_sites: set[int] = set()
        self._nodes: dict[tuple[int, int], int] = {}

    def add(self, part: Recording) -> Places:
        places: Places = {}
        for name in _LISTS:
            rows = getattr(part, name)
            if name == "functions":
                sources = places["sources"].tolist()
                rows = [replace(each, source=sources[each.source]) for each in rows]
            places[name] = self._add_rows(name, rows)
        keys = zip(places["functions"][part.sites.function].tolist(), part.sites.line.tolist(), strict=True)
        places["sites"] = _with_absent([self._sites.setdefault(key, len(self._sites)) for key in keys])
        self._inexact_sites.update(places["sites"][:-1][~part.sites.exact].tolist())
        nodes: list[int] = []
        for parent, site in zip(part.nodes.parent.tolist(), places["sites"][part.nodes.site].tolist(), strict=True):
            nodes.append(self._nodes.setdefault((parent if parent < 0 else nodes[parent], site), len(self._nodes)))
        return places | {"nodes": _with_absent(nodes)}

    def _add_rows(self, name: str, rows: Iterable[Any]) -> Ints:
        numbers, known, found = self._numbers[name], self._rows[name], []
        # Rows that one part holds apart, such as two threads of one name, stay apart.
        seen: Counter[Hashable] = Counter()
        for row in rows:
            identity = _identity(row)
            seen[identity] += 1
            found.append(numbers.setdefault((identity, seen[identity]), len(known)))
            if found[-1] == len(known):
                known.append(row)
            elif known[found[-1]] != row:
                known[found[-1]] = _merged(known[found[-1]], row)
        return _with_absent(found)

    def tables(self) -> dict[str, Any]:
        sites = Sites.from_rows((*key, number not in self._inexact_sites) for key, number in self._sites.items())
        lists = {name: tuple(rows) for name, rows in self._rows.items()}
        return {**lists, "sites": sites, "nodes": Nodes.from_rows(self._nodes)}


def _with_absent(numbers: list[int]) -> Ints:
    return np.array([*numbers, -1], np.int64)


def _identity(row: Any) -> Any:
    if isinstance(row, Function):
        return row.source, row.name, row.line, row.has_lines
    return row.file if isinstance(row, Source) else row


def _merged(earlier: Any, later: Any) -> Any:
    if isinstance(earlier, Source):
        return earlier if earlier.text else later
    return replace(
        later,
        has_row=earlier.has_row or later.has_row,
        exact=earlier.exact and later.exact,
        fetches_data=later.fetches_data or earlier.fetches_data,
        compiled_by=later.compiled_by or earlier.compiled_by,
    )


def moved(table: Rows, places: Places) -> Rows:
    targets = {name: target_of(type(table), name) for name in table.columns()}
    return replace(table, **{name: places[to][getattr(table, name)] for name, to in targets.items() if to})


def pooled(tables: Sequence[Rows], places: Sequence[Places], by: str = "") -> Rows:
    """All rows, moved, and in order of the column `by`. It goes column by column, so as to hold few copies at once."""
    kind, columns = type(tables[0]), {}
    order = np.argsort(np.concatenate([getattr(each, by) for each in tables]), kind="stable") if by else slice(None)
    for column in fields(kind):
        pieces = [getattr(each, column.name) for each in tables]
        if "absent" in column.metadata and all(map(is_left_out, pieces)):
            continue
        whole = np.concatenate(pieces)
        if target := target_of(kind, column.name):
            end = 0
            for piece, each in zip(pieces, places, strict=True):
                whole[end : end + len(piece)] = each[target][piece]
                end += len(piece)
        columns[column.name] = whole[order]
    return kind(**columns)


def moved_origin(origin: StepOrigin | None, places: Places) -> StepOrigin | None:
    if origin is None:
        return None
    sources = places["sources"].tolist()
    fetches = tuple((sources[source], line) for source, line in origin.fetches)
    return replace(origin, source=sources[origin.source], fetches=fetches)


def added_up(table: Rows, is_sequence: bool = True) -> Rows:
    """With one row for each key. Without `is_sequence`, the pieces ran side by side."""
    key = _KEYS.get(type(table))
    if key is None or not len(table):
        return table
    table = table.take(np.lexsort([getattr(table, name) for name in reversed(key)]))
    is_first = np.any([np.diff(getattr(table, name).astype(np.int64), prepend=-2) != 0 for name in key], axis=0)
    starts = np.flatnonzero(is_first)
    if is_sequence and isinstance(table, StepMemory):
        # A piece's peak counts from its own start.
        earlier = np.cumsum(table.growth_bytes) - table.growth_bytes
        table = replace(table, peak_bytes=table.peak_bytes + earlier - earlier[starts][np.cumsum(is_first) - 1])
    rules = {"start_s": np.minimum, "peak_bytes": np.maximum, "longest_s": np.fmax} | dict.fromkeys(key, np.maximum)
    if isinstance(table, Steps):
        # Of the pieces of a row, only the last can go on into further steps.
        rules["count"] = np.maximum
    columns = table.columns().items()
    return type(table)(**{name: rules.get(name, np.add).reduceat(column, starts) for name, column in columns})
