"""What the cuts say around the steps: their epochs, and whether their loop ran to its end."""

from collections.abc import Iterator

import numpy as np

from jupyter_prof.backends.shared.epochs import Epochs, OuterLoop, epochs_beginning_at, find_epochs
from jupyter_prof.backends.tracer.raw import Loop, Raw
from jupyter_prof.backends.tracer.steps import GENERATORS, FoundSteps, StepFinder
from jupyter_prof.contract.engine import StepEvent


def epochs_of(raw: Raw, finder: StepFinder, found: FoundSteps) -> Epochs | None:
    starts, ends, own = found.boundaries[:-1], found.boundaries[1:], raw.loops[found.loop]
    if not found.origin or found.origin.passes != 1:
        return None
    numbers = np.arange(len(starts)) if found.numbers is None else found.numbers
    if found.framework and found.framework.known.trains:
        return epochs_beginning_at(np.searchsorted(numbers, found.framework.first_steps), len(starts))
    # Whatever came before it, a step that `jp.step()` ends has its end inside its epoch.
    moments = ends if (raw.cuts["kind"] == StepEvent.MARK).any() else starts
    outer = [
        _outer_loop(raw, finder, loop)
        for loop in finder.user_loops()
        if loop.passes > 1 and loop.entries < len(starts) and loop.id != own.id and _has_every_cut(raw, loop)
        if not loop.is_folded
    ]
    return find_epochs(moments, outer) or _entries(raw, own, len(starts))


def _has_every_cut(raw: Raw, loop: Loop) -> bool:
    """A generator's loop does, but runs inside the fetches."""
    is_generator = raw.codes[loop.code].object.co_flags & GENERATORS
    return loop.stride == 1 and not (loop.is_muted or loop.is_retired or loop.is_shared or is_generator)


def _outer_loop(raw: Raw, finder: StepFinder, loop: Loop) -> OuterLoop:
    rows = np.flatnonzero(raw.cuts["loop"] == loop.id)
    times, is_pass = np.append(raw.cut_times[rows], raw.wall_s), raw.cuts["kind"][rows] == StepEvent.PASS
    return OuterLoop(finder.header(loop).description, times[:-1][is_pass], times[1:][is_pass])


def _entries(raw: Raw, loop: Loop, count: int) -> Epochs | None:
    """The loop was entered again without a loop around it, as by two calls of one function."""
    if not loop.line or loop.is_shared:
        return None
    kinds = raw.cuts["kind"][raw.cuts["loop"] == loop.id]
    if (kinds == StepEvent.EXIT).sum() < loop.entries - 1 and loop.is_folded:
        return None
    return epochs_beginning_at(np.append(0, np.cumsum(kinds == StepEvent.PASS)[kinds == StepEvent.EXIT]), count)


def early_end_notes(raw: Raw, finder: StepFinder, found: FoundSteps) -> Iterator[str]:
    """A `for` that runs out makes one last fetch. A `while` is often meant to be left from its body."""
    if not found.origin or found.origin.passes != 1 or not (loop := raw.loops[found.loop]).line:
        return
    kinds = raw.cuts["kind"][raw.cuts["loop"] == loop.id][-2:].tolist()
    is_for = finder.header(loop).iterable and not loop.is_comprehension
    if is_for and not loop.skips_fetch and _has_every_cut(raw, loop) and kinds == [StepEvent.PASS, StepEvent.EXIT]:
        last = len(found.boundaries) - 2 if found.numbers is None else found.numbers[-1]
        yield f"The loop ended early, in step {last:,}, which may be shorter for that."
