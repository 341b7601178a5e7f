"""The processor, memory, disks and network, through psutil, and the processor's energy from Linux's RAPL files."""

import ctypes
import mmap
import os
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

import psutil

from jupyter_prof.backends.hardware.probe import Probe

POWERCAP = Path("/sys/class/powercap")
MOST_BYTES = 4096

_libc = ctypes.PyDLL(None, use_errno=True) if psutil.LINUX else None


def host_probes() -> list[Probe]:
    cores = os.cpu_count() or 1
    return [
        Probe(("process CPU",), "%", _Family(_processor_use).read, "rate", most=100 * cores, is_quick=True),
        Probe(("system CPU",), "%", lambda: [_system_use() / cores], "rate", most=100),
        Probe(("resident memory",), "B", _resident_bytes, is_quick=True),
        Probe(("disk read", "disk write"), "B/s", _Family(_disk_bytes).read, "rate"),
        Probe(("network received", "network sent"), "B/s", _network_bytes, "rate"),
        Probe(("CPU energy",), "J", _Rapl().read, "total", is_quick=True),
    ]


def _read(path: str | Path) -> bytes:
    """One of Linux's small files. `open` would let go of the GIL many times, and take it from the user's code again."""
    if not _libc:
        return Path(path).read_bytes()
    buffer = ctypes.create_string_buffer(MOST_BYTES)
    descriptor = _libc.open(os.fsencode(path), os.O_RDONLY | os.O_CLOEXEC)
    if descriptor < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    try:
        data = b""
        while (size := _libc.read(descriptor, buffer, ctypes.c_size_t(MOST_BYTES))) > 0:
            data += buffer.raw[:size]
        if size < 0:
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
        return data
    finally:
        _libc.close(descriptor)


def _resident_bytes() -> list[float]:
    with suppress(OSError):
        return [int(_read("/proc/self/statm").split()[1]) * mmap.PAGESIZE]
    return [psutil.Process().memory_info().rss]


def _children(process_id: int, thread_id: int) -> list[int]:
    """Linux lists each thread's children. psutil would read the state of every process on the machine."""
    try:
        return [int(each) for each in _read(f"/proc/{process_id}/task/{thread_id}/children").split()]
    except OSError:
        return []


class _Family:
    """Sums over this process and its descendants. The system adds a child's sums to its parent's when it is reaped."""

    def __init__(self, measure: Callable[[psutil.Process], Sequence[float]]) -> None:
        self._measure, self._own, self._thread = measure, psutil.Process(), threading.get_native_id()
        self._members: dict[int, tuple[psutil.Process, Sequence[float]]] = {}

    def read(self) -> list[float]:
        known, self._members = self._members, {}
        pending = _children(self._own.pid, self._thread)
        own = self._measure(self._own)
        for child in pending:
            try:
                process = known[child][0] if child in known else psutil.Process(child)
                self._members[child] = process, self._measure(process)
            except (psutil.Error, OSError):
                if child in known:
                    self._members[child] = known[child]
            pending += _children(child, child)
        return [sum(each) for each in zip(own, *(sums for _, sums in self._members.values()), strict=True)]


def _processor_use(process: psutil.Process) -> list[float]:
    """In hundredths of a second, so that its rate is a percentage of one core."""
    if process.pid != os.getpid():
        return [100 * sum(process.cpu_times()[:4])]
    # These clocks are finer than psutil's, and keep the GIL.
    reaped = os.times()
    return [100 * (time.process_time() + (reaped.children_user + reaped.children_system) * psutil.LINUX)]


def _system_use() -> float:
    times = psutil.cpu_times()
    # Linux counts a guest's time in the user's too.
    idle_s = sum(getattr(times, name, 0.0) for name in ("idle", "iowait", "steal", "guest", "guest_nice"))
    return float(100 * (sum(times) - idle_s))


def _disk_bytes(process: psutil.Process) -> list[float]:
    """macOS counts only for the whole machine."""
    counts = process.io_counters() if hasattr(process, "io_counters") else psutil.disk_io_counters(nowrap=False)
    if counts is None:
        raise LookupError("there are no disks")
    return [counts.read_bytes, counts.write_bytes]


def _network_bytes() -> list[float]:
    # `nowrap` takes a lock, which a fork could leave held in the child.
    counts = psutil.net_io_counters(nowrap=False)
    if counts is None:
        raise LookupError("there is no network")
    return [counts.bytes_recv, counts.bytes_sent]


class _Rapl:
    """The energy of all processor packages. Each counts microjoules, and starts again at the end of its range."""

    def __init__(self) -> None:
        self._ranges: dict[Path, int] = {}
        self._latest: dict[Path, int] = {}
        self._joules = 0.0
        with suppress(OSError, ValueError):
            for zone in POWERCAP.glob("intel-rapl:*"):
                if _read(zone / "name").startswith(b"package"):
                    self._ranges[zone / "energy_uj"] = int(_read(zone / "max_energy_range_uj"))

    def read(self) -> list[float]:
        if not self._ranges:
            raise LookupError("there is no RAPL counter")
        for file, size in self._ranges.items():
            try:
                count = int(_read(file))
            except PermissionError:
                raise LookupError("only root may read RAPL") from None
            self._joules += (count - self._latest.get(file, count)) % (size + 1) / 1e6
            self._latest[file] = count
        return [self._joules]
