"""Lines of source text, and words for errors. It imports no NumPy, since it is on the path of `%load_ext`."""

import re


def split_lines(text: str) -> list[str]:
    """Split as Python's tokenizer does. `str.splitlines` also breaks at U+2028 and form feeds."""
    return re.split(r"\r\n|\r|\n", text.removesuffix("\n"))


def kind_of(value: object) -> str:
    """`a list` or `an int`, for errors."""
    name = type(value).__name__
    return f"{'an' if name[:1].lower() in ('a', 'e', 'i', 'o') else 'a'} {name}"
