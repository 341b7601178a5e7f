"""Drives line_profiler, which knows a line by its code's bytes and its number."""

import gc
from collections import defaultdict
from collections.abc import Iterable
from types import CodeType, FunctionType, SimpleNamespace
from typing import Any

import line_profiler

Label = tuple[str, int, str]
"""A code object's file, first line and qualified name."""


def label_of(code: CodeType) -> Label:
    return code.co_filename, code.co_firstlineno, code.co_qualname


def _keys(code: CodeType) -> set[tuple[bytes, int]]:
    return {(code.co_code, line) for _, _, line in code.co_lines() if line}


class Lines:
    def __init__(self) -> None:
        profiler: Any = line_profiler.LineProfiler()
        self._profiler = profiler
        self._owners: dict[tuple[bytes, int], Label] = {}
        self._padded: list[tuple[FunctionType, CodeType, CodeType]] = []
        self._outer_settings = profiler.wrap_trace, profiler.set_frame_local_trace
        self._own_lines: set[tuple[Label, int]] = set()
        self.on_event = type(profiler._manager)(profiler.tool_id, wrap_trace=False, set_frame_local_trace=False)
        """On 3.11 `enable` hooks one thread, and no other could unhook it. So other threads hand over their events."""
        self.on_event.active_instances.add(profiler)
        self.confused: set[Label] = set()
        """Functions whose lines it cannot tell from each other's."""

    def enable(self) -> None:
        self._profiler.wrap_trace, self._profiler.set_frame_local_trace = True, False
        self._profiler.enable_by_count()
        self._manager = self._profiler._manager

    def disable(self) -> None:
        self._profiler.disable_by_count()
        self._profiler.wrap_trace, self._profiler.set_frame_local_trace = self._outer_settings

    def disable_from_another_thread(self) -> None:
        """From Python 3.12, where the hooks belong to no thread."""
        self._manager._handle_disable_event(self._profiler)
        self.disable()

    def add(self, code: CodeType) -> None:
        """Takes code that is running already. `add_function` would pad a copy, which only later calls could run."""
        for key in _keys(code):
            if (owner := self._owners.setdefault(key, label_of(code)))[0] != code.co_filename:
                self.confused |= {owner, label_of(code)}
        self._own_lines |= {(label_of(code), line) for _, line in _keys(code)}
        paddings = self._profiler._all_paddings
        before = paddings.get(code.co_code, 1)
        # On 3.14 it takes an exception to come from line -1, which only padding or an empty line table registers.
        for each in (code, code.replace(co_linetable=b"")):
            paddings[code.co_code] = 0
            self._profiler.add_function(SimpleNamespace(__code__=each))
        paddings[code.co_code] = before

    def separate_twins(self, codes: Iterable[CodeType]) -> None:
        """Functions with equal bytes on equal lines of different cells do get padded copies, until `restore`."""
        owners: dict[tuple[bytes, int], dict[int, CodeType]] = defaultdict(dict)
        for code in codes:
            for key in _keys(code):
                owners[key][id(code)] = code
        twins = {number: code for each in owners.values() if len(each) > 1 for number, code in each.items()}
        for function in gc.get_referrers(*twins.values()) if twins else ():
            if type(function) is FunctionType and id(function.__code__) in twins:
                holder = SimpleNamespace(__code__=function.__code__)
                line_profiler.LineProfiler().add_function(holder)
                self._padded.append((function, function.__code__, holder.__code__))
                function.__code__ = holder.__code__

    def restore(self) -> None:
        while self._padded:
            function, original, padded = self._padded.pop()
            if function.__code__ is padded:
                function.__code__ = original

    def totals(self) -> dict[tuple[Label, int], tuple[int, float]]:
        """The hits and the time with callees of each line, up to the last line that has ended."""
        stats = self._profiler.get_stats()
        return {
            (label, line): (hits, time * stats.unit)
            for label, rows in stats.timings.items()
            for line, hits, time in rows
            if (label, line) in self._own_lines
        }
