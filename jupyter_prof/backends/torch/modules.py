"""Times the calls of `nn.Module`s. The engine watches `Module.__call__`, so nothing is hooked or replaced."""

import threading
import weakref
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from jupyter_prof.contract.context import Context
from jupyter_prof.contract.reported import Work
from jupyter_prof.model.clock import monotonic
from jupyter_prof.model.recording import SpanLabel

_COMPILED = "_orig_mod"
"""Under this name `torch.compile`'s wrapper holds the user's module."""


def _children(module: Any) -> list[tuple[str, Any]]:
    return [(name, child) for name, child in vars(module).get("_modules", {}).items() if child is not None]


def _tree(root: Any) -> Iterator[tuple[str, Any]]:
    """As `named_modules()`, without running a subclass's code."""
    pending, seen = [("", root)], set()
    while pending:
        path, module = pending.pop()
        if id(module) not in seen:
            seen.add(id(module))
            yield path, module
            for name, child in reversed(_children(module)):
                pending.append((path if name == _COMPILED else f"{path}.{name}".removeprefix("."), child))


class ModuleCalls:
    def __init__(self, context: Context, torch: Any) -> None:
        self._context, self._class = context, torch.nn.Module
        self._code = self._class._wrapped_call_impl.__code__
        self._numbers: dict[int, int] = {}
        """By the id of each module that is still alive."""
        self._references: list[weakref.ref[Any]] = []
        self._places: list[tuple[int, str, str]] = []
        """By number: its root's number, its path from there and its class."""
        self._roots: dict[int, tuple[str, int]] = {}
        """The variable that holds each, if any, and its number of modules."""
        self._threads: dict[int, int] = {}
        self._log: list[Any] = []
        """Fours, of which the garbage collector sees nothing: number, whether it is a call, thread and time."""
        self._open: dict[int, list[tuple[int, float]]] = defaultdict(list)
        self._rows: list[tuple[int, int, float, float]] = []
        context.engine.tell_calls(self._code, None)

    @property
    def were_called(self) -> bool:
        return bool(self._places)

    def begin(self) -> None:
        self._context.engine.tell_calls(self._code, self._hear)

    def end(self) -> None:
        self._context.engine.tell_calls(self._code, None)
        self._pair()
        now = monotonic()
        self._rows += [(number, thread, start, now) for thread, calls in self._open.items() for number, start in calls]
        self._open.clear()

    def _hear(self, module: Any, is_call: bool) -> None:
        thread = threading.get_ident()
        try:
            self._log += self._numbers[id(module)], is_call, self._threads[thread], monotonic()
        except KeyError:
            self._threads[thread] = threading.get_native_id()
            if id(module) not in self._numbers:
                self._meet(module)
            self._log += self._numbers[id(module)], is_call, self._threads[thread], monotonic()

    def _meet(self, module: Any) -> None:
        """A part that is called by itself, as in `model.encoder(x)`, is still named from the largest model with it."""
        variables = sorted(self._context.target.namespace.items(), key=lambda each: str(each[0]).startswith("_"))
        for variable, model in [*variables, ("", module)]:
            if issubclass(type(model), self._class) and id(model) not in self._numbers:
                tree, root = list(_tree(model)), self._number(model)
                self._roots[root] = str(variable), len(tree)
                for path, part in tree:
                    number, inner = self._number(part), dict(_children(part)).get(_COMPILED, part)
                    if number == root or self._roots.get(self._places[number][0], ("", 0))[1] < len(tree):
                        self._places[number] = root, path, type(inner).__name__

    def _number(self, module: Any) -> int:
        if (number := self._numbers.get(id(module))) is None:
            number = self._numbers[id(module)] = len(self._places)
            self._places.append((number, "", ""))
            self._references.append(weakref.ref(module, partial(self._numbers.pop, id(module))))
        return number

    def _pair(self) -> None:
        log = self._log[:]
        del self._log[: len(log)]
        for number, is_call, thread, time in zip(*(log[first::4] for first in range(4)), strict=True):
            calls = self._open[thread]
            if is_call:
                calls.append((number, time))
            elif any(number == each for each, _ in reversed(calls)):
                # An end is missed while another thread runs compiled code. Such a call is left out.
                while (call := calls.pop())[0] != number:
                    pass
                self._rows.append((number, thread, call[1], time))

    def take(self) -> Work:
        """The calls that have ended since the last time."""
        self._pair()
        rows, self._rows = np.array(self._rows, np.float64).reshape(-1, 4), []
        numbers, label = np.unique(rows[:, 0].astype(np.int64), return_inverse=True)
        threads, lane = np.unique(rows[:, 1].astype(np.int64), return_inverse=True)
        return Work(self._labels(numbers.tolist()), threads.tolist(), label, lane, rows[:, 2], rows[:, 3])

    def _labels(self, numbers: list[int]) -> list[SpanLabel]:
        """Models whose parts have the same paths, as a teacher's and a student's, get their own names before them."""
        places = [self._places[each] for each in numbers]
        owners: dict[str, set[str]] = defaultdict(set)
        titles = {root: self._roots[root][0] or self._places[root][2] for root, _, _ in places}
        for root, path, _ in places:
            if path:
                owners[path].add(titles[root])
        rivals = {title for each in owners.values() if len(each) > 1 for title in each}
        found = []
        for root, path, kind in places:
            name = f"{titles[root]}.{path}" if path and titles[root] in rivals else path or titles[root]
            found.append(SpanLabel(name, "module", category=kind))
        return found
