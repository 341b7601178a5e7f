"""A recording as one zlib stream: a JSON header, then the columns of its tables. docs/format.md specifies it."""

import json
import zlib
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from jupyter_prof.analysis.units import format_count
from jupyter_prof.analysis.wording import code
from jupyter_prof.formats.container import DamageError
from jupyter_prof.formats.records import COLUMN_TYPES, Column, Reader, to_json
from jupyter_prof.formats.soundness import check
from jupyter_prof.formats.source import InputFile
from jupyter_prof.model.recording import Recording

LEVEL = 2
"""Byte planes deflate nearly as well at this level as at the default, in a third of the time."""
_LENGTH_BYTES = 8
_BEST_RATIO = 1032
"""No deflated byte unpacks to more than this many."""
_HEADER_GROWTH = 16
"""Parsed JSON takes about this many times its size at worst, which counts against the limit on unpacked size."""


@dataclass(frozen=True)
class Saved:
    recording: Recording
    change: str = ""
    """The report's line on the change against the previous run."""


def pack(saved: Saved) -> bytes:
    columns: list[tuple[str, Column]] = []
    header = to_json(saved, Saved, columns)
    header["columns"] = [[kind, len(values)] for kind, values in columns]
    # With escapes, two lone surrogates in a row would be read back as one character.
    text = json.dumps(header, separators=(",", ":"), ensure_ascii=False).encode("utf-8", "surrogatepass")
    # Each call of zlib gives up the GIL, and a journal's thread then waits to get it back. So small columns share one.
    packer, packed, waiting = zlib.compressobj(LEVEL), [], bytearray(len(text).to_bytes(_LENGTH_BYTES, "little") + text)
    for kind, values in columns:
        waiting += _planes(kind, values)
        if len(waiting) > 1 << 24:
            packed.append(packer.compress(waiting))
            waiting.clear()
    return b"".join([*packed, packer.compress(waiting), packer.flush()])


def _planes(kind: str, values: Column) -> bytes:
    values = np.ascontiguousarray(values, f"<{kind}")
    if kind == "i8":
        values = values.copy()
        values[1:] -= values[:-1]
    return values.view(np.uint8).reshape(-1, values.itemsize).T.tobytes()


def _from_planes(kind: str, data: bytes) -> Column:
    planes = np.frombuffer(data, np.uint8).reshape(np.dtype(kind).itemsize, -1)
    if kind == "b1":
        return np.asarray(planes[0] != 0)
    values = planes.T.copy().view(f"<{kind}").ravel().astype(kind, copy=False)
    return values.cumsum() if kind == "i8" else values


class Unpacker:
    """Unpacks the recordings of one file, which share its limits. A fault of the content is a `DamageError`."""

    def __init__(self, file: InputFile) -> None:
        self._file, self._unpacked_bytes = file, 0
        self._unknown: set[str] = set()

    def unpack(self, value: memoryview) -> Saved:
        stream = _Stream(value)
        length = int.from_bytes(stream.take(_LENGTH_BYTES), "little")
        self._allow(length, value, passing_bytes=_HEADER_GROWTH * length)
        try:
            header = _parse(stream.take(length))
            layout = _layout(header.pop("columns", None))
            self._allow(sum(size for _, size in layout), value)
            reader = Reader(self._file, [_from_planes(kind, stream.take(size)) for kind, size in layout])
            saved: Saved = reader.read(header, Saved, "profile")
        except RecursionError:
            raise DamageError("its header is nested too deeply") from None
        self._unknown |= reader.unknown
        check(saved.recording, self._file)
        return saved

    def _allow(self, size: int, packed: memoryview, passing_bytes: int = 0) -> None:
        if size > _BEST_RATIO * len(packed):
            raise DamageError("it declares more data than it holds")
        self._unpacked_bytes += size
        self._file.check_size(self._unpacked_bytes + passing_bytes)

    def notes(self, skipped_frames: Iterable[bytes]) -> list[str]:
        """On what a later release wrote and this one cannot read."""
        notes, kinds = [], list(skipped_frames)
        if kinds:
            notes.append(f"Skipped {format_count(len(kinds), 'record')} of a type that this version does not know.")
        if self._unknown:
            names = ", ".join(code(each.removeprefix("profile.")) for each in sorted(self._unknown)[:5])
            count = format_count(len(self._unknown), "field")
            notes.append(f"Skipped {count} that this version does not know: {names}.")
        return notes


class _Stream:
    def __init__(self, packed: memoryview) -> None:
        self._inflater, self._packed, self._offset = zlib.decompressobj(), packed, 0

    def take(self, size: int) -> bytes:
        parts = []
        while size > 0:
            # zlib copies the input that it leaves, so it gets a little at a time.
            block: bytes | memoryview = self._inflater.unconsumed_tail
            if not block:
                block = self._packed[self._offset : self._offset + (1 << 18)]
                self._offset += len(block)
            try:
                parts.append(self._inflater.decompress(block, size))
            except zlib.error:
                raise DamageError("its compressed data is not valid") from None
            if not parts[-1] and (self._inflater.eof or not block):
                raise DamageError("it declares more data than it holds")
            size -= len(parts[-1])
        return b"".join(parts)


def _parse(text: bytes) -> dict[str, Any]:
    try:
        header = json.loads(text.decode("utf-8", "surrogatepass"))
    except ValueError:
        header = None
    if not isinstance(header, dict):
        raise DamageError("its header is not a JSON object")
    return header


def _layout(columns: object) -> list[tuple[str, int]]:
    """The type of each column, and its size in bytes."""
    if not isinstance(columns, list):
        raise DamageError("its list of columns is missing")
    layout = []
    for column in columns:
        match column:
            case [str(kind), int(rows)] if kind in COLUMN_TYPES.values() and rows >= 0:
                layout.append((kind, rows * np.dtype(kind).itemsize))
            case _:
                raise DamageError("its list of columns is not valid")
    return layout
