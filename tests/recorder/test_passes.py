"""However a loop is written, each entry of its body is one step. Every Python compiles these in its own way."""

import itertools
import textwrap
from contextlib import suppress

import pytest
from profiling import ENGINES, load

pytestmark = [pytest.mark.usefixtures("native"), pytest.mark.parametrize("engine", ENGINES)]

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
PROGRAM = """\
from contextlib import suppress
import jupyter_prof as jp
async def echo(value): return value
async def stream(items):
  for item in items: yield item
async def main(profiler):
  left = [1] * 4
  with profiler, suppress(IndexError):
    {around}
{loop}
"""
LINE_OF_LOOP = 10


def count_steps(folder, loop, engine, around="if left:"):
    program = load(folder, PROGRAM.format(around=around, loop=textwrap.indent(loop, " " * 6)))
    profiler = program["jp"].Profiler(quiet=True, step=LINE_OF_LOOP, **engine)
    with suppress(StopIteration):
        program["main"](profiler).send(None)
    return len(profiler.profile.steps)


@pytest.mark.parametrize("header", HEADERS)
def test_a_header_and_a_body_are_told_apart(tmp_path, header, engine):
    for opening, around in itertools.product(OPENINGS, ["if left:", "for once in [1]:"]):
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
