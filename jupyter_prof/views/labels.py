"""Short, printable forms of the user's names, places and sentences."""

import unicodedata

from jupyter_prof.analysis.wording import shorten, split_code
from jupyter_prof.model.names import NO_FILE, base_name

LONGEST_FILE, LONGEST_NAME, LONGEST_SENTENCE = 24, 200, 600
_REORDERING = frozenset("\u202a\u202b\u202c\u202d\u202e\u2066\u2067\u2068\u2069")
BARS = "▁▂▃▄▅▆▇█"


def printable(text: str) -> str:
    """Spell out what a terminal would obey or could not encode: escapes, line breaks, lone surrogates."""
    return text if text.isprintable() else "".join(map(_spell, text))


def _spell(character: str) -> str:
    if character == "\t":
        return " "
    if character in _REORDERING or unicodedata.category(character) in ("Cc", "Cs", "Zl", "Zp"):
        return ascii(character)[1:-1]
    return character


def place_of(file: str, line: int) -> str:
    """`In[7]:3`, `model.py:41`. Nothing for an operator, a kernel or a function written in C."""
    if file == NO_FILE:
        return ""
    name = base_name(file).removeprefix("Cell ")
    return f"{name if len(name) <= LONGEST_FILE else '…' + name[1 - LONGEST_FILE :]}:{line}"


def name_text(name: str) -> str:
    return printable(shorten(name, LONGEST_NAME))


def sentence(text: str) -> list[str]:
    """Prose and code in turn, starting with prose."""
    parts = [""]
    for is_code, part in split_code(shorten(text, LONGEST_SENTENCE)):
        parts += [printable(part), ""] if is_code else [parts.pop() + printable(part)]
    return parts
