"""One run, from the preparation of its backends to its profile."""

from __future__ import annotations

import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from types import CodeType
from typing import TYPE_CHECKING

from jupyter_prof.contract.backend import Backend
from jupyter_prof.contract.buffer import Switches
from jupyter_prof.contract.context import Context, Target
from jupyter_prof.contract.engine import Engine, Part, Pause
from jupyter_prof.contract.errors import described, fault
from jupyter_prof.contract.options import Options
from jupyter_prof.contract.reported import Reported
from jupyter_prof.contract.sources import SourceText
from jupyter_prof.model.clock import monotonic
from jupyter_prof.model.collector import collector_held
from jupyter_prof.model.terminal import encodable
from jupyter_prof.profiler import current, history, provenance, registry
from jupyter_prof.profiler.finishing.children import Children
from jupyter_prof.profiler.first_import import import_numpy
from jupyter_prof.profiler.lineup import Lineup
from jupyter_prof.profiler.lookup.marker_calls import calls_markers
from jupyter_prof.profiler.parts import Parts
from jupyter_prof.profiler.progress import ProgressBackend
from jupyter_prof.profiler.requests import Requests
from jupyter_prof.profiler.scheduler import Cycle, Scheduler

if TYPE_CHECKING:
    from jupyter_prof.model.recording import Recording
    from jupyter_prof.profile import Profile


class AlreadyRunningError(RuntimeError):
    def __init__(self) -> None:
        super().__init__(
            "A profile is running already, and profiles cannot be nested. Use jp.annotate() to mark a part."
        )


def ending_of(error: BaseException | None) -> str:
    """See `Recording.ending`."""
    if isinstance(error, SystemExit):
        status = int(error.code or 0) if isinstance(error.code, int | None) else 1
        return str(status) if status else ""
    return "" if isinstance(error, GeneratorExit | StopIteration | StopAsyncIteration | None) else type(error).__name__


