"""What the compiler's names for code objects say."""


def is_top_level(name: str) -> bool:
    return name == "<module>" or name.startswith("<cell line: ")


def is_comprehension(name: str) -> bool:
    return name.rpartition(".")[2] in ("<listcomp>", "<setcomp>", "<dictcomp>", "<genexpr>")
