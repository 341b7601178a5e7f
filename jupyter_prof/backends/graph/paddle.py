"""PaddlePaddle's operators, from the debug log that it writes to standard error.

Level 5 has each tensor's address, which links in-place operators exactly. `FLAGS_enable_unique_name` stays as it is:
under it an optimizer's step renames the parameters, and the optimizer, which goes by their names, forgets its state.
"""

import ctypes
import os
import sys
import threading
import weakref
from datetime import datetime
from typing import Any

import numpy as np

from jupyter_prof.backends.graph.capture import Capture
from jupyter_prof.backends.graph.log_tap import LogTap
from jupyter_prof.backends.shared.own_thread import OwnThread
from jupyter_prof.contract.context import Context
from jupyter_prof.contract.reported import Work
from jupyter_prof.formats.importers.labels import Numbering
from jupyter_prof.formats.importers.paddle_graph import link
from jupyter_prof.formats.importers.paddle_log import DAY_US, Call, Log, parse
from jupyter_prof.model.clock import monotonic
from jupyter_prof.model.graph_builder import MOST_OPERATORS, GraphBuilder
from jupyter_prof.model.recording import SpanLabel

LEVEL, FORWARD_LOG_LEVEL = 5, 3
"""A user who has set the second has asked for the log, and goes on seeing it."""
MOST_LOG_BYTES = 200 << 20
"""An operator takes about 4 KB."""
LOOK_EVERY_S = 0.2

_captures: "weakref.WeakSet[PaddleCapture]" = weakref.WeakSet()


class _Glog:
    """Paddle can set the level but not tell it, so this reads and writes glog's own variables."""

    def __init__(self, library: str) -> None:
        loaded = ctypes.CDLL(library)
        self.level = ctypes.c_int32.in_dll(loaded, "_ZN3fLI7FLAGS_vE")
        self.least_severity = ctypes.c_int32.in_dll(loaded, "_ZN3fLI17FLAGS_minloglevelE")
        self._switches = [
            ctypes.c_bool.in_dll(loaded, name) for name in ("_ZN3fLB17FLAGS_logtostderrE", "_ZN3fLB16FLAGS_log_prefixE")
        ]
        self._changed: list[tuple[Any, object, object]] = []

    def turn_up(self) -> None:
        wanted: list[tuple[Any, object]] = [(each, True) for each in self._switches]
        for variable, value in [*wanted, (self.least_severity, 0), (self.level, max(self.level.value, LEVEL))]:
            self._changed.append((variable, variable.value, value))
            variable.value = value

    def put_back(self) -> None:
        """What the user's code has set since stays."""
        changed, self._changed = self._changed, []
        for variable, before, ours in reversed(changed):
            if variable.value == ours:
                variable.value = before


class PaddleCapture(Capture):
    framework = "paddle"

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        paddle = sys.modules["paddle"]
        if not hasattr(paddle.base.core, "set_vlog_level"):
            raise RuntimeError("its forward debug log came with version 3.3")
        if sys.platform != "linux":
            raise RuntimeError("that takes Linux. Save its log, and open that with jp.load")
        self._glog = _Glog(paddle.base.libpaddle.__file__)
        self._layer_call = paddle.nn.Layer.__call__.__code__
        self._tap = LogTap()
        self._builder: GraphBuilder | None = None
        self._watcher: OwnThread | None = None
        _captures.add(self)

    def begin(self, builder: GraphBuilder) -> None:
        glog, self._builder = self._glog, builder
        self._began, self._began_at = monotonic(), datetime.now()
        self._tap.open(shown_severity=max(glog.least_severity.value, glog.level.value < FORWARD_LOG_LEVEL))
        self._watcher = OwnThread(self._watch_size)
        glog.turn_up()

    def _watch_size(self, must_stop: threading.Event) -> None:
        while not must_stop.wait(LOOK_EVERY_S):
            if self._builder and self._tap.kept_bytes > MOST_LOG_BYTES:
                self._builder.is_cut = True
                self._glog.put_back()
                return

    def end(self) -> None:
        try:
            self._glog.put_back()
        finally:
            self._tap.shut()
        if self._watcher:
            self._watcher.stop()
        builder, self._builder, self._watcher = self._builder, None, None
        if builder and self._tap.kept_bytes:
            with self.context.off_clock():
                self._feed(builder, parse(self._tap.take_lines(), MOST_OPERATORS + 1))

    def _feed(self, builder: GraphBuilder, log: Log) -> None:
        if not log.calls:
            return
        at = self._began_at
        began_us = ((at.hour * 60 + at.minute) * 60 + at.second) * 10**6 + at.microsecond
        # The log counts from the midnight before its first message, which may be the one after the beginning.
        began_us -= DAY_US * (began_us - (log.first_us or 0) > DAY_US / 2)
        zero_s, message_us = self._began - began_us / 1e6, log.message_us
        self.context.reported.work.append(_work(log.calls, zero_s))
        self.context.note("Paddle's operators are in the timeline only where --graph was capturing.")
        for call in log.calls:
            call.end_us = max(call.end_us - round(call.messages * message_us), call.start_us + 1)
        was_cut, builder.is_cut = builder.is_cut, False
        self.context.notes += link(log.calls, builder, zero_s)
        builder.is_cut |= was_cut
        builder.threads = {zero_s + each.start_us / 1e6: each.thread for each in log.calls}
        self.overhead_s += log.messages * message_us / 1e6

    def is_inside_model(self) -> bool:
        frame = sys._getframe().f_back
        while frame and frame.f_code is not self._layer_call:
            frame = frame.f_back
        return frame is not None

    def close(self) -> None:
        _captures.discard(self)
        self._tap.close()

    def leave_to_parent(self) -> None:
        self._builder = self._watcher = None
        self._glog.put_back()
        self._tap.shut()


def _work(calls: list[Call], zero_s: float) -> Work:
    operators, threads = Numbering[str](), Numbering[int]()
    label = np.array([operators[each.operator] for each in calls])
    lane = np.array([threads[each.thread] for each in calls])
    start, end = zero_s + np.array([(each.start_us, each.end_us) for each in calls]).T / 1e6
    return Work([SpanLabel(each, "op") for each in operators], list(threads), label, lane, start, end)


def _after_fork() -> None:
    """A data loader's worker would otherwise log for the rest of its life."""
    for capture in _captures:
        capture.leave_to_parent()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
