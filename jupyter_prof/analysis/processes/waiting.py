"""The library frames in which a thread waits for other processes."""

import re

import numpy as np

from jupyter_prof.model.columns import Bools
from jupyter_prof.model.frameworks import installed_path
from jupyter_prof.model.recording import Recording

POOLS = re.compile(
    r"multiprocess(ing)?/|concurrent/futures/(?!thread)|joblib/(parallel|_parallel_backends|pool|executor|externals/loky)"
    r"|loky/|torch/(multiprocessing/|utils/data/dataloader)|dask/multiprocessing"
)
DASK = re.compile(r"distributed/")
BLOCKING = re.compile(r"(threading|queue|selectors)\.py")
"""Where the wait itself is, beneath those."""


def nodes_in(recording: Recording, *patterns: re.Pattern[str]) -> Bools:
    """For each node, whether its own frame is in one of these libraries."""
    paths = [installed_path(source.file) for source in recording.sources]
    matches = [any(pattern.match(path) for pattern in patterns) for path in paths]
    of_function = np.array([matches[function.source] for function in recording.functions], bool)
    return of_function[recording.sites.function[recording.nodes.site]]
