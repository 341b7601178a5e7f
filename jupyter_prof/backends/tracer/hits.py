"""Which of a code object's counters add up to the hits of which line.

The interpreter comes back to a line many times in one statement: after each argument on a line of its own, at each
item of a comprehension, at the end of a `with` block. Only the first arrival is a hit.
"""

import ast
import inspect
import sys
from itertools import islice, pairwise
from opcode import opname

import jupyter_prof._native as _native
from jupyter_prof.backends.shared.statements import Statements
from jupyter_prof.backends.tracer.raw import NONE, Code, Loop
from jupyter_prof.model.names import is_top_level

Flow = list[tuple[int, int, tuple[int, int, int]]]
HitCounters = dict[int, list[int] | None]


def has_statements(name: str) -> bool:
    """Lambdas, comprehensions and the scopes of type parameters and annotations have only expressions."""
    return is_top_level(name) or not (name.startswith("<") or name == "__annotate__")


def hit_counters(code: Code, loops: list[Loop], statements: Statements) -> HitCounters:
    """For each statement's compiled line, the places of its counters in a context. `None` where none counts it."""
    if not has_statements(code.object.co_name):
        return {}
    flow, slots = _native.flow(code.object), {probe.offset: slot for slot, probe in enumerate(code.probes)}
    entries: dict[int, list[int]] = {}
    for offset, statement in _first_arrivals(flow, statements.of_line, _bookkeeping(code, flow)):
        if offset in slots and _is_own_statement(code, offset, statement, statements):
            entries.setdefault(statement, []).append(slots[offset])

    # A loop in a `finally` block is compiled more than once.
    copies: dict[int, list[int]] = {}
    for loop in loops[code.first_loop : code.first_loop + code.loop_count]:
        if not loop.is_comprehension and any(probe.pass_of == loop.id for probe in code.probes):
            copies.setdefault(statements.of_line.get(loop.line, loop.line), []).append(loop.id)

    counters: HitCounters = dict(entries)
    for statement in entries.keys() & statements.loops.keys():
        header, own = statements.loops[statement], copies.get(statement, [])
        passes = [len(code.probes) + loop - code.first_loop for loop in own]
        body = statements.first_in_body(header)
        body_entries = entries.get(statements.of_line[body.lineno], [])
        # Passes are still counted once lines are left to the sampler, but only a `for` shows them surely.
        if statement in statements.one_liners or (
            len(own) == len(entries[statement]) and not isinstance(header, ast.While)
        ):
            counters[statement] = passes or None
        elif not any(_is_repeated_by(body, code.probes[slot].offset, flow) for slot in body_entries):
            counters[statement] = body_entries
        else:
            # Up to 3.13 the two loops come back to one instruction, and cannot be told apart.
            are_apart = sys.version_info >= (3, 14) and body.lineno in copies
            is_confirmed = are_apart and sorted(code.probes[slot].pass_of for slot in body_entries) == own
            counters[statement] = passes if is_confirmed else None
    return counters


def _is_repeated_by(statement: ast.stmt, offset: int, flow: Flow) -> bool:
    """Whether a `while` jumps back to its own first instruction, whose count is then more than its entries."""
    lines = range(statement.lineno, (statement.end_lineno or 0) + 1)
    return isinstance(statement, ast.While) and any(
        jump != NONE and flow[jump][0] == offset <= at and (line in lines or line == NONE)
        for at, line, (_, jump, _) in flow
    )


def _is_own_statement(code: Code, offset: int, statement: int, statements: Statements) -> bool:
    if not is_top_level(code.object.co_name):
        # A class body, and a function without statements, run instructions on the line of their definition.
        first_line = code.object.co_firstlineno
        is_function = bool(code.object.co_flags & inspect.CO_OPTIMIZED)
        is_header = statement == statements.of_line.get(first_line, first_line)
        return not is_header or (is_function and statement in statements.one_liners)
    if not statements.second_columns:
        return True
    # IPython compiles each statement by itself, so `a = 1; b = 2` arrives at its line twice.
    line, _, column, _ = next(islice(code.object.co_positions(), offset, None))
    return line not in statements.second_columns or column is None or column < statements.second_columns[line]


def _bookkeeping(code: Code, flow: Flow) -> set[int]:
    """Instructions that begin no statement. Python 3.11 gives them the line of whatever was compiled before them."""
    found = {handler for _, _, (_, _, handler) in flow}
    for index, ((_, line_before, (falls_to, _, _)), (offset, line, _)) in enumerate(pairwise(flow), 1):
        if falls_to == NONE and line == line_before and opname[code.object.co_code[2 * offset]] in ("NOP", "RERAISE"):
            found.add(index)
    return found


def _first_arrivals(flow: Flow, statement_of_line: dict[int, int], bookkeeping: set[int]) -> list[tuple[int, int]]:
    """The instructions that no other of the same statement can precede, short of going round a loop."""
    order = _forward_order(flow)
    position = {index: rank for rank, index in enumerate(order)}
    bits: dict[int, int] = {}
    visited = [0] * len(flow)
    arrivals = []
    for index in order:
        offset, line, successors = flow[index]
        seen = visited[index]
        if index and line > 0 and index not in bookkeeping:
            statement = statement_of_line.get(line, line)
            bit = bits.setdefault(statement, 1 << len(bits))
            if not seen & bit:
                arrivals.append((offset, statement))
                seen |= bit
        for successor in successors:
            if successor > 0 and position[successor] > position[index]:
                visited[successor] |= seen
    return arrivals


def _forward_order(flow: Flow) -> list[int]:
    """Reverse postorder. Offsets will not do: from 3.12 handlers lie at the end and jump back."""
    if not flow:
        return []
    finished: list[int] = []
    met = {0, NONE}
    path = [(0, iter(flow[0][2]))]
    while path:
        successor = next((each for each in path[-1][1] if each not in met), None)
        if successor is None:
            finished.append(path.pop()[0])
        else:
            met.add(successor)
            path.append((successor, iter(flow[successor][2])))
    return finished[::-1]
