"""What the tools that write Chrome traces mean by their categories, processes and threads."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from jupyter_prof.formats.importers.labels import Label, Track, python_frame

OURS = "jupyter_prof"
KINDS = {
    "cpu_op": "op",
    "operator": "op",
    "user_annotation": "range",
    "python_function": "function",
    "fee": "function",
    "kernel": "kernel",
    "gpu_memcpy": "memcpy",
    "memcpy": "memcpy",
    "gpu_memset": "memset",
    "memset": "memset",
    "cuda_runtime": "runtime",
    "cuda_driver": "runtime",
    "xpu_runtime": "runtime",
    "runtime": "runtime",
    "enqueue": "runtime",
    "dequeue": "runtime",
    "gpu_user_annotation": "range",
    "cuda_sync": "sync",
}
"""By category, in lower case."""
SIDE_LANES = {"gpu_user_annotation": "annotations", "cuda_sync": "waits"}
"""Kineto puts these among a stream's kernels, where they would count the same time again."""

_DERIVED_PROCESSES = ("Overlap Analysis", "Scope Layer")
_OUR_DERIVED_LANES = re.compile(
    r"Run|Paused|Garbage collection|(Overlap Analysis|Scope Layer) .*|.*(stream|Device) -?\d+ (annotations|waits).*"
)
_OUR_FURTHER_TRACK = re.compile(r"(.*) \(overlapping \d+\)", re.DOTALL)
_DEVICE = re.compile(r"(GPU|NPU|XPU|MTIA)( \d+)?|/device:.*|Ascend Hardware")


class Thread(NamedTuple):
    """Ids are text, since one file can give the same one as a number and as a string."""

    process: str
    thread: str
    side: str = ""
    is_async: bool = False


@dataclass
class Names:
    """From metadata events, which can come after the events that they name."""

    processes: dict[str, str] = field(default_factory=dict)
    process_labels: dict[str, str] = field(default_factory=dict)
    threads: dict[tuple[str, str], str] = field(default_factory=dict)
    kinds: dict[tuple[str, str], object] = field(default_factory=dict)
    """Our own export says which of its threads stand for tasks and devices."""

    def add(self, what: object, thread: Thread, args: dict[str, Any]) -> None:
        name = str(args.get("name", args.get("labels", ""))).strip()
        if what == "process_name":
            self.processes[thread.process] = name
        elif what == "process_labels":
            self.process_labels[thread.process] = name
        elif what == "thread_name":
            self.threads[thread.process, thread.thread] = name
            self.kinds[thread.process, thread.thread] = args.get("kind")


class Layout:
    """Places threads in lanes and processes. A device belongs to the process that drives it."""

    def __init__(self, names: Names, threads: Iterable[Thread], with_kernels: set[Thread], engine: str) -> None:
        self._names, self._with_kernels, self._engine = names, with_kernels, engine
        self._by_name = {(key[0], name): Thread(*key) for key, name in names.threads.items()}
        hosts = [each for each in threads if not (self.is_device(each) or self.is_derived(each))]
        self._own_threads = {each.thread: each for each in hosts if self._process(each) != "CANN" and not each.side}
        pids = list(dict.fromkeys(each.process for each in hosts if self._process(each) != "CANN"))
        uses = Counter(names.processes.get(pid) for pid in pids)
        self._hosts = {}
        for pid in pids:
            name = names.processes.get(pid)
            unnamed = "main" if len(pids) == 1 else f"Process {pid}" if pid.isdigit() else pid
            self._hosts[pid] = (name if uses[name] == 1 else f"{name} ({pid})") if name else unnamed
        self.first_host = pids[0] if pids else ""

    def _process(self, thread: Thread) -> str:
        return self._names.processes.get(thread.process, "")

    def _thread(self, thread: Thread) -> str:
        return self._names.threads.get(thread[:2], "")

    def _device(self, thread: Thread) -> str:
        """The name of its process, if that is a device."""
        names = self._process(thread), self._names.process_labels.get(thread.process, "")
        return next(filter(_DEVICE.fullmatch, names), "")

    def is_device(self, thread: Thread) -> bool:
        return bool(self._device(thread)) or thread._replace(side="") in self._with_kernels

    def is_derived(self, thread: Thread) -> bool:
        """Whether the tool computed it from other lanes. XLA adds several such lanes to each device."""
        process, name = self._process(thread), self._thread(thread)
        if self._engine == OURS:
            return bool(_OUR_DERIVED_LANES.fullmatch(name))
        if process.startswith("/device:") and name:
            return not name.startswith("XLA Ops" if "TPU" in process else "Stream")
        return process in _DERIVED_PROCESSES

    def home(self, thread: Thread) -> Thread:
        """Ascend lists the calls that a thread makes into CANN as those of another process."""
        if self._engine == OURS and (further := _OUR_FURTHER_TRACK.fullmatch(self._thread(thread))):
            return self._by_name.get((thread.process, further[1]), thread)
        return self._own_threads.get(thread.thread, thread) if self._process(thread) == "CANN" else thread

    def track(self, thread: Thread) -> Track:
        name, is_device, is_derived = self._thread(thread), self.is_device(thread), self.is_derived(thread)
        process = self._hosts.get(thread.process) or self._hosts.get(self.first_host, "main")
        if self._engine == OURS and (kind := self._names.kinds.get(thread[:2])) in ("task", "device"):
            return Track(name, "task" if kind == "task" else "device", process, not is_derived)
        if thread.is_async:
            return Track(thread.thread or "async", "task", process)
        if not name:
            word = "stream" if is_device else "Thread"
            name = f"{word} {thread.thread}" if thread.thread.lstrip("-").isdigit() else thread.thread or word
        if self._process(thread) in _DERIVED_PROCESSES:
            name = f"{self._process(thread)} {name}"
        elif is_device:
            name = f"{self._device(thread)} {name} {thread.side}".strip()
        is_main = thread.thread == thread.process or name in ("MainThread", "python", "CrRendererMain")
        return Track(name, "device" if is_device else "thread", process, not (is_derived or thread.side), is_main)

    def label(self, name: str, category: str, thread: Thread) -> Label:
        kind = KINDS.get(category.lower(), "")
        if kind == "function" or (self._engine == "jax" and name.startswith("$")):
            return python_frame(name)
        if self.is_derived(thread):
            kind = "derived"
        elif not kind and self.is_device(thread):
            kind = next((each for each in ("memcpy", "memset") if name.lower().startswith(each)), "kernel")
        elif not kind and self._process(thread) == "CANN":
            kind = "runtime"
        return Label(name, kind or ("op" if self._engine in ("jax", "mindspore") else "range"), category)


def writer(names: Names, categories: set[str], top_keys: set[str]) -> str:
    """The tool that wrote the trace."""
    processes = set(names.processes.values())
    if "viztracer_metadata" in top_keys or "fee" in categories:
        return "viztracer"
    if processes & {"MindSpore", "CPU OP", "Scope Layer"}:
        return "mindspore"
    if processes & {"Ascend Hardware", "CANN"} or "dequeue" in categories:
        return "ascend"
    if "schemaVersion" in top_keys or categories & {"cpu_op", "operator", "cuda_runtime", "user_annotation"}:
        return "kineto"
    return "jax" if any(name.startswith(("/host:", "/device:")) for name in processes) else "chrome"
