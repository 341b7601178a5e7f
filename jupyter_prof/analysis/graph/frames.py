"""The public DataFrames of an operator graph."""

from typing import Any

import numpy as np
import pandas as pd

from jupyter_prof.model.graph import Graph, Place
from jupyter_prof.model.recording import Source


def _column(values: list[Any], dtype: type = object) -> "pd.Series[Any]":
    return pd.Series(values, dtype=dtype)


def nodes_frame(graph: Graph, sources: tuple[Source, ...]) -> pd.DataFrame:
    nodes, by_file = graph.nodes, {each.file: each for each in sources}
    places = [graph.places[each.place] if each.place >= 0 else Place("", 0) for each in nodes]
    texts = [by_file[each.file].line(each.line).strip() if each.file in by_file else "" for each in places]
    return pd.DataFrame(
        {
            **{name: _column([getattr(each, name) for each in nodes]) for name in ("name", "kind", "role", "phase")},
            "module": _column([graph.blocks[each.block].name if each.block >= 0 else "" for each in nodes]),
            "file": _column([each.file for each in places]),
            "line": _column([each.line for each in places], np.int64),
            "source": _column(texts),
            "start_s": _column([each.start_s if each.kind == "op" else np.nan for each in nodes], np.float64),
            "duration_s": _column([each.duration_s for each in nodes], np.float64),
            **{name: _column([getattr(each, name) for each in nodes]) for name in ("shape", "dtype")},
        }
    )


def edges_frame(graph: Graph) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "source": _column([each.tail for each in graph.edges], np.int64),
            "target": _column([each.head for each in graph.edges], np.int64),
            **{name: _column([getattr(each, name) for each in graph.edges]) for name in ("name", "shape", "dtype")},
        }
    )
