"""Joins what other processes handed in to the recording of the run that they worked for."""

import os
from dataclasses import replace

import numpy as np

from jupyter_prof.analysis.intervals import Intervals
from jupyter_prof.analysis.processes.upkeep import with_upkeep
from jupyter_prof.analysis.reshaping.combining import as_process, as_rank, combine, shifted, with_steps_of_ranks
from jupyter_prof.analysis.reshaping.folding import on_common_buckets
from jupyter_prof.analysis.reshaping.gaps import without_gaps
from jupyter_prof.analysis.reshaping.overrun import within_run
from jupyter_prof.analysis.reshaping.restepping import in_steps_of
from jupyter_prof.analysis.steps.pauses import ROUNDING_S, paused_before, recorded_steps
from jupyter_prof.analysis.wording import list_names
from jupyter_prof.backends.shared.framework_loops import NO_STEP_SEEN
from jupyter_prof.contract.context import STEP_NEVER_RAN, Context
from jupyter_prof.contract.engine import Part
from jupyter_prof.contract.sources import FindSource
from jupyter_prof.model.names import TIMED_FILES, is_top_level
from jupyter_prof.model.recording import Pauses, Process, RankSteps, Recording, Source, Steps
from jupyter_prof.profiler import provenance
from jupyter_prof.profiler.lookup.cell_sources import cached_cell

MOST_COSTS = 2_000_000
"""About as many rows as all workers together may have, once their costs are shared out over the steps."""


