"""Memory and native work, by the rows of `Totals.lines`."""

import numpy as np

from jupyter_prof.analysis.totals import Totals, sum_by
from jupyter_prof.model.columns import Floats, Ints

FEWEST_CORES_SHOWN = 1.2


def memory_rows(totals: Totals) -> Ints:
    """For each row of `Recording.line_memory`, its line's row, or -1."""
    memory, lines = totals.recording.line_memory, totals.lines
    keys, wanted = np.append(lines.source << 32 | lines.line, -1), memory.source << 32 | memory.line
    rows = np.searchsorted(keys[:-1], wanted)
    return np.where(keys[rows] == wanted, rows, -1)


def memory_by_line(totals: Totals) -> list[tuple[int, int, bool, int, int]]:
    """The source, line, whether it is on a GPU, growth and peak. The greatest of either comes first."""
    memory = totals.recording.line_memory
    keys, groups = np.unique((memory.source << 32 | memory.line) << 1 | memory.on_gpu, return_inverse=True)
    growth, peak = sum_by(groups, memory.growth_bytes, len(keys)), np.zeros(len(keys), np.int64)
    np.maximum.at(peak, groups, memory.peak_bytes)
    order = np.argsort(-np.maximum(growth, peak), kind="stable")
    return [
        (key >> 33, key >> 1 & 0xFFFFFFFF, bool(key & 1), int(grown), most)
        for key, grown, most in zip(keys[order].tolist(), growth[order].tolist(), peak[order].tolist(), strict=True)
        if grown or most
    ]


def cores_in_use(totals: Totals) -> Floats:
    """For each line, the cores that worked while it ran. Zero where native threads added too little to show."""
    lines, work = totals.lines, totals.recording.native_work
    cpu_s = totals.line_paths.totals(sum_by(work.node, work.cpu_s, len(totals.recording.nodes)), len(lines))
    cores = np.divide(lines.total_s - lines.wait_s + cpu_s, lines.total_s, out=cpu_s * 0, where=lines.total_s > 0)
    return np.where(cores >= FEWEST_CORES_SHOWN, cores, 0)