class Run:
    def __init__(
        self,
        options: Options,
        target: Target,
        backends: list[Backend] | None = None,
        on_trace_ready: Callable[[Profile], object] | None = None,
    ) -> None:
        """Raises `OptionError` or `AlreadyRunningError`, with nothing changed."""
        if isinstance(current.run, Run):
            current.run._make_way()
        if current.run:
            raise AlreadyRunningError
        if options.output_dir:
            import_numpy()
        self.context = context = Context(options, target)
        self.backends = registry.enabled_by(options) if backends is None else backends
        self.thread, self._process = threading.get_ident(), os.getpid()
        self.is_paused = False
        self.owner: object = None
        """The `Profiler` that stands for it."""
        self.give_way: Callable[[], object] | None = None
        """For a run in a worker: ends it, since the user's code there wants to start its own."""
        self._on_trace_ready, self._gaps = on_trace_ready, 0
        self._requests = Requests(context)
        if options.step is None and not target.inherited:
            context.scope.loop = history.previous_step_loop(target)
        shows_progress = not (options.quiet or target.spans_cells)
        lined_up = [*[ProgressBackend()] * shows_progress, *registry.line_up(self.backends, context)]
        self._lineup = Lineup(context, lined_up)
        self._parts = Parts(context, self._describe)
        context.part, context.off_clock = self._parts.following, self.off_clock
        context.is_paused = lambda: self.is_paused
        self._scheduler = Scheduler(context, self._lineup, self.off_clock, self._hand_over if on_trace_ready else None)
        if options.schedule or self._lineup.steppers:
            target.has_markers = calls_markers(target)
        self._prepare()
        self.started = self._stopped = monotonic()
        self._started_at, self._children = time.time(), Children()

    def leave_in_child(self) -> None:
        """A forked child has only the remains of its parent's run."""
        if os.getpid() != self._process:
            self.stop()

    def _make_way(self) -> None:
        self.leave_in_child()
        if self.is_running and self.give_way:
            self.give_way()

    def _prepare(self) -> None:
        context, options = self.context, self.context.options
        if options.output_dir:
            context.folder.create(options.output_dir, provenance.host(), provenance.rank(), options.keep_files)
        try:
            self._lineup.prepare(self._lineup.backends, may_refuse=True)
        except BaseException:
            context.folder.tidy()
            raise
        context.engine = next((each for each in self._lineup.backends if isinstance(each, Engine)), context.engine)
        with self._noting_faults("The functions to measure could not be looked up"):
            self._requests.watch_all(context.engine.watch)
        if options.output_dir:
            with self._noting_faults("The journal could not be prepared"):
                self._parts.prepare()

    @contextmanager
    def _noting_faults(self, loss: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self.context.note(fault(loss, error))

    @property
    def is_running(self) -> bool:
        return current.run is self

    def start(self) -> None:
        try:
            current.replace(self)
            self.started, self._started_at = monotonic(), time.time()
            self._scheduler.start()
        except BaseException:
            # An interrupt, while a backend was slow to start.
            self.stop()
            raise
        self.context.target.block = None
        buffer = self.context.reported.buffer
        buffer.off_clock, buffer.discount = self._folding, self.context.engine.discount

    def add_cell(self, file: str, source: SourceText) -> None:
        """The run goes on in another cell."""
        with self._noting_faults("A cell could not be set up for measuring"):
            self._requests.add_cell(file, source, self.context.engine.watch)

    def before_statement(self, code: CodeType) -> None:
        """The shell is about to run a top-level statement."""
        engine = self.context.engine
        try:
            self._requests.watch_new(engine.watch)
            self._requests.watch_definitions(code, engine.watch)
            if self.is_running:
                engine.before_statement()
        except Exception as error:
            self.context.note(fault("A statement could not be set up for measuring", error))

    @property
    def waits_for_names(self) -> bool:
        """Whether `-f` or `--step` names something that only a statement yet to run can bind."""
        return self._requests.is_waiting

    def stop_clock(self) -> None:
        self._gaps += 1
        self.context.engine.pause(Pause.OFF_CLOCK, True)

    def start_clock(self) -> None:
        self._gaps -= 1
        self.context.engine.pause(Pause.OFF_CLOCK, self._gaps > 0)

    @contextmanager
    def off_clock(self) -> Iterator[None]:
        self.stop_clock()
        try:
            yield
        finally:
            if self.is_running:
                self.start_clock()

    @contextmanager
    def _folding(self) -> Iterator[Switches]:
        engine, began, was_off_clock = self.context.engine, monotonic(), self._gaps > 0
        with self.off_clock():
            yield [(when, bool(reasons), bool(reasons & ~Pause.OFF_CLOCK)) for when, reasons in engine.switches()]
            engine.excuse(0.0 if was_off_clock else monotonic() - began)

    def ended_by(self, error: BaseException | None) -> None:
        """The first failure holds. Its message is not kept, for it can hold the user's data."""
        self.context.ending = self.context.ending or ending_of(error)

    def stop(self) -> None:
        """Can be called again, as it is after an interrupt that came in the middle."""
        buffer = self.context.reported.buffer
        self._scheduler.is_over, buffer.off_clock, buffer.discount = True, None, None
        self._lineup.stop()
        if self.is_running:
            current.replace(None)
            self._stopped = monotonic()

    def _describe(self, recording: Recording) -> Recording:
        from jupyter_prof.model.recording import Provenance

        context, versions = self.context, {}
        with self._noting_faults("The versions of libraries could not be read"):
            versions = provenance.versions(context, (each.file for each in recording.sources))
        options = provenance.stored_options(context.options, self.backends)
        return replace(
            recording,
            name=context.options.name,
            notes=tuple(dict.fromkeys([*context.notes, *recording.notes])),
            provenance=Provenance(
                started_at=self._started_at,
                host=provenance.host(),
                process_id=self._process,
                rank=provenance.rank(),
                options=options,
                versions=versions,
                world_size=provenance.world_size(),
            ),
        )

    def _hand_over(self, cycle: Cycle) -> None:
        from jupyter_prof.profile import Profile

        with self._noting_faults("A cycle's profile could not be made"):
            for report in self.context.before_hand_over:
                report()
            if os.getpid() == self._process and (recording := self._parts.of_cycle(cycle)):
                self._call_back(Profile(recording))

    def _call_back(self, profile: Profile) -> None:
        try:
            if self._on_trace_ready:
                self._on_trace_ready(profile)
        except (Exception, SystemExit) as error:
            self._warn(fault("on_trace_ready raised an error", error))

    def _warn(self, note: str) -> None:
        """For a loss that the user must hear of, even without a report."""
        if note not in self.context.notes:
            print(f"jupyter_prof: {note}", file=sys.stderr)
        self.context.note(note)

    def finish(self, keep: Callable[[Profile], object] = id) -> Profile | None:
        """Call it once. `None` in a forked child, which leaves the report to its parent.

        `keep` gets the profile before the files and the callback, either of which may be interrupted.
        """
        self.stop()
        if os.getpid() != self._process:
            return None
        try:
            return self._finish(keep)
        finally:
            self.context.folder.tidy()
            self._let_go()

    def _let_go(self) -> None:
        """A run is full of reference cycles, and what is large must not wait for the garbage collector."""
        context = self.context
        context.reported.work.clear()
        context.reported.followed.clear()
        context.recording, context.reported = None, Reported()

    @collector_held()
    def recorded(self) -> tuple[Recording, Part]:
        """Once it has stopped, and in place of `finish`: the recording, and the engine's part of it."""
        self._lineup.collect()

        from jupyter_prof.model.recording import Pauses, Recording
        from jupyter_prof.profiler.finishing import building

        context = self.context
        if context.recording and context.engine.gaps is not None:
            whole = Part(context.recording, context.origin, context.engine.gaps, 0, context.engine.trail)
            context.engine.trail = None
        else:
            whole = Part(Recording("none", self._stopped - self.started), self.started, Pauses.from_rows(), 0)
        recording = whole.recording
        with self._noting_faults("What markers and backends reported was lost"):
            recording = building.build(whole, context.reported.between())
        return recording, whole

    def _finish(self, keep: Callable[[Profile], object]) -> Profile:
        import_numpy()
        recording, whole = self.recorded()

        from jupyter_prof.profile import Profile
        from jupyter_prof.profiler.finishing import building, ending, libraries

        context, cycle = self.context, self._scheduler.cycle
        # Backends start before the engine, whose start is the recording's zero.
        self._started_at += whole.origin - self.started
        with self._noting_faults("Compiled functions, devices and thread pools could not be looked up"):
            recording = libraries.with_libraries_state(recording, context)
        if context.reported.followed:
            with self._noting_faults("What the other processes recorded was lost"):
                recording = self._with_followed(recording, whole)
        else:
            with self._noting_faults("The waits for other processes could not be looked into"):
                context.notes += self._children.advice(recording, context.options)
        context.notes += [*self._requests.notes(), *ending.pause_notes(recording, context, self._scheduler)]
        profile = Profile(ending.with_ending(self._describe(recording), context))
        if (previous := history.previous_complete_run(context.target)) and context.recording and not context.ending:
            with self._noting_faults("This run could not be compared with the previous one"):
                profile._compare_with(previous.profile, previous is history.previous_run(context.target))
        history.remember(profile, context.target, context.step_loop)
        keep(profile)

        if context.run_folder:
            for loss in ending.write_files(profile, context.run_folder):
                self._warn(loss)
        if self._on_trace_ready and not context.options.schedule:
            self._call_back(profile)
        elif self._on_trace_ready and cycle:
            with self._noting_faults("A cycle's profile could not be made"):
                start_s = building.seconds_in(whole, cycle.started)
                self._call_back(Profile(self._parts.of_last_cycle(cycle, profile._recording, start_s)))
        profile._add_notes(context.notes)
        return profile

    def _with_followed(self, recording: Recording, whole: Part) -> Recording:
        from jupyter_prof.profiler.finishing.following import with_followed

        return with_followed(recording, whole, self.context)

    def show(self, profile: Profile) -> None:
        if self.context.options.quiet:
            return
        try:
            profile.show(self.context.options.view)
        except Exception as error:
            print(f"jupyter_prof could not show its report ({described(error)}).", file=sys.stderr)
            print("The profile is kept in jupyter_prof.last().", file=sys.stderr)
        if profile.folder:
            print(encodable(f"Saved in {profile.folder}"))
