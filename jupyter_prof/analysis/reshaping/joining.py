"""Joins the consecutive parts of one run, as a journal holds them, into one recording."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from jupyter_prof.analysis.nesting import restacked
from jupyter_prof.analysis.reshaping.pooling import Index, added_up, moved, moved_origin
from jupyter_prof.model.columns import Table
from jupyter_prof.model.recording import OUTSIDE, Pauses, Recording, Spans, StepMemory, StepOrigin, Steps, StepTags

ROUNDING_S = 1e-9
ORIGIN_CHANGED = "Another loop was taken as the steps during the run. What ran before that is outside the steps."


def join(parts: Sequence[Recording]) -> Recording:
    """There is at least one part. A part may leave out the text of a source that an earlier part has."""
    index = Index()
    places = [index.add(part) for part in parts]
    origins = [moved_origin(part.step_origin, each) for part, each in zip(parts, places, strict=True)]
    first_kept = _first_with_last_steps(parts, origins)
    had_other_steps = any(len(part.steps) for part in parts[:first_kept])
    parts = [*map(_without_steps, parts[:first_kept]), *_bridged(parts[first_kept:])]

    def pieces(name: str) -> list[Any]:
        return [moved(getattr(part, name), each) for part, each in zip(parts, places, strict=True)]

    first, last = parts[0], parts[-1]
    special = ("sites", "nodes", "spans", "step_tags")
    names = [name for name, value in vars(last).items() if isinstance(value, Table) and name not in special]
    tables: dict[str, Any] = {name: added_up(type(getattr(last, name)).concat(pieces(name))) for name in names}
    tables["pauses"] = _mended_pauses(tables["pauses"])
    notes = [note for part in parts for note in part.notes] + [ORIGIN_CHANGED] * had_other_steps
    return replace(
        last,
        **tables,
        **index.tables(),
        start_s=first.start_s,
        wall_s=max(last.start_s + last.wall_s - first.start_s, 0.0),
        overhead_s=sum(part.overhead_s for part in parts),
        cell=int(places[-1]["sources"][last.cell]),
        step_origin=next(filter(None, reversed(origins[first_kept:])), None),
        step_tags=_tags(parts, pieces("step_tags"), tables["steps"]),
        # A part has the spans that ended in it, so its depths leave out those that were still open.
        spans=restacked(Spans.concat(pieces("spans"))),
        entries=tuple(entry for part in parts for entry in part.entries),
        unsynced_devices=tuple(dict.fromkeys(device for part in parts for device in part.unsynced_devices)),
        notes=tuple(dict.fromkeys(notes)),
    )


def _first_with_last_steps(parts: Sequence[Recording], origins: list[StepOrigin | None]) -> int:
    """The first part whose steps are those of the same loop, and in the same count, as the last steps."""
    first, loop, number = 0, None, -1
    for position, (part, origin) in enumerate(zip(parts, origins, strict=True)):
        if len(part.steps):
            own = origin and (origin.description, origin.source, origin.line)
            if number >= 0 and (own != loop or part.steps.number[0] < number):
                first = position
            loop, number = own, int(part.steps.number[-1])
    return first


def _bridged(parts: Sequence[Recording]) -> Iterator[Recording]:
    """A fold can take the first cuts of a part. Its first row then reaches back to the step that was running."""
    running = None
    for part in parts:
        steps = part.steps
        if steps.is_folded and running is not None and (first := int(steps.number[0])) > running + 1:
            tables: dict[str, Any] = {
                name: replace(table, step=np.where(table.step == first, running, table.step))  # type: ignore[call-arg]
                for name, table in vars(part).items()
                if isinstance(table, Table) and hasattr(table, "step")
            }
            number, count = (
                np.append(running, steps.number[1:]),
                np.append(steps.last[0] + 1 - running, steps.count[1:]),
            )
            yield replace(part, **tables, steps=replace(steps, number=number, count=count))
        else:
            yield part
        running = int(steps.number[-1]) if len(steps) else running


def _without_steps(part: Recording) -> Recording:
    tables: dict[str, Any] = {
        name: replace(table, step=np.full(len(table), OUTSIDE))  # type: ignore[call-arg]
        for name, table in vars(part).items()
        if isinstance(table, Table) and hasattr(table, "step")
    }
    tables |= {"steps": Steps.from_rows(), "step_tags": StepTags.from_rows(), "step_memory": StepMemory.from_rows()}
    return replace(part, **tables)


def _tags(parts: Sequence[Recording], pieces: list[StepTags], steps: Steps) -> StepTags:
    """What is known of a step can come with any of its pieces, and the last to know it holds."""
    if not any(map(len, pieces)):
        return StepTags.from_rows()
    numbers = np.concatenate([part.steps.number for part in parts if len(part.step_tags)])
    rows, columns = np.searchsorted(steps.number, numbers), []
    for column in vars(StepTags.concat(pieces)).values():
        is_float = column.dtype.kind == "f"
        is_known = ~np.isnan(column) if is_float else column != -1
        columns.append(np.full(len(steps), np.nan if is_float else -1, column.dtype))
        columns[-1][rows[is_known]] = column[is_known]
    return StepTags(*columns)


def _mended_pauses(pauses: Pauses) -> Pauses:
    if not len(pauses):
        return pauses
    end_s = pauses.start_s + pauses.duration_s
    starts = np.flatnonzero(np.append(True, pauses.start_s[1:] > end_s[:-1] + ROUNDING_S))
    return Pauses(pauses.start_s[starts], np.maximum.reduceat(end_s, starts) - pauses.start_s[starts])
