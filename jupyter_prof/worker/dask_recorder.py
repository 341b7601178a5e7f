"""What the worker plug-in of `--dask` records with. All is called on the worker's event loop."""

from __future__ import annotations

import asyncio
import os
import socket
from concurrent.futures import Future
from contextlib import suppress
from typing import Any

from jupyter_prof.backends.shared.briefing import Brief
from jupyter_prof.backends.shared.own_thread import OwnThread
from jupyter_prof.model.clock import monotonic
from jupyter_prof.profiler import current
from jupyter_prof.worker import dask_tasks
from jupyter_prof.worker.agent import Agent

PATIENCE_S = 2.0
SHARED = "It shares its process with another worker, which has the lines of both for as long as it ran."
TAKEN = "Another profile was recording its lines, so only its tasks are here."

_holder: Recorder | None = None
"""The one that has this process's lines, until it has read them."""


class Recorder:
    def __init__(self, worker: Any, brief: Brief) -> None:
        self._worker, self._agent = worker, Agent(brief, takes_tasks=True)
        self._owner = brief["host"], brief["process_id"]
        self._is_stopped = False
        self._result: Future[bytes] | None = None

    def clock(self) -> float:
        return self._agent.clock()

    async def start(self) -> None:
        global _holder
        deadline = monotonic() + PATIENCE_S
        while _holder and _holder._is_stopped and monotonic() < deadline:
            await asyncio.sleep(0.01)
        # In the profiled process itself, that run has the lines.
        records_lines = self._owner != (socket.gethostname(), os.getpid())
        if records_lines and (_holder or (current.run and not getattr(current.run, "give_way", None))):
            self._agent.note(SHARED if _holder and _holder._owner == self._owner else TAKEN)
            records_lines = False
        if records_lines:
            _holder = self
        self._agent.start(records_lines)
        dask_tasks.watch(self._worker, self._agent)
        self._following = asyncio.create_task(dask_tasks.follow_earlier(self._worker, self._agent.log))

    def rebrief(self, brief: Brief) -> None:
        if not self._is_stopped:
            self._agent.rebrief(brief)

    def stop(self) -> None:
        self._is_stopped = True
        dask_tasks.unwatch(self._worker, self._agent)
        self._agent.stop()

    def finish(self, texts: dict[str, str]) -> asyncio.Future[bytes]:
        self._begin_finishing(texts)
        assert self._result
        return asyncio.wrap_future(self._result)

    def abandon(self) -> None:
        """The recording is read all the same, since that frees it."""
        with suppress(Exception):
            self._begin_finishing({})

    def _begin_finishing(self, texts: dict[str, str]) -> None:
        if self._result:
            return
        self._result = result = Future[bytes]()
        result.set_running_or_notify_cancel()
        self._agent.get_texts = lambda: texts
        try:
            self.stop()
        finally:
            OwnThread(lambda _must_stop: self._reduce(result))

    def _reduce(self, result: Future[bytes]) -> None:
        global _holder
        try:
            try:
                data = self._agent.finish()
            finally:
                if _holder is self:
                    _holder = None
        except Exception as error:
            result.set_exception(error)
        else:
            result.set_result(data)
