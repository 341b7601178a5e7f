"""Short, printable names for places in the user's code."""

import re
import unicodedata

from jupyter_prof.model.names import NO_FILE

LONGEST_FILE = 24
_REORDERING = frozenset("\u202a\u202b\u202c\u202d\u202e\u2066\u2067\u2068\u2069")


def printable(text: str) -> str:
    """Spell out what a terminal would obey or could not encode: escapes, line breaks, lone surrogates."""
    return text if text.isprintable() else "".join(map(_spell, text))


def _spell(character: str) -> str:
    if character == "\t":
        return " "
    if character in _REORDERING or unicodedata.category(character) in ("Cc", "Cs", "Zl", "Zp"):
        return ascii(character)[1:-1]
    return character


def checked_colour(colour: str) -> str:
    """A loaded file could hold anything here."""
    return colour if re.fullmatch("#[0-9a-fA-F]{6}", colour) else ""


def place_of(file: str, line: int) -> str:
    """`In[7]:3`, `model.py:41`. Nothing for an operator, a kernel or a function written in C."""
    if file == NO_FILE:
        return ""
    name = re.split(r"[/\\]", file)[-1].removeprefix("Cell ")
    return f"{name if len(name) <= LONGEST_FILE else '…' + name[1 - LONGEST_FILE :]}:{line}"
