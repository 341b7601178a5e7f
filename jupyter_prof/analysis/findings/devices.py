"""Lines whose time is not their own: they wait for a device's earlier work, or for threads without Python code."""

import re

import numpy as np

from jupyter_prof.analysis.findings.places import Places
from jupyter_prof.analysis.steps.recorded import positions
from jupyter_prof.analysis.totals import sum_by
from jupyter_prof.model.columns import Floats
from jupyter_prof.model.recording import Recording

SYNC_ADVICE = "`--sync` puts the time on the lines that queued it"
BUSY = 0.25
_SYNCHRONIZES = re.compile(r"(cu|hip|AscendCL@)\w*Synchronize|aten::(item|_local_scalar_dense)$")
_READS_RESULT = re.compile(
    r"\.(item|cpu|numpy|tolist|get|wait)\s*\(\s*\)|\.to\s*\(\s*(device\s*=\s*)?['\"]cpu"
    r"|\b(float|int|bool|print|block_until_ready|device_get|synchronize|asnumpy)\s*\("
)
_COPIES_TO_NUMPY = re.compile(r"\b(np|numpy|onp)\.(as)?array\s*\(")


def synchronizes(places: Places, place: int) -> bool:
    """Whether it is a call in a trace that waits for a device, whose work the trace has too."""
    has_device = any(lane.kind == "device" for lane in places.recording.lanes)
    return has_device and not places.are_lines and bool(_SYNCHRONIZES.match(places.function_at(place).name))


def device_names(recording: Recording) -> str:
    return " or ".join(recording.unsynced_devices)


def waits_for_device(places: Places, place: int, by_node: Floats) -> bool:
    """`by_node` is the sampled time in question. A wait in C has no frame, so it shows as the line itself."""
    recording = places.recording
    if not recording.unsynced_devices:
        return False
    waits_s, half_s = float(by_node[places.activities.among("device wait")].sum()), float(by_node.sum()) / 2
    if waits_s > half_s:
        return True
    in_line_s = float(by_node[recording.sites.function[recording.nodes.site] == places.function[place]].sum())
    text = places.statement(place)
    if waits_s + in_line_s < half_s:
        return False
    # CUDA waits by spinning, so only the text tells. JAX blocks, and the same text may be plain work on the host.
    if recording.unsynced_devices != ("JAX",) and _READS_RESULT.search(text):
        return True
    work = recording.native_work
    blocked_s = places.wait_s[place] + work.cpu_s[places.paths.nearest[work.node] == place].sum()
    is_blocked = "JAX" in recording.unsynced_devices and blocked_s >= BUSY * places.time_s[place]
    return bool(is_blocked and (_READS_RESULT.search(text) or _COPIES_TO_NUMPY.search(text)))


def cores_in_use(places: Places, place: int, weights: Floats) -> float:
    """0 unless native threads were busy. The weights are for each step and, last, for outside them."""
    recording, work, costs = places.recording, places.recording.native_work, places.recording.costs
    work = work.take(places.paths.nearest[work.node] == place)
    if not len(work):
        return 0.0
    costs = costs.take(places.of_cost == place)
    native_s, time_s, wait_s = (
        float(np.dot(sum_by(positions(recording.steps, steps), values, len(weights)), weights))
        for steps, values in ((work.step, work.cpu_s), (costs.step, costs.time_s), (costs.step, costs.wait_s))
    )
    return (native_s + time_s - wait_s) / time_s if native_s >= BUSY * time_s > 0 else 0.0
