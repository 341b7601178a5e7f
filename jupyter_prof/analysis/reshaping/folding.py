"""Makes buckets of a recording's steps, as the recorder does during a run. Totals and counts stay as they are."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np

from jupyter_prof.analysis.counters import steps_at
from jupyter_prof.analysis.reshaping.pooling import added_up
from jupyter_prof.analysis.steps.buckets import rows_of
from jupyter_prof.analysis.steps.recorded import positions
from jupyter_prof.analysis.totals import expand
from jupyter_prof.model.columns import Bools, Floats, Ints, Table
from jupyter_prof.model.recording import OUTSIDE, RankSteps, Recording, Steps, StepTags

FIRST_STEPS, LEAST_SLOWNESS, NEIGHBOURHOOD = 16, 1.5, 16
MOST_CARVED = 1000
_AMOUNTS = ("hits", "count", "time_s", "wait_s", "cpu_s", "growth_bytes")
_SUMMED = ("costs", "calls", "native_work", "line_memory", "step_memory")
_TIMED = {"samples": "time_s", "collections": "start_s"}


def within_rows(recording: Recording, most: int) -> Recording:
    """With about so many rows. The first steps, the newest and the slowest keep their own."""
    steps = recording.steps
    if len(steps) <= most:
        return recording
    slowness = _slowness(steps)
    slow = np.argsort(-slowness, kind="stable")[: most // 8]
    slow = slow[slowness[slow] >= LEAST_SLOWNESS]
    begins = np.append(evenly(steps, most // 2), True)
    begins[: min(FIRST_STEPS, most // 4) + 1] = begins[len(steps) - most // 4 :] = begins[slow] = begins[slow + 1] = (
        True
    )
    if len(epochs := np.flatnonzero(np.diff(recording.step_tags.epoch)) + 1) <= most // 8:
        begins[epochs] = True
    return folded(recording, np.flatnonzero(begins[:-1]))


def evenly(steps: Steps, most: int) -> Bools:
    """Whether each row begins a bucket. Their length is a power of two, so that ranks have bounds in common."""
    spacing = 1 << (-(-int(steps.last[-1] - steps.number[0] + 1) // max(most, 1)) - 1).bit_length()
    begins: Bools = np.diff(steps.number // spacing, prepend=-2) != 0
    return begins


def _slowness(steps: Steps) -> Floats:
    """Each single step against the median of the rows around it. 0 for a bucket."""
    around_s = np.pad(steps.mean_s, (0, -len(steps) % NEIGHBOURHOOD), mode="symmetric").reshape(-1, NEIGHBOURHOOD)
    usual_s = np.repeat(np.sort(around_s)[:, NEIGHBOURHOOD // 2 - 1], NEIGHBOURHOOD)[: len(steps)]
    return np.where(steps.count == 1, steps.duration_s / np.maximum(usual_s, 1e-9), 0)


def folded(recording: Recording, firsts: Ints) -> Recording:
    """With one row for each run of rows that begins at one of these positions. The first is 0."""
    steps, tags = recording.steps, recording.step_tags
    if len(firsts) == len(steps):
        return recording
    number = np.append(np.repeat(steps.number[firsts], np.diff(firsts, append=len(steps))), OUTSIDE)

    def moved(table: Any) -> Any:
        return replace(table, step=number[positions(steps, table.step)])

    tables = {name: added_up(moved(getattr(recording, name))) for name in (*_SUMMED, *_TIMED)}
    start_s, count = steps.start_s[firsts], np.add.reduceat(steps.count, firsts)
    longest_s = np.maximum.reduceat(np.where(steps.count > 1, steps.longest_s, steps.duration_s), firsts)
    duration_s, overhead_s = (np.add.reduceat(each, firsts) for each in (steps.duration_s, steps.overhead_s))
    buckets = Steps(
        steps.number[firsts], start_s, duration_s, overhead_s, count, np.where(count > 1, longest_s, np.nan)
    )
    if len(tags):
        is_shared = np.minimum.reduceat(tags.label, firsts) == np.maximum.reduceat(tags.label, firsts)
        items = np.add.reduceat(np.nan_to_num(tags.items), firsts)
        items[np.logical_and.reduceat(np.isnan(tags.items), firsts)] = np.nan
        tags = StepTags(tags.epoch[firsts], np.where(is_shared, tags.label[firsts], -1), items)
    return replace(recording, **tables, steps=buckets, step_tags=tags, rank_steps=_joined(moved(recording.rank_steps)))


def _joined(rows: RankSteps) -> RankSteps:
    if not len(rows):
        return rows
    rows = rows.take(np.lexsort((rows.start_s, rows.step, rows.process)))
    firsts = np.flatnonzero(np.diff(rows.process, prepend=-1) | np.diff(rows.step, prepend=-2))
    return replace(rows.take(firsts), duration_s=np.add.reduceat(rows.duration_s, firsts))


def on_common_buckets(ranks: Sequence[Recording]) -> list[Recording]:
    """Ranks fold on their own. Afterwards a row of one has the same steps as the row of that number in any other."""
    stepped = [each.steps for each in ranks if len(each.steps)]
    if not any(each.is_folded for each in stepped):
        return list(ranks)
    bounds = reduce(np.union1d, (each.number for each in stepped))
    for steps in stepped:
        bounds = bounds[~_is_inside_bucket(steps, bounds)]
    ends = [end for each in ranks for end in _ends(each)]
    bounds = np.unique(np.concatenate([bounds, ends, *(_lone_stalls(stepped) + after for after in (0, 1))]))
    split = [_split(each, bounds) for each in ranks]
    return [folded(each, np.flatnonzero(np.isin(each.steps.number, bounds))) for each in split]


def _ends(recording: Recording) -> Iterator[int]:
    """The first step and the one after the last, also of each rank of an earlier merge."""
    steps, own = recording.steps, recording.rank_steps
    for numbers in (steps.number, *(own.step[own.process == each] for each in np.unique(own.process))):
        if len(numbers):
            yield from (int(numbers.min()), int(steps.last[rows_of(steps, np.array(numbers.max()))]) + 1)


def _is_inside_bucket(steps: Steps, numbers: Ints) -> Bools:
    """Whether a row holds both that step and the one before it."""
    rows = rows_of(steps, numbers)
    return (rows >= 0) & (numbers > steps.number[rows]) & (numbers <= steps.last[rows])


def _lone_stalls(ranks: list[Steps]) -> Ints:
    """Steps that were far slower in one rank than any in the others' buckets, so that a mean will do for those."""
    slowness = np.concatenate([_slowness(each) for each in ranks])
    slow = np.argsort(-slowness, kind="stable")[: int((slowness >= LEAST_SLOWNESS).sum())]
    numbers, duration_s = (
        np.concatenate([getattr(each, name) for each in ranks])[slow] for name in ("number", "mean_s")
    )
    is_lone = np.ones(len(numbers), bool)
    for steps in ranks:
        rows = rows_of(steps, numbers)
        is_hidden = (rows >= 0) & (steps.count[rows] > 1) & (numbers <= steps.last[rows])
        is_lone &= ~is_hidden | (LEAST_SLOWNESS * steps.longest_s[rows] <= duration_s)
    lone: Ints = numbers[is_lone][:MOST_CARVED]
    return lone


