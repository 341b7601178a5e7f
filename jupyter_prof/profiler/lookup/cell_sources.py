"""Finds the cell that a piece of code came from, in the history of the IPython shell if there is one."""

import linecache
import re
from typing import Any

from jupyter_prof.contract.sources import SourceText, read_file
from jupyter_prof.model.names import TIMED_FILES
from jupyter_prof.model.shell import current_shell
from jupyter_prof.model.text import split_lines


def cell_label(number: int | None) -> str:
    return f"Cell In[{'' if number is None else number}]"


def cached_cell(file: str) -> str | None:
    """The text that IPython compiled under this name. Its entries in the line cache have no modification time."""
    # Those of IPython 7 do have one, but it keeps a list of its own.
    own_entry = getattr(linecache, "_ipython_cache", {}).get(file)
    entry: Any = own_entry or linecache.cache.get(file)
    if not own_entry and (not entry or len(entry) != 4 or entry[1] is not None):
        return None
    return "".join(entry[2])


def within(outer: SourceText, raw: str, compiled: str) -> SourceText | None:
    """A cell magic's body, as a part of the cell that holds it."""
    position = outer.shown.rfind(raw.strip()) if raw.strip() else -1
    if position < 0:
        return None
    first_line = len(split_lines(outer.shown[:position] + "."))
    return SourceText(outer.label, outer.shown, compiled, first_line)


class CellSources:
    def __init__(self) -> None:
        self._shell = current_shell()
        self._by_file: dict[str, SourceText] = {}
        self.profiled: SourceText | None = None

    def add(self, file: str, source: SourceText) -> None:
        self._by_file[file] = source

    def find(self, file: str, name: str = "", first_line: int = 1) -> SourceText:
        if file in TIMED_FILES:
            return self._under_time_magic(name, first_line) or SourceText(file, "", "")
        if file not in self._by_file:
            self._by_file[file] = self._in_history(file) or read_file(file)
        return self._by_file[file]

    def _history(self) -> list[SourceText]:
        """The newest first."""
        history = getattr(self._shell, "history_manager", None)
        pairs = zip(history.input_hist_raw, history.input_hist_parsed, strict=False) if history else ()
        return [SourceText(cell_label(number), raw, parsed) for number, (raw, parsed) in enumerate(pairs)][::-1]

    def _in_history(self, file: str) -> SourceText | None:
        text = cached_cell(file) if self._shell else None
        if text is None:
            return None
        # The line cache also breaks lines at U+2028, so the history has the true text.
        lines, history = text.rstrip().splitlines(), self._history()
        same = [each for each in history if each.compiled.rstrip().splitlines() == lines]
        number = getattr(self._shell.compile, "_filename_map", {}).get(file)
        if same:
            return next((each for each in same if each.label == cell_label(number)), same[0])
        under_magics = (within(each, text, text) for each in history if each.shown.lstrip().startswith("%%"))
        return next(filter(None, under_magics), None)

    def _under_time_magic(self, name: str, first_line: int) -> SourceText | None:
        """`%%time` compiles every cell under one name, so the function's own line has to tell."""
        is_top_level = name == "<module>"
        cells = [self.profiled] if self.profiled else []
        for cell in cells if is_top_level else cells + self._history():
            match = re.search(r"^[ \t]*%%time\b.*\n", cell.shown, re.MULTILINE)
            if not match:
                continue
            body = cell.shown[match.end() :]
            compiled = self._shell.input_transformer_manager.transform_cell(body)
            own_name = name.rpartition(".")[2]
            definition = "\n".join(split_lines(compiled)[first_line - 1 :])
            if own_name.startswith("<") or re.match(
                rf"(\s*@.*\n)*\s*(async\s+)?(def|class)\s+{own_name}\b", definition
            ):
                return within(cell, body, compiled)
        return None
