"""`--graph`: captures the operators of the cell, or of one step."""

import math
import sys
import time
from dataclasses import replace
from importlib import import_module
from importlib.util import find_spec

from jupyter_prof.backends.graph.arrivals import Arrivals
from jupyter_prof.backends.graph.capture import Capture
from jupyter_prof.contract.backend import Backend
from jupyter_prof.contract.context import Context
from jupyter_prof.contract.errors import OptionError
from jupyter_prof.model.graph_builder import CUT_NOTE, GraphBuilder

CAPTURES = {"torch": "TorchCapture", "paddle": "PaddleCapture"}
"""Each is in the module of its package's name."""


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
        self._captures = [self._capture_of(each) for each in installed if each in sys.modules]
        self._arrivals = Arrivals((each for each in installed if each not in sys.modules), self._on_import)
        self._builders: list[GraphBuilder] = []

    def _capture_of(self, package: str) -> Capture:
        capture: Capture = getattr(import_module(f"{__name__}.{package}"), CAPTURES[package])(self.context)
        return capture

    def _on_import(self, package: str) -> None:
        self._captures.append(self._capture_of(package))
        self._begin(self._captures[-1])

    def _begin(self, capture: Capture) -> None:
        self._builders.append(GraphBuilder(capture.framework))
        capture.begin(self._builders[-1])

    def start(self) -> None:
        self._arrivals.watch()
        self.context.graph_windows.append((time.monotonic(), math.inf))
        for capture in self._captures:
            self._begin(capture)

    def stop(self) -> None:
        self._arrivals.stop()
        for capture in self._captures:
            capture.end()
            capture.close()
        self.context.graph_windows[-1] = self.context.graph_windows[-1][0], time.monotonic()

    def collect(self) -> None:
        context, builder = self.context, max(self._builders, key=lambda each: each.operators, default=None)
        if not (builder and builder.operators and context.recording):
            return
        graph = builder.graph()
        nodes = [replace(each, start_s=max(each.start_s - context.origin, 0.0)) for each in graph.nodes]
        context.recording = replace(context.recording, graph=replace(graph, nodes=tuple(nodes)))
        if graph.is_cut:
            context.note(CUT_NOTE)
