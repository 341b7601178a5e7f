"""Makes one recording of runs that were recorded apart, each as a rank. `docs/reference.md` has the rules."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from jupyter_prof.analysis.counters import steps_at
from jupyter_prof.analysis.endings import how_it_ended
from jupyter_prof.analysis.intervals import Intervals
from jupyter_prof.analysis.launches import watches_of
from jupyter_prof.analysis.ranks.clocks import Basis, Placement, clock_notes, loop_of, never_together, place
from jupyter_prof.analysis.ranks.energy import with_energy_once
from jupyter_prof.analysis.ranks.names import as_named_ranks, has_ranks
from jupyter_prof.analysis.reshaping.combining import combine, shifted, with_steps_of_ranks
from jupyter_prof.analysis.reshaping.folding import on_common_buckets
from jupyter_prof.analysis.steps.buckets import list_rows
from jupyter_prof.analysis.steps.pauses import recorded_time
from jupyter_prof.analysis.steps.recorded import positions
from jupyter_prof.analysis.wording import code, list_names
from jupyter_prof.model.columns import Floats
from jupyter_prof.model.recording import KILLED, OUTSIDE, Collections, Entry, Pauses, Recording, Steps

ROUNDING_S = 1e-8
MOST_KINDS = 3
_MISSING = re.compile(r"There is no run of ranks? [\d–, …]+\.")


def merge_ranks(runs: Sequence[Recording]) -> Recording:
    """There is at least one run."""
    # What was missing from an earlier merge may be here now.
    earlier = [note for run in runs if has_ranks(run) for note in run.notes if not _MISSING.fullmatch(note)]
    parts, is_numbered = as_named_ranks([replace(run, notes=_own_notes(run)) for run in runs])
    parts = on_common_buckets(parts)
    placements, apart = place(parts), _ran_apart(parts) if is_numbered else []
    zero_s = min(each.offset_s for each in placements)
    parts = [_placed(part, each, zero_s) for part, each in zip(parts, placements, strict=True)]
    lead = max(range(len(parts)), key=lambda index: parts[index].steps.total)
    start_s, end_s = min(part.start_s for part in parts), max(part.start_s + part.wall_s for part in parts)
    whole = with_steps_of_ranks(combine(with_energy_once(parts), lead), parts[lead], parts)
    whole = replace(whole, start_s=start_s, wall_s=end_s - start_s)
    endings = sorted((part.ending for part in parts if part.ending), key=KILLED.__eq__)
    size = max(part.provenance.world_size for part in parts)
    notes = [
        *missing_ranks([each.rank for each in whole.processes if each.role == "rank"] if is_numbered else [], size),
        *apart,
        *_endings(parts),
        *_different_steps(parts),
        *_different_engines(parts),
        *clock_notes(placements, list(map(_name, parts))),
        *whole.notes,
        *earlier,
    ]
    whole = replace(
        whole,
        engine=next((part.engine for part in parts if part.cell >= 0), whole.engine),
        name=whole.name if len({part.name for part in parts}) == 1 else "",
        overhead_s=max(part.overhead_s for part in parts),
        pauses=_pauses(parts, whole),
        collections=_longest_collections(parts),
        entries=_entries(parts, whole.steps),
        provenance=replace(whole.provenance, started_at=_started_at(parts, placements, zero_s), world_size=size),
        ending=endings[0] if endings else "",
        notes=tuple(dict.fromkeys(notes)),
    )
    return _in_order_of_rank(whole) if is_numbered else whole


def _own_notes(run: Recording) -> tuple[str, ...]:
    """Without those of an earlier merge, which name their ranks, and that on its ending, which gets a new one."""
    ended = f"{how_it_ended(run.ending)}, so this run is incomplete."
    return () if has_ranks(run) else tuple(note for note in run.notes if not note.endswith(ended))


def _name(part: Recording) -> str:
    return list_names([each.name for each in part.processes if each.role == "rank"])


def _placed(part: Recording, placement: Placement, zero_s: float) -> Recording:
    processes = tuple(replace(each, clock_error_s=each.clock_error_s + placement.error_s) for each in part.processes)
    return shifted(replace(part, processes=processes, watches=watches_of(part)), placement.offset_s - zero_s)


def _started_at(parts: list[Recording], placements: list[Placement], zero_s: float) -> float:
    for part, each in zip(parts, placements, strict=True):
        if part.provenance.started_at and each.basis is Basis.SAME_CLOCK:
            return part.provenance.started_at - (each.offset_s - zero_s)
    return 0.0


def _in_order_of_rank(whole: Recording) -> Recording:
    """Earlier merges can hold every other rank. A rank's own workers stay behind it."""
    keys, rank = [], -1
    for each in whole.processes:
        keys.append(rank := each.rank if each.role == "rank" else rank)
    order = np.append(0, 1 + np.argsort(keys[1:], kind="stable"))
    new = np.argsort(order)
    return replace(
        whole,
        processes=tuple(whole.processes[index] for index in order.tolist()),
        tasks=replace(whole.tasks, process=new[whole.tasks.process]),
        rank_steps=replace(whole.rank_steps, process=new[whole.rank_steps.process]),
    )


