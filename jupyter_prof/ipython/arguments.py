"""Reads the magic's line. argparse cannot say where the options end and the statement of `%profile` begins."""

import ast
import keyword
import re
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from jupyter_prof.contract.errors import OptionError, suggestion
from jupyter_prof.contract.flags import Flags, Given
from jupyter_prof.contract.options import DECLARATIONS, Declaration, Options

VARIABLE = Declaration("-v", "Store the Profile in this variable.", "value", "VAR")
FLAGS = Flags({**DECLARATIONS, "variable": VARIABLE}, "%%profile?")

WORD = re.compile(r"""\s*((?:[^\s'"]|'[^']*'|"[^"]*")+)(?=\s|$)""")
QUOTED = re.compile(r"""'([^']*)'|"([^"]*)\"""")
FLAG = re.compile(r"\s*(-[^\W\d]|--)")
VALUE = re.compile(r"""\s*([\w.:/+$-]+|\w+://\S+|\{[^\s{}]+\}|'[^']*'|"[^"]*")\s+(?=\S)""")
STATEMENT_START = re.compile(r"""[\w'"(\[{~]|[%!][^\s=]""")


@dataclass(frozen=True)
class Arguments:
    options: Options
    variable: str | None


def _next_word(text: str) -> tuple[str, str]:
    match = WORD.match(text)
    if not match:
        raise OptionError(f"A quote is not closed in: {text.strip()}")
    return QUOTED.sub(lambda quoted: quoted[1] or quoted[2] or "", match[1]), text[match.end() :]


def _begins_with_value(text: str) -> bool:
    """For `%profile`, where the word after an optional value's flag can be the statement's first."""
    match = VALUE.match(text)
    if not match or keyword.iskeyword(match[1]):
        return False
    rest = text[match.end() :]
    if rest.split()[0].partition("=")[0] in FLAGS.names or rest.startswith("--"):
        return True
    return bool(STATEMENT_START.match(rest)) and not _is_python(text)


def _is_python(text: str) -> bool:
    try:
        with warnings.catch_warnings(action="ignore"):
            ast.parse(text.strip())
    except (SyntaxError, ValueError):
        return False
    return True


def split(line: str, is_cell: bool = False) -> tuple[list[Given], str]:
    """The leading options, and the rest of the line."""

    def take_value() -> str | None:
        nonlocal line
        if not line.strip() or FLAG.match(line):
            return None
        value, line = _next_word(line)
        return value

    def has_optional_value() -> bool:
        return not line.lstrip().startswith("#") if is_cell else _begins_with_value(line)

    given = []
    while FLAG.match(line):
        word, line = _next_word(line)
        if word == "--":
            break
        given.append(FLAGS.read(word, take_value, has_optional_value))
    return given, line.strip()


def parse(line: str, is_cell: bool, defaults: Mapping[str, Any], expand: Callable[[str], str]) -> Arguments:
    """With `is_cell`, the line holds nothing but options."""
    given, rest = split(line, is_cell)
    if is_cell and rest and not rest.startswith("#"):
        word = rest.split()[0]
        raise OptionError(
            f"{word!r} is not an option, and the code goes on the next line.{suggestion('--' + word, FLAGS.names)}"
        )
    if not is_cell and not rest:
        raise OptionError("%profile needs a statement, as in `%profile train()`. For a whole cell, use %%profile.")
    values = FLAGS.values(((name, expand(each) if isinstance(each, str) else each) for name, each in given), defaults)
    variable = values.pop("variable", None)
    if variable is not None and (not variable.isidentifier() or keyword.iskeyword(variable)):
        raise OptionError(f"-v takes the name of a variable, not {variable!r}.")
    return Arguments(Options.checked(values), variable)


def expand(shell: Any, text: str) -> str:
    """`$name` and `{expression}`, as in other magics."""
    if "$" not in text and "{" not in text:
        return text
    from IPython.utils.text import DollarFormatter

    try:
        return str(DollarFormatter().vformat(text, args=[], kwargs=shell.user_ns.copy()))
    except Exception:
        return text
