"""`python sanitize.py PYTEST_ARGUMENTS...` runs tests under AddressSanitizer and UndefinedBehaviorSanitizer.

It works on a copy of the project, so the ordinary build stays. A report from any process fails the run, also from a
child whose end no test looks at.
"""

import importlib
import os
import shlex
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

ROOT = Path(__file__).parents[2]
# gcc's runtime for undefined behaviour ignores `log_path` beside the other. A trap is reported by that other one.
# Python's own flags would make signed overflow defined.
FLAGS = (
    "-O1 -g1 -fsanitize=address,undefined,float-cast-overflow -fsanitize-undefined-trap-on-error "
    "-fno-sanitize-recover=all -fno-omit-frame-pointer -fno-wrapv"
)
# greenlet copies the C stack, guards and all, and on 3.11 our evaluator has frames there.
FLAGS += " --param=asan-stack=0" * (sys.version_info < (3, 12))
# The interpreter does not free all at its exit, so leaks are left to other tests.
OPTIONS = "detect_leaks=0 handle_sigill=1 allocator_may_return_null=1 quarantine_size_mb=64 malloc_context_size=4"

PLANTED = """
#include <stdlib.h>
int reads_freed_memory(int size) { char *volatile block = calloc(size, 1); free(block); return *block; }
int overflows(int number) { return number + __INT_MAX__; }
"""


def compile_module(name, sources, folder):
    sys.path.insert(0, str(ROOT))
    os.environ["CFLAGS"] = FLAGS
    return importlib.import_module("hatch_build").compile_module(name, sources, folder, False) or sys.exit(1)


def build(folder):
    """Returns the library with the planted faults, which is compiled as the modules are."""
    for name in ("jupyter_prof", "tests", "benchmarks"):
        ignored = shutil.ignore_patterns("*.so", "*-pytest-*.pyc")
        shutil.copytree(ROOT / name, folder / name, ignore=ignored)
    shutil.copy(ROOT / "pyproject.toml", folder)
    (folder / "planted.c").write_text(f"#pragma GCC visibility push(default){PLANTED}")
    sys.path.insert(0, str(ROOT))
    sources = {
        name: [path for pattern in patterns for path in (ROOT / "jupyter_prof/native").glob(pattern)]
        for name, patterns in importlib.import_module("hatch_build").source_patterns().items()
    }
    sources["_planted"] = [folder / "planted.c"]
    with ProcessPoolExecutor(2) as pool:
        return list(pool.map(compile_module, sources, sources.values(), [folder] * len(sources)))[-1]


def environment(folder):
    compiler = shlex.split(os.environ.get("CC") or sysconfig.get_config_var("CC"))
    # The runtime must come first in a process, and needs the C++ library loaded before an exception is thrown.
    libraries = [
        subprocess.check_output([*compiler, f"-print-file-name={name}"], text=True).strip()
        for name in ("libasan.so", "libstdc++.so.6")
    ]
    return os.environ | {
        "ASAN_OPTIONS": f"{OPTIONS} log_path='{folder}/report'",
        "LD_PRELOAD": " ".join(libraries),
        "PYTHONMALLOC": "malloc",
        "PYTHONPATH": str(folder),
    }


def run(folder, *arguments, stderr=None):
    """The exit status, and what the sanitizers reported."""
    status = subprocess.call([sys.executable, *arguments], cwd=folder, env=environment(folder), stderr=stderr)
    reports = {path: path.read_text(errors="replace") for path in sorted(folder.glob("report.*"))}
    for path in reports:
        path.unlink()
    return status, "".join(text for text in reports.values() if "ERROR" in text or "CHECK failed" in text)


def main(arguments):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        planted = build(folder)
        for fault in ("reads_freed_memory", "overflows"):
            in_a_child = f"import ctypes, os; os.wait() if os.fork() else ctypes.CDLL({str(planted)!r}).{fault}(1)"
            if fault not in run(folder, "-c", in_a_child, stderr=subprocess.DEVNULL)[1]:
                return f"The sanitizers missed the planted fault `{fault}`."
        status, reports = run(folder, "-m", "pytest", *arguments)
        return reports or status


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
