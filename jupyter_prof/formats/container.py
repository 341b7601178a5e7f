"""The container of `.jprof` files and journals: a signature, a version, then frames with checksums."""

import struct
import zlib
from typing import NamedTuple

from jupyter_prof.formats.source import InputFile

_START = struct.Struct("<8sI")
_HEAD = struct.Struct("<4sQ")
_CHECKSUM = struct.Struct("<I")


class DamageError(ValueError):
    """The content breaks the format. The message is a clause that says how."""


class Frames(NamedTuple):
    whole: list[tuple[bytes, memoryview]]
    """The type and value of each frame before the first that is not whole."""
    unread_bytes: int
    is_cut_off: bool
    """Whether the unread bytes are the start of a frame. If not, a checksum is wrong."""


def start(magic: bytes, version: int) -> bytes:
    return _START.pack(magic, version)


def frame(kind: bytes, value: bytes) -> bytes:
    head = _HEAD.pack(kind, len(value))
    return b"".join([head, value, _CHECKSUM.pack(zlib.crc32(value, zlib.crc32(head)))])


def read_frames(file: InputFile, magic: bytes, newest_version: int, noun: str) -> Frames:
    head = file.head
    if not magic.startswith(head[: len(magic)]):
        raise file.error(f"it is not a {noun}")
    if len(head) < _START.size:
        raise file.error(f"the {noun} is cut off" if head else "it is empty")
    version = _START.unpack_from(head)[1]
    if version > newest_version:
        raise file.error(
            f"it is a {noun} of format version {version}, from a newer jupyter_prof, and this one reads up to version "
            f"{newest_version} (`pip install --upgrade jupyter_prof` gets the newer)"
        )
    if version == 0:
        raise file.error(f"the {noun} is damaged: there is no format version 0")
    data, offset = memoryview(file.read()), _START.size
    whole: list[tuple[bytes, memoryview]] = []
    while offset + _HEAD.size <= len(data):
        kind, length = _HEAD.unpack_from(data, offset)
        end = offset + _HEAD.size + length
        if end + _CHECKSUM.size > len(data):
            break
        if _CHECKSUM.unpack_from(data, end)[0] != zlib.crc32(data[offset:end]):
            return Frames(whole, len(data) - offset, is_cut_off=False)
        whole.append((kind, data[offset + _HEAD.size : end]))
        offset = end + _CHECKSUM.size
    return Frames(whole, len(data) - offset, is_cut_off=True)
