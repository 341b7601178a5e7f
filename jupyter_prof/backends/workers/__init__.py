"""`--workers`: has child processes record themselves, and collects what they hand in."""

import os
import shutil
import tempfile
import threading
import weakref
from contextlib import AbstractContextManager, nullcontext
from importlib import import_module

from jupyter_prof.backends.shared.briefing import brief
from jupyter_prof.backends.workers.engines import Engines
from jupyter_prof.backends.workers.mailbox import Mailbox
from jupyter_prof.backends.workers.parcels import ENTRY
from jupyter_prof.contract.backend import Backend
from jupyter_prof.contract.context import Context
from jupyter_prof.contract.errors import fault


class WorkersBackend(Backend):
    name = "workers"
    follows_schedule = False
    _engines: Engines | None = None

    def prepare(self, context: Context) -> None:
        super().prepare(context)
        self._process, self._thread = os.getpid(), threading.get_ident()
        self._briefed: tuple[int, ...] = ()
        self._lock = threading.Lock()
        # Forked workers then have it all, and waiting for workers imports nothing beside the user's code.
        import_module(ENTRY).import_ahead()

    def start(self) -> None:
        self._mailbox = Mailbox(tempfile.mkdtemp(prefix="jupyter-prof-workers-"))
        # Also for a run that is never collected.
        self._remove = weakref.finalize(self, _remove, self._mailbox.folder, self._process)
        self._engines = engines = Engines(self._mailbox, lambda: self.context.engine.clock())
        engines.before_sending, engines.waiting, engines.on_fault = (
            self._brief_if_changed,
            self._waiting,
            self._note_fault,
        )
        self._brief_if_changed()
        engines.start()

    def _brief_if_changed(self) -> None:
        scope = self.context.scope
        if (state := scope.size) != self._briefed:
            with self._lock:
                if state[:1] != self._briefed[:1]:
                    self._mailbox.write_json("texts", scope.texts())
                self._mailbox.write_json("brief", brief(self.context) | {"process_id": self._process})
                self._briefed = state

    def _waiting(self) -> AbstractContextManager[None]:
        return self.context.off_clock() if threading.get_ident() == self._thread else nullcontext()

    def _note_fault(self, error: Exception) -> None:
        self.context.note(fault("`--workers` could not follow a process or a task", error))

    def stop(self) -> None:
        if self._engines:
            self._engines.stop()
        self._stopped = self.context.engine.clock()
        if self._engines and os.getpid() == self._process:
            self._mailbox.write("over")

    def collect(self) -> None:
        from jupyter_prof.backends.workers.roll import followed, why_none

        engines, self._engines = self._engines, None
        try:
            members = self._mailbox.members()
            try:
                self._mailbox.gather(members)
            except KeyboardInterrupt:
                self.context.note("The wait for the workers was interrupted.")
            if engines:
                found = followed(self._mailbox, members, engines, self.context.origin, self._stopped)
                self.context.reported.followed += found
                if not found:
                    self.context.note(why_none(self._mailbox, members))
        finally:
            self._remove()


def _remove(folder: str, owner: int) -> None:
    """Under another name first, so that no late worker adds a file meanwhile."""
    if os.getpid() != owner:
        return
    try:
        os.rename(folder, folder := f"{folder}-ended")
    except OSError:
        folder = folder.removesuffix("-ended")
    shutil.rmtree(folder, ignore_errors=True)
