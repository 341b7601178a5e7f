"""Builds the tables of a recording that both engines fill in the same way."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from jupyter_prof.backends.shared.statements import Statements
from jupyter_prof.backends.shared.timeline import Timeline
from jupyter_prof.contract.context import Context
from jupyter_prof.contract.sources import SourceText
from jupyter_prof.model.names import is_top_level
from jupyter_prof.model.recording import NO_PARENT, Function, Nodes, Recording, Sites, Source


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

    def recording(self, engine: str, start_s: float, end_s: float, timeline: Timeline, **tables: Any) -> Recording:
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
