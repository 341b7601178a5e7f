"""Enlists a worker by what is sent to it anyway. A parcel is unpickled as its content, or as a stand-in that times it.

A worker may lack this package, so the pickle refers only to the standard library until it has found it.
"""

import pickle
import sys
from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any

ENTRY = "jupyter_prof.worker.pools"

_FIRST_TIME = f"""
from time import perf_counter
began = perf_counter()
try:
    from {ENTRY} import unwrap
except Exception as error:
    import os
    try:
        with open(os.path.join(folder, (key or str(os.getpid())) + ".lacking"), "wb") as file:
            file.write((type(error).__name__ + ": " + str(error)).encode(errors="replace"))
    except OSError:
        pass
else:
    content = unwrap(dict(folder=folder, kind=kind, key=key, content=content, import_s=perf_counter() - began))
"""


class _Call:
    """Is unpickled as what the call returns."""

    def __init__(self, function: Callable[..., Any], *arguments: object) -> None:
        self._call = function, arguments

    def __reduce__(self) -> tuple[Callable[..., Any], tuple[object, ...]]:
        return self._call

    def __call__(self, *_arguments: object) -> None:
        """Pickle checks that it could be called."""


_MODULE = _Call(dict.get, _Call(getattr, _Call(import_module, "sys"), "modules"), ENTRY)
# `eval` takes the parcel's fields as its local names.
_FALLBACK = partial(eval, f"(lambda own: exec({_FIRST_TIME!r}, own) or own['content'])(dict(locals()))", {})
_UNWRAP = _Call(pickle.loads, pickle.dumps(_Call(getattr, _MODULE, "unwrap", _FALLBACK), 4))


class Parcel:
    def __init__(self, folder: str, kind: str, content: Any, key: str = "") -> None:
        """`kind` is `task` for a task's function, and `batch` for a request to a loader.

        For a process's `run` method it is the role, or `call` if the target is to be timed as a task.
        """
        self._fields = {"folder": folder, "kind": kind, "key": key, "content": content}

    def __reduce__(self) -> tuple[Callable[..., Any], tuple[object, ...]]:
        return _UNWRAP, (self._fields,)

    def __call__(self, /, *arguments: Any, **keywords: Any) -> Any:
        """A forked process has it without a pickle."""
        try:
            return (sys.modules.get(ENTRY) or import_module(ENTRY)).unwrap(self._fields)(*arguments, **keywords)
        except BaseException as error:
            drop_own_frame(error)
            raise


def drop_own_frame(error: BaseException) -> None:
    """For a handler that goes on with a bare `raise`, which does not put its frame back."""
    error.__traceback__ = error.__traceback__ and error.__traceback__.tb_next
