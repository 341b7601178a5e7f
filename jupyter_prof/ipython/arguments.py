"""Reads the magic's line. argparse cannot say where the options end and the statement of `%profile` begins."""

import keyword
import re
import textwrap
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from jupyter_prof.contract.errors import OptionError, suggestion
from jupyter_prof.contract.options import DECLARATIONS, Declaration, Options

VARIABLE = Declaration("-v", "Store the Profile in this variable.", "value", "VAR")
ALL = {**DECLARATIONS, "variable": VARIABLE}
NAMES = {declaration.flag: name for name, declaration in ALL.items()}
NEGATIONS = {f"--no-{name.replace('_', '-')}": name for name, each in ALL.items() if each.kind == "switch"}

WORD = re.compile(r"""\s*((?:[^\s'"]|'[^']*'|"[^"]*")+)(?=\s|$)""")
QUOTED = re.compile(r"""'([^']*)'|"([^"]*)\"""")
FLAG = re.compile(r"\s*(-[^\W\d]|--)")


@dataclass(frozen=True)
class Arguments:
    options: Options
    variable: str | None


def _next_word(text: str) -> tuple[str, str]:
    match = WORD.match(text)
    if not match:
        raise OptionError(f"A quote is not closed in: {text.strip()}")
    return QUOTED.sub(lambda quoted: quoted[1] or quoted[2] or "", match[1]), text[match.end() :]


def split(line: str) -> tuple[list[tuple[str, str | bool]], str]:
    """The names and values of the leading options, and the rest of the line."""
    given: list[tuple[str, str | bool]] = []
    while FLAG.match(line):
        word, line = _next_word(line)
        flag, equals, value = word.partition("=")
        if word == "--":
            break
        if flag not in NAMES and flag not in NEGATIONS:
            hint = _long_form_hint(flag) or suggestion(flag, NAMES) or " `%%profile?` lists them."
            raise OptionError(f"There is no option {flag}.{hint}")
        name = NAMES.get(flag) or NEGATIONS[flag]
        if ALL[name].kind == "switch":
            if equals:
                raise OptionError(f"{flag} takes no value.")
            given.append((name, flag in NAMES))
            continue
        if not equals:
            if not line.strip() or FLAG.match(line):
                raise OptionError(f"{flag} needs a value: {_usage(ALL[name])}")
            value, line = _next_word(line)
        given.append((name, value))
    return given, line.strip()


def _long_form_hint(flag: str) -> str:
    names = [name for name in ALL if len(flag) > 3 and name.startswith(flag.lstrip("-"))]
    return f" Did you mean {ALL[names[0]].flag}?" if names else ""


def parse(line: str, is_cell: bool, defaults: Mapping[str, Any], expand: Callable[[str], str]) -> Arguments:
    """With `is_cell`, the line holds nothing but options."""
    given, rest = split(line)
    if is_cell and rest and not rest.startswith("#"):
        word = rest.split()[0]
        raise OptionError(
            f"{word!r} is not an option, and the code goes on the next line.{suggestion('--' + word, NAMES)}"
        )
    if not is_cell and not rest:
        raise OptionError("%profile needs a statement, as in `%profile train()`. For a whole cell, use %%profile.")
    values = dict(defaults)
    for name, value in given:
        value = expand(value) if isinstance(value, str) else value
        values[name] = [*values.get(name, ()), value] if ALL[name].kind == "list" else value
    variable = values.pop("variable", None)
    if variable is not None and (not variable.isidentifier() or keyword.iskeyword(variable)):
        raise OptionError(f"-v takes the name of a variable, not {variable!r}.")
    return Arguments(Options.checked(values), variable)


def _usage(declaration: Declaration) -> str:
    return f"{declaration.flag} {declaration.placeholder or '|'.join(declaration.choices)}".strip()


def options_help() -> str:
    entries = [
        f"{_usage(each)}\n"
        + textwrap.fill(
            each.help + " Can be repeated." * (each.kind == "list"), 80, initial_indent="    ", subsequent_indent="    "
        )
        for each in ALL.values()
    ]
    return "\n".join(entries)
