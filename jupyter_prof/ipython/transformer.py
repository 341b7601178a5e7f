"""Takes the magic out of a cell, so that IPython runs the rest as it would any other.

The magic's line stays as a comment. It keeps the line numbers, and tells the hooks to profile this cell: a transformer
can be called twice for one cell, or for one that never runs, so it must have no effects itself.
"""

import ast
import sys
from dataclasses import dataclass
from typing import Any

from jupyter_prof.contract.errors import OptionError
from jupyter_prof.ipython.arguments import split

CELL_MARKER = "#> %%profile "
LINE_MARKER = "#> %profile "
CALLS = ("get_ipython().run_cell_magic('profile', ", "get_ipython().run_line_magic('profile', ")
CELL_RUNNERS = {"_run_cell", "run_cell_async", "do_execute", "should_run_async"}


@dataclass(frozen=True)
class Marker:
    line: str
    is_cell: bool


def find_marker(compiled: str) -> Marker | None:
    if compiled.startswith(CELL_MARKER):
        return Marker(compiled.partition("\n")[0].removeprefix(CELL_MARKER), is_cell=True)
    last = compiled.rstrip("\n").rpartition("\n")[2]
    return Marker(last.removeprefix(LINE_MARKER), is_cell=False) if last.startswith(LINE_MARKER) else None


def transform_statically(shell: Any, text: str) -> str:
    """What `shell.transform_cell` does before the transformers that come after this one."""
    code: str = shell.input_transformer_manager.transform_cell(text)
    if len(code.splitlines()) == 1:
        with shell.builtin_trap:
            code = shell.prefilter_manager.prefilter_lines(code) + "\n"
    return code


class Transformer:
    def __init__(self, shell: Any) -> None:
        self._shell = shell

    def __call__(self, lines: list[str]) -> list[str]:
        arguments = _magic_arguments("".join(lines)) if lines and lines[0].startswith(CALLS) else None
        if arguments is None or not _is_about_to_run():
            return lines
        if len(arguments) == 2:
            return self._cell(*arguments).splitlines(keepends=True)
        try:
            statement = split(arguments[0])[1]
        except OptionError:
            return lines
        if not statement:
            return lines
        return f"{transform_statically(self._shell, statement)}{LINE_MARKER}{arguments[0]}\n".splitlines(keepends=True)

    def _cell(self, line: str, body: str) -> str:
        blank_lines = body[: len(body) - len(body.lstrip())].count("\n")
        return (
            f"{CELL_MARKER}{line}\n"
            + "\n" * blank_lines
            + (transform_statically(self._shell, body) if body.strip() else "")
        )


def _magic_arguments(code: str) -> list[str] | None:
    """The line, and the body if there is one, where the code is nothing but one call of the magic."""
    try:
        statements = ast.parse(code).body
    except (SyntaxError, ValueError):
        return None
    call = getattr(statements[0], "value", None)
    if len(statements) != 1 or not isinstance(call, ast.Call) or not ast.unparse(call.func).endswith("_magic"):
        return None
    arguments = [getattr(each, "value", None) for each in call.args[1:]]
    texts = [each for each in arguments if isinstance(each, str)]
    return texts if texts == arguments and len(texts) in (1, 2) and "\n" not in texts[0] else None


def _is_about_to_run() -> bool:
    """`%%time` and nbconvert transform code too, but would not run it through the hooks. They get the magic's call."""
    frame = sys._getframe(2)
    while frame.f_back and frame.f_code.co_name == "transform_cell":
        frame = frame.f_back
    return frame.f_code.co_name in CELL_RUNNERS
