"""Puts runs on one clock, where all that is known of them is in their files."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto

import numpy as np

from jupyter_prof.analysis.steps.buckets import typical_step_s
from jupyter_prof.analysis.units import format_seconds
from jupyter_prof.analysis.wording import list_names
from jupyter_prof.model.columns import Floats
from jupyter_prof.model.recording import Recording

USUAL_SHARE = 0.75
"""Of the steps. In the others a rank may do something of its own after the collective, such as a checkpoint."""
LEAST_STEPS = 3
"""Fewer agree with each other by chance."""
LEAST_ERROR_S = 1e-6
STOP_THE_CLOCK = ("torch", "graph")
"""These options take their own time off a run's clock, which then falls behind the host's."""


class Basis(Enum):
    SAME_CLOCK = auto()
    AGREES = auto()
    """Another host's clock, which the steps give no reason to correct."""
    UNCHECKED = auto()
    STEPS = auto()
    START = auto()


@dataclass(frozen=True)
class Placement:
    basis: Basis
    offset_s: float
    """To add to the run's times."""
    error_s: float = 0.0
    correction_s: float | None = None
    """How much of the offset its clock does not account for. `None` if it has no clock."""


def place(runs: Sequence[Recording]) -> list[Placement]:
    """The offsets lead to the times of the run with the most steps."""
    lead = max(range(len(runs)), key=lambda index: (runs[index].steps.total, runs[index].provenance.started_at > 0))
    found = {}
    for group in _sharing_a_clock(runs):
        members, base = [runs[index] for index in group], runs[group[0]].provenance.started_at
        by_clock_s = base - runs[lead].provenance.started_at
        own = Placement(Basis.SAME_CLOCK, by_clock_s) if lead in group else _estimate(members, runs[lead])
        for index in group:
            offset_s = own.offset_s + (runs[index].provenance.started_at - base)
            found[index] = Placement(own.basis, offset_s, own.error_s, own.correction_s)
    return [found[index] for index in range(len(runs))]


def _sharing_a_clock(runs: Sequence[Recording]) -> list[list[int]]:
    """Those that overlap on one host, each group in order of time."""
    groups: list[list[int]] = []
    latest: dict[str, tuple[list[int], float]] = {}
    for index in sorted(range(len(runs)), key=lambda index: runs[index].provenance.started_at + runs[index].start_s):
        run, origin = runs[index], runs[index].provenance
        start_s = origin.started_at + run.start_s
        group, end_s = latest.get(origin.host, ([], -np.inf))
        if start_s > end_s or _stops_clock(run):
            groups.append(group := [])
        group.append(index)
        if origin.host and origin.started_at and not _stops_clock(run):
            latest[origin.host] = group, max(end_s, start_s + run.wall_s)
    return groups


def never_together(runs: Sequence[Recording]) -> list[int]:
    """Two runs that their host's clock shows to have run one after the other, or none."""
    earlier: dict[str, int] = {}
    for first, *_ in _sharing_a_clock(runs):
        origin = runs[first].provenance
        if origin.host and origin.started_at and not _stops_clock(runs[first]):
            if origin.host in earlier:
                return [earlier[origin.host], first]
            earlier[origin.host] = first
    return []


def _stops_clock(run: Recording) -> bool:
    return any(map(run.provenance.options.get, STOP_THE_CLOCK))


def _estimate(group: list[Recording], lead: Recording) -> Placement:
    """For the first of the group. Ranks leave a collective together, and so end their steps at about one time."""
    first, base = group[0], group[0].provenance.started_at
    has_clocks, by_clock_s = bool(base and lead.provenance.started_at), base - lead.provenance.started_at
    hosts = {first.provenance.host, lead.provenance.host}
    # Traces that name no host are mostly from one.
    is_near = "" in hosts or (len(hosts) == 1 and (_stops_clock(first) or _stops_clock(lead)))
    could_be_right = has_clocks and (is_near or len(hosts) == 2)
    gaps_s = np.concatenate([_end_gaps(each, lead) - (each.provenance.started_at - base) for each in group])
    if not len(gaps_s):
        offset_s = lead.start_s - first.start_s
        length_s = max(each.provenance.started_at - base + each.start_s + each.wall_s for each in group) - first.start_s
        if could_be_right and -length_s <= by_clock_s - offset_s <= lead.wall_s:
            return Placement(Basis.SAME_CLOCK if is_near else Basis.UNCHECKED, by_clock_s)
        return Placement(Basis.START, offset_s, max(abs(lead.wall_s - length_s), LEAST_ERROR_S))

    offset_s, step_s = float(np.median(gaps_s)), typical_step_s(lead.steps)
    error_s = max(float(np.quantile(np.abs(gaps_s - offset_s), USUAL_SHARE)), LEAST_ERROR_S)
    if len(gaps_s) < LEAST_STEPS * len(group):
        error_s = max(error_s, step_s / 2)
    correction_s = offset_s - by_clock_s
    if could_be_right and is_near and abs(correction_s) <= max(2 * error_s, step_s):
        return Placement(Basis.SAME_CLOCK, by_clock_s)
    if could_be_right and abs(correction_s) <= 2 * error_s:
        return Placement(Basis.AGREES, by_clock_s, abs(correction_s) + error_s)
    return Placement(Basis.STEPS, offset_s, error_s, correction_s if has_clocks else None)


def loop_of(run: Recording) -> tuple[str, int] | None:
    origin = run.step_origin
    return (origin.description, origin.passes) if origin and len(run.steps) else None


def _end_gaps(run: Recording, lead: Recording) -> Floats:
    """How much later the lead ends each step that both finished, each by its own times."""
    loop = loop_of(run)
    if loop is None or loop != loop_of(lead) or not loop[1]:
        return np.zeros(0)
    own, other = (each.steps.take(slice(-1)) if each.ending else each.steps for each in (run, lead))
    _, rows, other_rows = np.intersect1d(own.number, other.number, assume_unique=True, return_indices=True)
    gaps_s: Floats = (other.start_s + other.duration_s)[other_rows] - (own.start_s + own.duration_s)[rows]
    return gaps_s


def clock_notes(placements: Sequence[Placement], names: Sequence[str]) -> list[str]:
    """One for each way in which runs were placed."""
    notes = []
    for basis in (Basis.STEPS, Basis.START, Basis.AGREES, Basis.UNCHECKED):
        found = {name: each for name, each in zip(names, placements, strict=True) if each.basis is basis}
        if not found:
            continue
        who, error = list_names(list(found)), format_seconds(max(each.error_s for each in found.values()))
        moved_s = max(abs(each.correction_s or 0) for each in found.values())
        moved = f" by {'up to ' * (len(found) > 1)}{format_seconds(moved_s)}" * (moved_s > 0)
        notes.append(
            {
                Basis.STEPS: f"The times of {who} were moved{moved}, so that the ranks end their steps together. "
                f"If they ran in lockstep, that is right to about ±{error}.",
                Basis.START: f"The times of {who} were moved to start with the others, as neither clocks nor shared "
                f"steps line them up. They may be off by {error} or more.",
                Basis.AGREES: f"The times of {who} are by another host's clock, which agrees with the ends of the "
                f"steps to about ±{error}.",
                Basis.UNCHECKED: f"The times of {who} are by another host's clock, with no shared steps to check it.",
            }[basis]
        )
    return notes
