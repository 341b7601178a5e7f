"""Builds the tables of a recording that both engines fill in the same way."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from jupyter_prof.analysis.nesting import depths, first_fit
from jupyter_prof.backends.shared.statements import Statements
from jupyter_prof.contract.context import Context
from jupyter_prof.contract.engine import Pause
from jupyter_prof.contract.reported import Range
from jupyter_prof.contract.sources import SourceText
from jupyter_prof.model.columns import Bools, Floats, Ints
from jupyter_prof.model.names import is_top_level
from jupyter_prof.model.recording import (
    NO_PARENT,
    Function,
    Lane,
    Nodes,
    Pauses,
    Recording,
    Sites,
    Source,
    SpanLabel,
    Spans,
)


@dataclass(frozen=True)
class Place:
    """A function of the recording, with the way from its compiled lines to the shown ones."""

    function: int
    text: SourceText
    has_lines: bool


class Assembly:
    def __init__(self, context: Context, statements: dict[SourceText, Statements]) -> None:
        """`statements` is a cache, which the parts of one run share."""
        self._context = context
        self.sources: list[Source] = []
        self.functions: list[Function] = []
        self._source_numbers: dict[str, int] = {}
        self._function_numbers: dict[tuple[int, str, int, bool], int] = {}
        self._statements = statements
        self._site_numbers: dict[tuple[int, int], int] = {}
        self._inexact_sites: set[int] = set()
        self._node_numbers: dict[tuple[int, int], int] = {}
        self.parents: list[int] = []
        self.node_sites: list[int] = []
        self.cell = self.source(context.target.source)

    def source(self, text: SourceText) -> int:
        number = self._source_numbers.setdefault(text.label, len(self.sources))
        if number == len(self.sources):
            self.sources.append(Source(text.label, text.shown))
        elif text.shown and not self.sources[number].text:
            self.sources[number] = Source(text.label, text.shown)
        return number

    def statements(self, text: SourceText) -> Statements:
        if text not in self._statements:
            self._statements[text] = Statements(text)
        return self._statements[text]

    def place(self, file: str, name: str, line: int, *, has_lines: bool, has_row: bool, is_library: bool) -> Place:
        """Equal code that was compiled twice is one function, and so are a cell's top-level statements."""
        text = (
            SourceText(file, "", "")
            if is_library and not has_lines
            else self._context.target.find_source(file, name, line)
        )
        # The statement of `%time` has no source of its own. Its time belongs to the line that holds the magic.
        has_lines &= bool(text.shown) or not (file.startswith("<timed ") and name.startswith("<"))
        name, line = ("<module>", 1) if is_top_level(name) else (name, text.shown_line(line))
        key = self.source(text), name, line, has_lines
        number = self._function_numbers.setdefault(key, len(self.functions))
        if number == len(self.functions):
            self.functions.append(Function(name, key[0], line, has_lines, has_row))
        elif has_row:
            self.functions[number] = replace(self.functions[number], has_row=True)
        return Place(number, text, has_lines)

    def mark_function_inexact(self, place: Place) -> None:
        self.functions[place.function] = replace(self.functions[place.function], exact=False)

    def mark_function_as_fetching(self, place: Place) -> None:
        self.functions[place.function] = replace(self.functions[place.function], fetches_data=True)

    def site(self, place: Place, compiled_line: int) -> int:
        line = place.text.shown_line(compiled_line) if place.has_lines else self.functions[place.function].line
        return self._site_numbers.setdefault((place.function, line), len(self._site_numbers))

    def mark_site_inexact(self, site: int) -> None:
        self._inexact_sites.add(site)

    def is_exact(self, site: int) -> bool:
        return site not in self._inexact_sites

    def node(self, parent: int, site: int) -> int:
        number = self._node_numbers.get((parent, site))
        if number is None:
            if self._repeats_a_caller(parent):
                number = self.node(self.parents[parent], site)
            else:
                number = len(self.parents)
                self.parents.append(parent)
                self.node_sites.append(site)
            self._node_numbers[parent, site] = number
        return number

    def _repeats_a_caller(self, node: int) -> bool:
        above = NO_PARENT if node == NO_PARENT else self.parents[node]
        while above != NO_PARENT and self.node_sites[above] != self.node_sites[node]:
            above = self.parents[above]
        return above != NO_PARENT

    def sites(self) -> Sites:
        return Sites.from_rows((*key, self.is_exact(number)) for key, number in self._site_numbers.items())

    def nodes(self) -> Nodes:
        return Nodes(np.array(self.parents, np.int64), np.array(self.node_sites, np.int64))

    def recording(self, engine: str, start_s: float, end_s: float, timeline: "Timeline", **tables: Any) -> Recording:
        spans = timeline.finish(end_s)
        return Recording(
            engine,
            end_s - start_s,
            start_s,
            cell=self.cell,
            sources=tuple(self.sources),
            functions=tuple(self.functions),
            lanes=tuple(timeline.lanes),
            labels=timeline.labels,
            sites=self.sites(),
            nodes=self.nodes(),
            spans=spans,
            **tables,
        )


