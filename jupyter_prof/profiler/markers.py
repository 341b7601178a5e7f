"""`step` and `steps`. They do next to nothing when no profile is running, so they can stay in the code."""

import math
from collections.abc import AsyncIterator, Iterable, Iterator, Sized
from typing import Any, Generic, TypeVar

from jupyter_prof.contract.context import Context
from jupyter_prof.contract.engine import StepEvent
from jupyter_prof.model.clock import monotonic
from jupyter_prof.profiler import current

Item = TypeVar("Item")


def step(label: str | None = None, items: float | None = None) -> None:
    """End a step, which had this name and handled so many items. Step 0 begins when the run does."""
    if current.run is not None:
        _end_step(label, items)


def _end_step(label: object, items: Any) -> None:
    if (run := current.run) and (label is not None or items is not None):
        now, label = monotonic(), None if label is None else str(label)
        run.context.reported.step_tags.add((now, now, label, _count(items, run.context)))
    _report(StepEvent.MARK)


def _count(items: Any, context: Context) -> float | None:
    """An error here would strike only under the profiler."""
    try:
        if items is None or 0 <= float(items) < math.inf:
            return None if items is None else float(items)
    except Exception:
        pass
    context.note("`jp.step(items=)` takes a number, 0 or more. Other values were left out.")
    return None


def _report(event: StepEvent) -> None:
    if run := current.run:
        run.context.reported.has_step_markers = True
        run.context.engine.mark(event)


class Steps(Generic[Item]):
    """Can be iterated as often as what it wraps, and in the same way."""

    def __init__(self, iterable: Any) -> None:
        self._iterable = iterable
        self._iterator: Iterator[Item] | None = None

    def __iter__(self) -> Iterator[Item]:
        try:
            _report(StepEvent.FETCH)
            for item in self._iterable:
                _report(StepEvent.PASS)
                yield item
                del item
                _report(StepEvent.FETCH)
        finally:
            _report(StepEvent.EXIT)

    def __next__(self) -> Item:
        if self._iterator is None:
            self._iterator = iter(Steps(self._iterable))
        return next(self._iterator)

    async def __aiter__(self) -> AsyncIterator[Item]:
        try:
            _report(StepEvent.FETCH)
            async for item in self._iterable:
                _report(StepEvent.PASS)
                yield item
                del item
                _report(StepEvent.FETCH)
        finally:
            _report(StepEvent.EXIT)


class SizedSteps(Steps[Item]):
    def __len__(self) -> int:
        return len(self._iterable)


def steps(iterable: Iterable[Item]) -> Steps[Item]:
    """The same items, each of them a step that begins with its fetch. It keeps `len`, and works with `async for`."""
    if not any(hasattr(type(iterable), name) for name in ("__iter__", "__aiter__", "__getitem__")):
        raise TypeError(f"jp.steps takes an iterable, such as range(n), not {type(iterable).__name__}.")
    return SizedSteps(iterable) if isinstance(iterable, Sized) else Steps(iterable)
