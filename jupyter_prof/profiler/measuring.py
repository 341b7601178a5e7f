"""`measure`: `-f` for every later run."""

import weakref
from types import CodeType, FunctionType
from typing import TypeVar

from jupyter_prof.profiler import current
from jupyter_prof.profiler.lookup.objects import functions_in, name_of

Measured = TypeVar("Measured")

# Functions, not their code, which %autoreload replaces.
_functions: weakref.WeakSet[FunctionType] = weakref.WeakSet()


def measure(function: Measured) -> Measured:
    """Have every profile measure this function, method or class line by line. It is returned as it is."""
    found = functions_in(function)
    if not found and not isinstance(function, type):
        raise TypeError(f"jp.measure takes a Python function, method or class, and {name_of(function)} is none.")
    _functions.update(found)
    if run := current.run:
        for each in found:
            run.context.engine.watch(each.__code__, "lines")
    return function


def measured_codes() -> list[CodeType]:
    return [each.__code__ for each in list(_functions)]
