"""`.jprof` files give back all that was saved, and a write that fails loses nothing."""

import errno
import gzip
import json
import os
import subprocess
from dataclasses import is_dataclass, replace
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

import outside
import pytest
from made_up import awkward_runs, training_run
from profiling import ENGINES, profile_main
from random_runs import as_data, random_recording

import jupyter_prof
from jupyter_prof import exporting
from jupyter_prof.formats import jprof
from jupyter_prof.formats.records import COLUMN_TYPES, declared, is_table
from jupyter_prof.formats.source import InputFile
from jupyter_prof.model.recording import Recording
from jupyter_prof.profile import Profile

VIEWER = Path(jupyter_prof.__file__).parent / "views" / "viewer"
SPECIFICATION = (Path(__file__).parents[2] / "docs" / "format.md").read_text(encoding="utf-8")


def read(path):
    return jprof.read(InputFile(path))


@pytest.fixture
def profile():
    return Profile(training_run().recording(), "2× faster than the previous run.")


@pytest.mark.parametrize("seed", range(20))
def test_a_recording_comes_back_bit_for_bit(seed, tmp_path):
    recording = random_recording(seed)
    Profile(recording, f"change {seed}").save(tmp_path / "rün 1.jprof")
    saved = read(tmp_path / "rün 1.jprof")
    assert as_data(saved.recording) == as_data(recording)
    assert saved.change == f"change {seed}"


@pytest.mark.parametrize(("name", "recording"), awkward_runs().items())
def test_awkward_recordings_come_back(name, recording, tmp_path):
    Profile(recording).save(tmp_path / "run")
    assert as_data(read(tmp_path / "run").recording) == as_data(replace(recording, overhead_s=0.0))


@pytest.mark.parametrize("options", ENGINES)
def test_a_real_run_comes_back_without_the_environment(options, tmp_path, monkeypatch):
    monkeypatch.setenv("SOME_TOKEN", "not-for-files")
    source = """
        import time
        def main():
            for step in range(6):
                time.sleep(0.002)
    """
    profile = profile_main(tmp_path, source, **options)
    profile.save(tmp_path / "run.jprof")
    (tmp_path / "work.py").unlink()
    saved = read(tmp_path / "run.jprof")
    assert str(Profile(saved.recording, saved.change)) == str(profile)
    assert Profile(saved.recording).lines.equals(profile.lines)
    assert "not-for-files" not in repr(as_data(saved))


def test_a_part_is_saved_as_a_part(profile, tmp_path):
    profile.step(14).save(tmp_path / "step.jprof")
    saved = read(tmp_path / "step.jprof")
    assert Profile(saved.recording).steps.equals(profile.step(14).steps)
    assert saved.change == profile.step(14)._summary.change != ""


def test_a_gzipped_file_is_read(profile, tmp_path):
    profile.save(tmp_path / "run.jprof")
    (tmp_path / "run.gz").write_bytes(gzip.compress((tmp_path / "run.jprof").read_bytes()))
    assert as_data(read(tmp_path / "run.gz")) == as_data(read(tmp_path / "run.jprof"))


def test_the_recipe_in_the_docs_gets_the_payload_out_in_javascript(profile, tmp_path):
    node = outside.require_program("node")
    profile.save(tmp_path / "run.jprof")
    recipe = SPECIFICATION.partition("```js\n")[2].partition("```")[0]
    (tmp_path / "unpack.mjs").write_bytes((VIEWER / "unpack.js").read_bytes())
    (tmp_path / "main.mjs").write_text(f"""
        import {{ readFileSync }} from "node:fs";
        import {{ unpack }} from "./unpack.mjs";
        {recipe}
        const fields = await unpack(payloadOf(new Uint8Array(readFileSync("run.jprof"))), 99);
        console.log(JSON.stringify([fields.wall_s, fields.group_s.length, fields.change]));
    """)
    output = subprocess.run([node, "main.mjs"], cwd=tmp_path, capture_output=True, check=True).stdout
    assert json.loads(output) == [profile.wall_s, 30, ["2× faster than the previous run."]]


def test_a_recording_that_trips_the_report_is_saved_all_the_same(profile, tmp_path, monkeypatch):
    monkeypatch.setattr(exporting, "payload", lambda *_: 1 / 0)
    with pytest.warns(UserWarning, match="without a report.*ZeroDivisionError"):
        profile.save(tmp_path / "run.jprof")
    assert len(read(tmp_path / "run.jprof").recording.steps) == 30


@pytest.mark.parametrize("fault", [OSError(errno.ENOSPC, "No space left on device"), KeyboardInterrupt()])
def test_a_failed_write_leaves_the_old_file_and_nothing_else(fault, profile, tmp_path, monkeypatch):
    def fail(descriptor):
        raise fault

    (tmp_path / "run.jprof").write_text("old")
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(type(fault), match="No space.*run.jprof" if fault.args else None):
        profile.save(tmp_path / "run.jprof")
    assert {each.name: each.read_text() for each in tmp_path.iterdir()} == {"run.jprof": "old"}


def test_a_link_is_followed_and_the_mode_is_kept(profile, tmp_path):
    (tmp_path / "private").touch(0o600)
    (tmp_path / "latest.jprof").symlink_to("private")
    profile.save(tmp_path / "latest.jprof")
    assert (tmp_path / "latest.jprof").is_symlink()
    assert (tmp_path / "private").stat().st_mode & 0o777 == 0o600
    assert read(tmp_path / "private").change


def test_the_home_folder_is_expanded(profile, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    profile.save("~/run.jprof")
    assert read(tmp_path / "run.jprof").change


def test_a_path_that_cannot_be_written_is_named(profile, tmp_path):
    with pytest.raises(FileNotFoundError, match=r"folder does not exist.*nowhere/run\.jprof"):
        profile.save(tmp_path / "nowhere" / "run.jprof")
    with pytest.raises(IsADirectoryError):
        profile.save(tmp_path)
    with pytest.raises(TypeError, match="A path is a string or a Path, not int"):
        profile.save(1)
    with pytest.raises(ValueError, match="The path is empty"):
        profile.save("")
    assert not list(tmp_path.iterdir())


def schema_table():
    """Every record and table that a recording holds, as docs/format.md lists them."""
    records = [Recording]

    def spell(hint):
        if is_dataclass(hint):
            records.extend({hint} - {*records})
        if hint in COLUMN_TYPES or hint is Any or get_origin(hint) is Literal:
            return COLUMN_TYPES.get(hint, "plain" if hint is Any else "str")
        if isinstance(hint, type):
            return "null" if hint is type(None) else hint.__name__
        inner = ["…" if each is ... else spell(each) for each in get_args(hint)]
        if get_origin(hint) is dict:
            return f"{{{': '.join(inner)}}}"
        return f"[{', '.join(inner)}]" if get_origin(hint) in (tuple, list) else " or ".join(inner)

    rows = ["| name | is a | fields |\n| --- | --- | --- |\n"]
    for record in records:
        listed = ", ".join(f"`{name}` {spell(hint)}" for name, hint in declared(record).items())
        rows.append(f"| `{record.__name__}` | {'table' if is_table(record) else 'record'} | {listed} |\n")
    return "".join(rows)


def test_the_specification_lists_every_field():
    assert schema_table() in SPECIFICATION, f"docs/format.md needs this table of fields:\n{schema_table()}"
