"""`Profile.graph`: the face of an operator graph that users hold."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING

from jupyter_prof.views.graph.captions import extent
from jupyter_prof.views.graph.svg import picture

if TYPE_CHECKING:
    import pandas as pd

    from jupyter_prof.model.graph import Graph
    from jupyter_prof.model.recording import Source

SHEETS_IN_A_NOTEBOOK = 8


class OperatorGraph:
    """The operators of a cell or of one step, and the tensors between them. A notebook shows it as a drawing."""

    def __init__(self, graph: Graph, sources: tuple[Source, ...]) -> None:
        self._graph, self._sources = graph, sources

    @property
    def step(self) -> int | None:
        """The step that was captured, or `None` if it was no step."""
        return None if self._graph.step < 0 else self._graph.step

    @cached_property
    def nodes(self) -> pd.DataFrame:
        """Columns: `name, kind, role, phase, module, file, line, source, start_s, duration_s, shape, dtype`."""
        from jupyter_prof.analysis.graph.frames import nodes_frame

        return nodes_frame(self._graph, self._sources)

    @cached_property
    def edges(self) -> pd.DataFrame:
        """Columns: `source, target` (rows of `nodes`), `name, shape, dtype`."""
        from jupyter_prof.analysis.graph.frames import edges_frame

        return edges_frame(self._graph)

    def __repr__(self) -> str:
        return f"<Operator graph: {extent(self._graph)}>"

    def _repr_svg_(self) -> str:
        return picture(self._graph, SHEETS_IN_A_NOTEBOOK)
