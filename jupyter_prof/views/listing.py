"""The source that a report shows: the cell and each measured function, cut into highlighted tokens."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from typing import Any

from pygments import token
from pygments.lexers.python import PythonLexer

from jupyter_prof.analysis.totals import Totals
from jupyter_prof.analysis.wording import shorten
from jupyter_prof.model.recording import Recording, Source
from jupyter_prof.views.labels import name_text, place_of, printable

LONGEST_LINE = 300
LONGEST_WHOLE_BLOCK = 200
"""Of a longer cell or function, only the measured lines and their neighbours are kept."""
MOST_HIGHLIGHTED_LINES = 3000
"""Highlighting takes longer than all else that is done for a line. Those beyond are plain."""

_STYLES = (
    (token.Comment, "comment"),
    (token.String, "string"),
    (token.Number, "number"),
    (token.Keyword, "keyword"),
    (token.Operator.Word, "keyword"),
    (token.Operator, "operator"),
    (token.Name.Builtin, "builtin"),
    (token.Name.Function, "definition"),
    (token.Name.Class, "definition"),
    (token.Name.Decorator, "definition"),
)
_LEXER = PythonLexer(stripnl=False)


def line_text(source: Source, number: int) -> str:
    return printable(shorten(source.line(number).expandtabs(4), LONGEST_LINE))


def listing(totals: Totals, rows: list[int], functions: dict[int, int]) -> list[dict[str, Any]]:
    """Blocks of lines, the cell first. `rows` and `functions` say what the payload holds, and at which index."""
    recording, lines = totals.recording, totals.lines
    measured: dict[int, dict[int, int]] = defaultdict(dict)
    owners: dict[int, dict[int, int]] = defaultdict(dict)
    for index, row in enumerate(rows):
        source, number, function = int(lines.source[row]), int(lines.line[row]), int(lines.function[row])
        measured[source][number] = index
        owners[source][function] = max(number, owners[source].get(function, 0))
    for function in functions:
        compiled = recording.functions[function]
        if compiled.compiled_by and recording.sources[compiled.source].line(compiled.line):
            owners[compiled.source].setdefault(function, compiled.line)
    cells = _cells(recording, owners)
    blocks, room = [], MOST_HIGHLIGHTED_LINES
    for source in [*cells, *sorted(set(owners) - set(cells))]:
        text = recording.sources[source]
        if source in cells:
            extents = [(-1, 1, max([len(text.lines), *measured[source]]))]
        else:
            extents = _extents(text, [(each, recording.functions[each].line, n) for each, n in owners[source].items()])
        compiled_here = [each for each in (recording.functions[index] for index in owners[source]) if each.compiled_by]
        for function, first, last in extents:
            numbers = _worth_keeping(first, last, measured[source])
            texts = [line_text(text, number) for number in numbers]
            tokens = [*_highlight(texts[:room]), *(["", each] if each else [] for each in texts[room:])]
            room = max(room - len(texts), 0)
            blocks.append(
                {
                    "function": functions.get(function, -1),
                    "compiled": [
                        [each.line, _end_of_body(text, each.line, each.line), name_text(each.compiled_by)]
                        for each in compiled_here
                        if first <= each.line <= last
                    ],
                    "file": printable(text.file),
                    "place": printable(place_of(text.file, first)).rpartition(":")[0],
                    "lines": [[n, measured[source].get(n, -1), each] for n, each in zip(numbers, tokens, strict=True)],
                }
            )
    return blocks


def _cells(recording: Recording, owners: dict[int, dict[int, int]]) -> list[int]:
    """The sources that are shown whole: the profiled one, and the other cells that ran, in the order of their runs."""
    files = {
        source: recording.sources[source].file
        for source, functions in owners.items()
        if source == recording.cell
        or (
            recording.sources[source].file.startswith("Cell In[")
            and any(recording.functions[each].name == "<module>" for each in functions)
        )
    }
    return sorted(files, key=lambda source: (len(files[source]), files[source]))


def _extents(source: Source, functions: list[tuple[int, int, int]]) -> list[tuple[int, int, int]]:
    """From each function's first and last measured line, its extent. Nested functions join the outer one."""
    extents: list[tuple[int, int, int]] = []
    for function, first, last in sorted(functions, key=lambda each: (each[1], -each[2])):
        first, last = min(first, last), _end_of_body(source, first, last)
        if extents and first <= extents[-1][2]:
            function, first, outer_last = extents.pop()
            last = max(last, outer_last)
        extents.append((function, first, last))
    return extents


def _end_of_body(source: Source, first: int, last: int) -> int:
    header = _indent(source.line(first))
    is_decorator = source.line(last).lstrip().startswith("@") and last == first
    for number in range(last + 1, len(source.lines) + 1):
        if text := source.line(number).strip():
            if _indent(source.line(number)) <= header and not text.startswith(")"):
                if not is_decorator:
                    break
                is_decorator = text.startswith("@")
            last = number
    return last


def _indent(text: str) -> int:
    return len(text) - len(text.lstrip())


def _worth_keeping(first: int, last: int, measured: dict[int, int]) -> list[int]:
    numbers = range(first, last + 1)
    if len(numbers) <= LONGEST_WHOLE_BLOCK:
        return list(numbers)
    return [n for n in numbers if n == first or n in measured or n - 1 in measured or n + 1 in measured]


@cache
def _style(kind: Any) -> str:
    return next((name for parent, name in _STYLES if token.is_token_subtype(kind, parent)), "")


def _highlight(lines: list[str]) -> Iterator[list[str]]:
    """For each line, style and text in turn: `["keyword", "for", "", " step "]`."""
    if not lines:
        return
    tokens: list[str] = []
    for _, kind, text in _LEXER.get_tokens_unprocessed("\n".join(lines) + "\n"):
        style = _style(kind)
        for index, part in enumerate(text.split("\n")):
            if index:
                yield tokens
                tokens = []
            if tokens and tokens[-2] == style:
                tokens[-1] += part
            elif part:
                tokens += [style, part]
