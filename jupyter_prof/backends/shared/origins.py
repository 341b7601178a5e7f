"""Finds the file that a function came from, after cloudpickle has taken the name off its code."""

import ast
import re
import warnings
from collections.abc import Callable, Iterator
from functools import cached_property
from types import CodeType

from jupyter_prof.model.names import TIMED_FILES, TRAVELLED_FILE
from jupyter_prof.model.text import split_lines


class Origins:
    def __init__(self, texts: Callable[[], dict[str, str]]) -> None:
        """See `Scope.texts`."""
        self._get_texts = texts
        self._codes: dict[str, dict[tuple[str, int], list[CodeType]]] = {}

    @cached_property
    def _texts(self) -> dict[str, str]:
        return self._get_texts()

    def file_of(self, name: str, first_line: int, code: CodeType | None = None) -> str:
        """Of the files that define this name on this line, the first whose code is most like the given one."""
        outer = re.findall(r"(?<![<\w])\w+", name)
        found = [
            (sum(mine == theirs for mine, theirs in zip(_marks(each), _marks(code or each), strict=True)), file)
            for file, text in self._texts.items()
            if all(word in text for word in outer) and len(split_lines(text)) >= first_line
            for each in self._codes_in(file).get((name, first_line), ())
        ]
        if found:
            return max(found, key=lambda each: each[0])[1]
        # `%%time` keeps no text under a name of its own, but the cell can still be found by the function's name.
        return TIMED_FILES[0] if outer and not name.endswith(">") else TRAVELLED_FILE

    def _codes_in(self, file: str) -> dict[tuple[str, int], list[CodeType]]:
        if file not in self._codes:
            codes = self._codes[file] = {}
            for each in _compiled(self._texts[file]):
                codes.setdefault((each.co_qualname, each.co_firstlineno), []).append(each)
        return self._codes[file]


def _compiled(text: str) -> Iterator[CodeType]:
    try:
        with warnings.catch_warnings(action="ignore"):
            waiting = [compile(text, "", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True)]
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return
    while waiting:
        yield (code := waiting.pop())
        waiting += [each for each in code.co_consts if isinstance(each, CodeType)]


def _marks(code: CodeType) -> tuple[object, ...]:
    """The instructions alone would not do: they differ by what else was compiled with the function."""
    constants = [each.co_qualname if isinstance(each, CodeType) else each for each in code.co_consts]
    return code.co_names, code.co_varnames, constants, set(code.co_positions()), code.co_code
