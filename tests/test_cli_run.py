"""`jupyter-prof run`. Where `python` can run the same program, it says what is right."""

import json
import os
import signal
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
from profiling import calls, rows

import jupyter_prof as jp
from jupyter_prof.cli import main
from jupyter_prof.contract.options import DECLARATIONS

RUN = [sys.executable, "-m", "jupyter_prof", "run"]
TRAINING = """
    import time

    def train_step(number):
        time.sleep(0.002)

    def main():
        for epoch in range(2):
            for batch in range(6):
                train_step(batch)

    if __name__ == "__main__":
        main()
"""
SURROUNDINGS = """
    '''The docstring.'''
    from __future__ import annotations
    import pickle, sys
    from json import dumps
    'Not the docstring.'
    def typed(value: Unknown): ...
    print(sys.argv, sys.path, __name__, __file__, __doc__, __package__, __spec__ and __spec__.name, sorted(globals()))
    print(pickle.loads(pickle.dumps(typed)) is typed, type(__loader__), type(__builtins__), dumps(input()))
"""


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))


def write(path, source):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(textwrap.dedent(source))


def write_notebook(path, *cells):
    cells = [each if isinstance(each, tuple) else (each,) for each in cells]
    code = [{"cell_type": "code", "source": text.splitlines(True), "metadata": {"tags": tags}} for text, *tags in cells]
    write(path, json.dumps({"cells": [{"cell_type": "markdown", "source": "# Title"}, *code], "nbformat": 4}))


def finished(*words):
    done = subprocess.run(words, input="typed\n", capture_output=True, text=True, timeout=100)
    return done.returncode, done.stdout, done.stderr


def saved(parent="profiles"):
    (folder,) = Path(parent).iterdir()
    return jp.load(folder)


def test_a_script_has_steps_a_report_and_a_folder():
    # The loop is the steps although the set-up takes longer.
    write("work.py", TRAINING.replace("import time", "import time; time.sleep(0.06)"))
    status, output, errors = finished(*RUN, "--name", "first", "work.py")
    (folder,), profile = Path("profiles").absolute().iterdir(), saved()
    assert (status, output, errors) == (0, "", f"{profile}\nSaved in {folder}\n")
    assert sorted(each.name for each in folder.iterdir()) == ["options.json", "profile.jprof", "report.html"]
    assert (profile.name, len(profile.steps), rows(profile)["time.sleep(0.002)"].hits) == ("first", 12, 12)
    assert set(profile.lines.file) == {str(Path("work.py").absolute())}


@pytest.mark.parametrize(
    ("program", "options"),
    [
        (["app/work.py"], ["-f", "dumps"]),
        (["-m", "app"], ["--line-profiler"]),
        (["app"], []),
    ],
)
def test_the_program_sees_what_python_shows_it(program, options):
    write("app/work.py", SURROUNDINGS)
    write("app/__main__.py", SURROUNDINGS)
    write("app/__init__.py", "import sys\nprint('imported with', sys.argv)")
    words = [*program, "-q", "--help", "two words", "--"]
    assert finished(*RUN, "-q", *options, *words) == finished(sys.executable, *words)
    sources = set(saved().lines.source)
    assert "import pickle, sys" in sources
    assert ("print('imported with', sys.argv)" in sources) == ("-m" in program)
    assert ("return _default_encoder.encode(obj)" in sources) == ("-f" in options)


@pytest.mark.parametrize(
    "ending",
    [
        "sys.stdout.close(); sys.stderr = None; sys.exit(3)",
        "sys.exit('a reason')",
        "sys.excepthook = lambda *error: {}['hook']; (lambda: 1 / 0)()",
        "sys.exit(5 if not (child := os.fork()) else os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) + 1)",
    ],
)
def test_the_program_ends_as_under_python(ending, monkeypatch):
    monkeypatch.setenv("PYTHONWARNINGS", "ignore::DeprecationWarning")
    write("work.py", f"import atexit, os, sys\natexit.register(os.write, 1, b'at exit')\nos.chdir('..')\n{ending}")
    assert finished(*RUN, "-q", "work.py") == finished(sys.executable, "work.py")
    assert rows(saved())["os.chdir('..')"].hits == 1


