"""The examples of the README and docs/ run, their links lead somewhere, and the reference leaves nothing out."""

import argparse
import dataclasses
import os
import re
import subprocess
import sysconfig
import tempfile
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import NamedTuple, get_args

import outside
import pytest
from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import KernelManager
from kernel import TIMEOUT_S, Kernel
from made_up import training_run

import jupyter_prof as jp
from jupyter_prof.cli import files, kernels
from jupyter_prof.comparison import Comparison
from jupyter_prof.contract.options import DECLARATIONS
from jupyter_prof.formats.export.names import ENDINGS
from jupyter_prof.model.finding import Finding, FindingKind
from jupyter_prof.operator_graph import OperatorGraph

ROOT = Path(__file__).parents[1]
PAGES = ["README.md", *sorted(f"docs/{path.name}" for path in (ROOT / "docs").glob("*.md"))]
FENCE = re.compile(r"^ *(```|~~~)(.*)\n((?s:.*?))^ *\1\n", re.MULTILINE)
HEADING = re.compile(r"^#+ (.*)", re.MULTILINE)

# Commands that cannot run inside a test, each with a file and the text in it that does run them.
RUN_ELSEWHERE = {
    "pip install .": ("tests/test_install.py", "def test_from_a_folder("),
    "make demo": (".ci/run", "make_on 3.14 lint demo"),
    "make test": (".ci/run", "make_on 3.11 test"),
    "nsys profile --trace=cuda,nvtx --output=notebook jupyter lab": (
        "tests/nvtx/test_nsys.py",
        "def test_nsys_records_the_ranges_of_a_kernel(",
    ),
}
# Each of these sections runs apart, after its page's first, so that the rest runs without the packages that it needs.
NEEDS = {
    "Follow a pool": ["joblib"],
    "Follow a Dask cluster": ["distributed"],
    "Find the slow rank": ["torch"],
    "Profile ipyparallel's engines": ["ipyparallel"],
    "See PyTorch's operators": ["torch"],
    "See libraries' NVTX ranges": ["nvtx"],
    "Capture with Nsight Systems": ["nvtx"],
}
# What a section's output has to hold, where an example could run and yet not show what its text says.
SHOWN = {
    "jupyter_prof": ["30 steps of `for step in range(30)`", "gzip.compress"],
    "Profile a cell": ["30 steps of `for step in range(30)`"],
    "Choose the steps": ["10 steps of `train_step"],
    "Look inside a library": ["gzip.py"],
    "Find what holds memory": ["Memory climbs", "resident memory"],
    "Follow a pool": ["worker 1"],
    "Follow a Dask cluster": ["worker 0", "worker 1"],
    "Find the slow rank": ["rank 0", "rank 1"],
    "Profile ipyparallel's engines": ["rank 0", "rank 1"],
    "See PyTorch's operators": ["aten::addmm", "operators of step 2"],
    "See libraries' NVTX ranges": ["decode"],
    "Capture with Nsight Systems": [".nsys-rep"],
    "Add a measurement of your own": ["page faults"],
    "The viewer's payload": ["bytes of payload"],
}


class Block(NamedTuple):
    section: str
    language: str
    code: str


def read(name):
    return (ROOT / name).read_text(encoding="utf-8")


def examples(page):
    text = read(page)
    blocks = [
        Block(HEADING.findall(FENCE.sub("", text[: found.start()]))[-1], found[2], found[3])
        for found in FENCE.finditer(text)
    ]
    return [block for block in blocks if block.language != "text"]


def sittings():
    for page in PAGES:
        blocks = examples(page)
        if together := [block for block in blocks if block.section not in NEEDS]:
            yield pytest.param(together, id=page)
        for section in NEEDS:
            if any(block.section == section for block in blocks):
                wanted = (blocks[0].section, section)
                yield pytest.param([block for block in blocks if block.section in wanted], id=section)


class Reader:
    """Follows a page in one folder, with a notebook and a terminal. Each way to run a block gives its output."""

    def __init__(self, folder):
        self._folder, self._kernel, self._cells = folder, None, []
        self._variables = {
            "PATH": os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]]),
            "IPYTHONDIR": str(folder / "ipython"),
            "JUPYTER_DATA_DIR": str(folder / "jupyter"),
            "TMPDIR": str(folder),
        }

    def run(self, block):
        ways = {"python": self._cell, "sh": self._commands, "js": self._recipe}
        assert block.language in ways, f"“{block.section}” has a block of {block.language!r}, which nothing runs."
        return ways[block.language](block.code)

    def close(self):
        if self._kernel:
            self._kernel.client.stop_channels()
            # Not killed, so that it takes its clusters with it.
            self._kernel.manager.shutdown_kernel()

    def _cell(self, code):
        if not self._kernel:
            self._kernel = Kernel(self._folder, self._variables, is_warm=True)
            # Unlike a fresh one, it does not import from its folder.
            self._kernel.check("__import__('sys').path.insert(0, '')")
        self._cells.append(code)
        reply = self._kernel.check(code)
        return "\n".join([reply.stdout, *(each.get("text/plain", "") for each in reply.displays + reply.results)])

    def _commands(self, code):
        commands = [line.partition("  #")[0].strip() for line in code.splitlines()]
        output = self._call(["sh", "-ec", "\n".join(each for each in commands if each not in RUN_ELSEWHERE)])
        if "install-kernel" in code:
            self._switch_kernel()
        return output

    def _switch_kernel(self):
        specs = KernelSpecManager(kernel_dirs=[str(self._folder / "jupyter" / "kernels")])
        self.close()
        manager = partial(KernelManager, kernel_name="python3-nsys", kernel_spec_manager=specs)
        self._kernel = Kernel(self._folder, self._variables, manager)
        self._kernel.check(self._cells[0])

    def _recipe(self, code):
        jp.Profile(training_run().recording()).save(self._folder / "run.jprof")
        use = 'console.log(payloadOf(require("node:fs").readFileSync("run.jprof")).length, "bytes of payload");'
        return self._call([outside.require_program("node"), "--eval", code + use])

    def _call(self, command):
        variables = os.environ | self._variables
        done = subprocess.run(
            command, cwd=self._folder, env=variables, capture_output=True, encoding="utf-8", timeout=TIMEOUT_S
        )
        # Which of two runs was faster is up to the machine.
        is_regression = "Failed: the wall time" in done.stdout
        assert done.returncode == int(is_regression), done.stdout + done.stderr
        return done.stdout + done.stderr


