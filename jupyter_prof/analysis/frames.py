"""The public DataFrames of a profile."""

import numpy as np
import pandas as pd

from jupyter_prof.analysis.totals import Totals
from jupyter_prof.model.columns import Ints
from jupyter_prof.model.recording import Recording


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
    )


def functions_frame(totals: Totals) -> pd.DataFrame:
    rows = totals.functions.take(np.argsort(-totals.functions.total_s, kind="stable"))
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
    )


def steps_frame(recording: Recording) -> pd.DataFrame:
    steps = recording.steps
    return pd.DataFrame({"step": steps.number, "start_s": steps.start_s, "duration_s": steps.duration_s})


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
    )


def spans_frame(recording: Recording) -> pd.DataFrame:
    """Steps are spans too, in a lane of their own: a step can begin in one call and end in another."""
    spans, steps = recording.spans, recording.steps
    label = np.concatenate([np.full(len(steps), len(recording.labels)), spans.label])
    lane = np.concatenate([np.full(len(steps), len(recording.lanes)), spans.lane])
    frame = pd.DataFrame(
        {
            "name": _texts([*(each.name for each in recording.labels), "step"], label),
            "kind": _texts([*(each.kind for each in recording.labels), "step"], label),
            "process": _texts(["main"], np.zeros(len(label), np.int64)),
            "lane": _texts([*(each.name for each in recording.lanes), "steps"], lane),
            "depth": np.concatenate([np.zeros(len(steps), np.int64), spans.depth]),
            "start_s": np.concatenate([steps.start_s, spans.start_s]),
            "duration_s": np.concatenate([steps.duration_s, spans.duration_s]),
        }
    )
    return frame.sort_values("start_s", kind="stable", ignore_index=True)
