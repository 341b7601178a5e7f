"""What the names of files, code objects and ranges say."""

import re

NO_FILE = "~"
"""The file of what is no Python code, as in pstats."""
TRAVELLED_FILE = "<dynamic-code>"
"""The file of code that cloudpickle has sent to another process."""
TIMED_FILES = ("<timed exec>", "<timed eval>")
"""`%%time` compiles every cell under these."""
TYPED_FILES = ("<ipython-input-", "<python-input-", "<stdin", "<timed ")
"""How the files begin that a person typed, unlike others in angle brackets. native/codes.c has them too."""
NSYS_SESSION = "NSYS_PROFILING_SESSION_ID"
"""The variable that is set in a process under Nsight Systems."""
CELL_RANGE = "cell"
"""Our NVTX range around a whole run."""
OTHER_NAMES = "(other names)"
# Digits that are no part of a word. A pattern that begins with a digit is searched for faster.
_NUMBER = re.compile(r"\d(?<![^\W_].)\d*(?![^\W_])")


def base_name(file: str) -> str:
    """Whichever system the path is from."""
    return re.split(r"[/\\]", file)[-1]


def is_top_level(name: str) -> bool:
    return name == "<module>" or name.startswith("<cell line: ")


def is_comprehension(name: str) -> bool:
    return name.rpartition(".")[2] in ("<listcomp>", "<setcomp>", "<dictcomp>", "<genexpr>")


def without_numbers(name: str) -> str:
    """`copy N` for `copy 12`."""
    return _NUMBER.sub("N", name)
