"""The container of a payload, which `viewer/unpack.js` reads.

Deflated (zlib): the header's length as four little-endian bytes, the header as JSON, then each column in the order of
the header's `columns`. A column is stored as byte planes, lowest first, which deflate far better than whole numbers.
"""

import json
import math
import zlib
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from jupyter_prof.model.columns import Bools, Floats, Ints

LONG_BYTES = 32_768
ZLIB_HEADER, EMPTY_LAST_BLOCK = b"\x78\x9c", b"\x03\x00"

Fields = dict[str, Any]
"""Each is a `Column`, or anything that JSON holds."""


@dataclass(frozen=True)
class Column:
    coding: Literal["integer", "delta", "float"]
    length: int
    planes: int
    data: bytes

    @cached_property
    def deflated(self) -> bytes:
        """Kept, since a column is packed once to learn its size, and again with all the others."""
        # Measured floats repeat only in runs, and looking for nothing else takes half the time.
        return _deflated(self.data, zlib.Z_RLE if self.coding == "float" else zlib.Z_DEFAULT_STRATEGY)


def integers(values: Ints | Bools) -> Column:
    return _zigzag("integer", values.astype(np.int64, copy=False))


def deltas(values: Ints) -> Column:
    """For integers that change little from row to row."""
    return _zigzag("delta", np.diff(values, prepend=0))


def floats(values: Floats, planes: int = 3) -> Column:
    """The upper bytes of 32-bit floats, rounded: three keep five digits, and two are within 0.4%."""
    dropped = 8 * (4 - planes)
    bits = values.astype(np.float32).view(np.uint32)
    return _as_planes("float", (bits + np.uint32(1 << dropped >> 1)) >> np.uint32(dropped), planes)


def _zigzag(coding: Literal["integer", "delta"], values: Ints) -> Column:
    if not values.any():
        return Column(coding, len(values), 0, b"")
    unsigned = ((values << 1) ^ (values >> 63)).view(np.uint64)
    return _as_planes(coding, unsigned, -(-int(unsigned.max(initial=0)).bit_length() // 8))


def _as_planes(
    coding: Literal["integer", "delta", "float"], values: NDArray[np.unsignedinteger[Any]], planes: int
) -> Column:
    as_bytes = np.ascontiguousarray(values, values.dtype.newbyteorder("<")).view(np.uint8).reshape(-1, values.itemsize)
    return Column(coding, len(values), planes, as_bytes[:, :planes].T.tobytes())


def pack(fields: Fields) -> bytes:
    columns = {name: field for name, field in fields.items() if isinstance(field, Column)}
    header = {name: field for name, field in fields.items() if name not in columns}
    header["columns"] = [[name, column.coding, column.length, column.planes] for name, column in columns.items()]
    text = json.dumps(header, separators=(",", ":"), allow_nan=False).encode()
    start = len(text).to_bytes(4, "little") + text
    pieces, checksum = [_deflated(start)], zlib.adler32(start)
    for is_long, run in groupby(columns.values(), lambda column: len(column.data) >= LONG_BYTES):
        neighbours = list(run)
        if is_long:
            pieces += [each.deflated for each in neighbours]
        else:
            pieces.append(_deflated(b"".join(each.data for each in neighbours)))
    for column in columns.values():
        checksum = zlib.adler32(column.data, checksum)
    return b"".join([ZLIB_HEADER, *pieces, EMPTY_LAST_BLOCK, checksum.to_bytes(4, "big")])


def _deflated(data: bytes, strategy: int = zlib.Z_DEFAULT_STRATEGY) -> bytes:
    """Blocks that refer to nothing before them and end on a byte, so that they can be joined to others."""
    # On long data the usual level takes three times as long, and saves a twentieth.
    deflater = zlib.compressobj(6 if len(data) < LONG_BYTES else 3, wbits=-zlib.MAX_WBITS, strategy=strategy)
    return deflater.compress(data) + deflater.flush(zlib.Z_SYNC_FLUSH)


def tick_for(usual_s: float) -> float:
    """A unit of time that keeps three digits of the usual duration."""
    return float(10.0 ** min(max(math.floor(math.log10(usual_s or 1e-9)) - 2, -9), -5))
