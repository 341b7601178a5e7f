"""The graph's part of the viewer's payload, which `viewer/graph.js` declares."""

from typing import Any

from jupyter_prof.model.graph import Graph
from jupyter_prof.model.recording import Recording
from jupyter_prof.views.graph.captions import detail, extent
from jupyter_prof.views.graph.sheets import Box, Sheet, draw
from jupyter_prof.views.labels import place_of, printable
from jupyter_prof.views.packing import pack

MOST_LINES_OF_A_BOX = 200


def fit_graph(recording: Recording, most_bytes: int) -> tuple[dict[str, Any], int]:
    """The fields and their packed size. The innermost sheets give way first."""
    graph = recording.graph
    if not (graph and any(node.kind == "op" for node in graph.nodes)):
        return {"reductions": []}, 0
    sheets = draw(graph)
    while True:
        fields = {"graph": _graph(recording, graph, sheets)}
        size = len(pack(fields))
        if size <= most_bytes or len(sheets) == 1:
            break
        sheets = sheets[: max(int(len(sheets) * 0.9 * most_bytes / size), 1)]
    groups = [box for sheet in sheets for box in sheet.boxes if box.kind in ("block", "repeat")]
    closed = sum(not 0 <= box.sheet < len(sheets) for box in groups)
    reductions = [f"{closed:,} inner blocks of the graph do not open. Profile.graph has them."] * bool(closed)
    if left_out := sum(sheet.left_out for sheet in sheets):
        reductions.append(f"{left_out:,} arrows of the graph are not drawn.")
    return {**fields, "reductions": reductions}, size


def _graph(recording: Recording, graph: Graph, sheets: list[Sheet]) -> dict[str, Any]:
    lines: dict[tuple[str, int], int] = {}

    def lines_of(box: Box) -> list[int]:
        """Its own lines, and then those that called them."""
        places, seen = list(box.places), set(box.places)
        for each in places:
            if (caller := graph.places[each].caller) >= 0 and caller not in seen:
                seen.add(caller)
                places.append(caller)
        keys = dict.fromkeys((graph.places[each].file, graph.places[each].line) for each in places)
        return [lines.setdefault(key, len(lines)) for key in list(keys)[:MOST_LINES_OF_A_BOX]]

    drawn = [
        {
            **{name: getattr(sheet, name) for name in ("title", "outer", "copies", "width", "height")},
            "boxes": [
                [box.kind, box.x, box.y, *box.size, box.label, box.caption, box.details, lines_of(box), box.sheet]
                for box in sheet.boxes
            ],
            "arrows": [[each.path, each.is_saved, each.label, each.x, each.y, each.details] for each in sheet.arrows],
        }
        for sheet in sheets
    ]
    sources = {each.file: each for each in recording.sources}
    texts = {(file, line): sources[file].line(line).strip() if file in sources else "" for file, line in lines}
    return {
        "step": graph.step,
        "extent": extent(graph),
        "sheets": drawn,
        "lines": [[printable(key[0]), key[1], printable(place_of(*key)), detail(texts[key])] for key in lines],
    }
