"""`annotate`. It does next to nothing while nobody listens, so it can stay in the code."""

import os
import re
import threading
from dataclasses import dataclass
from typing import Any, Self

from jupyter_prof.backends.nvtx.tools import attached_domain, find_domain, without_surrogates
from jupyter_prof.contract.reported import Reported
from jupyter_prof.model.clock import monotonic
from jupyter_prof.profiler import current
from jupyter_prof.profiler.wrapping import Function, wrap

COLORS = {
    "black": 0x000000, "blue": 0x0000FF, "brown": 0xA52A2A, "cyan": 0x00FFFF, "darkgreen": 0x006400, "gray": 0x808080,
    "green": 0x008000, "grey": 0x808080, "magenta": 0xFF00FF, "orange": 0xFFA500, "pink": 0xFFC0CB,
    "purple": 0x800080, "red": 0xFF0000, "teal": 0x008080, "white": 0xFFFFFF, "yellow": 0xFFFF00,
}  # fmt: skip
OPAQUE = 0xFF000000
MOST_KNOWN_COLORS = 1024

_known_colors: dict[object, str] = {}
"""Quicker to ask than `lru_cache`."""


def _as_hex(color: object) -> str:
    if isinstance(color, int) and not isinstance(color, bool) and 0 <= color <= 0xFFFFFFFF:
        return f"#{color & ~OPAQUE:06x}"
    if isinstance(color, str) and color.lower() in COLORS:
        return _as_hex(COLORS[color.lower()])
    if isinstance(color, str) and re.fullmatch(r"#([0-9a-fA-F]{3}){1,2}", color):
        return "#" + "".join(digit * (1 + (len(color) == 4)) for digit in color[1:].lower())
    raise ValueError(f'A color is "#rrggbb", 0xRRGGBB or one of {", ".join(COLORS)}, not {color!r}.') from None


def _learned(color: object) -> str:
    as_hex = _as_hex(color)
    if len(_known_colors) < MOST_KNOWN_COLORS:
        _known_colors[color] = as_hex
    return as_hex


@dataclass(slots=True, eq=False)
class _Open:
    caller: tuple[int, int]
    """The thread and the task."""
    reported: Reported | None
    range_id: int | None
    process: int
    """A forked child leaves the range to its parent."""


class annotate:
    """A named range, on the timeline and for an attached NVTX tool.

    Use it as a context manager, as a decorator, or through `start()` and `stop()`.
    """

    # Defaults of the class, so that making one sets as little as it can.
    _color = _category = ""
    _unheard = 0

    def __init__(self, name: str, color: str | int | None = None, category: str | int | None = None) -> None:
        self.name = name
        self._open: list[_Open] | None = None
        if name.__class__ is not str and not isinstance(name, str):
            raise TypeError(f'jp.annotate takes a name, as in jp.annotate("load"), not {type(name).__name__}.')
        if color is not None:
            try:
                self._color = _known_colors[color]
            except (KeyError, TypeError):
                self._color = _learned(color)
        if category is not None:
            self._category = f"{category}"

    def __getstate__(self) -> dict[str, Any]:
        """A copy has no open ranges, which would bring the whole run along."""
        return vars(self) | {"_open": None}

    def __enter__(self) -> Self:
        if current.is_heard:
            self._begin()
        return self

    def __exit__(self, _kind: object, _error: object, _traceback: object) -> None:
        if self._open:
            self._end(self._open)

    def start(self) -> Self:
        if current.is_heard:
            self._begin()
        else:
            self._unheard += 1
        return self

    def stop(self) -> None:
        """Ends the latest range that this thread or task began, or else the latest of all."""
        if self._open:
            self._end(self._open)
        elif self._unheard:
            self._unheard -= 1
        else:
            raise RuntimeError(f"The annotation {self.name!r} was stopped without having been started.")

    def _begin(self) -> None:
        run = current.run
        task = run.context.engine.current_task() if run else 0
        begun = _Open((threading.get_ident(), task), None, None, 0)
        if run and len((reported := run.context.reported).open_ranges) < reported.most_open_ranges:
            thread, thread_name, begun.reported = threading.get_native_id(), threading.current_thread().name, reported
            fields = self.name, thread, thread_name, task, self._color, self._category, monotonic()
            reported.open_ranges[begun] = fields
            # The clock stands during a fold, so a range that lay inside one would be lost.
            while reported.buffer.folding and reported.buffer.wait_for_fold():
                reported.open_ranges[begun] = *fields[:-1], monotonic()
        elif run:
            reported.has_refused_ranges = True
        if domain := attached_domain():
            color = int(self._color[1:], 16) | OPAQUE if self._color else None
            attributes = domain.get_event_attributes(
                without_surrogates(self.name), color, without_surrogates(self._category) or None
            )
            begun.range_id, begun.process = domain.start_range(attributes), os.getpid()
        if self._open is None:
            self._open = []
        self._open.append(begun)

    def _end(self, still_open: list[_Open]) -> None:
        now, run, ending = monotonic(), current.run, still_open[-1]
        caller = threading.get_ident(), run.context.engine.current_task() if run else 0
        if ending.caller != caller:
            ending = next((each for each in still_open[::-1] if each.caller == caller), ending)
        still_open.remove(ending)
        if reported := ending.reported:
            reported.ranges.add((*reported.open_ranges[ending], now))
            del reported.open_ranges[ending]
        if ending.range_id is not None and ending.process == os.getpid():
            find_domain().end_range(ending.range_id)

    def __call__(self, function: Function) -> Function:
        """The range lasts as long as the call, or as the generator or coroutine that it makes."""

        def fresh() -> annotate:
            return annotate(self.name, self._color or None, self._category or None)

        def plain(*arguments: Any, **keywords: Any) -> Any:
            if not current.is_heard:
                return function(*arguments, **keywords)
            with fresh():
                return function(*arguments, **keywords)

        return wrap(function, fresh, plain)
