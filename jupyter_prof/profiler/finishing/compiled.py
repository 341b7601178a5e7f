"""Finds the user's functions that a compiler runs in place of Python. It imports none, and runs no code of theirs."""

import inspect
import re
import sys
from collections.abc import Iterator, Mapping
from dataclasses import replace
from types import CodeType, FunctionType, ModuleType

from jupyter_prof.contract.context import Context
from jupyter_prof.model.folders import is_under
from jupyter_prof.model.recording import Function, Recording, Source
from jupyter_prof.profiler.lookup.objects import innermost_codes, is_a, package_of, user_modules

COMPILED_OBJECTS = {"numba": "Numba", "jaxlib": "JAX"}
"""By the package of the wrapper's class."""
_TEXT = re.compile(r"""\b[a-zA-Z]{1,2}(?=['"])|'[^']*'|"[^"]*"|#.*""")


def with_compiled_functions(recording: Recording, context: Context) -> Recording:
    sources, functions = list(recording.sources), list(recording.functions)
    numbers = {(sources[each.source].file, each.name, each.line): number for number, each in enumerate(functions)}
    words: set[str] | None = None
    for name, code, compiler in _compiled(context):
        text = context.target.find_source(code.co_filename, code.co_qualname, code.co_firstlineno)
        key = text.label, code.co_qualname, text.shown_line(code.co_firstlineno)
        if key in numbers:
            functions[numbers[key]] = replace(functions[numbers[key]], compiled_by=compiler)
            continue
        words = _words_that_ran(recording) if words is None else words
        if name in words and text.shown:
            source = next((number for number, each in enumerate(sources) if each.file == text.label), len(sources))
            sources[source : source + 1] = [Source(text.label, text.shown)]
            numbers[key] = len(functions)
            functions.append(Function(key[1], source, key[2], has_row=False, exact=False, compiled_by=compiler))
    return replace(recording, sources=tuple(sources), functions=tuple(functions))


def _words_that_ran(recording: Recording) -> set[str]:
    sites = recording.sites.take(recording.nodes.site)
    places = set(zip(sites.function.tolist(), sites.line.tolist(), strict=True))
    lines = (recording.sources[recording.functions[function].source].line(line) for function, line in places)
    return {word for line in lines for word in re.findall(r"\w+", _TEXT.sub(" ", line))}


def _compiled(context: Context) -> Iterator[tuple[str, CodeType, str]]:
    """With the name that it is called by, or none where it is in the recording if it ran at all."""
    libraries = context.scope.library_prefixes
    found = [("", code, "torch.compile") for code in _compiled_by_torch()]
    if not sys.modules.keys().isdisjoint(COMPILED_OBJECTS):
        for namespace in (context.target.namespace, *map(vars, user_modules(libraries))):
            found += _compiled_objects(namespace, 0)
    return (each for each in found if not is_under(each[1].co_filename, libraries))


def _compiled_by_torch() -> list[CodeType]:
    """Dynamo runs a rewritten copy of the code, with the original's file and name."""
    originals = getattr(sys.modules.get("torch._dynamo.utils"), "orig_code_map", None)
    return [each for each in list(getattr(originals, "values", {}).values()) if type(each) is CodeType]


def _compiled_objects(namespace: Mapping[str, object], depth: int) -> Iterator[tuple[str, CodeType, str]]:
    for name, value in list(namespace.items()):
        if is_a(value, type):
            if not depth and vars(value).get("__module__") == namespace.get("__name__"):
                yield from _compiled_objects(vars(value), 1)
        elif not is_a(value, ModuleType, FunctionType):
            value = value.__func__ if type(value) is staticmethod else value
            if compiler := COMPILED_OBJECTS.get(package_of(value)):
                inner = inspect.getattr_static(value, "__wrapped__", None)
                yield from ((name, code, compiler) for code in innermost_codes(inner))
