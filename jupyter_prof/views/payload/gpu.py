"""The fields of a payload that hold GPU time. They are absent where no device was recorded."""

import numpy as np

from jupyter_prof.analysis.gpu.use import gpu_of
from jupyter_prof.analysis.totals import Totals, sum_by
from jupyter_prof.model.columns import Ints
from jupyter_prof.views.packing import Fields, floats
from jupyter_prof.views.payload.groups import MOST_EDGES, Groups


def gpu_edges(totals: Totals) -> list[int]:
    """The positions of the steps at which the recording of devices starts or stops."""
    gpu = gpu_of(totals)
    changes: list[int] = (np.flatnonzero(np.diff(gpu.is_watched)) + 1).tolist() if gpu else []
    return changes if len(changes) <= MOST_EDGES else []


def gpu_fields(totals: Totals, groups: Groups, place: Ints) -> Fields:
    """`place` is where each node is in the payload's tree."""
    if not (gpu := gpu_of(totals)):
        return {}
    fields: Fields = {}
    if gpu.is_watched.any():
        fields["split_s"] = floats(np.concatenate([groups.sums(part) for part in np.nan_to_num(gpu.step_split)]))
    for prefix, node in (("gpu", gpu.launched.node), ("client", gpu.launched.client)):
        is_placed = np.append(place, -1)[node] >= 0
        if len(launched := gpu.launched.take(is_placed)):
            keys, cell_of, size = groups.cells(prefix, "node", place[node[is_placed]], launched.step)
            fields |= {**keys, f"{prefix}_s": floats(sum_by(cell_of, launched.gpu_s, size))}
    return fields
