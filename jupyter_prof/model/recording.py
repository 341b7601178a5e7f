"""The recording of one run. Times are seconds since its start; integer columns index other tables."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

from jupyter_prof.model.columns import Bools, Floats, Ints, Table, is_left_out, optional
from jupyter_prof.model.graph import Graph
from jupyter_prof.model.text import split_lines

OUTSIDE = -1
"""The step of whatever ran before the first step or after the last."""

NO_PARENT = -1

DEVICE_KINDS = ("kernel", "memcpy", "memset")
"""The kinds of span that keep a device busy."""

KILLED = "(killed)"
"""The ending of a journal, whose run may also still be going."""


@dataclass(frozen=True)
class Source:
    file: str
    """A path, or `Cell In[7]`."""
    text: str
    """As in the editor. Empty for library files, and where the source could not be read."""

    @cached_property
    def lines(self) -> list[str]:
        return split_lines(self.text)

    def line(self, number: int) -> str:
        return self.lines[number - 1] if 1 <= number <= len(self.lines) else ""


@dataclass(frozen=True)
class Function:
    name: str
    """The `__qualname__`; `<module>` for top-level code."""
    source: int
    line: int
    has_lines: bool = True
    """Whether its lines have rows. If not, its time stays on the line that called it."""
    has_row: bool = True
    """Whether it is in the function table. Top-level code and frames known only from samples are not."""
    exact: bool = True
    compiled_by: str = ""
    """The compiler that runs this function of the user's in place of Python, so that its lines are not measured."""
    fetches_data: bool = False
    """Whether a framework's data loading called this function of the user's."""


@dataclass(frozen=True)
class Lane:
    name: str
    kind: Literal["thread", "task", "device"] = "thread"
    process: str = "main"


ProcessRole = Literal["main", "rank", "worker", "loader", "child"]
"""The one that ran the cell; one of several with the same steps; one of a pool or cluster, which takes tasks; one that
fetches batches for a data loader; and any other."""


@dataclass(frozen=True)
class Process:
    name: str
    """As in `Lane.process`. Its first lane is the thread that has its steps."""
    role: ProcessRole
    pool: str = ""
    """For a worker or a loader: the same for all that share out the same work."""
    host: str = ""
    process_id: int = 0
    rank: int = -1
    slots: int = 1
    """How many tasks it can run at once."""
    start_s: float = 0.0
    duration_s: float = 0.0
    """The part of the run in which it was ready for work."""
    clock_error_s: float = 0.0
    """How far its times may be off."""
    loss: str = ""
    """Why its recording is missing, as the rest of a sentence: `was killed by SIGKILL`. Empty if it is here."""


@dataclass(frozen=True)
class SpanLabel:
    name: str
    kind: str
    """`function`, `task`, `range`, `op`, `kernel`, `memcpy` or a backend's own; `mark` for an event. Not `step`."""
    color: str = ""
    """`#rrggbb`, or empty for the viewer's choice."""
    category: str = ""
    domain: str = ""
    """NVTX's."""
    detail: str = ""
    """What sets these spans apart from others of their name, such as an operator's input shapes."""


@dataclass(frozen=True)
class Counter:
    name: str
    unit: str
    device: str = ""
    """What it was read from, such as `cpu` or `gpu0`."""
    is_total: bool = False
    """Its readings only rise, as energy does, so a step has the difference between its two ends."""


@dataclass(frozen=True, slots=True)
class Entry:
    """A tracked value."""

    category: str
    name: str
    value: Any
    """`None`, a bool, number or string, or a list or dict of those."""
    time_s: float = 0.0


@dataclass(frozen=True)
class Provenance:
    """Where and how a run was made. All values are plain data."""

    started_at: float = 0.0
    """Unix time, or 0 if it is unknown."""
    host: str = ""
    process_id: int = 0
    rank: int = 0
    options: dict[str, Any] = field(default_factory=dict)
    versions: dict[str, str] = field(default_factory=dict)
    world_size: int = 1
    """How many ranks its launcher started."""


@dataclass(frozen=True)
class StepOrigin:
    """What a step is in this run."""

    description: str
    """As a person would write it: `for step in range(30)`, `train_step()`, `jp.step()`."""
    source: int = -1
    line: int = 0
    others: tuple[str, ...] = ()
    """The descriptions of the other loops that could have been taken."""
    passes: int = 1
    """How many passes make a step. 0 where steps are equal slices of time."""
    outer: str = ""
    """The description of the loop whose passes are the epochs."""
    fetches: tuple[tuple[int, int], ...] = ()
    """The source and line of each line that fetches the steps' items."""


