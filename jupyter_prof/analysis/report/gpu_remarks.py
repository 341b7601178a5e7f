"""The sentences of a verdict that sum up what the GPUs did."""

import numpy as np

from jupyter_prof.analysis.findings.gpu_places import GpuPlaces, gpu_places
from jupyter_prof.analysis.findings.places import NOWHERE, Places
from jupyter_prof.analysis.gpu.use import PARTS, GpuTime
from jupyter_prof.analysis.steps.buckets import name_rows
from jupyter_prof.analysis.units import format_seconds, format_share
from jupyter_prof.model.columns import Floats

PART_NAMES = ("compute", "communication", "copies", "idle")
LEAST_SHARE, LEAST_LAUNCHER, LEAST_LATE, LEAST_QUEUED = 0.005, 0.2, 0.1, 0.1


def gpu_remarks(places: Places, is_part: bool) -> list[str]:
    if not (at := gpu_places(places)):
        return []
    gpu = at.gpu
    if not gpu.summed_up.length_s > 0.01 * gpu.recording.wall_s * is_part:
        return ["The GPU was not recorded here."]
    subject = "The GPU" if len(gpu.devices) == 1 else f"The {len(gpu.devices)} GPUs on average"
    return [
        " ".join(
            [f"{subject}{_when(gpu)}: {_split(gpu.summed_split)}{_queued(at)}.", *_launcher(at), *_late(gpu, is_part)]
        )
    ]


def _split(split_s: Floats) -> str:
    """`compute 17%, communication 25% (and 4% during compute), idle 58%`, from a value for each of `SPLIT`."""
    *shares, overlap = (split_s / (split_s[:-1].sum() or 1)).tolist()
    parts = {name: f"{name} {format_share(share)}" for name, share in zip(PART_NAMES, shares, strict=True)}
    if overlap >= LEAST_SHARE:
        parts["communication"] += f" (and {format_share(overlap)} during compute)"
    is_shown = True, max(shares[1], overlap) >= LEAST_SHARE, shares[2] >= LEAST_SHARE, True
    return ", ".join(text for text, shown in zip(parts.values(), is_shown, strict=True) if shown)


def _queued(at: GpuPlaces) -> str:
    """Idling that no finding blames on the host."""
    gpu, starved = at.gpu, at.stalls.starved
    starved_s = sum((each & gpu.summed_up).length_s for each in starved) / len(starved)
    share = (gpu.summed_split[PARTS.index("idle")] - starved_s) / gpu.summed_up.length_s
    is_worth_saying = share >= LEAST_QUEUED and len(starved) == len(gpu.devices)
    return f" ({format_share(share)} though work was queued)" if is_worth_saying else ""


def _when(gpu: GpuTime) -> str:
    watched = gpu.recording.steps.take(gpu.is_watched)
    if not gpu.has_steps:
        is_whole = gpu.watched.length_s > 0.9 * gpu.recording.wall_s
        return "" if is_whole else f", in the {format_seconds(gpu.watched.length_s)} that were recorded"
    if gpu.is_watched.all():
        return f", during the step{'s' * (watched.total > 1)}"
    return f", recorded in {name_rows(watched)} only"


def _launcher(at: GpuPlaces) -> list[str]:
    launched = at.gpu.launched
    node = np.where(launched.client >= 0, launched.client, launched.node)
    place, rows = at.main_place(node, launched.gpu_s)
    if place == NOWHERE or (share := launched.gpu_s[rows].sum() / launched.gpu_s.sum()) < LEAST_LAUNCHER:
        return []
    return [f"{format_share(share)} of the work is launched by {at.name(place, node, launched.gpu_s)}."]


def _late(gpu: GpuTime, is_part: bool) -> list[str]:
    late_s = float(gpu.work.end_s.max(initial=0)) - gpu.end_s
    if is_part or late_s < max(LEAST_LATE * gpu.recording.wall_s, 1e-3):
        return []
    return [f"It went on for {format_seconds(late_s)} after the run ended."]
