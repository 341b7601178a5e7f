"""Writes a profile to a file: whole, as `.jprof`, or in the format of another tool."""

import importlib
import os
import uuid
import warnings
import zlib
from collections.abc import Iterable, Iterator
from html import escape
from pathlib import Path

from jupyter_prof.analysis.report.summary import Summary
from jupyter_prof.formats import jprof
from jupyter_prof.formats.export import NO_GRAPH, NothingToExportError
from jupyter_prof.formats.export.names import choose_format
from jupyter_prof.formats.files import append_to_file, as_path, replace_file
from jupyter_prof.formats.packed import Saved
from jupyter_prof.views.graph.svg import picture
from jupyter_prof.views.labels import printable
from jupyter_prof.views.page import page
from jupyter_prof.views.payload import payload
from jupyter_prof.views.still import still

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


def export(summary: Summary, path: str | os.PathLike[str], format: str | None = None) -> None:
    path = as_path(path)
    format, is_gzipped = choose_format(path, format)
    if format == "jprof":
        save(summary, path)
    elif format == "html":
        replace_file(path, [_document(summary).encode()])
    elif format == "svg":
        if not (graph := summary.recording.graph):
            raise ValueError(f"This profile cannot be exported as svg: {NO_GRAPH}.")
        replace_file(path, [picture(graph).encode()])
    elif format == "yaml":
        append_to_file(path, _before_next_document(path) + b"".join(_encode(summary, format)))
    else:
        content = _encode(summary, format)
        replace_file(path, _gzipped(content) if is_gzipped else content)


def _encode(summary: Summary, format: str) -> Iterator[bytes]:
    try:
        yield from importlib.import_module(f"jupyter_prof.formats.export.{format}").encode(summary.totals)
    except NothingToExportError as lack:
        raise ValueError(f"This profile cannot be exported as {format}: {lack}.") from None


def _gzipped(chunks: Iterable[bytes]) -> Iterator[bytes]:
    packer = zlib.compressobj(5, wbits=16 + zlib.MAX_WBITS)
    yield from map(packer.compress, chunks)
    yield packer.flush()


def _document(summary: Summary) -> str:
    title = escape(printable(summary.recording.name or summary.headline.replace("`", "")))
    report = page(still(summary), payload(summary, MOST_PAYLOAD_BYTES), uuid.uuid4().hex)
    return (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width,initial-scale=1">'
        f'<link rel="icon" href="data:,"><title>{title}</title></head>\n'
        f'<body style="max-width:1200px;margin:24px auto;padding:0 16px;font:14px system-ui,sans-serif">{report}'
        "</body></html>\n"
    )


def _before_next_document(path: Path) -> bytes:
    """`---` has to begin a line."""
    if not (path.is_file() and path.stat().st_size):
        return b""
    with path.open("rb") as stream:
        if b"\0" in stream.read(1024):
            raise ValueError(f"YAML is appended to a file that exists, but {path} is not UTF-8 text.")
        stream.seek(-1, os.SEEK_END)
        return b"" if stream.read(1) == b"\n" else b"\n"
