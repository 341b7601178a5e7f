"""Notes when a worker's tasks ran, and what to call them."""

import threading
from array import array
from collections.abc import Callable
from functools import partial
from typing import Any

from jupyter_prof.contract.buffer import SHARE_FOR_TASKS, buffer_bytes
from jupyter_prof.model.clock import monotonic
from jupyter_prof.model.names import NO_FILE
from jupyter_prof.profiler.lookup.objects import innermost_codes

MOST_NAMES, MOST_WRAPPERS, LONGEST_NAME = 500, 12, 200
OTHER, OTHER_THREADS = "other tasks", "other threads"
SHORTEST_RUN_S, MOST_DOUBLINGS = 1e-3, 32

_WRAPPERS = {"_TracebackCapturingWrapper": "func", "_FuncWrapper": "function", "CallableObjectWrapper": "_obj"}
"""Of joblib, scikit-learn and loky, with the attribute that holds the function."""


class TaskLog:
    """Once half of its room is used, short tasks of one name and thread share rows, over ever longer stretches."""

    COLUMNS = ("name", "thread", "start", "end", "count", "busy", "tasks")

    def __init__(self, buffer_mb: float) -> None:
        most_rows = buffer_bytes(buffer_mb) * SHARE_FOR_TASKS / (8 * len(self.COLUMNS))
        self._rows_a_doubling, self._doubles_at = max(most_rows / 2 / MOST_DOUBLINGS, 1), most_rows / 2
        self._longest_run_s = 0.0
        self._latest: dict[tuple[int, int], int] = {}
        """By name and thread, where the row begins that can take more tasks."""
        self.clock: Callable[[], float] = monotonic
        self.rows = array("d")
        self.names: dict[str, int] = {}
        self.places: dict[str, tuple[str, int]] = {}
        """The file and line of each name's function, where it has any."""
        self.threads: dict[str, int] = {}
        """By their names."""
        self.running: dict[object, tuple[str, str, float, int]] = {}
        self.unfinished: list[str] = []
        self.closed_at = 0.0
        self._lock = threading.Lock()

    def add(self, name: str, thread: str, start: float, end: float, count: int = 1) -> None:
        """`count` is for a batch of calls that was sent as one task."""
        with self._lock:
            if not self.closed_at:
                name = name[:LONGEST_NAME] if name in self.names or len(self.names) < MOST_NAMES else OTHER
                thread = thread if thread in self.threads or len(self.threads) < MOST_NAMES else OTHER_THREADS
                numbers = (
                    self.names.setdefault(name, len(self.names)),
                    self.threads.setdefault(thread, len(self.threads)),
                )
                self._add_row(numbers, start, end, count)

    def _add_row(self, numbers: tuple[int, int], start: float, end: float, count: int) -> None:
        rows, at = self.rows, self._latest.get(numbers)
        is_short = 2 * (end - start) < self._longest_run_s
        if is_short and at is not None and end - rows[at + 2] < self._longest_run_s:
            _, _, first, last, calls, busy_s, tasks = rows[at : at + len(self.COLUMNS)]
            run = min(first, start), max(last, end), calls + count, busy_s + end - start, tasks + 1
            rows[at + 2 : at + len(self.COLUMNS)] = array("d", run)
            return
        if is_short:
            self._latest[numbers] = len(rows)
        rows.extend((*numbers, start, end, count, end - start, 1))
        if len(rows) >= self._doubles_at * len(self.COLUMNS):
            self._doubles_at += self._rows_a_doubling
            self._longest_run_s = max(2 * self._longest_run_s, SHORTEST_RUN_S)

    def close(self) -> None:
        if not self.closed_at:
            now = self.clock()
            for key in list(self.running):
                if task := self.running.pop(key, None):
                    self.add(*task[:3], now, task[3])
                    self.unfinished.append(task[0])
            self.closed_at = now


class Task:
    """Stands in for a task's function."""

    def __init__(self, function: Callable[..., Any], log: TaskLog, name: str = "") -> None:
        self._function, self._log, self._name = function, log, name

    def __call__(self, /, *arguments: Any, **keywords: Any) -> Any:
        log = self._log
        name, count = (self._name, 1) if self._name else self._describe(arguments)
        log.running[self] = name, threading.current_thread().name, log.clock(), count
        try:
            return self._function(*arguments, **keywords)
        except BaseException as error:
            # A bare `raise` does not put this frame back, so the traceback is the task's own.
            error.__traceback__ = error.__traceback__ and error.__traceback__.tb_next
            raise
        finally:
            if task := log.running.pop(self, None):
                log.add(*task[:3], log.clock(), count)

    def _describe(self, arguments: tuple[Any, ...]) -> tuple[str, int]:
        function, count = unwrapped(self._function, arguments)
        name, places = task_name(function), self._log.places
        if name not in places and len(places) < MOST_NAMES:
            codes = innermost_codes(function)
            places[name] = (codes[0].co_filename, codes[0].co_firstlineno) if codes else (NO_FILE, 0)
        return name, count


def unwrapped(function: Any, arguments: tuple[Any, ...]) -> tuple[object, int]:
    """The function inside the engines' wrappers, and how many calls of it are in the batch."""
    count = 1
    try:
        for _ in range(MOST_WRAPPERS):
            kind = type(function).__name__
            name = function.__name__ if kind == "function" else ""
            if isinstance(function, partial):
                function, arguments = function.func, (*function.args, *arguments)
            elif kind in _WRAPPERS:
                function = vars(function)[_WRAPPERS[kind]]
            elif kind == "BatchedCalls":
                function, count = function.items[0][0], len(function.items)
            elif name in ("mapstar", "starmapstar"):
                function, count = arguments[0][0], len(arguments[0][1])
            elif name == "_process_chunk":
                function, count = arguments[0], len(arguments[1])
            elif name == "_write_generator_to_queue":
                function = arguments[1]
            else:
                break
    except (LookupError, AttributeError, TypeError):
        pass
    return function, count


def task_name(function: Any) -> str:
    """It runs none of the user's code."""
    kinds = ("function", "method", "builtin_function_or_method", "ufunc", "_ArrayFunctionDispatcher")
    if type(function).__name__ in kinds or isinstance(function, type):
        return str(getattr(function, "__qualname__", None) or function.__name__)
    return type(function).__qualname__
