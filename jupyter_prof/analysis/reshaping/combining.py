"""Makes one recording of those of several processes."""

import re
from collections.abc import Sequence
from dataclasses import fields, replace
from typing import Any

import numpy as np

from jupyter_prof.analysis.launches import watches_of
from jupyter_prof.analysis.reshaping.pooling import Index, added_up, moved_origin, pooled
from jupyter_prof.analysis.steps.recorded import positions
from jupyter_prof.analysis.wording import list_names
from jupyter_prof.model.columns import Table
from jupyter_prof.model.recording import Entry, Process, RankSteps, Recording, Spans, Steps, StepTags

MOST_SPANS = 2_000_000
_OF_THE_FIRST = ("steps", "step_tags", "collections", "pauses")


def as_process(recording: Recording, process: Process) -> Recording:
    """Names a recording of one process. A trace that has several keeps their names behind this one."""
    own = recording.lanes[0].process
    lanes = tuple(
        replace(each, process=process.name if each.process == own else f"{process.name}: {each.process}")
        for each in recording.lanes
    )
    names = list(dict.fromkeys(each.process for each in lanes))[1:]
    others = (replace(process, name=name, role="child", process_id=0, rank=-1) for name in names)
    return replace(recording, lanes=lanes, processes=(process, *others))


def shifted(recording: Recording, offset_s: float) -> Recording:
    """With all its times this much later."""
    if not offset_s:
        return recording
    tables: dict[str, Any] = {}
    for name, table in vars(recording).items():
        # A cost's `time_s` is an amount.
        if isinstance(table, Table) and len(table) and name != "costs":
            times = {key: each for key, each in table.columns().items() if key in ("start_s", "time_s", "launch_s")}
            tables[name] = replace(table, **{key: each + offset_s for key, each in times.items()})
    if graph := recording.graph:
        graph = replace(graph, nodes=tuple(replace(each, start_s=each.start_s + offset_s) for each in graph.nodes))
    return replace(
        recording,
        **tables,
        graph=graph,
        start_s=recording.start_s + offset_s,
        reference_s=recording.reference_s + offset_s,
        entries=tuple(
            Entry(each.category, each.name, each.value, each.time_s + offset_s) for each in recording.entries
        ),
        processes=tuple(replace(each, start_s=each.start_s + offset_s) for each in recording.processes),
    )


def as_rank(recording: Recording) -> Recording:
    """Keeps the steps of the first process in `rank_steps`, and its counters and entries apart from other ranks'."""
    steps = recording.steps
    own = RankSteps(np.zeros(len(steps), np.int64), steps.number, steps.start_s, steps.duration_s)
    return with_values_of(recording.processes[0].name, replace(recording, rank_steps=own))


def with_values_of(name: str, recording: Recording) -> Recording:
    """With this name in front of its counters, and of its entries' categories."""

    def named(text: str) -> str:
        return f"{name}: {text}" if text else name

    counters = (replace(each, name=named(each.name), device=named(each.device)) for each in recording.counters)
    entries = (Entry(named(each.category), each.name, each.value, each.time_s) for each in recording.entries)
    return replace(recording, counters=tuple(counters), entries=tuple(entries))


def with_steps_of_ranks(recording: Recording, tagged: Recording, ranks: Sequence[Recording] = ()) -> Recording:
    """A step begins when the last rank has begun it, so one that keeps the others waiting lengthens its own step.

    `tagged` is a rank whose epochs, labels and overhead stand for all. Folded `ranks` are on common buckets.
    """
    rows = recording.rank_steps
    numbers, step = np.unique(rows.step, return_inverse=True)
    start_s, end_s = np.full(len(numbers), -np.inf), np.full(len(numbers), -np.inf)
    np.maximum.at(start_s, step, rows.start_s)
    np.maximum.at(end_s, step, rows.start_s + rows.duration_s)
    start_s = np.maximum.accumulate(start_s)
    duration_s = (np.minimum(end_s, np.append(start_s[1:], np.inf)) - start_s).clip(0)

    is_known = np.isin(tagged.steps.number, numbers)
    known, overhead_s = np.searchsorted(numbers, tagged.steps.number[is_known]), np.zeros(len(numbers))
    overhead_s[known] = tagged.steps.overhead_s[is_known]
    tags, labels = StepTags.from_rows(), recording.step_labels
    if len(tagged.step_tags):
        own, labels = tagged.step_tags.take(is_known), tagged.step_labels
        tags = StepTags(np.full(len(numbers), -1), np.full(len(numbers), -1), np.full(len(numbers), np.nan))
        for column in fields(tags):
            getattr(tags, column.name)[known] = getattr(own, column.name)
    steps = Steps(numbers, start_s, duration_s, np.minimum(overhead_s, duration_s))
    if any(each.steps.is_folded for each in ranks):
        own_steps = Steps.concat([each.steps for each in ranks])
        row, count, longest_s = (
            positions(steps, own_steps.number),
            np.ones(len(steps) + 1, np.int64),
            np.full(len(steps) + 1, np.nan),
        )
        np.maximum.at(count, row, own_steps.count)
        np.fmax.at(longest_s, row, own_steps.longest_s)
        steps = replace(steps, count=count[:-1], longest_s=longest_s[:-1])
    return replace(recording, steps=steps, step_tags=tags, step_labels=labels)


