"""Wraps the few methods through which pools start workers, send them tasks and end them."""

from __future__ import annotations

import functools
import os
import re
import sys
import threading
import weakref
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, nullcontext, suppress
from types import BuiltinFunctionType, FunctionType
from typing import TYPE_CHECKING, Any

from jupyter_prof.backends.shared.arrivals import Arrivals
from jupyter_prof.backends.workers.mailbox import Mailbox, Member, is_alive
from jupyter_prof.backends.workers.parcels import Parcel, drop_own_frame
from jupyter_prof.model.clock import monotonic
from jupyter_prof.model.frameworks import installed_path

if TYPE_CHECKING:
    from jupyter_prof.model.recording import ProcessRole

_PROCESS = {"start": "_start", "terminate": "_end", "kill": "_end"}
_POOL = {"apply_async": "_apply", "_guarded_task_generation": "_map"}
_LOKY = {"submit": "_submit", "shutdown": "_shut_down"}
METHODS = {
    "multiprocessing.process": ("BaseProcess", _PROCESS),
    "multiprocess.process": ("BaseProcess", _PROCESS),
    "multiprocessing.pool": ("Pool", _POOL),
    "multiprocess.pool": ("Pool", _POOL),
    "concurrent.futures.process": ("ProcessPoolExecutor", {"submit": "_submit"}),
    "joblib.externals.loky.process_executor": ("ProcessPoolExecutor", _LOKY),
    "loky.process_executor": ("ProcessPoolExecutor", _LOKY),
    "torch.utils.data.dataloader": ("_MultiProcessingDataLoaderIter", {"_try_put_index": "_request_batch"}),
}
"""By module: a class, and which of our methods comes before each of its own."""

_POOL_LOOP = re.compile(
    r"(torch\.)?multiprocess(ing)?\.pool:(clean_)?worker"
    r"|(concurrent\.futures\.process|.*process_executor):_process_worker"
)
_LOADER_LOOP = "torch.utils.data._utils.worker:_worker_loop"
_SERVER = re.compile(r"multiprocess(ing)?\.managers:.*_run_server|distributed\.process:.*")
_ENDS_ALL = ("multiprocessing.pool", "multiprocess.pool", "concurrent.futures.process")
_GIVEN_NAME = re.compile(r"(?!\w*(Process|Worker)-\d[\d:]*$).+")

Arguments = tuple[tuple[Any, ...], dict[str, Any]]