def _split(recording: Recording, bounds: Ints) -> Recording:
    """With the buckets cut before these steps. Each piece gets its share by its number of steps."""
    whole, tags = recording.steps, recording.step_tags
    if not len(whole) or not len(cuts := bounds[_is_inside_bucket(whole, bounds)]):
        return recording
    number = np.union1d(whole.number, cuts)
    owner = rows_of(whole, number)
    count = np.minimum(np.append(number[1:], whole.last[-1] + 1), whole.last[owner] + 1) - number
    # The last entries stand for what is outside the steps.
    before = np.append((number - whole.number[owner]) / whole.count[owner], 0)
    share = np.append(count / whole.count[owner], 1)
    pieces = np.append(np.bincount(owner), 1)

    def shared(table: Any) -> tuple[Any, Ints]:
        own = positions(whole, table.step)
        rows, within = expand(pieces[own])
        piece, table = (np.cumsum(pieces) - pieces)[own[rows]] + within, table.take(rows)
        columns = table.columns().items()
        amounts = {name: _part(each, before[piece], share[piece]) for name, each in columns if name in _AMOUNTS}
        return replace(table, step=np.append(number, OUTSIDE)[piece], **amounts), piece

    start_s = whole.start_s[owner] + whole.duration_s[owner] * before[:-1]
    duration_s, overhead_s = (each[owner] * share[:-1] for each in (whole.duration_s, whole.overhead_s))
    steps = Steps(number, start_s, duration_s, overhead_s, count, np.where(count > 1, whole.longest_s[owner], np.nan))
    tables: dict[str, Any] = {name: shared(getattr(recording, name))[0] for name in _SUMMED}
    for name, column in _TIMED.items():
        table: Table = getattr(recording, name)
        step, found = table.columns()["step"], steps_at(steps, table.columns()[column])
        is_within = (step != OUTSIDE) & (found != OUTSIDE) & (rows_of(whole, found) == rows_of(whole, step))
        tables[name] = replace(getattr(recording, name), step=np.where(is_within, found, step))
    own, piece = shared(recording.rank_steps)
    own = replace(own, start_s=own.start_s + own.duration_s * before[piece], duration_s=own.duration_s * share[piece])
    tags = replace(tags.take(owner), items=tags.items[owner] * share[:-1]) if len(tags) else tags
    return replace(recording, **tables, steps=steps, step_tags=tags, rank_steps=own)


def _part(amounts: Floats | Ints, before: Floats, share: Floats) -> Floats | Ints:
    """Whole numbers stay whole, and add up."""
    if amounts.dtype.kind == "f":
        return amounts * share
    # Both ends are rounded alike, whichever piece they are worked out for.
    low, high = (np.floor(amounts * each + 0.5 + 1e-4).astype(np.int64) for each in (before, before + share))
    return high - low