def with_followed(recording: Recording, whole: Part, context: Context) -> Recording:
    itself = Process("main", "main", host=provenance.host(), process_id=os.getpid(), duration_s=recording.wall_s)
    main = as_process(recording, itself)
    others = [
        within_run(without_gaps(shifted(each.recording, each.origin - whole.origin), whole.gaps), main.wall_s)
        for each in context.reported.followed
    ]
    others = [_with_shown_source(each, context.target.find_source) for each in others]
    losses = _losses([each.processes[0] for each in others])
    # They work side by side, so the one that was slowed most is what the run can have waited for.
    overhead_s = min(main.overhead_s + max(each.overhead_s for each in others), main.wall_s)
    main = replace(main, overhead_s=overhead_s, notes=(*main.notes, *losses))
    main = with_upkeep(main, others, _upkeep(context, whole))
    ranks = _ranks(main, others, context.options.step is not None)
    if not ranks:
        rows = MOST_COSTS // len(others)
        return combine([main, *(in_steps_of(main, each, rows, index) for index, each in enumerate(others))])

    context.notes[:] = [each for each in context.notes if each != STEP_NEVER_RAN]
    main = replace(main, notes=tuple(each for each in main.notes if not each.startswith(NO_STEP_SEEN)))
    aligned = on_common_buckets([others[index] for index in ranks])
    lead = aligned[0]
    for index, rank in zip(ranks, aligned, strict=True):
        others[index] = as_rank(replace(rank, processes=(replace(rank.processes[0], role="rank"),)))
    all_steps = RankSteps.concat([others[index].rank_steps for index in ranks])
    stepped = with_steps_of_ranks(replace(main, rank_steps=all_steps), lead, aligned)
    stepped = replace(stepped, pauses=_pauses(main, lead, stepped.steps))
    parts = [
        each if index - 1 in ranks else in_steps_of(stepped, each, MOST_COSTS // len(others), index)
        for index, each in enumerate([main, *others])
    ]
    return with_steps_of_ranks(replace(combine(parts, ranks[0] + 1), pauses=stepped.pauses), lead, aligned)


def _upkeep(context: Context, whole: Part) -> Intervals:
    times = np.array([each for followed in context.reported.followed for each in followed.upkeep], np.float64)
    start_s, end_s = (each - paused_before(whole.gaps, each) for each in times.reshape(-1, 2).T - whole.origin)
    return Intervals.union(start_s, end_s)


def _pauses(main: Recording, lead: Recording, steps: Steps) -> Pauses:
    """Those of a rank, and outside the steps the cell's own."""
    own, theirs = (Intervals.union(each.start_s, each.start_s + each.duration_s) for each in (main.pauses, lead.pauses))
    in_steps = Intervals.between(steps.start_s[0], steps.start_s[-1] + steps.duration_s[-1])
    if not recorded_steps(lead).all():
        skipped = steps.take(~np.isin(steps.number, lead.steps.number[recorded_steps(lead)]))
        theirs = Intervals.union(skipped.start_s, skipped.start_s + skipped.duration_s + ROUNDING_S)
    both = Intervals.concat([own - in_steps, theirs & in_steps])
    paused = Intervals.union(both.start_s, both.end_s)
    return Pauses(paused.start_s, paused.end_s - paused.start_s)


def _ranks(main: Recording, others: list[Recording], has_named_steps: bool) -> list[int]:
    """The processes whose steps are the run's: they go through one loop side by side, while the cell waits."""
    loops: dict[str, list[int]] = {}
    for index, each in enumerate(others):
        if each.processes[0].role in ("rank", "child") and each.step_origin and len(each.steps):
            loops.setdefault(each.step_origin.description, []).append(index)
    found = max(loops.values(), key=len, default=[])
    processes = [others[index].processes[0] for index in found]
    if not found or (has_named_steps and len(main.steps)):
        return []
    numbers = [each.rank for each in processes if each.rank >= 0]
    last_start_s, first_end_s = max(each.start_s for each in processes), min(map(_end_s, processes))
    if len(set(numbers)) < len(numbers) or last_start_s > first_end_s:
        return []
    # `for process in processes: process.join()` is a loop too.
    only_waits = main.steps.total <= len(others) and others[found[0]].steps.total > main.steps.total
    return found if only_waits or len(numbers) == len(found) > 1 else []


def _end_s(process: Process) -> float:
    return process.start_s + process.duration_s


def _with_shown_source(recording: Recording, find_source: FindSource) -> Recording:
    """A worker knows a cell by its file name and its compiled lines, and sends no text that this process gave it."""
    sources, functions, line = list(recording.sources), list(recording.functions), recording.sites.line.copy()
    numbers: dict[str, int] = {}
    shown = {}
    for index, function in enumerate(functions):
        source = recording.sources[function.source]
        if source.text or not (function.has_lines or source.file in TIMED_FILES or cached_cell(source.file)):
            continue
        text = find_source(source.file, function.name, function.line)
        if text.label not in numbers:
            # `%%time` compiles every cell under one name, which can therefore come to stand for several.
            numbers[text.label] = len(sources) if function.source in numbers.values() else function.source
            sources[numbers[text.label] : numbers[text.label] + 1] = [Source(text.label, text.shown)]
        first = function.line if is_top_level(function.name) else text.shown_line(function.line)
        functions[index] = replace(function, source=numbers[text.label], line=first)
        if text.shown is not text.compiled:
            rows, shown[function.source] = np.flatnonzero(recording.sites.function == index), text
            line[rows] = [text.shown_line(each) for each in line[rows].tolist()]
    if (origin := recording.step_origin) and origin.source in shown:
        fetches = tuple((source, shown[origin.source].shown_line(each)) for source, each in origin.fetches)
        origin = replace(origin, line=shown[origin.source].shown_line(origin.line), fetches=fetches)
    return replace(
        recording,
        sources=tuple(sources),
        functions=tuple(functions),
        sites=replace(recording.sites, line=line),
        step_origin=origin,
    )


def _losses(processes: list[Process]) -> list[str]:
    by_loss: dict[str, list[str]] = {}
    for each in processes:
        if each.loss:
            known = f"{each.name} (pid {each.process_id})" if each.process_id else each.name
            by_loss.setdefault(each.loss, []).append(known)
    return [
        f"The work of {list_names(names, 5)} is missing: {'each' if len(names) > 1 else 'it'} {loss}."
        for loss, names in by_loss.items()
    ]
