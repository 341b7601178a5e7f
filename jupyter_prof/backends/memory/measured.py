"""What either way of measuring hands over."""

from typing import NamedTuple


class Site(NamedTuple):
    """A user's line, as it was compiled."""

    file: str
    function: str
    first_line: int
    line: int
    stand_in: int
    """The site that takes its place if it has no source, or 0."""


class Measured(NamedTuple):
    """Points are in order of time. `_memory.pyi` gives their form."""

    sites: list[Site]
    """Site 0 is no line. There are none where lines cannot be told apart."""
    whole: bytes
    lines: bytes
    resolution_s: float
    """Changes that are closer together than this can have been merged."""
    notes: tuple[str, ...] = ()
