"""For each parser: sound inputs, the way to damage them, and what must hold whatever the input."""

import cProfile
import json
import marshal
import tempfile
import warnings
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from random import Random
from typing import NamedTuple

import journal_parts
import rich_runs
import traces
from formats import test_load, test_load_chrome, test_load_gpu, test_load_paddle, test_load_tools
from stress import mutations

import jupyter_prof as jp
from jupyter_prof.contract.schedule import Schedule
from jupyter_prof.formats import jprof
from jupyter_prof.formats.export.names import ENDINGS
from jupyter_prof.formats.packed import Saved
from jupyter_prof.formats.source import LoadError
from jupyter_prof.ipython import arguments
from jupyter_prof.views.report import mimebundle

TABLES = ["lines", "functions", "steps", "step_lines", "processes", "process_steps", "process_lines", "gpus", "spans"]
SAVED = Path(__file__).parents[1] / "formats/saved"


def use(profile, folder):
    start_s = profile._recording.start_s
    assert str(profile) and mimebundle(profile._summary)
    for table in [*TABLES, "counters", "events", "entries"]:
        getattr(profile, table)
    assert str(profile.between(start_s, start_s + (profile.wall_s / 2 or 1)))
    for number in profile.steps.step[-1:]:
        assert str(profile.step(number))
    for format in ENDINGS.keys() - {"html"}:
        try:
            profile.export(folder / format, format)
        except ValueError as error:
            assert "cannot be exported as" in str(error)
    assert jp.load(folder / "jprof").wall_s == profile.wall_s


def check_file(data):
    """Returns whether it was taken. Then it also shows and exports."""
    with tempfile.TemporaryDirectory() as name, warnings.catch_warnings(action="error"):
        path = traces.written(Path(name), data)
        try:
            profile = jp.load(path)
        except LoadError:
            return False
        use(profile, path.parent)
    return True


def check_line(data):
    line, is_taken = data.decode(errors="surrogateescape"), False
    for is_cell in (True, False):
        with suppress(jp.OptionError):
            is_taken = bool(repr(arguments.parse(line, is_cell, {}, str)))
    return is_taken


def check_schedule(data):
    try:
        schedule = Schedule.parse(data.decode(errors="surrogateescape"))
    except jp.OptionError:
        return False
    assert schedule(schedule.next_busy_step(0))
    return True


def _made(write):
    with tempfile.TemporaryDirectory() as name:
        write(path := Path(name, "input"))
        return path.read_bytes()


def _our_files():
    runs = ["full", "scheduled", "cells", "trainer", "annotated", "caused", "operators"]
    recordings = [getattr(rich_runs, f"{each}_run")() for each in runs] + [
        jp.load(SAVED / "version-1.jprof")._recording
    ]
    for data in [json.dumps(test_load_gpu.random_trace(Random(3))), test_load_paddle.NAMED]:
        with tempfile.TemporaryDirectory() as name:
            recordings.append(traces.loaded(Path(name), data)._recording)
    return [_made(lambda path, each=each: jprof.write(path, Saved(each), None)) for each in recordings]


def _journals():
    whole = rich_runs.full_run()
    parts = journal_parts.parts_of(whole, [whole.wall_s / 3, whole.wall_s / 2])
    return [(SAVED / "version-1.jprofj").read_bytes(), _made(lambda path: journal_parts.write(path, parts))]


def _chrome_traces():
    exported = _made(lambda path: jp.load(SAVED / "version-1.jprof").step(1).export(path, "chrome"))
    paired = [{"ph": phase, "name": "a", "ts": at, "id": 1, "pid": 1, "tid": 1} for at, phase in enumerate("BbsXfneE")]
    made = [test_load.EVENTS + paired, test_load_chrome.training(steps=3), test_load_gpu.random_trace(Random(3))]
    return [exported, *(json.dumps(each).encode() for each in made)]


def _statistics():
    with cProfile.Profile() as profile:
        json.dumps([[1]], indent=1)
    profile.create_stats()
    return [marshal.dumps(profile.stats)]


def _databases():
    return [_made(lambda path: traces.database(path, **test_load_tools.NSIGHT_TABLES))]


def _lines():
    return [
        b"--exact --level all -f a.b -m 'c d' --skip=/e --step 3 --name \"f\" -v g --buffer-mb 16 --view text # h",
        b"-q --schedule wait=1,active=2 --output-dir x --with torch --dask client --nvtx -- train(1, [2])",
        b"--dask {client} --memory --sync train(-x)",
    ]


class Parser(NamedTuple):
    inputs: Callable[[], list[bytes]]
    mutate: Callable[[bytes, Random], bytes]
    check: Callable[[bytes], bool] = check_file


PARSERS = {
    "jprof": Parser(cache(_our_files), mutations.of_frames),
    "journal": Parser(cache(_journals), mutations.of_frames),
    "chrome": Parser(cache(_chrome_traces), mutations.of_json),
    "pstats": Parser(cache(_statistics), mutations.of_marshal),
    "mindspore": Parser(lambda: [test_load_tools.RANGES], mutations.of_bytes),
    "paddle": Parser(lambda: [test_load_paddle.NAMED.encode()], mutations.of_text),
    "plssvm": Parser(lambda: [test_load_tools.plssvm().encode()], mutations.of_text),
    "nsys": Parser(cache(_databases), mutations.of_database),
    "line": Parser(_lines, mutations.of_text, check_line),
    "schedule": Parser(lambda: [b"wait=1,warmup=1,active=3,repeat=2,skip_first=0"], mutations.of_text, check_schedule),
}


def damaged_input(name, seed):
    parser, chance = PARSERS[name], Random(f"{name} {seed}")
    data = chance.choice(parser.inputs())
    for _ in range(chance.choice([1, 1, 2, 4])):
        data = parser.mutate(data, chance)
    return chance.choice([mutations.of_bytes, mutations.of_text])(data, chance) if chance.random() < 0.15 else data
