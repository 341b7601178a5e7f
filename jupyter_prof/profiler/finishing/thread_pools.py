"""Notices pools of native threads that are larger than the cores that this process may use."""

import math
import os
from collections.abc import Iterator
from pathlib import Path

from jupyter_prof.model.recording import Recording

LEAST_WORK_S = 0.02
CGROUPS = Path("/sys/fs/cgroup")
NAMES = {"openblas": "OpenBLAS", "mkl": "MKL", "blis": "BLIS", "flexiblas": "FlexiBLAS", "openmp": "OpenMP"}


def pool_notes(recording: Recording) -> Iterator[str]:
    if recording.native_work.cpu_s.sum() < LEAST_WORK_S:
        return
    from threadpoolctl import threadpool_info

    cores, pools = usable_cores(), sorted(threadpool_info(), key=lambda pool: pool["num_threads"] or 0)
    large = {pool["internal_api"]: pool["num_threads"] for pool in pools if (pool["num_threads"] or 0) > cores}
    if large:
        sizes = " and ".join(f"{NAMES.get(name, name)} has {count:,} threads" for name, count in sorted(large.items()))
        yield (
            f"The thread pools exceed the cores: {sizes}, and this process can use {cores:,} core{'s' * (cores > 1)}. "
            f"They take turns, which is slower. Try `threadpoolctl.threadpool_limits({cores})`."
        )


def usable_cores() -> int:
    """A container often sees all of its host's cores, and has a quota of a few."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    for files in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):
        try:
            quota, period = map(int, " ".join((CGROUPS / each).read_text() for each in files).split())
        except (OSError, ValueError):
            continue
        if quota > 0 and period > 0:
            cores = min(cores, math.ceil(quota / period))
    return cores
