"""`step`, `steps` and `annotate`. They do next to nothing when no profile is running, so they can stay in the code."""

import functools
import inspect
import os
import threading
import time
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Sized
from dataclasses import dataclass
from typing import Any, Generic, Self, TypeVar, cast

from jupyter_prof.backends.nvtx import find_domain, tool_is_attached
from jupyter_prof.contract.backend import StepEvent
from jupyter_prof.contract.context import Annotation
from jupyter_prof.profiler.run import Run

Item = TypeVar("Item")
Function = TypeVar("Function", bound=Callable[..., Any])


def step() -> None:
    """End a step. Step 0 begins when the run does."""
    if run := Run.active:
        run.step(StepEvent.MARK)


def _report(event: StepEvent) -> None:
    if run := Run.active:
        run.step(event)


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


@dataclass(slots=True, eq=False)
class _Open:
    caller: tuple[int, int]
    """The thread and the task."""
    annotation: Annotation | None
    range_id: int | None
    process: int
    """A forked child leaves the range to its parent."""


class annotate:
    """A named range, on the timeline and for an attached NVTX tool.

    Use it as a context manager, as a decorator, or through `start()` and `stop()`.
    """

    def __init__(self, name: str) -> None:
        if not isinstance(name, str):
            raise TypeError(f'jp.annotate takes a name, as in jp.annotate("load"), not {type(name).__name__}.')
        self.name = name
        self._open: list[_Open] = []

    def start(self) -> Self:
        annotation = range_id = None
        task = 0
        if run := Run.active:
            task, thread = run.context.current_task(), threading.current_thread()
            annotation = Annotation(self.name, threading.get_native_id(), thread.name, task, time.monotonic())
            run.context.annotations.append(annotation)
        if tool_is_attached() and (domain := find_domain()):
            # NVTX takes UTF-8, in which the lone surrogates of a file's name have no form.
            message = self.name.encode(errors="backslashreplace").decode()
            range_id = domain.start_range(domain.get_event_attributes(message))
        self._open.append(_Open((threading.get_ident(), task), annotation, range_id, os.getpid()))
        return self

    def stop(self) -> None:
        """Ends the latest range that this thread or task began, or else the latest of all."""
        now, still_open = time.monotonic(), self._open[::-1]
        if not still_open:
            raise RuntimeError(f"The annotation {self.name!r} was stopped without having been started.")
        caller = threading.get_ident(), Run.active.context.current_task() if Run.active else 0
        ending = next((each for each in still_open if each.caller == caller), still_open[0])
        self._open.remove(ending)
        if ending.annotation:
            ending.annotation.end = now
        if ending.range_id is not None and ending.process == os.getpid():
            find_domain().end_range(ending.range_id)

    __enter__ = start

    def __exit__(self, *_error: object) -> None:
        self.stop()

    def __call__(self, function: Function) -> Function:
        """The range lasts as long as the call, or as the generator or coroutine that it makes."""
        name = self.name

        def plain(*arguments: Any, **keywords: Any) -> Any:
            with annotate(name):
                return function(*arguments, **keywords)

        def generator(*arguments: Any, **keywords: Any) -> Any:
            with annotate(name):
                return (yield from function(*arguments, **keywords))

        async def coroutine(*arguments: Any, **keywords: Any) -> Any:
            with annotate(name):
                return await function(*arguments, **keywords)

        async def async_generator(*arguments: Any, **keywords: Any) -> Any:
            with annotate(name):
                inner = function(*arguments, **keywords)
                resume, value = inner.asend, None
                while True:
                    try:
                        item = await resume(value)
                    except StopAsyncIteration:
                        return
                    try:
                        resume, value = inner.asend, (yield item)
                    except GeneratorExit:
                        await inner.aclose()
                        raise
                    except BaseException as error:
                        resume, value = inner.athrow, error

        kinds = (
            (inspect.isasyncgenfunction, async_generator),
            (inspect.iscoroutinefunction, coroutine),
            (inspect.isgeneratorfunction, generator),
        )
        wrapper = next((wrapper for is_kind, wrapper in kinds if is_kind(function)), plain)
        return cast(Function, functools.wraps(function)(wrapper))
