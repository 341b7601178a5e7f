"""Finds files whose functions `%autoreload` has patched in place, which leaves them with wrong line numbers."""

import os
import re
import sys
from collections.abc import Iterator

from jupyter_prof.model.recording import Function, Recording, Source

PATCHER = "IPython.extensions.deduperreload.deduperreload"


def reload_notes(recording: Recording) -> Iterator[str]:
    if PATCHER not in sys.modules:
        return
    pairs = ((each, recording.sources[each.source]) for each in recording.functions if each.has_lines)
    for file in dict.fromkeys(source.file for function, source in pairs if _is_misplaced(function, source)):
        yield (
            f"The code of {os.path.basename(file)} no longer has that file's line numbers, so its rows show the wrong "
            "lines. %autoreload does this when it patches a function. Use `%autoreload 2 --full`, and save the file."
        )


def _is_misplaced(function: Function, source: Source) -> bool:
    name = function.name.rpartition(".")[2]
    if not (name.isidentifier() and name != "__annotate__" and source.text and os.path.isabs(source.file)):
        return False
    return not re.match(rf"\s*(@|(async\s+)?(def|class|type)\s+{name}\b)", source.line(function.line))
