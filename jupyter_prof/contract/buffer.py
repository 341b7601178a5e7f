"""Python's part of `--buffer-mb`: logs that any thread adds to, and whose older rows fold once they fill it.

Rows wait in a list, and are marshalled a batch at a time. That takes a fifth of the memory, and gives their exact size.
"""

from __future__ import annotations

import marshal
import math
import os
import threading
import time
import weakref
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from enum import IntEnum
from typing import Any, NamedTuple

from jupyter_prof.contract.errors import described
from jupyter_prof.model.clock import monotonic

# Of the buffer. The native recorder has the rest: see native/folding.c.
SHARE_FOR_LOGS = 0.10
# Where line_profiler measures, it has that rest instead.
SHARE_FOR_SNAPSHOTS, SHARE_FOR_CALLS = 0.45, 0.30
# On top of the buffer: each of `--torch` and `--nvtx`, and a worker's tasks.
SHARE_FOR_A_TOOL, SHARE_FOR_TASKS = 0.25, 0.05

BATCH = 64
LONGEST_BACKLOG = 16 * BATCH
"""A thread that gets this far ahead of another's fold waits for it."""
PATIENCE_S = 10.0
"""For a fold. A finalizer that runs inside it may want a lock of the thread that waits."""
BLOCK_BYTES = 200
"""What a block takes beside its rows."""
FIRST_CHUNK_BYTES = 32_000
BYTES_FOR_A_NAME, FEWEST_NAMES = 500, 16

Row = tuple[Any, ...]
"""Of plain data."""
Switches = list[tuple[float, bool, bool]]
"""Each time at which the reasons for a pause changed: whether there is any, and whether any is on the clock."""


def buffer_bytes(buffer_mb: float) -> float:
    return buffer_mb * 1e6


def to_keep_within(buffer_mb: float) -> str:
    """How each note begins that says what was folded."""
    return f"To keep within --buffer-mb {buffer_mb:g}"


class Loss(IntEnum):
    NONE = 0
    DETAIL = 1
    NAMES = 2
    """There were too many to keep each apart."""


class Fold:
    """How one log's rows become fewer. It gets them a chunk at a time, the newest chunk first."""

    def survey(self, old: Iterable[Row], newer: Iterable[list[Row]], most: int, switches: Switches) -> None:
        """Before `old` is reduced to about `most` rows. `newer` has the chunks that stay as they are."""

    def reduce(self, rows: list[Row], most: int, most_names: int) -> tuple[list[Row], Loss]:
        """About `most` rows, or as many as it takes to keep up to `most_names` names apart."""
        raise NotImplementedError


class Block(NamedTuple):
    """Stands for the rows from `first` to before `end`, as they were counted when they were added."""

    first: int
    end: int
    rows: int
    data: bytes
    loss: Loss = Loss.NONE

    @property
    def size(self) -> int:
        return len(self.data) + BLOCK_BYTES


class Position:
    """How far each log had come. While one is held, no fold mixes the rows before it with those after it."""

    def __init__(self, counts: list[int]) -> None:
        self.counts = counts


