"""Wraps a function in a context that lasts as long as its call, or as the generator or coroutine that it makes."""

import functools
import inspect
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, TypeVar, cast

from jupyter_prof.model.text import kind_of

Function = TypeVar("Function", bound=Callable[..., Any])


def wrap(
    function: Function, context: Callable[[], AbstractContextManager[Any]], plain: Callable[..., Any] | None = None
) -> Function:
    """`plain` stands in for the wrapper of an ordinary function."""
    if isinstance(function, staticmethod | classmethod) or not callable(function):
        raise TypeError(
            f"Only a function can be decorated, not {kind_of(function)}. Put this decorator beneath the others."
        )

    def ordinary(*arguments: Any, **keywords: Any) -> Any:
        with context():
            return function(*arguments, **keywords)

    def generator(*arguments: Any, **keywords: Any) -> Any:
        with context():
            return (yield from function(*arguments, **keywords))

    async def coroutine(*arguments: Any, **keywords: Any) -> Any:
        with context():
            return await function(*arguments, **keywords)

    async def async_generator(*arguments: Any, **keywords: Any) -> Any:
        with context():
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
    wrapper = next((wrapper for is_kind, wrapper in kinds if is_kind(function)), plain or ordinary)
    return cast(Function, functools.wraps(function)(wrapper))
