"""A notebook profiler that tells you which line made which step slow. Start with `%load_ext jupyter_prof`."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from jupyter_prof.contract.backend import Backend
from jupyter_prof.contract.errors import OptionError
from jupyter_prof.contract.schedule import ProfilerAction, schedule
from jupyter_prof.profiler.annotations import annotate
from jupyter_prof.profiler.history import history, last
from jupyter_prof.profiler.markers import step, steps
from jupyter_prof.profiler.measuring import measure
from jupyter_prof.profiler.tracking import is_tracking, mark, pause, resume, track

if TYPE_CHECKING:
    from jupyter_prof.comparison import compare
    from jupyter_prof.loading import load
    from jupyter_prof.merging import merge
    from jupyter_prof.profile import Profile
    from jupyter_prof.profiler.interface import Profiler, running

__all__ = [
    "Backend",
    "OptionError",
    "Profile",
    "Profiler",
    "ProfilerAction",
    "annotate",
    "compare",
    "history",
    "is_tracking",
    "last",
    "load",
    "mark",
    "measure",
    "merge",
    "pause",
    "resume",
    "running",
    "schedule",
    "step",
    "steps",
    "track",
]

# These need NumPy or all of a run. Neither `%load_ext` nor code that only has markers should wait for those.
_LAZY = {
    "Profile": "jupyter_prof.profile",
    "Profiler": "jupyter_prof.profiler.interface",
    "running": "jupyter_prof.profiler.interface",
    "compare": "jupyter_prof.comparison",
    "load": "jupyter_prof.loading",
    "merge": "jupyter_prof.merging",
}


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    globals()[name] = found = getattr(import_module(_LAZY[name]), name)
    return found


def __dir__() -> list[str]:
    return [*__all__, "load_ipython_extension", "unload_ipython_extension"]


def load_ipython_extension(shell: Any) -> None:
    from jupyter_prof.ipython import load

    load(shell)


def unload_ipython_extension(shell: Any) -> None:
    from jupyter_prof.ipython import unload

    unload(shell)
