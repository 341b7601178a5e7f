"""The recent profiles of this process."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

from jupyter_prof.contract.context import LoopPlace, Target
from jupyter_prof.model.text import split_lines

if TYPE_CHECKING:
    from jupyter_prof.profile import Profile

MOST_PROFILES = 20
MOST_BYTES = 200_000_000


@dataclass(eq=False)
class Entry:
    profile: Profile
    identity: str
    step_loop: LoopPlace | None
    own_header: str | None
    """The text of that loop's first line, if it is in the profiled cell, whose file name changes with each edit."""
    _measured: tuple[int, int] = (-1, 0)
    """How many results had been worked out when the size was last taken, and that size."""

    @property
    def size(self) -> int:
        """With the DataFrames and the analyses, which are made when they are first asked for."""
        from jupyter_prof.profiler.sizes import held_bytes

        profile, totals = self.profile, self.profile._totals
        results = sum(len(vars(each)) for each in (profile, profile._summary, totals)) + len(totals.derived)
        if results != self._measured[0]:
            self._measured = results, held_bytes(profile)
        return self._measured[1]


_entries: list[Entry] = []


def last() -> Profile | None:
    """The newest profile, or `None` before the first."""
    return _entries[-1].profile if _entries else None


def history() -> list[Profile]:
    """Recent profiles, oldest first: at most 20, and fewer once they take 200 MB."""
    return [entry.profile for entry in _entries]


def remember(profile: Profile, target: Target, step_loop: LoopPlace | None) -> None:
    is_own = step_loop is not None and step_loop.file == target.file
    header = (
        "".join(split_lines(target.source.compiled)[step_loop.first_line - 1 :][:1]) if step_loop and is_own else None
    )
    _entries.append(Entry(profile, target.identity, step_loop, header))
    del _entries[:-MOST_PROFILES]
    while len(_entries) > 1 and sum(each.size for each in _entries) > MOST_BYTES:
        del _entries[0]


def _runs_of(target: Target) -> Iterator[Entry]:
    """The newest first."""
    return (each for each in reversed(_entries) if target.identity and each.identity == target.identity)


def previous_run(target: Target) -> Entry | None:
    return next(_runs_of(target), None)


def previous_complete_run(target: Target) -> Entry | None:
    return next((each for each in _runs_of(target) if not each.profile._recording.ending), None)


def previous_step_loop(target: Target) -> LoopPlace | None:
    entry = previous_run(target)
    if not entry or not entry.step_loop or entry.own_header is None:
        return entry.step_loop if entry else None
    lines, (_, first, last) = split_lines(target.source.compiled), entry.step_loop
    same = [number for number, line in enumerate(lines, 1) if line == entry.own_header]
    if not same:
        return None
    line = min(same, key=lambda number: abs(number - first))
    return LoopPlace(target.file, line, line + last - first)
