"""A file to load, opened by its content and within limits, and the one error that loading raises."""

import codecs
import gzip
import json
import os
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

FORMATS = (
    ".jprof files and run folders, Chrome trace JSON (PyTorch, JAX, viztracer, Ascend, MindSpore), Nsight Systems "
    "SQLite and .nsys-rep, MindSpore run folders and binary files, PaddlePaddle's debug log, PLSSVM YAML and pstats, "
    "gzipped or not"
)
BLOCK_BYTES = 1 << 20
HEAD_BYTES = 1 << 16
HELD_SHARE, LEAST_HELD_MB = 1 / 64, 64
FORECAST_FROM_BYTES, FORECAST_MARGIN = 64e6, 2
MOST_RATIO, DENSE_SHARE = 200, 1 / 16
"""Real traces unpack to some tens of times their size. What unpacks to far more may take only a part of the limit."""
_GZIP = b"\x1f\x8b\x08"


class LoadError(ValueError):
    """A file cannot be loaded. `cause` is a clause without a full stop, such as `it is empty`."""

    def __init__(self, path: str | os.PathLike[str], cause: str) -> None:
        super().__init__(os.fspath(path), cause)
        self.path, self.cause = os.fspath(path), cause

    def __str__(self) -> str:
        return f"Cannot load {self.path}: {self.cause}. jupyter_prof reads {FORMATS}."


@dataclass(frozen=True)
class Limits:
    max_unpacked_mb: float = 16_000
    """What compressed data may unpack to. Plain files are as large as they look, and have no limit."""
    max_nesting: int = 200
    """How deep lists and mappings may lie inside each other."""

    @property
    def unpacked_bytes(self) -> float:
        return self.max_unpacked_mb * 1e6


@dataclass(frozen=True)
class InputFile:
    path: Path
    limits: Limits = Limits()

    def error(self, cause: str) -> LoadError:
        return LoadError(self.path, cause)

    def check_size(self, unpacked_bytes: float) -> None:
        if unpacked_bytes > self.limits.unpacked_bytes:
            raise self.error(
                f"it unpacks to more than {self.limits.max_unpacked_mb:,g} MB (a larger max_unpacked_mb allows that)"
            )

    def check_held(self, held_bytes: int) -> None:
        """For what has to be in memory in one piece, which may be only a part of the limit."""
        most_mb = self.limits.max_unpacked_mb * HELD_SHARE
        if self.is_gzipped and held_bytes > max(most_mb, LEAST_HELD_MB) * 1e6:
            raise self.error(
                f"it unpacks to a single piece of more than {max(most_mb, LEAST_HELD_MB):,g} MB "
                "(a larger max_unpacked_mb allows that)"
            )

    def check_nesting(self, depth: int) -> None:
        if depth > self.limits.max_nesting:
            raise self.error(
                f"it is nested more than {self.limits.max_nesting:,} levels deep (a larger max_nesting allows that)"
            )

    def too_deep(self) -> LoadError:
        """For a limit that is not ours, such as a `RecursionError`."""
        return self.error("it is nested more deeply than its parser can follow")

    @cached_property
    def is_gzipped(self) -> bool:
        with self.path.open("rb") as stream:
            return stream.read(len(_GZIP)) == _GZIP

    @cached_property
    def head(self) -> bytes:
        """The first bytes, unpacked, by which a format is recognised."""
        return next(self.blocks(HEAD_BYTES), b"")

    @cached_property
    def encoding(self) -> str:
        """As text. JSON's rule reads a BOM, or else the zeros of the first ASCII characters, so it suits YAML too."""
        return json.detect_encoding(self.head)

    @cached_property
    def text_head(self) -> str:
        return self.head.decode(self.encoding, "replace")

    def blocks(self, size: int = BLOCK_BYTES) -> Iterator[bytes]:
        """The unpacked content."""
        unpacked, packed = 0, self.path.stat().st_size
        try:
            with self.path.open("rb") as raw, gzip.open(raw) if self.is_gzipped else raw as stream:
                while block := stream.read(size):
                    unpacked += len(block)
                    if self.is_gzipped:
                        self.check_size(unpacked)
                    if self.is_gzipped and unpacked > FORECAST_FROM_BYTES:
                        self._check_forecast(packed, unpacked / raw.tell())
                    yield block
        except EOFError:
            raise self.error("its gzip data is cut off") from None
        except (zlib.error, gzip.BadGzipFile) as error:
            raise self.error(f"its gzip data is damaged ({error})") from None

    def _check_forecast(self, packed_bytes: int, ratio: float) -> None:
        """What is bound to pass the limit is refused without unpacking that much."""
        self.check_size(packed_bytes * ratio / FORECAST_MARGIN)
        if ratio > MOST_RATIO and packed_bytes * ratio > self.limits.unpacked_bytes * DENSE_SHARE:
            raise self.error(
                f"it unpacks to {ratio:,.0f} times its size, and to more than "
                f"{self.limits.max_unpacked_mb * DENSE_SHARE:,g} MB (a larger max_unpacked_mb allows that)"
            )

    def utf8_blocks(self, size: int = BLOCK_BYTES) -> Iterator[bytes]:
        """The unpacked text without its BOM. A block can end inside a character, and UTF-8 is not checked."""
        if self.encoding == "utf-8":
            return self.blocks(size)
        return (text.encode() for text in codecs.iterdecode(self.blocks(size), self.encoding, "replace"))

    def read(self) -> bytes:
        blocks = []
        for block in self.blocks():
            blocks.append(block)
            self.check_held(len(blocks) * BLOCK_BYTES)
        return b"".join(blocks)

    def text(self) -> str:
        return self.read().decode(self.encoding, "replace")
