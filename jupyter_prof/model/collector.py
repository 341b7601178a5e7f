"""Keeps the garbage collector out of the making of a report.

That makes many objects and hardly any cycles. Each full collection that they set off would walk all of the user's
objects too, which takes longer than the report once a framework is imported.
"""

import gc
import os
from collections.abc import Iterator
from contextlib import contextmanager

_is_held = False


@contextmanager
def collector_held() -> Iterator[None]:
    global _is_held
    if not gc.isenabled():
        yield
        return
    try:
        _is_held = True
        gc.disable()
        yield
    finally:
        _release()


def _release() -> None:
    global _is_held
    if _is_held:
        _is_held = False
        gc.enable()


if hasattr(os, "register_at_fork"):
    # Another thread may fork meanwhile.
    os.register_at_fork(after_in_child=_release)
