"""The forms of a real run's report, and comparisons of real runs."""

import json

import pytest

WIDGET, PLOTLY = "application/vnd.jupyter.widget-view+json", "application/vnd.plotly.v1+json"
LASTING = {"text/html", "text/plain", "application/vnd.jupyter-prof.report+json"}
MARKUP = "</script><img src=x onerror=alert(1)>"
SETUP = """
import time
import jupyter_prof as jp
def work(seconds):
    time.sleep(seconds)
"""
LOOP = f"for step in range(6):\n    work(0.002)  # {MARKUP}"
HEADLINE = "6 steps of `for step in range(6)`"


@pytest.fixture
def kernel(kernel):
    kernel.check(SETUP)
    return kernel


@pytest.mark.parametrize("engine", ["", "--line-profiler"])
def test_each_view(kernel, engine):
    def shown(view, allow_stdin=True):
        reply = kernel.check(f"%%profile {engine} {view}\n{LOOP}", allow_stdin=allow_stdin)
        # On a stalled machine there may have been a progress display.
        displays = [each for each in reply.displays if not each.get("text/plain", "").startswith("Profiling")]
        assert (reply.stdout, reply.stderr) == ("", "")
        assert all(MARKUP not in each.get("text/html", "") for each in displays)
        return displays

    for view, kinds in {
        "": {WIDGET, *LASTING},
        "--view widget": {WIDGET, *LASTING},
        "--view html": LASTING,
        "--view text": {"text/plain"},
    }.items():
        (report,) = shown(view)
        assert set(report) == kinds
        assert HEADLINE in report["text/plain"]
        assert ("Estimated overhead" in report["text/plain"]) == (not engine)
        assert len(json.dumps(report)) < 300_000
    assert [set(each) for each in shown("", allow_stdin=False)] == [LASTING]
    verdict, *others = shown("--view plotly")
    assert HEADLINE in verdict["text/plain"]
    titles = [each[PLOTLY]["layout"]["title"]["text"] for each in others if PLOTLY in each]
    assert (len(titles), titles[0]) == (3, "Steps by line")
    assert shown("-q") == []


def test_a_cell_is_compared_with_its_own_previous_run(kernel):
    def report(body, cell_id):
        return " ".join(kernel.check(f"%%profile\n{body}", cell_id=cell_id).report.split())

    assert "previous run" not in report(LOOP, "first")
    assert "previous run" not in report(LOOP, "second")
    slower = report(f"time.sleep(1)\n{LOOP}", "first")
    assert "slower than the previous run" in slower
    assert "at `time.sleep(1)`, which is new." in slower
    assert "at `time.sleep(1)`, which no longer runs." in report(LOOP, "first")
    # A front end that sends no cell ids has only the text to go by.
    assert ["previous run" in report(body, None) for body in ("work(0)", "work(0.0)", "work(0)")] == [
        False,
        False,
        True,
    ]


def test_history_and_compare(kernel):
    assert kernel.value("jp.history()") == []
    kernel.check(f"%%profile -q --name old -v old\n{LOOP}\n    time.sleep(0.15)")
    kernel.check(f"%%profile -q --name new -v new\ncount = 0\n\n{LOOP}\n    time.sleep(0.001)")
    assert kernel.value("jp.history() == [old, new] and jp.last() is new")

    (shown,) = kernel.check("comparison = jp.compare(old, new); comparison").results
    assert "faster than" in shown["text/plain"]
    assert "which was edited" in shown["text/html"]
    assert MARKUP not in shown["text/html"]
    lines = kernel.value("comparison.lines[['source', 'status', 'line_after']].values.tolist()")
    assert lines[0] == ["time.sleep(0.001)", "edited", 6]
    assert ["for step in range(6):", "same", 4] in lines
    assert kernel.value("len(comparison.steps), comparison.within_spread") == (6, False)
    assert kernel.value("[len(comparison.plot(kind).data) for kind in ('lines', 'functions', 'steps')]") == [2, 2, 2]
