"""Finds which spans of a trace are its steps."""

import re
from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from jupyter_prof.formats.importers.labels import Label, Track
from jupyter_prof.formats.soundness import LAST_STEP
from jupyter_prof.model.columns import Ints

LEAST_COVER = 0.5
"""Of the time from the first to the last. A range called `step` that covers less is an optimizer's, say."""
_PROFILER_STEP = re.compile(r"(?:.*::)?ProfilerStep#(\d{1,15})")
_NAMED_LIKE_A_STEP = re.compile(
    r"((?:train(?:ing)?[ _-]?)?(?:(?:time[ _]?)?step|iter|iteration|batch|epoch))"
    r"(?:[ _#:=\[(-]*(\d{1,15})[\])]?((?: to |-|/)\d+)?)?",
    re.IGNORECASE,
)
_STEP_FUNCTION = re.compile(r"(?:.*\.)?_?(?:train(?:ing)?_(?:one_)?(?:step|batch|iter|iteration)|train_on_batch)")
_MARKED, _SCHEDULED, _GUESSED, _CALLED, _EPOCHS = range(5)


@dataclass(frozen=True)
class FoundSteps:
    rows: Ints
    """Of the spans, in order of time."""
    numbers: Ints
    description: str
    is_guess: bool
    """They are ranges or functions that the user named, and so stay in the timeline as well."""
    is_renumbered: bool


def find_steps(
    labels: list[Label], tracks: list[Track], label: Ints, lane: Ints, start_ns: Ints, end_ns: Ints
) -> FoundSteps | None:
    """Spans come in order of their start. Steps are taken from one lane, since devices and threads repeat them."""
    claims = {index: claim for index, each in enumerate(labels) if (claim := _claim(each))}
    is_claimed = np.zeros(len(labels), bool)
    is_claimed[list(claims)] = True
    groups = defaultdict(list)
    for row in np.flatnonzero(is_claimed[label]).tolist():
        rank, description, _ = claims[label[row]]
        track = tracks[lane[row]]
        groups[rank, track.kind == "device" or not track.is_counted, description, lane[row]].append(row)
    for (rank, _, description, _), members in sorted(groups.items(), key=lambda each: (each[0][:2], -len(each[1]))):
        rows = np.array(members, np.int64)
        ends = np.maximum.accumulate(end_ns[rows])
        rows = rows[np.append(True, (end_ns[rows][1:] > ends[:-1]) | (start_ns[rows][1:] >= ends[:-1]))]
        covered = (end_ns[rows] - start_ns[rows]).sum()
        if rank >= _GUESSED and (len(rows) < 2 or covered < LEAST_COVER * (ends[-1] - start_ns[rows[0]])):
            continue
        numbers = np.array([claims[each][2] for each in label[rows].tolist()], np.int64)
        rise = numbers[0] >= 0 and numbers[-1] <= LAST_STEP and (np.diff(numbers) > 0).all()
        is_renumbered = not rise and bool((numbers >= 0).any())
        return FoundSteps(rows, numbers if rise else np.arange(len(rows)), description, rank >= _GUESSED, is_renumbered)
    return None


def _claim(label: Label) -> tuple[int, str, int] | None:
    """How strong its claim to be a step is, what such steps are called, and its number or -1."""
    if found := _PROFILER_STEP.fullmatch(label.name):
        return _SCHEDULED, "ProfilerStep", int(found[1])
    if label.step is not None:
        return _MARKED, label.name, label.step if 0 <= label.step < 2**62 else -1
    if label.kind == "range" and (found := _NAMED_LIKE_A_STEP.fullmatch(label.name)):
        number = int(found[2]) if found[2] and (not found[3] or found[3][0] == "/") else -1
        return _EPOCHS if "epoch" in found[1].lower() else _GUESSED, re.sub(r"\d+", "N", label.name), number
    if label.kind == "function" and _STEP_FUNCTION.fullmatch(label.name):
        return _CALLED, label.name, -1
    return None
