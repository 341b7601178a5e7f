"""The scheduler plug-in. It enlists the workers, compares clocks, and passes on what is handed in.

It travels as text, since the scheduler may lack this package, so it imports nothing of ours. The run and each worker
hold one of Dask's connections to it. When the run's ends, however that comes about, everything is taken out again.
"""

import asyncio
import time
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any

from distributed.diagnostics.plugin import SchedulerPlugin

PATIENCE_S, BEAT_S = 4.0, 0.5
ROUND_TRIPS, TRIPS_S = 5, 0.25
LONGEST_REDUCTION_S = 60.0
SILENT = "did not answer, as when it is stopped or stuck in a call that holds the GIL"
GONE = "ended before it had handed in its recording"

Message = dict[str, Any]


class Peer:
    """The run, or a worker."""

    def __init__(self, description: Message) -> None:
        self.description, self.since = description, time.monotonic()
        self.comm: Any = None
        self.clocks: list[tuple[float, float]] = []
        """At each comparison, the least and the most that its clock can be ahead of the scheduler's."""
        self.has_come, self.is_ready, self.must_end, self.is_done = (asyncio.Event() for _ in range(4))
        self._answers: asyncio.Queue[Message | None] = asyncio.Queue()
        self._sending = asyncio.Lock()

    async def send(self, **message: object) -> None:
        async with self._sending:
            with suppress(OSError):
                await self.comm.write(message)

    def hear(self, message: Message | None) -> None:
        """`None` once the connection has ended."""
        self._answers.put_nowait(message)

    async def answer(self, patience_s: float | None) -> Message:
        if (message := await asyncio.wait_for(self._answers.get(), patience_s)) is None:
            self.hear(None)
            raise ConnectionError
        return message

    async def compare_clocks(self) -> None:
        """It reads its clock somewhere between our two readings, so each round trip can only narrow the bounds."""
        least, most, began = -float("inf"), float("inf"), time.monotonic()
        for trip in range(ROUND_TRIPS):
            if trip > 1 and time.monotonic() - began > TRIPS_S:
                break
            asked = time.monotonic()
            await self.send(op="clock")
            now = (await self.answer(None))["now"]
            least, most = max(least, now - time.monotonic()), min(most, now - asked)
        self.clocks.append((least, most))


