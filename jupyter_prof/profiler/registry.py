"""Finds backends by name: ours, and those that packages list under the entry point group `jupyter_prof.backends`."""

from collections.abc import Iterable
from contextlib import suppress
from importlib import import_module
from typing import Any

from jupyter_prof.contract.backend import Backend
from jupyter_prof.contract.context import Context
from jupyter_prof.contract.engine import Engine
from jupyter_prof.contract.errors import OptionError, fault, suggestion
from jupyter_prof.contract.options import Options
from jupyter_prof.model.text import kind_of

GROUP = "jupyter_prof.backends"
BUILT_IN = {
    "nsys": "NsysBackend",
    "nvtx": "NvtxBackend",
    "torch": "TorchBackend",
    "graph": "GraphBackend",
    "hardware": "HardwareBackend",
    "memory": "MemoryBackend",
    "dask": "DaskBackend",
    "workers": "WorkersBackend",
    "sync": "SyncBackend",
    "line_profiler": "LineProfilerEngine",
}
"""Each is in the module of its name, and has a switch of that name."""


def _entry_points() -> dict[str, Any]:
    from importlib.metadata import entry_points

    return {each.name: each for each in entry_points(group=GROUP)}


def _built_in(module: str, name: str) -> Backend:
    backend: Backend = getattr(import_module(f"jupyter_prof.backends.{module}"), name)()
    return backend


def _by_name(name: str) -> Backend:
    if name in BUILT_IN:
        return _built_in(name, BUILT_IN[name])
    installed = _entry_points()
    if name not in installed:
        known = sorted({*BUILT_IN, *installed})
        raise OptionError(
            f"There is no backend called {name!r}. The known ones are {', '.join(known)}.{suggestion(name, known)}"
        )
    try:
        found = installed[name].load()
        backend = found if isinstance(found, Backend) else found()
    except Exception as error:
        raise OptionError(fault(f"The backend {name!r} could not be loaded", error)) from error
    if not isinstance(backend, Backend):
        raise OptionError(f"The entry point {name!r} gives {kind_of(backend)}, not a jp.Backend.")
    if backend.name != name:
        # So that it is fetched by the name that enabled it. A class may have made its name read-only.
        with suppress(AttributeError):
            backend.name = name
    return backend


def with_added(backends: list[Backend], wanted: Iterable[object]) -> list[Backend]:
    """Takes names and instances. One that is there already keeps its place."""
    by_name = {each.name: each for each in backends}
    for each in wanted:
        if isinstance(each, str):
            by_name[each] = by_name.get(each) or _by_name(each)
        elif isinstance(each, Backend):
            if not each.name:
                each.name = type(each).__name__
            if by_name.setdefault(each.name, each) is not each:
                raise OptionError(f"Two backends are called {each.name!r}. Give one another name.")
        else:
            hint = f" Call it: {each.__name__}()." if isinstance(each, type) and issubclass(each, Backend) else ""
            raise OptionError(f"A backend is a name or an instance of jp.Backend, not {each!r}.{hint}")
    return list(by_name.values())


def enabled_by(options: Options) -> list[Backend]:
    switched_on = [name for name in BUILT_IN if getattr(options, name)]
    return with_added(with_added([], options.backends), switched_on)


def line_up(enabled: list[Backend], context: Context) -> list[Backend]:
    """The engine starts last and stops first, so that it sees none of the others."""
    journal = [_built_in("journal", "JournalBackend")] if context.options.output_dir else []
    engine = next((each for each in enabled if isinstance(each, Engine)), None) or _default_engine(context)
    # Its capture has to hold the `cell` range, and the others should not measure the seconds that it takes to start.
    others = sorted((each for each in enabled if not isinstance(each, Engine)), key=lambda each: each.name != "nsys")
    return [*journal, *others, engine]


def _default_engine(context: Context) -> Backend:
    try:
        return _built_in("tracer", "Tracer")
    except ImportError:
        context.note(
            "The C module is missing, so line_profiler measured the lines, which slows Python code. "
            "Install again with a C compiler, on CPython 3.11 to 3.14."
        )
        return _by_name("line_profiler")