def test_a_script_that_does_not_compile_leaves_nothing():
    write("work.py", "print(1)\nfor for")
    status, output, errors = finished(*RUN, "work.py")
    assert (status, output, errors) == finished(sys.executable, "work.py")
    assert not Path("profiles").exists()


@pytest.mark.parametrize("program", ["work.py", "work.ipynb"])
def test_an_interrupt_leaves_a_report_and_ends_by_the_signal(program):
    # Python does not cut a sleep short for a signal that came just before it.
    waiting = "print(flush=True)\nfor _ in range(9000): time.sleep(0.01)"
    source = f"import signal, time\nsignal.signal(2, signal.default_int_handler)\n{waiting}"
    write("work.py", source)
    write_notebook("work.ipynb", (source, "raises-exception"), "print('too late')")
    with subprocess.Popen([*RUN, program], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as child:
        child.stdout.readline()
        child.send_signal(signal.SIGINT)
        output, errors = child.communicate(timeout=60)
    assert (child.returncode, output) == (-signal.SIGINT, "")
    assert errors.index("KeyboardInterrupt") < errors.index("Saved in")
    assert f"jupyter_prof{os.sep}cli" not in errors
    assert "import signal, time" in set(saved().lines.source)


def test_threads_are_waited_for_and_measured():
    write(
        "work.py",
        """
        import threading, time
        from concurrent.futures import ThreadPoolExecutor

        def late():
            threading.main_thread().join()
            time.sleep(0.1)
            print("late")

        left_open = ThreadPoolExecutor()
        left_open.submit(int)
        threading.Thread(target=late).start()
        threading.Thread(target=time.sleep, args=[500], daemon=True).start()
        """,
    )
    assert finished(*RUN, "-q", "work.py") == (0, "late\n", "")
    assert saved().wall_s >= rows(saved())["time.sleep(0.1)"].total_s >= 0.09


def test_options_reach_the_run():
    write("training.py", TRAINING)
    write("work.py", "from training import main\nmain()")
    words = [
        "--step",
        "training.train_step",
        "--schedule=wait=2,active=3,repeat=1",
        "--modules",
        "colorsys",
        "--output-dir",
        "a/b",
    ]
    assert finished(*RUN, "-q", *words, "--", "work.py") == (0, "", "")
    profile = saved("a/b")
    assert (len(profile.steps), calls(profile)["train_step"], profile.options["modules"]) == (12, 3, ["colorsys"])


def test_the_programs_folder_and_thread_limits_do_not_mislead():
    for name in ("msgspec", "pandas", "pygments", "html", "random", "numpy"):
        write(f"app/{name}.py", "print(__name__)")
    write("app/work.py", "import os, html, random, numpy\nos.environ['OPENBLAS_NUM_THREADS'] = '7'")
    status, output, errors = finished(*RUN, "app/work.py")
    assert (status, output.split(), "could not" in errors) == (0, ["html", "random", "numpy"], False)
    assert any("OPENBLAS_NUM_THREADS" in each for each in saved().notes)


def test_a_notebook_runs_as_in_jupyter_until_a_cell_fails():
    write("book/helper.py", "VALUE = 7")
    write_notebook(
        "book/work.ipynb",
        "%load_ext jupyter_prof\nimport asyncio, os, sys, helper\ntext = '''\n%%profile'''",
        "%%capture\nprint('hidden')",
        "for number in range(5):\n    await asyncio.sleep(0.06)",
        ("print('skipped')", "skip-execution"),
        ("{}['expected']", "raises-exception"),
        "print(sys.argv[1:], os.path.basename(os.getcwd()))\n!echo shell\nhelper.VALUE",
        "1 / 0",
        "print('too late')",
    )
    status, output, errors = finished(*RUN, "book/work.ipynb", "--flag")
    assert (status, output.split()) == (1, ["['--flag']", "book", "shell", "Out[5]:", "7"])
    assert errors.index("KeyError") < errors.index("ZeroDivisionError") < errors.index("Saved in")
    lines = saved().lines.set_index("source")
    assert list(lines.loc["await asyncio.sleep(0.06)", ["file", "line", "hits"]]) == ["Cell In[3]", 2, 5]
    assert len(saved().steps) == 5


def test_a_notebook_passes_on_its_exit_status():
    write_notebook("work.ipynb", "import sys\nsys.exit(4)", "print('too late')")
    assert finished(*RUN, "-q", "work.ipynb") == (4, "", "")
    assert "sys.exit(4)" in set(saved().lines.source)


def test_a_notebook_with_profile_magics_keeps_them():
    write_notebook(
        "book/work.ipynb",
        "%load_ext jupyter_prof",
        "%%profile -v mine\ntotal = 1",
        "print(mine.lines.source.tolist(), mine.options['exact'])",
        "%profile_start",
        "never_stopped = 2",
    )
    assert finished(*RUN, "-q", "--exact", "book/work.ipynb") == (0, "['total = 1'] True\n", "")
    profiles = [jp.load(each).lines.source.tolist() for each in Path("profiles").iterdir()]
    assert sorted(profiles) == [["never_stopped = 2"], ["total = 1"]]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("", "Name a script"),
        ("-m", "Name a script"),
        ("missing.py", "missing.py cannot be read: no such file"),
        (".", "holds no __main__.py"),
        ("-m no_such_module.part", "no module called no_such_module.part"),
        ("-m work.py", "name of the module to run"),
        ("-m email work.py", "use --modules"),
        ("-m sys", "no Python code"),
        ("--memry work.py", "Did you mean --memory?"),
        ("-v name work.py", "no option -v"),
        ("--name --exact work.py", "--name needs a value"),
        ("--view widget work.py", "report.html"),
        ("--schedule active=-1 work.py", "active is a whole number"),
        ("--with nothing work.py", "The known ones are"),
        ("--modules nothing work.py", "--modules nothing: there is no such module"),
        ("-f nothing work.py", "the program does not bind it"),
        ("--step 1 work.py", "no loop on line 1"),
        ("--output-dir work.py work.py", "cannot be written"),
        ("broken.ipynb", "not a notebook"),
        ("other.ipynb", "in 'r', not in Python"),
    ],
)
def test_bad_input_is_refused_before_anything_runs(words, message, capsys, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    write("work.py", "print('ran')")
    write("broken.ipynb", '{"cells": 3}')
    write("other.ipynb", '{"cells": [], "metadata": {"kernelspec": {"language": "R"}}}')
    assert main(["run", *words.split()]) == 2
    output, errors = capsys.readouterr()
    assert message in errors
    assert (output, Path("profiles").exists()) == ("", False)


def test_help_has_every_command_and_option(capsys):
    with pytest.raises(SystemExit, match="0"):
        main(["--help"])
    assert {"run", "show", "export", "compare"} <= set(capsys.readouterr().out.split())
    assert main(["run", "--help"]) == 0
    assert {"--modules", *(each.flag for each in DECLARATIONS.values())} <= set(capsys.readouterr().out.split())


def test_a_slow_import_does_not_hide_a_short_loop(tmp_path, native):
    (tmp_path / "site-packages").mkdir()
    (tmp_path / "site-packages" / "slow.py").write_text("import time; time.sleep(1)")
    (tmp_path / "job.py").write_text("import slow, time\nfor step in range(5):\n    time.sleep(0.005)\n")
    path = os.pathsep.join([str(tmp_path / "site-packages"), os.environ.get("PYTHONPATH", "")])
    subprocess.run([*RUN, "-q", "job.py"], env=os.environ | {"PYTHONPATH": path}, check=True)
    assert len(jp.load("profiles").steps) == 5
