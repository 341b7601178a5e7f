"""Lines of source text. It imports no NumPy, since it is on the path of `%load_ext`."""

import re


def split_lines(text: str) -> list[str]:
    """Split as Python's tokenizer does. `str.splitlines` also breaks at U+2028 and form feeds."""
    return re.split(r"\r\n|\r|\n", text.removesuffix("\n"))
