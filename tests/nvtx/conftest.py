"""Kernels with receiver.c attached as their NVTX tool. Reading its log checks that the ranges are balanced."""

import subprocess
import sys
import tempfile
import textwrap
import uuid
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import outside
import pytest
from kernel import Kernel

SETUP = """\
%load_ext jupyter_prof
import asyncio, os, signal, threading, time
import jupyter_prof as jp
"""
ATTACHED = "Another NVTX tool is attached"


@dataclass
class Range:
    name: str
    payload: int | None
    process: int
    thread: int
    start: int
    """The place of the call in the log, as is `end`."""
    end: int | None = None

    def holds(self, other):
        return self.start < other.start and other.end < self.end


class Ranges(list):
    """In the order in which they began."""

    def called(self, name):
        return Ranges(each for each in self if each.name == name)

    @property
    def names(self):
        return [each.name for each in self]

    @property
    def steps(self):
        return [each.payload for each in self.called("step")]

    @property
    def outline(self):
        """Such as `cell(step0(load train))`. Ranges that only partly overlap fail the test."""
        text, left = [], list(self)
        while left:
            first, *rest = left
            inside, left = Ranges(filter(first.holds, rest)), [each for each in rest if not first.holds(each)]
            assert not left or left[0].start > first.end, f"{first} overlaps {left[0]}"
            payload = "" if first.payload is None else first.payload
            text.append(f"{first.name}{payload}({inside.outline})" if inside else f"{first.name}{payload}")
        return " ".join(text)


def pair_up(lines):
    ranges, started, pushed = Ranges(), {}, defaultdict(list)
    for place, line in enumerate(lines):
        process, thread, call, domain, number, payload, name = line.split("\t")
        assert domain == "jupyter_prof"
        if call in ("start", "push"):
            ranges.append(Range(name, int(payload) if payload else None, int(process), int(thread), place))
        if call == "start":
            started[process, number] = ranges[-1]
        elif call == "push":
            pushed[process, thread].append(ranges[-1])
        elif call == "end":
            assert (process, number) in started, "a range was ended that was not open in that process"
            started.pop((process, number)).end = place
        else:
            assert pushed[process, thread], "a pop had no push in its thread"
            pushed[process, thread].pop().end = place
    assert [each for each in ranges if each.end is None] == []
    return ranges


class Watched:
    def __init__(self, start_kernel, receiver, log, environment=None):
        self._log = log
        log.touch()
        tool = {"NVTX_INJECTION64_PATH": str(receiver), "NVTX_RECEIVER_LOG": str(log)}
        self.kernel = start_kernel(tool | (environment or {}))
        self.kernel.check(SETUP)

    def run(self, *cells, error=None, **keywords):
        """The ranges of these cells. Only the last may fail."""
        self._log.write_bytes(b"")
        for cell in cells[:-1]:
            self.kernel.check(textwrap.dedent(cell))
        self.reply = self.kernel.run(textwrap.dedent(cells[-1]), **keywords)
        assert (self.reply.error and self.reply.error[0]) == error, self.reply.traceback
        return pair_up(self._log.read_text(encoding="utf-8").splitlines())

    def profile(self, options, cell, cell_id=None, **keywords):
        cell = f"%%profile --nvtx -q {options}\n{textwrap.dedent(cell).lstrip()}"
        # Without an id of its own, it would count as a second run of another test's cell.
        return self.run(cell, cell_id=cell_id or uuid.uuid4().hex, **keywords)

    def define(self, cell):
        assert self.run(cell) == []

    @property
    def notes(self):
        notes = self.kernel.value("list(jp.last().notes)")
        return [note for note in notes if "NVTX" in note and ATTACHED not in note]

    @property
    def reported_steps(self):
        return list(range(self.kernel.value("len(jp.last().steps)")))


@pytest.fixture(scope="session")
def compile_c(tmp_path_factory):
    """Compiles a file of this folder against NVIDIA's headers."""
    if sys.platform != "linux":
        pytest.skip("the C files are written for Linux")
    compiler = outside.require_compiler()
    folders = map(Path, outside.require_module("nvidia").__path__)
    headers = [file for folder in folders for file in folder.glob("*/include/nvtx3/nvToolsExt.h")]
    include = headers[0].parents[1] if headers else outside.missing("the nvidia-nvtx package")

    def compile_c(name):
        library, source = tmp_path_factory.mktemp("nvtx") / f"{name}.so", Path(__file__).with_name(f"{name}.c")
        flags = ["-shared", "-fPIC", "-Wall", "-Wextra", "-Werror", "-isystem", include]
        subprocess.run([compiler, *flags, source, "-o", library, "-ldl", "-lpthread"], check=True)
        return library

    return compile_c


@pytest.fixture(scope="session")
def receiver(compile_c):
    return compile_c("receiver")


@pytest.fixture(scope="session")
def emitter(compile_c):
    """A library that uses NVTX. Each copy of the file has its own NVTX state."""
    outside.require_native()
    return compile_c("emitter")


@pytest.fixture(scope="module")
def tool(receiver):
    """Shared by a file's tests, since a kernel takes longer to start than they take to run."""
    with tempfile.TemporaryDirectory() as root:
        watched = Watched(lambda environment: Kernel(Path(root), environment), receiver, Path(root, "log"))
        yield watched
        watched.kernel.close()


@pytest.fixture
def start_tool(receiver, start_kernel, tmp_path):
    return lambda **environment: Watched(start_kernel, receiver, tmp_path / "log", environment)


@pytest.fixture(params=["", "--exact", "--line-profiler"], ids=["default", "exact", "line_profiler"])
def mode(request):
    if request.param != "--line-profiler":
        outside.require_native()
    return request.param


@pytest.fixture(params=["", "--exact"], ids=["default", "exact"])
def native_mode(request):
    outside.require_native()
    return request.param
