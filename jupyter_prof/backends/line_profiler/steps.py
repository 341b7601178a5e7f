"""Chooses the steps of a line_profiler run, among the loops that it timed."""

from dataclasses import replace

import numpy as np

from jupyter_prof.analysis.steps.choice import Candidate, choose_loop, without_set_up_s
from jupyter_prof.analysis.steps.shares import steps_from
from jupyter_prof.backends.line_profiler.passes import Loop, Passes
from jupyter_prof.backends.shared.assembly import Assembly
from jupyter_prof.backends.shared.epochs import LEAST_INSIDE, Epochs, OuterLoop, epochs_beginning_at, find_epochs
from jupyter_prof.contract.context import Context, LoopPlace
from jupyter_prof.model import recording as model
from jupyter_prof.model.columns import Floats, Ints


def find_steps(
    context: Context, passes: Passes, assembly: Assembly, wall_s: float
) -> tuple[Floats, model.StepOrigin | None, model.StepTags]:
    loop, origin = _choose(context, passes, assembly)
    if loop not in (passes.iterated, passes.marked) and context.options.step is None:
        context.notes += passes.frameworks.notes(loop.framework if loop else None, ())
    if loop is None or origin is None:
        if context.options.step is not None:
            context.note("What --step names never ran where this engine can see it, so there are no steps.")
        return np.zeros(0), None, model.StepTags.from_rows()
    if loop.stride > 1:
        context.note(f"There were too many passes to keep each, so a step is a run of {loop.stride:,}.")
    if loop.has_skipped_snapshots:
        context.note("The steps were too short to read line_profiler after each, so neighbours share line costs.")
    for follower, is_used in (("NVTX `step` ranges", context.emitter), ("The schedule", context.options.schedule)):
        if is_used and (passes.has_switched or passes.followed is not loop):
            context.note(f"{follower} followed another loop than the report's. Use --step to fix one.")
    starts = np.array(loop.starts)
    end_s = loop.end_s if loop.end_s >= starts[-1] else wall_s
    if loop.framework and loop.stride == 1:
        starts = np.delete(starts, loop.framework.merged_passes)
    boundaries = (starts if loop is passes.marked else np.append(starts, end_s)).clip(0, wall_s)
    epochs = _epochs(passes, loop, boundaries) if loop.stride == 1 and len(boundaries) > 1 else None
    origin = replace(origin, passes=loop.stride, outer=epochs.description if epochs else "")
    return boundaries, origin, epochs.tags if epochs else model.StepTags.from_rows()


def _epochs(passes: Passes, steps: Loop, boundaries: Floats) -> Epochs | None:
    if steps.framework and steps.framework.known.trains:
        return epochs_beginning_at(np.array(steps.framework.first_steps), len(boundaries) - 1)
    # Only the last exit of a loop is known, so its time has to show that it lies around the steps.
    least_s = LEAST_INSIDE * (boundaries[-1] - boundaries[1])
    outer = [
        OuterLoop(loop.header.description, np.array(loop.starts), np.append(loop.starts[1:], loop.end_s or np.inf))
        for loops in passes.loops.values()
        for loop in loops
        if loop.header and loop.passes > 1 and loop.stride == 1 and loop.busy_s >= least_s
    ]
    return find_epochs(boundaries[1:] if steps is passes.marked else boundaries[:-1], outer)


def followed_steps(
    context: Context, passes: Passes, assembly: Assembly, start_s: float, end_s: float
) -> tuple[Floats, Ints, model.StepOrigin | None]:
    loop = passes.followed or Loop()
    starts = np.array([*loop.starts, *filter(None, [loop.fetched_s])])
    first, last = np.searchsorted(starts, [start_s, end_s])
    numbers, earlier = np.arange(first, last) * loop.stride, int(first - 1) * loop.stride
    origin = _origin(context, passes, assembly, loop, ()) if len(starts) else None
    return *steps_from(start_s, end_s, starts[first:last], numbers, earlier), origin


def _origin(
    context: Context, passes: Passes, assembly: Assembly, loop: Loop, others: tuple[str, ...]
) -> model.StepOrigin:
    if loop.header:
        text = context.target.find_source(loop.file, "<module>", 1)
        line = text.shown_line(loop.header.first_line)
        return model.StepOrigin(loop.header.description, assembly.source(text), line, others)
    if loop.framework:
        return model.StepOrigin(loop.framework.known.name, others=others)
    if loop is passes.called and passes.step_function:
        return model.StepOrigin(f"{passes.step_function[2]}()")
    return model.StepOrigin("jp.step()" if loop is passes.marked else "jp.steps()")


def _choose(context: Context, passes: Passes, assembly: Assembly) -> tuple[Loop | None, model.StepOrigin | None]:
    marked = max(passes.iterated, passes.marked, key=lambda loop: loop.passes)
    for each in (marked, passes.called):
        if each.passes:
            return each, _origin(context, passes, assembly, each, ())
    loops = [loop for each in (*passes.loops.values(), passes.in_frameworks) for loop in each if loop.passes]
    run_s = passes.in_cell_s
    if context.target.has_set_up:
        run_s = without_set_up_s(max((loop.busy_s for loop in loops), default=0), run_s)
    if context.options.step is not None:
        wanted, run_s = context.scope.loop, 0.0
        loops = [loop for loop in loops if wanted and loop.header and (loop.file, loop.header.first_line) == wanted[:2]]
    chosen, others = choose_loop([_candidate(*each, passes.origin) for each in enumerate(loops)], run_s)
    if chosen is None:
        return None, None
    if header := (loop := loops[chosen.key]).header:
        context.step_loop = LoopPlace(loop.file, header.first_line, header.last_line)
    descriptions = tuple(_origin(context, passes, assembly, loops[each.key], ()).description for each in others)
    return loop, _origin(context, passes, assembly, loop, descriptions)


def _candidate(key: int, loop: Loop, origin: float) -> Candidate:
    if loop.framework:
        return loop.framework.candidate(key, origin, in_cell_thread=True)
    candidate, header = Candidate(key, loop.passes, loop.busy_s, loop.starts[0]), loop.header
    if not header:
        return candidate
    return replace(candidate, target=header.target, iterable=header.iterable, calls_its_item=header.calls_its_item)
