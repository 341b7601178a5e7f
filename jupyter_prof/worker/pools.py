"""Where the parcels of `--workers` arrive. It records until it is asked to hand in, or until its process ends."""

import os
import shutil
import sys
import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from importlib import import_module
from time import perf_counter
from traceback import walk_stack
from types import FrameType, MethodType
from typing import Any

from jupyter_prof.backends.shared.framework_loops import FrameworkLoops
from jupyter_prof.backends.shared.own_thread import OwnThread
from jupyter_prof.backends.workers.engines import Engines
from jupyter_prof.backends.workers.mailbox import Mailbox
from jupyter_prof.backends.workers.parcels import Parcel, drop_own_frame
from jupyter_prof.contract.errors import described
from jupyter_prof.profiler import current
from jupyter_prof.profiler.run import Run
from jupyter_prof.worker.agent import Agent
from jupyter_prof.worker.tasks import Task, TaskLog

BEAT_S, BEATS_A_CHECK = 0.025, 40
FETCHERS = ("_MapDatasetFetcher", "_IterableDatasetFetcher")


class Enlistment:
    def __init__(self, folder: str, key: str, role: str) -> None:
        self.folder, self.process, self.is_over = folder, os.getpid(), False
        self._mailbox, self._key, self._role = Mailbox(folder), key or str(self.process), role
        self._engines, self._lock = Engines(self._mailbox), threading.Lock()
        self._fetches: dict[type, object] = {}
        self._inherited_rank = os.environ.get("RANK")
        self._rank = -1
        brief = self._mailbox.read_json("brief")
        self._owner: int = brief["process_id"]
        self.agent = Agent(brief, takes_tasks=role != "child")
        self.agent.get_texts = lambda: self._mailbox.read_json("texts")

    def start(self, began: float) -> None:
        """`began` is when this process began to spend time on the run, by `perf_counter`."""
        for state in ("recording", "joined"):
            self._mailbox.write(f"{self._key}.{state}")
        # The run may have ended before it could see those files.
        if self._mailbox.has("over"):
            os.unlink(self._mailbox.path(f"{self._key}.recording"))
        if self._role == "loader":
            self._time_fetches()
        self._engines.start()
        with self._lock:
            OwnThread(self._watch)
            self.agent.start(within=_training_frame() if self._role == "child" else None)
            with suppress(OSError):
                self._mailbox.write_json(f"{self._key}.started", perf_counter() - began)

    def _time_fetches(self) -> None:
        module, log = import_module("torch.utils.data._utils.fetch"), self.agent.log
        for owner in (getattr(module, name) for name in FETCHERS):
            self._fetches[owner] = owner.fetch
            owner.fetch = property(partial(_timed_fetch, owner.fetch, log))

    def _watch(self, must_stop: threading.Event) -> None:
        beats = 0
        while not self.is_over and self._mailbox.has(f"{self._key}.recording"):
            must_stop.wait(BEAT_S)
            beats += 1
            if beats % BEATS_A_CHECK == 0 and not _exists(self._owner):
                shutil.rmtree(self.folder, ignore_errors=True)
            if self._role == "child" and self._rank < 0:
                self._learn_rank()
        self.end()

    def _learn_rank(self) -> None:
        """While it runs, since the process group is gone by its end."""
        with suppress(Exception):
            world = getattr(sys.modules.get("torch.distributed.distributed_c10d"), "_world", None)
            if world and world.default_pg:
                self._rank = world.default_pg.rank()
            elif (given := os.environ.get("RANK")) != self._inherited_rank:
                self._rank = int(given or "")

    def unhook(self) -> None:
        self.is_over = True
        self._engines.stop()
        for owner, original in self._fetches.items():
            owner.fetch = original  # type: ignore[attr-defined]

    def end(self) -> None:
        """Returns only once the recording is handed in, whichever thread does that."""
        if os.getpid() != self.process:
            return
        with self._lock:
            if self.is_over:
                return
            try:
                self.unhook()
                self.agent.stop()
                self._learn_rank()
                self._mailbox.write(f"{self._key}.reducing")
                self._mailbox.write(f"{self._key}.done", self.agent.finish(self._rank))
            except Exception as error:
                _tell_failure(self.folder, self._key, error)
            finally:
                del self.agent


