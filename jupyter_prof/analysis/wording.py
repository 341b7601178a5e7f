"""Code inside sentences. All of the user's text goes through `code`, so none of it can pass for markup."""

import re

LONGEST_CODE = 60
_CODE_SPAN = re.compile(r"(?<!`)(`+)(?!`)(.+?)(?<!`)\1(?!`)", re.DOTALL)


def shorten(text: str, width: int) -> str:
    return text if len(text) <= width else text[: width - 1].rstrip() + "…"


def code(text: str) -> str:
    """Put text between backticks as Markdown does: the fence is longer than any run of backticks inside."""
    text = shorten(text.strip(), LONGEST_CODE) or "…"
    longest_run = max(map(len, re.findall("`+", text)), default=0)
    fence, padding = "`" * (longest_run + 1), " " * (longest_run > 0)
    return f"{fence}{padding}{text}{padding}{fence}"


def split_code(text: str) -> list[tuple[bool, str]]:
    """The parts of a sentence, each with whether it is code. Code comes back as it was given to `code`."""
    parts, end = [], 0
    for span in _CODE_SPAN.finditer(text):
        parts += [(False, text[end : span.start()]), (True, span[2].strip(" "))]
        end = span.end()
    return [part for part in [*parts, (False, text[end:])] if part[1]]
