"""What boxes and arrows say."""

import re
import unicodedata

from jupyter_prof.analysis.graph.folding import Folding, Item
from jupyter_prof.analysis.units import format_count
from jupyter_prof.analysis.wording import shorten
from jupyter_prof.model.graph import Graph, GraphNode, Shape
from jupyter_prof.views.labels import printable

LONGEST_LABEL, LONGEST_DETAIL, LETTER_WIDTH = 44, 160, 6.7


def label(text: str) -> str:
    """The end of a path says more than its start."""
    return printable(text if len(text) <= LONGEST_LABEL else "…" + text[1 - LONGEST_LABEL :])


def detail(text: str) -> str:
    return printable(shorten(text, LONGEST_DETAIL))


def width_of(text: str) -> int:
    """In pixels, in the drawing's monospace font."""
    return round(LETTER_WIDTH * sum(1 + (unicodedata.east_asian_width(each) in "WF") for each in text))


def tensor_text(shape: Shape, dtype: str) -> str:
    sizes = "×".join("?" if size < 0 else str(size) for size in shape)
    return f"{sizes} {dtype}".strip()


def short_type(dtype: str) -> str:
    """`f32`, `bf16`, `i64`."""
    return re.sub(r"^(b?f|i|u|c)(?:loat|nt|int|omplex)(?=\d)", r"\1", dtype)


def short_name(node: GraphNode) -> str:
    return node.name.removeprefix("aten::").removeprefix("higher_order::")


def extent(graph: Graph) -> str:
    operators = sum(node.kind == "op" for node in graph.nodes)
    step = f" of step {graph.step:,}" if graph.step >= 0 else ""
    return f"{'the first ' * graph.is_cut}{format_count(operators, 'operator')}{step}"


def mention(graph: Graph | None) -> str:
    """For the reports that cannot draw it."""
    return f"`Profile.graph` has {extent(graph)}. It exports to DOT and SVG." if graph else ""


def group_title(folding: Folding, item: Item) -> tuple[str, str]:
    """Its name, and what kind of thing it is."""
    if item.kind == "op":
        return short_name(folding.operators[item.start]), ""
    if item.kind == "backward":
        return "backward", ""
    if item.kind == "block":
        block = folding.graph.blocks[item.block]
        return block.name, block.kind * (block.kind != block.name)
    if item.kind == "run":
        return f"operators {item.start + 1:,}–{item.end:,}", ""
    titles = [group_title(folding, each) for each in item.children]
    kinds = list(dict.fromkeys(kind or name for name, kind in titles))
    name = f"{shorten(', '.join(kinds), LONGEST_LABEL - 8)} ×{item.copies:,}"
    if not (item.last and item.last.kind == item.children[0].kind == "block"):
        return name, ""
    first, last = titles[0][0], group_title(folding, item.last)[0]
    stems = [first[: at + 1] for at, each in enumerate(first) if each == "."]
    shared = max((len(stem) for stem in stems if last.startswith(stem)), default=0)
    return name, first if first == last else f"{first} … {last[shared:]}"
