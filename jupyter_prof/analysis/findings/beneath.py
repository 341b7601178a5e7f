"""Words for what the samples beneath a line show it doing."""

import re

import numpy as np

from jupyter_prof.analysis.findings.activities import ONCE, OUTPUT
from jupyter_prof.analysis.findings.library import LEAST_EVIDENCE_S, full_name
from jupyter_prof.analysis.findings.places import Places
from jupyter_prof.analysis.findings.splits import OTHER, Piece
from jupyter_prof.analysis.steps.recorded import positions
from jupyter_prof.analysis.totals import sum_by
from jupyter_prof.analysis.wording import code
from jupyter_prof.model.columns import Floats
from jupyter_prof.model.frameworks import Activity, installed_path

MOSTLY, PARTLY = 0.5, 0.25
_SAYS_SO: dict[Activity, re.Pattern[str]] = {
    "import": re.compile(r"\bimport\b"),
    "printing": re.compile(r"\b(print|display|log\w*\.\w+)\s*\("),
}


def sampled_beneath(places: Places, place: int, weights: Floats, with_callees: bool = False) -> Floats:
    """For each node. The weights are for each step and, last, for outside them."""
    recording, samples = places.recording, places.recording.samples
    by_node = sum_by(
        samples.node, samples.weight_s * weights[positions(recording.steps, samples.step)], len(recording.nodes)
    )
    return by_node * (places.beneath(place) if with_callees else places.paths.nearest == place)


def name_piece(piece: Piece) -> str:
    return code(piece.name) if piece.is_call else "other library code" if piece.name == OTHER else piece.name


def name_activity(places: Places, activity: Activity, by_node: Floats) -> str:
    """checkpoint (`Trainer.save_model`)"""
    return f"{activity} ({code(full_name(places.recording, places.activities.main_call(activity, by_node)[0]))})"


def side_work(places: Places, place: int, by_node: Floats, again: bool = False) -> list[str]:
    """Compiling, importing and output, unless the line says so itself. `again` is for a line that has run before."""
    sums = places.activities.sums(by_node)
    # These can be differences, where what shrank must not let two activities each be most of it.
    total_s = max(float(by_node.sum()), sum(max(sums[activity], 0) for activity in ONCE + OUTPUT))
    text = places.statement(place)
    return [
        f"{'mostly' if sums[activity] > MOSTLY * total_s else 'partly'} {doing(places, activity, by_node, again)}"
        for activity in sorted(ONCE + OUTPUT, key=lambda activity: -sums[activity])
        if sums[activity] >= max((PARTLY if activity in ONCE else MOSTLY) * total_s, LEAST_EVIDENCE_S / 2)
        if not (activity in _SAYS_SO and _SAYS_SO[activity].search(text))
    ]


def doing(places: Places, activity: Activity, by_node: Floats, again: bool = False) -> str:
    if activity == "compilation":
        return f"{'re' * again}compiling with {places.activities.main_call(activity, by_node)[1]}"
    if activity == "import":
        return f"importing {_imported(places, by_node)}"
    return "drawing a progress bar" if activity == "progress bar" else activity


def _imported(places: Places, by_node: Floats) -> str:
    """The outermost package, where one holds most of the time."""
    recording, packages = places.recording, dict[str, float]()
    nodes = np.flatnonzero(places.activities.among("import") & (by_node > 0) & (places.paths.nearest >= 0))
    for node in nodes.tolist():
        functions = (recording.functions[index] for index in places.frames_to(node))
        if module := next((function for function in functions if function.name == "<module>"), None):
            package = installed_path(recording.sources[module.source].file).partition("/")[0].removesuffix(".py")
            packages[package] = packages.get(package, 0) + by_node[node]
    main = max(packages, key=packages.__getitem__, default="")
    return code(main) if main and packages[main] > MOSTLY * by_node[nodes].sum() else "modules"
