"""Tells when the user's code has imported a package. To import it first would change what the cell does."""

import sys
from collections.abc import Callable, Iterable, Sequence
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any


class Arrivals(MetaPathFinder):
    def __init__(self, packages: Iterable[str], on_import: Callable[[str], None]) -> None:
        self._packages, self._on_import = set(packages), on_import

    def watch(self) -> None:
        if self._packages:
            sys.meta_path.insert(0, self)

    def stop(self) -> None:
        self._packages = set()
        if self in sys.meta_path:
            sys.meta_path.remove(self)

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name not in self._packages:
            return None
        others = (each for each in sys.meta_path if each is not self and hasattr(each, "find_spec"))
        spec = next(filter(None, (each.find_spec(name, path, target) for each in others)), None)
        if spec and spec.loader:
            spec.loader = _Announcing(spec, spec.loader, self._arrive)
        return spec

    def _arrive(self, name: str) -> None:
        if name in self._packages:
            self._packages.remove(name)
            self._on_import(name)


class _Announcing(Loader):
    """Stands in for the package's own loader until the package runs, which then sees only its own."""

    def __init__(self, spec: ModuleSpec, loader: Loader, announce: Callable[[str], None]) -> None:
        self._spec, self._loader, self._announce = spec, loader, announce

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def create_module(self, spec: ModuleSpec) -> ModuleType | None:
        return self._loader.create_module(spec)

    def exec_module(self, module: ModuleType) -> None:
        self._spec.loader = module.__loader__ = self._loader
        self._loader.exec_module(module)
        self._announce(self._spec.name)
