"""The public DataFrames of a profile."""

from copy import deepcopy
from typing import Any

import numpy as np
import pandas as pd

from jupyter_prof.analysis.counters import energy_by_step
from jupyter_prof.analysis.gpu.use import SPLIT, GpuTime, gpu_by_function, gpu_by_line, gpu_by_step_line, gpu_of
from jupyter_prof.analysis.launches import cause_times
from jupyter_prof.analysis.processes.lanes import lane_processes, processes_of, steps_by_process, with_own_steps
from jupyter_prof.analysis.processes.use import ProcessUse
from jupyter_prof.analysis.steps.buckets import every_number
from jupyter_prof.analysis.steps.pauses import ROUNDING_S, recorded_one_by_one, recorded_steps
from jupyter_prof.analysis.steps.recorded import positions
from jupyter_prof.analysis.totals import Totals, sum_by
from jupyter_prof.model.columns import Floats, Ints
from jupyter_prof.model.recording import OUTSIDE, LineMemory, Recording, StepMemory, Steps


def _texts(values: list[str], rows: Ints | None = None) -> "pd.Series[str]":
    column = np.array(values, object)
    return pd.Series(column if rows is None else column[rows], dtype=object)


def _files(recording: Recording, sources: Ints) -> "pd.Series[str]":
    return _texts([source.file for source in recording.sources], sources)


def lines_frame(totals: Totals) -> pd.DataFrame:
    recording, lines = totals.recording, totals.lines
    places = zip(lines.source.tolist(), lines.line.tolist(), strict=True)
    return pd.DataFrame(
        {
            "file": _files(recording, lines.source),
            "line": lines.line,
            "function": _texts([function.name for function in recording.functions], lines.function),
            "source": _texts([recording.sources[source].line(line).strip() for source, line in places]),
            "hits": lines.hits,
            "total_s": lines.total_s,
            "self_s": lines.self_s,
            "wait_s": lines.wait_s,
            "exact": lines.exact,
        }
        | _gpu(gpu_by_line(totals))
        | _line_memory(totals, lines.source << 32 | lines.line, by_step=False)
    )


def functions_frame(totals: Totals) -> pd.DataFrame:
    order = np.argsort(-totals.functions.total_s, kind="stable")
    rows = totals.functions.take(order)
    functions = [totals.recording.functions[index] for index in rows.function]
    return pd.DataFrame(
        {
            "function": _texts([function.name for function in functions]),
            "file": _files(totals.recording, np.array([function.source for function in functions], np.int64)),
            "line": np.array([function.line for function in functions], np.int64),
            "calls": rows.calls,
            "total_s": rows.total_s,
            "self_s": rows.self_s,
            "exact": np.array([function.exact for function in functions], bool),
        }
        | {name: column[order] for name, column in _gpu(gpu_by_function(totals)).items()}
    )


def _gpu(times: tuple[Floats, Floats] | None) -> dict[str, Floats]:
    return {"gpu_s": times[0], "gpu_self_s": times[1]} if times else {}


def gpus_frame(totals: Totals) -> pd.DataFrame:
    gpu = gpu_of(totals) or GpuTime(totals.recording)
    devices, times = gpu.devices, np.zeros((len(gpu.devices), 3 + len(SPLIT)))
    for device, launched_s in enumerate(sum_by(gpu.launched.device, gpu.launched.gpu_s, len(devices))):
        time = gpu.in_use(device)
        start_s = time.start_s[0] if len(time) else np.nan
        times[device] = [start_s, time.length_s, launched_s, *gpu.split_during(device, time)]
    names = {"process": _texts([each[0] for each in devices]), "device": _texts([each[1] for each in devices])}
    columns = ["start_s", "duration_s", "gpu_s", *(f"gpu_{part}_s" for part in SPLIT)]
    return pd.DataFrame(names | dict(zip(columns, times.T, strict=True)))


