"""Joins the work of devices to the calls that launched it. Tools give both the same correlation id."""

import numpy as np

from jupyter_prof.model.columns import Bools, Ints
from jupyter_prof.model.recording import NO_PARENT

NO_LINK = -1


def launchers(link: Ints, is_on_host: Bools, is_work: Bools) -> Ints:
    """For each span, in order of time, the one that launched it or -1. Of calls with one id, the last before it."""
    launcher = np.full(len(link), -1)
    calls, work = (np.flatnonzero(each & (link != NO_LINK)) for each in (is_on_host, is_work))
    if not len(calls):
        return launcher
    ids, rank = np.unique(link[calls], return_inverse=True)
    wanted = np.searchsorted(ids, link[work]).clip(max=len(ids) - 1)
    is_found = ids[wanted] == link[work]
    work, wanted = work[is_found], wanted[is_found]
    keys = np.sort(rank * len(link) + calls)
    # A device's clock can be ahead of the host's, so that the only call seems to come after its work.
    first = np.searchsorted(keys, wanted * len(link))
    launcher[work] = keys[np.maximum(np.searchsorted(keys, wanted * len(link) + work) - 1, first)] % len(link)
    return launcher


def causes(own_node: Ints, parent: Ints, is_api_call: Bools, is_on_host: Bools, launcher: Ints) -> Ints:
    """`Spans.node`. A call of the device's API stands for what made it, and a device's work for its launch."""
    node = np.append(np.where(is_on_host, own_node, -1), -1)
    rows = np.flatnonzero(is_api_call & (parent != NO_PARENT))
    above = parent[rows]
    while len(rows):
        node[rows] = own_node[above]
        goes_on = is_api_call[above] & (parent[above] != NO_PARENT)
        rows, above = rows[goes_on], parent[above[goes_on]]
    return np.where(launcher >= 0, node[launcher], node[:-1])