def combine(parts: Sequence[Recording], origin_from: int = 0) -> Recording:
    """The parts share a clock and the numbers of their steps, and no two of their `processes` have one name.

    What a run has only one of, such as its steps and its duration, is the first part's. So are the cell and the
    graph, if it has them.
    """
    parts, index = _with_shared_files(parts), Index()
    if any(len(part.watches) for part in parts):
        parts = [replace(part, watches=watches_of(part)) for part in parts]
    first, places = parts[0], [index.add(part) for part in parts]
    tables: dict[str, Any] = {}
    for name, table in vars(first).items():
        if isinstance(table, Table) and name not in (*_OF_THE_FIRST, "sites", "nodes", "spans"):
            tables[name] = pooled([getattr(part, name) for part in parts], places)
            # Each lane is in one part, so the costs have their keys already.
            if name != "costs":
                tables[name] = added_up(tables[name], is_sequence=False)
    tables["events"] = tables["events"].take(np.argsort(tables["events"].time_s, kind="stable"))
    tables["readings"] = tables["readings"].take(np.lexsort((tables["readings"].time_s, tables["readings"].counter)))
    kept, span_notes = _fewer_spans([part.spans for part in parts])
    return replace(
        first,
        **tables,
        **index.tables(),
        spans=pooled(kept, places, by="start_s"),
        cell=next(
            (int(each["sources"][part.cell]) for part, each in zip(parts, places, strict=True) if part.cell >= 0), -1
        ),
        graph=next((part.graph for part in parts if part.graph), None),
        memory_detail=max((part.memory_detail for part in parts), key=lambda each: (each == "lines", bool(each))),
        step_origin=moved_origin(parts[origin_from].step_origin, places[origin_from]),
        entries=tuple(sorted((entry for part in parts for entry in part.entries), key=lambda entry: entry.time_s)),
        unsynced_devices=tuple(dict.fromkeys(device for part in parts for device in part.unsynced_devices)),
        notes=(*_notes(parts), *span_notes),
    )


def _fewer_spans(tables: list[Spans]) -> tuple[list[Spans], list[str]]:
    """The times of devices are worked out from their spans, so those all stay."""
    total = sum(map(len, tables))
    if total <= MOST_SPANS or any("launch_s" in each.columns() for each in tables):
        return tables, []
    kept = [longest_spans(each, MOST_SPANS // len(tables)) for each in tables]
    return kept, [f"The timeline leaves out the {total - sum(map(len, kept)):,} shortest of {total:,} spans."]


def longest_spans(spans: Spans, most: int) -> Spans:
    """In their order. No span is longer than one that holds it, so none loses its parent."""
    return spans if len(spans) <= most else spans.take(np.sort(np.lexsort((spans.depth, -spans.duration_s))[:most]))


def _with_shared_files(parts: Sequence[Recording]) -> list[Recording]:
    """One text can have another path or cell number on each machine, and one name can stand for several texts."""
    text_of: dict[str, str] = {}
    file_of: dict[tuple[str, str], str] = {}
    renamed = []
    for part in parts:
        sources, taken = [], {each.file for each in part.sources}
        for source in part.sources:
            key, file = (re.sub(r"^.*[/\\]|(?<=^Cell In)\[\d*\]", "", source.file), source.text), source.file
            if source.text and text_of.get(file) != source.text:
                if key in file_of and file_of[key] not in taken:
                    file = file_of[key]
                elif file in text_of:
                    file = f"{file} of {part.processes[0].name}"
                taken.add(file)
                text_of[file] = source.text
                file_of.setdefault(key, file)
            sources.append(source if file == source.file else replace(source, file=file))
        if graph := part.graph:
            files = {old.file: new.file for old, new in zip(part.sources, sources, strict=True)}
            places = (replace(each, file=files.get(each.file, each.file)) for each in graph.places)
            graph = replace(graph, places=tuple(places))
        renamed.append(replace(part, sources=tuple(sources), graph=graph))
    return renamed


def _notes(parts: Sequence[Recording]) -> list[str]:
    """The first part's, then one of each kind from the others, however their figures differ."""
    holders: dict[str, tuple[str, list[str]]] = {}
    for part in parts:
        for note in part.notes:
            holders.setdefault(re.sub(r"\d[\d.,]*( [nµm]?s\b)?", "0", note), (note, []))[1].append(
                part.processes[0].name
            )
    first, is_cell = parts[0], parts[0].processes[0].role == "main"
    notes = list(first.notes) if is_cell else []
    for note, names in holders.values():
        names = list(dict.fromkeys(names))
        if not (is_cell and first.processes[0].name in names):
            notes.append(note if len(names) == len(parts) else f"In {list_names(names)}: {note}")
    return notes
