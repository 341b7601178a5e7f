"""`jupyter-prof run`: reads its words, and takes the program from its start to the report."""

import os
import sys
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout, suppress
from dataclasses import dataclass, replace
from shlex import quote
from typing import Any

from jupyter_prof.cli import exiting
from jupyter_prof.cli.imports import Imports
from jupyter_prof.cli.programs import Program, Script, module_program, script_program
from jupyter_prof.contract.errors import OptionError
from jupyter_prof.contract.flags import Flags, is_address
from jupyter_prof.contract.options import DECLARATIONS, Options
from jupyter_prof.model.names import NSYS_SESSION
from jupyter_prof.profiler import provenance
from jupyter_prof.profiler.run import Run

SUMMARY = "Profile a script, a notebook or a module."
DEFAULTS = {"output_dir": "profiles"}
THREAD_LIMITS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")

_CHANGES: dict[str, dict[str, Any]] = {
    "modules": {"flag": "--modules"},
    "skip": {"help": DECLARATIONS["skip"].help.replace(" -m ", " --modules ")},
    "output_dir": {"help": "Write the run to a new folder under this one, as it goes. By default, `profiles`."},
    "view": {"help": "The form of the report. The folder always has it as HTML.", "choices": ("text", "plotly")},
}
FLAGS = Flags(
    {name: replace(each, **_CHANGES.get(name, {})) for name, each in DECLARATIONS.items()}, "jupyter-prof run --help"
)
HELP = f"""usage: jupyter-prof run [options] script.py [arguments]
       jupyter-prof run [options] notebook.ipynb [arguments]
       jupyter-prof run [options] -m module [arguments]

{SUMMARY} The report goes to stderr, and the
exit status is the program's. Below, "the cell" stands for the program.

{FLAGS.help()}"""


@dataclass(frozen=True)
class Command:
    values: dict[str, Any]
    """The options, as they were typed."""
    program: str
    is_module: bool
    arguments: list[str]


def _read(given_words: list[str]) -> Command | None:
    """All after the program's name is the program's. `None` asks for the help."""
    words, given, is_module = deque(given_words), [], False

    def take_value() -> str | None:
        return words.popleft() if words and (not words[0].startswith("-") or words[0][1:].isdecimal()) else None

    while words and words[0].startswith("-"):
        word = words.popleft()
        if word in ("-h", "--help"):
            return None
        if word in ("-m", "--"):
            is_module = word == "-m"
            break
        given.append(FLAGS.read(word, take_value, lambda: bool(words) and is_address(words[0])))
    if not words:
        raise OptionError("Name a script, a notebook or -m and a module, as in `jupyter-prof run train.py`.")
    values = FLAGS.values(given, DEFAULTS)
    if values.get("view") in ("widget", "html"):
        raise OptionError(f"--view {values['view']} needs a notebook's front end. The run's folder has report.html.")
    return Command(values, words.popleft(), is_module, list(words))


def _find_program(command: Command) -> Program:
    if command.is_module:
        return module_program(command.program, command.arguments)
    if not command.program.lower().endswith(".ipynb"):
        return script_program(command.program, command.arguments)

    from jupyter_prof.cli.notebooks import Notebook

    return Notebook(command.program, command.arguments, command.values)


def main(words: list[str]) -> int:
    imports, limits = Imports(), _thread_limits()
    # The program may set these variables for ranks of its own.
    rank = provenance.rank() if provenance.world_size() > 1 else None
    try:
        if not (command := _read(words)):
            print(HELP)
            return 0
        options = Options.checked(command.values)
        if options.nsys and NSYS_SESSION not in os.environ:
            return _again_under_nsys(words)
        program = _find_program(command)
        with imports.ours_first():
            run = program.prepare(options)
    except OptionError as error:
        # Here -m names the module to run.
        print(f"jupyter-prof: {str(error).replace('-m ', '--modules ', str(error).startswith('-m '))}", file=sys.stderr)
        return exiting.USER_ERROR
    except (Exception, SystemExit) as error:
        # The program does not compile, or its package could not be imported.
        return exiting.status_after(error)

    has_numpy = "numpy" in sys.modules
    if isinstance(program, Script):
        imports.make_way()
    status = exiting.status_of(program.execute, run.ended_by if run else lambda _error: None)
    exiting.wait_for_threads()
    if run:
        run.stop()
        with imports.ours_first(), _own_standard_error():
            if has_numpy and (changed := [name for name, value in _thread_limits().items() if value != limits[name]]):
                run.context.note(
                    f"The program set {changed[0]}, but the profiler had imported NumPy already, "
                    "so NumPy did not follow it. Set it in the environment."
                )
            _report(run, rank, "view" in command.values)
    return exiting.passed_on(status)


def _again_under_nsys(words: list[str]) -> int:
    import subprocess

    from jupyter_prof.backends.nsys.program import find_nsys
    from jupyter_prof.cli.launcher import LaunchError, ended_like, run_under_nsys

    flags = subprocess._args_from_interpreter_flags()  # type: ignore[attr-defined]
    try:
        return ended_like(
            run_under_nsys(find_nsys(), [], [sys.executable, *flags, "-m", "jupyter_prof", "run", *words])
        )
    except LaunchError as error:
        raise OptionError(str(error)) from None


def _thread_limits() -> dict[str, str | None]:
    return {name: os.environ.get(name) for name in THREAD_LIMITS}


@contextmanager
def _own_standard_error() -> Iterator[None]:
    """The program may have replaced or closed the streams."""
    for stream in (sys.stdout, sys.stderr):
        with suppress(Exception):
            stream.flush()
    with exiting.standard_error() as errors, redirect_stderr(errors):
        yield


def _report(run: Run, rank: int | None, has_view: bool) -> None:
    """`rank` is that among several. They share a terminal, so only the first prints its report unasked."""
    if not (profile := run.finish()) or run.context.options.quiet:
        return
    with redirect_stdout(sys.stderr):
        if rank and profile.folder and not has_view:
            print(f"Rank {rank} is saved in {profile.folder}")
            return
        run.show(profile)
        if rank == 0 and profile.folder:
            folder = str(profile.folder.parent)
            print(f"This is rank 0 alone. To join the ranks: jp.load({folder!r}), or jupyter-prof show {quote(folder)}")
