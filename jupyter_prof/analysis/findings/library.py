"""The library call beneath a line, from samples. It is named only where the line's own text does not give it away."""

from pathlib import PurePosixPath

import numpy as np

from jupyter_prof.analysis.findings.places import Places
from jupyter_prof.analysis.totals import sum_by
from jupyter_prof.model.columns import Floats
from jupyter_prof.model.frameworks import installed_path
from jupyter_prof.model.recording import Function, Recording

LEAST_EVIDENCE_S = 0.005
HOLDS_MOST, HOLDS_MUCH, HOLDS_ALL = 0.6, 0.35, 0.9
_PLUMBING = {f"__{name}__" for name in ("call", "enter", "exit", "new", "getattr", "getattribute", "get", "iter")}


def call_that_differs(places: Places, place: int, slow: Floats, usual: Floats) -> str:
    """The outermost call that holds the extra time and hardly runs otherwise. The weights are for each sample."""
    if places.recording.samples.weight_s[slow > 0].sum() < LEAST_EVIDENCE_S:
        return ""
    during, otherwise = _Frames(places, place, slow), _Frames(places, place, usual)
    extra = during.inside - otherwise.inside
    path = during.holding(extra, HOLDS_MOST * (during.total - otherwise.total))
    new = [function for function in path if otherwise.inside[function] <= 0.1 * otherwise.total]
    return _first_unsaid(places, place, new or path)


def call_that_costs(places: Places, place: int, weights: Floats, holds_the_loop: bool) -> str:
    """The outermost call that holds the line's time. Beneath `model.fit()`, the first that holds only a part."""
    frames = _Frames(places, place, weights)
    if frames.total < LEAST_EVIDENCE_S:
        return ""
    if not holds_the_loop:
        return _first_unsaid(places, place, frames.holding(frames.inside, HOLDS_MOST * frames.total))
    path = frames.holding(frames.inside, HOLDS_MUCH * frames.total)
    return _first_unsaid(places, place, [each for each in path if frames.inside[each] < HOLDS_ALL * frames.total])


class _Frames:
    """The sampled time inside each library function beneath one place."""

    def __init__(self, places: Places, place: int, weights: Floats) -> None:
        recording, samples, nearest = places.recording, places.recording.samples, places.paths.nearest
        by_node = sum_by(samples.node, samples.weight_s * weights, len(recording.nodes)) * (nearest == place)
        self.total = float(by_node.sum())
        self.inside, self._depth = np.zeros(len(recording.functions)), np.zeros(len(recording.functions))
        for leaf in np.flatnonzero(by_node).tolist():
            functions = places.frames_to(leaf)
            self.inside[functions] += by_node[leaf]
            self._depth[functions] += by_node[leaf] * np.arange(len(functions))

    def holding(self, time_s: Floats, least_s: float) -> list[int]:
        """From the outside in."""
        functions = np.flatnonzero((time_s >= least_s) & (time_s > 0))
        ordered: list[int] = functions[np.argsort(self._depth[functions] / self.inside[functions])].tolist()
        return ordered


def _first_unsaid(places: Places, place: int, path: list[int]) -> str:
    recording = places.recording
    for function in (recording.functions[index] for index in path):
        if places.says(place, function) or "importlib._bootstrap" in recording.sources[function.source].file:
            return ""
        if not (is_private(function) or is_plumbing(function)):
            return full_name(recording, function)
    return ""


def is_private(function: Function) -> bool:
    name = function.name.rpartition(".")[2]
    return name.startswith("_") and not name.endswith("__")


def is_plumbing(function: Function) -> bool:
    """Whether its name would say nothing, as with a decorator's wrapper."""
    return function.name.rpartition(".")[2] in _PLUMBING or "<" in function.name or function.has_lines


def full_name(recording: Recording, function: Function) -> str:
    file = recording.sources[function.source].file
    path = PurePosixPath(file.replace("\\", "/"))
    module = path.parent.name if path.stem == "__init__" else path.stem
    if module.startswith("_") and "/" in installed_path(file):
        module = installed_path(file).partition("/")[0]
    return function.name if "." in function.name or not module.isidentifier() else f"{module}.{function.name}"
