"""What ties a device's work to its launch in a Chrome trace: an id in the arguments of both, or an arrow."""

from collections.abc import Sequence

import msgspec
import numpy as np

from jupyter_prof.formats.importers.chrome_events import Event
from jupyter_prof.formats.importers.launches import NO_LINK
from jupyter_prof.model.columns import Floats, Ints

ASCEND_LAUNCHES = "async_npu"
"""The category of the arrows from the start of an operator to the start of its kernel."""
_LARGEST_ID = 2**62

Point = tuple[int, int]
"""A lane and a time."""


class _Arguments(msgspec.Struct, gc=False):
    correlation: int = 0
    correlation_id: int = 0
    """XLA's."""
    bytes: float = np.nan


_NONE = _Arguments()
_parse = msgspec.json.Decoder(list[_Arguments | None], strict=False).decode


def ids_and_bytes(events: Sequence[Event]) -> tuple[Ints, Floats]:
    """Kineto writes an id of 0 for none."""
    found = _parsed(events)
    ids = [each.correlation or each.correlation_id for each in found]
    link = np.array([each if 0 < each < _LARGEST_ID else NO_LINK for each in ids], np.int64)
    size = np.array([each.bytes for each in found], np.float64)
    return link, np.where(np.isfinite(size), size, np.nan)


def _parsed(events: Sequence[Event]) -> list[_Arguments]:
    try:
        return [each or _NONE for each in _parse(b"[%b]" % b",".join([event.args for event in events]))]
    except (msgspec.DecodeError, UnicodeError):
        return [_NONE] if len(events) == 1 else [_parsed([event])[0] for event in events]


def along_arrows(link: Ints, lane: Ints, start_ns: Ints, arrows: list[tuple[Point, Point]]) -> Ints:
    """With one more id for the spans that begin at either end of the arrows from one point."""
    ids: dict[Point, int] = {}
    for tail, head in arrows:
        ids[head] = ids.setdefault(tail, _LARGEST_ID + len(ids))
    link = link.copy()
    for row in np.flatnonzero(np.isin(start_ns, [time_ns for _, time_ns in ids])).tolist():
        link[row] = ids.get((int(lane[row]), int(start_ns[row])), link[row])
    return link
