"""Finds the passes of a loop whose body begins on its header's line, where line numbers cannot tell them apart."""

import dis
from dataclasses import dataclass
from types import CodeType

from jupyter_prof.backends.shared.statements import LoopStatement

Position = tuple[int, int]
"""A line and a column."""


@dataclass(frozen=True)
class OneLiner:
    """Offsets into the bytecode."""

    body: range
    heads: set[int]
    """Where it jumps back to. The jumps of comprehensions and `await`s are left out."""
    jumps_within_line: dict[int, int]
    """Each with its head."""


def _position(instruction: dis.Instruction) -> Position:
    positions = instruction.positions
    return (positions.lineno or 0, positions.col_offset or 0) if positions else (0, 0)


def locate(loop: LoopStatement, code: CodeType) -> OneLiner:
    first, last = loop.body[0], loop.body[-1]
    start, end = (first.lineno, first.col_offset), (last.end_lineno or 0, last.end_col_offset or 0)
    instructions = list(dis.get_instructions(code))
    lines = {each.offset: _position(each)[0] for each in instructions}
    body = [each.offset for each in instructions if start <= _position(each) < end]
    jumps = {
        each.offset: each.argval
        for each in instructions
        if "BACKWARD" in each.opname and loop.lineno <= lines[each.argval] <= end[0]
        # A `pass` may have left no instruction.
        if not body or each.argval <= body[0] <= each.offset
    }
    return OneLiner(
        range(body[0], body[-1] + 1) if body else range(0),
        set(jumps.values()),
        {jump: head for jump, head in jumps.items() if lines[jump] == lines[head]},
    )
