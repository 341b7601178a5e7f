"""`jupyter-prof show`, `export` and `compare`. What is heavy is imported once a command runs."""

from __future__ import annotations

import math
import os
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

from jupyter_prof.analysis.units import format_seconds
from jupyter_prof.cli.exiting import USER_ERROR
from jupyter_prof.formats.export.names import ENDINGS, choose_format
from jupyter_prof.formats.files import as_path
from jupyter_prof.model.terminal import encodable
from jupyter_prof.views.labels import printable

if TYPE_CHECKING:
    from jupyter_prof.profile import Profile

REGRESSION = 1
_INPUT = "a .jprof file, a run folder, a folder with a run for each rank, or another profiler's file"
_LOAD_OPTIONS: dict[str, tuple[type, str]] = {
    "frequency_mhz": (float, "the rate of the counter in MindSpore's binary files"),
    "document": (int, "which run of a PLSSVM file to read, from 0"),
    "max_unpacked_mb": (float, "what a compressed file may unpack to"),
    "max_nesting": (int, "how deep a file's lists and mappings may nest"),
}


def add_commands(subparsers: Any) -> None:
    show = new_command(subparsers, "show", _show, "Print the report of a saved profile.")
    show.add_argument("file", help=_INPUT)

    export = new_command(subparsers, "export", _export, "Write a saved profile in another tool's format.")
    export.add_argument("file", help=_INPUT)
    export.add_argument("output", nargs="?", help="the file to write")
    export.add_argument("-o", "--output", dest="output_option", metavar="OUTPUT", help="the same, as an option")
    export.add_argument("-f", "--format", help=f"{', '.join(ENDINGS)}; by default, what the output's name suggests")

    compare = new_command(subparsers, "compare", _compare, "Print what changed between two saved profiles.")
    compare.add_argument("before", help=_INPUT)
    compare.add_argument("after", help="the same, for the later run")
    compare.add_argument(
        "--fail-over", metavar="N%", help="exit with status 1 if the wall time grew by more than this, such as 10%%"
    )

    for parser in (show, export, compare):
        for name, (kind, meaning) in _LOAD_OPTIONS.items():
            parser.add_argument(f"--{name.replace('_', '-')}", type=kind, metavar="N", help=meaning)


def new_command(subparsers: Any, name: str, command: Callable[[Namespace], int], summary: str) -> ArgumentParser:
    parser: ArgumentParser = subparsers.add_parser(name, help=summary, description=summary)
    parser.set_defaults(handler=partial(_handle, command))
    return parser


def _handle(command: Callable[[Namespace], int], arguments: Namespace) -> int:
    try:
        return command(arguments)
    except (OSError, ValueError) as error:
        reason = f"{error.filename}: {error.strerror}." if isinstance(error, OSError) and error.filename else str(error)
        print(f"jupyter-prof: {printable(reason)}", file=sys.stderr)
        return USER_ERROR


def _load(path: str, arguments: Namespace) -> Profile:
    from jupyter_prof.loading import load

    options = {name: value for name in _LOAD_OPTIONS if (value := getattr(arguments, name)) is not None}
    return load(path, **options)


def _print(text: str) -> None:
    """A terminal's encoding may lack a letter, and `| head` may stop reading. Neither changes the exit status."""
    try:
        print(encodable(text), flush=True)
    except BrokenPipeError:
        # Python flushes again when it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _show(arguments: Namespace) -> int:
    _print(str(_load(arguments.file, arguments)))
    return 0


def _export(arguments: Namespace) -> int:
    if (arguments.output is None) == (arguments.output_option is None):
        raise ValueError("Name one file to write, as in `jupyter-prof export run.jprof run.json`.")
    output = as_path(arguments.output_option if arguments.output is None else arguments.output)
    # Before the input is read, which can take long.
    choose_format(output, arguments.format)
    if output.is_file() and (source := as_path(arguments.file)).exists() and output.samefile(source):
        raise ValueError(f"{output} is the file to read. Name another to write.")
    _load(arguments.file, arguments).export(output, arguments.format)
    return 0


def _compare(arguments: Namespace) -> int:
    from jupyter_prof.analysis.endings import unfinished
    from jupyter_prof.comparison import compare

    limit = None if arguments.fail_over is None else _percentage(arguments.fail_over)
    before, after = _load(arguments.before, arguments), _load(arguments.after, arguments)
    _print(str(compare(before, after)))
    if limit is None:
        return 0
    if ended := unfinished(before._recording, after._recording):
        raise ValueError(f"--fail-over cannot pass an incomplete run: {ended}.")
    if not (before.wall_s and after.wall_s):
        raise ValueError("--fail-over cannot judge a profile whose wall time is zero.")
    growth = 100 * (after.wall_s / before.wall_s - 1)
    has_failed = growth > limit + 1e-9
    times = f"{format_seconds(before.wall_s)} to {format_seconds(after.wall_s)}"
    outcome, against = ("Failed", "over") if has_failed else ("Passed", "within")
    _print(f"\n{outcome}: the wall time went from {times} ({growth:+.1f}%), {against} the limit of +{limit:g}%.")
    return REGRESSION if has_failed else 0


def _percentage(text: str) -> float:
    try:
        value = float(text.strip().removesuffix("%"))
    except ValueError:
        value = math.nan
    if not 0 <= value < math.inf:
        raise ValueError(f"--fail-over takes a percentage of zero or more, such as 10%, not {text!r}.")
    return value
