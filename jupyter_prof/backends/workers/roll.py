"""Names the processes of a run, and says of each what it handed in or why it did not."""

import os
import signal
from collections import Counter
from dataclasses import replace

from jupyter_prof.backends.shared.briefing import absent, handed_in
from jupyter_prof.backends.workers.engines import Engines
from jupyter_prof.backends.workers.mailbox import Mailbox, Member, is_alive
from jupyter_prof.contract.reported import Followed
from jupyter_prof.model.recording import Process

_TITLES = {"worker": "worker", "loader": "loader", "child": "process"}
LONGEST_REASON = 200
MAY_BE_BUSY = "took none of this run's tasks, and may have been busy with one from before it"


def followed(mailbox: Mailbox, members: list[Member], engines: Engines, origin: float, end: float) -> list[Followed]:
    pools: dict[str, str] = {}
    found = []
    for member in members:
        if member.pool:
            pools.setdefault(member.pool, f"{'DataLoader' if member.role == 'loader' else 'Pool'} {len(pools) + 1}")
        process = Process(member.name, member.role, pools.get(member.pool, ""), process_id=member.process_id)
        since = max(member.since, origin)
        if mailbox.has(f"{member.key}.done"):
            handed = handed_in(mailbox.read(f"{member.key}.done"), process)
            handed = handed._replace(upkeep=_upkeep(mailbox, member.key, end))
            found.append(handed if member.since or member.may_be_busy else _there_since(handed, origin))
        elif loss := _loss(mailbox, member, engines):
            found.append(absent(replace(process, loss=loss), since))
        elif not member.since and is_alive(member.process_id):
            unseen = (
                replace(process, loss=MAY_BE_BUSY) if member.may_be_busy else replace(process, duration_s=end - since)
            )
            found.append(absent(unseen, since))
    return _named([each for each in found if _matters(each)])


def why_none(mailbox: Mailbox, members: list[Member]) -> str:
    if starting := sum(bool(each.since) and not mailbox.has(f"{each.key}.joined") for each in members):
        count = f"{starting:,} child process{'es' * (starting > 1)}"
        return f"`--workers` has nothing to show: {count} had not finished starting."
    return "`--workers` saw no pool or process of `multiprocessing` at work."


def _upkeep(mailbox: Mailbox, key: str, end: float) -> tuple[tuple[float, float], ...]:
    """By the times of its files. `over` was written at the run's `end`."""

    def written(state: str) -> float:
        return os.path.getmtime(mailbox.path(f"{key}.{state}")) - os.path.getmtime(mailbox.path("over")) + end

    try:
        started = written("started")
        return (started - mailbox.read_json(f"{key}.started"), started), (written("reducing"), written("done"))
    except OSError:
        return ()


def _there_since(handed: Followed, origin: float) -> Followed:
    """A worker from before the run begins to record with its first task, but was ready all along."""
    (process,), early_s = handed.recording.processes, max(handed.origin - origin, 0)
    process = replace(process, start_s=-early_s, duration_s=process.duration_s + early_s)
    return handed._replace(recording=replace(handed.recording, processes=(process,)))


def _matters(each: Followed) -> bool:
    """Libraries start helpers of their own, which run none of the user's code."""
    recording = each.recording
    return bool(
        recording.processes[0].role != "child"
        or recording.processes[0].loss
        or len(recording.costs)
        or len(recording.spans)
    )


def _loss(mailbox: Mailbox, member: Member, engines: Engines) -> str:
    key = member.key
    for state, what in (("lacking", "could not import jupyter_prof"), ("failed", "could not record")):
        if mailbox.has(f"{key}.{state}"):
            return f"{what} ({mailbox.read(f'{key}.{state}').decode(errors='replace')[:LONGEST_REASON]})"
    if mailbox.has_given_up(key):
        return "did not answer, as when it is stopped or stuck in a call that holds the GIL"
    status = engines.endings.get(key, {}).get("returncode")
    if key in engines.ended_early or not (mailbox.has(f"{key}.joined") or (status and member.since)):
        return ""
    if status is None:
        return "ended before it had handed in its recording"
    if status >= 0:
        return f"exited with status {status} before it had handed in its recording"
    return f"was killed by {next((each.name for each in signal.Signals if each == -status), f'signal {-status}')}"


def _named(found: list[Followed]) -> list[Followed]:
    counts: Counter[str] = Counter(main=1)
    named = []
    for each in found:
        (process,) = each.recording.processes
        name = process.name or (f"rank {process.rank}" if process.rank >= 0 else "")
        counts[title := name or _TITLES[process.role]] += 1
        name = f"{title} {counts[title]}" if not name else name if counts[title] == 1 else f"{name} ({counts[title]})"
        lanes = tuple(replace(lane, process=name) for lane in each.recording.lanes)
        # A process whose target is timed as a task is a worker that has only that one.
        role = "worker" if process.role == "child" and len(each.recording.tasks) else process.role
        processes = (replace(process, name=name, role=role),)
        named.append(each._replace(recording=replace(each.recording, lanes=lanes, processes=processes)))
    return named
