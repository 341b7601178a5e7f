"""The two peers that do not live in the profiled process's own Python code: py-spy and Scalene."""

import ast
import contextlib
import os
import signal
import subprocess
import sys
import sysconfig
import tempfile
import time
from collections import Counter
from pathlib import Path

from IPython.core.compilerop import CachingCompiler

CELLS = "JUPYTER_PROF_BENCH_CELLS"
"""Names the folder in which Scalene finds the cells. It measures only code that is in a file."""
CALLEES = {"increment": "many_calls"}


@contextlib.contextmanager
def py_spy():
    """At its usual 100 Hz, with idle threads, or it would not see a sleep. Yields the samples beneath each function."""
    samples, program = Counter(), Path(sysconfig.get_path("scripts"), "py-spy")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "stacks")
        command = [program, "record", "--pid", str(os.getpid()), "--idle", "--format", "raw", "--output", path]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as spy:
            if "Sampling" not in (line := spy.stdout.readline()):
                raise PermissionError(f"py-spy could not attach: {line.strip()}")
            time.sleep(0.05)
            yield samples
            spy.send_signal(signal.SIGINT)
            spy.communicate()
        for line in path.read_text().splitlines():
            stack, _, count = line.rpartition(" ")
            samples.update(dict.fromkeys({frame.split(" ")[0] for frame in stack.split(";")}, int(count)))


def under_scalene(script, words, folder):
    """A command. Without its memory profiler, whose allocator would slow the plain runs too."""
    options = ["--cpu-only", "--off", "--program-path", folder, "--outfile", os.path.join(folder, "profile.json")]
    return [sys.executable, "-m", "scalene", "run", *options, script, "---", *words]


class FileCompiler(CachingCompiler):
    def get_code_name(self, raw_code, transformed_code, number):
        path = Path(os.environ[CELLS], f"cell_{number}.py")
        path.write_text(transformed_code)
        return str(path)


@contextlib.contextmanager
def scalene():
    """Yields the time beneath each of the cells' functions."""
    from scalene.scalene_profiler import Scalene

    times, statistics = Counter(), Scalene._Scalene__stats.cpu_stats
    tables = statistics.cpu_samples_python, statistics.cpu_samples_c
    for table in tables:
        table.clear()
    Scalene.start()
    yield times
    Scalene.stop()
    for table in tables:
        for file, lines in table.items():
            if not os.path.isfile(file):
                continue  # It also samples what `exec` compiled.
            functions = [each for each in ast.parse(Path(file).read_text()).body if isinstance(each, ast.FunctionDef)]
            for line, time_s in lines.items():
                for each in (each for each in functions if each.lineno <= line <= each.end_lineno):
                    times[CALLEES.get(each.name, each.name)] += time_s
