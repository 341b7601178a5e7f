"""Finds the code behind users' objects. It reads dictionaries, so that no property or attribute hook runs."""

import builtins
import functools
import inspect
import sys
from collections.abc import Iterator, Mapping
from types import BuiltinFunctionType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from jupyter_prof.contract.context import PACKAGE_FOLDER
from jupyter_prof.model.folders import is_under

MISSING = object()
MOST_WRAPPERS = 12


def is_a(value: object, *kinds: type) -> bool:
    """`isinstance` would ask the value for its `__class__`."""
    return issubclass(type(value), kinds)


def look_up(dotted: str, namespace: Mapping[str, object]) -> tuple[object, str, list[str]]:
    """The value, or else `MISSING` with the part that is missing and the names that were there."""
    first, *rest = dotted.split(".")
    value = next((each[first] for each in (namespace, vars(builtins), sys.modules) if first in each), MISSING)
    if value is MISSING:
        return MISSING, first, [name for name in namespace if isinstance(name, str)]
    for part in rest:
        owner, value = value, _attribute(value, part)
        if value is MISSING:
            return MISSING, part, dir(owner if is_a(owner, type, ModuleType) else type(owner))
    return value, "", []


def _attribute(owner: object, name: str) -> object:
    value = inspect.getattr_static(owner, name, MISSING)
    if value is not MISSING and not inspect.ismemberdescriptor(value):
        return value
    # Lazy modules and torch's submodules have no other way in, and the user did ask for this name.
    try:
        return getattr(owner, name)
    except Exception:
        return MISSING


def _wrapped(value: Any) -> list[object]:
    if is_a(value, MethodType, staticmethod, classmethod):
        return [value.__func__]
    if is_a(value, property):
        return [value.fget, value.fset, value.fdel]
    if is_a(value, functools.partial, functools.partialmethod, functools.cached_property):
        return [value.func]
    inner = inspect.getattr_static(value, "__wrapped__", None)
    if inner is not None or is_a(value, FunctionType, type, ModuleType):
        return [inner]
    call = inspect.getattr_static(type(value), "__call__", None)
    return [inspect.getattr_static(type(value), "forward", call) if is_a(call, FunctionType) else None]


def functions_behind(value: object, depth: int = 0) -> Iterator[FunctionType]:
    """Through methods, decorators and callable instances, the outermost first."""
    if type(value) is FunctionType:
        yield value
    for inner in _wrapped(value) if value is not None and depth < MOST_WRAPPERS else ():
        yield from functions_behind(inner, depth + 1)


def innermost_functions(value: object) -> list[FunctionType]:
    """A decorator's wrapper is shared by all that it wraps, so the function inside stands for it."""
    return [each for each in functions_behind(value) if not any(functions_behind(vars(each).get("__wrapped__")))]


def innermost_codes(value: object) -> list[CodeType]:
    return [each.__code__ for each in innermost_functions(value)]


def functions_in(value: Any, depth: int = 0) -> list[FunctionType]:
    """A function, or all that a class or module defines itself."""
    if not is_a(value, type, ModuleType):
        return innermost_functions(value)
    members = [each for each in list(vars(value).values()) if not is_a(each, ModuleType)]
    home = vars(value).get("__module__" if is_a(value, type) else "__name__")
    classes = [each for each in members if is_a(each, type) and vars(each).get("__module__") == home and depth < 2]
    found = [function for each in members if not is_a(each, type) for function in innermost_functions(each)]
    if is_a(value, ModuleType):
        found = [each for each in found if each.__code__.co_filename == vars(value).get("__file__")]
    return found + [function for each in classes for function in functions_in(each, depth + 1)]


def codes_in(value: object) -> list[CodeType]:
    return [each.__code__ for each in functions_in(value)]


def package_of(value: Any) -> str:
    """The top-level package that defines a module, function or class, or an instance's class."""
    if is_a(value, ModuleType):
        home = vars(value).get("__name__")
    elif type(value) in (FunctionType, BuiltinFunctionType):
        home = value.__module__
    else:
        home = vars(type)["__module__"].__get__(value if is_a(value, type) else type(value))
    return home.partition(".")[0] if type(home) is str else ""


def name_of(value: object) -> str:
    return str(getattr(value, "__qualname__", None) or getattr(value, "__name__", None) or repr(value))


def user_modules(library_prefixes: tuple[str, ...]) -> Iterator[ModuleType]:
    for module in list(sys.modules.values()):
        file = vars(module).get("__file__") if type(module) is ModuleType else None
        if type(file) is str and not is_under(file, (*library_prefixes, PACKAGE_FOLDER)):
            yield module


def user_codes(namespace: Mapping[str, object], library_prefixes: tuple[str, ...] | None = None) -> Iterator[CodeType]:
    """Of the notebook's functions and classes, and with the prefixes of the user's modules, with their nested code."""
    owners = [
        each
        for each in list(namespace.values())
        if type(each) is FunctionType or (is_a(each, type) and vars(each).get("__module__") == "__main__")
    ]
    owners += () if library_prefixes is None else user_modules(library_prefixes)
    waiting = [code for owner in owners for code in codes_in(owner)]
    while waiting:
        yield (code := waiting.pop())
        waiting += [each for each in code.co_consts if type(each) is CodeType]