def steps_frame(totals: Totals) -> pd.DataFrame:
    recording, steps = totals.recording, totals.recording.steps
    columns: dict[str, Any] = {"step": steps.number, "start_s": steps.start_s, "duration_s": steps.duration_s}
    if len(recording.pauses) or recording.provenance.options.get("schedule"):
        columns["recorded"] = recorded_steps(recording)
    tags = recording.step_tags
    if (tags.epoch >= 0).any():
        columns["epoch"] = tags.epoch
    if (tags.label >= 0).any():
        columns["label"] = _texts([*recording.step_labels, ""], tags.label)
    if not np.isnan(tags.items).all():
        with np.errstate(divide="ignore", invalid="ignore"):
            columns |= {"items": tags.items, "items_per_s": tags.items / steps.duration_s}
    if (energy := energy_by_step(recording)) is not None:
        columns["energy_j"] = energy
    if gpu := gpu_of(totals):
        columns["gpu_s"] = gpu.by_step
        columns |= {f"gpu_{part}_s": part_s for part, part_s in zip(SPLIT, gpu.step_split, strict=True)}
    memory = recording.step_memory
    columns |= _memory(recording, memory, memory.step, steps.number)
    return _one_by_one(recording, columns) if steps.is_folded else pd.DataFrame(columns)


def _one_by_one(recording: Recording, by_row: dict[str, Any]) -> pd.DataFrame:
    """Each step of a bucket gets an equal share of what adds up."""
    steps, columns = recording.steps, dict[str, Any]()
    numbers = every_number(steps)
    within = numbers - np.repeat(steps.number, steps.count)
    for name, column in by_row.items():
        if name == "step":
            columns[name] = numbers
        elif name == "start_s":
            columns[name] = np.repeat(steps.mean_s, steps.count)
            columns[name] *= within
            columns[name] += np.repeat(column, steps.count)
        elif name == "recorded":
            columns[name] = recorded_one_by_one(recording, numbers)
        elif name == "label":
            columns[name] = pd.Series(np.repeat(column.to_numpy(), steps.count), dtype=object)
        elif name.endswith("growth_bytes"):
            each, left = np.divmod(column, steps.count)
            columns[name] = np.repeat(each, steps.count) + (within < np.repeat(left, steps.count))
        elif name in ("epoch", "items_per_s") or name.endswith("peak_bytes"):
            columns[name] = np.repeat(column, steps.count)
        else:
            columns[name] = np.repeat(steps.per_step(column), steps.count)
    return pd.DataFrame(columns | {"folded": np.repeat(steps.count > 1, steps.count)}, copy=False)


def _counts(steps: Steps, numbers: Ints) -> dict[str, Ints]:
    """In a folded run, how many steps each row of a table stands for."""
    return {"steps": np.append(steps.count, 0)[positions(steps, numbers)]} if steps.is_folded else {}


def _memory(recording: Recording, table: LineMemory | StepMemory, keys: Ints, wanted: Ints) -> dict[str, Ints]:
    """Columns with a row for each wanted key, which are in order. There are none where memory was not measured."""
    is_measured = recording.memory_detail == "lines" or (recording.memory_detail and isinstance(table, StepMemory))
    if not (len(table) or is_measured):
        return {}
    columns: dict[str, Ints] = {}
    is_wanted = np.isin(keys, wanted)
    for prefix, on_device in [("", ~table.on_gpu), *[("gpu_", table.on_gpu)] * bool(table.on_gpu.any())]:
        growth, peak = np.zeros(len(wanted), np.int64), np.zeros(len(wanted), np.int64)
        kept = is_wanted & on_device
        rows = np.searchsorted(wanted, keys[kept])
        np.add.at(growth, rows, table.growth_bytes[kept])
        np.maximum.at(peak, rows, table.peak_bytes[kept])
        columns |= {f"{prefix}growth_bytes": growth, f"{prefix}peak_bytes": peak}
    return columns


