"""A run as far as it has line costs, and the way from step numbers to its rows."""

from dataclasses import replace

import numpy as np

from jupyter_prof.analysis.keys import looked_up
from jupyter_prof.analysis.steps.pauses import paused_in_steps, recorded_counts, recorded_s, recorded_steps
from jupyter_prof.model.columns import Ints
from jupyter_prof.model.recording import Pauses, Recording, Steps


def positions(steps: Steps, numbers: Ints) -> Ints:
    """Where each of these step numbers is in the table. A number that is not there gets the position past the end."""
    if len(steps) == 0:
        return np.zeros(len(numbers), np.int64)
    first = steps.number[0]
    if steps.number[-1] - first == len(steps) - 1:
        # As an unsigned number, one below the first lies beyond the last.
        offsets = np.subtract(numbers, first, dtype=np.int64).view(np.uint64)
        np.minimum(offsets, len(steps), out=offsets)
        return np.asarray(offsets.view(np.int64))

    def position(numbers: Ints) -> Ints:
        found = np.minimum(np.searchsorted(steps.number, numbers), len(steps) - 1)
        return np.where(steps.number[found] == numbers, found, len(steps))

    return looked_up(position, numbers)


def without_pauses(recording: Recording) -> Recording:
    """Only the recorded steps, each as long as it was recorded. They keep their numbers, and their starts.

    A bucket counts only its recorded steps, so its `last` is no longer its last.
    """
    if not len(recording.pauses):
        return recording
    steps, tags, kept = recording.steps, recording.step_tags, recorded_steps(recording)
    if steps.is_folded:
        steps = replace(steps, count=recorded_counts(recording))
    return replace(
        recording,
        wall_s=recorded_s(recording),
        steps=replace(steps, duration_s=(steps.duration_s - paused_in_steps(recording)).clip(0)).take(kept),
        step_tags=tags.take(kept) if len(tags) else tags,
        pauses=Pauses.from_rows(),
    )
