"""How a hotspot's time lies over the steps."""

import numpy as np

from jupyter_prof.analysis.findings.handover import in_wall_time
from jupyter_prof.analysis.findings.hotspots import Hotspot
from jupyter_prof.analysis.findings.places import Places
from jupyter_prof.analysis.findings.robust import median
from jupyter_prof.analysis.steps.buckets import offsets
from jupyter_prof.analysis.steps.recorded import positions
from jupyter_prof.analysis.totals import sum_by
from jupyter_prof.model.columns import Floats

LEAST_OF_MEAN = 0.25
SAMPLES_IN_A_BLOCK = 6


def time_by_step(hotspot: Hotspot, places: Places) -> Floats:
    """For each position in the steps and, last, for outside them."""
    if hotspot.portion:
        return hotspot.portion.by_step_s
    recording, costs = places.recording, places.recording.costs
    rows = np.flatnonzero(places.of_cost == hotspot.place)
    if hotspot.with_callees or hotspot.callback >= 0:
        rows = np.flatnonzero(places.beneath(hotspot.place)[costs.node])
    return sum_by(positions(recording.steps, costs.step[rows]), in_wall_time(places)[rows], len(recording.steps) + 1)


def is_steady(hotspot: Hotspot, places: Places, by_step_s: Floats) -> bool:
    """Whether the middle step has its part of the time that no pattern explains."""
    recording, place, size = places.recording, hotspot.place, len(by_step_s)
    steps, present = recording.steps, np.flatnonzero(by_step_s)
    if steps.count[present].sum() < 2:
        return False
    # One long call in another thread lasts through many steps.
    if places.is_concurrent[place] and places.exact[place] and places.hits[place] < steps.total / 4:
        return False
    # So does one in the cell's thread, where steps are slices of time. It leaves no room for other lines.
    if recording.step_origin and recording.step_origin.passes == 0:
        is_one_stretch = present[-1] - present[0] + 1 == len(present) <= size - 2
        if is_one_stretch and median(by_step_s[present] / recording.steps.duration_s[present]) > 0.95:
            return False
    blocks = size
    if hotspot.portion or not places.exact[place]:
        # Samples miss most short steps, so these are judged in blocks.
        in_line = max(int((places.paths.nearest[recording.samples.node] == place).sum()), len(present))
        blocks = min(size, max((hotspot.portion.samples if hotspot.portion else in_line) // SAMPLES_IN_A_BLOCK, 3))
    if steps.is_folded:
        # Buckets would even out a line that few steps run.
        is_counted = places.exact[place] and not (
            hotspot.portion or hotspot.with_callees or places.is_concurrent[place]
        )
        if is_counted and 1 < places.hits[place] < steps.total / 2:
            return False
        blocks = max(min(blocks, steps.total // (2 * int(steps.count.max()))), 1)
    by_block_s = sum_by(offsets(steps) * blocks // steps.total, by_step_s, blocks)
    middle_s = float(np.quantile(by_block_s, 0.5, method="lower"))
    return middle_s > 0 and middle_s * blocks >= LEAST_OF_MEAN * (float(by_step_s.sum()) - hotspot.included_s)
