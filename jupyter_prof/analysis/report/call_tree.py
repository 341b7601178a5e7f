"""The call tree as a report draws it: the costliest nodes, with the others folded into their parents."""

import numpy as np

from jupyter_prof.analysis.totals import Totals, sum_by
from jupyter_prof.model.columns import Floats, Ints
from jupyter_prof.model.recording import NO_PARENT

MOST_SAMPLED_NODES = 800


class CallTree:
    def __init__(self, totals: Totals, most_nodes: int) -> None:
        recording = totals.recording
        nodes, costs, samples = recording.nodes, recording.costs, recording.samples
        has_costs = _with_descendants(nodes.parent, sum_by(costs.node, costs.hits + costs.time_s, len(nodes))) > 0
        time_s = _with_descendants(nodes.parent, sum_by(costs.node, costs.time_s, len(nodes)))
        weight_s = _with_descendants(nodes.parent, sum_by(samples.node, samples.weight_s, len(nodes)))
        measured = _greatest(time_s, np.flatnonzero(has_costs), most_nodes)
        sampled = _greatest(weight_s, np.flatnonzero(~has_costs & (weight_s > 0)), min(most_nodes, MOST_SAMPLED_NODES))
        kept, place = _fold(nodes.parent.tolist(), {*measured.tolist(), *sampled.tolist()}, has_costs.tolist())

        self.place = place
        """For each node of the recording, where its costs go in this tree, or -1."""
        self.is_kept = np.isin(np.arange(len(nodes)), kept)
        self.parent = np.append(place, NO_PARENT)[nodes.parent[kept]]
        self.function = recording.sites.function[nodes.site[kept]]
        self.row = np.where(has_costs[kept], totals.site_rows[nodes.site[kept]], -1)
        """In `Totals.lines`, or -1."""
        self.is_sampled = ~has_costs[kept]
        """Whether only samples know the node. Its time is part of its nearest measured ancestor's own."""
        self.folded = int(has_costs.sum()) - len(measured)

    def __len__(self) -> int:
        return len(self.parent)


def _with_descendants(parents: Ints, own: Floats) -> Floats:
    sums = own.tolist()
    for node, parent in reversed(list(enumerate(parents.tolist()))):
        if parent != NO_PARENT:
            sums[parent] += sums[node]
    return np.array(sums, np.float64)


def _greatest(values: Floats, among: Ints, most: int) -> Ints:
    """Ties go to the earlier node, so a parent is never left out for its child."""
    return among[np.argsort(-values[among], kind="stable")[:most]]


def _fold(parents: list[int], wanted: set[int], has_costs: list[bool]) -> tuple[Ints, Ints]:
    kept: list[int] = []
    place: list[int] = []
    for node, parent in enumerate(parents):
        above = NO_PARENT if parent == NO_PARENT else place[parent]
        is_attached = has_costs[node] if parent == NO_PARENT else above >= 0 and kept[above] == parent
        if is_attached and node in wanted:
            place.append(len(kept))
            kept.append(node)
        else:
            place.append(above)
    return np.array(kept, np.int64), np.array(place, np.int64)