def _pauses(parts: list[Recording], whole: Recording) -> Pauses:
    """Where no rank recorded. They pause by step and not by the clock, so their times are taken step by step."""
    if not any(len(part.pauses) for part in parts):
        return Pauses.from_rows()
    end_s, recorded = whole.start_s + whole.wall_s, []
    for part in parts:
        own, steps = recorded_time(part), part.steps
        if len(steps):
            shared = whole.steps.take(positions(whole.steps, steps.number))
            first_s = whole.start_s if steps.number[0] == whole.steps.number[0] else shared.start_s[0]
            last_s = end_s if steps.number[-1] == whole.steps.number[-1] else whole.start_s
            edges = _edges(steps, part.start_s, part.start_s + part.wall_s), _edges(shared, first_s, last_s)
            starts = np.interp(own.start_s + ROUNDING_S / 10, *edges)
            own = Intervals(starts, np.interp(own.end_s - ROUNDING_S / 10, *edges))
        recorded.append(own)
    joined = Intervals.concat(recorded)
    paused = Intervals.between(whole.start_s, end_s) - Intervals.union(joined.start_s, joined.end_s)
    pauses = Pauses(paused.start_s, paused.end_s - paused.start_s)
    return pauses.take(pauses.duration_s > 10 * ROUNDING_S)


def _edges(steps: Steps, first_s: float, last_s: float) -> Floats:
    inner_s = np.column_stack([steps.start_s, steps.start_s + steps.duration_s]).ravel()
    return np.maximum.accumulate(np.concatenate([[first_s], inner_s, [last_s]]))


def _longest_collections(parts: list[Recording]) -> Collections:
    """In each step, those of the rank that spent most on them, since the others wait for that one."""
    rows = Collections.concat([part.collections for part in parts])
    owner = np.repeat(np.arange(len(parts)), [len(part.collections) for part in parts])
    keys, groups = np.unique((rows.step + 1) * len(parts) + owner, return_inverse=True)
    order = np.lexsort((-np.bincount(groups, rows.duration_s, len(keys)), keys // len(parts)))
    rows = rows.take(np.isin(groups, order[np.diff(keys[order] // len(parts), prepend=-1) != 0]))
    return rows.take(np.argsort(rows.start_s, kind="stable"))


def _entries(parts: list[Recording], steps: Steps) -> tuple[Entry, ...]:
    """An entry's step is told by its time, so one of a rank that is ahead moves into the step that it belongs to."""
    entries: list[Entry] = []
    for part in (each for each in parts if each.entries):
        time_s = np.array([each.time_s for each in part.entries])
        number = steps_at(part.steps, time_s)
        rows = np.flatnonzero(number != OUTSIDE)
        own = steps.take(positions(steps, number[rows]))
        time_s[rows] = np.maximum(np.minimum(time_s[rows], own.start_s + own.duration_s - ROUNDING_S), own.start_s)
        moved = zip(part.entries, time_s.tolist(), strict=True)
        entries += [each if each.time_s == at_s else replace(each, time_s=at_s) for each, at_s in moved]
    return tuple(sorted(entries, key=lambda entry: entry.time_s))


def missing_ranks(numbers: list[int], world_size: int) -> list[str]:
    """A note, if some ranks are there and others are not."""
    if not numbers:
        return []
    gaps = [(low + 1, high - 1) for low, high in pairwise([-1, *sorted(numbers), world_size]) if high > low + 1]
    named = [str(low) if low == high else f"{low}–{high}" for low, high in gaps]
    listed = ", ".join(named if len(named) <= 5 else [*named[:4], "…", named[-1]])
    return [f"There is no run of rank{'s' * (not listed.isdecimal())} {listed}."] if gaps else []


def _grouped(parts: list[Recording], kinds: list[str]) -> dict[str, str]:
    names: dict[str, list[str]] = {}
    for part, kind in zip(parts, kinds, strict=True):
        names.setdefault(kind, []).append(_name(part))
    return {kind: list_names(each) for kind, each in names.items()}


def _differences(groups: dict[str, str]) -> str:
    told = [f"{kind} in {names}" for kind, names in groups.items()]
    return "; ".join(told[:MOST_KINDS] + ["and others"] * (len(told) > MOST_KINDS))


def _ran_apart(parts: list[Recording]) -> list[str]:
    if not (pair := never_together(parts)):
        return []
    first, second = (_name(parts[index]) for index in pair)
    return [f"On their host, {first} had ended before {second} began, so they may be of different jobs."]


def _endings(parts: list[Recording]) -> list[str]:
    alone = [part for part in parts if part.ending and sum(each.role == "rank" for each in part.processes) == 1]
    groups = _grouped(alone, [part.ending for part in alone])
    return [f"In {names}, the run {how_it_ended(ending)}." for ending, names in groups.items()]


def _different_steps(parts: list[Recording]) -> list[str]:
    if len(loops := _grouped(parts, list(map(_loop_name, parts)))) > 1:
        return [f"The steps are lined up by number, but are not of one loop: {_differences(loops)}."]
    if len({(part.steps.number.tobytes(), part.steps.total) for part in parts}) > 1:
        counts = _grouped(parts, [list_rows(part.steps) for part in parts])
        return [f"The ranks do not all have the same steps: {_differences(counts)}."]
    return []


def _loop_name(part: Recording) -> str:
    if not (loop := loop_of(part)):
        return "no steps"
    return code(loop[0]) + f", {loop[1]:,} passes a step," * (loop[1] > 1)


def _different_engines(parts: list[Recording]) -> list[str]:
    engines = _grouped(parts, [code(part.engine) for part in parts])
    return [f"The ranks were not measured alike: {_differences(engines)}."] if len(engines) > 1 else []
