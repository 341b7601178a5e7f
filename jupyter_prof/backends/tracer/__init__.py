"""The native engine: exact tracing while it is cheap, and samples once code is hot."""

from __future__ import annotations

import gc
import threading
from bisect import bisect_right
from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Any

import jupyter_prof._native as _native
from jupyter_prof.backends.shared.framework_loops import FILES, FrameworkLoops
from jupyter_prof.contract.buffer import buffer_bytes
from jupyter_prof.contract.context import Context
from jupyter_prof.contract.engine import Engine, Part, Progress, StepPlan
from jupyter_prof.contract.reported import Range
from jupyter_prof.model.clock import NATIVE_OFFSET_S

if TYPE_CHECKING:
    from jupyter_prof.backends.tracer.reading import Reader


def _clocks() -> tuple[int, float]:
    ticks, seconds = _native.clocks()
    return ticks, seconds + NATIVE_OFFSET_S


class Tracer(Engine):
    name = "native"
    _is_sampling = False

    watch = staticmethod(_native.watch)
    mark = staticmethod(_native.mark)
    pause = staticmethod(_native.pause)
    pause_edges = staticmethod(_native.pause_edges)
    discount = staticmethod(_native.discount)
    tell_calls = staticmethod(_native.tell_calls)
    interject = staticmethod(_native.interject)
    current_task = staticmethod(_native.task)

    def prepare(self, context: Context) -> None:
        super().prepare(context)
        options, scope = context.options, context.scope
        _native.prepare(
            library_prefixes=scope.library_prefixes,
            hidden_prefixes=scope.hidden_prefixes,
            measured_prefixes=scope.measured_prefixes,
            cell_files=scope.cell_files,
            mentions=scope.mentions,
            threads_by_ident=vars(threading)["_active"],
            exact=options.exact,
            lines=options.has_lines,
            spans=options.has_functions,
            libraries=options.level == "all",
            trail=context.wants_trail or context.may_want_trail,
            shares_cores=context.target.inherited is not None,
            buffer_bytes=buffer_bytes(options.buffer_mb),
        )
        frameworks = self._frameworks = FrameworkLoops(_native.mark_framework)
        trains = tuple(each.known.trains for each in frameworks.loops)
        _native.follow_frameworks(FILES, trains, frameworks.on_call, frameworks.on_exit)
        if context.target.has_markers or (options.step is not None and not scope.loop):
            # The steps are marks or a function's calls, so no loop is to be followed until the first.
            _native.follow("", 0, 0, True)
        elif scope.loop:
            _native.follow(*scope.loop, options.step is not None)

    def listen(self, listener: Callable[[int], StepPlan], plan: StepPlan) -> None:
        _native.listen(listener, plan)

    def synchronize_with(self, wait: Callable[[], bool]) -> bool:
        _native.synchronize_with(wait)
        return True

    def start(self) -> None:
        target = self.context.target
        gc.callbacks.append(_native.on_collection)
        self._started = _clocks()
        self._is_sampling = _native.start(target.block, target.outlasts_block, self.context.emitter)
        # A rank that was forked inside `fit()` never calls it.
        for code in self._frameworks.runs_around(target.block) if target.inherited else ():
            self._frameworks.on_call(code, None)

    def clock(self) -> float:
        return _clocks()[1]

    def switches(self, since: float = 0.0) -> list[tuple[float, int]]:
        (first_tick, origin), (last_tick, now) = self._started, _clocks()
        tick_s = (now - origin) / max(last_tick - first_tick, 1)
        values = memoryview(_native.switches()).cast("q")
        first = 2 * max(bisect_right(values[::2], first_tick + (since - origin) / tick_s) - 1, 0)
        rows = zip(values[first::2], values[first + 1 :: 2], strict=True)
        return [(origin + (tick - first_tick) * tick_s, reasons) for tick, reasons in rows]

    def progress(self) -> Progress | None:
        values = _native.progress()
        return Progress(*values) if values else None

    def prepare_parts(self) -> None:
        import jupyter_prof.backends.tracer.reading  # noqa: F401

    def part(self, start: int, ranges: list[Range]) -> Part | None:
        exported = _native.snapshot(start)
        return self._read(exported, _clocks(), ranges, is_part=True) if exported else None

    def stop(self) -> None:
        _native.stop()
        self._stopped = _clocks()
        self._frameworks.close()
        if _native.on_collection in gc.callbacks:
            gc.callbacks.remove(_native.on_collection)

    def whole(self, ranges: list[Range]) -> Part:
        return self._read(_native.collect(), self._stopped, ranges, is_part=False)

    @cached_property
    def _reader(self) -> Reader:
        from jupyter_prof.backends.tracer.reading import Reader

        return Reader(self.context, self._frameworks)

    def _read(self, exported: dict[str, Any], clocks: tuple[int, float], ranges: list[Range], is_part: bool) -> Part:
        from jupyter_prof.backends.tracer.raw import Raw

        raw = Raw(
            exported, self._started, clocks, self._is_sampling, self.context.target.ends_with_cell and not is_part
        )
        return self._reader.read(raw, ranges, is_part)
