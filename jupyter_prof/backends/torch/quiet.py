"""Keeps the log of Kineto and of torch's profiler off the user's stderr. They write to the descriptor, from C++."""

import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress

STDERR = 2
_LOG = re.compile(
    rb"^(?:[A-Z]+:\d{4}-\d\d-\d\d [\d:]+ \d+:\d+ \w+\.(?:cpp|h)|\[[IWE]\d{4} [\d:.]+ \w*(?:kineto|collection)\w*\.cpp)"
    rb":\d+\] .*\n?",
    re.MULTILINE,
)


@contextmanager
def without_log() -> Iterator[None]:
    """What other threads write meanwhile is passed on."""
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
