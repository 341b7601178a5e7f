"""One of a profile's tables, for spreadsheets: the lines, or else the finest that it has."""

import csv
import re
from collections.abc import Iterator

from jupyter_prof.analysis import frames
from jupyter_prof.analysis.totals import Totals
from jupyter_prof.formats.export import NothingToExportError, well_formed

ROWS_AT_ONCE = 100_000
_FORMULA = re.compile(r"[\t\r\n]|\s*[-+=@\uff0d\uff0b\uff1d\uff20]")


def encode(totals: Totals) -> Iterator[bytes]:
    recording = totals.recording
    if len(totals.lines):
        table = frames.lines_frame(totals)
    elif len(totals.functions):
        table = frames.functions_frame(totals)
    elif len(recording.spans) or len(recording.steps):
        table = frames.spans_frame(recording)
    else:
        raise NothingToExportError("it has no lines, functions, spans or steps")
    for name in table.columns:
        if table[name].dtype.kind == "O":
            table[name] = [_as_text(value) if isinstance(value, str) else value for value in table[name]]
    yield f"{','.join(table.columns)}\r\n".encode()
    for first in range(0, len(table), ROWS_AT_ONCE):
        rows = table.iloc[first : first + ROWS_AT_ONCE]
        # All text is quoted, since a spreadsheet may also split at semicolons and tabs.
        yield rows.to_csv(index=False, header=False, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\r\n").encode()


def _as_text(text: str) -> str:
    text = well_formed(text).replace("\0", "\\x00")
    return f"'{text}" if _FORMULA.match(text) else text
