"""However a loop is written, each entry of its body is one step. Every Python compiles these in its own way."""

import gc
import itertools
import textwrap
from collections import Counter
from contextlib import nullcontext, suppress
from random import Random

import pytest
from profiling import ENGINES, load

import jupyter_prof as jp

pytestmark = [pytest.mark.usefixtures("native"), pytest.mark.parametrize("engine", ENGINES)]


@pytest.fixture(autouse=True)
def small_heap():
    """The line_profiler engine searches the heap for each of these profiles, and earlier tests have left much there."""
    gc.freeze()
    yield
    gc.unfreeze()


# Each lets four passes through, which take one item from `left` each.
HEADERS = [
    "while left:",
    "while left and left[0]:",
    "while len(left) % 2 or left:",
    "while 0 < len(left) < 9:",
    "while 2 < len(left) < 9 or left:",
    "while left if len(left) % 2 else len(left):",
    "while (0 < len(left) < 9 if len(left) % 2 else left) and echo:",
    "while bool(left if len(left) % 2 else len(left)):",
    "while (left or None) is not None:",
    "while any(x for x in left):",
    "while echo and not all(x == 0 for x in left):",
    "while any(x > 5 for x in left) or left:",
    "while [x for x in left if x]:",
    "while [x async for x in stream(left)]:",
    "while (got := await echo(left)) != []:",
    "while echo and await echo(left):",
    "while (\n  echo\n  and left\n):",
    "while [\n  x\n  for x in left\n]:",
    "for item in range(4):",
    "for item in range(\n  4):",
    "for item in [x for x in left]:",
    "for item in await echo(range(4)):",
    "async for item in stream(range(4)):",
]
# What a body can begin with. Several look like a further part of a `while`'s test.
OPENINGS = [
    "",
    "if len(left) > 9: break",
    "if len(left) % 2:\n  if len(left) > 9:\n    break\n  str(left)",
    "if len(left) % 2:\n  str(left)\nelif len(left) > 9:\n  return",
    "if len(left) % 2:\n  assert left\n  str(left)",
    "if len(left) % 2:\n  left.pop()\n  continue",
    "if any(x > 5 for x in left):\n  break",
    "for x in range(2):\n  if x > 5:\n    return",
    "while len(left) > 9:\n  left.pop()",
    "while seen := not seen:\n  if left:\n    continue\n  str(left)",
    "while True:\n  if seen := not seen:\n    continue\n  if left:\n    break",
    "with suppress():\n  if len(left) > 9:\n    break",
    "match len(left):\n  case 9: break\n  case 1: str(left)",
    "await echo([x for x in left])",
]
ONE_LINE_BODIES = [
    "left.pop()",
    "left.pop(\n)",
    "left.pop() if len(left) % 2 else left.pop(0)",
    "[x for x in left]; left.pop()",
    "await echo(left.pop())",
    "left.pop()" + "; str(left)" * 50,
]
AROUND = ["if left:", "for once in [1]:"]
PROGRAM = """\
from contextlib import suppress
async def echo(value): return value
async def stream(items):
  for item in items: yield item
async def main(profiler):
  left, seen = [1] * 4, False
  with profiler, suppress(IndexError):
    {around}
{loop}
"""
LINE_OF_LOOP = 9


def count_steps(folder, loop, engine, around=AROUND[0]):
    program = load(folder, PROGRAM.format(around=around, loop=textwrap.indent(loop, " " * 6)))
    profiler = jp.Profiler(quiet=True, step=LINE_OF_LOOP, **engine)
    with suppress(StopIteration):
        program["main"](profiler).send(None)
    return len(profiler.profile.steps)


@pytest.mark.parametrize("header", HEADERS)
def test_a_header_and_a_body_are_told_apart(tmp_path, header, engine):
    for opening, around in itertools.product(OPENINGS, AROUND):
        loop = f"{header}\n" + textwrap.indent(f"{opening}\nleft.pop()", "  ")
        assert count_steps(tmp_path, loop, engine, around) == 4, (around, loop)


@pytest.mark.parametrize("header", HEADERS)
def test_so_they_are_on_one_line(tmp_path, header, engine):
    for body in ONE_LINE_BODIES:
        assert count_steps(tmp_path, f"{header} {body}", engine) == 4, body


@pytest.mark.parametrize("header", ["while True:", "for item in range(9):"])
@pytest.mark.parametrize("gap", [" ", "\n  "])
def test_a_pass_that_raises_is_a_step(tmp_path, header, gap, engine):
    assert count_steps(tmp_path, f"{header}{gap}left.pop()", engine) == 5


@pytest.mark.parametrize("header", ["while echo:", "while echo and left:", "for item in range(9):"])
@pytest.mark.parametrize("leaving", ["break", "return left", "str(left)\n    return"])
def test_a_pass_that_leaves_at_its_first_if_is_a_step(tmp_path, header, leaving, engine):
    for rest, around in itertools.product(["", "\n  str(left)"], AROUND):
        loop = f"{header}\n  if left.pop() and not left:\n    {leaving}{rest}"
        assert count_steps(tmp_path, loop, engine, around) == 4, (around, loop)


CLAUSES = [
    "for item in range(3):",
    "for item in (x for x in [x for x in range(2)]):",
    "while more():",
    "while more() and more():",
    "while more() or more():",
    "while any(more() for _ in [1]):",
    "while True:",
    "if more():",
    "with suppress(KeyError):",
    "try:",
]
STATEMENTS = ["pass", "more() or more()", "[x for x in range(2) if more()]", "{True: 1}[more() or more()]"]


def any_block(chance, depth, ways_out):
    lines = []
    for _ in range(chance.randint(1, 2)):
        if not depth or chance.random() < 0.3:
            statement = chance.choice(STATEMENTS + ways_out)
            lines += ["if not more():", f" {statement}"] if statement in ways_out else [statement]
            continue
        clause = chance.choice(CLAUSES)
        is_loop = clause.startswith(("for", "while"))
        body = any_block(chance, depth - 1, ["return", "break", "continue"] if is_loop else ways_out)
        lines += [clause, *(f" {each}" for each in ["if not more():", " break"] * (clause == "while True:") + body)]
        if clause == "try:" or (is_loop and chance.random() < 0.2):
            lines += ["else:" if is_loop else "except KeyError:"]
            lines += [f" {each}" for each in any_block(chance, depth - 1, ways_out)]
    return lines


def run_block(folder, lines, seed, profiler):
    """Returns the passes by the line of their loop, if the lines count them."""
    chance, passes = Random(seed), Counter()
    program = load(folder, "def main(profiler):\n with profiler:\n" + "".join(f"  {line}\n" for line in lines))
    program.update(more=lambda: chance.random() < 0.6, passes=passes, suppress=suppress)
    with suppress(KeyError):
        program["main"](profiler)
    return passes


def with_counters(lines):
    for number, line in enumerate(lines, 3):
        yield line
        if (text := line.lstrip()).startswith(("for", "while")):
            yield f"{line.removesuffix(text)} passes[{number}] += 1"


def test_generated_nests_have_the_passes_that_they_count(tmp_path, engine):
    checked = 0
    for seed in range(120):
        lines = any_block(Random(seed), 3, ["return"])
        for line, passes in run_block(tmp_path, with_counters(lines), seed, nullcontext()).items():
            if passes > 1:
                run_block(tmp_path, lines, seed, profiler := jp.Profiler(quiet=True, step=line, **engine))
                assert len(profiler.profile.steps) == passes, (seed, line, "\n".join(lines))
                checked += 1
    assert checked > 100
