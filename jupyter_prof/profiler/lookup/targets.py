"""What a `Profiler` is pointed at."""

from collections.abc import Callable
from inspect import CO_GENERATOR
from types import FrameType
from typing import Any

from jupyter_prof.contract.context import Target
from jupyter_prof.contract.sources import SourceText
from jupyter_prof.profiler.lookup.cell_sources import CellSources
from jupyter_prof.profiler.lookup.objects import functions_behind, name_of


def _is_contextlib(frame: FrameType) -> bool:
    return frame.f_globals.get("__name__") == "contextlib"


def block_target(frame: FrameType, outlasts_block: bool) -> Target:
    # `ExitStack.enter_context` enters on behalf of its caller, and so does a context manager made from a generator.
    while frame.f_back and (
        _is_contextlib(frame) or (frame.f_code.co_flags & CO_GENERATOR and _is_contextlib(frame.f_back))
    ):
        frame = frame.f_back
    sources, code = CellSources(), frame.f_code
    source = sources.find(code.co_filename, code.co_qualname, code.co_firstlineno)
    identity = f"{code.co_filename}:{frame.f_lineno}"
    return Target(
        code.co_filename,
        source,
        frame.f_globals,
        sources.find,
        frame,
        identity,
        is_cell=False,
        outlasts_block=outlasts_block,
    )


def call_target(function: Callable[..., Any]) -> Target:
    sources, found = CellSources(), list(functions_behind(function))
    if not found:
        return Target("", SourceText(name_of(function), "", ""), {}, sources.find, is_cell=False)
    code = found[-1].__code__
    source = sources.find(code.co_filename, code.co_qualname, code.co_firstlineno)
    identity = f"{code.co_filename}:{code.co_qualname}"
    return Target(
        code.co_filename, source, found[-1].__globals__, sources.find, None, identity, is_cell=False, function=code
    )
