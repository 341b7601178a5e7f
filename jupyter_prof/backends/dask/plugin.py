"""The worker plug-in. It answers the relay, and takes itself out when their connection ends.

It travels as text and imports nothing of ours at first, so that a worker without this package can say so.
"""

import asyncio
import json
from contextlib import suppress
from importlib import import_module
from typing import Any

from distributed.comm import connect
from distributed.core import send_recv
from distributed.diagnostics.plugin import WorkerPlugin

RECORDER = "jupyter_prof.worker.dask_recorder"
PATIENCE_S, BEAT_S = 4.0, 0.5
LONGEST_FAREWELL_S, LONGEST_REASON = 20.0, 200


class Plugin(WorkerPlugin):  # type: ignore[misc]
    def __init__(self, name: str, brief: str) -> None:
        self.name, self._brief = name, brief
        self._comm: Any = None
        self._recorder: Any = None
        self._serving: asyncio.Task[None] | None = None
        self._is_leaving = False

    async def setup(self, worker: Any) -> None:
        """A worker that joins takes no task until this returns, so it does not wait for the network."""
        self._worker, loss = worker, ""
        try:
            module = import_module(RECORDER)
        except Exception as error:
            loss = _loss("could not import jupyter_prof", error)
        else:
            try:
                self._recorder = module.Recorder(worker, json.loads(self._brief))
                await self._recorder.start()
            except Exception as error:
                loss = _loss("could not record", error)
        self._serving = asyncio.create_task(self._serve(loss))

    async def _serve(self, loss: str) -> None:
        worker = self._worker
        try:
            comm = await connect(worker.scheduler.address, 5 * PATIENCE_S, **worker.connection_args)
            try:
                # After a hang, the run may be over. The scheduler would log a message to the relay as an error.
                if not await send_recv(comm, op="get_metadata", keys=[self.name], default=False):
                    return
                address = worker.contact_address or worker.address
                description = {"address": address, "name": str(worker.name), "slots": worker.state.nthreads, "pid": 0}
                await comm.write({"op": self.name, "reply": False, "worker": description})
                await self._converse(comm, loss)
            finally:
                comm.abort()
        except (OSError, TimeoutError):
            pass
        finally:
            self._withdraw()
            if self._recorder:
                self._recorder.abandon()

    async def _converse(self, comm: Any, loss: str) -> None:
        if loss:
            self._withdraw()
        # If the relay has gone just now, the scheduler itself takes this, and hangs up.
        await comm.write({"op": "echo", "close": True, "reply": False, "data": loss})
        self._comm = comm
        if self._is_leaving:
            await comm.write({"op": "end"})
        while True:
            message = await comm.read()
            try:
                await self._obey(comm, message)
            except Exception as error:
                self._withdraw()
                await comm.write({"op": "result", "loss": _loss("could not record", error)})

    async def _obey(self, comm: Any, message: dict[str, Any]) -> None:
        if message["op"] == "clock":
            await comm.write({"op": "time", "now": self._recorder.clock()})
        elif message["op"] == "brief":
            self._recorder.rebrief(json.loads(message["brief"]))
        elif message["op"] == "stop":
            self._recorder.stop()
        elif message["op"] == "finish":
            finishing = self._recorder.finish(json.loads(message["texts"]))
            while not (await asyncio.wait([finishing], timeout=BEAT_S))[0]:
                await comm.write({"op": "busy"})
            self._withdraw()
            await comm.write({"op": "result", "loss": "", "data": finishing.result()})

    def _withdraw(self) -> None:
        if self._worker.plugins.get(self.name) is self:
            del self._worker.plugins[self.name]

    async def teardown(self, worker: Any) -> None:
        """The worker is closing, and hands in first."""
        self._is_leaving = True
        if self._serving:
            with suppress(OSError, TimeoutError):
                if self._comm:
                    await self._comm.write({"op": "end"})
                await asyncio.wait_for(self._serving, LONGEST_FAREWELL_S if self._comm else PATIENCE_S)


def _loss(what: str, error: Exception) -> str:
    reason = f"{type(error).__name__}: {error}"[:LONGEST_REASON]
    return f"{what} ({reason.encode(errors='replace').decode()})"
