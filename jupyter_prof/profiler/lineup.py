"""Takes backends through their moments, in order. One that fails becomes a note, and the rest go on."""

from collections.abc import Callable, Iterable
from functools import partial

from jupyter_prof.contract.backend import Backend
from jupyter_prof.contract.context import Context
from jupyter_prof.contract.errors import OptionError, fault
from jupyter_prof.contract.schedule import ProfilerAction


class Lineup:
    def __init__(self, context: Context, backends: list[Backend]) -> None:
        self._context = context
        self.backends = list(backends)
        """Without those that could not be prepared or started."""
        self._order = list(backends)
        self._prepared: set[int] = set()
        self._running: set[int] = set()
        self._uncollected: set[int] = set()
        """All three by `id`, since a backend may define equality."""
        self.steppers = [each for each in backends if getattr(each.step, "__func__", None) is not Backend.step]

    def _attempt(self, backend: Backend, action: Callable[[], object], loss: str, may_refuse: bool = False) -> bool:
        try:
            action()
        except (Exception, SystemExit) as error:
            if may_refuse and isinstance(error, OptionError):
                raise
            self._context.note(fault(f"The backend `{backend.name}` {loss}", error))
            return False
        return True

    def _drop(self, backend: Backend) -> None:
        self.backends = [each for each in self.backends if each is not backend]
        self._prepared.discard(id(backend))

    def prepare(self, backends: Iterable[Backend], may_refuse: bool = False) -> None:
        for backend in backends:
            if id(backend) not in self._prepared:
                backend.context = self._context
                self._prepared.add(id(backend))
                if not self._attempt(
                    backend, partial(backend.prepare, self._context), "could not be set up", may_refuse
                ):
                    self._drop(backend)

    def start(self, backends: Iterable[Backend]) -> None:
        for backend in backends:
            self._running.add(id(backend))
            if self._attempt(backend, backend.start, "could not start, so what it measures is missing"):
                self._uncollected.add(id(backend))
            else:
                self.stop([backend])
                self._drop(backend)

    def step(self, number: int, action: ProfilerAction) -> None:
        for backend in self.steppers:
            is_due = id(backend) in self._prepared and (action or not backend.follows_schedule)
            if is_due and not self._attempt(backend, partial(backend.step, number, action), f"failed at step {number}"):
                self.steppers = [each for each in self.steppers if each is not backend]

    def stop(self, backends: list[Backend] | None = None) -> None:
        """Can be called again, as it is after an interrupt that came in the middle."""
        for backend in reversed(self._order if backends is None else backends):
            if id(backend) in self._running:
                self._attempt(backend, backend.stop, "did not stop cleanly")
                self._running.discard(id(backend))

    def collect(self, backends: list[Backend] | None = None) -> None:
        for backend in reversed(self._order if backends is None else backends):
            if id(backend) in self._uncollected:
                self._uncollected.remove(id(backend))
                self._prepared.discard(id(backend))
                self._attempt(backend, backend.collect, "lost what it had recorded")
