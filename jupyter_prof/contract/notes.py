"""The notes of a run. A backend may have something to say at every step, so they are bounded."""

from collections.abc import Iterable
from typing import Self

MOST_OF_A_KIND, MOST_NOTES = 20, 500
LEFT_OUT = "Further notes were left out, since there were too many."

_WITHOUT_DIGITS = dict.fromkeys(map(ord, "0123456789.,"))


class Notes(list[str]):
    """Each is there once. Those that differ only in their figures are of one kind."""

    def __init__(self) -> None:
        self._kinds: dict[str, int] = {}

    def append(self, note: str) -> None:
        if note in self:
            return
        kind = note.translate(_WITHOUT_DIGITS)
        if len(self) < MOST_NOTES and self._kinds.get(kind, 0) < MOST_OF_A_KIND:
            self._kinds[kind] = self._kinds.get(kind, 0) + 1
            super().append(note)
        elif LEFT_OUT not in self:
            super().append(LEFT_OUT)

    def withdraw(self, note: str) -> None:
        """Makes room for the note that outdates it. It may have been left out."""
        if note in self:
            self.remove(note)
            self._kinds[note.translate(_WITHOUT_DIGITS)] -= 1

    def __iadd__(self, notes: Iterable[str]) -> Self:  # type: ignore[misc, override]
        for note in list(notes):
            self.append(note)
        return self
