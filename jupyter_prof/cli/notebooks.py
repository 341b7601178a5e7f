"""Runs a notebook's cells in an IPython shell inside this process."""

import json
import os
import re
import sys
import warnings
from dataclasses import dataclass
from typing import Any

from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

from jupyter_prof.cli.exiting import Ended
from jupyter_prof.cli.programs import put_first_on_path, read_program
from jupyter_prof.contract.errors import OptionError
from jupyter_prof.contract.folder import RunFolder
from jupyter_prof.contract.options import Options
from jupyter_prof.ipython import MAGICS_NAME, load
from jupyter_prof.ipython.hooks import Hooks
from jupyter_prof.ipython.session import Session
from jupyter_prof.profiler import registry
from jupyter_prof.profiler.run import Run

OWN_MAGIC = re.compile(
    r"get_ipython\(\)\.run_(cell|line)_magic\('(profile(_start)?'|(time|capture)', .*(['\"]|\\n)\s*%%?profile\b)"
)


@dataclass(frozen=True)
class Cell:
    source: str
    may_fail: bool


def read_cells(path: str) -> list[Cell]:
    data = read_program(path)
    try:
        notebook = json.loads(data)
        language = notebook.get("metadata", {}).get("kernelspec", {}).get("language", "python").lower()
        tagged = [
            ("".join(each["source"]), list(each.get("metadata", {}).get("tags", ())))
            for each in notebook["cells"]
            if each["cell_type"] == "code"
        ]
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise OptionError(f"{path} is not a notebook in format 4.") from None
    if not language.startswith(("python", "ipython")):
        raise OptionError(f"{path} is a notebook in {language!r}, not in Python.")
    return [Cell(text, "raises-exception" in tags) for text, tags in tagged if "skip-execution" not in tags]


class BatchShell(InteractiveShell):
    def enable_gui(self, gui: str | None = None) -> None:
        """`%matplotlib` asks for an event loop, which nobody would watch."""

    def ask_exit(self) -> None:
        raise SystemExit

    def showtraceback(self, *arguments: Any, **keywords: Any) -> None:
        if isinstance(sys.exc_info()[1], SystemExit):
            # IPython goes on to tell a person at a prompt how to exit.
            warnings.filterwarnings("ignore", "To exit: use")
        else:
            super().showtraceback(*arguments, **keywords)

    def _showtraceback(self, _kind: object, _error: object, lines: Any) -> None:
        sys.stdout.flush()
        print(self.InteractiveTB.stb2text(lines), file=sys.stderr)


class Notebook:
    def __init__(self, path: str, arguments: list[str], typed_options: dict[str, Any]) -> None:
        self._cells, self._argv, self._typed_options = read_cells(path), [path, *arguments], typed_options
        self._folder = os.path.dirname(os.path.abspath(path))
        self._session: Session | None = None
        put_first_on_path(self._folder, is_needed=True)

    def prepare(self, options: Options) -> Run | None:
        config = Config()
        config.HistoryManager.enabled = False
        config.InteractiveShell.colors = "neutral" if sys.stderr.isatty() else "nocolor"
        shell: Any = BatchShell.instance(config=config)
        self._shell: Any = shell
        transform = shell.input_transformer_manager.transform_cell
        if any("%profile" in each.source and OWN_MAGIC.search(transform(each.source)) for each in self._cells):
            self._leave_to_magics(options)
            return None
        # Not the extension's hooks, which the notebook may load or unload.
        hooks = Hooks(shell, dict)
        hooks.session = self._session = Session(shell, options, None, None)
        hooks.install()
        return self._session.run

    def _leave_to_magics(self, options: Options) -> None:
        """Profiles cannot be nested, and later cells may read these. So our options become the magics' defaults."""
        registry.enabled_by(options)
        output_dir, trial = os.path.abspath(os.path.expanduser(options.output_dir or "")), RunFolder()
        trial.create(output_dir, "", 0, False)
        trial.tidy()
        self._shell.config[MAGICS_NAME].update(self._typed_options | {"output_dir": output_dir})
        load(self._shell)
        if not options.quiet:
            print("jupyter-prof: The notebook has profile magics, so they say what is profiled.", file=sys.stderr)

    def execute(self) -> None:
        # All three as in a kernel.
        os.chdir(self._folder)
        os.environ.setdefault("MPLBACKEND", "module://matplotlib_inline.backend_inline")
        sys.argv = self._argv
        if self._session:
            self._session.start()
        try:
            for cell in self._cells:
                self._run_cell(cell)
        finally:
            if self._session:
                self._session.leave_cell()
            elif magics := self._shell.magics_manager.registry.get(MAGICS_NAME):
                magics.hooks.end_session()

    def _run_cell(self, cell: Cell) -> None:
        ending = self._session.run.context.ending if self._session else ""
        result = self._shell.run_cell(cell.source, store_history=True)
        error = result.error_before_exec or result.error_in_exec
        if self._session and cell.may_fail:
            self._session.run.context.ending = ending
        if isinstance(error, SystemExit):
            raise error
        if isinstance(error, KeyboardInterrupt) or (error is not None and not cell.may_fail):
            raise Ended(error)
