"""Cuts the event array of a trace into pieces that are JSON arrays themselves, so that memory stays bounded.

A piece starts where an event does. If it parses, it also ends where one does: a cut inside a string or a nested value
leaves that open. So the cut is guessed from how events begin, and brackets are counted only where a guess fails.
"""

import json
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TypeVar

import msgspec
import numpy as np

from jupyter_prof.formats.source import InputFile
from jupyter_prof.model.columns import Ints

Parsed = TypeVar("Parsed")

PIECE_BYTES = 1 << 19
_SPACE = b" \t\r\n"
_FIRST_KEY = re.compile(rb'\{\s{0,99}"[^"]{0,99}"')
_EVENTS_KEY = re.compile(rb'"traceEvents"\s*:\s*\[')


@dataclass(frozen=True)
class _Brackets:
    """Those outside strings, in text that starts outside one."""

    position: Ints
    depth: Ints
    """After each."""

    @classmethod
    def of(cls, text: bytes) -> "_Brackets":
        codes = np.frombuffer(text.replace(b"\\\\", b"..").replace(b'\\"', b".."), np.uint8)
        # `[` and `{` differ in one bit, and so do `]` and `}`.
        folded = codes | 0x20
        position = np.flatnonzero((folded == ord("{")) | (folded == ord("}")))
        position = position[np.searchsorted(np.flatnonzero(codes == ord('"')), position) % 2 == 0]
        return cls(position, np.cumsum(np.where(folded[position] == ord("{"), 1, -1)))


class EventArray:
    """The whole document, or its `traceEvents`."""

    def __init__(self, file: InputFile) -> None:
        self._file = file
        self._blocks = file.utf8_blocks(PIECE_BYTES)
        self._text = b""
        self._consumed = 0
        self._before = b""
        self.is_unterminated = self.ends_inside_event = False

    def pieces(self, parse: Callable[[bytes], Parsed]) -> Iterator[Parsed]:
        """`parse` takes a JSON array, and raises `msgspec.DecodeError` if it is none."""
        try:
            self._open()
            has_more = True
            while has_more:
                has_more = self._read_on()
                cut = self._guess_cut() if has_more else 0
                try:
                    parsed = parse(b"".join((b"[", memoryview(self._text)[: cut - 1], b"]"))) if cut else None
                except (msgspec.DecodeError, UnicodeError):
                    parsed = None
                if parsed is None:
                    piece, cut, has_more = self._count_to_cut(has_more)
                    parsed = self._parse_leniently(parse, b"[" + piece + b"]")
                yield parsed
                self._take(cut)
        except RecursionError:
            raise self._file.too_deep() from None

    def rest(self, parse: Callable[[bytes], Parsed]) -> Parsed | None:
        """Once the pieces are read: the object around them, with no events. None for a bare array."""
        if not self._before:
            if self._text.strip(_SPACE + b"\0"):
                raise self._file.error(f"its JSON goes on after the array has ended, near byte {self._consumed:,}")
            return None
        brackets = self._brackets()
        closed = brackets.position[brackets.depth < 0]
        self.is_unterminated |= len(closed) == 0
        if len(closed) and self._text[closed[0] + 1 :].strip(_SPACE + b"\0"):
            raise self._file.error("its JSON goes on after the object has ended")
        try:
            after = self._text[: closed[0] + 1] if len(closed) else b"}"
            return self._parse_leniently(parse, self._before + b"]" + after)
        except RecursionError:
            raise self._file.too_deep() from None

    def _read_on(self) -> bool:
        """Doubles the text at least, so that looking through it again stays linear."""
        self._file.check_held(len(self._text))
        blocks, size = [self._text], 0
        for block in self._blocks:
            blocks.append(block)
            size += len(block)
            if size > len(self._text):
                break
        self._text = b"".join(blocks)
        return size > 0

    def _take(self, size: int) -> bytes:
        self._consumed += size
        taken, self._text = self._text[:size], self._text[size:]
        return taken

    def _brackets(self) -> _Brackets:
        brackets = _Brackets.of(self._text)
        self._file.check_nesting(int(brackets.depth.max(initial=0)))
        return brackets

    def _open(self) -> None:
        while self._read_on():
            brackets = self._brackets()
            if self._text.lstrip(_SPACE).startswith(b"["):
                self._take(int(brackets.position[0]) + 1)
                return
            for key in _EVENTS_KEY.finditer(self._text):
                index = np.searchsorted(brackets.position, key.end() - 1)
                if key.end() - 1 in brackets.position[index : index + 1] and brackets.depth[index] == 2:
                    self._before = self._take(key.end())
                    return
            if (brackets.depth <= 0).any():
                raise self._file.error("it is JSON without a traceEvents array")
        raise self._file.error("its JSON is cut off before the first event")

    def _guess_cut(self) -> int:
        """Just after the comma before the last thing that begins as the first event does, or 0."""
        first = _FIRST_KEY.search(self._text, 0, 4096)
        last = self._text.rfind(first[0]) if first else 0
        comma = self._text.rfind(b",", max(last - 4096, 0), last)
        return comma + 1 if comma > 0 and not self._text[comma + 1 : last].strip(_SPACE) else 0

    def _count_to_cut(self, has_more: bool) -> tuple[bytes, int, bool]:
        """The whole events that the text holds, how much of it they use up, and whether the array goes on."""
        brackets = self._brackets()
        closed, ends = brackets.position[brackets.depth < 0], brackets.position[brackets.depth == 0]
        if len(closed):
            end = int(closed[0])
            while self._read_on():
                pass
            return _without_commas(self._text[:end]), end + 1, False
        end = int(ends[-1]) + 1 if len(ends) else 0
        if has_more:
            return _without_commas(self._text[:end]), end, True
        self.is_unterminated, self.ends_inside_event = True, bool(self._text[end:].strip(_SPACE + b",\0"))
        # A bare array is made to be written as the program runs. An object is written at once.
        if self.ends_inside_event and self._before:
            raise self._file.error("its JSON is cut off in the middle of an event")
        return _without_commas(self._text[:end]), len(self._text), False

    def _parse_leniently(self, parse: Callable[[bytes], Parsed], text: bytes) -> Parsed:
        """Tools write NaN, control characters and bytes that are no UTF-8, which Python's own parser can take."""
        try:
            return parse(text)
        except (msgspec.DecodeError, UnicodeError):
            pass
        try:
            # As strings, fractions keep all their digits.
            value = json.loads(text.decode(errors="replace"), strict=False, parse_float=str, parse_constant=str)
            return parse(json.dumps(value, ensure_ascii=False).encode(errors="replace"))
        except json.JSONDecodeError as error:
            where = f"near byte {self._consumed + error.pos:,}" if text[:1] == b"[" else "outside the events"
            raise self._file.error(f"its JSON is damaged {where} ({error.msg})") from None
        except (ValueError, msgspec.DecodeError) as error:
            raise self._file.error(f"its JSON is damaged ({error})") from None


def _without_commas(events: bytes) -> bytes:
    return events.strip(_SPACE).removeprefix(b",").removesuffix(b",")
