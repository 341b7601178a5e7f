"""line_profiler's statistics, for `python -m line_profiler` and `load_stats`."""

import pickle
from collections import defaultdict
from collections.abc import Iterator

from line_profiler import LineStats

from jupyter_prof.analysis.totals import Totals
from jupyter_prof.formats.export import NothingToExportError, well_formed

UNIT_S = 1e-9


def encode(totals: Totals) -> Iterator[bytes]:
    recording, lines = totals.recording, totals.lines
    if not len(lines):
        raise NothingToExportError("it has no lines")
    timings: dict[tuple[str, int, str], list[tuple[int, int, int]]] = defaultdict(list)
    columns = lines.function, lines.line, lines.hits, lines.total_s
    for index, line, hits, total_s in zip(*(column.tolist() for column in columns), strict=True):
        function = recording.functions[index]
        key = well_formed(recording.sources[function.source].file), int(function.line), well_formed(function.name)
        # line_profiler divides by the hits, and a sampled line or the rest of a statement has none.
        timings[key].append((line, max(hits, 1), round(total_s / UNIT_S)))
    yield pickle.dumps(LineStats(dict(timings), UNIT_S), 4)
