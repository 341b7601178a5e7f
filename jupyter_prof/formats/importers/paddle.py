"""PaddlePaddle's debug log, as saved from its standard error: the operators' times, and the forward graph."""

import codecs
import re
from collections.abc import Iterator
from dataclasses import replace

from jupyter_prof.formats.importers.labels import Label, Numbering, Track
from jupyter_prof.formats.importers.paddle_graph import link
from jupyter_prof.formats.importers.paddle_log import parse
from jupyter_prof.formats.importers.trace import Trace
from jupyter_prof.formats.source import InputFile
from jupyter_prof.model.graph_builder import CUT_NOTE, GraphBuilder
from jupyter_prof.model.recording import Recording

LONGEST_LINE = 4096
"""Only the end of a longer one is kept: a message can follow a progress bar."""
SEARCHED_BYTES = 64 << 20
_SIGN = re.compile(r"(Forward Debug Info \{|=Running_AD_API: \w+=+)[ \t]*(\r|$)", re.MULTILINE)
"""It ends its line, as it cannot within a string of JSON."""


def recognises(file: InputFile) -> bool:
    return bool(_SIGN.search(file.text_head))


def begins_late(file: InputFile) -> bool:
    """A program can write much before its first operator."""
    searched = 0
    for line in _lines(file) if "\0" not in file.text_head else ():
        searched += len(line) + 1
        if _SIGN.search(line) or searched > SEARCHED_BYTES:
            return searched <= SEARCHED_BYTES
    return False


def _lines(file: InputFile) -> Iterator[str]:
    rest = ""
    for text in codecs.iterdecode(file.blocks(), file.encoding, "replace"):
        *lines, rest = (rest[-LONGEST_LINE:] + text).replace("\r", "\n").split("\n")
        yield from (each[-LONGEST_LINE:] for each in lines)
    yield rest[-LONGEST_LINE:]


def read(file: InputFile) -> Recording:
    log = parse(_lines(file))
    if not log.calls:
        raise file.error("it is a log of PaddlePaddle without a whole record of an operator")
    trace, threads = Trace("paddle"), Numbering[int]()
    trace.skipped.update(log.skipped)
    trace.add_spans(
        [trace.labels[Label(each.operator, "op")] for each in log.calls],
        [threads[each.thread] for each in log.calls],
        [each.start_us * 1000 for each in log.calls],
        [max(each.end_us - each.start_us, 0) * 1000 for each in log.calls],
    )
    for thread in threads:
        trace.add_track(Track(f"Thread {thread}"))
    builder = GraphBuilder("paddle")
    trace.notes += link(log.calls, builder, -min(each.start_us for each in log.calls) / 1e6)
    trace.notes += [CUT_NOTE] * builder.is_cut
    if log.first_us is None:
        trace.notes.append("The log's lines have no times, so the operators have none.")
    return replace(trace.recording(), graph=builder.graph() if builder.operators else None)
