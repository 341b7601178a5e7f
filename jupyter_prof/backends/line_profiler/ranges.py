"""The engine's open NVTX ranges. An interrupt or a RecursionError can strike inside a trace function, so the ranges are
kept here, where `close` finds whatever lost its owner."""

import os

from jupyter_prof.contract.context import Emitter


class Ranges:
    def __init__(self, emitter: Emitter | None) -> None:
        self._emitter, self._process = emitter, os.getpid()
        self._open: dict[object, int] = {}

    def begin_call(self, owner: object, name: str) -> None:
        if self._emitter:
            self._begin(owner, self._emitter.get_attributes(name))

    def begin_step(self, owner: object, number: int) -> None:
        if self._emitter and self._emitter.step_attributes is not None:
            self.end(owner)
            self._emitter.step_attributes.payload = number
            self._begin(owner, self._emitter.step_attributes)

    def _begin(self, owner: object, attributes: object) -> None:
        # Within one call into C, no signal handler can come between starting a range and noting it.
        if self._emitter and os.getpid() == self._process:
            self._open.update(zip([owner], map(self._emitter.start_range, [attributes]), strict=True))

    def end(self, owner: object) -> None:
        if self._emitter and os.getpid() == self._process and owner in self._open:
            any(map(self._emitter.end_range, map(self._open.pop, [owner])))

    def close(self) -> None:
        for owner in reversed(list(self._open)):
            self.end(owner)
        self._emitter = None
