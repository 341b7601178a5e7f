"""The options as flags: how the magics and the command line read them, and their help."""

import re
import textwrap
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from jupyter_prof.contract.errors import OptionError, suggestion
from jupyter_prof.contract.options import BACKEND_SWITCHES, Declaration

Given = tuple[str, str | bool]
"""An option's name and its value."""

_ADDRESS = re.compile(r"[\w+]+://\S+|([\w.-]*|\[[\w:.%]+\]):\d+")


def is_address(word: str) -> bool:
    """As in `tcp://host:8786` or `host:8786`."""
    return bool(_ADDRESS.fullmatch(word))


class Flags:
    def __init__(self, declarations: Mapping[str, Declaration], help_command: str) -> None:
        self._declarations, self._help_command = declarations, help_command
        self.names = {declaration.flag: name for name, declaration in declarations.items()}
        self._negations = {
            f"--no-{name.replace('_', '-')}": name
            for name, each in declarations.items()
            if each.kind in ("switch", "optional")
        }

    def read(self, word: str, take_value: Callable[[], str | None], has_optional_value: Callable[[], bool]) -> Given:
        """`take_value` gives the next word, or `None` if that is a flag or there is none.

        `has_optional_value` says whether the next word belongs to a flag that can also do without.
        """
        flag, equals, attached = word.partition("=")
        name = self.names.get(flag) or self._negations.get(flag)
        if not name:
            hint = self._long_form_hint(flag) or suggestion(flag, self.names) or f" `{self._help_command}` lists them."
            raise OptionError(f"There is no option {flag}.{hint}")
        declaration = self._declarations[name]
        if declaration.kind == "switch" or flag in self._negations:
            if equals:
                raise OptionError(f"{flag} takes no value.")
            return name, flag in self.names
        if declaration.kind == "optional" and not equals:
            return name, (has_optional_value() and take_value()) or True
        value = attached if equals else take_value()
        if value is None:
            raise OptionError(f"{flag} needs a value: {_usage(declaration)}")
        return name, value

    def _long_form_hint(self, flag: str) -> str:
        names = [name for name in self._declarations if len(flag) > 3 and name.startswith(flag.lstrip("-"))]
        return f" Did you mean {self._declarations[names[0]].flag}?" if names else ""

    def values(self, given: Iterable[Given], defaults: Mapping[str, Any]) -> dict[str, Any]:
        values, typed = dict(defaults), list(given)
        for name in BACKEND_SWITCHES:
            if (name, False) in typed:
                if ("backends", name) in typed:
                    raise OptionError(f"--with {name} cannot go with --no-{name.replace('_', '-')}.")
                values["backends"] = [each for each in values.get("backends", ()) if each != name]
        for name, value in typed:
            values[name] = [*values.get(name, ()), value] if self._declarations[name].kind == "list" else value
        return values

    def help(self) -> str:
        return "\n".join(map(_help_entry, self._declarations.values()))


def _usage(declaration: Declaration) -> str:
    return f"{declaration.flag} {declaration.placeholder or '|'.join(declaration.choices)}".strip()


def _help_entry(declaration: Declaration) -> str:
    text = declaration.help + " Can be repeated." * (declaration.kind == "list")
    return f"{_usage(declaration)}\n{textwrap.fill(text, 80, initial_indent='    ', subsequent_indent='    ')}"
