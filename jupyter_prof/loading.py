"""`jp.load`: tells from its content what a file or folder is, and hands it to that format's reader."""

import errno
import math
import os
from collections.abc import Iterable
from dataclasses import dataclass, replace
from numbers import Integral, Real
from pathlib import Path

from jupyter_prof.analysis.ranks.merging import merge_ranks, missing_ranks
from jupyter_prof.analysis.ranks.names import has_ranks
from jupyter_prof.analysis.units import format_count
from jupyter_prof.analysis.wording import code
from jupyter_prof.formats import journal, jprof
from jupyter_prof.formats.importers import chrome, mindspore, nsight, paddle, plssvm, pstats
from jupyter_prof.formats.jobs import named_as_other_ranks, newest_job, rank_in_name
from jupyter_prof.formats.packed import Saved
from jupyter_prof.formats.source import InputFile, Limits, LoadError
from jupyter_prof.merging import merge
from jupyter_prof.model.recording import Recording
from jupyter_prof.model.text import kind_of
from jupyter_prof.profile import Profile

MOST_LISTED, DEEPEST_RUN = 10, 2
_Path = str | os.PathLike[str]


def load(
    path: str | os.PathLike[str] | Iterable[str | os.PathLike[str]],
    *,
    frequency_mhz: float | None = None,
    document: int | None = None,
    max_unpacked_mb: float = Limits.max_unpacked_mb,
    max_nesting: int = Limits.max_nesting,
) -> Profile:
    """Load a `.jprof` file, a run folder, or another profiler's trace. The content decides, not the name.

    A list of them, or a folder with the ranks of a job, is joined as by `jp.merge`.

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
    loader = _Loader(Limits(max_unpacked_mb, max_nesting), frequency_mhz, document)
    if isinstance(path, str | bytes | os.PathLike):
        return loader.load(path)
    return merge(map(loader.load, _listed(path)))


def _listed(paths: Iterable[_Path]) -> list[_Path]:
    if not isinstance(paths, Iterable):
        raise TypeError(f"jp.load takes a path or a list of paths, not {kind_of(paths)}.")
    seen: dict[str, _Path] = {}
    for position, each in enumerate(paths):
        if not isinstance(each, str | bytes | os.PathLike):
            hint = " To join profiles, use jp.merge." * isinstance(each, Profile)
            raise TypeError(f"Item {position} is {kind_of(each)}, not a path.{hint}")
        if (real := os.path.realpath(os.path.expanduser(os.fsdecode(each)))) in seen:
            raise ValueError(f"{os.fsdecode(each)} is in the list twice, so its costs would count twice.")
        seen[real] = each
    if not seen:
        raise ValueError("The list of files to load is empty.")
    return list(seen.values())


@dataclass(frozen=True)
class _Loader:
    limits: Limits
    frequency_mhz: float | None
    document: int | None

    def load(self, path: _Path) -> Profile:
        file = InputFile(Path(os.path.expanduser(os.fsdecode(path))), self.limits)
        if not os.fspath(path) or not file.path.exists():
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), os.fspath(path))
        runs = _runs_in(file) if file.path.is_dir() else {file.path: file.path}
        if len(runs) > 1:
            return Profile(self._job(file, runs))
        saved = self._saved(*runs.values())
        is_named = file.path in runs
        return Profile(saved.recording if is_named else _as_lone_rank(saved.recording), saved.change)

    def _saved(self, path: Path) -> Saved:
        file = InputFile(path, self.limits)
        if path.is_dir():
            return Saved(_with_named_rank(mindspore.read_run(file, self.frequency_mhz), path))
        if not path.is_file():
            raise file.error("it is no regular file, so it cannot be read more than once")
        if file.head.startswith(jprof.MAGIC):
            return jprof.read(file)
        if file.head.startswith(journal.MAGIC):
            return Saved(journal.read(file))
        return Saved(_with_named_rank(_read(file, self.frequency_mhz, self.document), path))

    def _job(self, folder: InputFile, runs: dict[Path, Path]) -> Recording:
        names = {each: str(each.relative_to(folder.path)) for each in runs}
        job = newest_job(list(runs), lambda path: self._saved(runs[path]).recording)
        if not job:
            listed = ", ".join(list(names.values())[:MOST_LISTED]) + ", …" * (len(runs) > MOST_LISTED)
            raise folder.error(f"it holds {len(runs):,} runs ({listed}), so name one of them")
        if not (sound := [each.recording for each in job if each.recording]):
            raise LoadError(runs[job[0].path], job[0].fault)
        damaged = [each for each in job if each.fault]
        notes = [
            f"The run{f' of rank {each.rank}' * (each.rank is not None)} in {code(names[each.path])} is left out: "
            f"{each.fault}."
            for each in damaged[:MOST_LISTED]
        ]
        if len(damaged) > MOST_LISTED:
            notes.append(f"In all, {len(damaged):,} runs could not be read.")
        if others := len(runs) - len(job):
            notes.append(
                f"This is the newest job in its folder, which holds {format_count(others, 'other run')}. "
                "To join those, give jp.load a list of them."
            )
        whole = merge_ranks(sound)
        return replace(whole, notes=(*notes, *whole.notes))


def _as_lone_rank(recording: Recording) -> Recording:
    """The only run in a folder can be all that a job of several ranks left there."""
    origin = recording.provenance
    if origin.world_size < 2 or has_ranks(recording):
        return recording
    return replace(recording, notes=(*missing_ranks([origin.rank], origin.world_size), *recording.notes))


def _with_named_rank(recording: Recording, path: Path) -> Recording:
    """Most tools do not store the rank, so people put it in the name."""
    rank = recording.provenance.rank or rank_in_name(path) or 0
    return replace(recording, provenance=replace(recording.provenance, rank=rank))


def _check_positive(**options: object) -> None:
    for name, value in options.items():
        if isinstance(value, bool) or not isinstance(value, Real):
            raise TypeError(f"{name} is a number, not {type(value).__name__}.")
        if not float(value) > 0:
            raise ValueError(f"{name} has to be above 0, not {value}.")


def _read(file: InputFile, frequency_mhz: float | None, document: int | None) -> Recording:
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


def _runs_in(folder: InputFile) -> dict[Path, Path]:
    """What to read for each. The nearest run folders count, and failing those the files in a format that is known."""
    level, runs = [folder.path], dict[Path, Path]()
    for _ in range(DEEPEST_RUN + 1):
        readable = [each for each in level if os.access(each, os.R_OK | os.X_OK)]
        if runs := {each: run for each in readable if (run := _run_in(each))}:
            break
        level = [child for each in readable for child in _visible(each) if child.is_dir()]
    if not (runs := runs or {each: each for each in _traces_in(folder)}):
        raise folder.error("it is a folder that holds no run")
    return runs


def _traces_in(folder: InputFile) -> list[Path]:
    """JAX writes to a dated folder beneath the one that it is given, and may add a copy for Perfetto."""
    for pattern in ("*", "*/*.trace.json.gz", "profile/*/*", "plugins/profile/*/*"):
        paths = sorted(each for each in folder.path.glob(pattern) if not each.name.startswith("."))
        if traces := [each for each in paths if _is_trace(replace(folder, path=each))]:
            traces = [each for each in traces if each.name != "perfetto_trace.json.gz"] or traces
            return sorted([*traces, *named_as_other_ranks(traces, paths)])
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
