"""Writes a profile to a file: whole, as `.jprof`, or in the format of another tool."""

import os
import warnings

from jupyter_prof.analysis.summary import Summary
from jupyter_prof.formats import jprof
from jupyter_prof.formats.files import as_path
from jupyter_prof.formats.packed import Saved
from jupyter_prof.views.payload import payload

MOST_PAYLOAD_BYTES = 4_000_000
"""A file can hold a finer report than a notebook's output."""


def save(summary: Summary, path: str | os.PathLike[str]) -> None:
    path, packed, fault = as_path(path), None, ""
    try:
        packed = payload(summary, MOST_PAYLOAD_BYTES)
    except Exception as error:
        # A recording that trips the report is still worth keeping.
        fault = f"{type(error).__name__}: {error}"
    jprof.write(path, Saved(summary.recording, summary.change), packed)
    if fault:
        warnings.warn(f"{path} was saved without a report for JupyterLab's file viewer ({fault}).", stacklevel=3)
