"""What a run tells the processes that work for it, and what it makes of their answers.

Both travel as plain data, since the other side may have another release.
"""

from __future__ import annotations

import struct
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from jupyter_prof.contract.context import Context
from jupyter_prof.contract.reported import Followed
from jupyter_prof.contract.schedule import Schedule

if TYPE_CHECKING:
    from jupyter_prof.model.recording import Process, Recording

Brief = dict[str, Any]
"""`jupyter_prof.worker.agent` reads it."""

_ORIGIN = struct.Struct("<d")


def brief(context: Context) -> Brief:
    options, scope = context.options, context.scope
    return {
        "exact": options.exact,
        "buffer_mb": options.buffer_mb,
        "level": options.level,
        "schedule": vars(options.schedule) if isinstance(options.schedule, Schedule) else None,
        "has_step": options.step is not None,
        "loop": list(scope.loop) if scope.loop and options.step is not None else None,
        "mentions": sorted(scope.mentions),
        "measured": list(scope.measured_prefixes),
        "skipped": list(scope.skipped_prefixes),
        "requested": [[code.co_filename, code.co_qualname, how] for code, how in list(scope.requested.items())],
    }


def hand_in(recording: Recording, origin: float) -> bytes:
    """`origin` is the recording's start on the worker's clock."""
    from jupyter_prof.formats.packed import Saved, pack

    return _ORIGIN.pack(origin) + pack(Saved(recording))


def handed_in(data: bytes, process: Process, ahead_s: float = 0.0) -> Followed:
    """`process` has the name, role and pool. The worker's clock is `ahead_s` ahead of ours. It never raises."""
    from jupyter_prof.analysis.reshaping.combining import as_process
    from jupyter_prof.formats.packed import Unpacker
    from jupyter_prof.formats.source import InputFile

    try:
        (origin,) = _ORIGIN.unpack_from(data)
        recording = Unpacker(InputFile(Path(process.name))).unpack(memoryview(data)[_ORIGIN.size :]).recording
        (own,) = recording.processes
    except Exception as error:
        return absent(replace(process, loss=f"handed in what could not be read ({error})"), 0.0)
    named = replace(process, host=own.host, process_id=own.process_id, start_s=0.0, duration_s=own.duration_s)
    if own.rank >= 0 and process.role == "child":
        named = replace(named, rank=own.rank)
    return Followed(as_process(recording, named), origin - ahead_s)


def absent(process: Process, since: float) -> Followed:
    """For one that has no recording: it had no task, or has a `loss`. It was there from `since`, on our clock."""
    from jupyter_prof.analysis.reshaping.combining import as_process
    from jupyter_prof.model.recording import Recording

    return Followed(as_process(Recording("none", process.duration_s), process), since)
