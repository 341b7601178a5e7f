"""What the names of code objects and ranges say."""

NO_FILE = "~"
"""The file of what is no Python code, as in pstats."""
TRAVELLED_FILE = "<dynamic-code>"
"""The file of code that cloudpickle has sent to another process."""
CELL_RANGE = "cell"
"""Our NVTX range around a whole run."""


def is_top_level(name: str) -> bool:
    return name == "<module>" or name.startswith("<cell line: ")


def is_comprehension(name: str) -> bool:
    return name.rpartition(".")[2] in ("<listcomp>", "<setcomp>", "<dictcomp>", "<genexpr>")
