"""Times a Dask worker's tasks, by standing in for the functions through which it runs them.

They catch what a task raises, so none of our frames gets into its traceback.
"""

import asyncio
import threading
from collections.abc import Callable, Coroutine
from importlib import import_module
from typing import Any

from dask.utils import key_split

from jupyter_prof.worker.agent import Agent
from jupyter_prof.worker.tasks import Task, TaskLog

LOOK_S = 0.01

_agents: dict[object, tuple[Agent, ...]] = {}
"""By worker. A process can hold several, and several runs can follow one."""
_replaced: dict[str, tuple[object, object]] = {}
_lock = threading.Lock()


def watch(worker: object, agent: Agent) -> None:
    module = vars(import_module("distributed.worker"))
    with _lock:
        if not _replaced:
            # The second is its name in older releases.
            in_thread = next(each for each in ("_run_task", "apply_function") if each in module)
            _replaced[in_thread] = module[in_thread], _in_thread(module[in_thread])
            if on_loop := module.get("_run_task_async"):
                _replaced["_run_task_async"] = on_loop, _on_loop(on_loop, module["_worker_cvar"])
            module.update({name: ours for name, (_, ours) in _replaced.items()})
        _agents[worker] = (*_agents.get(worker, ()), agent)


def unwatch(worker: object, agent: Agent) -> None:
    module = vars(import_module("distributed.worker"))
    with _lock:
        if others := tuple(each for each in _agents.get(worker, ()) if each is not agent):
            _agents[worker] = others
        else:
            _agents.pop(worker, None)
        if not _agents:
            module.update({name: theirs for name, (theirs, ours) in _replaced.items() if module[name] is ours})
            _replaced.clear()


def follow_earlier(worker: Any, log: TaskLog) -> Coroutine[Any, Any, None]:
    """Tasks that have begun already do not pass our functions. Each lasts for as long as it is seen in its thread."""
    active, names = getattr(worker, "active_threads", {}), {each.ident: each.name for each in threading.enumerate()}
    earlier, now = dict(active), log.clock()
    for thread, key in earlier.items():
        log.running[thread] = key_split(key) or "task", names.get(thread, ""), now, 1

    async def until_ended(seen: float) -> None:
        while earlier and not log.closed_at:
            now = log.clock()
            for thread in [each for each, key in earlier.items() if active.get(each) != key]:
                del earlier[thread]
                if begun := log.running.pop(thread, None):
                    log.add(*begun[:3], seen)
            seen = now
            await asyncio.sleep(LOOK_S)

    return until_ended(now)


def _in_thread(original: Callable[..., Any]) -> Callable[..., Any]:
    state, key = (original.__code__.co_varnames.index(each) for each in ("execution_state", "key"))

    def run_task(*arguments: Any) -> Any:
        function = original
        for agent in _agents.get(arguments[state]["worker"], ()):
            agent.look_around()
            function = Task(function, agent.log, key_split(arguments[key]) or "task")
        return function(*arguments)

    return run_task


def _on_loop(original: Callable[..., Any], current_worker: Any) -> Callable[..., Any]:
    async def run_task(task: Any, *arguments: Any) -> Any:
        logs, ticket = [each.log for each in _agents.get(current_worker.get(None), ())], object()
        for log in logs:
            log.running[ticket] = key_split(getattr(task, "key", "")), threading.current_thread().name, log.clock(), 1
        try:
            return await original(task, *arguments)
        finally:
            for log in logs:
                if begun := log.running.pop(ticket, None):
                    log.add(*begun[:3], log.clock())

    return run_task
