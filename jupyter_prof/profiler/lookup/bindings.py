"""The names that a cell mentions and binds."""

import ast
import re

from jupyter_prof.contract.sources import SourceText

NAME_FIELDS = {ast.FunctionDef: "name", ast.AsyncFunctionDef: "name", ast.ClassDef: "name", ast.ExceptHandler: "name"}
NAME_FIELDS |= {ast.MatchAs: "name", ast.MatchStar: "name", ast.MatchMapping: "rest"}
MAGIC_CALLS = {"run_cell_magic", "run_line_magic"}


class Bindings:
    def __init__(self, source: SourceText) -> None:
        self.mentions: set[str] = set()
        self.imports: dict[str, str] = {}
        """For each name that an import binds, the dotted name that it stands for."""
        self._names: set[str] = set()
        self._attributes: set[str] = set()
        self._binds_anything = False
        for node in ast.walk(source.tree) if source.tree else ():
            self._add(node)

    def _add(self, node: ast.AST) -> None:
        if isinstance(node, ast.Name):
            self.mentions.add(node.id)
            if isinstance(node.ctx, ast.Store):
                self._names.add(node.id)
        elif isinstance(node, ast.Attribute):
            self.mentions.add(node.attr)
            if isinstance(node.ctx, ast.Store):
                self._attributes.add(node.attr)
        elif isinstance(node, ast.Import):
            for alias in node.names:
                root = alias.name.partition(".")[0]
                self.imports[alias.asname or root] = alias.name if alias.asname else root
        elif isinstance(node, ast.ImportFrom):
            self._binds_anything |= node.names[0].name == "*"
            self.imports |= {alias.asname or alias.name: f"{node.module}.{alias.name}" for alias in node.names}
        elif isinstance(node, ast.Call) and getattr(node.func, "attr", "") in MAGIC_CALLS:
            self._add_magic([each.value for each in node.args if isinstance(each, ast.Constant)])
        elif type(node) in NAME_FIELDS:
            self._names.add(getattr(node, NAME_FIELDS[type(node)]))

    def _add_magic(self, arguments: list[object]) -> None:
        """What a magic does with its text is unknown, so any word in it counts."""
        words = {word for text in arguments[1:] for word in re.findall(r"[^\W\d]\w*", str(text))}
        self.mentions |= words
        self._names |= words
        self._binds_anything |= arguments[:1] in (["run"], ["pylab"], ["store"])

    def may_bind(self, dotted: str) -> bool:
        first, *rest = dotted.split(".")
        return self._binds_anything or first in self._names or first in self.imports or bool(self._attributes & {*rest})

    def imported_as(self, dotted: str) -> str:
        """`np.sort` for `import numpy as np` is `numpy.sort`."""
        first, dot, rest = dotted.partition(".")
        return self.imports.get(first, first) + dot + rest
