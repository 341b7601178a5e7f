"""Cuts a graph into sheets of a readable size. A box that stands for many operators opens on a sheet of its own."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from jupyter_prof.analysis.graph.folding import Folding, Item
from jupyter_prof.analysis.graph.parts import edges_into
from jupyter_prof.analysis.units import format_count, format_seconds
from jupyter_prof.model.graph import Graph, GraphEdge
from jupyter_prof.views.graph.captions import detail, group_title, label, short_name, short_type, tensor_text, width_of
from jupyter_prof.views.graph.layout import lay_out

USUAL_BOXES, SMALL_GRAPH = 20, 14
MOST_SHEETS, MOST_SOURCES, MOST_LISTED, MOST_ARROWS = 200, 3, 6, 300
PADDING = 8
Kind = Literal["op", "block", "repeat", "input", "parameter", "outside"]
HEIGHTS: dict[Kind, int] = {"op": 22, "block": 36, "repeat": 36, "input": 18, "parameter": 18, "outside": 18}


@dataclass(eq=False)
class Box:
    kind: Kind
    label: str
    caption: str = ""
    """Beside the label or, in a box that opens, under it."""
    details: list[str] = field(default_factory=list)
    places: list[int] = field(default_factory=list)
    """Of its operators, the costliest first."""
    sheet: int = -1
    x: int = 0
    y: int = 0

    @property
    def size(self) -> tuple[int, int]:
        widths, height = (width_of(self.label), width_of(self.caption)), HEIGHTS[self.kind]
        is_stacked = self.kind in ("block", "repeat")
        return (max(widths) if is_stacked else sum(widths) + PADDING * bool(self.caption)) + 2 * PADDING, height


@dataclass(eq=False)
class Arrow:
    tail: Box
    head: Box
    edges: list[GraphEdge]
    is_saved: bool
    """It carries what the forward pass kept for the backward pass."""
    path: str = ""
    label: str = ""
    x: int = 0
    y: int = 0

    @property
    def details(self) -> list[str]:
        return _listed([f"{each.name}: {tensor_text(each.shape, each.dtype)}" for each in self.edges])


@dataclass(eq=False)
class Sheet:
    title: str
    outer: int
    copies: int
    """Shapes and names are those of the first copy. Times are of all."""
    boxes: list[Box] = field(default_factory=list)
    arrows: list[Arrow] = field(default_factory=list)
    width: int = 0
    height: int = 0
    left_out: int = 0
    """Arrows."""


def _listed(texts: list[str]) -> list[str]:
    texts = list(dict.fromkeys(texts))
    rest = len(texts) - MOST_LISTED
    return [*map(detail, texts[:MOST_LISTED]), *[f"and {rest:,} more"] * (rest > 0)]


def draw(graph: Graph, most: int = MOST_SHEETS) -> list[Sheet]:
    """The first shows the whole graph. Outer sheets come before inner ones, and the deepest may be left out."""
    drawer = _Drawer(graph)
    queue = [(drawer.folding.root, [0], Sheet("Graph", -1, 1))]
    for index, (item, shifts, sheet) in enumerate(queue):
        for inner, box in drawer.fill(sheet, item, shifts):
            if inner.kind != "op" and len(queue) < most:
                box.sheet = len(queue)
                while inner.kind != "repeat" and len(inner.children) == 1 and inner.children[0].kind != "op":
                    inner = inner.children[0]
                copies = [shift + copy * inner.period for shift in shifts for copy in range(inner.copies)]
                queue.append((inner, copies, Sheet(box.label, index, len(copies))))
    return [sheet for _, _, sheet in queue]


def _folds_most(group: Item, within: Item) -> bool:
    """Whether it has layers in it that make up much of the sheet."""
    return any(
        4 * (each.end - each.start) > within.period if each.kind == "repeat" else _folds_most(each, within)
        for each in group.children
    )


class _Drawer:
    def __init__(self, graph: Graph) -> None:
        self._graph, self.folding = graph, Folding(graph)
        self._into = edges_into(graph)
        self._out_of: list[list[GraphEdge]] = [[] for _ in graph.nodes]
        for edge in graph.edges:
            self._out_of[edge.tail].append(edge)
        self._prefix = ""
        """What the names on the sheet in hand have in common."""
        self._time_s = np.array([each.duration_s for each in self.folding.operators], np.float64)

    def _shown(self, item: Item) -> list[Item]:
        """Containers give way to what is in them while there is room, and then the layers, all or none."""
        items = list(item.children)
        while groups := [each for each in items if each.kind in ("block", "backward", "run")]:
            room = USUAL_BOXES - len(items)
            forward = [each for each in groups if not self._is_closed_at_first(each, item)]
            layers = [each for each in forward if all(inner.kind == "op" for inner in each.children)]
            containers = [
                each
                for each in forward
                if each not in layers
                # The model opens even where a trainer's own operators have taken the room.
                and len(each.children) - 1
                <= room + 2 * USUAL_BOXES * (each.kind == "block" and _folds_most(each, item))
            ]
            if len(items) == 1 or sum(each.period - 1 for each in groups) + len(items) <= SMALL_GRAPH:
                opened = groups
            elif containers:
                opened = [min(containers, key=lambda each: len(each.children))]
            elif layers and sum(each.period - 1 for each in layers) <= room:
                opened = layers
            elif not (opened := [each for each in layers if each.period == 1]):
                break
            items = [inner for each in items for inner in (each.children if each in opened else [each])]
        return items

    def _is_closed_at_first(self, group: Item, within: Item) -> bool:
        """Another phase would double the drawing, and a layer with many sources would widen it."""
        operators, nodes = self.folding.operators, self._graph.nodes
        if group.kind == "backward" or operators[group.start].phase != operators[within.start].phase:
            return True
        if any(each.kind != "op" for each in group.children):
            return False
        edges = (edge for node in self.folding.positions[group.start : group.end] for edge in self._into[node])
        return len({edge.tail for edge in edges if nodes[edge.tail].role in ("parameter", "buffer")}) > MOST_SOURCES

    def _box(self, item: Item, shifts: list[int]) -> Box:
        graph, operators = self._graph, self.folding.operators
        every = np.add.outer(shifts, np.arange(item.start, item.end)).ravel()
        by_place: dict[int, float] = defaultdict(float)
        for at in every.tolist():
            by_place[operators[at].place] += operators[at].duration_s
        places = sorted(by_place.keys() - {-1}, key=lambda place: (-by_place[place], place))
        time_s = float(self._time_s[every].sum())
        spent = format_seconds(time_s) if time_s else ""
        name, kind = group_title(self.folding, item)
        if item.kind == "op":
            node = operators[item.start]
            block = graph.blocks[node.block] if node.block >= 0 else None
            within = (
                f"{'Backward of' if node.phase == 'backward' else 'In'} {block.name} ({block.kind})" if block else ""
            )
            details = [node.name, within, node.dtype and f"Result: {tensor_text(node.shape, node.dtype)}"]
            return Box("op", label(name), spent, [detail(each) for each in details if each], places)
        is_backward = item.kind != "backward" and {operators[at].phase for at in (item.start, item.end - 1)} == {
            "backward"
        }
        count = format_count(item.end - item.start, "op")
        caption = " · ".join(filter(None, ["backward" * is_backward, label(kind), count, spent]))
        return Box(
            "repeat" if item.kind == "repeat" else "block",
            label(name.removeprefix(self._prefix)),
            caption,
            [detail(name)],
            places,
        )

    def fill(self, sheet: Sheet, item: Item, shifts: list[int]) -> list[tuple[Item, Box]]:
        nodes, positions = self._graph.nodes, self.folding.positions
        first = item.children[0] if item.kind == "repeat" and len(item.children) == 1 else item
        self._prefix = f"{self._graph.blocks[first.block].name}." if first.kind == "block" else ""
        shown = [(each, self._box(each, shifts)) for each in self._shown(item)]
        box_of = {node: box for each, box in shown for node in positions[each.start : each.end]}
        ends: dict[int, Box] = {}
        links: dict[tuple[Box, Box], list[GraphEdge]] = {}
        for each, box in shown:
            incoming = [edge for node in positions[each.start : each.end] for edge in self._into[node]]
            for edge in incoming:
                if box_of.get(edge.tail, box) is not box:
                    links.setdefault((box_of[edge.tail], box), []).append(edge)
            foreign = [edge for edge in incoming if edge.tail not in box_of and self._is_worth_showing(edge, box)]
            for tail, edges in self._tails(foreign, ends):
                links.setdefault((tail, box), []).extend(edges)
        leaving = Box("outside", "onward")
        for node, box in box_of.items():
            for edge in self._out_of[node]:
                if edge.head not in box_of and nodes[edge.head].phase == nodes[node].phase:
                    links.setdefault((box, leaving), []).append(edge)

        sheet.left_out = max(len(links) - MOST_ARROWS, 0)
        for (tail, head), edges in list(links.items())[:MOST_ARROWS]:
            is_saved = all(nodes[each.tail].kind == "op" and not nodes[each.tail].phase for each in edges)
            is_saved &= tail.kind != "outside" and all(nodes[each.head].phase == "backward" for each in edges)
            sheet.arrows.append(Arrow(tail, head, edges, is_saved))
        own = [box for _, box in shown]
        leading_on = {each.tail for each in sheet.arrows if not each.is_saved}
        for arrow in sheet.arrows:
            arrow.is_saved &= arrow.tail in leading_on
        tails = dict.fromkeys(each.tail for each in sheet.arrows if each.tail not in own)
        sheet.boxes = [*tails, *own, *[leaving] * any(each.head is leaving for each in sheet.arrows)]
        _place(sheet)
        return shown

    def _is_worth_showing(self, edge: GraphEdge, head: Box) -> bool:
        """A closed box keeps its parameters and its saved tensors to itself."""
        tail, phase = self._graph.nodes[edge.tail], self._graph.nodes[edge.head].phase
        return head.kind == "op" or (tail.phase == phase and tail.role in ("", "input"))

    def _tails(self, edges: list[GraphEdge], ends: dict[int, Box]) -> list[tuple[Box, list[GraphEdge]]]:
        """The boxes for what comes from sources or from beyond the sheet. A parameter stands beside each use."""
        nodes = self._graph.nodes
        by_tail: dict[int, list[GraphEdge]] = {}
        for edge in edges:
            by_tail.setdefault(edge.tail, []).append(edge)
        if len(by_tail) > 2 * MOST_SOURCES:
            are_parameters = all(nodes[each].role == "parameter" for each in by_tail)
            name = format_count(len(by_tail), "parameter" if are_parameters else "tensor")
            details = _listed([each.name for each in edges])
            return [(Box("parameter" if are_parameters else "outside", name, details=details), edges)]
        found = []
        for tail, own in by_tail.items():
            node = nodes[tail]
            kind: Kind = "outside" if node.kind == "op" else "input" if node.role == "input" else "parameter"
            origin = f"From {short_name(node)}, beyond this block" if node.kind == "op" else node.role.capitalize()
            name = own[0].name if node.kind == "op" else node.name
            box = Box(kind, label(name.removeprefix(self._prefix)), details=[detail(name), detail(origin)])
            is_shared = kind != "parameter" and node.phase == nodes[own[0].head].phase
            found.append((ends.setdefault(tail, box) if is_shared else box, own))
        return found


def _place(sheet: Sheet) -> None:
    numbers = {box: number for number, box in enumerate(sheet.boxes)}
    labels: dict[Box, Arrow] = {}
    for arrow in sorted(sheet.arrows, key=lambda each: each.is_saved):
        if labels.setdefault(arrow.tail, arrow) is arrow:
            texts = {tensor_text(each.shape, short_type(each.dtype)) for each in arrow.edges}
            arrow.label = label(texts.pop()) if len(texts) == 1 else f"{len({e.name for e in arrow.edges})} tensors"
    # An arrow's label hangs to the right of its start, and must not reach the next arrow.
    sizes = [
        (max(box.size[0], width_of(labels[box].label) * 5 // 6 if box in labels else 0), box.size[1])
        for box in sheet.boxes
    ]
    ends = [(numbers[each.tail], numbers[each.head]) for each in sheet.arrows]
    layout = lay_out(sizes, ends, {index for index, each in enumerate(sheet.arrows) if each.is_saved})
    for box, (x, y), size in zip(sheet.boxes, layout.corners, sizes, strict=True):
        box.x, box.y = x + (size[0] - box.size[0]) // 2, y
    for arrow, path, (x, y) in zip(sheet.arrows, layout.paths, layout.starts, strict=True):
        arrow.path, arrow.x, arrow.y = path, x + 4, y + 10
    sheet.width = max([layout.width, *(each.x + width_of(each.label) for each in sheet.arrows)])
    sheet.height = layout.height
