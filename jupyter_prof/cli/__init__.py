"""The `jupyter-prof` command."""

import sys
from argparse import ArgumentParser
from collections.abc import Sequence

from jupyter_prof.cli import run
from jupyter_prof.profiler.provenance import installed_version


def main(words: Sequence[str] | None = None) -> int:
    """Returns the exit status."""
    words = list(sys.argv[1:] if words is None else words)
    # argparse would take the program's options for ours, and the other commands import what the program may not want.
    if words[:1] == ["run"]:
        return run.main(words[1:])

    from jupyter_prof.cli import files, kernels

    parser = ArgumentParser(prog="jupyter-prof", description="Which line made which step slow?")
    version = installed_version("jupyter_prof") or "(not installed)"
    parser.add_argument("--version", action="version", version=f"jupyter-prof {version}")
    commands = parser.add_subparsers(title="commands", dest="command", metavar="COMMAND", required=True)
    commands.add_parser("run", help=run.SUMMARY)
    files.add_commands(commands)
    kernels.add_command(commands)
    arguments = parser.parse_args(words)
    status: int = arguments.handler(arguments)
    return status