class Log:
    def __init__(self, buffer: Buffer, fold: Fold) -> None:
        # Weakly, so that a run's rows are freed without waiting for the garbage collector.
        self._buffer: Buffer = weakref.proxy(buffer)
        self.index, self._fold = len(buffer.logs), fold
        self._pending: list[Row] = []
        self._blocks: list[Block] = []
        self.count = self.size = 0
        """Of the rows that have been packed."""
        self._chunk_bytes, self._most_names = FIRST_CHUNK_BYTES, max(int(buffer.room / BYTES_FOR_A_NAME), FEWEST_NAMES)
        buffer.logs.append(self)

    def add(self, row: Row) -> None:
        self._pending.append(row)
        if len(self._pending) >= BATCH:
            self._buffer.take_in(self, must_wait=len(self._pending) > LONGEST_BACKLOG)

    def add_large(self, row: Row) -> None:
        self._pending.append(row)
        self._buffer.take_in(self, must_wait=True)

    def read(self, start: Position | None = None, end: Position | None = None) -> tuple[list[Row], Loss]:
        with self._buffer.locked():
            self.pack()
            first, last = start.counts[self.index] if start else 0, end.counts[self.index] if end else self.count
            blocks = [each for each in self._blocks if first <= each.first < last]
        return _rows(blocks), max((each.loss for each in blocks), default=Loss.NONE)

    def clear(self) -> None:
        with self._buffer.locked():
            self.pack()
            self._blocks, self.size = [], 0

    def pack(self) -> None:
        """With the buffer's lock, as is `fold`."""
        if rows := self._pending[:]:
            count = len(rows)
            block = Block(self.count, self.count + count, count, _packed(rows))
            size = block.size
            # With no call between these, no interrupt can come between them.
            self._blocks += [block]
            self.count, self.size = block.end, self.size + size
            del self._pending[:count]

    def fold(self, edges: set[int], switches: Switches) -> None:
        """Halves it: the newest quarter stays, and the rest becomes as small, with even detail throughout."""
        quarter, count, newer_bytes = self.size / 4, len(self._blocks), 0
        while count and newer_bytes + self._blocks[count - 1].size <= quarter:
            count, newer_bytes = count - 1, newer_bytes + self._blocks[count - 1].size
        while count:
            old = self._reduced(self._blocks[:count], self._blocks[count:], quarter, edges, switches)
            size = sum(each.size for each in (*old, *self._blocks[count:]))
            self._blocks[:count], self.size = old, size
            count, old_bytes = len(old), size - newer_bytes
            # Each name has a row in each chunk, so many names need larger chunks.
            if old_bytes > 1.5 * quarter and self._chunk_bytes < old_bytes:
                self._chunk_bytes *= 4
            elif old_bytes > self._buffer.room * 0.7 and self._most_names > FEWEST_NAMES:
                self._most_names = max(self._most_names // 2, FEWEST_NAMES)
            else:
                return

    def _reduced(
        self, old: list[Block], newer: list[Block], most_bytes: float, edges: set[int], switches: Switches
    ) -> list[Block]:
        most = most_bytes * sum(each.rows for each in old) / sum(each.size for each in old)
        rows = (row for each in old for row in _rows([each]))
        self._fold.survey(rows, (_rows([each]) for each in reversed(newer)), int(most), switches)
        reduced = []
        for chunk in reversed(list(_chunks(old, self._chunk_bytes, edges))):
            first, end = chunk[0].first, chunk[-1].end
            share = (end - first) / (old[-1].end - old[0].first)
            kept, loss = self._fold.reduce(_rows(chunk), math.ceil(most * share), self._most_names)
            reduced.append(Block(first, end, len(kept), _packed(kept), max(loss, *(each.loss for each in chunk))))
        return reduced[::-1]


class Buffer:
    def __init__(self, room: float) -> None:
        self.room = self._fold_at = room
        self.logs: list[Log] = []
        self.off_clock: Callable[[], AbstractContextManager[Switches]] | None = None
        """Set while the run lasts. Nothing folds without it."""
        self.discount: Callable[[float], None] | None = None
        """Takes the time of packing, which would otherwise be a rhythm in the user's steps."""
        self.folding_s = 0.0
        self.fault = ""
        """Why a fold failed."""
        self._positions: weakref.WeakSet[Position] = weakref.WeakSet()
        self._lock, self._process = threading.RLock(), os.getpid()
        self._is_busy = False
        self.folding: tuple[int, float] | None = None
        """During a fold: its thread, and until when others wait for it."""

    def wait_for_fold(self) -> bool:
        """Whether it had to."""
        self._own_lock()
        has_waited = False
        while (folding := self.folding) and folding[0] != threading.get_ident() and monotonic() < folding[1]:
            has_waited = True
            time.sleep(0.001)
        return has_waited

    def _own_lock(self) -> threading.RLock:
        if self._process != os.getpid():
            # In a forked child it may be held for good.
            self._lock, self._process, self._is_busy, self.folding = threading.RLock(), os.getpid(), False, None
        return self._lock

    @contextmanager
    def locked(self) -> Iterator[None]:
        with self._own_lock():
            was_busy = self._is_busy
            try:
                self._is_busy = True
                yield
            finally:
                self._is_busy = was_busy

    def position(self) -> Position:
        with self.locked():
            for log in self.logs:
                log.pack()
            position = Position([log.count for log in self.logs])
            self._positions.add(position)
        return position

    def take_in(self, log: Log, must_wait: bool) -> None:
        """Packs the log's new rows. It is called beneath the user's code, so only an interrupt comes out of it."""
        try:
            lock = self._own_lock()
            if must_wait:
                self.wait_for_fold()
            # Another thread is at it, or a signal's handler or a finalizer has called a marker in the middle.
            if self._is_busy:
                return
            with lock:
                try:
                    self._is_busy, began = True, monotonic()
                    log.pack()
                    if discount := self.discount:
                        discount(monotonic() - began)
                    if (off_clock := self.off_clock) and self._size() > self._fold_at:
                        self.folding = threading.get_ident(), monotonic() + PATIENCE_S
                        with off_clock() as switches:
                            self._fold(switches)
                        self.folding_s += monotonic() - began
                finally:
                    self._is_busy, self.folding = False, None
        except RecursionError:
            pass  # The user's stack is nearly full, and a later call will have more room.
        except Exception as error:
            self.fault, self._fold_at = described(error), 2 * self._fold_at

    def _size(self) -> int:
        return sum([each.size for each in self.logs])

    def _fold(self, switches: Switches) -> None:
        for log in sorted(self.logs, key=lambda each: -each.size):
            if self._size() > 0.7 * self.room and log.size > self.room / 20:
                log.fold({each.counts[log.index] for each in self._positions}, switches)
        # What cannot be folded must not ask again at once.
        self._fold_at = max(self.room, 1.25 * self._size())


def _packed(rows: list[Row]) -> bytes:
    try:
        return marshal.dumps(rows)
    except ValueError:
        return marshal.dumps(_with_plain_text(rows))


def _with_plain_text(value: Any) -> Any:
    """`marshal` refuses a subclass of `str`, such as a `StrEnum`."""
    if isinstance(value, list | tuple):
        return (list if isinstance(value, list) else tuple)(map(_with_plain_text, value))
    if isinstance(value, dict):
        return {_with_plain_text(key): _with_plain_text(each) for key, each in value.items()}
    return str.__str__(value) if isinstance(value, str) else value


def _rows(blocks: list[Block]) -> list[Row]:
    rows: list[Row] = []
    for block in blocks:
        rows += marshal.loads(block.data)
    return rows


def _chunks(blocks: list[Block], least_bytes: int, edges: set[int]) -> Iterator[list[Block]]:
    chunk: list[Block] = []
    size = 0
    for block in blocks:
        if chunk and (size >= least_bytes or block.first in edges):
            yield chunk
            chunk, size = [], 0
        chunk.append(block)
        size += block.size
    yield chunk
