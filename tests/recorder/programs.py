"""Random programs with awkward control flow, and the true counts of their statements and calls.

A program takes the same path each time: every thread has its own dice, and no task waits for the clock.
"""

import ast
import random
import textwrap
from collections import Counter
from dataclasses import dataclass

PRELUDE = """\
import asyncio, contextlib, random, threading
own = threading.local()
def begin(seed, fuel):
    own.chance, own.fuel, own.depth = random.Random(seed), fuel, 0
def flip(*_):
    own.fuel -= 1
    return own.fuel > 0 and own.chance.random() < {odds}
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
    for item in range(own.chance.randrange(3)):
        await Pause()
        yield item
def drive(result):
    if hasattr(result, "send"):
        with contextlib.suppress(StopIteration):
            while True:
                result.send(None)
def recur(function):
    if own.depth < 3 and flip():
        own.depth += 1
        try:
            drive(function())
        finally:
            own.depth -= 1
def descend(depth):
    return descend(depth - 1) if depth else flip()
def items():
    try:
        yield 1
        yield 2
    finally:
        flip()
def interrupt(result, error):
    if hasattr(result, "send"):
        try:
            while flip():
                result.send(None)
            result.throw(error) if error else result.close()
        except (StopIteration, RuntimeError, KeyError):
            pass
        while getattr(result, "gi_frame", None) or getattr(result, "cr_frame", None):
            with contextlib.suppress(RuntimeError, ValueError, AssertionError):
                result.close()
async def together(*coroutines):
    await asyncio.gather(*coroutines, return_exceptions=True)
async def cancel(coroutine):
    task = asyncio.create_task(coroutine)
    while flip():
        await asyncio.sleep(0)
    task.cancel()
    await together(task)
async def hurry(coroutine):
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(0):
            await coroutine
def launch(function):
    with asyncio.Runner() as runner:
        runner.get_loop().set_exception_handler(lambda *_: None)
        runner.run(together(function(), cancel(function()), hurry(function())))
def work(function, seed):
    begin(seed, {fuel} // 4)
    for _ in range({rounds} // 4 + 1):
        with contextlib.suppress(ValueError, AssertionError):
            function()
def in_threads(function):
    threads = [threading.Thread(target=work, args=(function, own.chance.random())) for _ in range(2)]
    for thread in threads:
        thread.start()
    with contextlib.suppress(ValueError, AssertionError):
        function()
    for thread in threads:
        thread.join()
"""

FEATURES = ("recursion", "closing", "tasks", "threads")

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
    "for n in range(own.chance.randrange({most})):\n{loop}",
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
SUSPENDING = {
    "async": ["await Pause()"],
    "generator": ["yield x", "yield from [1, 2]"],
    "task": ["await asyncio.sleep(0)", "await Pause()"],
}


