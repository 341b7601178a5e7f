"""Finds a script or a module, and runs it as `python` would."""

import __future__

import ast
import builtins
import os
import pkgutil
import sys
import warnings
from collections.abc import Iterator
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import decode_source, find_spec
from types import CodeType, ModuleType
from typing import Any, Protocol

from jupyter_prof.contract.context import Target
from jupyter_prof.contract.errors import OptionError
from jupyter_prof.contract.options import Options
from jupyter_prof.contract.sources import SourceText
from jupyter_prof.profiler.lookup.cell_sources import CellSources
from jupyter_prof.profiler.run import Run


class Program(Protocol):
    def prepare(self, options: Options) -> Run | None:
        """Raises `OptionError`. `None` for a program that starts its own runs."""

    def execute(self) -> None:
        """Starts the run, and leaves it running."""


def put_first_on_path(folder: str, is_needed: bool = False) -> None:
    """In place of the folder that Python put there for our own command. Under `-P` there is none."""
    if not sys.flags.safe_path:
        sys.path[0] = folder
    elif is_needed:
        sys.path.insert(0, folder)


def read_program(path: str) -> bytes:
    try:
        with open(path, "rb") as file:
            return file.read()
    except OSError as error:
        raise OptionError(f"{path} cannot be read: {str(error.strerror).lower()}.") from None


class Script:
    def __init__(self, code: CodeType, text: str, argv: list[str], **attributes: Any) -> None:
        self._code, self._argv = code, argv
        self._source = SourceText(code.co_filename, text, text)
        self._module = ModuleType("__main__")
        vars(self._module).update(attributes, __builtins__=builtins)
        if sys.version_info < (3, 14):
            self._module.__annotations__ = {}

    def prepare(self, options: Options) -> Run:
        file, sources = self._code.co_filename, CellSources()
        sources.add(file, self._source)
        self._run = Run(options, Target(file, self._source, vars(self._module), sources.find, is_program=True))
        return self._run

    def execute(self) -> None:
        run, namespace = self._run, vars(self._module)
        run.before_statement(self._code)
        codes = list(self._statements()) if run.waits_for_names and self._source.compiled else [self._code]
        sys.argv, sys.modules["__main__"] = ["-m", *self._argv[1:]], self._module
        run.start()
        if self._module.__package__:
            __import__(self._module.__package__)
        sys.argv[0] = self._argv[0]
        for code in codes:
            run.before_statement(code)
            exec(code, namespace)

    def _statements(self) -> Iterator[CodeType]:
        """One by one, as in a cell, so that what an import or an assignment binds can be looked up in between."""
        flags = sum(getattr(__future__, name).compiler_flag for name in __future__.all_feature_names)
        flags &= self._code.co_flags
        for number, statement in enumerate(self._source.tree.body if self._source.tree else ()):
            # Alone, any string would be the docstring.
            if not (number and isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)):
                with warnings.catch_warnings(action="ignore"):
                    code = compile(ast.Module([statement], []), self._code.co_filename, "exec", flags, True)
                yield code


def script_program(path: str, arguments: list[str]) -> Script:
    file = os.path.join(os.getcwd(), path)
    if path and (importer := pkgutil.get_importer(file)):
        if not (spec := importer.find_spec("__main__")):
            raise OptionError(f"{path} holds no __main__.py.")
        put_first_on_path(file, is_needed=True)
        return _from_spec(spec, [path, *arguments])
    data = read_program(path)
    code = compile(data, file, "exec", dont_inherit=True)
    put_first_on_path(os.path.dirname(os.path.realpath(file)))
    loader = SourceFileLoader("__main__", file)
    return Script(code, decode_source(data), [path, *arguments], __file__=file, __cached__=None, __loader__=loader)


def module_program(name: str, arguments: list[str]) -> Script:
    if not all(name.split(".")) or os.sep in name or name.endswith((".py", ".ipynb")) or name.startswith("-"):
        raise OptionError(f"After -m comes the name of the module to run, not {name!r}. To measure one, use --modules.")
    put_first_on_path(os.getcwd())
    if not (spec := _find_module(name)):
        raise OptionError(f"There is no module called {name}.")
    if spec.submodule_search_locations is not None and not (spec := _find_module(f"{name}.__main__")):
        raise OptionError(f"{name} is a package without a __main__.py. To measure it, use --modules.")
    return _from_spec(spec, [spec.origin or name, *arguments])


def _find_module(name: str) -> ModuleSpec | None:
    """If it can, without importing its package, since that is part of the run."""
    package = name.rpartition(".")[0]
    if package:
        above = _find_module(package)
        if not above or above.submodule_search_locations is None:
            return None
        try:
            if spec := PathFinder.find_spec(name, list(above.submodule_search_locations)):
                return spec
        except KeyError:
            # A namespace package asks for its parent.
            pass
    return find_spec(name)


def _from_spec(spec: ModuleSpec, argv: list[str]) -> Script:
    loader: Any = spec.loader
    if not (code := hasattr(loader, "get_code") and loader.get_code(spec.name)):
        raise OptionError(f"{spec.name} has no Python code to run.")
    return Script(
        code,
        loader.get_source(spec.name) or "",
        argv,
        __file__=spec.origin,
        __cached__=spec.cached,
        __loader__=loader,
        __package__=spec.parent,
        __spec__=spec,
    )
