"""Whether a run mostly waited for processes that it did not follow."""

from typing import Literal

import numpy as np

from jupyter_prof.analysis.processes.waiting import BLOCKING, DASK, POOLS, nodes_in
from jupyter_prof.analysis.totals import Paths
from jupyter_prof.model.recording import Recording

MOSTLY, LEAST_OFF_CPU = 0.5, 0.25


def waited_for(recording: Recording) -> Literal["", "processes", "dask"]:
    """Empty too if threads of its own did the work. It goes by samples, and cannot tell whether processes existed."""
    samples, costs = recording.samples, recording.costs
    if recording.processes or not len(samples):
        return ""
    in_cell_s = float(samples.weight_s[samples.lane == 0].sum())
    if costs.wait_s[costs.lane == 0].sum() < LEAST_OFF_CPU * in_cell_s:
        return ""
    is_waiting = nodes_in(recording, POOLS, DASK, BLOCKING)
    # The innermost library counts: joblib can hand its work to Dask.
    library = np.select([nodes_in(recording, DASK), nodes_in(recording, POOLS)], [1, 0], -1)
    library = np.where(is_waiting, Paths(recording.nodes.parent, library).nearest, -1)
    pools_s, dask_s = np.bincount(library[samples.node] + 1, samples.weight_s * (samples.lane == 0), 3)[1:]
    threads_s = samples.weight_s[(samples.lane != 0) & ~is_waiting[samples.node]].sum()
    if pools_s + dask_s <= MOSTLY * in_cell_s or threads_s >= MOSTLY * (pools_s + dask_s):
        return ""
    return "dask" if dask_s > pools_s else "processes"