def _line_memory(totals: Totals, wanted: Ints, by_step: bool) -> dict[str, Ints]:
    memory, places = totals.recording.line_memory, totals.lines.source << 32 | totals.lines.line
    keys = memory.source << 32 | memory.line
    if by_step:
        keys = np.where(np.isin(keys, places), memory.step * len(places) + np.searchsorted(places, keys), -1)
    return _memory(totals.recording, memory, keys, wanted)


def step_lines_frame(totals: Totals) -> pd.DataFrame:
    rows, lines = totals.step_lines, totals.lines
    return pd.DataFrame(
        {
            "step": rows.step,
            "file": _files(totals.recording, lines.source[rows.row]),
            "line": lines.line[rows.row],
            "total_s": rows.total_s,
            "self_s": rows.self_s,
        }
        | _gpu(gpu_by_step_line(totals))
        | _line_memory(totals, rows.step * len(lines) + rows.row, by_step=True)
        | _counts(totals.recording.steps, rows.step)
    )


def processes_frame(use: ProcessUse) -> pd.DataFrame:
    processes = use.processes
    return pd.DataFrame(
        {
            "process": _texts([each.name for each in processes]),
            "role": _texts([each.role for each in processes]),
            "host": _texts([each.host for each in processes]),
            "pid": np.array([each.process_id for each in processes], np.int64),
            "rank": np.array([each.rank for each in processes], np.int64),
            "tasks": np.rint(use.whole.tasks).astype(np.int64),
            "busy_s": np.where(use.is_lost, np.nan, use.whole.busy_s),
            "loss": _texts([each.loss for each in processes]),
        }
    )


def process_steps_frame(recording: Recording, use: ProcessUse) -> pd.DataFrame:
    rows = use.in_steps(np.arange(len(recording.steps)))
    return pd.DataFrame(
        {
            "process": _texts([each.name for each in use.processes], rows.process),
            "step": recording.steps.number[rows.column],
            "busy_s": rows.busy_s,
            "wait_s": rows.room_s - rows.busy_s,
        }
        | _counts(recording.steps, recording.steps.number[rows.column])
    )


def process_lines_frame(totals: Totals) -> pd.DataFrame:
    recording, costs, lines, paths = totals.recording, totals.recording.costs, totals.lines, totals.line_paths
    pairs, pair = np.unique(lane_processes(recording)[costs.lane] << 32 | costs.node, return_inverse=True)
    position, row = paths.spread(pairs & 0xFFFFFFFF)
    keys, group = np.unique(pairs[position] >> 32 << 32 | row, return_inverse=True)
    hits, time_s = (sum_by(pair, each, len(pairs))[position] for each in (costs.hits, costs.time_s))
    is_own = row == paths.nearest[pairs[position] & 0xFFFFFFFF]
    return pd.DataFrame(
        {
            "process": _texts([each.name for each in processes_of(recording)], keys >> 32),
            "file": _files(recording, lines.source[keys & 0xFFFFFFFF]),
            "line": lines.line[keys & 0xFFFFFFFF],
            "hits": sum_by(group, hits * is_own, len(keys)).astype(np.int64),
            "total_s": sum_by(group, time_s, len(keys)),
            "self_s": sum_by(group, time_s * is_own, len(keys)),
        }
    )


