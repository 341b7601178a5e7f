"""Sees the end of a `with` whose `__exit__` never got to run.

An interrupt during a block's last operation, such as a long `a @ b`, is raised as the next Python function begins. That
is `__exit__`, before any `try` of its own. But the statement alone holds the bound method, and then lets go of it.
"""

import weakref
from collections.abc import Callable
from functools import partial
from typing import Any


class WatchedExit:
    """Decorates `__exit__`."""

    def __init__(self, method: Callable[..., None]) -> None:
        self._method = method

    def __get__(self, instance: object, _owner: object = None) -> Callable[..., None]:
        if instance is None:
            return self._method
        bound = partial(self._method, instance)
        vars(instance)["_bound_exit"] = weakref.ref(bound)
        return bound


def on_leaving(instance: object, action: Callable[[], object]) -> None:
    """Called in `__enter__`. The action runs once the statement is over, however it ends."""
    latest: Any = vars(instance).pop("_bound_exit", None)
    if bound := latest and latest():
        weakref.finalize(bound, action).atexit = False
