"""Without the C module: the process's resident size, read by a thread. It cannot tell which line holds what."""

import os
import threading
from array import array

import psutil

from jupyter_prof.backends.memory.measured import Measured
from jupyter_prof.model.clock import monotonic

FIRST_INTERVAL_S = 0.005
MOST_READINGS = 100_000
NO_LINES = (
    "Memory is the process's resident size, with no figures for lines or the GPU. "
    "Those need the C module for memory, which builds on Linux with glibc."
)


class ResidentSize:
    def __init__(self) -> None:
        self._process = psutil.Process()
        self._points, self._interval_s = array("q"), FIRST_INTERVAL_S
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._poll, name="jupyter_prof memory", daemon=True)

    def start(self) -> None:
        self._at_start = self._process.memory_info().rss
        self._thread.start()

    def stop(self) -> None:
        if self._thread.is_alive() and os.getpid() == self._process.pid:
            self._stopping.set()
            self._thread.join()
            self._read()

    def collect(self) -> Measured:
        return Measured([], self._points.tobytes(), b"", self._interval_s, (NO_LINES,))

    def snapshot(self, _since: float) -> Measured:
        return self.collect()

    def _poll(self) -> None:
        while not self._stopping.wait(self._interval_s):
            self._read()
            if len(self._points) >= 3 * MOST_READINGS:
                points = self._points
                self._points = array("q", [value for at in range(0, len(points), 6) for value in points[at : at + 3]])
                self._interval_s *= 2

    def _read(self) -> None:
        self._points.extend((round(monotonic() * 1e9), 0, self._process.memory_info().rss - self._at_start))
