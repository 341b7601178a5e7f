"""`--nsys`: has the session of Nsight Systems that the process runs in capture the cell, and merges what it saw."""

import os
import shutil
from contextlib import suppress
from pathlib import Path

from jupyter_prof.backends.nsys.capture import Capture
from jupyter_prof.backends.nsys.program import PATIENCE_S, Command, find_nsys
from jupyter_prof.backends.shared.devices import DEVICES, package_if_started
from jupyter_prof.contract.backend import Backend
from jupyter_prof.contract.context import Context
from jupyter_prof.contract.errors import OptionError
from jupyter_prof.contract.schedule import ProfilerAction
from jupyter_prof.model.clock import monotonic
from jupyter_prof.model.names import NSYS_SESSION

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
            Capture.settle_last()
            self._session = self._idle_session()
            self._kept: list[Path] = []
            self._private: Path | None = None
            self._prepared_for, context.wants_trail = context, True
        self._capture: Capture | None = None
        self._marks: list[tuple[float, float]] = []
        self._step_range: int | None = None
        self._has_started = False

    def _idle_session(self) -> str:
        if not (session := os.environ.get(NSYS_SESSION)):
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
        self._capture = Capture(self._nsys, self._session)
        self._capture.start()
        self._mark_clock()
        self._has_started = True

    def _mark_clock(self) -> None:
        from jupyter_prof.backends.nsys.merging import CLOCK_MARK, OUR_DOMAIN

        try:
            import nvtx
        except ImportError:
            return
        domain = nvtx.get_domain(OUR_DOMAIN)
        attributes = domain.get_event_attributes(CLOCK_MARK)
        for _ in range(CLOCK_MARKS):
            before = monotonic()
            domain.mark(attributes)
            self._marks.append((before, monotonic()))

    def step(self, number: int, action: ProfilerAction) -> None:
        """The engine would open a step's range before its cycle's capture began, so it leaves that to this."""
        emitter = self.context.emitter
        if emitter and emitter.step_attributes is None and self._has_started and os.getpid() == self._process:
            self._end_step()
            attributes = emitter.get_attributes("step")
            attributes.payload = number
            self._step_range = emitter.start_range(attributes)

    def _end_step(self) -> None:
        if self.context.emitter and self._step_range is not None:
            self.context.emitter.end_range(self._step_range)
        self._step_range = None

    def stop(self) -> None:
        if not (self._capture and os.getpid() == self._process):
            return
        if not self._has_started:
            self._capture.discard()
            return
        if not self._capture.is_stopping:
            self._end_step()
            _wait_for_gpus()
            self._mark_clock()
        self._capture.stop()

    def collect(self) -> None:
        from jupyter_prof.backends.nsys.merging import read_work

        if not ((capture := self._capture) and os.getpid() == self._process):
            return
        try:
            capture.stop().wait()
        except KeyboardInterrupt:
            self.context.note("The wait for Nsight Systems' report was interrupted, so that capture is missing.")
            # After the cell, the interrupt has done its work, and must not cost the profile.
            if self.context.recording:
                return
            raise
        try:
            if not capture.report.exists():
                raise RuntimeError("nsys wrote no report.")
            self._keep(capture.report)
            work, notes = read_work(capture.export, self._process, self._marks)
        finally:
            capture.tidy()
        self.context.reported.work.append(work)
        self.context.notes += notes

    def _keep(self, report: Path) -> None:
        context, cycle = self.context, self.context.folder.cycle
        report.chmod(0o600)
        kept = report
        if context.run_folder:
            kept = self.file(report.name)
        elif cycle is not None:
            self._private = self._private or report.parent
            kept = self._private / f"cycle-{cycle}.nsys-rep"
        try:
            shutil.move(report, kept)
        except OSError:
            kept = report
        if self._kept:
            context.notes.withdraw(self._where())
        self._kept.append(kept)
        context.note(self._where())

    def _where(self) -> str:
        if len(self._kept) == 1:
            place = f"Nsight Systems' own report is {self._kept[0]}. It holds"
        else:
            place = f"Nsight Systems' {len(self._kept)} reports are in {os.path.commonpath(self._kept)}. They hold"
        return f"{place} the whole environment, tokens included, so take care in sharing."
