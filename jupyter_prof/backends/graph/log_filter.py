"""A program that stands in for standard error: it keeps glog's messages, and passes on all else as it comes.

It is a process, so that it reads on while the writer holds the GIL, and still delivers a crash's last words. It is run
by its path and imports nothing of ours. Its input is the pipe and its output the log. Each byte on the control socket
is the least severity to pass on from then. It is answered once all that was written before has been dealt with, by the
count of the bytes passed on so far.
"""

import mmap
import os
import re
import select
import sys

PIPE, LOG, STANDARD_ERROR = 0, 1, 2
PIPE_BYTES, PAGE_BYTES = 1 << 20, mmap.PAGESIZE
REST_S = 0.0005

_HEADER = re.compile(rb"\t*([IWE])\d{4}(?:\d{4})? \d\d:\d\d:\d\d\.\d{6} +\d+ [\w.-]+\.(?:cc|h|cu|cpp):\d+\]")
"""Paddle indents the messages of a PyLayer."""


class Filter:
    """glog writes each message in one call, and a pipe in packet mode keeps calls apart."""

    def __init__(self) -> None:
        self.shown_severity, self.passed_bytes = 0, 0
        self._is_shown, self._goes_on, self._depth = True, False, 0
        self._kept: list[bytes] = []
        self._passed: list[bytes] = []

    def take(self, packet: bytes) -> None:
        if not self._goes_on:
            if not (header := _HEADER.search(packet)):
                self._passed.append(packet)
                return
            # What a program wrote to a /dev/stderr of its own opening can share the packet.
            self._passed.append(packet[: header.start()])
            self._is_shown, self._depth = b"IWE".index(header[1]) >= self.shown_severity, 0
            packet, size = packet[header.start() :], len(packet)
        else:
            size = len(packet)
        self._kept.append(packet)
        self._passed.append(packet * self._is_shown)
        # A long message comes in whole pages, and then its rest.
        self._depth += packet.count(b"{") - packet.count(b"}")
        self._goes_on = size % PAGE_BYTES == 0 and (self._depth > 0 or not packet.endswith(b"\n"))

    def flush(self) -> None:
        _write(LOG, b"".join(self._kept))
        self.passed_bytes += _write(STANDARD_ERROR, b"".join(self._passed))
        self._kept, self._passed = [], []


def _write(descriptor: int, data: bytes) -> int:
    """A full disk or a closed terminal must not stop the reading, or the writer would hang."""
    left = memoryview(data)
    while left:
        try:
            left = left[os.write(descriptor, left) :]
        except BlockingIOError:
            select.select([], [descriptor], [])
        except OSError:
            break
    return len(data) - len(left)


def main(control: int) -> None:
    sieve, watched, is_open = Filter(), [PIPE, control], True
    os.set_blocking(PIPE, False)
    while is_open:
        ready = select.select(watched, [], [])[0]
        question = os.read(control, 1) if control in ready else b""
        if control in ready and not question:
            watched.remove(control)
        for _ in range(PIPE_BYTES // PAGE_BYTES + 1):
            try:
                packet = os.read(PIPE, PIPE_BYTES)
            except BlockingIOError:
                break
            if not (is_open := bool(packet)):
                break
            sieve.take(packet)
        sieve.flush()
        if question:
            sieve.shown_severity = question[0]
            _write(control, sieve.passed_bytes.to_bytes(8))
        else:
            # To be woken for each message would cost the writer more than the message does.
            select.select(watched[1:], [], [], REST_S)


if __name__ == "__main__":
    main(int(sys.argv[1]))
