"""Names the cluster's workers, and puts what each handed in on the run's clock."""

import re
import socket
from dataclasses import replace
from typing import Any

from jupyter_prof.backends.dask.clocks import Offset, offset
from jupyter_prof.backends.shared.briefing import absent, handed_in
from jupyter_prof.contract.reported import Followed
from jupyter_prof.model.recording import Process

CUT_OFF = "was cut off with the scheduler before it had handed in its recording"


def followed(workers: list[dict[str, Any]], own: Offset, taken: set[str], end: float) -> list[Followed]:
    """`own` is this process's clock against the scheduler's. Other processes of the run have the `taken` names."""
    found, prefix = [], "Dask " * any(each.startswith("worker") for each in taken)
    for worker in sorted(workers, key=lambda each: (_natural(each["name"]), each["number"])):
        name = _name(worker["name"], prefix, taken)
        taken = taken | {name}
        process = Process(name, "worker", "Dask", process_id=worker["pid"] or 0, slots=max(worker["slots"], 1))
        if "data" in worker:
            found.append(_placed(bytes(worker["data"]), process, offset(worker["clocks"]).against(own)))
        else:
            since = worker["since"] + own.ahead_s
            until = min(worker["at"] + own.ahead_s, end) if "at" in worker else end
            lost = replace(process, loss=worker.get("loss", CUT_OFF), duration_s=max(until - since, 0.0))
            found.append(absent(lost, since))
    return found


def _placed(data: bytes, process: Process, clock: Offset) -> Followed:
    handed = handed_in(data, replace(process, clock_error_s=clock.error_s), clock.ahead_s)
    # On this machine, a clock that cannot be told from ours is ours.
    if handed.recording.processes[0].host == socket.gethostname() and abs(clock.ahead_s) <= clock.error_s:
        return handed._replace(origin=handed.origin + clock.ahead_s)
    return handed


def _name(given: str, prefix: str, taken: set[str]) -> str:
    """A worker that was given no name has its address."""
    given = given.rpartition("://")[2]
    name = title = prefix + (given if given.lower().startswith("worker") else f"worker {given}")
    count = 1
    while name in taken:
        count += 1
        name = f"{title} ({count})"
    return name


def _natural(name: str) -> list[str]:
    return [each.zfill(20) if each.isdecimal() else each for each in re.split(r"(\d+)", name)]