@dataclass(frozen=True, eq=False)
class Sites(Table):
    """One row for each line of each function. A function without line rows has one site, at its first line."""

    function: Ints
    line: Ints
    exact: Bools


@dataclass(frozen=True, eq=False)
class Nodes(Table):
    """The call tree: a node is a site, reached through its parent's site. Parents come before their children.

    Under recursion a calling site is on a path once, so a path holds the lines on the stack, not their repeats.
    """

    parent: Ints
    site: Ints


@dataclass(frozen=True, eq=False)
class Costs(Table):
    """What was spent at a node itself, without its children, in one step and thread. The key is unique."""

    step: Ints
    lane: Ints
    node: Ints
    hits: Ints
    time_s: Floats
    wait_s: Floats
    """The part of `time_s` that was off the CPU or in a suspended `await`."""


@dataclass(frozen=True, eq=False)
class Calls(Table):
    step: Ints
    function: Ints
    count: Ints


@dataclass(frozen=True, eq=False)
class Samples(Table):
    """What ran inside lines. This time is in `Costs` already, on the nearest ancestor that has line rows."""

    time_s: Floats
    step: Ints
    lane: Ints
    node: Ints
    """The innermost frame: a user's line, or a library frame beneath one."""
    weight_s: Floats


@dataclass(frozen=True, eq=False)
class Steps(Table):
    """In order of time. A narrowed recording keeps the steps' numbers."""

    number: Ints
    start_s: Floats
    duration_s: Floats
    overhead_s: Floats
    """The part of the duration that is estimated to be the profiler's own."""
    count: Ints = optional(1)
    """Above 1, the row is a bucket of so many steps from `number` on. Its times and costs are their sums."""
    longest_s: Floats = optional(math.nan)
    """For a bucket, the longest of its steps."""

    @property
    def is_folded(self) -> bool:
        return not is_left_out(self.count) and bool((self.count > 1).any())

    @property
    def total(self) -> int:
        """How many steps the rows stand for."""
        return len(self) if is_left_out(self.count) else int(self.count.sum())

    @property
    def last(self) -> Ints:
        """The number of each row's last step."""
        return self.number if is_left_out(self.count) else self.number + self.count - 1

    @property
    def mean_s(self) -> Floats:
        return self.per_step(self.duration_s)

    def per_step(self, sums: Floats) -> Floats:
        """From an amount for each row, that of its mean step."""
        return sums if is_left_out(self.count) else sums / self.count


@dataclass(frozen=True, eq=False)
class StepTags(Table):
    """What else is known of steps. It has a row for each row of `Steps`, or none."""

    epoch: Ints
    """The pass of the loop around the steps, or -1."""
    label: Ints
    """In `Recording.step_labels`, or -1."""
    items: Floats
    """How many items the step handled, or NaN."""


@dataclass(frozen=True, eq=False)
class NativeWork(Table):
    """Processor time that threads without Python code, as in BLAS, used while a node ran. It is no part of a wait."""

    step: Ints
    node: Ints
    cpu_s: Floats


@dataclass(frozen=True, eq=False)
class Spans(Table):
    """In order of their start. Within a lane, a span lies inside the spans of smaller depth that it overlaps."""

    label: Ints
    lane: Ints
    depth: Ints
    start_s: Floats
    duration_s: Floats
    node: Ints = optional(-1)
    """What caused it: the line that was running as it began, or as it was launched.

    In a loaded trace an operator, range or function has its own node, which is also that of what it launches.
    """
    launch_s: Floats = optional(math.nan)
    """For work on a device, when the call that launched it began."""
    payload: Floats = optional(math.nan)
    """NVTX's, or the bytes of a copy."""


@dataclass(frozen=True, eq=False)
class SpanSums(Table):
    """Spans that were folded, and are not in `Spans`. A row is those of one label in a stretch of time."""

    lane: Ints
    """The first of their process."""
    label: Ints
    outer_label: Ints
    """That of the spans that they lay directly inside, or -1."""
    start_s: Floats
    duration_s: Floats
    busy_s: Floats
    """The sum of their durations."""
    count: Ints


@dataclass(frozen=True, eq=False)
class Collections(Table):
    """Runs of the garbage collector that took 0.1 ms or more. Their time is in `Costs` already."""

    start_s: Floats
    duration_s: Floats
    step: Ints


@dataclass(frozen=True, eq=False)
class Pauses(Table):
    """When no lines, samples or spans were recorded, for a schedule or `jp.pause`. In order, and apart."""

    start_s: Floats
    duration_s: Floats


@dataclass(frozen=True, eq=False)
class Watches(Table):
    """When a tool recorded a device's lane. Only then does the lack of work mean that the device was idle."""

    lane: Ints
    start_s: Floats
    duration_s: Floats


