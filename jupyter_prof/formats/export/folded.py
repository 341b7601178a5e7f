"""Folded stacks, for flamegraph.pl, inferno and speedscope: `outer (file:line);inner (file:line) microseconds`."""

import re
from collections import defaultdict
from collections.abc import Iterator

from jupyter_prof.analysis.totals import Totals
from jupyter_prof.formats.export import NothingToExportError, well_formed
from jupyter_prof.formats.export.stacks import lane_name, weighted_stacks, with_call_tree
from jupyter_prof.model.names import NO_FILE
from jupyter_prof.model.recording import Recording

_BREAKS = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]")
_LAST_NUMBER = re.compile(r" (?=[\d.]+$)")


def encode(totals: Totals) -> Iterator[bytes]:
    recording = with_call_tree(totals).recording
    stacks = list(weighted_stacks(recording))
    if not stacks:
        raise NothingToExportError("it has no time in lines, functions or spans")
    frames = _frames(recording)
    has_threads = len({lane for lane, _, _ in stacks}) > 1
    times: dict[str, float] = defaultdict(float)
    for lane, sites, time_s in stacks:
        root = [_frame(lane_name(recording, lane))] * has_threads
        # flamegraph.pl takes a number at the end of a stack for a second count.
        times[_LAST_NUMBER.sub("_", ";".join([*root, *(frames[site] for site in sites)]))] += time_s
    counts = {stack: round(time_s * 1e6) for stack, time_s in sorted(times.items())}
    kept = {stack: count for stack, count in counts.items() if count} or counts
    return (f"{stack} {count}\n".encode() for stack, count in kept.items())


def _frames(recording: Recording) -> list[str]:
    frames = []
    for index, line in zip(recording.sites.function.tolist(), recording.sites.line.tolist(), strict=True):
        function = recording.functions[index]
        file = recording.sources[function.source].file
        frames.append(_frame(function.name if file in ("", NO_FILE) else f"{function.name} ({file}:{line})"))
    return frames


def _frame(name: str) -> str:
    """The format has no escapes."""
    return _BREAKS.sub(" ", well_formed(name)).replace(";", ",").strip() or "?"
