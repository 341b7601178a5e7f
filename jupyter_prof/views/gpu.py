"""What the text and the still report show of GPUs."""

import numpy as np

from jupyter_prof.analysis.detail import first_rows
from jupyter_prof.analysis.gpu.use import PARTS, gpu_of
from jupyter_prof.analysis.totals import Totals
from jupyter_prof.analysis.units import format_seconds, format_share
from jupyter_prof.model.columns import Floats

MOST_GPUS = 16


def gpu_text(seconds: float) -> str:
    """A dash where the GPU was not recorded."""
    return "–" if np.isnan(seconds) else format_seconds(seconds) if seconds else ""


def shares_by_bar(totals: Totals, steps_a_bar: int) -> Floats | None:
    """For each of `PARTS`, its share of each bar's steps. NaN where the GPU was recorded in none of them."""
    gpu = gpu_of(totals)
    if not (gpu and gpu.is_watched.any()):
        return None
    starts = first_rows(totals.recording.steps, steps_a_bar)
    time_s = np.add.reduceat(np.nan_to_num(gpu.step_split[: len(PARTS)]), starts, axis=1)
    whole_s = time_s.sum(axis=0)
    shares: Floats = time_s / np.where(whole_s > 0, whole_s, np.nan)
    return shares


def gpus_rows(totals: Totals) -> list[list[str]]:
    """Where there are several: the shares of each, its process and its name."""
    gpu, rows = gpu_of(totals), []
    if gpu and len(gpu.devices) > 1 and gpu.summed_up.length_s > 0:
        has_processes = len({process for process, _ in gpu.devices}) > 1
        for device, (process, name) in enumerate(gpu.devices[:MOST_GPUS]):
            shares = gpu.split_during(device, gpu.summed_up)[: len(PARTS)] / gpu.summed_up.length_s
            rows.append([*map(format_share, shares.tolist()), process * has_processes, name])
    return rows
