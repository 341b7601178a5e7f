"""Takes the shell's own work off the clock: a cell's traceback, and the display of its result."""

import functools
from collections.abc import Callable
from typing import Any

from jupyter_prof.contract.context import OffClock


def wrap(shell: Any, off_clock: OffClock) -> Callable[[], None]:
    """Returns the function that undoes it."""
    hook = shell.displayhook
    methods = [
        (shell, "showtraceback"),
        (hook, "compute_format_data"),
        (hook, "write_format_data"),
        (hook, "finish_displayhook"),
    ]
    changes = [
        (owner, name, vars(owner).get(name), _wrapped(getattr(owner, name), off_clock)) for owner, name in methods
    ]
    for owner, name, _, wrapper in changes:
        setattr(owner, name, wrapper)

    def undo() -> None:
        for owner, name, own, wrapper in changes:
            # If another extension has wrapped ours, it stays, and only passes calls on.
            if vars(owner).get(name) is wrapper:
                setattr(owner, name, own) if own else delattr(owner, name)

    return undo


def _wrapped(method: Callable[..., Any], off_clock: OffClock) -> Callable[..., Any]:
    @functools.wraps(method)
    def wrapper(*arguments: Any, **keywords: Any) -> Any:
        __tracebackhide__ = True
        with off_clock():
            return method(*arguments, **keywords)

    return wrapper
