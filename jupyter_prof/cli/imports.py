"""Keeps our imports and the program's apart. Its folder may hold a `random.py`, a `secrets.py` or an `html.py`."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.machinery import PathFinder
from itertools import takewhile
from types import ModuleType


class Imports:
    def __init__(self) -> None:
        """Before the program's folder is put on the path."""
        self._own_path = sys.path[0 if sys.flags.safe_path else 1 :]
        self._set_aside: dict[str, ModuleType] = {}

    def _programs_folders(self) -> list[str]:
        return [each for each in takewhile(lambda each: each not in self._own_path, sys.path) if isinstance(each, str)]

    def make_way(self) -> None:
        """Forgets each module that we imported and of which the program has its own."""
        folders, names = self._programs_folders(), list(sys.modules)
        # What came before `site` was there for any program.
        for name in _top_level(names[names.index("site") + 1 if "site" in names else 0 :]):
            if _is_shadowed(name, folders):
                self._set_aside |= _take(name)

    @contextmanager
    def ours_first(self) -> Iterator[None]:
        programs_path, folders = sys.path, self._programs_folders()
        theirs: dict[str, ModuleType] = {}
        for name in _top_level(list(sys.modules)):
            if _is_from(name, folders) and PathFinder.find_spec(name, self._own_path):
                theirs |= _take(name)
        sys.modules.update(self._set_aside)
        sys.path = self._own_path + [each for each in programs_path if each not in self._own_path]
        try:
            yield
        finally:
            sys.path = programs_path
            sys.modules.update(theirs)


def _top_level(names: list[str]) -> list[str]:
    return [name for name in names if "." not in name and name not in ("__main__", "jupyter_prof")]


def _origins(name: str, folders: list[str]) -> tuple[str, str] | None:
    """Of the module that is loaded under this name, and of the one in these folders."""
    spec = PathFinder.find_spec(name, folders)
    loaded = getattr(sys.modules.get(name), "__spec__", None) if spec else None
    if spec and spec.origin and loaded and loaded.has_location:
        return loaded.origin, spec.origin
    return None


def _is_shadowed(name: str, folders: list[str]) -> bool:
    origins = _origins(name, folders)
    return origins is not None and origins[0] != origins[1]


def _is_from(name: str, folders: list[str]) -> bool:
    origins = _origins(name, folders)
    return origins is not None and origins[0] == origins[1]


def _take(package: str) -> dict[str, ModuleType]:
    return {name: sys.modules.pop(name) for name in list(sys.modules) if name.partition(".")[0] == package}
