"""The registry, the five moments, and the folder of a run."""

import errno
import json
import os
import re
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest

import jupyter_prof as jp
from jupyter_prof.ipython.arguments import parse

GUIDE = Path(__file__).parents[1] / "docs" / "guide.md"
MOMENTS = ("prepare", "start", "step", "stop", "collect")


class Witness(jp.Backend):
    def __init__(self, name, seen, fails_at=""):
        self.name, self._seen, self._fails_at = name, seen, fails_at

    def _meet(self, moment):
        self._seen.append(f"{moment} {self.name}")
        if moment == self._fails_at:
            raise OSError("it broke")

    def prepare(self, context):
        self._meet("prepare")

    def start(self):
        self._meet("start")

    def step(self, number, action):
        self._meet("step")

    def stop(self):
        self._meet("stop")

    def collect(self):
        self._meet("collect")
        self.context.add_entry("collected", self.name, True)


class Writer(jp.Backend):
    def collect(self):
        self.paths = [self.file("trace.json"), self.file("trace.json"), self.file("raw.bin", intermediate=True)]
        for path in self.paths:
            path.write_text("data")


def files_in(folder):
    return sorted(str(each.relative_to(folder)) for each in folder.rglob("*") if each.is_file())


def test_the_backend_of_the_guide_installs_and_runs(tmp_path, monkeypatch):
    project, installed = tmp_path / "project", tmp_path / "installed"
    project.mkdir()
    blocks = dict(re.findall(r"^%%writefile (\S+)\n(.*?)^```", GUIDE.read_text("utf-8"), re.DOTALL | re.MULTILINE))
    for name in ("faults.py", "pyproject.toml"):
        (project / name).write_text(blocks[name])
    assert blocks["faults.py"].count("\n") <= 32
    offline = ["--no-index", "--no-deps", "--no-compile", "--no-build-isolation", "--disable-pip-version-check"]
    subprocess.run([sys.executable, "-m", "pip", "install", "-q", *offline, "--target", installed, project], check=True)
    monkeypatch.syspath_prepend(installed)

    options = parse("--with faults -q", True, {}, str).options
    with jp.Profiler(**vars(options) | {"output_dir": tmp_path / "runs"}) as profiler:
        for _ in jp.steps(range(3)):
            held = b"x" * 80_000_000
            del held
    profile, counts = profiler.profile, profiler.profile.counters.value.tolist()
    assert (profile.notes, profile.options["backends"]) == ([], ["faults"])
    assert profile.entries.value.tolist() == counts[-1:]
    assert counts[-1] > counts[-2] > counts[-3] > 0
    assert (profile.folder / "faults" / "faults.txt").read_text().split() == [str(int(each)) for each in counts]
    with pytest.raises(jp.OptionError, match=r"known ones are .*faults.*hardware.* Did you mean faults\?"):
        jp.Profiler(backends="fault")


@pytest.mark.parametrize(("target", "message"), [("absent:Backend", "could not be loaded"), ("builtins:dict", "dict")])
def test_a_broken_entry_point_is_refused_only_when_asked_for(tmp_path, monkeypatch, target, message):
    (folder := tmp_path / "broken-1.0.dist-info").mkdir()
    (folder / "METADATA").write_text("Name: broken\nVersion: 1.0\n")
    (folder / "entry_points.txt").write_text(f"[jupyter_prof.backends]\nbroken = {target}\n")
    monkeypatch.syspath_prepend(tmp_path)
    assert jp.Profiler(backends=["hardware"]).get("hardware").name == "hardware"
    with pytest.raises(jp.OptionError, match=message):
        jp.Profiler(backends=["broken"])


def test_backends_start_in_order_and_stop_in_reverse_once_also_after_an_error():
    seen = []
    profiler = jp.Profiler(backends=[Witness("a", seen)], quiet=True).enable(Witness("b", seen))
    with pytest.raises(ZeroDivisionError), profiler:
        _ = 1 / 0
    assert profiler.stop() is profiler.profile
    assert seen == [f"{moment} {name}" for moment in MOMENTS for name in ("ba" if moment in MOMENTS[3:] else "ab")]


@pytest.mark.parametrize(
    ("moment", "met", "is_collected"),
    [
        ("prepare", ["prepare"], False),
        ("start", ["prepare", "start", "stop"], False),
        ("step", MOMENTS, True),
        ("stop", MOMENTS, True),
        ("collect", MOMENTS, False),
    ],
)
def test_a_failing_backend_is_a_note_and_the_rest_go_on(moment, met, is_collected):
    seen = []
    backends = [Witness("before", []), Witness("bad", seen, moment), Witness("after", [])]
    with jp.Profiler(backends=backends, quiet=True) as profiler:
        for _ in range(2):
            jp.step()
    profile = profiler.profile
    assert list(dict.fromkeys(seen)) == [f"{each} bad" for each in met]
    assert set(profile.entries.name) == {"before", "after", *["bad"] * is_collected}
    assert sum("`bad`" in note and "OSError: it broke" in note for note in profile.notes) == 1
    assert len(profile.steps) == 2


def test_enabling_and_fetching():
    own = Writer()
    profiler = jp.Profiler(memory=True, quiet=True).enable(own, "hardware", "memory", own)
    assert (profiler.get("Writer"), profiler.get("memory").name) == (own, "memory")
    with pytest.raises(LookupError, match="enabled ones are memory, Writer, hardware"):
        profiler.get("nvtx")
    for wrong, message in [(Writer, r"Call it: Writer\(\)"), (Writer(), "Two backends"), (3, "a name or an instance")]:
        with pytest.raises(jp.OptionError, match=message):
            profiler.enable(wrong)
    with profiler, pytest.raises(RuntimeError, match="while the profile is running"):
        profiler.enable("nvtx")
    options = profiler.profile.options
    assert (options["backends"], options["hardware"], options["nvtx"]) == (
        ["memory", "Writer", "hardware"],
        True,
        False,
    )


