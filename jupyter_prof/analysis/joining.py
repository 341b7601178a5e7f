"""Joins the consecutive parts of one run, as a journal holds them, into one recording."""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from jupyter_prof.analysis.nesting import restacked
from jupyter_prof.model.columns import Ints, Table
from jupyter_prof.model.recording import (
    OUTSIDE,
    Calls,
    Costs,
    Function,
    LineMemory,
    NativeWork,
    Nodes,
    Pauses,
    Recording,
    Sites,
    Source,
    Spans,
    StepMemory,
    StepOrigin,
    Steps,
    StepTags,
)
from jupyter_prof.model.references import target_of

Rows = TypeVar("Rows", bound=Table)
Places = dict[str, Ints]
"""For each field of a part, where its rows are in the joined recording. A last -1 keeps an index of -1 as it is."""

ROUNDING_S = 1e-9
ORIGIN_CHANGED = "Another loop was taken as the steps during the run. What ran before that is outside the steps."

_LISTS = ("sources", "functions", "lanes", "labels", "counters", "step_labels")
_KEYS: dict[type, tuple[str, ...]] = {
    Costs: ("step", "lane", "node"),
    Calls: ("step", "function"),
    NativeWork: ("step", "node"),
    LineMemory: ("step", "source", "line", "on_gpu"),
    StepMemory: ("step", "on_gpu"),
    Steps: ("number",),
}
"""The tables in which rows with the same key are pieces of one."""


def join(parts: Sequence[Recording]) -> Recording:
    """There is at least one part. A part may leave out the text of a source that an earlier part has."""
    index = _Index()
    places = [index.add(part) for part in parts]
    origins = [_moved_origin(part.step_origin, each) for part, each in zip(parts, places, strict=True)]
    first_kept = _first_with_last_steps(parts, origins)
    had_other_steps = any(len(part.steps) for part in parts[:first_kept])
    parts = [*map(_without_steps, parts[:first_kept]), *parts[first_kept:]]

    def pieces(name: str) -> list[Any]:
        return [_moved(getattr(part, name), each) for part, each in zip(parts, places, strict=True)]

    first, last = parts[0], parts[-1]
    special = ("sites", "nodes", "spans", "step_tags")
    names = [name for name, value in vars(last).items() if isinstance(value, Table) and name not in special]
    tables: dict[str, Any] = {name: _added_up(type(getattr(last, name)).concat(pieces(name))) for name in names}
    tables["pauses"] = _mended_pauses(tables["pauses"])
    notes = [note for part in parts for note in part.notes] + [ORIGIN_CHANGED] * had_other_steps
    return replace(
        last,
        **tables,
        **index.tables(),
        start_s=first.start_s,
        wall_s=max(last.start_s + last.wall_s - first.start_s, 0.0),
        overhead_s=sum(part.overhead_s for part in parts),
        cell=int(places[-1]["sources"][last.cell]),
        step_origin=next(filter(None, reversed(origins[first_kept:])), None),
        step_tags=_tags(parts, pieces("step_tags"), tables["steps"]),
        # A part has the spans that ended in it, so its depths leave out those that were still open.
        spans=restacked(Spans.concat(pieces("spans"))),
        entries=tuple(entry for part in parts for entry in part.entries),
        unsynced_devices=tuple(dict.fromkeys(device for part in parts for device in part.unsynced_devices)),
        notes=tuple(dict.fromkeys(notes)),
    )


class _Index:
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


def _moved(table: Rows, places: Places) -> Rows:
    targets = {name: target_of(type(table), name) for name in table.columns()}
    return replace(table, **{name: places[to][getattr(table, name)] for name, to in targets.items() if to})


def _moved_origin(origin: StepOrigin | None, places: Places) -> StepOrigin | None:
    if origin is None:
        return None
    sources = places["sources"].tolist()
    fetches = tuple((sources[source], line) for source, line in origin.fetches)
    return replace(origin, source=sources[origin.source], fetches=fetches)


def _first_with_last_steps(parts: Sequence[Recording], origins: list[StepOrigin | None]) -> int:
    """The first part whose steps are those of the same loop, and in the same count, as the last steps."""
    first, loop, number = 0, None, -1
    for position, (part, origin) in enumerate(zip(parts, origins, strict=True)):
        if len(part.steps):
            own = origin and (origin.description, origin.source, origin.line)
            if number >= 0 and (own != loop or part.steps.number[0] < number):
                first = position
            loop, number = own, int(part.steps.number[-1])
    return first


def _without_steps(part: Recording) -> Recording:
    tables: dict[str, Any] = {
        name: replace(table, step=np.full(len(table), OUTSIDE))  # type: ignore[call-arg]
        for name, table in vars(part).items()
        if isinstance(table, Table) and hasattr(table, "step")
    }
    tables |= {"steps": Steps.from_rows(), "step_tags": StepTags.from_rows(), "step_memory": StepMemory.from_rows()}
    return replace(part, **tables)


def _added_up(table: Rows) -> Rows:
    key = _KEYS.get(type(table))
    if key is None or not len(table):
        return table
    table = table.take(np.lexsort([getattr(table, name) for name in reversed(key)]))
    is_first = np.any([np.diff(getattr(table, name).astype(np.int64), prepend=-2) != 0 for name in key], axis=0)
    starts = np.flatnonzero(is_first)
    if isinstance(table, StepMemory):
        # A piece's peak counts from its own start.
        earlier = np.cumsum(table.growth_bytes) - table.growth_bytes
        table = replace(table, peak_bytes=table.peak_bytes + earlier - earlier[starts][np.cumsum(is_first) - 1])
    rules = {"start_s": np.minimum, "peak_bytes": np.maximum} | dict.fromkeys(key, np.maximum)
    return type(table)(*(rules.get(name, np.add).reduceat(column, starts) for name, column in vars(table).items()))


def _tags(parts: Sequence[Recording], pieces: list[StepTags], steps: Steps) -> StepTags:
    """What is known of a step can come with any of its pieces, and the last to know it holds."""
    if not any(map(len, pieces)):
        return StepTags.from_rows()
    numbers = np.concatenate([part.steps.number for part in parts if len(part.step_tags)])
    rows, columns = np.searchsorted(steps.number, numbers), []
    for column in vars(StepTags.concat(pieces)).values():
        is_float = column.dtype.kind == "f"
        is_known = ~np.isnan(column) if is_float else column != -1
        columns.append(np.full(len(steps), np.nan if is_float else -1, column.dtype))
        columns[-1][rows[is_known]] = column[is_known]
    return StepTags(*columns)


def _mended_pauses(pauses: Pauses) -> Pauses:
    if not len(pauses):
        return pauses
    end_s = pauses.start_s + pauses.duration_s
    starts = np.flatnonzero(np.append(True, pauses.start_s[1:] > end_s[:-1] + ROUNDING_S))
    return Pauses(pauses.start_s[starts], np.maximum.reduceat(end_s, starts) - pauses.start_s[starts])
