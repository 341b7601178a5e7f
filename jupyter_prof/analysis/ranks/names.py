"""Makes ranks of runs: what each is called, and in which order they come."""

from collections.abc import Sequence
from dataclasses import replace

from jupyter_prof.analysis.reshaping.combining import as_process, as_rank, with_values_of
from jupyter_prof.model.recording import Process, Recording


def as_named_ranks(runs: Sequence[Recording]) -> tuple[list[Recording], bool]:
    """Also whether they go by their own rank numbers, which then give the order."""
    held = [_rank_numbers(run) for run in runs]
    numbers = [number for each in held for number in each]
    if len(set(numbers)) == len(numbers) and min(numbers) >= 0:
        order = sorted(range(len(runs)), key=lambda index: min(held[index]))
        named = [_as_rank(runs[index], f"rank {held[index][0]}", held[index][0], keeps_names=True) for index in order]
        if _differ(named):
            return named, True
    if all(run.name for run in runs):
        named = [_as_rank(run, run.name, run.provenance.rank if any(numbers) else -1) for run in runs]
        if _differ(named):
            return named, False
    if not any(numbers) and not any(map(has_ranks, runs)):
        return [_as_rank(run, f"rank {position}", position) for position, run in enumerate(runs)], False
    return [_as_rank(run, f"run {position}", run.provenance.rank) for position, run in enumerate(runs, 1)], False


def has_ranks(run: Recording) -> bool:
    return any(each.role == "rank" for each in run.processes)


def _rank_numbers(run: Recording) -> list[int]:
    return [each.rank for each in run.processes if each.role == "rank"] or [run.provenance.rank]


def _differ(runs: list[Recording]) -> bool:
    names = [each.name for run in runs for each in run.processes]
    return len(set(names)) == len(names)


def _as_rank(run: Recording, name: str, rank: int, keeps_names: bool = False) -> Recording:
    """A run that has ranks already goes by theirs: as they are with `keeps_names`, and otherwise behind its own."""
    if has_ranks(run):
        return run if keeps_names else _behind(name, run)
    origin = run.provenance
    process = Process(name, "rank", "", origin.host, origin.process_id, rank, 1, run.start_s, run.wall_s)
    if not run.processes:
        return as_rank(as_process(run, process))
    run = _behind(name, run, with_values=False)
    own = run.processes[0].name
    lanes = tuple(replace(each, process=name) if each.process == own else each for each in run.lanes)
    return as_rank(replace(run, lanes=lanes, processes=(process, *run.processes[1:])))


def _behind(name: str, run: Recording, with_values: bool = True) -> Recording:
    processes = (
        replace(each, name=f"{name}: {each.name}", pool=each.pool and f"{name}: {each.pool}") for each in run.processes
    )
    lanes = (replace(each, process=f"{name}: {each.process}") for each in run.lanes)
    run = replace(run, processes=tuple(processes), lanes=tuple(lanes))
    return with_values_of(name, run) if with_values else run
