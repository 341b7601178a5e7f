"""The public DataFrames of a comparison."""

import numpy as np
import pandas as pd

from jupyter_prof.analysis.comparison.changes import Change, Difference
from jupyter_prof.analysis.steps.buckets import every_number


def lines_frame(difference: Difference) -> pd.DataFrame:
    changes = difference.lines
    frame = _side_by_side(changes, ["file", "function", "source"], "hits")
    return frame.assign(within_spread=np.array([change.within_spread for change in changes], bool))


def functions_frame(difference: Difference) -> pd.DataFrame:
    return _side_by_side(difference.functions, ["function", "file"], "calls")


def steps_frame(difference: Difference) -> pd.DataFrame:
    steps = difference.before.recording.steps, difference.after.recording.steps
    before, after = (pd.Series(np.repeat(each.mean_s, each.count), index=every_number(each)) for each in steps)
    frame = pd.DataFrame({"duration_before_s": before, "duration_after_s": after, "change_s": after - before})
    return frame.sort_index().rename_axis("step").reset_index()


def _side_by_side(changes: list[Change], texts: list[str], count: str) -> pd.DataFrame:
    frame = pd.DataFrame({name: [getattr(change.latest, name) for change in changes] for name in texts}, dtype=object)
    frame["status"] = pd.Series([change.status for change in changes], dtype=object)
    sides = {"before": [change.before for change in changes], "after": [change.after for change in changes]}
    for when, each in sides.items():
        frame[f"line_{when}"] = pd.array([side.line if side.file else None for side in each], "Int64")
    for when, each in sides.items():
        frame[f"{count}_{when}"] = np.array([side.count for side in each], np.int64)
    for name in ("total", "self"):
        for when, each in sides.items():
            frame[f"{name}_{when}_s"] = np.array([getattr(side, f"{name}_s") for side in each], np.float64)
    return frame.assign(change_s=np.array([change.change_s for change in changes], np.float64))
