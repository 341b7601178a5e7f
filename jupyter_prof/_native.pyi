"""The C recorder. One run at a time: `prepare`, `start`, `stop`, `collect`. Times are ticks of `clocks`."""

from collections.abc import Callable
from types import CodeType, FrameType
from typing import Any

def prepare(
    library_prefixes: tuple[str, ...],
    hidden_prefixes: tuple[str, ...],
    measured_prefixes: tuple[str, ...],
    cell_files: set[str],
    mentions: set[str],
    threads_by_ident: dict[int, Any],
    exact: bool,
    lines: bool,
    spans: bool,
    libraries: bool,
    trail: bool,
    shares_cores: bool,
    buffer_bytes: float,
) -> None:
    """The two sets are kept, and may grow during the run."""

def watch(code: CodeType, how: str, /) -> None:
    """See `Engine.watch`."""

def follow(file: str, first_line: int, last_line: int, is_requested: bool, /) -> None:
    """Take this loop's passes as the steps during the run. Unless it is requested, others stand in until it runs."""

def listen(listener: Callable[[int], tuple[bool, bool, int, bool]], plan: tuple[bool, bool, int, bool], /) -> None:
    """The listener gets the number of a step that has begun, or `LOOP_ENDED`, and returns a `StepPlan`.

    No hook fires inside it.
    """

def follow_frameworks(
    files: tuple[str, ...],
    trains: tuple[bool, ...],
    on_call: Callable[[CodeType, object], int],
    on_exit: Callable[[CodeType, bool], None],
    /,
) -> None:
    """Straight after `prepare`. Adds a loop for each item of `trains`, with ids from 1. See `FrameworkLoops`."""

def mark_framework(index: int, kind: int, /) -> None:
    """Takes a `StepEvent` for one of those loops."""

def synchronize_with(wait: Callable[[], bool], /) -> None:
    """It is called as each line of the starting thread ends, and returns whether there was anything to wait for."""

def tell_calls(code: CodeType, listener: Callable[[Any, bool], None] | None, /) -> None:
    """See `Engine.tell_calls`."""

def interject(errand: Callable[[], object], /) -> bool:
    """See `Engine.interject`."""

def start(block: FrameType | None, with_callers: bool, emitter: tuple[Any, ...] | None, /) -> bool:
    """Returns whether the sampler runs. Without it no code is retired."""

def stop() -> None: ...
def collect() -> dict[str, Any]:
    """Frees the run. backends/tracer/raw.py describes the result."""

def snapshot(since: int, /) -> dict[str, Any] | None:
    """Makes a cut, and returns what came after 0 or an earlier `last_cut`, as `collect` does. `None` outside a run."""

def pause(reason: int, is_on: bool, /) -> None:
    """Takes a `Pause`."""

def switches() -> bytes:
    """For each change in the reasons for a pause, two 64-bit integers: its tick, and the reasons from then on."""

def pause_edges() -> int:
    """See `Engine.pause_edges`."""

def discount(seconds: float, /) -> None:
    """Adds to the estimated overhead."""

def mark(kind: int, /) -> None:
    """Takes a `StepEvent`."""

def task() -> int:
    """The number of the task that is running, or 0."""

def on_collection(phase: str, info: dict[str, int], /) -> None:
    """For `gc.callbacks`."""

def clocks() -> tuple[int, float]:
    """The recorder's ticks and `time.monotonic`, at one moment."""

def progress() -> tuple[int, list[float], list[tuple[str, int, float]]] | None:
    """See `Progress`. `None` outside a run."""

def flow(code: CodeType, /) -> list[tuple[int, int, tuple[int, int, int]]]:
    """From the first RESUME on: each instruction's offset, its line, and the indices of the next instruction, its
    jump's target and its handler. Whatever is missing is -1."""

def fix_interval(nanoseconds: int, /) -> None:
    """For stress tests: the time between samples, in all runs from now on. With 0 the sampler chooses again."""
