"""How long ranks waited for each other."""

import numpy as np

from jupyter_prof.analysis.findings.ranks import ranks_of
from jupyter_prof.analysis.totals import Totals
from jupyter_prof.model.columns import Floats


def rank_waits(totals: Totals) -> Floats:
    """For each row of `rank_steps`, the part of its duration in which that rank waited for other ranks."""
    if (ranks := ranks_of(totals)) is None:
        return np.zeros(len(totals.recording.rank_steps))
    return np.where(ranks.of_rank_step >= 0, ranks.waits_s.ravel()[ranks.of_rank_step.clip(0)], 0.0)
