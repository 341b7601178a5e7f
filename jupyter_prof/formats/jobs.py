"""Which of the runs in a folder are the ranks of its newest job."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from itertools import accumulate
from pathlib import Path

from jupyter_prof.formats.source import LoadError
from jupyter_prof.model.recording import Recording

_RANK = re.compile(r"(?<![a-z])rank[-_ ]?([0-9]{1,9})(?![0-9])", re.IGNORECASE)
_OUR_FOLDER = re.compile(r".*_pid[0-9]+_rank([0-9]{1,9})_([0-9]{8}-[0-9]{6})(-[0-9]+)?")


@dataclass(frozen=True)
class Member:
    path: Path
    rank: int | None
    start_s: float = 0.0
    """Unix time, or 0 if it is unknown."""
    end_s: float = 0.0
    recording: Recording | None = None
    fault: str = ""
    """Why there is no recording."""


def rank_in_name(path: Path) -> int | None:
    found = _OUR_FOLDER.fullmatch(path.name) or _RANK.search(path.name)
    return int(found[1]) if found else None


def named_as_other_ranks(traces: Sequence[Path], paths: Sequence[Path]) -> list[Path]:
    """A rank's file can be too damaged to be recognised, except by a name that differs only in its numbers."""
    ranks, forms = {None, *map(rank_in_name, traces)}, {re.sub("[0-9]+", "0", each.name) for each in traces}
    others = (each for each in paths if rank_in_name(each) not in ranks)
    return [each for each in others if re.sub("[0-9]+", "0", each.name) in forms]


def newest_job(paths: Sequence[Path], read: Callable[[Path], Recording]) -> list[Member]:
    """Its ranks, and the damaged runs that may be some. Empty if the newest run is no rank among others."""
    counts, stamps = Counter(map(rank_in_name, paths)), {path: _stamp(path) for path in paths}
    is_stamped = all(stamps.values())
    if is_stamped and len(counts) == 1:
        return []
    members = [_member(path, read) for path in (_last_two(stamps) if is_stamped else paths)]
    # A merged profile may have been saved beside its ranks.
    members = [each for each in members if not (each.recording and _is_merged(each.recording))]
    known = _with_times_of_damaged([each for each in members if each.rank is not None], stamps)
    job = _newest(known, counts if is_stamped else Counter(each.rank for each in known))
    if len(job) < 2:
        return []
    return sorted(job, key=lambda each: each.rank or 0) + [each for each in members if each.rank is None]


def _is_merged(recording: Recording) -> bool:
    return any(each.role == "rank" for each in recording.processes[:1])


def _stamp(path: Path) -> float:
    """The time in the name of a run folder, in an unknown zone. Otherwise 0."""
    found = _OUR_FOLDER.fullmatch(path.name)
    try:
        return datetime.strptime(found[2], "%Y%m%d-%H%M%S").replace(tzinfo=UTC).timestamp() if found else 0.0
    except ValueError:
        return 0.0


def _last_two(stamps: dict[Path, float]) -> list[Path]:
    """Of each rank. They show where the newest job begins, so the older ones need not be read."""
    by_rank: dict[int | None, list[Path]] = {}
    for path in sorted(stamps, key=lambda path: (stamps[path], len(path.name), path.name)):
        by_rank.setdefault(rank_in_name(path), []).append(path)
    return [path for paths in by_rank.values() for path in paths[-2:]]


def _member(path: Path, read: Callable[[Path], Recording]) -> Member:
    try:
        recording = read(path)
    except (LoadError, OSError) as error:
        fault = error.cause if isinstance(error, LoadError) else str(error.strerror or error).lower()
        return Member(path, rank_in_name(path), fault=fault)
    start_s = recording.provenance.started_at
    return Member(path, recording.provenance.rank, start_s, start_s + recording.start_s + recording.wall_s, recording)


def _with_times_of_damaged(members: list[Member], stamps: dict[Path, float]) -> list[Member]:
    """A sound run tells the zone of the times in the names."""
    zone_s = next((each.start_s - stamps[each.path] for each in members if each.start_s and stamps[each.path]), None)
    return [
        replace(each, start_s=stamps[each.path] + zone_s, end_s=stamps[each.path] + zone_s)
        if each.fault and stamps[each.path] and zone_s is not None
        else each
        for each in members
    ]


def _newest(members: list[Member], counts: Counter[int | None]) -> list[Member]:
    if _differ(members):
        return members
    if not all(each.start_s for each in members):
        return []
    members = sorted(members, key=lambda each: each.start_s)
    if len(set(counts.values())) == 1:
        # One job, run several times. This needs no agreement between the hosts' clocks.
        last = {each.rank: each for each in members}
        is_apart = all(each is last[each.rank] or each.end_s <= last[each.rank].start_s for each in members)
        return list(last.values()) if is_apart else []
    while not _differ(members):
        ends_s = accumulate((each.end_s for each in members), max)
        breaks_s = [later.start_s - end_s for end_s, later in zip(ends_s, members[1:], strict=False)]
        if max(breaks_s) < 0:
            return []
        members = members[breaks_s.index(max(breaks_s)) + 1 :]
    return members


def _differ(members: list[Member]) -> bool:
    return len({each.rank for each in members}) == len(members)
