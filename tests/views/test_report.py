"""Which form each front end is sent, by a real kernel."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from jupyter_client.manager import start_new_kernel
from made_up import training_run

from jupyter_prof.analysis.report.summary import Summary
from jupyter_prof.views.card import MIME_TYPE
from jupyter_prof.views.report import show
from jupyter_prof.views.text import text_report
from jupyter_prof.views.widget import LAB_HAS_CONTROLS

WIDGET = "application/vnd.jupyter.widget-view+json"
LASTING = {"text/html", "text/plain", MIME_TYPE}
FROM_LAB = {"deletedCells": [], "cellId": "first"}
FROM_ANOTHER_CELL = FROM_LAB | {"cellId": "second"}
SETUP = f"""
import sys
sys.path.append({str(Path(__file__).parents[1])!r})
import gc, large_runs, made_up, weakref
from jupyter_prof.profile import Profile
profile = Profile(made_up.training_run().recording())
"""


class FrontEnd:
    def __init__(self, client):
        self._client = client

    def send(self, kind, content, metadata=None):
        """What the kernel publishes in answer."""
        request = self._client.session.msg(kind, content, metadata=metadata)
        self._client.shell_channel.send(request)
        answers = []
        while not answers or answers[-1]["content"].get("execution_state") != "idle":
            message = self._client.get_iopub_msg(timeout=120)
            if message["parent_header"].get("msg_id") == request["header"]["msg_id"]:
                answers.append(message)
        assert not contents(answers, "error")
        return answers

    def run(self, code, allow_stdin=True, metadata=None):
        return self.send("execute_request", {"code": code, "silent": False, "allow_stdin": allow_stdin}, metadata)

    def value(self, code):
        return contents(self.run(code), "execute_result")[0]["data"]["text/plain"]

    def select(self, link, steps):
        self.send("comm_msg", {"comm_id": link, "data": {"method": "update", "state": {"selection": steps}}})


def contents(messages, *kinds):
    return [message["content"] for message in messages if message["msg_type"] in kinds]


def link_in(messages):
    return next(each["comm_id"] for each in contents(messages, "comm_open") if "_esm" in each["data"]["state"])


@pytest.fixture(scope="module")
def shared_front_end(tmp_path_factory):
    manager, client = start_new_kernel(env=os.environ | {"IPYTHONDIR": str(tmp_path_factory.mktemp("ipython"))})
    front_end = FrontEnd(client)
    front_end.run(SETUP)
    yield front_end
    client.stop_channels()
    manager.shutdown_kernel(now=True)


@pytest.fixture
def front_end(shared_front_end):
    """Without the widgets of earlier tests, which a new report would close or take over."""
    shared_front_end.run("getattr(sys.modules.get('jupyter_prof.views.widget'), '_shown', []).clear()")
    return shared_front_end


@pytest.mark.parametrize(
    ("view", "sender", "kinds", "has_widget"),
    [
        (None, {}, {WIDGET, *LASTING}, True),
        (None, {"allow_stdin": False}, LASTING, False),
        (None, {"metadata": FROM_LAB}, LASTING, True),
        ("widget", {"metadata": FROM_ANOTHER_CELL}, {WIDGET, *LASTING} if LAB_HAS_CONTROLS else LASTING, True),
        ("widget", {"allow_stdin": False}, LASTING, False),
        ("html", {}, LASTING, False),
        ("text", {}, {"text/plain"}, False),
    ],
)
def test_a_report_is_one_display(front_end, view, sender, kinds, has_widget):
    messages = front_end.run(f"profile.show({view!r})", **sender)
    (display,) = contents(messages, "display_data")
    assert set(display["data"]) == kinds
    assert "30 steps" in display["data"]["text/plain"]
    assert bool(contents(messages, "comm_open")) == has_widget
    assert not contents(messages, "stream", "execute_result")


def test_the_plotly_view_is_the_verdict_and_figures(front_end):
    messages = front_end.run("profile.show('plotly')")
    verdict, *rest = (each["data"] for each in contents(messages, "display_data"))
    assert "Every 7th step" in verdict["text/html"]
    assert sum("application/vnd.plotly.v1+json" in each for each in rest) == 3
    assert not contents(messages, "stream", "execute_result")


def test_showing_leaves_no_names(front_end):
    names = "sorted(name for name in globals() if not name.lstrip('_i').isdigit())"
    before = front_end.value(names)
    front_end.run("profile.show()")
    assert front_end.value(names) == before


def test_the_widgets_selection_narrows_the_profile(front_end):
    link = link_in(front_end.run("profile.show()"))
    front_end.select(link, [7, 8])
    assert front_end.value("profile.selection.steps.step.tolist()") == "[7, 8]"
    front_end.select(link, [])
    assert front_end.value("profile.selection is profile") == "True"


def test_a_widget_does_not_keep_its_profile_alive(front_end):
    link = link_in(
        front_end.run("other = profile.step(3); other.show(); watch = weakref.ref(other._summary); del other")
    )
    assert front_end.value("gc.collect(); watch() is None") == "True"
    front_end.select(link, [3, 3])
    answers = front_end.send("comm_msg", {"comm_id": link, "data": {"method": "custom", "content": {"type": "detail"}}})
    assert [each["buffers"] for each in answers if each["msg_type"] == "comm_msg"] == [[]]


@pytest.mark.parametrize("view", [None, "widget"])
def test_running_a_cell_again_leaves_no_more_widgets(front_end, view):
    sender = FROM_LAB | {"cellId": f"cell {view}"}
    first, second = (front_end.run(f"profile.show({view!r}); profile.show({view!r})", metadata=sender) for _ in "12")
    assert not contents(first, "comm_close")
    opened, closed = (
        {each["comm_id"] for each in contents(*kind)} for kind in ((first, "comm_open"), (second, "comm_close"))
    )
    assert closed <= opened
    assert len(contents(second, "comm_open")) == len(closed)


def test_a_rerun_takes_over_the_link(front_end):
    first, second = (front_end.run("profile.show()", metadata=FROM_LAB | {"cellId": "reused"}) for _ in "12")
    assert contents(first, "comm_open")
    assert not contents(second, "comm_open", "comm_close")
    (update,), (shown,) = contents(second, "comm_msg"), contents(second, "display_data")
    assert f'data-jupyter-prof="{update["data"]["state"]["token"]}"' in shown["data"]["text/html"]


def test_output_and_widget_state_together_stay_under_a_megabyte(front_end):
    messages = front_end.run("Profile(large_runs.large_run(30_000, 200_000)).show()")
    buffers = sum(len(buffer) * 4 / 3 for each in messages for buffer in each["buffers"])
    assert 500_000 < len(json.dumps(contents(messages, "display_data", "comm_open"))) + buffers <= 1_000_000


def test_without_a_kernel_the_text_is_printed(capsys):
    summary = Summary(training_run().totals())
    show(summary, "widget")
    assert capsys.readouterr().out == text_report(summary) + "\n"


def test_terminal_ipython_prints_the_text(tmp_path):
    command = [sys.executable, "-m", "IPython", f"--ipython-dir={tmp_path}", "-c", SETUP + "profile.show()"]
    assert "Every 7th step" in subprocess.run(command, capture_output=True, encoding="utf-8", check=True).stdout


def test_an_unknown_view_is_named():
    with pytest.raises(ValueError, match="no view called 'pdf'"):
        show(Summary(training_run().totals()), "pdf")
