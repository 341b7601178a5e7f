"""`--graph`: captures the operators of the cell, or of one typical step."""

import sys
from dataclasses import replace
from importlib import import_module
from importlib.util import find_spec

from jupyter_prof.analysis.units import format_seconds
from jupyter_prof.analysis.wording import name_steps
from jupyter_prof.backends.graph.capture import Capture
from jupyter_prof.backends.graph.choice import choose
from jupyter_prof.backends.graph.overhead import own_stretches, with_overhead
from jupyter_prof.backends.graph.trailed import with_places
from jupyter_prof.backends.graph.windows import Windows
from jupyter_prof.backends.shared.arrivals import Arrivals
from jupyter_prof.contract.backend import Backend
from jupyter_prof.contract.context import Context
from jupyter_prof.contract.errors import OptionError, fault
from jupyter_prof.contract.schedule import ProfilerAction
from jupyter_prof.model.graph import Graph, Place
from jupyter_prof.model.graph_builder import CUT_NOTE
from jupyter_prof.model.recording import Pauses, Source

CAPTURES = {"torch": "TorchCapture", "paddle": "PaddleCapture"}
"""Each is in the module of its package's name."""
NO_OPERATORS = (
    "There is no graph: --graph saw no operator of PyTorch or PaddlePaddle. "
    "If they run in another thread, name its step with --step."
)


def _is_installed(package: str) -> bool:
    return sys.modules[package] is not None if package in sys.modules else find_spec(package) is not None


class GraphBackend(Backend):
    name = "graph"
    follows_schedule = False

    def prepare(self, context: Context) -> None:
        super().prepare(context)
        installed = [each for each in CAPTURES if _is_installed(each)]
        if not installed:
            raise OptionError(
                "--graph needs PyTorch or PaddlePaddle. Install one: pip install torch, or pip install paddlepaddle."
            )
        context.wants_trail |= "paddle" in installed
        self._windows = Windows(context)
        self._arrivals = Arrivals([each for each in installed if each not in sys.modules], self._add_capture)
        for package in [each for each in installed if each in sys.modules]:
            self._add_capture(package)
        context.on_loop_end = self._windows.leave_loop

    def _add_capture(self, package: str) -> None:
        """It can be called inside the user's `import`, which must not fail for it."""
        try:
            capture: Capture = getattr(import_module(f"{__name__}.{package}"), CAPTURES[package])(self.context)
        except Exception as error:
            self.context.note(fault(f"--graph cannot capture this version of {package}", error))
        else:
            self._windows.add(capture)

    def start(self) -> None:
        self._arrivals.watch()

    def step(self, number: int, action: ProfilerAction) -> None:
        self._windows.step(number, action >= ProfilerAction.RECORD)

    def stop(self) -> None:
        self.context.on_loop_end = None
        self._arrivals.stop()
        self._windows.stop()

    def collect(self) -> None:
        context, recording, windows = self.context, self.context.recording, self._windows.closed
        self._windows.closed = []
        if not (windows and recording):
            context.note(NO_OPERATORS)
            return
        is_named = context.options.step is not None or context.reported.has_step_markers
        graph, note = choose(windows, self._windows.has_gaps, is_named, recording, context.origin)
        self._threads = {start: thread for each in windows for start, thread in each.builder.threads.items()}
        recording = replace(recording, graph=self._as_shown(graph), sources=self._sources(graph, recording.sources))
        captured = [(each, self._as_shown(each.builder.graph())) for each in windows]
        own = own_stretches(windows, recording, context.origin)
        context.recording = with_overhead(recording, captured, own, graph.step)
        if len(own) and context.engine.gaps is not None:
            gaps = Pauses.concat([context.engine.gaps, own])
            context.engine.gaps = gaps.take(gaps.start_s.argsort())
            took = format_seconds(own.duration_s.sum())
            note = f"{note} Capturing the graph took {took}, which is off the clock.".strip()
        slowed = context.recording.steps.number[context.recording.steps.overhead_s > recording.steps.overhead_s]
        if len(slowed):
            note = f"{note} The capture still slowed {name_steps(slowed.tolist())}, which counts as overhead.".strip()
        ran = {each.framework for window in windows for each in window.builders if each.operators}
        for other in ran - {graph.framework}:
            context.note(f"The graph is of {graph.framework} alone, without the operators of {other}.")
        context.notes += filter(None, [note, CUT_NOTE * graph.is_cut])

    def _as_shown(self, graph: Graph) -> Graph:
        """On the run's clock, and with the files and line numbers that the editor shows."""
        origin, places = self.context.origin, []
        for place in graph.places:
            text = self.context.target.find_source(place.file, "<module>", place.line)
            places.append(Place(text.label, text.shown_line(place.line), place.caller))
        nodes = tuple(replace(each, start_s=max(each.start_s - origin, 0.0)) for each in graph.nodes)
        shown, trail = replace(graph, nodes=nodes, places=tuple(places)), self.context.engine.trail
        threads = [self._threads.get(each.start_s, 0) for each in graph.nodes if each.kind == "op"]
        recording = self.context.recording
        return with_places(shown, threads, recording, trail) if any(threads) and recording and trail else shown

    def _sources(self, graph: Graph, known: tuple[Source, ...]) -> tuple[Source, ...]:
        """At a level without lines, the engine has not read them."""
        texts = [self.context.target.find_source(file, "<module>", 1) for file in {each.file for each in graph.places}]
        files = {each.file for each in known}
        return (
            *known,
            *{each.label: Source(each.label, each.shown) for each in texts if each.label not in files}.values(),
        )
