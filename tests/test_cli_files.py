"""`jupyter-prof show`, `export` and `compare`."""

import argparse
import json
import os
import pstats
import subprocess
import sys
from dataclasses import replace

import pytest
from made_up import training_run

import jupyter_prof as jp
from jupyter_prof.cli.files import add_commands
from jupyter_prof.profile import Profile


@pytest.fixture(autouse=True)
def saved(tmp_path, monkeypatch):
    """`slow.jprof` takes 1.63 s + 18.4%."""
    monkeypatch.chdir(tmp_path)
    Profile(training_run().recording()).save("fast é.jprof")
    Profile(training_run(backward_s=0.03).recording()).save("slow.jprof")


@pytest.fixture
def run(capsys):
    def run(*words):
        parser = argparse.ArgumentParser()
        add_commands(parser.add_subparsers())
        arguments = parser.parse_args(words)
        return arguments.handler(arguments), *capsys.readouterr()

    return run


def test_show_prints_the_report(run):
    status, output, errors = run("show", "slow.jprof")
    assert (status, output, errors) == (0, f"{jp.load('slow.jprof')}\n", "")
    assert "gzip.compress" in output


def test_export_converts_between_formats(run, tmp_path):
    assert run("export", "slow.jprof", "run.prof") == (0, "", "")
    assert pstats.Stats("run.prof").total_tt == pytest.approx(1.929)
    assert run("export", "run.prof", "-o", "out", "--format", "speedscope") == (0, "", "")
    assert "train_step" in [each["name"] for each in json.loads((tmp_path / "out").read_text())["shared"]["frames"]]


@pytest.mark.parametrize(
    ("words", "status", "last_line"),
    [
        ("fast slow --fail-over 10%", 1, "Failed: the wall time went from 1.63 s to 1.93 s (+18.4%), over the limit"),
        ("fast slow --fail-over 18.5%", 0, "Passed"),
        ("fast slow --fail-over 18", 1, "Failed"),
        ("slow fast --fail-over 10%", 0, "Passed: the wall time went from 1.93 s to 1.63 s (-15.6%), within the limit"),
        ("slow slow --fail-over 0%", 0, "Passed"),
        ("fast slow", 0, ""),
    ],
)
def test_compare_fails_only_over_the_limit(words, status, last_line, run):
    files = {"fast": "fast é.jprof", "slow": "slow.jprof"}
    found, output, errors = run("compare", *(files.get(word, word) for word in words.split()))
    assert (found, errors) == (status, "")
    assert "loss.backward()" in output or words.startswith("slow slow")
    assert output.splitlines()[-1].startswith(last_line)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("show missing", "missing: No such file or directory."),
        ("show cut.jprof", "Cannot load cut.jprof: the .jprof file is cut off."),
        ("show slow.jprof --max-unpacked-mb 0.001", "it unpacks to more than 0.001 MB"),
        ("export slow.jprof", "Name one file to write"),
        ("export missing out.txt", "'out.txt' does not say which format to write"),
        ("export slow.jprof out -f png", "There is no export format called 'png'"),
        ("export slow.jprof nowhere/out.csv", "nowhere/out.csv: Its folder does not exist."),
        ("export slow.jprof ./slow.jprof -f csv", "slow.jprof is the file to read"),
        ("compare slow.jprof missing --fail-over 10%", "missing: No such file or directory."),
        ("compare slow.jprof zero.jprof --fail-over 10%", "cannot judge a profile whose wall time is zero"),
        *((f"compare a b --fail-over={each}", f"such as 10%, not '{each}'") for each in ("ten", "-5%", "nan", "")),
    ],
)
def test_a_mistake_is_one_line_and_status_2(words, message, run, tmp_path):
    (tmp_path / "cut.jprof").write_bytes((tmp_path / "slow.jprof").read_bytes()[:-9])
    Profile(replace(training_run(0).recording(), wall_s=0)).save("zero.jprof")
    before = {each: each.read_bytes() for each in tmp_path.iterdir()}
    status, _, errors = run(*words.split())
    assert (status, errors.count("\n")) == (2, 1)
    assert message in errors
    assert {each: each.read_bytes() for each in tmp_path.iterdir()} == before


def test_the_status_survives_an_ascii_terminal_and_a_closed_pipe():
    reading, writing = os.pipe()
    os.close(reading)
    command = [sys.executable, "-m", "jupyter_prof", "compare", "fast é.jprof", "slow.jprof", "--fail-over", "20%"]
    result = subprocess.run(
        command, stdout=writing, stderr=subprocess.PIPE, env=os.environ | {"PYTHONIOENCODING": "ascii"}
    )
    os.close(writing)
    assert (result.returncode, result.stderr) == (0, b"")


def test_the_commands_are_declared_without_numpy():
    script = "import sys, jupyter_prof.cli.files; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
