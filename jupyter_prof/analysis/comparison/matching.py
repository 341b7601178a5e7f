"""Pairs the lines and functions of two runs by what they say, since an edit moves their numbers."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from difflib import SequenceMatcher

from jupyter_prof.analysis.totals import Totals
from jupyter_prof.analysis.wording import without_comment
from jupyter_prof.model.names import base_name

ABSENT = -1
LEAST_LIKENESS = 0.6
LONGEST_EDIT, MOST_TOKENS = 30, 200
"""Likeness is quadratic in both. Past this many lines in a row, a change is a rewrite."""

_CELL = re.compile(r"^Cell |^<ipython-input-|ipykernel_\d+[/\\]\d+\.py$")

Pair = tuple[int, int]
"""A row in the run before and one in the run after. Either can be `ABSENT`."""


@dataclass(frozen=True)
class _Entry:
    row: int
    scope: tuple[str, str]
    """The name of the file, and of the function."""
    tokens: tuple[str, ...]
    line: int = 0


def match_lines(before: Totals, after: Totals) -> list[Pair]:
    """First the lines that kept their order in their function, then those that moved, then those that were edited."""
    old, new = _lines(before), _lines(after)
    pairs: dict[int, int] = {}
    rewrites = []
    new_scopes = _grouped(new, lambda entry: entry.scope)
    for scope, olds in _grouped(old, lambda entry: entry.scope).items():
        news = new_scopes.get(scope, [])
        matcher = SequenceMatcher(None, [each.tokens for each in olds], [each.tokens for each in news], autojunk=False)
        for change, old_start, old_stop, new_start, new_stop in matcher.get_opcodes():
            blocks = olds[old_start:old_stop], news[new_start:new_stop]
            if change == "equal":
                pairs.update((a.row, b.row) for a, b in zip(*blocks, strict=True))
            elif max(map(len, blocks)) <= LONGEST_EDIT:
                rewrites.append(blocks)
    _pair_equal(old, new, pairs, lambda entry: (entry.scope, entry.tokens))
    _pair_equal(old, new, pairs, lambda entry: entry.tokens)
    taken = set(pairs.values())
    for _, old_row, new_row in sorted((edit for blocks in rewrites for edit in _edits(*blocks)), reverse=True):
        if old_row not in pairs and new_row not in taken:
            pairs[old_row] = new_row
            taken.add(new_row)
    return _complete(pairs, len(old), len(new))


def match_functions(before: Totals, after: Totals) -> list[Pair]:
    """By name: within a file first, then wherever the function has moved."""
    old, new = _functions(before), _functions(after)
    pairs: dict[int, int] = {}
    if before.recording.engine != after.recording.engine:
        # cProfile knows a method without its class.
        _pair_equal(old, new, pairs, lambda entry: (_bare(entry), entry.line))
        _pair_equal(old, new, pairs, lambda entry: entry.scope)
        _pair_equal(old, new, pairs, _bare)
    _pair_equal(old, new, pairs, lambda entry: entry.scope)
    _pair_equal(old, new, pairs, lambda entry: entry.tokens)
    return _complete(pairs, len(old), len(new))


def tokens(line: str) -> tuple[str, ...]:
    """What a line says, whatever its spacing and its comment."""
    return tuple(re.findall(r"\w+|\S", without_comment(line)))


def _bare(entry: _Entry) -> tuple[str, str]:
    file, function = entry.scope
    return file, function.rpartition(".")[2]


def file_name(file: str) -> str:
    """All cells are one file, since a cell gets a new number each time it runs."""
    return "" if _CELL.search(file) else base_name(file)


def _lines(totals: Totals) -> list[_Entry]:
    recording, lines, entries = totals.recording, totals.lines, []
    for row, (index, line, function) in enumerate(zip(lines.source, lines.line.tolist(), lines.function, strict=True)):
        source = recording.sources[index]
        scope = file_name(source.file), recording.functions[function].name
        # Where the source could not be read, the line's place is all there is to go by.
        entries.append(_Entry(row, scope, tokens(source.line(line)) or (f"{scope} {line}",)))
    return entries


def _functions(totals: Totals) -> list[_Entry]:
    recording = totals.recording
    functions = [(row, recording.functions[index]) for row, index in enumerate(totals.functions.function)]
    return [
        _Entry(
            row, (file_name(recording.sources[function.source].file), function.name), (function.name,), function.line
        )
        for row, function in sorted(functions, key=lambda each: each[1].line)
    ]


def _grouped(entries: list[_Entry], key: Callable[[_Entry], Hashable]) -> dict[Hashable, list[_Entry]]:
    groups = defaultdict(list)
    for entry in entries:
        groups[key(entry)].append(entry)
    return groups


def _pair_equal(old: list[_Entry], new: list[_Entry], pairs: dict[int, int], key: Callable[[_Entry], Hashable]) -> None:
    taken = set(pairs.values())
    free = _grouped([entry for entry in new if entry.row not in taken], key)
    for value, olds in _grouped([entry for entry in old if entry.row not in pairs], key).items():
        pairs.update((a.row, b.row) for a, b in zip(olds, free.get(value, []), strict=False))


def _edits(olds: list[_Entry], news: list[_Entry]) -> Iterator[tuple[float, int, int]]:
    # One line in the place of another is an edit of it, if the two have anything in common.
    least = LEAST_LIKENESS / 2 if len(olds) == len(news) == 1 else LEAST_LIKENESS
    for old in olds:
        for new in news:
            if (likeness := SequenceMatcher(None, _words(old), _words(new)).ratio()) >= least:
                yield likeness, old.row, new.row


def _words(entry: _Entry) -> list[str]:
    return [token for token in entry.tokens[:MOST_TOKENS] if token not in "()[].,=:"]


def _complete(pairs: dict[int, int], old_count: int, new_count: int) -> list[Pair]:
    old_of = {new: old for old, new in pairs.items()}
    removed = [(row, ABSENT) for row in range(old_count) if row not in pairs]
    return [(old_of.get(row, ABSENT), row) for row in range(new_count)] + removed
