"""The call tree of nested spans, with what each of its nodes cost in each step and lane."""

from dataclasses import dataclass

import numpy as np

from jupyter_prof.analysis.keys import grouped
from jupyter_prof.analysis.nesting import levels
from jupyter_prof.analysis.totals import expand, sum_by
from jupyter_prof.formats.importers.labels import Numbering
from jupyter_prof.model.columns import Bools, Floats, Ints, Table
from jupyter_prof.model.recording import NO_PARENT, OUTSIDE, Calls, Costs, Nodes

ROUNDING_NS = 1e-3


@dataclass(frozen=True, eq=False)
class Nested(Table):
    function: Ints
    lane: Ints
    parent: Ints
    start_ns: Ints
    duration_ns: Floats
    is_call: Bools
    is_whole: Bools
    """Whether all of it counts in the step in which it starts."""


@dataclass(frozen=True, eq=False)
class StepBounds(Table):
    """In order, and apart."""

    number: Ints
    start_ns: Ints
    end_ns: Ints


def groups_of(keys: Ints) -> list[Ints]:
    """The rows of each key from 0 to the largest, in their order."""
    counts = np.bincount(keys)
    # NumPy sorts 16 bits by radix.
    order = np.argsort(keys.astype(np.uint16) if len(counts) <= 1 << 16 else keys, kind="stable")
    return np.split(order, np.cumsum(counts)[:-1]) if len(keys) else []


def charge(spans: Nested, steps: StepBounds) -> tuple[Nodes, Costs, Calls, Ints]:
    """With each span's node. A function has one site, of the same number. A call counts in the step of its start."""
    tree = _Tree()
    edge = tree.add(spans)
    node, caller = np.array(tree.edge_nodes, np.int64), np.array(tree.edge_callers, np.int64)
    nodes, span_node = Nodes.from_rows(tree.nodes), node[edge]
    step_numbers = np.append(OUTSIDE, steps.number)
    lanes, width = int(spans.lane.max(initial=0)) + 1, max(len(node), 1)

    step, cut_rows, cut_step, duration_ns = _cut_at_steps(spans, steps)
    keys = spans.lane * width + edge
    keys, group = grouped(np.append(step * (lanes * width) + keys, cut_step * (lanes * width) + keys[cut_rows]))
    total_ns, hits = (
        sum_by(group, duration_ns, len(keys)),
        np.bincount(group[: len(spans)][spans.is_call], minlength=len(keys)),
    )

    # A span's time is added to its node and taken from its caller's, which leaves each with its own.
    where, edge = np.divmod(keys, width)
    is_called = caller[edge] != NO_PARENT
    keys, group = grouped(np.append(where * width + node[edge], (where * width + caller[edge])[is_called]))
    own_ns = sum_by(group, np.append(total_ns, -total_ns[is_called]), len(keys))
    own_ns[own_ns < ROUNDING_NS] = 0
    hits = sum_by(group[: len(hits)], hits, len(keys)).astype(np.int64)
    where, node = np.divmod(keys, width)
    step, lane = np.divmod(where, lanes)
    costs = Costs(step_numbers[step], lane, node, hits, own_ns / 1e9, np.zeros(len(keys)))

    width = int(spans.function.max(initial=0)) + 1
    keys, group = grouped(step * width + nodes.site[node])
    calls = Calls(step_numbers[keys // width], keys % width, sum_by(group, hits, len(keys)).astype(np.int64))
    return nodes, costs.take((hits > 0) | (own_ns > 0)), calls.take(calls.count > 0), span_node


def _cut_at_steps(spans: Nested, steps: StepBounds) -> tuple[Ints, Ints, Ints, Floats]:
    """The step of each span, the spans and steps of further pieces, and all their durations. Step 0 is outside."""
    bounds = np.column_stack([steps.start_ns, steps.end_ns]).ravel()
    next_bound = np.append(bounds, np.iinfo(np.int64).max)
    step_of_zone = np.zeros(len(bounds) + 1, np.int64)
    step_of_zone[1::2] = np.arange(len(steps)) + 1
    zone = np.searchsorted(bounds, spans.start_ns, "right")
    crossing = np.flatnonzero((spans.duration_ns > next_bound[zone] - spans.start_ns) & ~spans.is_whole)
    start_ns = spans.start_ns[crossing]
    end_ns = start_ns + spans.duration_ns[crossing]
    owner, offset = expand(np.maximum(np.searchsorted(bounds, end_ns, "left") - zone[crossing], 0))
    later = zone[crossing][owner] + offset + 1
    duration_ns = np.append(spans.duration_ns, np.minimum(end_ns[owner], next_bound[later]) - bounds[later - 1])
    duration_ns[crossing] = next_bound[zone[crossing]] - start_ns
    return step_of_zone[zone], crossing[owner], step_of_zone[later], duration_ns


class _Tree:
    """An edge is a call from a node. Under recursion it leads back up the tree, to a node that is no child."""

    def __init__(self) -> None:
        self.nodes: list[tuple[int, int]] = []
        self.edge_nodes: list[int] = []
        self.edge_callers: list[int] = []
        self._numbers: Numbering[tuple[int, int]] = Numbering()
        self._stand_ins = {NO_PARENT: NO_PARENT}

    def add(self, spans: Nested) -> Ints:
        """Returns the edge of each span."""
        width = int(spans.function.max(initial=0)) + 1
        edge, node = np.zeros(len(spans), np.int64), np.full(len(spans) + 1, NO_PARENT)
        for rows in groups_of(levels(spans.parent)):
            keys, group = grouped((node[spans.parent[rows]] + 1) * width + spans.function[rows])
            callers = (keys // width - 1).tolist()
            found = list(map(self._node, callers, (keys % width).tolist()))
            edge[rows], node[rows] = len(self.edge_nodes) + group, np.array(found, np.int64)[group]
            self.edge_nodes += found
            self.edge_callers += callers
        return edge

    def _node(self, caller: int, function: int) -> int:
        key = self._stand_in(caller), function
        number = self._numbers[key]
        if number == len(self.nodes):
            self.nodes.append(key)
        return number

    def _stand_in(self, node: int) -> int:
        """A caller is on a path once, so what its repeat calls hangs from the repeat's parent."""
        if node not in self._stand_ins:
            parent, function = self.nodes[node]
            above = parent
            while above != NO_PARENT and self.nodes[above][1] != function:
                above = self.nodes[above][0]
            self._stand_ins[node] = node if above == NO_PARENT else parent
        return self._stand_ins[node]
