"""MindSpore's binary files: records of type, length and value, with no header and no mark of their version."""

import struct
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

_HEADER = struct.Struct("<HI")
SHAPES_RECORD = 3
LAST_FIELD_TYPE = 31


@dataclass(frozen=True)
class Layout:
    """A record's value is a struct, and then fields of text, of which the name is the first."""

    content: Literal["ranges", "older ranges", "shapes", "memory"]
    fixed: struct.Struct
    name_field: int


LAYOUTS = (
    Layout("ranges", struct.Struct("<5Qi3Hb3?"), 13),
    *(Layout("older ranges", struct.Struct(each), 3) for each in ("<3q4Q?", "<3q5Q?", "<3q6Q?", "<3q6Qb?")),
    Layout("memory", struct.Struct("<i11QI4B"), 13),
    Layout("shapes", struct.Struct(""), 0),
)

Record = tuple[tuple[Any, ...], dict[int, str]]


def layout_of(data: bytes) -> Layout | None:
    """The one in which the first record's fields begin with the name and end just where the record does."""
    if len(data) < _HEADER.size:
        return None
    record_type, length = _HEADER.unpack_from(data)
    if _HEADER.size + length > len(data) or record_type > LAST_FIELD_TYPE:
        return None
    for layout in LAYOUTS:
        fields = _fields(data, _HEADER.size + layout.fixed.size, _HEADER.size + length)
        is_named = fields and next(iter(fields)) == layout.name_field and max(fields) <= LAST_FIELD_TYPE
        if is_named and (layout.content != "shapes" or record_type == SHAPES_RECORD):
            return layout
    return None


def records(data: bytes, layout: Layout, skipped: Counter[str]) -> Iterator[Record]:
    offset = 0
    while offset < len(data):
        start = offset + _HEADER.size
        if start > len(data) or (offset := start + _HEADER.unpack_from(data, offset)[1]) > len(data):
            skipped["a cut-off record at the end"] += 1
            return
        fields = _fields(data, start + layout.fixed.size, offset)
        if fields is None:
            skipped["damaged records"] += 1
        else:
            yield layout.fixed.unpack_from(data, start), fields


def _fields(data: bytes, offset: int, end: int) -> dict[int, str] | None:
    fields = {}
    while offset + _HEADER.size <= end:
        field_type, length = _HEADER.unpack_from(data, offset)
        offset += _HEADER.size + length
        if offset <= end:
            fields[field_type] = data[offset - length : offset].decode(errors="replace")
    return fields if offset == end else None
