"""CPython's own tests, run as user code, have the outcomes that they have without the profiler.

Some Pythons come without these tests. JUPYTER_PROF_CPYTHON_TESTS can then name the `test` package of the same version.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

pytestmark = [pytest.mark.stress, pytest.mark.usefixtures("native")]

# Each string is one process. None of these modules needs the network.
GROUPS = [
    "generators coroutines asyncgen patma with contextlib",
    "exceptions",
    "frame",
    "code",
    "sys_settrace",
    "sys_setprofile",
    "dis",
    "opcache",
    "bdb",
    "pdb",
    "trace",
    "cprofile",
    "traceback",
    "inspect",
    "scope sys yield_from except_star gc weakref finalization raise class super funcattrs genexps listcomps call iter",
    "functools itertools collections dataclasses enum typing json re heapq copy descr dict list types fractions abc",
    "threading signal",
]
MODES = [{}, {"exact": True}, {"level": "all"}]
# test_monitoring is left out: nearly all its tests first assert that no tool is active.
KNOWN_DIFFERENCES = {
    r"test_code\.(CoExtra\.test_free_|CodeWeakRefTest)": "The recorder holds each code object until the run ends.",
    r"test_dis\..*(specialize|quicken|super_instructions|show_caches)": "Watched code is not specialised.",
    r"test_opcache\.Test(Specializer|RacesDoNotCrash)": "Watched code is not specialised.",
    r"test_sneaky_frame_object": "It needs a frame object to be made late, and tracing has made it earlier.",
    r"test_no_line_event_after_creating_generator": "A tracer set from C gets opcode events until the next call.",
}


@pytest.fixture(scope="module")
def suite(tmp_path_factory):
    """A copy, since whatever lies in the standard library is library code."""
    package = Path(os.environ.get("JUPYTER_PROF_CPYTHON_TESTS") or Path(sysconfig.get_path("stdlib"), "test"))
    if not (package / "test_generators.py").exists():
        pytest.skip(f"needs CPython's test suite, which is not in {package} (JUPYTER_PROF_CPYTHON_TESTS)")
    folder = tmp_path_factory.mktemp("cpython")
    shutil.copytree(package, folder / "test", ignore=shutil.ignore_patterns("__pycache__"))
    return folder


def run(suite, group, options, folder):
    output, modules = folder / "outcomes.json", ",".join(f"test_{name}" for name in group.split())
    script = Path(__file__).with_name("cpython_module.py")
    command = [sys.executable, "-X", "faulthandler", script, suite, modules, json.dumps(options), output]
    finished = subprocess.run(command, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True)
    assert finished.returncode == 0, finished.stderr.decode(errors="replace")[-3000:]
    return json.loads(output.read_text())


@pytest.mark.parametrize("group", GROUPS, ids=lambda group: group.split()[0])
def test_each_outcome_is_the_plain_one(suite, group, tmp_path):
    plain = run(suite, group, None, tmp_path)["outcomes"]
    passed = [name for name, (outcome, _) in plain.items() if outcome == "passed"]
    assert len(passed) > len(plain) / 2
    comparable = [name for name in passed if not any(re.search(known, name) for known in KNOWN_DIFFERENCES)]
    for options in MODES:
        profiled = run(suite, group, options, tmp_path)
        outcomes = {name: profiled["outcomes"].get(name, ["did not run", ""]) for name in comparable}
        assert {name: each for name, each in outcomes.items() if each[0] != "passed"} == {}, options
        assert profiled["lines"], profiled["notes"]
