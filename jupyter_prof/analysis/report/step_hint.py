"""Suggests a `--step` function for a run without steps that one library call fills."""

import sys
from collections import Counter

import numpy as np

from jupyter_prof.analysis.findings.activities import ONCE
from jupyter_prof.analysis.findings.library import is_plumbing
from jupyter_prof.analysis.findings.places import Places
from jupyter_prof.model.frameworks import installed_path
from jupyter_prof.model.recording import Function, Recording

FILLS, COVERS, SPANS = 0.7, 0.5, 0.7
FEWEST_ENTRIES, FEWEST_SAMPLES = 4, 30


def step_hint(places: Places) -> str:
    """A dotted name that `--step` accepts, or nothing.

    Samples see no calls. A function was entered again if it left the stack and came back.
    """
    recording, samples = places.recording, places.recording.samples
    if len(recording.steps) or not len(places) or len(samples) < FEWEST_SAMPLES:
        return ""
    costs, nearest = recording.costs, places.paths.nearest
    place = int(places.paths.own(places.sampled_s, len(places)).argmax())
    if places.is_remote.any() and (places.is_relay[place] or places.is_elsewhere[place]):
        return ""
    if places.hits[place] > 1 or places.total(costs.time_s)[place] < FILLS * recording.wall_s:
        return ""
    # A sample in a function of the user's has lost the library's frames above it, so it tells nothing.
    is_telling = (nearest == place) & ~places.activities.among(*ONCE)
    samples = samples.take(is_telling[samples.node])
    if len(samples) < FEWEST_SAMPLES or samples.weight_s.sum() < recording.wall_s / 4:
        return ""
    samples = samples.take(samples.lane == np.bincount(samples.lane).argmax())
    samples = samples.take(np.argsort(samples.time_s, kind="stable"))
    nodes, of_sample, counts = np.unique(samples.node, return_inverse=True, return_counts=True)
    stacks = [places.frames_to(node) for node in nodes.tolist()]
    seen = Counter[int]()
    for stack, count in zip(stacks, counts.tolist(), strict=True):
        seen.update(dict.fromkeys(stack, count))
    # Among equals a caller comes before its callee, as it was counted first.
    for function, count in seen.most_common():
        if count < COVERS * len(samples):
            break
        is_inside = np.array([function in stack for stack in stacks])[of_sample]
        edges = np.flatnonzero(np.diff(is_inside, prepend=False, append=False))
        stays = edges[1::2] - edges[::2]
        recurs = len(stays) >= FEWEST_ENTRIES and stays.max() <= count / 2 and np.ptp(edges) >= SPANS * len(samples)
        if recurs and (name := _dotted(recording, recording.functions[function])):
            return name
    return ""


def _dotted(recording: Recording, function: Function) -> str:
    # What serves every class, such as `__call__` or `__init__`, is entered many times in a step.
    if is_plumbing(function) or function.name.endswith(("__", "_call_impl")):
        return ""
    module = _module(recording.sources[function.source].file)
    name = f"{module}.{function.name}"
    return name if all(part.isidentifier() for part in name.split(".")) else ""


def _module(file: str) -> str:
    """A file outside the usual folders, as under `--skip`, has a name only while its module is loaded."""
    if path := installed_path(file):
        return path.removesuffix(".py").removesuffix("/__init__").replace("/", ".")
    modules = [(name, module) for name, module in list(sys.modules.items()) if type(module) is type(sys)]
    return next((name for name, module in modules if vars(module).get("__file__") == file), "")
