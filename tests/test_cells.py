"""Cells that break profilers. Each runs in a fresh kernel, with and without the magic, and must not differ."""

import re
import sys
import tomllib
from pathlib import Path

import IPython
import pytest
from outside import require_module, require_native

CASES = {
    path.stem: tomllib.loads(path.read_text()) for path in sorted(Path(__file__).with_name("cells").glob("*.toml"))
}
MODES = ["--line-profiler", "--nvtx", "--exact"]

# docs/limits.md lists these differences.
LINE_PROFILER_CHANGES = {"existing_settrace", "monitoring_slot_taken", "nested_cprofile"}
LINE_PROFILER_MISCOUNTS = {"existing_thread_pool", "one_line_comprehension"}
TOO_SLOW_FOR_LINE_PROFILER = {"many_calls"}


def run_case(kernel, case, magic):
    kernel.check("%load_ext jupyter_prof")
    for cell in case["setup"]:
        kernel.check(cell)
    reply = kernel.run(magic + case["cell"])
    after = kernel.run(case["after"])
    reports = [each for each in reply.displays if "jupyter-prof" in each.get("text/html", "")]
    # The message of a SyntaxError holds its file and line.
    error = reply.error and (reply.error[0], re.sub(r" \(\S+, line \d+\)$", "", reply.error[1]))
    seen = {
        "status": reply.status,
        "stdout": reply.stdout,
        "stderr": reply.stderr,
        "results": reply.results,
        "displays": [each for each in reply.displays if each not in reports],
        "error": error,
        "after": (after.status, after.stdout),
    }
    return seen, reports


def check_counts(rows, key, count, expected, is_exact):
    for name, wanted in expected.items():
        found = [row for row in rows if row[key] == name]
        total = sum(row[count] for row in found)
        if is_exact or all(row["exact"] for row in found):
            assert (name, total) == (name, wanted)
            assert all(row["exact"] for row in found), name
        assert total <= wanted, name


@pytest.mark.parametrize("name", CASES)
def test_the_cell_is_unchanged_and_counted(name, start_kernel):
    case = CASES[name]
    if sys.version_info < tuple(map(int, case.get("min_python", "3").split("."))):
        pytest.skip(f"applies from Python {case['min_python']}")
    if name == "autoreload_edit" and IPython.version_info < (8,):
        pytest.skip("IPython 7's %autoreload does not load")
    for module in case.get("needs", ()):
        require_module(module)
    plain, _ = run_case(start_kernel(is_warm=True), case, "")
    if IPython.version_info < (8,) and "= !" in case["cell"] and plain["error"] == ("SyntaxError", "invalid syntax"):
        pytest.skip("from Python 3.12, IPython 7 itself cannot parse `name = !command`")

    for mode in MODES:
        if mode != "--line-profiler":
            require_native()
        if mode == "--line-profiler" and name in LINE_PROFILER_CHANGES | TOO_SLOW_FOR_LINE_PROFILER:
            continue
        # The default way also meets the imports of a first profile.
        kernel = start_kernel(is_warm=mode != "--nvtx")
        seen, reports = run_case(kernel, case, f"%%profile {mode}\n")
        assert seen == plain, mode
        if name == "syntax_error":
            assert not reports
            continue
        assert len(reports) == 1, mode
        assert kernel.value("jp.last().engine") == ("line_profiler" if mode == "--line-profiler" else "native")
        if mode != "--line-profiler" or name not in LINE_PROFILER_MISCOUNTS:
            print("Counting under", mode)
            check_counts(kernel.table("lines"), "source", "hits", case.get("hits", {}), mode != "--nvtx")
            check_counts(kernel.table("functions"), "function", "calls", case.get("calls", {}), mode != "--nvtx")
