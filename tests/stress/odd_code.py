"""`python odd_code.py FIRST_SEED COUNT` profiles valid but odd code objects, for the readers of bytecode and lines.

Tools that rewrite code give it lines in any order, or none. Each program must return what it does without a profile.
"""

import ast
import faulthandler
import sys
import tempfile
import warnings
from contextlib import nullcontext, suppress
from random import Random
from types import CodeType

from ordeal import check

import jupyter_prof as jp
from jupyter_prof import _native

PROGRAMS = 25
HEADERS = [
    "for item in range(3)",
    "for item in {1: 2, 3: 4}",
    "for item, _ in zip([1, 2], range(9))",
    "while more()",
    "while more() and item or not 0 < more() < 2 and more()",
    "if more()",
    "if False",
    "with suppress(KeyError), nullcontext()",
]
STATEMENTS = [
    "pass",
    "log.append(item)",
    "item = more() or item",
    "log += [a for a in range(2) for b in (c for c in range(a)) if more()]",
    "raise KeyError",
    "return item",
    "yield item",
    "yield from [1, 2]",
    "log.append((lambda: item)())",
    "item += 1;" * 130,
]


def any_block(chance, depth, is_in_loop):
    lines = []
    for _ in range(chance.randint(1, 3)):
        kind, header = chance.random() if depth else 1, chance.choice(HEADERS)
        if kind < 0.1:
            clauses = [("while True", True)]
        elif kind < 0.25:
            clauses = [("try", is_in_loop), (chance.choice(["finally", "except KeyError"]), is_in_loop)]
        elif kind < 0.65:
            clauses = [(header, is_in_loop or header.startswith(("for", "while")))]
            clauses += [("else", is_in_loop)] * (chance.random() < 0.2 and not header.startswith("with"))
        else:
            lines.append(chance.choice(STATEMENTS + ["break", "continue"] * 2 * is_in_loop))
            continue
        for text, loops in clauses:
            body = ["if not more(): break"] * (text == "while True") + any_block(chance, depth - 1, loops)
            lines += [f"{text}:", *(f" {each}" for each in body)]
    return lines


def with_odd_lines(tree, chance):
    lines = chance.choice([[1], [0, 1], range(1, 9), range(1, 100_000)])
    for node in ast.walk(tree):
        if hasattr(node, "lineno"):
            node.lineno = node.end_lineno = chance.choice(lines)
            node.col_offset = node.end_col_offset = 0
    return tree


def with_odd_table(code, chance):
    """Each entry covers one code unit, and either has no line or moves the line by up to 1."""
    units = len(code.co_code) // 2
    entries = chance.choice([[b"\xf8"], [b"\xf8", b"\xe8\0"], [b"\xf8", b"\xe8\0", b"\xe8\2", b"\xe8\3"]])
    return code.replace(
        co_linetable=b"".join(chance.choices(entries, k=units)),
        co_firstlineno=units + 1,
        co_name=chance.choice(["", "<genexpr>", "<module>", "\ud800", "x" * 5000]),
        co_qualname=chance.choice(["", "\0", "\ud800😀", "x" * 5000]),
        co_consts=tuple(with_odd_table(c, chance) if isinstance(c, CodeType) else c for c in code.co_consts),
    )


def any_code(chance, file):
    source = "\n ".join(["def program(log, more, item):", *any_block(chance, chance.choice([2, 4]), False)])
    tree = with_odd_lines(ast.parse(source), chance) if chance.random() < 0.5 else ast.parse(source)
    with open(file, "w") as stream:
        stream.write(source)
    code = compile(tree, file, "exec")
    return with_odd_table(code, chance) if chance.random() < 0.3 else code


def result_of(code, calls):
    scope, log, chance = {"suppress": suppress, "nullcontext": nullcontext}, [], Random(0)
    exec(code, scope)
    for _ in range(calls):
        answers = iter([chance.random() < 0.8 for _ in range(12)])
        with suppress(KeyError):
            value = scope["program"](log, lambda answers=answers: next(answers, False), 0)
            log.append(list(value) if hasattr(value, "send") else value)
    return log


def main(first_seed, count):
    faulthandler.enable()
    warnings.simplefilter("ignore", SyntaxWarning)
    _native.fix_interval(1)
    for seed in range(first_seed, first_seed + count):
        print(f"seed {seed}", flush=True)
        chance, folder = Random(seed), tempfile.mkdtemp(dir=".")
        codes = [any_code(chance, f"{folder}/odd_{number}.py") for number in range(PROGRAMS)]
        calls = chance.choice([3, 100])
        expected = [result_of(each, calls) for each in codes]
        with jp.Profiler(quiet=True, exact=seed % 2 == 0) as profiler:
            assert [result_of(each, calls) for each in codes] == expected
        check(profiler.profile, folder)


if __name__ == "__main__":
    main(int(sys.argv[1]), int(sys.argv[2]))
