"""Sees the allocations themselves, through the C module."""

import atexit
import os
import sys
import sysconfig
from enum import IntEnum

import jupyter_prof._memory as _memory
from jupyter_prof.backends.memory.measured import Measured, Site
from jupyter_prof.contract.context import PACKAGE_FOLDER, Context
from jupyter_prof.model.names import TYPED_FILES

LARGEST_POOLED = 512
USUAL_SAMPLE_BYTES = 16_384
GENERATED_FILES = ("<", "__init__")
"""From 3.13 the interpreter puts a frame of the file `__init__` under the constructors that it has specialised."""


class Role(IntEnum):
    """The values are those of `Role` in native/memory/sites.h."""

    USER = 0
    LIBRARY = 1
    SHELL = 2
    """Its threads' memory is not counted."""
    MARKER = 3
    PROFILER = 4


class Allocations:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._is_running = False

    def start(self) -> None:
        # Hooks read Python's frames, which must end before the interpreter does.
        atexit.register(self.stop)
        self._is_running = True
        if not _memory.start(self._rules(), _largest_pooled()):
            self._context.note("Some libraries could not be redirected, so their memory is missing.")

    def stop(self) -> None:
        if self._is_running and not _memory.stop():
            self._context.note(
                "Python's allocator was replaced during the run, as `tracemalloc.stop()` does. "
                "Its small objects are missing from the memory figures from then on."
            )
        self._is_running = False
        atexit.unregister(self.stop)

    def collect(self) -> Measured:
        return self._measured(*_memory.collect())

    def snapshot(self, since: float) -> Measured:
        return self._measured(*_memory.snapshot(int(since * 1e9)))

    def _measured(
        self, sites: list[tuple[str, str, int, int, int]], whole: bytes, lines: bytes, folded_ns: int, sample_bytes: int
    ) -> Measured:
        note = f"So many blocks were held that those under {sample_bytes:,} bytes were sampled."
        notes = (note,) * (sample_bytes > USUAL_SAMPLE_BYTES)
        return Measured([Site(*each) for each in sites], whole, lines, folded_ns / 1e9, notes)

    def _rules(self) -> tuple[tuple[str, int], ...]:
        scope = self._context.scope
        package = dict.fromkeys([PACKAGE_FOLDER, os.path.realpath(PACKAGE_FOLDER)])
        in_order = [
            ([os.path.join(folder, "profiler") for folder in package], Role.MARKER),
            (package, Role.PROFILER),
            ([self._context.target.file, *scope.cell_files, *scope.measured_prefixes], Role.USER),
            (scope.hidden_prefixes, Role.SHELL),
            (scope.library_prefixes, Role.LIBRARY),
            (TYPED_FILES, Role.USER),
            (GENERATED_FILES, Role.LIBRARY),
        ]
        return tuple((prefix, role.value) for prefixes, role in in_order for prefix in prefixes)


def _largest_pooled() -> int:
    chosen = "" if sys.flags.ignore_environment else os.environ.get("PYTHONMALLOC", "")
    if chosen.startswith("mimalloc"):
        return sys.maxsize
    return 0 if chosen.startswith("malloc") or sysconfig.get_config_var("WITH_PYMALLOC") == 0 else LARGEST_POOLED
