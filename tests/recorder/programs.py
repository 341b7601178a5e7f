"""Random programs with awkward control flow, and the true number of times that each of their statements runs."""

import ast
import random
import textwrap
from collections import Counter

PRELUDE = """\
import contextlib, random
chance = random.Random({seed})
fuel = [{fuel}]
def flip(*_):
    fuel[0] -= 1
    return fuel[0] > 0 and chance.random() < {odds}
def keep(function):
    return function
class Pause:
    def __await__(self):
        yield
    async def __aenter__(self):
        await self
    async def __aexit__(self, *_):
        await self
async def trickle():
    for item in range(chance.randrange(3)):
        await Pause()
        yield item
def drive(result):
    if hasattr(result, "send"):
        with contextlib.suppress(StopIteration):
            while True:
                result.send(None)
"""

SIMPLE = [
    "x = flip()",
    "flip(\n    x,\n    flip(),\n)",
    "x = (flip() and\n     flip() or\n     x)",
    "x = [flip(n) for n in range(2)]",
    "x = [\n    flip(n)\n    for n in range(2)\n    if flip()\n]",
    "x = sum(n for n in range(2))",
    "x = (1\n     if flip()\n     else 2)",
    "x = (lambda: flip())()",
    "x = flip(); x = flip()",
    "pass",
    "if flip(): raise ValueError",
    "for n in range(2): flip()",
    "while flip(): x = 1",
    "assert flip() or \\\n    flip(), 'no'",
    "@keep\ndef inner(\n    a=flip(),\n):\n    '''Text.'''\n    return a\ninner()",
    "class Local:\n    a = flip()",
]
COMPOUND = [
    "if flip():\n{}",
    "if (flip() and\n        flip()):\n{}\nelif flip():\n{}\nelse:\n{}",
    "for n in range(chance.randrange({most})):\n{loop}",
    "for n in (\n    1,\n    2,\n):\n{loop}\nelse:\n{}",
    "while flip():\n{loop}",
    "while (flip() and\n       flip()):\n{loop}\nelse:\n{}",
    "while flip() or flip():\n{loop}",
    "while True:\n    if not flip():\n        break\n{loop}",
    "try:\n{}\nexcept KeyError:\n{}\nexcept (ValueError, AssertionError) as error:\n{}\nelse:\n{}",
    "try:\n{}\nfinally:\n{}",
    "with contextlib.suppress(ValueError):\n{}",
    "with (\n    contextlib.suppress(ValueError),\n    contextlib.nullcontext(),\n):\n{}",
    "match flip():\n    case True:\n{deep}\n    case _ if flip():\n{deep}",
]
ASYNC = ["async with Pause():\n{}", "async for n in trickle():\n{loop}"]


class Writer:
    def __init__(self, seed, most):
        self.chance, self.most, self.kind, self.functions = random.Random(seed), most, "", 0

    def block(self, depth, in_loop):
        statements = [self.statement(depth, in_loop) for _ in range(self.chance.randint(1, 3))]
        if self.chance.random() < 0.2:
            statements.append(
                self.chance.choice(["return x", "raise ValueError", *["break", "continue"] * 2 * in_loop])
            )
        return textwrap.indent("\n".join(statements), "    ")

    def statement(self, depth, in_loop):
        if depth == 0 or self.chance.random() < 0.45:
            special = {"async": ["await Pause()"], "generator": ["yield x", "yield from [1, 2]"]}.get(self.kind, [])
            calls = [f"drive(f{number}())" for number in range(self.functions)]
            return self.chance.choice(SIMPLE + special * 3 + calls)
        text = self.chance.choice(COMPOUND + ASYNC * (self.kind == "async")).replace("{most}", str(self.most))
        parts = text.replace("{loop}", "{}L").replace("{deep}", "{}D").split("{}")
        for part in parts[1:]:
            block = self.block(depth - 1, in_loop or part.startswith("L"))
            parts[0] += (textwrap.indent(block, "    ") if part.startswith("D") else block) + part.lstrip("LD")
        return parts[0]

    def function(self):
        self.kind = self.chance.choice(["plain", "plain", "async", "generator"])
        header = f"{'async ' * (self.kind == 'async')}def f{self.functions}(x=0):\n"
        text = header + self.block(3, False) + "\n"
        self.functions += 1
        return text


def program(seed, *, rounds=6, most=4, odds=0.6):
    writer = Writer(seed, most)
    main = f"""\
def main():
    for function in [f0, f1, f2] * {rounds}:
        try:
            drive(function())
        except (ValueError, AssertionError):
            pass
"""
    return PRELUDE.format(seed=seed, fuel=rounds * 300, odds=odds) + "".join(writer.function() for _ in range(3)) + main


class _Counting(ast.NodeTransformer):
    """Counts the first statement on each line, and a loop's header once a pass."""

    def __init__(self):
        self.lines = set()

    def visit(self, node):
        is_docstring = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
        if not isinstance(node, ast.stmt) or is_docstring or node.lineno in self.lines:
            return self.generic_visit(node)
        self.lines.add(node.lineno)
        count = ast.parse(f"true_hits[{node.lineno}] += 1").body[0]
        self.generic_visit(node)
        if isinstance(node, ast.For | ast.AsyncFor | ast.While):
            node.body.insert(0, count)
            return node
        return [count, node]


def true_hits(source):
    """For each statement's line, in a call of `main`."""
    counting, hits = _Counting(), Counter()
    namespace = {"true_hits": hits}
    exec(compile(ast.fix_missing_locations(counting.visit(ast.parse(source))), "<counted>", "exec"), namespace)
    hits.clear()
    namespace["main"]()
    return {line: hits[line] for line in counting.lines}
