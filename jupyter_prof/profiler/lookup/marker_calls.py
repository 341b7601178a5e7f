"""Tells from its text whether code marks its own steps. A schedule then waits for the marks, and follows no loop."""

import ast

from jupyter_prof.contract.context import Target
from jupyter_prof.profiler.lookup.bindings import Bindings
from jupyter_prof.profiler.lookup.objects import MISSING, look_up, package_of

PACKAGE = "jupyter_prof"


def calls_markers(target: Target) -> bool:
    if not target.source.tree:
        return False
    bindings, profilers = Bindings(target.source), _profiler_names(target.source.tree)

    def is_ours(name: str) -> bool:
        value = look_up(name, target.namespace)[0]
        return (bindings.imported_as(name).partition(".")[0] if value is MISSING else package_of(value)) == PACKAGE

    for node in (each for part in _profiled_parts(target, target.source.tree) for each in ast.walk(part)):
        if not isinstance(node, ast.Call):
            continue
        owner, _, name = ast.unparse(node.func).rpartition(".")
        if name in ("step", "steps") and (owner in profilers or is_ours((owner or name).partition(".")[0])):
            return True
        # Whoever is handed the profiler is taken to call it.
        if any(ast.unparse(each) in profilers for each in [*node.args, *(keyword.value for keyword in node.keywords)]):
            return True
    return False


def _profiler_names(tree: ast.AST) -> set[str]:
    names = set()
    for node in ast.walk(tree):
        if isinstance(node, ast.withitem) and node.optional_vars:
            value, targets = node.context_expr, [node.optional_vars]
        elif isinstance(node, ast.Assign):
            value, targets = node.value, node.targets
        else:
            continue
        if ast.unparse(value) in names or ast.unparse(value).partition("(")[0].rpartition(".")[2] == "Profiler":
            names |= set(map(ast.unparse, targets))
    return names


def _profiled_parts(target: Target, tree: ast.AST) -> list[ast.AST]:
    """The innermost block or function that the run begins in, with the functions of the same file that it names."""
    line = target.block.f_lineno if target.block else target.function.co_firstlineno if target.function else 0
    functions = [each for each in ast.walk(tree) if isinstance(each, ast.FunctionDef | ast.AsyncFunctionDef)]
    holders: list[ast.AST] = [
        each
        for each in functions
        if min(part.lineno for part in (each, *each.decorator_list)) <= line <= (each.end_lineno or 0)
    ]
    holders += [
        each for each in ast.walk(tree) if isinstance(each, ast.With) and each.lineno <= line <= each.body[0].lineno
    ]
    if not holders or target.outlasts_block:
        return [tree]
    named = {getattr(each, "id", None) or getattr(each, "attr", None) for each in ast.walk(holders[-1])}
    return [holders[-1], *(each for each in functions if each.name in named)]
