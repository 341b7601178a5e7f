"""What the compiler's names for code objects say."""

NO_FILE = "~"
"""The file of what is no Python code, as in pstats."""


def is_top_level(name: str) -> bool:
    return name == "<module>" or name.startswith("<cell line: ")


def is_comprehension(name: str) -> bool:
    return name.rpartition(".")[2] in ("<listcomp>", "<setcomp>", "<dictcomp>", "<genexpr>")
