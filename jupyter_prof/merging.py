"""`jp.merge`: the profiles of several ranks, as one."""

import os
from collections.abc import Hashable, Iterable, Mapping

from jupyter_prof.analysis.ranks.merging import merge_ranks
from jupyter_prof.analysis.ranks.names import has_ranks
from jupyter_prof.model.recording import Recording
from jupyter_prof.model.text import kind_of
from jupyter_prof.profile import Profile


def merge(profiles: Iterable[Profile]) -> Profile:
    """Join the profiles of ranks, engines or workers. Each is a process, and their steps line up by number.

    Raises:
        TypeError: One of them is no `Profile`.
        ValueError: There is none, or one is there twice.
    """
    if isinstance(profiles, str | bytes | os.PathLike | Mapping) or not isinstance(profiles, Iterable):
        raise TypeError(f"jp.merge takes a list of profiles, not {kind_of(profiles)}.{_hint(profiles)}")
    runs: dict[Hashable, tuple[int, Recording]] = {}
    for position, profile in enumerate(profiles):
        if not isinstance(profile, Profile):
            raise TypeError(f"Item {position} is {kind_of(profile)}, not a Profile.{_hint(profile)}")
        earlier, _ = runs.setdefault(_identity(profile._recording), (position, profile._recording))
        if earlier != position:
            raise ValueError(f"Items {earlier} and {position} are the same profile, whose costs would count twice.")
    _check_ranks_differ([run for _, run in runs.values()])
    if not runs:
        raise ValueError("There are no profiles to merge.")
    return Profile(merge_ranks([run for _, run in runs.values()]))


def _check_ranks_differ(runs: list[Recording]) -> None:
    """A merged profile knows each of its runs by host, process and length."""
    merged: dict[Hashable, tuple[int, str]] = {}
    for position, run in sorted(enumerate(runs), key=lambda each: not has_ranks(each[1])):
        ranks = {
            (each.host, each.process_id, each.duration_s): each.name for each in run.processes if each.role == "rank"
        }
        for key in ranks or [(run.provenance.host, run.provenance.process_id, run.wall_s)]:
            if key[1] and key in merged:
                holder, name = merged[key]
                raise ValueError(f"Items {holder} and {position} both hold {name}, whose costs would count twice.")
        merged.update({key: (position, name) for key, name in ranks.items()})


def _hint(value: object) -> str:
    return " To join files, give them to jp.load." * isinstance(value, str | bytes | os.PathLike)


def _identity(run: Recording) -> Hashable:
    """The same for a run that was loaded twice, if it says when it began."""
    origin = run.provenance
    if not origin.started_at:
        return id(run)
    names = tuple(each.name for each in run.processes)
    return origin.started_at, origin.host, origin.process_id, origin.rank, run.name, run.start_s, run.wall_s, names
