"""`jp.load`: tells from its content what a file or folder is, and hands it to that format's reader."""

import errno
import math
import os
from dataclasses import replace
from numbers import Integral, Real
from pathlib import Path

from jupyter_prof.formats import journal, jprof
from jupyter_prof.formats.importers import chrome, mindspore, nsight, paddle, plssvm, pstats
from jupyter_prof.formats.source import InputFile, Limits
from jupyter_prof.model.recording import Recording
from jupyter_prof.profile import Profile

MOST_LISTED, DEEPEST_RUN = 10, 2


def load(
    path: str | os.PathLike[str],
    *,
    frequency_mhz: float | None = None,
    document: int | None = None,
    max_unpacked_mb: float = Limits.max_unpacked_mb,
    max_nesting: int = Limits.max_nesting,
) -> Profile:
    """Load a `.jprof` file, a run folder, or another profiler's trace. The content decides, not the name.

    Args:
        frequency_mhz: The rate of the counter whose ticks are the times in MindSpore's binary files.
        document: Which run of a PLSSVM file to load, from 0. By default all, one after the other.
        max_unpacked_mb: What a compressed file may unpack to.
        max_nesting: How deep lists and mappings may lie inside each other.

    Raises:
        ValueError: It is empty, cut off, damaged, past a limit or in no format that is known.
        OSError: It is missing or cannot be read.
    """
    _check_positive(max_unpacked_mb=max_unpacked_mb, max_nesting=max_nesting)
    if frequency_mhz is not None:
        _check_positive(frequency_mhz=frequency_mhz)
        if math.isinf(frequency_mhz):
            raise ValueError("frequency_mhz has to be finite.")
    if document is not None and (isinstance(document, bool) or not isinstance(document, Integral)):
        raise TypeError(f"document is a whole number, not {type(document).__name__}.")
    file = InputFile(Path(os.path.expanduser(os.fsdecode(path))), Limits(max_unpacked_mb, max_nesting))
    if not os.fspath(path) or not file.path.exists():
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), os.fspath(path))
    if file.path.is_dir():
        file = replace(file, path=_only_run(file))
    if file.path.is_dir():
        return Profile(mindspore.read_run(file, frequency_mhz))
    if not file.path.is_file():
        raise file.error("it is no regular file, so it cannot be read more than once")
    if file.head.startswith(jprof.MAGIC):
        saved = jprof.read(file)
        return Profile(saved.recording, saved.change)
    return Profile(_read(file, frequency_mhz, document))


def _check_positive(**options: object) -> None:
    for name, value in options.items():
        if isinstance(value, bool) or not isinstance(value, Real):
            raise TypeError(f"{name} is a number, not {type(value).__name__}.")
        if not float(value) > 0:
            raise ValueError(f"{name} has to be above 0, not {value}.")


def _read(file: InputFile, frequency_mhz: float | None, document: int | None) -> Recording:
    if file.head.startswith(journal.MAGIC):
        return journal.read(file)
    for importer in (nsight, pstats, paddle, chrome):
        if importer.recognises(file):
            recording: Recording = importer.read(file)
            return recording
    if mindspore.recognises(file):
        return mindspore.read(file, frequency_mhz)
    if plssvm.recognises(file):
        return plssvm.read(file, document)
    if paddle.begins_late(file):
        return paddle.read(file)
    if not file.text_head.strip():
        raise file.error("it is empty")
    if any(magic.startswith(file.head) for magic in (jprof.MAGIC, journal.MAGIC, nsight.SQLITE, nsight.REPORT)):
        raise file.error("it is cut off within its first bytes")
    if file.path.name.endswith(".xplane.pb"):
        raise file.error("its format is unknown (JAX writes the same trace beside it, as a .trace.json.gz file)")
    raise file.error("its format is unknown")


def _run_in(folder: Path) -> Path | None:
    """Our file in it, or itself if it is MindSpore's."""
    ours = (folder / name for name in (jprof.FILE_NAME, journal.FILE_NAME))
    return next(filter(Path.is_file, ours), folder if mindspore.is_run(folder) else None)


def _only_run(folder: InputFile) -> Path:
    """The nearest run folders count. Failing those, the files that are in a format of ours or another tool's."""
    level, runs = [folder.path], dict[Path, Path]()
    for _ in range(DEEPEST_RUN + 1):
        readable = [each for each in level if os.access(each, os.R_OK | os.X_OK)]
        if runs := {each: run for each in readable if (run := _run_in(each))}:
            break
        level = [child for each in readable for child in _visible(each) if child.is_dir()]
    runs = runs or {each: each for each in _traces_in(folder)}
    if len(runs) == 1:
        return next(iter(runs.values()))
    if not runs:
        raise folder.error("it is a folder that holds no run")
    names = [str(each.relative_to(folder.path)) for each in runs]
    listed = ", ".join(names[:MOST_LISTED]) + ", …" * (len(names) > MOST_LISTED)
    raise folder.error(f"it holds {len(names):,} runs ({listed}), so name one of them")


def _traces_in(folder: InputFile) -> list[Path]:
    """JAX writes to a dated folder beneath the one that it is given, and may add a copy for Perfetto."""
    for pattern in ("*", "*/*.trace.json.gz", "profile/*/*", "plugins/profile/*/*"):
        paths = sorted(each for each in folder.path.glob(pattern) if not each.name.startswith("."))
        if traces := [each for each in paths if _is_trace(replace(folder, path=each))]:
            return [each for each in traces if each.name != "perfetto_trace.json.gz"] or traces
    return []


def _visible(folder: Path) -> list[Path]:
    return sorted(each for each in folder.iterdir() if not each.name.startswith("."))


def _is_trace(file: InputFile) -> bool:
    try:
        if not file.path.is_file():
            return False
        is_chrome = chrome.recognises(file) and any(key in file.text_head for key in ('"traceEvents"', '"ph"'))
        is_ours = file.head.startswith((jprof.MAGIC, journal.MAGIC))
        return (
            is_ours or is_chrome or any(each.recognises(file) for each in (nsight, pstats, mindspore, plssvm, paddle))
        )
    except (ValueError, OSError):
        return False
