"""What the listener could not hear, or had to mend."""

import os
import re
from collections.abc import Callable, Iterable, Iterator

from jupyter_prof.analysis.units import format_count
from jupyter_prof.analysis.wording import code
from jupyter_prof.backends.nvtx.listener import Contents, Label, Oddities

MOST_NAMED = 3


def _listed(names: Iterable[str]) -> str:
    distinct = list(dict.fromkeys(names))
    rest = f" and {len(distinct) - MOST_NAMED:,} more" if len(distinct) > MOST_NAMED else ""
    return ", ".join(map(code, distinct[:MOST_NAMED])) + rest


def _owner(path: str) -> str:
    """The package that a library belongs to, or else its file."""
    in_package = re.search(r".*/(?:site|dist)-packages/((?:nvidia/)?[^/.]+)", path)
    return in_package[1] if in_package else os.path.basename(path) or "python"


def unheard(libraries: list[str]) -> Iterator[str]:
    if libraries:
        yield (
            f"{_listed(map(_owner, libraries))} had started NVTX before we could listen, so those ranges are missing. "
            "Restart the kernel and run `%load_ext jupyter_prof` first, or run a script with `jupyter-prof run --nvtx`."
        )


def on_ranges(contents: Contents, name_of: Callable[[Label], str], invalid_names: Iterable[str]) -> Iterator[str]:
    labels, oddities = contents.labels[: contents.label_count], Oddities(*contents.oddities)
    if frequent := sorted((each for each in labels if each.dropped), key=lambda each: -each.dropped):
        kept, dropped = sum(each.kept for each in frequent), sum(each.dropped for each in frequent)
        yield (
            f"Only the first {kept:,} of {kept + dropped:,} NVTX ranges and marks of {_listed(map(name_of, frequent))} "
            "were kept. Use --schedule to record later steps."
        )
    if left_open := [each for each in labels if each.left_open]:
        count = format_count(sum(each.left_open for each in left_open), "NVTX range")
        names = _listed(map(name_of, left_open))
        yield f"Closed {count} that the run or a thread had left open: {names}."
    if oddities.unbalanced:
        yield f"Ignored {format_count(oddities.unbalanced, 'unbalanced NVTX call')}: a pop or an end of no open range."
    if oddities.began_earlier:
        yield f"Left out {format_count(oddities.began_earlier, 'NVTX range')} that began before the run."
    if oddities.too_many_open:
        yield f"Left out {format_count(oddities.too_many_open, 'NVTX range')} that began while too many were open."
    if oddities.too_many_names:
        yield (
            f"There were too many distinct NVTX names, so `(too many names)` stands for {oddities.too_many_names:,} "
            "ranges and marks. Put a counter in the payload, not in the name."
        )
    if oddities.structured:
        yield f"Left out {format_count(oddities.structured, 'structured NVTX payload')}: only single numbers are read."
    if invalid_names:
        yield f"NVTX names that are not UTF-8 are shown with escapes: {_listed(invalid_names)}."
