"""What depends on the operating system. These run on each, and are the test of a wheel."""

import io
import itertools
import ntpath
import os
import site
import subprocess
import sys
import time
from types import SimpleNamespace

import pytest
from profiling import ENGINES, calls, load, profile_main, rows

import jupyter_prof as jp
from jupyter_prof.model import clock, folders
from jupyter_prof.profiler.lookup.paths import library_prefixes


def test_a_fine_clock_is_set_by_a_coarse_one_as_it_moves():
    now = itertools.count(1003)
    offset = clock.offset_of(lambda: next(now) // 16 * 16 / 1000 + 7, lambda: next(now) / 1000)
    assert offset == pytest.approx(7, abs=0.004)
    assert clock.offset_of(lambda: 5.0, lambda: next(now) / 1000) < 5


def test_the_clock_is_that_of_time_monotonic():
    before, ours, after = time.monotonic(), clock.monotonic(), time.monotonic()
    slack_s = 0.1 * bool(clock.NATIVE_OFFSET_S)
    assert before - slack_s <= ours <= after + slack_s


def test_the_recorder_has_the_same_clock(native):
    from jupyter_prof import _native

    before, recorded, after = clock.monotonic(), _native.clocks()[1], clock.monotonic()
    assert before - 1e-6 <= recorded + clock.NATIVE_OFFSET_S <= after + 1e-6


def test_windows_paths_match_in_either_case_and_with_either_slash(monkeypatch):
    monkeypatch.setattr(folders, "os", SimpleNamespace(path=ntpath))
    prefixes = ("C:\\Python\\Lib", "D:\\", "C:\\tools\\one.py")
    for file in ("c:\\python\\lib\\os.py", "C:/Python/Lib/json/tool.py", "d:\\x.py", "C:\\Tools\\one.py"):
        assert folders.is_under(file, prefixes)
    for file in ("C:\\Python\\Library\\x.py", "E:\\Python\\Lib\\os.py", "C:\\tools\\one.pyw"):
        assert not folders.is_under(file, prefixes)


def test_the_folder_of_an_environment_is_no_library(tmp_path, monkeypatch):
    monkeypatch.setattr(site, "PREFIXES", [str(tmp_path)])
    monkeypatch.setattr(site, "getsitepackages", lambda: [str(tmp_path), str(tmp_path / "Lib" / "site-packages")])
    assert folders.is_under(str(tmp_path / "Lib" / "site-packages" / "a.py"), library_prefixes())
    assert not folders.is_under(str(tmp_path / "train.py"), library_prefixes())


@pytest.mark.parametrize("engine", ENGINES)
def test_a_skipped_folder_is_known_in_any_spelling_that_the_system_takes(tmp_path, engine):
    (tmp_path / "Vendored").mkdir()
    file = str(tmp_path / "Vendored" / "tool.py")
    respelled = file.swapcase().replace("\\", "/") if os.name == "nt" else file
    source = f"""
        exec(compile("def skipped():\\n    return 1", {respelled!r}, "exec"))
        exec(compile("def kept():\\n    return 1", {str(tmp_path / "Vendored2.py")!r}, "exec"))

        def main():
            skipped(), kept()
    """
    profile = profile_main(tmp_path, source, skip=[str(tmp_path / "Vendored")], **engine)
    assert {"main", "kept"} <= set(profile.lines.function)
    assert "skipped" not in set(profile.lines.function)


def test_hot_code_is_sampled_and_a_sleep_is_waiting_in_any_thread(tmp_path):
    source = """
        import threading, time

        def rest():
            time.sleep(0.2)

        def spin():
            for _ in range(3000):
                for each in range(1000):
                    each * each

        def main():
            thread = threading.Thread(target=rest)
            thread.start()
            thread.join()
            spin()
    """
    profile = profile_main(tmp_path, source)
    found = rows(profile)
    assert profile.engine == "native"
    assert found["time.sleep(0.2)"].wait_s > 0.15
    assert not found["each * each"].exact
    assert found["each * each"].total_s > 0
    assert found["spin()"].wait_s < found["spin()"].total_s


@pytest.mark.parametrize("items", ["range(N)", "[0] * N", "enumerate(range(N))", "dict.fromkeys(range(N))"])
def test_the_sampler_reads_how_far_a_hot_loop_has_come(native, tmp_path, monkeypatch, items):
    from jupyter_prof.backends.tracer import raw

    seen, read = [], raw.Raw.__init__
    monkeypatch.setattr(
        raw.Raw, "__init__", lambda self, *rest, **named: (read(self, *rest, **named), seen.append(self))[0]
    )
    source = f"""
        import time
        N = 400_000
        items = {items}

        def main():
            count = 0
            for each in items:
                count += 1
                if count == 300_000:
                    time.sleep(0.1)
    """
    profile_main(tmp_path, source)
    assert any(abs(each - 300_000) <= 1 for each in seen[-1].gauges["passes"].tolist())


@pytest.mark.parametrize("engine", ENGINES)
def test_short_annotations_have_a_length(tmp_path, engine):
    source = """
        import jupyter_prof as jp

        def main():
            for _ in range(5):
                with jp.annotate("short"):
                    sum(range(1000))
    """
    spans = profile_main(tmp_path, source, **engine).spans
    assert (spans[spans.name == "short"].duration_s > 0).tolist() == [True] * 5


def test_options_that_a_system_lacks_leave_a_report_and_its_files(tmp_path):
    main = load(tmp_path, "def main():\n    for _ in range(3):\n        bytearray(100_000)\n")["main"]
    with jp.Profiler(quiet=True, memory=True, hardware=True, output_dir=tmp_path / "läufe 日本") as profiler:
        main()
    assert not [each for each in profiler.profile.notes if "Error" in each]
    assert calls(jp.load(tmp_path / "läufe 日本"))["main"] == 1
    for _ in range(2):
        profiler.profile.save(tmp_path / "run.jprof")
    assert calls(jp.load(tmp_path / "run.jprof"))["main"] == 1


def test_a_folder_is_named_on_a_terminal_that_lacks_its_letters(tmp_path, monkeypatch):
    terminal = io.TextIOWrapper(io.BytesIO(), "cp1252", write_through=True)
    monkeypatch.setattr(sys, "stdout", terminal)
    with jp.Profiler(view="text", output_dir=tmp_path / "日本"):
        pass
    assert f"Saved in {tmp_path / '??'}" in terminal.buffer.getvalue().decode("cp1252")


def test_the_command_follows_spawned_workers_and_reports_in_any_encoding(tmp_path):
    script = """
import multiprocessing

def work(count):
    return sum(range(count))  # 日本

if __name__ == "__main__":
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        print(pool.map(work, [10, 10, 10]))
"""
    (tmp_path / "job.py").write_text(script, encoding="utf-8")
    command = [sys.executable, "-m", "jupyter_prof", "run", "--workers", "--nvtx", "--output-dir", "runs", "job.py"]
    variables = os.environ | {"PYTHONIOENCODING": "cp1252"}
    done = subprocess.run(command, cwd=tmp_path, env=variables, capture_output=True, encoding="cp1252")
    assert (done.returncode, done.stdout) == (0, "[45, 45, 45]\n"), done.stderr
    assert "Traceback" not in done.stderr
    assert calls(jp.load(tmp_path / "runs"))["work"] == 3
