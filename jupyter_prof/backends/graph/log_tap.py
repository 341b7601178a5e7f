"""Takes glog's messages out of what the process writes to its standard error, for a while."""

import os
import socket
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from typing import Any

from jupyter_prof.backends.graph import log_filter

STANDARD_ERROR = 2
PATIENCE_S, RELAY_PATIENCE_S = 10.0, 0.5

_lingering: list[subprocess.Popen[bytes]] = []
"""Filters that still serve a process that was started meanwhile."""


class LogTap:
    def __init__(self) -> None:
        import fcntl  # Windows has none, and must get as far as the note that this takes Linux.

        self._shown_severity = 0
        self._process_id, self._lock = os.getpid(), threading.RLock()
        self._saved: int | None = None
        self._relay: _Relay | None = None
        with ExitStack() as unneeded, ExitStack() as on_failure:
            self._log = on_failure.enter_context(tempfile.TemporaryFile("a+b", buffering=0))
            self._control, theirs = socket.socketpair()
            on_failure.enter_context(self._control).settimeout(PATIENCE_S)
            unneeded.enter_context(theirs)
            reading, self._writing = os.pipe2(os.O_CLOEXEC | os.O_DIRECT)
            unneeded.callback(os.close, reading)
            on_failure.callback(os.close, self._writing)
            with suppress(OSError):
                fcntl.fcntl(reading, fcntl.F_SETPIPE_SZ, log_filter.PIPE_BYTES)
            # In a session of its own, an interrupt does not reach it.
            self._filter = subprocess.Popen(
                [sys.executable, "-I", "-S", log_filter.__file__, str(theirs.fileno())],
                stdin=reading,
                stdout=self._log,
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )
            on_failure.pop_all()

    def _catch_up(self) -> int | None:
        """Returns how many bytes have been passed on, once that is all that was written."""
        with self._lock, suppress(OSError):
            self._control.sendall(bytes([self._shown_severity]))
            if answer := self._control.recv(1024):
                # An interrupt may have left an earlier answer unread.
                return int.from_bytes(answer[-8:])
        return None

    @property
    def kept_bytes(self) -> int:
        return os.fstat(self._log.fileno()).st_size

    def open(self, shown_severity: int) -> None:
        """Messages of at least this severity reach the user too. That of information is 0."""
        if os.getpid() != self._process_id:
            raise OSError("a forked process cannot use its parent's filter")
        self._shown_severity = shown_severity
        if (passed := self._catch_up()) is None:
            raise OSError("the filter of standard error has ended")
        self._log.truncate(0)
        self._saved = os.dup(STANDARD_ERROR)
        os.dup2(self._writing, STANDARD_ERROR)
        if getattr(sys.stderr, "watch_fd_thread", None):
            self._relay = _Relay(sys.stderr, self, passed)

    def settle(self) -> None:
        if os.getpid() == self._process_id and (passed := self._catch_up()) and self._relay:
            self._relay.wait_for(passed)

    def shut(self) -> None:
        """Also for a forked child, which leaves the filter to its parent."""
        if self._saved is None:
            return
        try:
            self.settle()
        finally:
            saved, self._saved = self._saved, None
            # The user's code may have put a file of its own there since.
            with suppress(OSError):
                if os.path.sameopenfile(STANDARD_ERROR, self._writing):
                    os.dup2(saved, STANDARD_ERROR)
            os.close(saved)
        self.settle()
        if self._relay:
            self._relay.remove()
            self._relay = None

    def take_lines(self) -> Iterator[str]:
        """Those since it was last opened, once it is shut."""
        with open(self._log.fileno(), encoding="utf-8", errors="replace", closefd=False) as stream:
            stream.seek(0)
            yield from stream

    def close(self) -> None:
        self.shut()
        os.close(self._writing)
        self._control.close()
        self._log.close()
        if os.getpid() == self._process_id:
            with suppress(subprocess.TimeoutExpired):
                self._filter.wait(0.2)
            _lingering[:] = [each for each in [*_lingering, self._filter] if each.poll() is None]


class _Relay:
    """ipykernel has a thread write to `sys.stderr` what comes from the descriptor. Python's text waits its turn."""

    def __init__(self, stream: Any, tap: LogTap, passed: int) -> None:
        self._stream, self._tap, self._write = stream, tap, stream.write
        self._was_own = "write" in vars(stream)
        self._arrival, self._is_on = threading.Condition(), True
        self._relayed = passed
        stream.write = self.write

    def write(self, text: str) -> Any:
        if threading.get_ident() != self._stream.watch_fd_thread.ident:
            if self._is_on:
                self._tap.settle()
            return self._write(text)
        written = self._write(text)
        with self._arrival:
            self._relayed += len(text.encode())
            self._arrival.notify_all()
        return written

    def wait_for(self, passed: int) -> None:
        with self._arrival:
            self._arrival.wait_for(lambda: self._relayed >= passed, RELAY_PATIENCE_S)
            self._relayed = max(self._relayed, passed)

    def remove(self) -> None:
        """IPython wraps `write` too, for one cell. If it has since, this one stays beneath and does nothing."""
        self._is_on = False
        if vars(self._stream).get("write") == self.write:
            if self._was_own:
                self._stream.write = self._write
            else:
                del self._stream.write
