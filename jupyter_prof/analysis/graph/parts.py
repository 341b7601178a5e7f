"""Parts of an operator graph, and graphs made of parts."""

from collections.abc import Sequence
from dataclasses import replace

from jupyter_prof.model.graph import Graph, GraphEdge
from jupyter_prof.model.graph_builder import GraphBuilder


def operators_between(graph: Graph, start_s: float, end_s: float) -> Graph:
    """What they read from earlier operators comes from sources instead."""
    builder = GraphBuilder(graph.framework)
    operators = [index for index, node in enumerate(graph.nodes) if node.kind == "op"]
    _copy(graph, [index for index in operators if start_s <= graph.nodes[index].start_s < end_s], builder)
    return replace(builder.graph(), is_cut=graph.is_cut and graph.nodes[operators[-1]].start_s < end_s)


def joined(graphs: Sequence[Graph]) -> Graph:
    builder = GraphBuilder(graphs[0].framework)
    for graph in graphs:
        _copy(graph, [index for index, node in enumerate(graph.nodes) if node.kind == "op"], builder)
    return replace(builder.graph(), is_cut=builder.is_cut or any(each.is_cut for each in graphs))


def edges_into(graph: Graph) -> list[list[GraphEdge]]:
    """For each node."""
    edges: list[list[GraphEdge]] = [[] for _ in graph.nodes]
    for edge in graph.edges:
        edges[edge.head].append(edge)
    return edges


def _copy(graph: Graph, operators: list[int], builder: GraphBuilder) -> None:
    places, blocks = {-1: -1}, {-1: -1}
    for index, place in enumerate(graph.places):
        places[index] = builder.place(place.file, place.line, places[place.caller])

    def block_of(index: int) -> int:
        missing = []
        while index not in blocks:
            missing.append(index)
            index = graph.blocks[index].outer
        for index in reversed(missing):
            block = graph.blocks[index]
            blocks[index] = builder.block(block.name, block.kind, blocks[block.outer])
        return blocks[index]

    moved: dict[int, int] = {}
    sources: dict[tuple[int, str], int] = {}
    into, roles = edges_into(graph), {node.name: node.role for node in graph.nodes if node.role}
    for index in operators:
        if not builder.has_room():
            return
        for edge in into[index]:
            if edge.tail not in moved and (edge.tail, edge.name) not in sources:
                # A parameter that an earlier step has updated still has its name.
                origin = graph.nodes[edge.tail]
                name = origin.name if origin.kind == "source" else edge.name
                role = origin.role or roles.get(name, "input")
                sources[edge.tail, edge.name] = builder.source(name, edge.shape, edge.dtype, role)
        node = graph.nodes[index]
        moved[index] = builder.op(
            node.name,
            node.start_s,
            node.duration_s,
            operator=node.operator,
            phase=node.phase,
            place=places[node.place],
            block=block_of(node.block),
            shape=node.shape,
            dtype=node.dtype,
        )
        for edge in into[index]:
            tail = moved[edge.tail] if edge.tail in moved else sources[edge.tail, edge.name]
            builder.edge(tail, moved[index], edge.name, edge.shape, edge.dtype)
