"""Shields the work on Kineto: its log from the user's stderr, and its results from an interrupt."""

import os
import re
import signal
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

STDERR = 2
_LOG = re.compile(
    rb"^(?:[A-Z]+:\d{4}-\d\d-\d\d [\d:]+ \d+:\d+ \w+\.(?:cpp|h)|\[[IWE]\d{4} [\d:.]+ \w*(?:kineto|collection)\w*\.cpp)"
    rb":\d+\] .*\n?(?:  [A-Z][\w ]+: .*\n)*",
    re.MULTILINE,
)


@contextmanager
def without_log() -> Iterator[None]:
    """It is written to the descriptor, from C++. What other threads write meanwhile is passed on."""
    try:
        original = os.dup(STDERR)
    except OSError:
        original = -1
    if original < 0:
        yield
        return
    try:
        with tempfile.TemporaryFile() as held:
            try:
                os.dup2(held.fileno(), STDERR)
                yield
            finally:
                os.dup2(original, STDERR)
                held.seek(0)
                with suppress(OSError), open(STDERR, "wb", closefd=False) as stderr:
                    stderr.write(_LOG.sub(b"", held.read()))
    finally:
        os.close(original)


@contextmanager
def without_interrupts() -> Iterator[None]:
    """One that comes meanwhile is delivered afterwards."""
    handler = signal.getsignal(signal.SIGINT)
    if not callable(handler) or threading.current_thread() is not threading.main_thread():
        yield
        return
    came: list[int] = []
    signal.signal(signal.SIGINT, lambda number, _: came.append(number))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
        if came:
            signal.raise_signal(signal.SIGINT)
