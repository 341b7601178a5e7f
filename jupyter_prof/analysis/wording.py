"""Code inside sentences. All of the user's text goes through `code`, so none of it can pass for markup."""

import re
from collections.abc import Sequence

from jupyter_prof.model.names import base_name

LONGEST_CODE = 60
_CODE_SPAN = re.compile(r"(?<!`)(`+)(?!`)(.+?)(?<!`)\1(?!`)", re.DOTALL)
_BEFORE_COMMENT = re.compile(r"""(?:[^#'"]|"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')*(?=#)""")
_RESULT = re.compile(r"return\s+|(?!(?:if|elif|while|for|with|assert)\b)[\w.,\s]+(?:\[[^=]*?\])?\s*=(?!=)\s*")
_ONE_CALL = re.compile(r"([\w.]+)\(((?:(?!\)\.).)*)")
_ONE_LINE_DEF = re.compile(r"(?:async\s+)?def\s+\w+\([^()]*\)(?:\s*->[^:]+)?:\s*(?=\S)")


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


def without_comment(line: str) -> str:
    before_comment = _BEFORE_COMMENT.match(line)
    return (before_comment[0].strip() if before_comment else "") or line.strip()


def gist(line: str) -> str:
    """A line without its comment, and without `return` or `x =` where a call follows: the call is what costs."""
    line = without_comment(line.strip()[: 8 * LONGEST_CODE]).removesuffix(";")
    if header := _ONE_LINE_DEF.match(line):
        line = line[header.end() :]
    result = _RESULT.match(line)
    if result and re.search(r"\w\(", line[result.end() :]):
        return line[result.end() :]
    return line.removesuffix(":")


def without_arguments(line: str) -> str:
    """`model.fit(…)`, for a line that is one call with long or unfinished arguments."""
    call = _ONE_CALL.fullmatch(gist(line))
    return f"{call[1]}(…)" if call and (len(call[2]) > 20 or not call[2].endswith(")")) else line


def name_line(text: str, function: str, file: str, line: int) -> str:
    """`X.sort(0)` in `load_batch`. A line whose text is unknown goes by its place."""
    file = base_name(file)
    named = code(gist(text)) if text.strip() else f"line {line} of {code(file)}"
    function = function.rpartition("<locals>.")[2]
    return named if function.startswith("<") else f"{named} in {code(function)}"


def check_choice(noun: str, value: object, choices: Sequence[str]) -> None:
    if value not in choices:
        raise ValueError(f"There is no {noun} called {value!r}. Choose from {', '.join(map(repr, choices))}.")


def ordinal(number: int) -> str:
    suffix = "th" if number % 100 in (11, 12, 13) else {1: "st", 2: "nd", 3: "rd"}.get(number % 10, "th")
    return f"{number:,}{suffix}"


def format_amount(amount: float) -> str:
    """`12,345`, `12.3`, `0.0123`."""
    return f"{amount:,.0f}" if amount >= 99.95 else f"{amount:.3g}"


def list_steps(numbers: list[int]) -> str:
    """`7, 14, 21, 28`, `0–2`, or `5, 10, 15, …, 95`."""
    if not numbers:
        return ""
    starts = [i for i in range(len(numbers)) if i == 0 or numbers[i] != numbers[i - 1] + 1]
    runs = [
        (numbers[start], numbers[stop - 1]) for start, stop in zip(starts, [*starts[1:], len(numbers)], strict=True)
    ]
    return list_runs(runs)


def name_steps(numbers: list[int]) -> str:
    """`step 2`, or `steps 3–7`."""
    return f"step{'s' * (len(numbers) > 1)} {list_steps(numbers)}"


def list_runs(runs: list[tuple[int, int]]) -> str:
    """Each is a first and a last step."""
    parts = [str(first) if first == last else f"{first}–{last}" for first, last in runs]
    return ", ".join(parts if len(parts) <= 5 else [*parts[:3], "…", parts[-1]])


def list_names(names: list[str], most: int = 3) -> str:
    """As in `rank 0, rank 1, rank 2 and 5 more`."""
    shown = names if len(names) <= most + 1 else [*names[:most], f"{len(names) - most:,} more"]
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))


def capitalized(text: str) -> str:
    return text[:1].upper() + text[1:]
