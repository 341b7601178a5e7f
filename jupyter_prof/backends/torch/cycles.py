"""The spans of a schedule's cycles. However often it repeats, only the latest stay, and older ones become sums."""

from collections import deque
from collections.abc import Iterator
from dataclasses import astuple, replace

import numpy as np

from jupyter_prof.analysis.nesting import enclosing, restacked
from jupyter_prof.analysis.reshaping.gaps import across_gaps
from jupyter_prof.analysis.steps.pauses import is_paused_at, paused_before
from jupyter_prof.backends.shared.timeline import pauses_and_gaps
from jupyter_prof.contract.buffer import SHARE_FOR_A_TOOL, Row, buffer_bytes
from jupyter_prof.contract.context import Context
from jupyter_prof.contract.engine import Engine
from jupyter_prof.contract.reported import Work
from jupyter_prof.model.recording import Spans

SPAN_BYTES, LABEL_BYTES, BATCH_BYTES = 56, 300, 1500


class Cycles:
    def __init__(self, context: Context) -> None:
        self._context, self._reported = context, context.reported
        self._room = buffer_bytes(context.options.buffer_mb) * SHARE_FOR_A_TOOL
        self._kept: deque[list[tuple[int, Work]]] = deque()
        self._size = 0
        self.folded_spans = 0
        self.folded_until = -np.inf

    @property
    def work(self) -> list[Work]:
        return [work for cycle in self._kept for _, work in cycle]

    def add(self, batches: list[Work]) -> None:
        if not batches:
            return
        self._kept.append(list(zip(self._reported.work.extend(batches), batches, strict=True)))
        self._size += sum(map(_size, batches))
        while self._size > self._room and len(self._kept) > 1:
            numbers, oldest = zip(*self._kept.popleft(), strict=True)
            for row in sums_of(list(oldest), self._context.engine):
                self._reported.work_sums.add(row)
                self.folded_until = max(self.folded_until, row[-1])
            for number in numbers:
                self._reported.work.take_back(number)
            self._size -= sum(map(_size, oldest))
            self.folded_spans += sum(len(each.label) for each in oldest)


def _size(work: Work) -> int:
    return SPAN_BYTES * len(work.label) + LABEL_BYTES * len(work.labels) + BATCH_BYTES


def sums_of(batches: list[Work], engine: Engine) -> Iterator[Row]:
    """As `Sum`s. The batches are taken together, since a module's call and its operators are in different ones."""
    labels: dict[Row, int] = {}
    lanes: dict[int | str, int] = {}
    tables = []
    for work in batches:
        label = np.array([labels.setdefault(astuple(each), len(labels)) for each in work.labels], np.int64)[work.label]
        lane = np.array([lanes.setdefault(each, len(lanes)) for each in work.lanes], np.int64)[work.lane]
        is_span = np.array([each.kind != "mark" for each in work.labels], bool)[work.label]
        launch = np.full(len(lane), np.nan) if work.launch is None else work.launch
        tables.append(Spans(label, lane, 0 * lane, work.start, work.end - work.start, launch_s=launch).take(is_span))
    spans, known = restacked(_recorded(Spans.concat(tables), engine)), [*labels, None]
    if not len(spans):
        return
    outer = np.append(spans.label, len(labels))[enclosing(spans)]
    keys, group, counts = np.unique(spans.label * len(known) + outer, return_inverse=True, return_counts=True)
    times = float(spans.start_s.min()), float((spans.start_s + spans.duration_s).max())
    for key, count, busy_s in zip(keys.tolist(), counts.tolist(), np.bincount(group, spans.payload), strict=True):
        yield known[key // len(known)], known[key % len(known)], count, float(busy_s), *times


def _recorded(spans: Spans, engine: Engine) -> Spans:
    """Without what ran in pauses, as the step before a cycle does. The payload is each one's time on the clock."""
    first = float(np.fmin(spans.start_s, spans.launch_s).min(initial=engine.clock()))
    times, reasons = np.array(engine.switches(first), np.float64).reshape(-1, 2).T
    pauses, gaps = pauses_and_gaps(times, reasons.astype(np.int64), engine.clock())
    is_launched = ~np.isnan(spans.launch_s)
    on_host = across_gaps(spans.take(~is_launched), pauses, gaps)
    off_s = paused_before(gaps, on_host.start_s + on_host.duration_s) - paused_before(gaps, on_host.start_s)
    launched = spans.take(is_launched & ~is_paused_at(pauses, spans.launch_s))
    return Spans.concat(
        [replace(on_host, payload=on_host.duration_s - off_s), replace(launched, payload=launched.duration_s)]
    )
