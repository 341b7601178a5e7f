"""How errors are told: an option that is refused before anything runs, and a fault that becomes a note."""

import difflib
from collections.abc import Iterable


class OptionError(ValueError):
    """An option that cannot be followed. It is raised before anything runs."""


def suggestion(word: str, known: Iterable[str]) -> str:
    """A sentence to append to an error, or nothing."""
    known = list(known)
    longer = [each for each in known if len(word.strip("-")) > 1 and each.startswith(word)]
    matches = longer or difflib.get_close_matches(word, known, n=1)
    return f" Did you mean {matches[0]}?" if matches else ""


def described(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}"


def fault(loss: str, error: BaseException) -> str:
    return f"{loss}: {described(error)}"
