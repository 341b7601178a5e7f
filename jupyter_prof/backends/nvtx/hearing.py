"""What the listener heard in one run, as `Work`."""

from __future__ import annotations

import ctypes
import os
import sys
import threading
from collections import deque
from contextlib import suppress
from typing import TYPE_CHECKING

from jupyter_prof.backends.nvtx import notes
from jupyter_prof.backends.nvtx.listener import ROW, ROW_BYTES, Contents, Label, listener, unheard_libraries
from jupyter_prof.contract.buffer import SHARE_FOR_A_TOOL, buffer_bytes
from jupyter_prof.contract.context import Context
from jupyter_prof.contract.reported import Work

if TYPE_CHECKING:
    from jupyter_prof.model.recording import SpanLabel

UNNAMED = "(unnamed)"
SIZES = ", sizes = "
"""In the names that PyTorch's `emit_nvtx` gives, what comes before an operator's shapes."""


class Hearing:
    def __init__(self, context: Context) -> None:
        self._context, self._listener = context, listener()
        self._lock, self._process = threading.Lock(), os.getpid()
        self._is_listening = False
        self._batches: deque[int] = deque()
        """The numbers of those that were reported for parts."""
        self._reported_rows = 0
        self._invalid: dict[str, None] = {}
        context.may_want_trail = True
        context.before_part.append(self._report_batch)
        context.notes += notes.unheard(unheard_libraries())

    def start(self) -> None:
        most_rows = buffer_bytes(self._context.options.buffer_mb) * SHARE_FOR_A_TOOL / ROW_BYTES
        self._listener.start(self._context.engine.pause_edges(), int(min(most_rows, sys.maxsize)))
        self._started, self._is_listening = self._listener.clocks(), True

    def stop(self) -> None:
        with self._lock:
            self._is_listening = False
            self._listener.stop()
            self._read()

    def _read(self) -> Contents:
        contents, self._stopped = self._listener.read(), self._listener.clocks()
        self._context.wants_trail |= contents.row_count > 0
        return contents

    def _report_batch(self) -> None:
        """For the journal, from its thread, or for a schedule's cycle."""
        if os.getpid() != self._process:
            return
        with self._lock:
            if self._is_listening and (contents := self._read()).row_count > self._reported_rows:
                work = self._context.reported.work
                first_unread = work.first_unread
                while self._batches and self._batches[0] < first_unread:
                    work.take_back(self._batches.popleft())
                self._batches.append(work.append(self._work(contents, self._reported_rows)))
                self._reported_rows = contents.row_count

    def collect(self) -> None:
        try:
            contents, work = self._listener.read(), self._context.reported.work
            # All is read again, so that its ticks are scaled between the same two moments as those of the lines.
            while self._batches:
                work.take_back(self._batches.pop())
            if contents.row_count:
                work.append(self._work(contents, 0))
            self._context.notes += notes.on_ranges(contents, self._name, self._invalid)
        finally:
            self._listener.release()

    def _work(self, contents: Contents, first_row: int) -> Work:
        import numpy as np

        rows = np.frombuffer((ctypes.c_char * (contents.row_count * ROW_BYTES)).from_address(contents.rows), ROW)
        rows = rows[first_row:]
        (labels, label), (threads, lane) = (np.unique(rows[each], return_inverse=True) for each in ("label", "thread"))
        first, last = self._started, self._stopped
        tick_s = (last.monotonic_ns - first.monotonic_ns) / 1e9 / max(last.ticks - first.ticks, 1)
        start, end = (first.monotonic_ns / 1e9 + (rows[each] - first.ticks) * tick_s for each in ("start", "end"))
        return Work(
            [self._label(contents.labels[each]) for each in labels.tolist()],
            threads.tolist(),
            label,
            lane,
            start,
            np.maximum(start, end),
            payload=rows["payload"].copy(),
            thread_names=self._thread_names(threads.tolist()),
        )

    def _text(self, text: bytes) -> str:
        try:
            return text.decode()
        except UnicodeDecodeError:
            spelled = text.decode(errors="backslashreplace")
            self._invalid[spelled] = None
            return spelled

    def _name(self, label: Label) -> str:
        return self._text(label.name).partition(SIZES)[0] or UNNAMED

    def _label(self, label: Label) -> SpanLabel:
        from jupyter_prof.model.recording import SpanLabel

        category = label.category and self._text(self._listener.category_name(label) or b"%d" % label.category)
        return SpanLabel(
            self._name(label),
            "mark" if label.is_mark else "range",
            f"#{label.color & 0xFFFFFF:06x}" if label.color else "",
            category or "",
            self._text(label.domain[0]) if label.domain else "",
            self._text(label.name).partition(SIZES)[2],
        )

    def _thread_names(self, threads: list[int]) -> dict[int, str]:
        """Python's, or else NVTX's, or else the system's, unless the thread has only inherited that."""
        names = {each.native_id: each.name for each in threading.enumerate() if each.native_id}
        inherited = _system_name(os.getpid())
        for thread in set(threads) - set(names):
            if (name := self._listener.thread_name(thread) or _system_name(thread)) != inherited:
                names[thread] = name.decode(errors="backslashreplace")
        return names


def _system_name(thread: int) -> bytes:
    with suppress(OSError), open(f"/proc/self/task/{thread}/comm", "rb") as file:
        return file.read().rstrip(b"\n")
    return b""
