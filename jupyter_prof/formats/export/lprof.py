"""line_profiler's statistics, for `python -m line_profiler` and `load_stats`."""

import ast
import inspect
import os
import pickle
import warnings
from bisect import bisect, bisect_left
from collections import defaultdict
from collections.abc import Iterator
from functools import cache

from line_profiler import LineStats

from jupyter_prof.analysis.totals import Totals
from jupyter_prof.formats.export import NothingToExportError, well_formed

UNIT_S = 1e-9
_DEFINITIONS = ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.Lambda


def encode(totals: Totals) -> Iterator[bytes]:
    recording, lines = totals.recording, totals.lines
    if not len(lines):
        raise NothingToExportError("it has no lines")
    timings: dict[tuple[str, int, str], list[tuple[int, int, int]]] = defaultdict(list)
    block_starts = cache(_block_starts)
    columns = lines.function, lines.line, lines.hits, lines.total_s
    for index, line, hits, total_s in zip(*(column.tolist() for column in columns), strict=True):
        function = recording.functions[index]
        source, first = recording.sources[function.source], int(function.line)
        if function.name == "<module>" and os.path.isfile(source.file):
            starts = block_starts(source.text)
            first = starts[max(bisect(starts, line) - 1, 0)]
        key = well_formed(source.file), first, well_formed(function.name)
        # line_profiler divides by the hits, and a sampled line or the rest of a statement has none.
        timings[key].append((line, max(hits, 1), round(total_s / UNIT_S)))
    yield pickle.dumps(LineStats(dict(timings), UNIT_S), 4)


def _block_starts(text: str) -> list[int]:
    """line_profiler shows one line of top-level code, or in older Pythons all up to the end of the next definition."""
    try:
        with warnings.catch_warnings(action="ignore"):
            nodes = list(ast.walk(ast.parse(text)))
    except (SyntaxError, ValueError, RecursionError):
        return [1]
    definitions = sorted((each.lineno, each.end_lineno or 0) for each in nodes if isinstance(each, _DEFINITIONS))
    if len(inspect.getblock(["x = 1\n", "def f(): pass\n"])) == 1:
        definitions = []
    starts, end = [], 0
    for line, indent in sorted((_first_line(each), each.col_offset) for each in nodes if isinstance(each, ast.stmt)):
        if line > end:
            following = bisect_left(definitions, (line, 0))
            end = definitions[following][1] if following < len(definitions) and not indent else line
            starts.append(line)
    return starts or [1]


def _first_line(statement: ast.stmt) -> int:
    return min(each.lineno for each in [statement, *getattr(statement, "decorator_list", ())])
