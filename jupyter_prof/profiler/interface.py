"""`Profiler`: a run around a block, a call, or whatever lies between `start` and `stop`. It needs no IPython."""

from __future__ import annotations

import atexit
import sys
import threading
import weakref
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from numbers import Real
from typing import TYPE_CHECKING, Any, Self

from jupyter_prof.contract.backend import Backend
from jupyter_prof.contract.context import Target
from jupyter_prof.contract.errors import OptionError, suggestion
from jupyter_prof.contract.options import Options
from jupyter_prof.contract.reported import Reported
from jupyter_prof.model.clock import monotonic
from jupyter_prof.profiler import current, markers, registry
from jupyter_prof.profiler.leaving import WatchedExit, on_leaving
from jupyter_prof.profiler.lookup.targets import block_target, call_target
from jupyter_prof.profiler.overlapping import OverlappingCalls
from jupyter_prof.profiler.run import Run
from jupyter_prof.profiler.wrapping import Function, wrap

if TYPE_CHECKING:
    import pandas as pd

    from jupyter_prof.profile import Profile


class Profiler:
    """Profiles as `%%profile` does, and shows the report unless `quiet` is set.

    Use it as a context manager, as a decorator, or through `start()` and `stop()`, as often as you like. The other
    keywords are the magic's options; `-f`, `-m`, `--with` and `-q` are `functions`, `modules`, `backends` and `quiet`.
    """

    def __init__(
        self,
        *misplaced: object,
        enabled: bool = True,
        on_trace_ready: Callable[[Profile], object] | None = None,
        **options: Any,
    ) -> None:
        if misplaced:
            raise TypeError("jp.Profiler takes only keywords. As a decorator it needs its brackets: @jp.Profiler().")
        if not isinstance(enabled, bool):
            raise OptionError(f"enabled is True or False, not {enabled!r}.")
        if on_trace_ready is not None and not callable(on_trace_ready):
            raise OptionError(f"on_trace_ready is a function that takes a Profile, not {on_trace_ready!r}.")
        self.enabled = enabled
        """While it is false, nothing starts."""
        self.profile: Profile | None = None
        """The profile of the last run that has ended."""
        self._options, self._on_trace_ready = Options.checked(options), on_trace_ready
        self._backends = registry.enabled_by(self._options) if enabled else None
        self._run: Run | None = None
        self._has_started = self._is_borrowed = False
        self._reported, self._origin = Reported(), monotonic()
        self._next_reference_time: float | None = None
        self._lock, self._calls = threading.Lock(), OverlappingCalls(lambda: self._run, self._finish)
        self._earlier_errors: set[int] = set()

    def __deepcopy__(self, _memo: object) -> Self:
        """A trainer that holds a profiler may be copied, or sent to another process."""
        return self

    def __reduce__(self) -> tuple[Callable[[], Profiler], tuple[()]]:
        return partial(Profiler, enabled=False), ()

    def enable(self, *backends: str | Backend) -> Self:
        """Add backends, by name or instance, for the runs to come."""
        if self._run:
            raise RuntimeError("A backend cannot be enabled while the profile is running. Enable it before start().")
        options = Options.checked(vars(self._options) | {"backends": (*self._options.backends, *backends)})
        if self._backends is not None:
            self._backends = registry.with_added(self._backends, backends)
        self._options = options
        return self

    def _enabled_backends(self) -> list[Backend]:
        if self._backends is None:
            self._backends = registry.enabled_by(self._options)
        return self._backends

    def get(self, name: str) -> Backend:
        """The enabled backend of this name."""
        by_name = {each.name: each for each in self._enabled_backends()}
        if name not in by_name:
            known = f"The enabled ones are {', '.join(by_name)}." if by_name else "None is."
            raise LookupError(f"No backend called {name!r} is enabled. {known}{suggestion(str(name), by_name)}")
        return by_name[name]

    def _start(self, target: Target) -> None:
        run = Run(self._options, target, self._enabled_backends(), self._on_trace_ready)
        run.context.reported.reference_time, self._next_reference_time = self._next_reference_time, None
        self._earlier_errors = set(map(id, _errors()))
        try:
            self._stand_for(run)
            # A script may end without a stop, and its profile is still to be shown and written.
            atexit.register(self._finish_after_errors)
            run.start()
        except BaseException:
            run.stop()
            self._run = None
            atexit.unregister(self._finish_after_errors)
            raise

    def _stand_for(self, run: Run) -> None:
        run.owner, self._run, self._has_started = self, run, True
        self._reported, self._origin = run.context.reported, run.started

    def _finish_after_errors(self) -> None:
        self._finish(next((each for each in _errors() if id(each) not in self._earlier_errors), None))

    def _finish(self, error: BaseException | None = None) -> None:
        run = None
        try:
            with self._lock:
                run, self._run = self._run, None
            if not run:
                return
            run.stop()
        except BaseException:
            # An interrupt. The run stays this profiler's, so that it can still be made into a profile.
            if run:
                self._run = run
                run.stop()
            raise
        run.ended_by(error)
        atexit.unregister(self._finish_after_errors)
        self._origin = run.started
        if profile := run.finish(partial(setattr, self, "profile")):
            run.show(profile)

    def start(self) -> Self:
        if self.enabled:
            self._start(block_target(sys._getframe(1), outlasts_block=True))
        return self

    def stop(self) -> Profile | None:
        """End the run and return its profile. Calling it again returns the same."""
        if self._is_borrowed:
            raise RuntimeError("This profile was started by a magic or by jupyter-prof, and is ended by it too.")
        if self.enabled and not self._has_started:
            raise RuntimeError("stop() was called before start().")
        self._finish_after_errors()
        return self.profile

    def __enter__(self) -> Self:
        if self.enabled:
            target = block_target(sys._getframe(1), outlasts_block=False)
            on_leaving(self, partial(self._finish_if_left_running, weakref.ref(target)))
            self._start(target)
        return self

    def _finish_if_left_running(self, target: weakref.ref[Target]) -> None:
        if self._run and self._run.context.target is target():
            self._finish(KeyboardInterrupt())

    @WatchedExit
    def __exit__(self, _kind: object = None, error: BaseException | None = None, _traceback: object = None) -> None:
        self._finish(error)

    def __call__(self, function: Function) -> Function:
        """Profile each call. One that comes during a run is part of it, and calls that overlap end it with the last."""

        def profiling() -> AbstractContextManager[None]:
            return self._calls.call(lambda: self._start(call_target(function))) if self.enabled else nullcontext()

        return wrap(function, profiling)

    def step(self, label: str | None = None, items: float | None = None) -> None:
        """End a step, as `jp.step()` does."""
        if self._run:
            markers.step(label, items)

    @property
    def entries(self) -> pd.DataFrame:
        """What has been tracked so far. Columns: `category, name, value`."""
        from jupyter_prof.analysis.frames import entries_frame

        return entries_frame([each[:3] for each in self._reported.entries.read()[0]])

    @property
    def events(self) -> pd.DataFrame:
        """The marks so far. Columns: `name, time_s`, which counts from `reference_time`."""
        from jupyter_prof.analysis.frames import events_frame

        events, reference = self._reported.events.read()[0], self._reference_of_run()
        return events_frame([name for name, _, _ in events], [when - reference for _, when, _ in events])

    def clear_entries(self) -> None:
        """Forget what has been tracked so far. Events stay."""
        self._reported.entries.clear()

    def _reference_of_run(self) -> float:
        if self._reported.reference_time is not None:
            return self._reported.reference_time
        return self._run.started if self._run else self._origin

    @property
    def reference_time(self) -> float:
        """The `time.monotonic()` that events count from: the run's start, unless it is set before or during the run."""
        return self._reference_of_run() if self._next_reference_time is None else self._next_reference_time

    @reference_time.setter
    def reference_time(self, value: float) -> None:
        if not isinstance(value, Real) or isinstance(value, bool) or not abs(float(value)) < float("inf"):
            raise TypeError(f"reference_time is a value of time.monotonic(), not {value!r}.")
        if self._run:
            self._reported.reference_time = float(value)
        else:
            self._next_reference_time = float(value)


def _errors() -> list[BaseException]:
    """The one on its way through a `finally` or an `except`, and the last that nothing caught."""
    return [each for each in (sys.exception(), getattr(sys, "last_value", None)) if isinstance(each, BaseException)]


def running() -> Profiler | None:
    """The `Profiler` that is running, also under a magic, or `None`."""
    run = current.run
    if not isinstance(run, Run):
        return None
    if not isinstance(run.owner, Profiler):
        borrowed = Profiler()
        borrowed._options, borrowed._backends, borrowed._is_borrowed = run.context.options, run.backends, True
        borrowed._stand_for(run)
        return borrowed
    return run.owner
