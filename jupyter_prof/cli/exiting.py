"""Ends a program in the way of the interpreter, but leaves time for the report."""

import io
import os
import signal
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from types import TracebackType
from typing import Any

USER_ERROR = 2
INTERRUPTED = -signal.SIGINT - 256
"""No program would ask for this status."""
OWN_FILES = (os.path.dirname(__file__) + os.sep, "<frozen importlib")


class Ended(BaseException):
    """The program failed, and the user has been shown why."""

    def __init__(self, error: BaseException) -> None:
        self.error = error
        self.status = INTERRUPTED if isinstance(error, KeyboardInterrupt) else 1


def status_of(execute: Callable[[], None], tell: Callable[[BaseException], None]) -> int:
    """`tell` gets the exception that ended the program."""
    try:
        execute()
    except BaseException as error:
        ending = error
    else:
        return 0
    tell(ending.error if isinstance(ending, Ended) else ending)
    # Outside the handler, so that an error in the program's own hook is not chained to it.
    return status_after(ending)


def status_after(error: BaseException) -> int:
    """Prints what Python would for this uncaught exception."""
    if isinstance(error, Ended):
        return error.status
    if isinstance(error, SystemExit):
        if error.code is None or isinstance(error.code, int):
            return int(error.code or 0)
        with suppress(Exception):
            print(error.code, file=sys.stderr)
        return 1
    traceback = _without_own_frames(error)
    vars(sys).update(last_exc=error, last_type=type(error), last_value=error, last_traceback=traceback)
    try:
        sys.excepthook(type(error), error, traceback)
    except SystemExit as request:
        return status_after(request)
    except BaseException as second:
        with suppress(Exception):
            print("Error in sys.excepthook:", file=sys.stderr)
            sys.__excepthook__(type(second), second, _without_own_frames(second))
            print("\nOriginal exception was:", file=sys.stderr)
            sys.__excepthook__(type(error), error, traceback)
    return Ended(error).status


def _without_own_frames(error: BaseException) -> TracebackType | None:
    traceback = error.__traceback__
    while traceback and traceback.tb_frame.f_code.co_filename.startswith(OWN_FILES):
        traceback = traceback.tb_next
    return error.with_traceback(traceback).__traceback__


def wait_for_threads() -> None:
    """Joining them is not enough: a pool that was left open, or a thread that joins the main one, would never end."""
    internals = vars(threading)
    try:
        internals["_shutdown"]()
    except KeyboardInterrupt:
        # Python gives up waiting too, and would now begin again.
        internals["_shutdown"] = lambda: None
    # Or nothing that needs concurrent.futures could be imported for the report.
    internals["_SHUTTING_DOWN"] = False


def passed_on(status: int) -> int:
    if status != INTERRUPTED:
        return status
    # Python then runs its exit handlers and ends itself by the signal, which is what makes a shell's loop stop.
    sys.excepthook = lambda *_error: None
    raise KeyboardInterrupt


class _StandardError(io.RawIOBase):
    def writable(self) -> bool:
        return True

    def write(self, data: Any, /) -> int:
        try:
            return os.write(2, data)
        except OSError:
            return len(data)


def standard_error() -> io.TextIOWrapper:
    """Never fails, so that a closed pipe cannot change the exit status."""
    encoding = getattr(sys.__stderr__, "encoding", None) or "utf-8"
    return io.TextIOWrapper(io.BufferedWriter(_StandardError()), encoding, "replace", line_buffering=True)
