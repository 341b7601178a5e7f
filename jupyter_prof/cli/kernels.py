"""`jupyter-prof install-kernel`: adds a kernel that runs under `nsys launch`."""

import json
import os
import re
import shlex
import sys
import tempfile
from argparse import Namespace
from pathlib import Path
from typing import Any

from jupyter_prof.backends.nsys.program import find_nsys
from jupyter_prof.cli.files import new_command

SUMMARY = "Add a Jupyter kernel in which Nsight Systems can capture single cells."
NAME, DISPLAY_NAME = "python3-nsys", "Python 3 (Nsight Systems)"


def add_command(subparsers: Any) -> None:
    parser = new_command(subparsers, "install-kernel", _install, SUMMARY)
    parser.add_argument("--nsys", action="store_true", required=True, help="run the kernel under `nsys launch`")
    where = parser.add_mutually_exclusive_group()
    where.add_argument("--user", action="store_true", help="install it for this user, which is the default")
    where.add_argument("--sys-prefix", action="store_true", help="install it in this Python environment")
    where.add_argument("--prefix", metavar="DIR", help="install it in DIR/share/jupyter/kernels")
    parser.add_argument("--name", default=NAME, help=f"the kernel's name; by default, {NAME}")
    parser.add_argument("--display-name", metavar="TEXT", help="its name in menus")
    parser.add_argument(
        "--nsys-options",
        default="",
        metavar="OPTIONS",
        help="more options for `nsys launch`, as in --nsys-options='--trace=cuda,nvtx,cudnn'",
    )


def _install(arguments: Namespace) -> int:
    if not re.fullmatch(r"[A-Za-z0-9_][A-Za-z0-9._-]*", arguments.name):
        raise ValueError(f"A kernel's name has only letters, digits, `.`, `_` and `-`, unlike {arguments.name!r}.")
    nsys, options = find_nsys(), shlex.split(arguments.nsys_options)
    try:
        from ipykernel.kernelspec import write_kernel_spec
        from jupyter_client.kernelspec import KernelSpecManager
    except ImportError:
        raise ValueError("This Python has no ipykernel. Install it: pip install ipykernel.") from None

    if options:
        from jupyter_prof.cli.launcher import run_under_nsys

        # A wrong one would otherwise show only in the log of Jupyter's server.
        run_under_nsys(nsys, options, [sys.executable, "-c", ""])
    prefix = sys.prefix if arguments.sys_prefix else arguments.prefix and os.path.expanduser(arguments.prefix)
    title = arguments.display_name or (DISPLAY_NAME if arguments.name == NAME else arguments.name)
    with tempfile.TemporaryDirectory() as root:
        folder = write_kernel_spec(Path(root, "kernel"), {"display_name": title})
        file = Path(folder, "kernel.json")
        spec = json.loads(file.read_text(encoding="utf-8"))
        launcher = [sys.executable, "-P", "-m", "jupyter_prof.cli.launcher", nsys, *options]
        # The debugger needs the modules unfrozen.
        spec["argv"] = [*launcher, "--", sys.executable, "-Xfrozen_modules=off", *spec["argv"][1:]]
        file.write_text(json.dumps(spec, indent=1), encoding="utf-8")
        place = KernelSpecManager().install_kernel_spec(folder, arguments.name, user=not prefix, prefix=prefix or None)
    print(f"Installed the kernel {title} in {place}. Choose it in Jupyter, and run a cell with %%profile --nsys.")
    return 0