@pytest.mark.parametrize("blocks", list(sittings()))
def test_the_examples_run(native, blocks):
    outputs = dict.fromkeys((block.section for block in blocks), "")
    outside.require_installed(*(name for section in outputs for name in NEEDS.get(section, [])))
    if any("--nsys" in block.code for block in blocks):
        outside.require_program("nsys")
    # Not under tmp_path, which pytest keeps: a report of nsys holds the environment.
    with tempfile.TemporaryDirectory() as folder, closing(Reader(Path(folder))) as reader:
        for block in blocks:
            outputs[block.section] += reader.run(block)
    for section, output in outputs.items():
        assert [each for each in SHOWN.get(section, []) if each not in " ".join(output.split())] == [], output


def test_the_lists_above_are_current():
    blocks = [block for page in PAGES for block in examples(page)]
    assert {*NEEDS, *SHOWN} <= {block.section for block in blocks}
    for command, (file, text) in RUN_ELSEWHERE.items():
        assert any(command in block.code for block in blocks), command
        assert text in read(file), command


def anchors(path):
    headings = HEADING.findall(FENCE.sub("", path.read_text(encoding="utf-8")))
    return [re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    prose = FENCE.sub("", read(page))
    assert "```" not in prose
    assert len(set(own := anchors(ROOT / page))) == len(own)
    for file, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", prose):
        target = (ROOT / page).parent / file if file else ROOT / page
        assert target.exists(), file
        assert not anchor or anchor in anchors(target), f"{file}#{anchor}"


def test_the_readme_leads_to_each_page_and_each_image_is_shown():
    manual = "".join(map(read, PAGES))
    assert [page for page in PAGES[1:] if f"]({page})" not in read("README.md")] == []
    assert [path.name for path in (ROOT / "docs").glob("*.png") if f"{path.name})" not in manual] == []


def test_the_code_points_at_pages_that_exist():
    folders = ["jupyter_prof", "tests", "benchmarks", "examples", "labextension/src"]
    endings = {".py", ".c", ".h", ".js", ".ts", ".ipynb"}
    sources = [path for folder in folders for path in (ROOT / folder).rglob("*") if path.suffix in endings]
    for path in [*sources, ROOT / "Makefile", ROOT / ".ci" / "run", ROOT / "pyproject.toml"]:
        assert set(re.findall(r"\bdocs/[\w-]+\.md", path.read_text(encoding="utf-8"))) <= set(PAGES), path


def public(owner):
    return [name for name in dir(owner) if not name.startswith("_")]


def command_words():
    commands = argparse.ArgumentParser().add_subparsers()
    files.add_commands(commands)
    kernels.add_command(commands)
    flags = {flag for parser in commands.choices.values() for flag in re.findall(r"--[\w-]+", parser.format_help())}
    # The keywords of `jp.load` are listed once, as keywords.
    keywords = {f"--{name.replace('_', '-')}": name for name in jp.load.__kwdefaults__}
    return [*commands.choices, *(keywords.get(flag, flag) for flag in flags - {"--help"})]


def columns():
    profile = jp.Profile(training_run().recording())
    holders = (profile, jp.compare(profile, profile))
    members = [getattr(holder, name) for holder in holders for name in public(holder)]
    return [column for member in members for column in getattr(member, "columns", [])]


NAMES = {
    "Options": lambda: [declaration.flag for declaration in DECLARATIONS.values()],
    "Profiler": lambda: public(jp.Profiler()),
    "Profile": lambda: public(jp.Profile),
    "Comparison": lambda: public(Comparison),
    "Findings": lambda: [*get_args(FindingKind), *(field.name for field in dataclasses.fields(Finding))],
    "Schedules": lambda: [action.name for action in jp.ProfilerAction],
    "Further measurements": lambda: public(OperatorGraph),
    "Files": lambda: list(ENDINGS),
    "Backends": lambda: public(jp.Backend),
    "": lambda: [*(f"jp.{name}" for name in jp.__all__), *command_words(), *columns()],
}


@pytest.mark.parametrize("section", NAMES, ids=lambda section: section or "anywhere")
def test_the_reference_names_all_that_is_public(section):
    text = read("docs/reference.md")
    if section:
        text = text.partition(f"\n## {section}\n")[2].partition("\n## ")[0]
    code, names = " ".join(re.findall(r"`[^`]+`", text)), NAMES[section]()
    assert names
    assert [name for name in names if not re.search(rf"(?<![\w-]){re.escape(name)}(?![\w-])", code)] == []