class Engines:
    def __init__(self, mailbox: Mailbox, clock: Callable[[], float] = monotonic) -> None:
        self._mailbox, self._clock, self._process = mailbox, clock, os.getpid()
        self._arrivals = Arrivals(METHODS.keys() - sys.modules.keys(), self._wrap_all)
        self._wrapped: list[tuple[type, str, object, object]] = []
        self._members: dict[int, Member] = {}
        self._pools: weakref.WeakKeyDictionary[object, str] = weakref.WeakKeyDictionary()
        self._known: weakref.WeakSet[object] = weakref.WeakSet()
        self._lock, self._is_on = threading.RLock(), False
        self.endings: dict[str, dict[str, Any]] = {}
        """By key, what holds a process's `returncode`. The process's own objects would keep its descriptors open."""
        self.ended: set[str] = set()
        self.ended_early: set[str] = set()
        """The keys of those that were ended on purpose, and of those among them that were still starting."""
        self.before_sending: Callable[[], None] = lambda: None
        self.waiting: Callable[[], AbstractContextManager[None]] = nullcontext
        self.on_fault: Callable[[Exception], None] = lambda _error: None

    def start(self) -> None:
        self._is_on = True
        for name in METHODS.keys() & sys.modules.keys():
            self._wrap_all(name)
        self._arrivals.watch()

    def stop(self) -> None:
        self._is_on = False
        self._arrivals.stop()
        while self._wrapped:
            owner, name, original, ours = self._wrapped.pop()
            # If someone has wrapped ours since, it stays, and only passes calls on.
            if vars(owner).get(name) is ours:
                setattr(owner, name, original)

    def _wrap_all(self, module: str) -> None:
        class_name, methods = METHODS[module]
        owner = getattr(sys.modules.get(module), class_name, None)
        for name, ours in methods.items():
            if isinstance(owner, type) and (original := vars(owner).get(name)):
                self._wrapped.append((owner, name, original, self._wrapper(original, getattr(self, ours))))
                setattr(owner, name, self._wrapped[-1][3])

    def _wrapper(self, original: Callable[..., Any], before: Callable[..., Any]) -> Callable[..., Any]:
        """`before` gets the arguments as a list, which it can change, and may return what is to be done afterwards."""

        @functools.wraps(original)
        def wrapper(subject: Any, /, *given: Any, **keywords: Any) -> Any:
            arguments = list(given)
            after = self._attempt(before, subject, arguments, keywords) if self._is_on else None
            try:
                return original(subject, *arguments, **keywords)
            except BaseException as error:
                drop_own_frame(error)
                raise
            finally:
                if after:
                    self._attempt(after)

        return wrapper

    def _attempt(self, action: Callable[..., Any], *arguments: object) -> Any:
        try:
            return action(*arguments) if os.getpid() == self._process else None
        except Exception as error:
            self.on_fault(error)
            return None

    def _pool_of(self, queue: object) -> str:
        with self._lock:
            return self._pools.setdefault(queue, os.urandom(6).hex())

    def _enrol(
        self, process: Any, key: str, role: ProcessRole, pool: str, since: float, may_be_busy: bool = False
    ) -> None:
        name = process.name if role == "child" and _GIVEN_NAME.fullmatch(process.name) else ""
        member = self._members[process.pid] = Member(key, process.pid, role, pool, name, since, may_be_busy)
        self.endings[key] = vars(process._popen)
        self._mailbox.enrol(member)

    def _start(self, process: Any, _arguments: list[Any], _keywords: dict[str, Any]) -> Callable[[], None] | None:
        state = vars(process)
        target, given = state.get("_target"), state.get("_args", ())
        runs = f"{getattr(target, '__module__', '')}:{getattr(target, '__qualname__', '')}"
        if _SERVER.fullmatch(runs) or state.get("_popen") or "run" in state:
            return None
        role: ProcessRole = "worker" if _POOL_LOOP.fullmatch(runs) else "loader" if runs == _LOADER_LOOP else "child"
        pool = self._pool_of(given[0]) if role == "worker" else _dataset_pool(given[1]) if role == "loader" else ""
        key, since = os.urandom(6).hex(), self._clock()
        self.before_sending()
        # Libraries start helpers of their own, which would only clutter the report.
        is_users = not installed_path(sys._getframe(3).f_code.co_filename)
        kind = "call" if role == "child" and is_users and _only_calls_a_library(process) else role
        state["run"] = Parcel(self._mailbox.folder, kind, process.run, key)

        def after() -> None:
            del state["run"]
            if state.get("_popen"):
                self._enrol(process, key, role, pool, since)

        return after

    def _meet(
        self,
        owner: object,
        role: ProcessRole,
        pool: Callable[[], str],
        processes: Iterable[Any],
        has_tasks: bool = False,
    ) -> bool:
        """A pool can have been started before the run. Returns whether this one has such workers, the first time."""
        self.before_sending()
        if owner in self._known:
            return False
        self._known.add(owner)
        older = [each for each in list(processes) if each.pid and each.pid not in self._members]
        for process in older:
            self._enrol(process, str(process.pid), role, pool(), 0.0, has_tasks)
        return bool(older)

    def _send(self, arguments: list[Any], position: int, keywords: dict[str, Any], name: str) -> None:
        if len(arguments) > position:
            arguments[position] = Parcel(self._mailbox.folder, "task", arguments[position])
        elif name in keywords:
            keywords[name] = Parcel(self._mailbox.folder, "task", keywords[name])

    def _apply(self, pool: Any, arguments: list[Any], keywords: dict[str, Any], position: int = 0) -> None:
        # A ThreadPool has the same methods.
        if hasattr(pool._inqueue, "_reader"):
            # A map is listed before its tasks are made.
            has_tasks = len(pool._cache) > (position > 0 and arguments[0] in pool._cache)
            self._meet(pool, "worker", lambda: self._pool_of(pool._inqueue), pool._pool, has_tasks)
            self._send(arguments, position, keywords, "func")

    def _map(self, pool: Any, arguments: list[Any], keywords: dict[str, Any]) -> None:
        self._apply(pool, arguments, keywords, 1)

    def _submit(self, executor: Any, arguments: list[Any], keywords: dict[str, Any]) -> None:
        processes, has_tasks = (executor._processes or {}).values(), bool(executor._pending_work_items)
        self._meet(executor, "worker", lambda: self._pool_of(executor._call_queue), processes, has_tasks)
        self._send(arguments, 0, keywords if "loky" in type(executor).__module__ else {}, "fn")

    def _request_batch(self, batches: Any, _arguments: list[Any], _keywords: dict[str, Any]) -> None:
        if self._meet(batches, "loader", lambda: _dataset_pool(batches._dataset), batches._workers):
            for queue in batches._index_queues:
                queue.put = functools.partial(self._put_first, weakref.ref(queue))

    def _put_first(self, reference: weakref.ref[Any], request: object, *rest: Any, **keywords: Any) -> None:
        queue: Any = reference()
        del queue.put
        queue.put(Parcel(self._mailbox.folder, "batch", request) if self._is_on else request, *rest, **keywords)

    def _end(self, process: Any, _arguments: list[Any], _keywords: dict[str, Any]) -> None:
        if member := self._members.get(getattr(process._popen, "pid", 0)):
            # A pool ends its workers one by one, but they can all hand in at once.
            ends_all = member.pool and sys._getframe(3).f_globals.get("__name__") in _ENDS_ALL
            self._gather(
                [each for each in list(self._members.values()) if each.pool == member.pool] if ends_all else [member]
            )

    def _shut_down(self, executor: Any, arguments: list[Any], keywords: dict[str, Any]) -> None:
        if keywords.get("kill_workers") or any(arguments[1:2]):
            self._gather([self._members[each] for each in list(executor._processes or ()) if each in self._members])

    def _gather(self, members: list[Member]) -> None:
        members = [each for each in members if each.key not in self.ended]
        alive = {each.key for each in members if is_alive(each.process_id)}
        self.ended |= alive
        if members:
            with self.waiting(), suppress(OSError):
                self._mailbox.gather(members)
            self.ended_early |= alive - self._mailbox.asked


def _only_calls_a_library(process: Any) -> bool:
    """As `Process(target=gzip.compress)` does. A method or a callable argument may lead to a loop of steps."""
    state, run = vars(process), type(process).run
    if any(map(callable, [*state.get("_args", ()), *state.get("_kwargs", {}).values()])):
        return False
    return all(
        type(each) is BuiltinFunctionType or (type(each) is FunctionType and installed_path(each.__code__.co_filename))
        for each in (run, state.get("_target"))
    ) and not hasattr(state["_target"], "__wrapped__")


def _dataset_pool(dataset: object) -> str:
    """Each epoch has new workers, for the same work."""
    return f"{os.getpid()}-{id(dataset)}"
