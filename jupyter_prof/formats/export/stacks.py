"""Where the time went, as call stacks: from the call tree, or from how spans nest where there is none."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from jupyter_prof.analysis.totals import Totals, sum_by
from jupyter_prof.formats.export.nesting import nest_lanes
from jupyter_prof.model import recording as model
from jupyter_prof.model.columns import Floats, Ints
from jupyter_prof.model.names import NO_FILE
from jupyter_prof.model.recording import NO_PARENT, OUTSIDE, Recording


def with_call_tree(totals: Totals) -> Totals:
    """A trace that has only spans gets a function for each name, and a node for each path of spans."""
    recording = totals.recording
    if len(recording.costs) or not len(recording.spans):
        return totals
    names: dict[str, int] = {}
    function_of_label = np.array([names.setdefault(each.name, len(names)) for each in recording.labels], np.int64)
    function_of_span = function_of_label[recording.spans.label]
    nodes: dict[tuple[int, int], int] = {}
    hits: dict[tuple[int, int], int] = defaultdict(int)
    own_ns: dict[tuple[int, int], int] = defaultdict(int)
    for lane, _, track in nest_lanes(recording):
        node_of: list[int] = []
        functions = function_of_span[track.row].tolist()
        for function, parent, start, end in zip(functions, track.parent, track.start_ns, track.end_ns, strict=True):
            above = NO_PARENT if parent == NO_PARENT else node_of[parent]
            node_of.append(nodes.setdefault((above, function), len(nodes)))
            hits[lane, node_of[-1]] += 1
            own_ns[lane, node_of[-1]] += end - start
            own_ns[lane, above] -= end - start
    calls = np.bincount(function_of_span, minlength=len(names))
    tree = replace(
        recording,
        sources=(model.Source(NO_FILE, ""),),
        functions=tuple(model.Function(name, 0, 0, has_lines=False) for name in names),
        sites=model.Sites.from_rows((function, 0, True) for function in names.values()),
        nodes=model.Nodes.from_rows(nodes),
        costs=model.Costs.from_rows((OUTSIDE, *key, count, own_ns[key] / 1e9, 0.0) for key, count in hits.items()),
        calls=model.Calls.from_rows((OUTSIDE, function, count) for function, count in enumerate(calls)),
        samples=model.Samples.from_rows(),
    )
    return Totals(tree)


def weighted_stacks(recording: Recording) -> Iterator[tuple[int, list[int], float]]:
    """A lane, the sites of a stack from the outside in, and the time at its end.

    A line's own time is divided among the library frames beneath it as its samples are, so the sums stay the same.
    """
    parents, sites = recording.nodes.parent.tolist(), recording.nodes.site.tolist()
    costs, samples = recording.costs, recording.samples
    measured = _sums(costs.lane, costs.node, costs.time_s)
    has_costs = {NO_PARENT}
    for node in np.unique(costs.node).tolist():
        while node not in has_costs:
            has_costs.add(node)
            node = parents[node]
    beneath: dict[tuple[int, int], dict[int, float]] = defaultdict(dict)
    for (lane, node), weight_s in _sums(samples.lane, samples.node, samples.weight_s).items():
        owner = node
        while owner not in has_costs:
            owner = parents[owner]
        beneath[lane, owner][node] = weight_s
    for (lane, owner), time_s in measured.items():
        weights = beneath.get((lane, owner)) or {owner: 1.0}
        whole = sum(weights.values())
        for node, weight in weights.items():
            stack = []
            while node != NO_PARENT:
                stack.append(sites[node])
                node = parents[node]
            yield lane, stack[::-1], time_s * weight / whole


def _sums(lane: Ints, node: Ints, values: Floats) -> dict[tuple[int, int], float]:
    """Those that are above zero, by lane and node."""
    width = int(node.max(initial=0)) + 1
    keys, groups = np.unique(lane * width + node, return_inverse=True)
    sums = sum_by(groups, values, len(keys)).tolist()
    return {divmod(key, width): value for key, value in zip(keys.tolist(), sums, strict=True) if value > 0}


def lane_name(recording: Recording, lane: int) -> str:
    own = recording.lanes[lane]
    return own.name if own.process == recording.lanes[0].process == "main" else f"{own.process}: {own.name}"
