"""The listener's C library, by ctypes. native/listener/control.c has the other side."""

import ctypes
import os
from ctypes import POINTER, c_bool, c_char_p, c_int64, c_size_t, c_uint32, c_uint64, c_void_p
from functools import cache
from typing import NamedTuple

from jupyter_prof.backends.nvtx.tools import LISTENER

ROW = [("start", "i8"), ("end", "i8"), ("payload", "f8"), ("label", "u4"), ("thread", "u4")]
ROW_BYTES = 32


class Label(ctypes.Structure):
    _fields_ = (
        ("name", c_char_p),
        ("length_and_hash", c_uint64),
        ("domain", POINTER(c_char_p)),
        ("category", c_uint32),
        ("color", c_uint32),
        ("is_mark", c_uint32),
        ("left_open", c_uint32),
        ("kept", c_uint64),
        ("dropped", c_uint64),
    )


class Oddities(NamedTuple):
    unbalanced: int
    began_earlier: int
    too_many_open: int
    too_many_names: int
    structured: int


class Contents(ctypes.Structure):
    """What it points to lasts until the next `release` or `start`."""

    _fields_ = (
        ("rows", c_void_p),
        ("labels", POINTER(Label)),
        ("row_count", c_uint64),
        ("label_count", c_uint64),
        ("oddities", c_uint64 * len(Oddities._fields)),
    )


class Clocks(NamedTuple):
    ticks: int
    monotonic_ns: int


class Listener:
    def __init__(self) -> None:
        # The GIL is kept, since busy Python code would be slow to give it back.
        library = self._library = ctypes.PyDLL(LISTENER)
        library.listener_start.restype = c_bool
        library.listener_category_name.restype = library.listener_thread_name.restype = c_char_p

    def start(self, pause_edges: int, most_rows: int) -> None:
        if not self._library.listener_start(c_void_p(pause_edges), c_size_t(most_rows)):
            raise MemoryError("there is no room for the NVTX listener's ranges")

    def stop(self) -> None:
        """Ranges that are still open end now."""
        self._library.listener_stop()

    def release(self) -> None:
        self._library.listener_release()

    def read(self) -> Contents:
        contents = Contents()
        self._library.listener_read(ctypes.byref(contents))
        return contents

    def clocks(self) -> Clocks:
        both = (c_int64 * 2)()
        self._library.listener_clocks(both)
        return Clocks(*both)

    def category_name(self, label: Label) -> bytes | None:
        name: bytes | None = self._library.listener_category_name(label.domain, c_uint32(label.category))
        return name

    def thread_name(self, thread: int) -> bytes | None:
        name: bytes | None = self._library.listener_thread_name(c_uint32(thread))
        return name


def unheard_libraries() -> list[str]:
    """The paths of those that started NVTX without the listener."""
    paths = ctypes.create_string_buffer(1 << 16)
    # Without the GIL: this waits for the loader's lock, whose holder may be waiting for the GIL.
    ctypes.CDLL(LISTENER).listener_unheard(paths, c_size_t(len(paths)))
    return os.fsdecode(paths.value).splitlines()


@cache
def listener() -> Listener:
    return Listener()
