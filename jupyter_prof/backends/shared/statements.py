"""What a source's syntax says about its lines: which statement each belongs to, and where its loops are."""

import ast
import itertools
from collections.abc import Iterator
from dataclasses import dataclass

from jupyter_prof.contract.sources import SourceText

LOOPS = (ast.For, ast.AsyncFor, ast.While)
COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
INNER = (ast.stmt, ast.ExceptHandler, ast.match_case)
LONGEST_DESCRIPTION = 70

LoopStatement = ast.For | ast.AsyncFor | ast.While


@dataclass(frozen=True)
class Header:
    """A loop as it is written."""

    first_line: int
    last_line: int
    description: str
    target: str = ""
    iterable: str = ""
    calls_its_item: bool = False


def _inner_statements(node: ast.AST) -> list[ast.AST]:
    if not (hasattr(node, "body") or isinstance(node, ast.Match)):
        return []
    return [child for child in ast.iter_child_nodes(node) if isinstance(child, INNER)]


def _own_line(node: ast.AST) -> int:
    return node.pattern.lineno if isinstance(node, ast.match_case) else int(getattr(node, "lineno", 1))


def _first_line(node: ast.AST) -> int:
    return min([_own_line(node), *(decorator.lineno for decorator in getattr(node, "decorator_list", ()))])


def _last_header_line(node: ast.AST) -> int:
    """For a simple statement, its last line."""
    inner = _inner_statements(node)
    if not inner:
        return getattr(node, "end_lineno", None) or _own_line(node)
    parts = [part for child in ast.iter_child_nodes(node) if not isinstance(child, INNER) for part in ast.walk(child)]
    return max(_own_line(node), *(getattr(part, "end_lineno", None) or 0 for part in parts), 0)


def _walk_statements(tree: ast.AST) -> Iterator[ast.AST]:
    waiting = _inner_statements(tree)[::-1]
    while waiting:
        yield (node := waiting.pop())
        waiting += _inner_statements(node)[::-1]


class Statements:
    """A statement is known by its own first line. Of several on one line, the first stands for all."""

    def __init__(self, source: SourceText) -> None:
        self.tree = source.tree
        self.of_line: dict[int, int] = {}
        self.loops: dict[int, LoopStatement] = {}
        self.definitions: set[tuple[str, int]] = set()
        """Names with their `co_firstlineno`, to tell whether the text is still that of the running code."""
        self.one_liners: set[int] = set()
        """Compound statements whose body begins on their header's last line."""
        self.second_columns: dict[int, int] = {}
        """Where a second top-level statement begins on a line."""
        for node in _walk_statements(self.tree) if self.tree else ():
            self._add(node)
        body = self.tree.body if self.tree else []
        for before, after in itertools.pairwise(body):
            if before.end_lineno == after.lineno:
                self.second_columns.setdefault(after.lineno, after.col_offset)

    def _add(self, node: ast.AST) -> None:
        line, last = _own_line(node), _last_header_line(node)
        statement = self.of_line.get(line, line)
        for each in range(_first_line(node), last + 1):
            self.of_line.setdefault(each, statement)
        if (inner := _inner_statements(node)) and _first_line(inner[0]) <= last:
            self.one_liners.add(statement)
        if isinstance(node, LOOPS):
            self.loops[statement] = node
        elif isinstance(node, DEFINITIONS):
            self.definitions.add((node.name, _first_line(node)))

    def first_in_body(self, loop: LoopStatement) -> ast.stmt:
        return next((each for each in loop.body if not isinstance(each, ast.Global | ast.Nonlocal)), loop.body[0])

    def headers(self) -> list[Header]:
        """Loop statements first, then comprehensions; of each, outer ones first."""
        nodes = ast.walk(self.tree) if self.tree else ()
        comprehensions = [_comprehension_header(node) for node in nodes if isinstance(node, COMPREHENSIONS)]
        return [*map(_statement_header, self.loops.values()), *comprehensions]

    def header_at(self, line: int, is_comprehension: bool) -> Header | None:
        if not is_comprehension:
            loop = self.loops.get(self.of_line.get(line, line))
            return _statement_header(loop) if loop else None
        comprehensions = self.headers()[len(self.loops) :]
        return next((each for each in comprehensions if each.first_line <= line <= each.last_line), None)


def _shortened(text: str) -> str:
    return text if len(text) <= LONGEST_DESCRIPTION else text[: LONGEST_DESCRIPTION - 1] + "…"


def _calls_item(target: ast.expr, body: ast.AST) -> bool:
    """As in `x = layer(x)`: each item is applied to what the one before it gave."""
    items = {node.id for node in ast.walk(target) if isinstance(node, ast.Name)}
    for node in ast.walk(body):
        if isinstance(node, ast.Assign):
            results = {name.id for each in node.targets for name in ast.walk(each) if isinstance(name, ast.Name)}
            for call in ast.walk(node.value):
                if isinstance(call, ast.Call) and ast.unparse(call.func).removesuffix(".forward") in items:
                    return any(isinstance(each, ast.Name) and each.id in results for each in call.args)
    return False


def _statement_header(loop: LoopStatement) -> Header:
    lines = loop.lineno, _last_header_line(loop)
    if isinstance(loop, ast.While):
        return Header(*lines, _shortened(f"while {ast.unparse(loop.test)}"), target=ast.unparse(loop.test))
    target, iterable = _unparse_target(loop.target), ast.unparse(loop.iter)
    description = f"{'async ' * isinstance(loop, ast.AsyncFor)}for {target} in {iterable}"
    return Header(*lines, _shortened(description), target, iterable, _calls_item(loop.target, loop))


def _comprehension_header(node: ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp) -> Header:
    target, iterable = _unparse_target(node.generators[0].target), ast.unparse(node.generators[0].iter)
    return Header(
        node.lineno, node.end_lineno or node.lineno, _shortened(f"for {target} in {iterable}"), target, iterable
    )


def _unparse_target(target: ast.expr) -> str:
    text = ast.unparse(target)
    return text[1:-1] if isinstance(target, ast.Tuple) else text