@dataclass(frozen=True, eq=False)
class Events(Table):
    """In order of time."""

    label: Ints
    time_s: Floats
    node: Ints = optional(-1)
    payload: Floats = optional(math.nan)
    count: Ints = optional(1)
    """Above 1, it also stands for later ones of its label, which were folded."""


@dataclass(frozen=True, eq=False)
class Readings(Table):
    """In order of time within each counter."""

    counter: Ints
    time_s: Floats
    value: Floats


@dataclass(frozen=True, eq=False)
class LineMemory(Table):
    """What a user's line allocated in one step, itself or through libraries. The first four columns are the key."""

    step: Ints
    source: Ints
    line: Ints
    on_gpu: Bools
    growth_bytes: Ints
    """The part that was still held when the run ended."""
    peak_bytes: Ints
    """The most that was held at once, during the step, of all that the line had allocated."""


@dataclass(frozen=True, eq=False)
class StepMemory(Table):
    step: Ints
    on_gpu: Bools
    growth_bytes: Ints
    """From its start to its end."""
    peak_bytes: Ints
    """Above what was held at its start."""


@dataclass(frozen=True, eq=False)
class Tasks(Table):
    """The work of workers and loaders. Unlike the spans it is complete: a row is a task, or a run of short ones."""

    process: Ints
    label: Ints
    """Of kind `task`. A run has the one that took most of it."""
    start_s: Floats
    duration_s: Floats
    busy_s: Floats
    """The sum of the tasks' durations."""
    count: Ints


@dataclass(frozen=True, eq=False)
class RankSteps(Table):
    """When each rank ran its steps. A rank's costs are under their step's number, whenever that was."""

    process: Ints
    step: Ints
    start_s: Floats
    duration_s: Floats


@dataclass(frozen=True, eq=False)
class Recording:
    engine: str
    wall_s: float
    start_s: float = 0.0
    """Where a narrowed recording begins."""
    overhead_s: float = 0.0
    name: str = ""
    cell: int = -1
    """The source that is the profiled cell."""
    sources: tuple[Source, ...] = ()
    functions: tuple[Function, ...] = ()
    lanes: tuple[Lane, ...] = (Lane("MainThread"),)
    """Lane 0 is the thread that ran the cell."""
    labels: tuple[SpanLabel, ...] = ()
    sites: Sites = field(default_factory=Sites.from_rows)
    nodes: Nodes = field(default_factory=Nodes.from_rows)
    costs: Costs = field(default_factory=Costs.from_rows)
    calls: Calls = field(default_factory=Calls.from_rows)
    samples: Samples = field(default_factory=Samples.from_rows)
    steps: Steps = field(default_factory=Steps.from_rows)
    step_origin: StepOrigin | None = None
    step_tags: StepTags = field(default_factory=StepTags.from_rows)
    step_labels: tuple[str, ...] = ()
    native_work: NativeWork = field(default_factory=NativeWork.from_rows)
    unsynced_devices: tuple[str, ...] = ()
    """Of `CUDA`, `JAX` and `CuPy`, those that were in use and ran ahead of the lines, with nothing to record them."""
    spans: Spans = field(default_factory=Spans.from_rows)
    span_sums: SpanSums = field(default_factory=SpanSums.from_rows)
    collections: Collections = field(default_factory=Collections.from_rows)
    pauses: Pauses = field(default_factory=Pauses.from_rows)
    watches: Watches = field(default_factory=Watches.from_rows)
    """Without rows, devices were recorded throughout. Pauses come off in either case."""
    events: Events = field(default_factory=Events.from_rows)
    reference_s: float = 0.0
    """The time that events count from, in tables and exports."""
    entries: tuple[Entry, ...] = ()
    counters: tuple[Counter, ...] = ()
    readings: Readings = field(default_factory=Readings.from_rows)
    memory_detail: Literal["", "steps", "lines"] = ""
    """How far memory was measured, so that a table without rows can mean zero."""
    line_memory: LineMemory = field(default_factory=LineMemory.from_rows)
    step_memory: StepMemory = field(default_factory=StepMemory.from_rows)
    graph: Graph | None = None
    processes: tuple[Process, ...] = ()
    """Empty unless others were followed or merged. The first has lane 0."""
    tasks: Tasks = field(default_factory=Tasks.from_rows)
    rank_steps: RankSteps = field(default_factory=RankSteps.from_rows)
    provenance: Provenance = field(default_factory=Provenance)
    ending: str = ""
    """Empty if the code ran to its end. Otherwise an exception's type, an exit status in digits, or `KILLED`."""
    notes: tuple[str, ...] = ()