class Timeline:
    """Lanes and spans. Until `finish`, a lane below zero is a task: tasks that do not overlap come to share a lane."""

    def __init__(self, owner: int, owner_name: str) -> None:
        self.lanes = [Lane(owner_name)]
        self.threads = {owner: 0}
        """The lane of each native id."""
        self._names = {owner_name}
        self._labels: dict[SpanLabel, int] = {}
        self._parts: list[tuple[Ints, Ints, Floats, Floats]] = []

    def lane(self, thread: int, name: str | None = None) -> int:
        number = self.threads.setdefault(thread, len(self.lanes))
        if number == len(self.lanes):
            name = name or f"Thread {thread}"
            self.lanes.append(Lane(f"{name} ({thread})" if name in self._names else name))
            self._names.add(self.lanes[-1].name)
        return number

    def label(self, name: str, kind: str, color: str = "", category: str = "") -> int:
        return self._labels.setdefault(SpanLabel(name, kind, color, category), len(self._labels))

    @property
    def labels(self) -> tuple[SpanLabel, ...]:
        return tuple(self._labels)

    def add(self, label: Ints, lane: Ints, start_s: Floats, end_s: Floats) -> None:
        self._parts.append((label, lane, start_s, end_s))

    def add_ranges(self, ranges: list[Range], origin: float) -> None:
        """`origin` is the run's start on `time.monotonic`."""
        self.add(
            np.array([self.label(each.name, "range", each.color, each.category) for each in ranges], np.int64),
            np.array([-each.task or self.lane(each.thread, each.thread_name) for each in ranges], np.int64),
            np.array([each.start for each in ranges], np.float64) - origin,
            np.array([each.end for each in ranges], np.float64) - origin,
        )

    def finish(self, wall_s: float) -> Spans:
        label, lane, start, end = (np.concatenate(column) for column in zip(*self._parts, strict=True))
        self._parts.clear()
        order = np.lexsort((-end, start))
        label, lane, start, end = label[order], lane[order], start[order], end[order]
        start, end = start.clip(0, wall_s, out=start), end.clip(0, wall_s, out=end)
        self._pack_tasks(lane, start, end)
        depth = _depths_by_lane(lane, start, end) if lane.any() else depths(start, end)
        return Spans(label, lane, depth, start, np.subtract(end, start, out=end))

    def _pack_tasks(self, lane: Ints, start: Floats, end: Floats) -> None:
        rows = np.flatnonzero(lane < 0)
        _, first_rows, tasks = np.unique(lane[rows], return_index=True, return_inverse=True)
        ends = np.zeros(len(first_rows))
        np.maximum.at(ends, tasks, end[rows])
        order = np.argsort(first_rows)
        slots = np.zeros(len(order), np.int64)
        slots[order] = first_fit(start[rows][first_rows][order], ends[order])
        lane[rows] = len(self.lanes) + slots[tasks]
        self.lanes += [Lane(f"Tasks {slot + 1}", "task") for slot in range(int(slots.max(initial=-1)) + 1)]


def _depths_by_lane(lane: Ints, start: Floats, end: Floats) -> Ints:
    depth, by_lane = np.zeros(len(lane), np.int64), np.argsort(lane, kind="stable")
    for rows in np.split(by_lane, np.flatnonzero(np.diff(lane[by_lane])) + 1):
        depth[rows] = depths(start[rows], end[rows])
    return depth


def pauses_and_gaps(time_s: Floats, reasons: Ints, end_s: float) -> tuple[Pauses, Pauses]:
    """From each change in the reasons for a pause: all pauses, and those that are off the clock."""

    def stretches(is_on: Bools) -> Pauses:
        edges_s = np.append(time_s, end_s)[np.flatnonzero(np.diff(is_on, prepend=False, append=False))].clip(0, end_s)
        return Pauses(edges_s[::2], edges_s[1::2] - edges_s[::2]).take(edges_s[1::2] > edges_s[::2])

    return stretches(reasons != 0), stretches(reasons & Pause.OFF_CLOCK != 0)