class Plugin(SchedulerPlugin):  # type: ignore[misc]
    def __init__(self, name: str, worker_plugin: bytes) -> None:
        self.name, self._worker_plugin = name, worker_plugin
        self._run = Peer({})
        self._workers: list[Peer] = []
        self._expected: dict[str, Peer] = {}
        self._news: Message = {}
        self._tasks: set[asyncio.Task[None]] = set()
        self._is_stopped = False

    async def start(self, scheduler: Any) -> None:
        self._scheduler = scheduler
        scheduler.handlers[self.name] = self._serve
        self._spawn(self._lead())

    def _spawn(self, work: Coroutine[Any, Any, None]) -> None:
        self._tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(self._tasks.discard)

    async def _serve(self, comm: Any, worker: Message | None = None) -> None:
        peer = self._arrival(worker) if worker else self._run
        peer.comm = comm
        peer.has_come.set()
        try:
            while True:
                self._take(peer, await comm.read())
        except OSError:
            pass
        finally:
            comm.abort()
            peer.hear(None)
            peer.must_end.set()
            if peer is self._run:
                self._withdraw()

    def _arrival(self, worker: Message) -> Peer:
        return self._expected.pop(worker["address"]) if worker["address"] in self._expected else self._enlist(worker)

    def _take(self, peer: Peer, message: Message) -> None:
        if message["op"] == "end":
            peer.must_end.set()
        elif message["op"] == "news":
            self._news = message
            self._tell_workers(op="brief", brief=message["brief"])
        elif message["op"] == "stop":
            self._close_doors()
            self._tell_workers(op="stop")
        else:
            peer.hear(message)

    def _tell_workers(self, **message: object) -> None:
        for each in self._workers:
            if each.is_ready.is_set() and each.comm and not each.is_done.is_set():
                self._spawn(each.send(**message))

    async def _lead(self) -> None:
        run = self._run
        try:
            await asyncio.wait_for(run.has_come.wait(), 2 * PATIENCE_S)
            await run.compare_clocks()
            await run.send(op="clocks", clocks=run.clocks)
            self._scheduler.worker_plugins[self.name] = self._worker_plugin
            for address in list(self._scheduler.workers):
                self.add_worker(self._scheduler, address)
                self._spawn(self._invite(address))
            await _all([each.is_ready for each in self._workers], PATIENCE_S)
            await run.send(op="ready")
            await run.must_end.wait()
            await run.compare_clocks()
            await run.send(op="clocks", clocks=run.clocks)
            await self._gather()
        except (OSError, TimeoutError):
            pass
        finally:
            self._withdraw()

    async def _gather(self) -> None:
        self._close_doors()
        while waiting := [each for each in self._workers if not each.is_done.is_set()]:
            for each in waiting:
                each.must_end.set()
            await _all([each.is_done for each in waiting], BEAT_S)
            await self._run.send(op="busy")
        self._unregister()
        await self._run.send(op="done")
        # The run hangs up once it has read it all.
        await self._run.answer(PATIENCE_S)

    async def _invite(self, address: str) -> None:
        """Not by `register_worker_plugin`, which waits for the slowest worker, and fails with the first."""
        while address in self._expected and not self._is_stopped:
            with suppress(OSError):
                await getattr(self._scheduler.rpc(address), "plugin-add")(plugin=self._worker_plugin, name=self.name)
                return
            await asyncio.sleep(BEAT_S)

    def add_worker(self, scheduler: Any, worker: str) -> None:
        if self.name in scheduler.worker_plugins and (state := scheduler.workers.get(worker)):
            description = {"address": worker, "name": str(state.name), "slots": state.nthreads, "pid": state.pid}
            self._expected[worker] = self._enlist(description)
            # For each worker, since a restart clears it.
            scheduler.task_metadata[self.name] = True

    def remove_worker(self, scheduler: Any, worker: str, **_details: Any) -> None:
        """One that is connected may still hand in."""
        if peer := self._expected.pop(worker, None):
            peer.hear(None)
            peer.has_come.set()

    def _enlist(self, description: Message) -> Peer:
        self._workers.append(peer := Peer(description))
        self._spawn(self._follow(peer, len(self._workers)))
        return peer

    async def _follow(self, peer: Peer, number: int) -> None:
        await self._run.send(op="joined", number=number, since=peer.since, **peer.description)
        work, ending = asyncio.create_task(self._accompany(peer)), asyncio.create_task(peer.must_end.wait())
        try:
            await asyncio.wait([work, ending], return_when=asyncio.FIRST_COMPLETED)
            # One that has been silent from the start is not waited for a second time.
            waited_s = 0.0 if peer.comm else min(time.monotonic() - peer.since, PATIENCE_S - BEAT_S)
            result = await asyncio.wait_for(work, PATIENCE_S - waited_s)
            if not result["loss"]:
                result = await asyncio.wait_for(self._receive(peer), LONGEST_REDUCTION_S)
        except TimeoutError:
            result = {"loss": SILENT}
        except OSError:
            result = {"loss": GONE}
        finally:
            work.cancel()
            ending.cancel()
            peer.is_ready.set()
            if peer.comm:
                peer.comm.abort()
        await self._run.send(**result | {"op": "left", "number": number, "clocks": peer.clocks, "at": time.monotonic()})
        peer.is_done.set()

    async def _accompany(self, peer: Peer) -> Message:
        await peer.has_come.wait()
        if loss := (await peer.answer(None))["data"]:
            return {"loss": loss}
        await peer.send(op="brief", brief=self._news["brief"])
        await peer.compare_clocks()
        peer.is_ready.set()
        await peer.must_end.wait()
        await peer.send(op="stop")
        await peer.compare_clocks()
        return {"loss": ""}

    async def _receive(self, peer: Peer) -> Message:
        await peer.send(op="finish", texts=self._news["texts"])
        while (message := await peer.answer(PATIENCE_S))["op"] == "busy":
            pass
        return message

    async def before_close(self) -> None:
        """The cell shuts the cluster down."""
        with suppress(OSError, TimeoutError):
            if self._run.comm:
                await self._gather()

    def _close_doors(self) -> None:
        self._is_stopped = True
        self._scheduler.worker_plugins.pop(self.name, None)

    def _unregister(self) -> None:
        self._close_doors()
        self._scheduler.task_metadata.pop(self.name, None)
        self._scheduler.handlers.pop(self.name, None)
        self._scheduler.plugins.pop(self.name, None)

    def _withdraw(self) -> None:
        """A worker drops its plug-in when its connection ends."""
        self._unregister()
        for task in self._tasks:
            task.cancel()
        for peer in (self._run, *self._workers):
            peer.is_done.set()
            if peer.comm:
                peer.comm.abort()


async def _all(events: list[asyncio.Event], patience_s: float) -> None:
    async def wait() -> None:
        for each in events:
            await each.wait()

    with suppress(TimeoutError):
        await asyncio.wait_for(wait(), patience_s)
