"""cProfile's statistics, for `pstats` and snakeviz."""

import marshal
from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from jupyter_prof.analysis.totals import Paths, Totals, sum_by
from jupyter_prof.formats.export import NothingToExportError, well_formed
from jupyter_prof.formats.export.stacks import with_call_tree
from jupyter_prof.model.columns import Floats, Ints
from jupyter_prof.model.names import NO_FILE
from jupyter_prof.model.recording import NO_PARENT, Recording

Key = tuple[str, int, str]


def encode(totals: Totals) -> Iterator[bytes]:
    recording = with_call_tree(totals).recording
    nodes, costs = recording.nodes, recording.costs
    numbers: dict[Key, int] = {}
    key_of = np.array([numbers.setdefault(key, len(numbers)) for key in _keys(recording)], np.int64)
    keys, size = list(numbers), len(numbers)
    function = recording.sites.function[nodes.site]
    # Top-level code has no row in a profile, but the tree needs it as its root.
    has_row = np.array([each.has_row for each in recording.functions], bool)[function]
    callee = np.where(has_row | (nodes.parent == NO_PARENT), key_of[function], -1)
    time_s, hits = (sum_by(costs.node, values, len(nodes)) for values in (costs.time_s, costs.hits))
    paths = Paths(nodes.parent, callee)
    total_s, own_s = paths.totals(time_s, size), paths.own(time_s, size)
    calls = sum_by(key_of[recording.calls.function], recording.calls.count, size).astype(np.int64)
    top_level = callee[~has_row & (callee >= 0)]
    calls[top_level] = np.maximum(calls[top_level], total_s[top_level] > 0)

    caller = np.append(paths.nearest, -1)[nodes.parent]
    pairs, edge = np.unique(np.where(callee >= 0, (caller + 1) * size + callee, -1), return_inverse=True)
    edge = np.where(callee >= 0, edge, -1)
    edge_paths = Paths(nodes.parent, edge)
    edge_total_s, edge_own_s = edge_paths.totals(time_s, len(pairs)), edge_paths.own(time_s, len(pairs))
    entries = _entries(recording, edge, hits, len(pairs))
    edges_into: dict[int, list[int]] = defaultdict(list)
    for index in np.flatnonzero((pairs >= 0) & ((edge_total_s > 0) | (entries > 0))).tolist():
        edges_into[int(pairs[index] % size)].append(index)

    stats = {}
    for number in np.flatnonzero((calls > 0) | (total_s > 0)).tolist():
        own, count = edges_into[number], int(calls[number])
        shares = _apportion(count, entries[own] if entries[own].any() else edge_total_s[own])
        callers = {
            keys[pairs[index] // size - 1]: (share, share, float(edge_own_s[index]), float(edge_total_s[index]))
            for index, share in zip(own, shares, strict=True)
            if pairs[index] >= size
        }
        stats[keys[number]] = (count, count, float(own_s[number]), float(total_s[number]), callers)
    if not stats:
        raise NothingToExportError("it has no lines, functions or spans")
    for *_, callers in list(stats.values()):
        stats.update({key: (0, 0, 0.0, 0.0, {}) for key in callers if key not in stats})
    yield marshal.dumps(stats, 4)


def _keys(recording: Recording) -> list[Key]:
    return [
        (well_formed(recording.sources[each.source].file) or NO_FILE, int(each.line), well_formed(each.name))
        for each in recording.functions
    ]


def _entries(recording: Recording, edge: Ints, hits: Floats, size: int) -> Floats:
    """How often each edge was taken. A recording counts calls by function, so the callee's first line has to tell."""
    sites = recording.sites.take(recording.nodes.site)
    first_line = np.full(len(recording.functions), np.iinfo(np.int64).max)
    np.minimum.at(first_line, sites.function[hits > 0], sites.line[hits > 0])
    counts = (edge >= 0) & (sites.line == first_line[sites.function])
    return sum_by(edge[counts], hits[counts], size)


def _apportion(count: int, weights: Floats) -> list[int]:
    """Whole numbers that add up to `count`."""
    if not weights.sum() > 0:
        return [0] * len(weights)
    return [int(share) for share in np.diff(np.rint(count * np.cumsum(weights) / weights.sum()), prepend=0)]
