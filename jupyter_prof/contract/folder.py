"""Where a run's files go. It deletes only paths that it gave out, and folders that it made and that are empty."""

import itertools
import os
import re
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from jupyter_prof.contract.errors import OptionError


def _numbered(path: Path, suffix: str = "") -> Iterator[Path]:
    yield path
    for number in itertools.count(2):
        yield path.with_name(f"{path.name.removesuffix(suffix)}-{number}{suffix}")


def _safe(name: str) -> str:
    return re.sub(r"[^\w.-]+", "-", name).strip(".-")[:60] or "unnamed"


class RunFolder:
    def __init__(self) -> None:
        self.path: Path | None = None
        """`None` without `--output-dir`. Backends' files then go to a temporary folder."""
        self.cycle: int | None = None
        self._keeps_intermediate = False
        self._root: Path | None = None
        self._given: dict[Path, bool] = {}
        """Whether each is to be deleted."""
        self._made: list[Path] = []

    def create(self, parent: str, host: str, rank: int, keeps_intermediate: bool) -> None:
        name = f"{_safe(host)}_pid{os.getpid()}_rank{rank}_{time.strftime('%Y%m%d-%H%M%S')}"
        try:
            # Absolute, since the user's code may change the working folder.
            wanted = Path(parent).expanduser().absolute() / name
            wanted.parent.mkdir(parents=True, exist_ok=True)
            for path in _numbered(wanted):
                with suppress(FileExistsError):
                    path.mkdir()
                    break
        except (OSError, ValueError, RuntimeError) as error:
            reason = "it is not a folder" if isinstance(error, FileExistsError) else getattr(error, "strerror", error)
            raise OptionError(f"--output-dir {parent} cannot be written: {str(reason).lower()}.") from None
        self.path = self._root = path
        self._keeps_intermediate = keeps_intermediate
        self._made.append(path)

    def file(self, backend: str, name: str, is_intermediate: bool) -> Path:
        if name in ("", ".", "..") or Path(name).name != name:
            raise ValueError(f"A backend's file has a plain name, such as trace.json, not {name!r}.")
        if self._root is None:
            self._root = Path(tempfile.mkdtemp(prefix="jupyter-prof-"))
            self._made.append(self._root)
        folder = self._root
        for part in [_safe(backend), *[f"cycle-{self.cycle}"] * (self.cycle is not None)]:
            folder /= part
            with suppress(FileExistsError):
                folder.mkdir()
                self._made.append(folder)
        suffix = "".join(Path(name).suffixes)
        path = next(
            each for each in _numbered(folder / name, suffix) if not (each in self._given or os.path.lexists(each))
        )
        self._given[path] = self.path is None or (is_intermediate and not self._keeps_intermediate)
        return path

    def tidy(self) -> None:
        for path, is_unwanted in self._given.items():
            if is_unwanted:
                with suppress(OSError):
                    shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink()
        self._given.clear()
        while self._made:
            with suppress(OSError):
                self._made.pop().rmdir()
