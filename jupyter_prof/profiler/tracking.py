"""`mark`, `track` and `pause`. They do next to nothing when no profile is running, so they can stay in the code."""

from typing import Any

from jupyter_prof.backends.nvtx.tools import attached_domain, without_surrogates
from jupyter_prof.contract.engine import Pause
from jupyter_prof.contract.values import as_mapping
from jupyter_prof.model.clock import monotonic
from jupyter_prof.profiler import current

_NO_VALUE: Any = object()


def mark(name: str) -> None:
    """An instant, on the timeline and for an attached NVTX tool."""
    if current.is_heard:
        _mark(str(name))


def _mark(name: str) -> None:
    if run := current.run:
        run.context.reported.events.add((name, monotonic(), 1))
    if domain := attached_domain():
        domain.mark(domain.get_event_attributes(without_surrogates(name)))


def track(category: str, name: Any, value: Any = _NO_VALUE) -> None:
    """Keep a value in the profile. `track(category, parameters)` keeps each item of a mapping or a dataclass."""
    parameters = as_mapping(name) if value is _NO_VALUE else None
    if value is _NO_VALUE and parameters is None:
        raise TypeError('jp.track takes a value, as in jp.track("train", "loss", 0.5), or a category and a mapping.')
    if not (run := current.run) or run.is_paused:
        return
    if parameters is None:
        run.context.reported.add_entry(category, name, value)
    else:
        for key, each in list(parameters.items()):
            run.context.reported.add_entry(category, key, each)


def _switch(is_paused: bool) -> None:
    if run := current.run:
        run.is_paused = is_paused
        run.context.engine.pause(Pause.BY_USER, is_paused)


def pause() -> None:
    """Stop recording lines, spans and entries. The clock, the steps and marks go on."""
    _switch(True)


def resume() -> None:
    """Undo `pause`, however often that was called."""
    _switch(False)


def is_tracking() -> bool:
    """Whether a profile is running and not paused, so that `track` would keep a value."""
    run = current.run
    return run is not None and not run.is_paused
