"""What is stored about a run itself: its options, the versions that it met, and where it ran."""

import dataclasses
import os
import platform
import socket
import sys
from collections.abc import Iterable, Iterator
from itertools import pairwise
from types import FunctionType, ModuleType
from typing import Any

from jupyter_prof.contract.backend import Backend
from jupyter_prof.contract.context import Context
from jupyter_prof.contract.options import Options
from jupyter_prof.contract.schedule import Schedule
from jupyter_prof.profiler.lookup.objects import is_a, name_of, package_of
from jupyter_prof.profiler.lookup.paths import PACKAGE_FOLDER_NAMES

RANK_VARIABLES = ("RANK", "OMPI_COMM_WORLD_RANK", "PMI_RANK")
SIZE_VARIABLES = ("WORLD_SIZE", "OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS")

_versions: dict[str, str] = {}


def host() -> str:
    return socket.gethostname()


def rank() -> int:
    # Slurm's comes last, since all the engines that one of its tasks starts inherit the same.
    found = _from_environment(*RANK_VARIABLES), _engine_id(), _from_environment("SLURM_PROCID")
    return next((each for each in found if each is not None), 0)


def world_size() -> int:
    """How many ranks the launcher started."""
    if _from_environment(*RANK_VARIABLES) is None and _engine_id() is not None:
        return 1  # Slurm's tasks are not the engines.
    return _from_environment(*SIZE_VARIABLES) or 1


def _from_environment(*names: str) -> int | None:
    values = (os.environ.get(name, "") for name in names)
    return next((int(value) for value in values if value.isdecimal() and len(value) < 10), None)


def _engine_id() -> int | None:
    """In an engine of ipyparallel."""
    kernel = getattr(sys.modules.get("ipyparallel.engine.kernel"), "IPythonParallelKernel", None)
    number = getattr(getattr(kernel, "_instance", None), "engine_id", None)
    return number if type(number) is int and number >= 0 else None


def stored_options(options: Options, backends: list[Backend]) -> dict[str, Any]:
    stored = {each.name: as_plain_data(getattr(options, each.name)) for each in dataclasses.fields(options)}
    return stored | {"backends": [each.name for each in backends]}


def as_plain_data(value: object) -> Any:
    if is_a(value, Schedule):
        return vars(value).copy()
    if type(value) is tuple:
        return [as_plain_data(each) for each in value]
    return value if value is None or type(value) in (bool, int, float, str) else name_of(value)


def versions(context: Context, files: Iterable[str]) -> dict[str, str]:
    """Of Python, this package, and the imported libraries that own these files or that the code mentions."""
    packages = sorted(packages_used(context, files) - sys.stdlib_module_names - {"jupyter_prof"})
    found = {name: _version(name) for name in ("jupyter_prof", *packages) if name in sys.modules}
    return {"python": platform.python_version()} | {name: version for name, version in found.items() if version}


def packages_used(context: Context, files: Iterable[str]) -> set[str]:
    return {*_owners(files), *_mentioned(context)}


def _owners(files: Iterable[str]) -> Iterator[str]:
    for file in files:
        parts = file.split(os.sep)
        yield from (part.partition(".")[0] for above, part in pairwise(parts) if above in PACKAGE_FOLDER_NAMES)


def _mentioned(context: Context) -> set[str]:
    """A library written in C has no frames for samples to find."""
    namespace, names = context.target.namespace, set(context.scope.mentions)
    values: list[Any] = [namespace[name] for name in names if name in namespace]
    for function in [each for each in values if type(each) is FunctionType]:
        values += [function.__globals__[name] for name in function.__code__.co_names if name in function.__globals__]
    return {package_of(each) for each in values}


def installed_version(package: str) -> str | None:
    from importlib import metadata

    return next((each.version for each in metadata.distributions(name=package)), None)


def _version(package: str) -> str:
    if package not in _versions:
        version = vars(sys.modules[package]).get("__version__") if is_a(sys.modules[package], ModuleType) else None
        if not isinstance(version, str) and package != "__main__":
            version = installed_version(package)
        _versions[package] = str(version or "")
    return _versions[package]
