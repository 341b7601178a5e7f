"""Reads the plain values of Python's marshal format. `marshal` itself builds code objects, and can crash on damage."""

import struct
from typing import Any

from jupyter_prof.formats.source import InputFile

_REMEMBERED = 0x80
_INTEGER, _LENGTH, _FLOAT = struct.Struct("<i"), struct.Struct("<I"), struct.Struct("<d")
_MOST_DIGITS, _DIGIT_BITS = 8, 15
_CONSTANTS = {"N": None, "F": False, "T": True}


def load(file: InputFile) -> Any:
    """Mappings come as lists of pairs, since hashing tuples that share their parts can take for ever."""
    try:
        return _Reader(file).value(0)
    except RecursionError:
        raise file.too_deep() from None


class _Reader:
    def __init__(self, file: InputFile) -> None:
        self._file, self._data, self._offset = file, file.read(), 0
        self._remembered: list[Any] = []
        self._interned: list[str] = []

    def _take(self, size: int) -> bytes:
        self._offset += size
        if self._offset > len(self._data):
            raise self._file.error("its pstats data is cut off")
        return self._data[self._offset - size : self._offset]

    def _length(self, is_short: bool = False) -> int:
        return self._take(1)[0] if is_short else int(_LENGTH.unpack(self._take(4))[0])

    def value(self, depth: int) -> Any:
        code = self._take(1)[0]
        if not code & _REMEMBERED:
            return self._of_type(chr(code), depth)
        # A container gets its number before its items do.
        number = len(self._remembered)
        self._remembered.append(None)
        self._remembered[number] = self._of_type(chr(code ^ _REMEMBERED), depth)
        return self._remembered[number]

    def _of_type(self, code: str, depth: int) -> Any:
        if code in "rR":
            known, number = self._remembered if code == "r" else self._interned, self._length()
            if number < len(known):
                return known[number]
        elif code == "i":
            return _INTEGER.unpack(self._take(4))[0]
        elif code == "g":
            return _FLOAT.unpack(self._take(8))[0]
        elif code in "()":
            self._file.check_nesting(depth + 1)
            return tuple([self.value(depth + 1) for _ in range(self._length(code == ")"))])
        elif code in "zZaAust":
            text = self._take(self._length(code in "zZ")).decode(errors="replace")
            self._interned += [text] * (code == "t")
            return text
        elif code == "{":
            self._file.check_nesting(depth + 1)
            pairs = []
            while self._data[self._offset : self._offset + 1] != b"0":
                pairs.append((self.value(depth + 1), self.value(depth + 1)))
            self._offset += 1
            return pairs
        elif code == "I":
            return int.from_bytes(self._take(8), "little", signed=True)
        elif code == "l" and abs(count := _INTEGER.unpack(self._take(4))[0]) <= _MOST_DIGITS:
            digits = struct.unpack(f"<{abs(count)}H", self._take(2 * abs(count)))
            return sum(digit << _DIGIT_BITS * place for place, digit in enumerate(digits)) * (-1 if count < 0 else 1)
        elif code in _CONSTANTS:
            return _CONSTANTS[code]
        raise self._file.error(f"its pstats data is damaged or holds more than statistics, near byte {self._offset:,}")
