"""Gives operators the lines that were running at their times, for a framework that tells only those."""

from dataclasses import replace

import numpy as np

from jupyter_prof.analysis.trailing import nodes_at
from jupyter_prof.model.graph import Graph
from jupyter_prof.model.graph_builder import GraphBuilder
from jupyter_prof.model.recording import Recording
from jupyter_prof.model.trail import Trail


def with_places(graph: Graph, threads: list[int], recording: Recording, trail: Trail) -> Graph:
    """The graph is on the recording's clock. `threads` has the native id for each of its operators."""
    rows = [row for row, each in enumerate(graph.nodes) if each.kind == "op"]
    lanes = np.array([trail.threads.get(each, 0) for each in threads], np.int64)
    running, _ = nodes_at(trail, lanes, np.array([graph.nodes[row].start_s for row in rows]))
    places, known = GraphBuilder(graph.framework), {-1: -1}

    def place_of(node: int) -> int:
        path = []
        while node not in known:
            path.append(node)
            node = int(recording.nodes.parent[node])
        place = known[node]
        for each in reversed(path):
            site = recording.nodes.site[each]
            function = recording.functions[recording.sites.function[site]]
            if function.has_lines:
                place = places.place(recording.sources[function.source].file, int(recording.sites.line[site]), place)
            known[each] = place
        return place

    nodes = list(graph.nodes)
    for row, node in zip(rows, running.tolist(), strict=True):
        nodes[row] = replace(nodes[row], place=place_of(node))
    return replace(graph, nodes=tuple(nodes), places=places.graph().places)
