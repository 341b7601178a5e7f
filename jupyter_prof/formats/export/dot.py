"""Graphviz's DOT: the operator graph, with nothing folded. A node's id is `n` and its row in `graph.nodes`."""

from collections.abc import Iterator

from jupyter_prof.analysis.totals import Totals
from jupyter_prof.analysis.units import format_seconds
from jupyter_prof.analysis.wording import shorten
from jupyter_prof.formats.export import NO_GRAPH, NothingToExportError
from jupyter_prof.model.graph import Graph, GraphNode
from jupyter_prof.model.names import base_name

LONGEST_LINE = 300
FILLS = {"": "#e3eef7", "input": "#c9eddf", "parameter": "#fbebc4", "buffer": "#fbebc4"}
# In a label a backslash begins an escape such as `\N`, and `&` an entity.
_ESCAPES = str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;"})


def _label(*lines: str) -> str:
    spelled = (
        "".join(each if each.isprintable() else ascii(each)[1:-1] for each in shorten(line, LONGEST_LINE))
        for line in lines
        if line
    )
    return '"' + "\\n".join(line.translate(_ESCAPES) for line in spelled) + '"'


def _node(graph: Graph, node: GraphNode) -> str:
    if node.kind == "source":
        return f'label={_label(node.name)}, shape=ellipse, fillcolor="{FILLS.get(node.role, "white")}"'
    block = graph.blocks[node.block].name if node.block >= 0 else ""
    within = f"{node.phase} {block}".strip() if node.phase != block else block
    place = graph.places[node.place] if node.place >= 0 else None
    line = f"{base_name(place.file)}:{place.line}" if place else ""
    return f"label={_label(node.name, within, line, format_seconds(node.duration_s) if node.duration_s else '')}"


def encode(totals: Totals) -> Iterator[bytes]:
    if not (graph := totals.recording.graph):
        raise NothingToExportError(NO_GRAPH)
    lines = [
        "digraph operators {",
        f'  node [shape=box, style="rounded,filled", fillcolor="{FILLS[""]}", fontname=Helvetica, fontsize=11];',
        "  edge [fontname=Helvetica, fontsize=9];",
        *(f"  n{index} [{_node(graph, node)}];" for index, node in enumerate(graph.nodes)),
        *(
            f"  n{edge.tail} -> n{edge.head} [label={_label(edge.name, f'{list(edge.shape)} {edge.dtype}')}];"
            for edge in graph.edges
        ),
        "}\n",
    ]
    yield "\n".join(lines).encode()
