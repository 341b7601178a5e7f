"""The run's side of the conversation with the relay.

It has a connection, a thread and an event loop of its own, since the cell may block, close or restart its client.
"""

import asyncio
import threading
import uuid
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any

from distributed.comm import connect
from distributed.core import send_recv

from jupyter_prof.backends.dask.relay import PATIENCE_S, Message
from jupyter_prof.backends.dask.schedulers import Scheduler
from jupyter_prof.backends.dask.travel import pickled_plugin
from jupyter_prof.backends.shared.own_thread import OwnThread
from jupyter_prof.contract.errors import described

LOOK_S = 0.05


class _Errand:
    """Work with the scheduler, in a thread of its own."""

    def __init__(self, scheduler: Scheduler) -> None:
        self._scheduler, self._loop = scheduler, asyncio.new_event_loop()
        self._has_ended = threading.Event()
        self.failure = ""

    def _begin(self, work: Coroutine[Any, Any, None]) -> None:
        self._task = self._loop.create_task(work)
        self._thread = OwnThread(self._run)

    def _run(self, _must_stop: threading.Event) -> None:
        try:
            with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
                runner.run(asyncio.wait([self._task]))
            if not self._task.cancelled() and (error := self._task.exception()):
                self.failure = "it did not answer" if type(error) is TimeoutError else described(error)
        finally:
            self._ended()

    def _ended(self) -> None:
        self._has_ended.set()

    def _soon(self, action: Callable[[], object]) -> None:
        with suppress(RuntimeError):
            self._loop.call_soon_threadsafe(action)

    async def _connect(self) -> Any:
        return await connect(self._scheduler.address, PATIENCE_S, **self._scheduler.connection_args)

    def close(self) -> None:
        self._soon(self._task.cancel)
        self._thread.stop()


class Probe(_Errand):
    def why_unreachable(self) -> str:
        self._begin(self._ask())
        try:
            return self.failure if self._has_ended.wait(3 * PATIENCE_S) else "it did not answer"
        finally:
            self.close()

    async def _ask(self) -> None:
        comm = await self._connect()
        try:
            kind = (await asyncio.wait_for(send_recv(comm, op="identity"), PATIENCE_S))["type"]
        finally:
            comm.abort()
        if kind in ("Worker", "Nanny"):
            self.failure = f"it is a {kind.lower()}"


class Link(_Errand):
    def __init__(
        self, scheduler: Scheduler, clock: Callable[[], float], get_news: Callable[[], Message | None]
    ) -> None:
        """`get_news` gives the brief and the texts, the first time and whenever they have changed."""
        super().__init__(scheduler)
        self._clock, self._get_news = clock, get_news
        self._is_ready = threading.Event()
        self._outbox: asyncio.Queue[Message] = asyncio.Queue()
        self._heard = 0
        self.workers: dict[int, Message] = {}
        """All that the relay has said of each."""
        self.clocks: list[tuple[float, float]] = []
        """See `Peer.clocks`."""

    def open(self) -> None:
        """Returns once the workers record."""
        self._begin(self._converse(self._get_news() or {}))
        self._wait(self._is_ready)

    def stop(self, news: Message) -> None:
        self._soon(lambda: self._stop(news))

    def _stop(self, news: Message) -> None:
        self._get_news = lambda: None
        self._outbox.put_nowait({"op": "stop"})
        self._outbox.put_nowait(news)
        # A run that was interrupted as it started is never collected.
        self._loop.call_later(2 * PATIENCE_S, self._end)

    def _end(self) -> None:
        self._outbox.put_nowait({"op": "end"})

    def gather(self) -> None:
        self._soon(self._end)
        self._wait(self._has_ended)

    def _wait(self, event: threading.Event) -> None:
        heard = -1
        while heard != self._heard:
            heard = self._heard
            if event.wait(PATIENCE_S + 1):
                return
        self.failure = "it did not answer"

    def _ended(self) -> None:
        super()._ended()
        self._is_ready.set()

    async def _converse(self, news: Message) -> None:
        name = f"jupyter-prof-{uuid.uuid4().hex}"
        relay = pickled_plugin("relay", name, pickled_plugin("plugin", name, news["brief"]))
        comm = await self._connect()
        try:
            await send_recv(comm, op="register_scheduler_plugin", plugin=relay, name=name, idempotent=False)
            await comm.write({"op": name, "reply": False})
            await comm.write(news)
            sending = asyncio.create_task(self._send(comm))
            try:
                while (message := await comm.read())["op"] != "done":
                    await self._take(comm, message)
            finally:
                sending.cancel()
        finally:
            comm.abort()

    async def _send(self, comm: Any) -> None:
        self._loop.call_later(LOOK_S, self._look)
        with suppress(OSError):
            while True:
                await comm.write(await self._outbox.get())

    def _look(self) -> None:
        self._loop.call_later(LOOK_S, self._look)
        # The cell may change what is being read. The next look tries again.
        with suppress(RuntimeError):
            if news := self._get_news():
                self._outbox.put_nowait(news)

    async def _take(self, comm: Any, message: Message) -> None:
        self._heard += 1
        if message["op"] == "clock":
            await comm.write({"op": "time", "now": self._clock()})
        elif message["op"] == "clocks":
            self.clocks = message["clocks"]
        elif message["op"] == "ready":
            self._is_ready.set()
        elif message["op"] in ("joined", "left"):
            self.workers.setdefault(message["number"], {}).update(message)
