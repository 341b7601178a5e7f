"""The private folder in which a run's workers find their brief and leave their recordings.

A worker is known by a key. While `KEY.recording` is there it records; whoever removes that file asks it to hand in.
It then makes `KEY.reducing`, and at last `KEY.done`. `KEY.started` holds the seconds that it took to begin recording.
"""

from __future__ import annotations

import json
import os
import time
from collections.abc import Iterable
from contextlib import suppress
from typing import TYPE_CHECKING, Any, NamedTuple

from jupyter_prof.model.clock import monotonic

if TYPE_CHECKING:
    from jupyter_prof.model.recording import ProcessRole

ANSWER_S, REDUCING_S = 2.0, 30.0
"""How long a worker has to notice that it is asked, and then to hand in."""
_BEAT_S = 0.002


class Member(NamedTuple):
    """A process that is expected to hand in, as whoever started or used it saw it."""

    key: str
    process_id: int
    role: ProcessRole
    pool: str
    name: str
    """One that the user gave it."""
    since: float
    """0 for one that was there before the run."""
    may_be_busy: bool = False
    """Whether its pool still had tasks from before the run."""


class Mailbox:
    def __init__(self, folder: str) -> None:
        self.folder = folder
        self.asked: set[str] = set()
        self._given_up: set[str] = set()

    def path(self, name: str) -> str:
        return os.path.join(self.folder, name)

    def has(self, name: str) -> bool:
        return os.access(self.path(name), os.F_OK)

    def read(self, name: str) -> bytes:
        with open(self.path(name), "rb") as file:
            return file.read()

    def write(self, name: str, data: bytes = b"") -> None:
        """No reader sees a part of it."""
        partial = self.path(f"{name}.{os.urandom(4).hex()}.partial")
        with open(
            os.open(partial, os.O_WRONLY | os.O_CREAT | os.O_EXCL | getattr(os, "O_BINARY", 0), 0o600), "wb"
        ) as file:
            file.write(data)
        os.replace(partial, self.path(name))

    def read_json(self, name: str) -> Any:
        return json.loads(self.read(name))

    def write_json(self, name: str, value: object) -> None:
        self.write(name, json.dumps(value).encode())

    def keys(self, state: str) -> list[str]:
        return [name.removesuffix(f".{state}") for name in os.listdir(self.folder) if name.endswith(f".{state}")]

    def enrol(self, member: Member) -> None:
        self.write_json(f"{member.key}.member", member)

    def members(self) -> list[Member]:
        found = [Member(*self.read_json(f"{key}.member")) for key in self.keys("member")]
        return sorted(found, key=lambda each: (each.since, each.process_id))

    def gather(self, members: Iterable[Member]) -> None:
        """Asks those that are recording, and waits for all that answer."""
        waiting = {each.key: each.process_id for each in members if each.key not in self._given_up}
        waiting = {key: process_id for key, process_id in waiting.items() if self.has(f"{key}.joined")}
        self.asked.update(waiting)
        for key in waiting:
            with suppress(FileNotFoundError):
                os.unlink(self.path(f"{key}.recording"))
        progressed = monotonic()
        while waiting:
            for key, process_id in list(waiting.items()):
                # Many workers that share few cores take turns, so the patience lasts while any of them hands in.
                patience_s = REDUCING_S if self.has(f"{key}.reducing") else ANSWER_S
                if self.has(f"{key}.done") or self.has(f"{key}.failed"):
                    progressed = monotonic()
                elif not is_alive(process_id):
                    pass
                elif monotonic() - progressed > patience_s:
                    self._given_up.add(key)
                else:
                    continue
                del waiting[key]
            time.sleep(_BEAT_S * bool(waiting))

    def has_given_up(self, key: str) -> bool:
        return key in self._given_up


def is_alive(process_id: int) -> bool:
    import psutil

    try:
        return bool(psutil.Process(process_id).status() != psutil.STATUS_ZOMBIE)
    except psutil.Error:
        return False
