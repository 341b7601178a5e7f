"""Source text as the user sees it, beside the text that Python compiled."""

import ast
import difflib
import linecache
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from jupyter_prof.model.text import split_lines


@dataclass(frozen=True)
class SourceText:
    label: str
    """A path, or `Cell In[7]`."""
    shown: str
    compiled: str
    """In a cell, magics have become calls and leading blank lines are gone."""
    first_shown_line: int = 1
    """Where the compiled text begins, for the body of a nested cell magic."""

    @cached_property
    def tree(self) -> ast.Module | None:
        with warnings.catch_warnings():
            # They were shown when the code was compiled.
            warnings.simplefilter("ignore")
            try:
                return ast.parse(self.compiled)
            except (SyntaxError, ValueError, RecursionError, MemoryError):
                return None

    @cached_property
    def _shown_lines(self) -> list[int]:
        shown = [line.strip() for line in split_lines(self.shown)][self.first_shown_line - 1 :]
        compiled = [line.strip() for line in split_lines(self.compiled)]
        skipped = max(_leading_blanks(shown) - _leading_blanks(compiled), 0)
        first, shown = self.first_shown_line + skipped, shown[skipped:] or [""]
        if len(shown) == len(compiled):
            return list(range(first, first + len(compiled)))
        numbers: list[int] = []
        for _, start, end, shown_start, shown_end in difflib.SequenceMatcher(
            None, compiled, shown, False
        ).get_opcodes():
            last = min(max(shown_end - 1, shown_start), len(shown) - 1)
            numbers += [first + min(shown_start + index, last) for index in range(end - start)]
        return numbers

    def shown_line(self, compiled_line: int) -> int:
        if self.shown is self.compiled or not self.compiled:
            return compiled_line
        return self._shown_lines[min(max(compiled_line, 1), len(self._shown_lines)) - 1]


def _leading_blanks(lines: list[str]) -> int:
    return next((index for index, line in enumerate(lines) if line), 0)


FindSource = Callable[[str, str, int], SourceText]
"""Takes a code object's file, qualified name and first line. The last two tell apart cells that share a file name."""


def read_file(file: str) -> SourceText:
    linecache.checkcache(file)
    text = "".join(linecache.getlines(file))
    return SourceText(file, text, text)
