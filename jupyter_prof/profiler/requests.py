"""Turns `-f`, `-m`, `--skip` and `--step` into paths and code objects."""

import os
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from types import CodeType, ModuleType
from typing import Any

from jupyter_prof.backends.shared.statements import Statements
from jupyter_prof.contract.context import Context, LoopPlace
from jupyter_prof.contract.errors import OptionError, suggestion
from jupyter_prof.contract.sources import SourceText
from jupyter_prof.model.text import kind_of
from jupyter_prof.profiler.lookup import paths
from jupyter_prof.profiler.lookup.bindings import Bindings
from jupyter_prof.profiler.lookup.objects import MISSING, codes_in, innermost_codes, is_a, look_up, name_of, user_codes
from jupyter_prof.profiler.lookup.user_texts import user_texts
from jupyter_prof.profiler.measuring import measured_codes


@dataclass
class Request:
    """A name that the cell may bind, so that it is looked up again before each statement."""

    flag: str
    name: str
    is_watched: bool = False

    @property
    def how(self) -> str:
        return "steps" if self.flag == "--step" else "lines"


class Requests:
    def __init__(self, context: Context) -> None:
        """Fills in the context's scope, or raises `OptionError`."""
        self._context, self._target = context, context.target
        self._bindings = Bindings(self._target.source)
        self._codes = [(code, "lines") for code in measured_codes()]
        self._later: list[Request] = []
        options, scope, block = context.options, context.scope, self._target.block

        if inherited := self._target.inherited:
            context.scope = scope = inherited
        scope.skipped_prefixes += paths.spellings(path for each in options.skip for path in self._skipped_paths(each))
        scope.library_prefixes = paths.library_prefixes() + scope.skipped_prefixes
        scope.hidden_prefixes = paths.hidden_prefixes()
        if inherited:
            return
        scope.texts = partial(user_texts, self._target, scope)
        measured = [path for each in options.modules for path in self._measured_paths(each)]
        measured += [path for each in options.functions for path in self._add("-f", each)]
        scope.measured_prefixes = paths.spellings(measured)
        if self._target.is_cell:
            scope.cell_files.add(self._target.file)
        if self._target.function:
            self._codes.append((self._target.function, "cell"))
        code = block.f_code if block else self._target.function
        scope.mentions.update(code.co_names if code else self._bindings.mentions if self._target.is_cell else ())
        if is_a(options.step, bool):
            raise OptionError(f"--step takes a function or a line number, not {options.step}.")
        if isinstance(options.step, int):
            scope.loop = self._loop_on(options.step)
        elif options.step is not None:
            self._add("--step", options.step)

    def _find(self, name: str) -> tuple[object, str, list[str]]:
        return look_up(name, self._target.namespace)

    def _may_come_later(self, name: str) -> bool:
        if self._target.is_program and paths.find_module(name.partition(".")[0]) is not None:
            return True
        return self._target.spans_cells or (self._target.is_cell and self._bindings.may_bind(name))

    @property
    def _subject(self) -> str:
        return "program" if self._target.is_program else "cell"

    @property
    def is_waiting(self) -> bool:
        """Whether a name is still to be looked up between statements."""
        return not all(each.is_watched for each in self._later)

    def _add(self, flag: str, wanted: Any) -> list[str]:
        """Returns the paths to measure, where it is a module."""
        request, value = Request(flag, wanted if type(wanted) is str else name_of(wanted)), wanted
        if type(wanted) is str:
            if not all(part.isidentifier() for part in wanted.split(".")):
                raise OptionError(f"{flag} takes a name such as `train` or `model.forward`, not {wanted!r}.")
            if self._may_come_later(wanted):
                self._later.append(request)
                return []
            value, missing, known = self._find(wanted)
            if value is MISSING:
                where = f" and the {self._subject} does not bind it" if self._target.is_cell else ""
                raise OptionError(f"{flag} {wanted}: there is no `{missing}`{where}.{suggestion(missing, known)}")
        if flag == "-f" and is_a(value, ModuleType):
            return self._measured_paths(value)
        codes = _codes_for(request, value)
        self._codes += [(code, request.how) for code in codes]
        if codes:
            return []
        if not callable(value):
            raise OptionError(f"{flag} {request.name}: it is {kind_of(value)}, not a function.")
        if flag == "--step":
            raise OptionError(f"--step {request.name}: it is not a Python function, so its calls cannot be seen.")
        self._context.note(f"`{request.name}` has no Python code. Its time is on the lines that call it.")
        return []

    def _module_paths(self, wanted: Any) -> list[str] | None:
        if type(wanted) is not str:
            return paths.module_paths(wanted) if is_a(wanted, ModuleType) else None
        found = paths.find_module(self._bindings.imported_as(wanted))
        value: Any = self._find(wanted)[0] if found is None else None
        return paths.module_paths(value) if is_a(value, ModuleType) else found

    def _measured_paths(self, wanted: Any) -> list[str]:
        found, name = self._module_paths(wanted), wanted if type(wanted) is str else name_of(wanted)
        if found is None and type(wanted) is str and self._may_come_later(wanted):
            self._later.append(Request("-m", wanted))
        elif found is None:
            raise OptionError(f"-m {name}: there is no such module.")
        elif not any(path.endswith(".py") or os.path.isdir(path) for path in found):
            self._context.note(f"`{name}` has no Python code. Its time is on the lines that call it.")
        return found or []

    def _skipped_paths(self, wanted: Any) -> list[str]:
        found = self._module_paths(wanted)
        if type(wanted) is str and os.path.exists(path := os.path.expanduser(wanted)):
            return [path, *(found or ())]
        if found is None:
            raise OptionError(
                f"--skip {wanted if type(wanted) is str else name_of(wanted)}: there is no such path or module."
            )
        return found

    def _loop_on(self, line: int) -> LoopPlace:
        if self._target.spans_cells:
            raise OptionError(
                f"--step {line}: a line number cannot say which cell. Name a function, or use jp.steps()."
            )
        source = self._target.source
        headers = Statements(source).headers()
        for header in headers:
            if source.shown_line(header.first_line) <= line <= source.shown_line(header.last_line):
                return LoopPlace(self._target.file, header.first_line, header.last_line)
        lines = ", ".join(map(str, sorted({source.shown_line(header.first_line) for header in headers})))
        counting = ", as the editor numbers them" if self._target.ends_with_cell else ""
        others = f"Loops begin on line {lines}{counting}." if lines else "There is none on any other line either."
        raise OptionError(f"--step {line}: there is no loop on line {line}. {others}")

    def watch_all(self, watch: Callable[[CodeType, str], None]) -> None:
        for code, how in self._codes:
            watch(code, how)
        self._context.scope.requested.update(each for each in self._codes if each[1] != "cell")
        self._watch_mentions(self._context.scope.mentions, watch)
        # Python 3.11 can vouch for a count only if it knew the function before anything was left unwatched, and
        # line_profiler has to know equal functions before they run.
        if sys.version_info < (3, 12) or self._context.options.line_profiler:
            for code in user_codes(self._target.namespace, self._context.scope.library_prefixes):
                watch(code, "known")
        self.watch_new(watch)

    def _watch_mentions(self, names: set[str], watch: Callable[[CodeType, str], None]) -> None:
        for name in names:
            value = self._target.namespace.get(name)
            for code in () if is_a(value, type, ModuleType) else innermost_codes(value):
                watch(code, "mention")

    def add_cell(self, file: str, source: SourceText, watch: Callable[[CodeType, str], None]) -> None:
        self._bindings = Bindings(source)
        self._context.scope.cell_files.add(file)
        self._context.scope.mentions.update(self._bindings.mentions)
        self._watch_mentions(self._bindings.mentions, watch)

    def watch_new(self, watch: Callable[[CodeType, str], None]) -> None:
        for request in self._later:
            for name in {request.name, self._bindings.imported_as(request.name)}:
                value = self._find(name)[0]
                for code in () if value is MISSING else _codes_for(request, value):
                    self._watch(request, code, watch)

    def watch_definitions(self, code: CodeType, watch: Callable[[CodeType, str], None]) -> None:
        """A statement can define a function and call it, as inside a `with` block."""
        for inner in code.co_consts if self._later else ():
            if isinstance(inner, CodeType):
                for request in self._later:
                    if inner.co_qualname == request.name:
                        self._watch(request, inner, watch)
                self.watch_definitions(inner, watch)

    def _watch(self, request: Request, code: CodeType, watch: Callable[[CodeType, str], None]) -> None:
        watch(code, request.how)
        request.is_watched, self._context.scope.requested[code] = True, request.how

    def notes(self) -> list[str]:
        return [
            f"{each.flag} {each.name} had no effect: "
            f"before no statement of the {self._subject} did it name Python code."
            for each in self._later
            if not each.is_watched
        ]


def _codes_for(request: Request, value: object) -> list[CodeType]:
    return innermost_codes(value) if request.how == "steps" else codes_in(value)
