"""The formats of other tools, one to a module. Each module's `encode` takes `Totals` and yields the file's bytes."""

import json
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

NO_GRAPH = "it has no operator graph, which --graph captures"


class NothingToExportError(ValueError):
    """The profile lacks what a format is made of. The message is a clause, such as `it has no lines`."""


def well_formed(text: str) -> str:
    """Spell out lone surrogates, which no other tool can read."""
    return text if text.isascii() else text.encode("utf-8", "backslashreplace").decode()


def json_text(value: Any) -> str:
    """ASCII, so that it is read the same in any locale."""
    return json.dumps(value, separators=(",", ":"), allow_nan=False)


def json_items(items: Iterable[str]) -> Iterator[bytes]:
    """With commas between, a few at a time: a run can have millions of spans."""
    rest, separator = iter(items), ""
    while batch := ",\n".join(islice(rest, 10_000)):
        yield (separator + batch).encode()
        separator = ",\n"
