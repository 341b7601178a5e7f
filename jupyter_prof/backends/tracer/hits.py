"""Which of a code object's counters add up to the hits of which line.

The interpreter comes back to a line many times in one statement: after each argument on a line of its own, at each
item of a comprehension, at the end of a `with` block. Only the first arrival is a hit.
"""

import ast
import inspect
from itertools import islice

import jupyter_prof._native as _native
from jupyter_prof.backends.assembly import is_top_level
from jupyter_prof.backends.statements import Statements
from jupyter_prof.backends.tracer.raw import NONE, Code, Loop

Flow = list[tuple[int, int, tuple[int, int, int]]]


def has_statements(name: str) -> bool:
    """Lambdas, comprehensions and the scopes of type parameters and annotations have only expressions."""
    return is_top_level(name) or not (name.startswith("<") or name == "__annotate__")


def hit_counters(code: Code, loops: list[Loop], statements: Statements) -> list[tuple[int, int]]:
    """Pairs of a node's place in its context and a compiled line."""
    if not has_statements(code.object.co_name):
        return []
    slots = {probe.offset: slot for slot, probe in enumerate(code.probes)}
    entries: dict[int, list[int]] = {}
    for offset, statement in _first_arrivals(_native.flow(code.object), statements.of_line):
        if offset in slots and _is_own_statement(code, offset, statement, statements):
            entries.setdefault(statement, []).append(slots[offset])

    passes: dict[int, list[int]] = {}
    for index, loop in enumerate(loops[code.first_loop : code.first_loop + code.loop_count]):
        statement = statements.of_line.get(loop.line, loop.line)
        # A loop in a `finally` block is compiled more than once.
        if not loop.is_comprehension:
            passes.setdefault(statement, []).append(len(code.probes) + index)

    counters = dict(entries)
    for statement in sorted(entries.keys() & statements.loops.keys(), reverse=True):
        header = statements.loops[statement]
        body = statements.first_in_body(header)
        body_entries = entries.get(statements.of_line[body.lineno])
        is_body_counted = body_entries and statement not in statements.one_liners and not isinstance(body, ast.While)
        if statement in passes and not (isinstance(header, ast.While) and is_body_counted):
            counters[statement] = passes[statement]
        elif body_entries:
            counters[statement] = body_entries
    return [(slot, statement) for statement, own in counters.items() for slot in own]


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


def _first_arrivals(flow: Flow, statement_of_line: dict[int, int]) -> list[tuple[int, int]]:
    """The instructions that no other of the same statement can precede, short of going round a loop."""
    order = _forward_order(flow)
    position = {index: rank for rank, index in enumerate(order)}
    bits: dict[int, int] = {}
    visited = [0] * len(flow)
    arrivals = []
    for index in order:
        offset, line, successors = flow[index]
        seen = visited[index]
        if index and line > 0:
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
