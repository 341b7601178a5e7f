"""A notebook profiler that tells you which line made which step slow. Start with `%load_ext jupyter_prof`."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from jupyter_prof.profiler.history import history, last
from jupyter_prof.profiler.interface import Profiler
from jupyter_prof.profiler.markers import annotate, step, steps

if TYPE_CHECKING:
    from jupyter_prof.comparison import compare
    from jupyter_prof.loading import load
    from jupyter_prof.profile import Profile

__all__ = ["Profile", "Profiler", "annotate", "compare", "history", "last", "load", "step", "steps"]

# These need NumPy, which stays off the path of `%load_ext`.
_LAZY = {"Profile": "jupyter_prof.profile", "compare": "jupyter_prof.comparison", "load": "jupyter_prof.loading"}


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_LAZY[name]), name)


def __dir__() -> list[str]:
    return [*__all__, "load_ipython_extension", "unload_ipython_extension"]


def load_ipython_extension(shell: Any) -> None:
    from jupyter_prof.ipython import load

    load(shell)


def unload_ipython_extension(shell: Any) -> None:
    from jupyter_prof.ipython import unload

    unload(shell)
