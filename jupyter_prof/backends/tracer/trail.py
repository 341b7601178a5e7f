"""The recorder's trail, with the nodes and lanes of the recording."""

import numpy as np

from jupyter_prof.backends.tracer.costs import Landed
from jupyter_prof.backends.tracer.raw import NONE, Raw
from jupyter_prof.backends.tracer.tree import Tree
from jupyter_prof.model.columns import Ints
from jupyter_prof.model.trail import Glimpses, Stretches, Trail


def read_trail(raw: Raw, tree: Tree, landed: Landed, thread_lanes: Ints, threads: dict[int, int]) -> Trail:
    if not len(raw.trail):
        return Trail(threads)
    rows = raw.trail[thread_lanes[raw.trail["thread"]] != NONE]
    is_used = np.bincount(np.append(rows["node"], landed.raw_node[landed.raw_node != NONE])) > 0
    # The place after the last stands for NONE.
    nodes = np.full(len(is_used) + 1, NONE)
    nodes[:-1][is_used] = tree.nodes(np.flatnonzero(is_used))
    start_s, end_s = (raw.times(rows[each]).clip(0, raw.wall_s) for each in ("start", "end"))
    stretches = Stretches(thread_lanes[rows["thread"]], start_s, end_s, nodes[rows["node"]])
    traced = np.where(landed.time_s > raw.trail_end_s, NONE, nodes[landed.raw_node])
    is_open = (traced == NONE) | np.isin(traced, traced[landed.is_untraced])
    glimpses = Glimpses(landed.lane, landed.time_s, traced, landed.target).take(is_open)
    return Trail(threads, stretches.take(stretches.start_s < end_s), glimpses, raw.trail_end_s)