def test_a_switch_that_is_turned_off_is_never_turned_on_again():
    defaults = {"backends": ["memory", "hardware"]}
    options = parse("--no-memory", True, defaults, str).options
    assert (options.memory, options.hardware, options.backends) == (False, True, ("hardware",))
    with pytest.raises(jp.OptionError, match="cannot go with --no-memory"):
        parse("--with memory --no-memory", True, {}, str)


def test_a_name_can_be_a_property():
    class Named(jp.Backend):
        name = property(lambda _: "fixed")

    assert jp.Profiler(backends=[named := Named()]).get("fixed") is named


def test_a_backend_can_refuse_the_run_and_leaves_no_folder(tmp_path):
    class Refusing(jp.Backend):
        def prepare(self, context):
            raise jp.OptionError("not with these options")

    with pytest.raises(jp.OptionError, match="not with these"), jp.Profiler(backends=[Refusing()], output_dir=tmp_path):
        pytest.fail("the block ran")
    assert (list(tmp_path.iterdir()), jp.running()) == ([], None)


def test_what_a_backend_reports_is_on_the_runs_clock():
    profiler = jp.Profiler(backends=[backend := jp.Backend()], quiet=True)
    with profiler:
        time.sleep(0.002)
        jp.mark("now")
        now = time.monotonic()
        backend.context.add_span("copy", now - 0.001, now, lane="device", kind="memcpy")
        backend.context.add_event("done", now)
        backend.context.add_reading("queue", "items", now, 3)
        backend.context.note("a remark")
    profile = profiler.profile
    (span,), (marked_s, done_s) = profile.spans.query("lane == 'device'").itertuples(), profile.events.time_s
    assert (span.name, span.kind, span.duration_s) == ("copy", "memcpy", pytest.approx(0.001, abs=1e-6))
    assert 0.002 <= marked_s <= done_s == pytest.approx(span.start_s + span.duration_s)
    assert (profile.counters.to_numpy().tolist(), profile.notes) == ([["queue", "items", done_s, 3]], ["a remark"])


def test_each_run_gets_its_own_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("RANK", "3")
    monkeypatch.setattr(time, "strftime", lambda *_: "20250304-101500")
    monkeypatch.setattr(socket, "gethostname", lambda: "node/1")
    name, kept = f"node-1_pid{os.getpid()}_rank3_20250304-101500", ["Writer/trace-2.json", "Writer/trace.json"]
    for suffix, keep_files in (("", False), ("-2", True)):
        with jp.Profiler(backends=[Writer()], output_dir=tmp_path, keep_files=keep_files, quiet=True) as profiler:
            (tmp_path / (name + suffix) / "mine.txt").write_text("the user's")
        folder = profiler.profile.folder
        intermediate = ["Writer/raw.bin", "journal.jprofj"] * keep_files
        assert folder == tmp_path / (name + suffix)
        assert files_in(folder) == sorted(
            [*kept, *intermediate, "mine.txt", "options.json", "profile.jprof", "report.html"]
        )
        stored = json.loads((folder / "options.json").read_text())
        assert stored["options"] == jp.load(folder).options == profiler.profile.options


def test_without_a_folder_a_backends_files_are_gone_after_the_callback():
    writer, seen = Writer(), []
    with jp.Profiler(backends=[writer], on_trace_ready=lambda _: seen.append(writer.paths[0].read_text()), quiet=True):
        pass
    assert (seen, writer.paths[0].parents[1].exists()) == (["data"], False)


def test_each_cycle_has_its_own_files(tmp_path):
    plan = jp.schedule(wait=1, active=1)
    with jp.Profiler(backends=[Writer()], schedule=plan, output_dir=tmp_path, quiet=True) as profiler:
        for _ in jp.steps(range(4)):
            pass
    assert files_in(profiler.profile.folder / "Writer") == [
        f"cycle-{cycle}/{name}" for cycle in (0, 1) for name in ("trace-2.json", "trace.json")
    ]


@pytest.mark.parametrize("path", ["file", "file/below", "a\0b", "x" * 300])
def test_a_folder_that_cannot_be_written_is_refused(tmp_path, path):
    (tmp_path / "file").write_text("the user's")
    with pytest.raises(jp.OptionError, match="cannot be written"), jp.Profiler(output_dir=f"{tmp_path}/{path}"):
        pytest.fail("the block ran")
    assert files_in(tmp_path) == ["file"]


def test_a_disk_that_fills_loses_neither_the_work_nor_the_profile(tmp_path, capsys):
    resource = pytest.importorskip("resource")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    try:
        with jp.Profiler(backends=[Writer()], output_dir=tmp_path, quiet=True) as profiler:
            # Each write now fails, as on a full disk.
            resource.setrlimit(resource.RLIMIT_FSIZE, (0, limits[1]))
            done = list(jp.steps(range(3)))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    profile = profiler.profile
    assert (done, len(profile.steps), profile.folder, jp.last()) == ([0, 1, 2], 3, None, profile)
    assert any("profile.jprof" in note and os.strerror(errno.EFBIG) in note for note in profile.notes)
    assert "the profile is kept" in capsys.readouterr().err
    assert not any("profile.jprof" in name or "report" in name for name in files_in(tmp_path))