def _training_frame() -> FrameType | None:
    """In a rank that was forked inside a trainer, the cell's line that called the trainer is what the rank runs."""
    frames = (each for each, _ in walk_stack(sys._getframe()))
    launcher = next((each for each in frames if each.f_globals.get("__name__") == "torch.multiprocessing.spawn"), None)
    return launcher if FrameworkLoops(lambda _index, _event: None).runs_around(launcher) else None


def _timed_fetch(fetch: Callable[..., object], log: TaskLog, fetcher: object) -> Task:
    return Task(MethodType(fetch, fetcher), log, "batch")


_enlistment: Enlistment | None = None
_refused: deque[str] = deque(maxlen=16)
"""The folders of runs that this process is done with. Their tasks can still be on the way."""


def unwrap(parcel: dict[str, Any]) -> Any:
    """What stands in for a parcel's content. Whatever goes wrong, the content still does its work."""
    kind, content = parcel["kind"], parcel["content"]
    if kind not in ("task", "batch"):
        return _Life(parcel)
    enlistment = _enlist(parcel, "worker" if kind == "task" else "loader")
    agent: Agent | None = getattr(enlistment, "agent", None)
    if not agent or kind == "batch":
        return content
    with suppress(Exception):
        agent.look_around()
    return Task(content, agent.log)


def _enlist(parcel: dict[str, Any], role: str) -> Enlistment | None:
    global _enlistment
    earlier, folder, key = _enlistment, parcel["folder"], parcel["key"]
    if earlier and earlier.process != os.getpid():
        earlier.unhook()
        _refused.clear()
    elif earlier and earlier.folder == folder:
        return None if earlier.is_over else earlier
    elif earlier and folder not in _refused:
        earlier.end()
    if folder in _refused:
        return None
    _refused.append(folder)
    _enlistment, began = None, perf_counter() - parcel.get("import_s", 0.0)
    try:
        if not os.path.exists(os.path.join(folder, "over")):
            _enlistment = Enlistment(folder, key, role)
            _leave_parents_run()
            _enlistment.start(began)
    except Exception as error:
        _tell_failure(folder, key or str(os.getpid()), error)
        if _enlistment:
            _enlistment.end()
    return _enlistment


def _leave_parents_run() -> None:
    """In a forked process, before our hooks go on top of those that it has inherited."""
    if isinstance(current.run, Run):
        current.run.leave_in_child()


class _Life:
    """Stands in for a process's `run`."""

    def __init__(self, parcel: dict[str, Any]) -> None:
        self._parcel = parcel

    def __call__(self) -> None:
        run: Callable[[], None] = self._parcel["content"]
        state = getattr(getattr(run, "__self__", None), "__dict__", {})
        if isinstance(state.get("run"), _Life | Parcel):
            del state["run"]
        enlistment = _enlist(self._parcel, self._parcel["kind"])
        if self._parcel["kind"] == "call" and (agent := getattr(enlistment, "agent", None)):
            state["_target"] = Task(state["_target"], agent.log)
        try:
            run()
        except BaseException as error:
            drop_own_frame(error)
            raise
        finally:
            if enlistment := _enlistment or enlistment:
                enlistment.end()


def _tell_failure(folder: str, key: str, error: Exception) -> None:
    with suppress(OSError):
        Mailbox(folder).write(f"{key}.failed", described(error).encode(errors="replace"))


def _exists(process_id: int) -> bool:
    if sys.platform == "win32":
        # There, any signal ends the process.
        return bool(import_module("psutil").pid_exists(process_id))
    try:
        os.kill(process_id, 0)
    except OSError as error:
        return isinstance(error, PermissionError)
    return True


def import_ahead() -> None:
    """All that handing in needs."""
    names = [
        "worker.anchors",
        "worker.reduction",
        "formats.packed",
        "profiler.finishing.building",
        "backends.tracer.reading",
    ]
    for name in ("psutil", "numpy.ma", *(f"jupyter_prof.{each}" for each in names)):
        with suppress(ImportError):
            import_module(name)
