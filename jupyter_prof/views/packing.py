"""The container of a payload, which `viewer/unpack.js` reads.

Deflated (zlib): the header's length as four little-endian bytes, the header as JSON, then each column in the order of
the header's `columns`. A column is stored as byte planes, lowest first, which deflate far better than whole numbers.
"""

import json
import zlib
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from jupyter_prof.model.columns import Bools, Floats, Ints


@dataclass(frozen=True)
class Column:
    coding: Literal["integer", "delta", "float"]
    length: int
    planes: int
    data: bytes


def integers(values: Ints | Bools) -> Column:
    return _zigzag("integer", values.astype(np.int64))


def deltas(values: Ints) -> Column:
    """For integers that change little from row to row."""
    return _zigzag("delta", np.diff(values, prepend=0))


def floats(values: Floats, planes: int = 3) -> Column:
    """The upper bytes of 32-bit floats, rounded: three keep five digits, and two are within 0.4%."""
    dropped = 8 * (4 - planes)
    bits = values.astype(np.float32).view(np.uint32).astype(np.uint64)
    return _as_planes("float", (bits + np.uint64(1 << dropped >> 1)) >> np.uint64(dropped), planes)


def _zigzag(coding: Literal["integer", "delta"], values: Ints) -> Column:
    unsigned = ((values << 1) ^ (values >> 63)).view(np.uint64)
    return _as_planes(coding, unsigned, -(-int(unsigned.max(initial=0)).bit_length() // 8))


def _as_planes(coding: Literal["integer", "delta", "float"], values: NDArray[np.uint64], planes: int) -> Column:
    as_bytes = values.astype("<u8").view(np.uint8).reshape(-1, 8)
    return Column(coding, len(values), planes, as_bytes[:, :planes].T.tobytes())


def pack(fields: dict[str, Any]) -> bytes:
    """Each field is a `Column`, or anything that JSON holds."""
    columns = {name: field for name, field in fields.items() if isinstance(field, Column)}
    header = {name: field for name, field in fields.items() if name not in columns}
    header["columns"] = [[name, column.coding, column.length, column.planes] for name, column in columns.items()]
    text = json.dumps(header, separators=(",", ":"), allow_nan=False).encode()
    return zlib.compress(b"".join([len(text).to_bytes(4, "little"), text, *(each.data for each in columns.values())]))