class Writer:
    def __init__(self, seed, most, features):
        self.chance, self.most, self.features = random.Random(seed), most, features
        self.kind, self.kinds = "", []

    def block(self, depth, in_loop):
        statements = [self.statement(depth, in_loop) for _ in range(self.chance.randint(1, 3))]
        if self.chance.random() < 0.2:
            statements.append(
                self.chance.choice(["return x", "raise ValueError", *["break", "continue"] * 2 * in_loop])
            )
        return textwrap.indent("\n".join(statements), "    ")

    def statement(self, depth, in_loop):
        if depth == 0 or self.chance.random() < 0.45:
            return self.chance.choice(SIMPLE + SUSPENDING.get(self.kind, []) * 3 + self.calls())
        text = self.chance.choice(COMPOUND + ASYNC * (self.kind in ("async", "task"))).replace("{most}", str(self.most))
        parts = text.replace("{loop}", "{}L").replace("{deep}", "{}D").split("{}")
        for part in parts[1:]:
            block = self.block(depth - 1, in_loop or part.startswith("L"))
            parts[0] += (textwrap.indent(block, "    ") if part.startswith("D") else block) + part.lstrip("LD")
        return parts[0]

    def calls(self):
        """Only an event loop can run a function of the kind `task`."""
        driven = [f"f{number}" for number, kind in enumerate(self.kinds) if kind != "task"]
        calls = [f"drive({name}())" for name in driven]
        if "recursion" in self.features:
            calls += [f"descend({self.chance.choice([2, 30, 250])})"]
            calls += [f"recur(f{number})" for number in (0, len(self.kinds)) if self.kind != "task"]
        if "closing" in self.features:
            calls += [f"interrupt({name}(), {error})" for name in driven for error in ("None", "KeyError")]
            calls += ["for n in items(): break", "x = next(items())"]
            calls += ["yield from items()"] * (self.kind == "generator")
        if self.kind == "task":
            for name in (f"f{number}" for number, kind in enumerate(self.kinds) if kind in ("async", "task")):
                calls += [f"await {name}()", f"await together({name}(), {name}())"]
                calls += [f"await cancel({name}())", f"await hurry({name}())"]
        return calls

    def function(self, kind=None):
        self.kind = kind or self.chance.choice(["plain", "plain", "async", "generator"])
        header = f"{'async ' * (self.kind in ('async', 'task'))}def f{len(self.kinds)}(x=0):\n"
        text = header + self.block(3, False) + "\n"
        self.kinds.append(self.kind)
        return text


def program(seed, features=(), *, rounds=6, most=4, odds=0.6):
    """Its `main` returns the state of its dice, which tells the path that it took."""
    writer = Writer(seed, most, features)
    functions, jobs = [writer.function() for _ in range(3)], ["f0", "f1", "f2"]
    if "closing" in features:
        jobs += ["lambda: interrupt(f2(), None)", "lambda: interrupt(f2(), ValueError)"]
    if "tasks" in features:
        functions += [writer.function("task"), writer.function("task")]
        jobs += ["lambda: launch(f4)"]
    main = f"""\
def run(jobs):
    for job in jobs:
        try:
            drive(job())
        except (ValueError, AssertionError):
            pass
def main():
    begin({seed}, {rounds * 300})
    jobs = [{", ".join(jobs)}]
    {"in_threads(lambda: run(jobs))" if "threads" in features else "pass"}
    run(jobs * {rounds})
    return own.fuel, own.chance.random()
"""
    return PRELUDE.format(fuel=rounds * 300, rounds=rounds, odds=odds) + "".join(functions) + main


class _Counting(ast.NodeTransformer):
    """Counts the first statement on each line, a loop's header once a pass, and a function when its body begins."""

    def __init__(self):
        self.lines, self.functions = set(), set()

    def visit(self, node):
        is_docstring = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
        if not isinstance(node, ast.stmt) or is_docstring or node.lineno in self.lines:
            return self.generic_visit(node)
        self.lines.add(node.lineno)
        count = ast.parse(f"true_hits.append({node.lineno})").body[0]
        self.generic_visit(node)
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            line = min(each.lineno for each in [node, *node.decorator_list])
            self.functions.add(line)
            node.body.insert(0, ast.parse(f"true_calls.append({line})").body[0])
        if isinstance(node, ast.For | ast.AsyncFor | ast.While):
            node.body.insert(0, count)
            return node
        return [count, node]


@dataclass
class Truth:
    """Of a call of `main`."""

    result: tuple
    hits: dict
    """By each statement's line."""
    calls: dict
    """By each function's first line."""


def truth_of(source):
    # Threads cannot share a counter, but they can share a list.
    counting, hits, calls = _Counting(), [], []
    namespace = {"true_hits": hits, "true_calls": calls}
    exec(compile(ast.fix_missing_locations(counting.visit(ast.parse(source))), "<counted>", "exec"), namespace)
    hits.clear()
    result = namespace["main"]()
    hits, calls = Counter(hits), Counter(calls)
    return Truth(
        result, {line: hits[line] for line in counting.lines}, {line: calls[line] for line in counting.functions}
    )
