"""`--nsys`: has the session of Nsight Systems that the process runs in capture the cell, and merges what it saw."""

import os
import shutil
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from jupyter_prof.backends.devices import DEVICES, package_if_started
from jupyter_prof.backends.nsys.program import SESSION, Command, find_nsys
from jupyter_prof.contract.backend import Backend
from jupyter_prof.contract.context import Context
from jupyter_prof.contract.errors import OptionError
from jupyter_prof.contract.schedule import ProfilerAction

REPORT, EXPORT = "report.nsys-rep", "report.sqlite"
PATIENCE_S = 60.0
CLOCK_MARKS = 3


def _wait_for_gpus() -> None:
    """nsys has a kernel only once it has finished."""
    for device in DEVICES:
        if package := package_if_started(device):
            # The user's code gets a device's error from its own next call.
            with suppress(Exception):
                device.wait(package)


class NsysBackend(Backend):
    name = "nsys"
    _prepared_for: Context | None = None

    def prepare(self, context: Context) -> None:
        super().prepare(context)
        if self._prepared_for is not context:
            self._nsys, self._process = find_nsys(), os.getpid()
            self._session = self._idle_session()
            self._kept: list[Path] = []
            self._private: Path | None = None
            self._prepared_for, context.wants_trail = context, True
        self._starting: Command | None = None
        self._stopping: Command | None = None
        self._folder: Path | None = None
        self._marks: list[tuple[float, float]] = []
        self._step_range: int | None = None

    def _idle_session(self) -> str:
        if not (session := os.environ.get(SESSION)):
            raise OptionError(
                "--nsys needs a kernel that runs under `nsys launch`. Add one with "
                "`jupyter-prof install-kernel --nsys` and switch to it. For a script, use `jupyter-prof run --nsys`."
            )
        try:
            rows = [line.split() for line in Command(self._nsys, "sessions", "list").wait(PATIENCE_S).splitlines()]
        except (OSError, RuntimeError) as error:
            raise OptionError(f"--nsys cannot reach Nsight Systems: {error}") from None
        state = next((row[2] for row in rows if len(row) > 2 and row[0] == session), None)
        if state is None:
            raise OptionError("The session of Nsight Systems that this process ran in has ended. Restart the kernel.")
        if "Collection" in state or state == "Generation":
            raise OptionError(
                "Nsight Systems is recording this process already, as under `nsys profile`, so --nsys cannot start it. "
                "Use --nvtx there, or the kernel of `jupyter-prof install-kernel --nsys`."
            )
        return f"--session={session}"

    def start(self) -> None:
        if os.getpid() != self._process:
            return
        _wait_for_gpus()
        # nsys takes a % in a path for a pattern, and its export does so even if it is doubled.
        parent = "/tmp" if "%" in tempfile.gettempdir() else None
        # Only its owner can enter it. A report holds the whole environment.
        self._folder = Path(tempfile.mkdtemp(prefix="jupyter-prof-nsys-", dir=parent))
        output = f"--output={self._folder / REPORT}"
        options = "--sample=none", "--cpuctxsw=none", "--export=sqlite"
        self._starting = Command(self._nsys, "start", self._session, output, *options)
        self._starting.wait(PATIENCE_S)
        self._mark_clock()

    def _mark_clock(self) -> None:
        from jupyter_prof.backends.nsys.merging import CLOCK_MARK, OUR_DOMAIN

        try:
            import nvtx
        except ImportError:
            return
        domain = nvtx.get_domain(OUR_DOMAIN)
        attributes = domain.get_event_attributes(CLOCK_MARK)
        for _ in range(CLOCK_MARKS):
            before = time.monotonic()
            domain.mark(attributes)
            self._marks.append((before, time.monotonic()))

    def step(self, number: int, action: ProfilerAction) -> None:
        """The engine would open a step's range before its cycle's capture began, so it leaves that to this."""
        emitter = self.context.emitter
        if emitter and emitter.step_attributes is None and self._starting and os.getpid() == self._process:
            self._end_step()
            attributes = emitter.get_attributes("step")
            attributes.payload = number
            self._step_range = emitter.start_range(attributes)

    def _end_step(self) -> None:
        if self.context.emitter and self._step_range is not None:
            self.context.emitter.end_range(self._step_range)
        self._step_range = None

    def stop(self) -> None:
        if not (self._folder and self._starting and os.getpid() == self._process):
            return
        if not self._stopping:
            try:
                self._starting.wait(PATIENCE_S)
            except RuntimeError:
                shutil.rmtree(self._folder, ignore_errors=True)
                return
            self._end_step()
            _wait_for_gpus()
            self._mark_clock()
            self._stopping = Command(self._nsys, "stop", self._session)
        # Writing a long capture's report takes minutes.
        self._stopping.wait()

    def collect(self) -> None:
        from jupyter_prof.backends.nsys.merging import read_work

        if not (self._folder and os.getpid() == self._process):
            return
        report = self._folder / REPORT
        try:
            if not report.exists():
                raise RuntimeError("nsys wrote no report.")
            self._keep(report)
            work, notes = read_work(self._folder / EXPORT, self._process, self._marks)
        finally:
            (self._folder / EXPORT).unlink(missing_ok=True)
            with suppress(OSError):
                self._folder.rmdir()
        self.context.reported.work.append(work)
        self.context.notes += notes

    def _keep(self, report: Path) -> None:
        context, cycle = self.context, self.context.folder.cycle
        report.chmod(0o600)
        kept = report
        if context.run_folder:
            kept = self.file(REPORT)
        elif cycle is not None:
            self._private = self._private or report.parent
            kept = self._private / f"cycle-{cycle}.nsys-rep"
        try:
            shutil.move(report, kept)
        except OSError:
            kept = report
        if self._kept:
            context.notes.remove(self._where())
        self._kept.append(kept)
        context.note(self._where())

    def _where(self) -> str:
        if len(self._kept) == 1:
            place = f"Nsight Systems' own report is {self._kept[0]}. It holds"
        else:
            place = f"Nsight Systems' {len(self._kept)} reports are in {os.path.commonpath(self._kept)}. They hold"
        return f"{place} the whole environment, tokens included, so take care in sharing."
