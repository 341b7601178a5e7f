"""One stretch in which a session of nsys records, and its files."""

import os
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import ClassVar

from jupyter_prof.backends.nsys.program import PATIENCE_S, Command


class Capture:
    """`stop` and `discard` can be called again after an interrupt."""

    _unsettled: ClassVar["Capture | None"] = None

    def __init__(self, nsys: str, session: str) -> None:
        self._nsys, self._session, self._process = nsys, session, os.getpid()
        # nsys takes a % in a path for a pattern, and its export does so even if it is doubled.
        parent = "/tmp" if "%" in tempfile.gettempdir() else None
        # Only its owner can enter it. A report holds the whole environment.
        self._folder = Path(tempfile.mkdtemp(prefix="jupyter-prof-nsys-", dir=parent))
        self.report, self.export = self._folder / "report.nsys-rep", self._folder / "report.sqlite"
        self._starting: Command | None = None
        self._stopping: Command | None = None

    @classmethod
    def settle_last(cls) -> None:
        """An interrupt can end a run and leave its capture going."""
        if cls._unsettled and cls._unsettled._process == os.getpid():
            cls._unsettled.discard()

    @property
    def is_stopping(self) -> bool:
        return self._stopping is not None

    def start(self) -> None:
        Capture._unsettled = self
        options = "--sample=none", "--cpuctxsw=none", "--export=sqlite", f"--output={self.report}"
        self._starting = Command(self._nsys, "start", self._session, *options)
        self._starting.wait(PATIENCE_S)

    def stop(self) -> Command:
        """The command ends once the files are written, which takes minutes for a long capture."""
        self._stopping = self._stopping or Command(self._nsys, "stop", self._session)
        return self._stopping

    def discard(self) -> None:
        with suppress(RuntimeError):
            if self._starting:
                self._starting.wait(PATIENCE_S)
                # Not every build of nsys has `cancel`.
                self.stop().wait()
        shutil.rmtree(self._folder, ignore_errors=True)
        Capture._unsettled = None

    def tidy(self) -> None:
        """Leaves only the report, if that has not been moved."""
        Capture._unsettled = None
        self.export.unlink(missing_ok=True)
        with suppress(OSError):
            self._folder.rmdir()