def spans_frame(recording: Recording) -> pd.DataFrame:
    """Steps are spans too, in a lane of their own: a step can begin in one call and end in another."""
    spans, steps = recording.spans, steps_by_process(recording)
    owners = [each.name for each in processes_of(recording)]
    label = np.concatenate([np.full(len(steps), len(recording.labels)), spans.label])
    lane = np.concatenate([len(recording.lanes) + steps.process, spans.lane])
    frame = pd.DataFrame(
        {
            "name": _texts([*(each.name for each in recording.labels), "step"], label),
            "kind": _texts([*(each.kind for each in recording.labels), "step"], label),
            "process": _texts([*(each.process for each in recording.lanes), *owners], lane),
            "lane": _texts([*(each.name for each in recording.lanes), *["steps"] * len(owners)], lane),
            "depth": np.concatenate([np.zeros(len(steps), np.int64), spans.depth]),
            "start_s": np.concatenate([steps.start_s, spans.start_s]),
            "duration_s": np.concatenate([steps.duration_s, spans.duration_s]),
        }
    )
    for name, column in _label_columns(recording, label).items():
        frame[name] = column
    for name, column in _counts(recording.steps, steps.step).items():
        frame[name] = np.append(column, np.zeros(len(spans), np.int64))
    if (spans.node >= 0).any():
        time_s = cause_times(spans)
        step = np.append(steps.step, with_own_steps(recording, spans.lane, time_s, _steps_at(recording.steps, time_s)))
        for name, column in _causes(recording, step, np.append(np.full(len(steps), -1), spans.node)).items():
            frame[name] = column
    if not np.isnan(spans.launch_s).all():
        frame["launch_s"] = np.append(np.full(len(steps), np.nan), spans.launch_s)
    if not np.isnan(spans.payload).all():
        frame["payload"] = np.append(np.full(len(steps), np.nan), spans.payload)
    return frame.sort_values("start_s", kind="stable", ignore_index=True)


def _label_columns(recording: Recording, label: Ints) -> dict[str, Any]:
    """Those that any of these rows has a value in. The place after the last label stands for a step."""
    names = ("color", "category", "domain", "detail")
    values = {name: [*(getattr(each, name) for each in recording.labels), ""] for name in names}
    used = np.flatnonzero(np.bincount(label)).tolist()
    return {name: _texts(texts, label) for name, texts in values.items() if any(texts[each] for each in used)}


def _steps_at(steps: Steps, time_s: Floats) -> Ints:
    row = np.searchsorted(steps.start_s, time_s + ROUNDING_S, "right") - 1
    is_within = time_s < np.append(steps.start_s + steps.duration_s, -np.inf)[row]
    return np.where(is_within, np.append(steps.number, OUTSIDE)[row], OUTSIDE)


def _causes(recording: Recording, step: Ints, node: Ints) -> dict[str, Any]:
    """The step and the user's line that caused each row. An unknown line is 0, in no file. A trace has functions."""
    totals = Totals(recording)
    if recording.cell < 0 and not len(totals.lines):
        function = np.append(totals.function_paths.nearest, -1)[node]
        return {"step": step, "function": _texts([*(each.name for each in recording.functions), ""], function)}
    lines, row = totals.lines, np.append(totals.line_paths.nearest, -1)[node]
    files = [*(recording.sources[each].file for each in lines.source.tolist()), ""]
    return {"step": step, "file": _texts(files, row), "line": np.append(lines.line, 0)[row]}


def counters_frame(recording: Recording) -> pd.DataFrame:
    readings, counters = recording.readings, recording.counters
    return pd.DataFrame(
        {
            "name": _texts([each.name for each in counters], readings.counter),
            "unit": _texts([each.unit for each in counters], readings.counter),
            "time_s": readings.time_s,
            "value": readings.value,
        }
    )


def events_frame(names: list[str], time_s: Floats | list[float]) -> pd.DataFrame:
    return pd.DataFrame({"name": _texts(names), "time_s": np.array(time_s, np.float64)})


def recorded_events_frame(recording: Recording) -> pd.DataFrame:
    events = recording.events
    frame = events_frame([recording.labels[each].name for each in events.label], events.time_s - recording.reference_s)
    if (events.node >= 0).any() or any(each.domain for each in recording.labels):
        frame = frame.assign(**_label_columns(recording, events.label))
    if (events.node >= 0).any():
        frame = frame.assign(**_causes(recording, _steps_at(recording.steps, events.time_s), events.node))
    return frame if np.isnan(events.payload).all() else frame.assign(payload=events.payload)


def entries_frame(rows: list[tuple[str, str, Any]]) -> pd.DataFrame:
    """The values are copies, and stay what they were: an int beside a float is still an int."""
    names = ("category", "name", "value")
    return pd.DataFrame(
        {name: pd.Series([deepcopy(row[index]) for row in rows], dtype=object) for index, name in enumerate(names)}
    )
