"""Gives the copies of a function that arrive with each task one code object.

Otherwise the recorder would meet new code in every task: it would keep all of it, and never learn what is hot.
"""

import sys
from collections.abc import Callable
from types import CodeType, ModuleType
from typing import Any

MAKERS = {
    "cloudpickle.cloudpickle": "_make_function",
    "joblib.externals.cloudpickle.cloudpickle": "_make_function",
    "dill._dill": "_create_function",
}
"""Pickles look these up by name. Each takes the code first."""


class Interning:
    def __init__(self) -> None:
        self._codes: dict[tuple[object, ...], CodeType] = {}
        self._replaced: dict[tuple[ModuleType, str], tuple[object, object]] = {}

    def start(self) -> None:
        """Can be called again, for picklers that have been imported since."""
        for module, name in ((sys.modules.get(module), name) for module, name in MAKERS.items()):
            if module and (module, name) not in self._replaced and (make := vars(module).get(name)):
                self._replaced[module, name] = make, self._making(make)
                setattr(module, name, self._replaced[module, name][1])

    def _making(self, make: Callable[..., object]) -> Callable[..., object]:
        def make_function(code: CodeType, *rest: Any) -> object:
            # Equal code can differ in these, on one Python or another.
            key = code, code.co_filename, code.co_qualname, code.co_linetable, code.co_exceptiontable
            try:
                code = self._codes.setdefault(key, code)
            except TypeError:
                return make(code, *rest)
            return make(code, *rest)

        # A worker pickles functions too, and refers to this one by its name.
        make_function.__module__, make_function.__qualname__ = make.__module__, make.__qualname__
        make_function.__name__ = make.__name__
        return make_function

    def stop(self) -> None:
        for (module, name), (original, ours) in self._replaced.items():
            if vars(module).get(name) is ours:
                setattr(module, name, original)
        self._replaced.clear()
        self._codes.clear()
