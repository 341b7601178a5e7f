"""The progress of a long cell, as a front end gets it from a real kernel.

Cells wait for the test to have seen what it wants, so that nothing here depends on the machine's speed.
"""

import re
import time

import pytest
from outside import require_native

from jupyter_prof.views.progress import progress_bundle

SETUP = """
import os, sys, threading, time
from IPython.display import clear_output, display
def wait_for(name):
    while not os.path.exists(name):
        time.sleep(0.02)
    os.remove(name)
"""
HURRY = "from jupyter_prof.profiler import progress; progress.FIRST_AFTER_S = progress.SHORTEST_INTERVAL_S = 0.05"


class Screen:
    """Applies messages as JupyterLab does. `wait_for("banner")` in a cell returns once a banner is to be seen."""

    def __init__(self, kernel):
        self._kernel, self._folder = kernel, kernel.value("os.getcwd()")

    def run(self, code, **keywords):
        self.outputs, self.in_widget, self.seen, self.first_s = [], [], [], None
        self._is_clear_pending = self._is_captured = self._is_awaited = False
        self._started = time.monotonic()
        self._kernel.run("os.path.exists('banner') and os.remove('banner')")
        self.reply = self._kernel.run(code, on_message=self._apply, **{"allow_stdin": True} | keywords)
        return self.texts

    @property
    def texts(self):
        texts = [text for _, text in self.outputs if text]
        return ["report" if re.search(r" · (no|\d+) steps?", text) else text for text in texts]

    def _apply(self, message):
        kind, content = message["msg_type"], message["content"]
        identity = content.get("transient", {}).get("display_id") or content.get("name")
        text = content.get("text") or content.get("data", {}).get("text/plain") or content.get("ename")
        if kind == "comm_msg" and "msg_id" in content["data"].get("state", {}):
            self._is_captured = bool(content["data"]["state"]["msg_id"])
        elif kind == "update_display_data":
            self.outputs = [(key, text if key == identity else old) for key, old in self.outputs]
        elif kind == "clear_output" and not self._is_captured:
            self._is_clear_pending = content["wait"]
            self.outputs = self.outputs if content["wait"] else []
        elif kind in ("stream", "display_data", "execute_result", "error"):
            self._add(kind, identity, text)
        banners = [each for each in self.texts if each.startswith("Profiling")]
        assert len(banners) <= 1
        if banners and kind == "update_display_data":
            self.seen.append(self.texts)
            self.first_s = self.first_s or time.monotonic() - self._started
            open(f"{self._folder}/banner", "w").close()

    def _add(self, kind, identity, text):
        if self._is_captured:
            self.in_widget.append(text)
            return
        if self._is_clear_pending:
            self.outputs, self._is_clear_pending = [], False
        if kind == "stream" and self.outputs and self.outputs[-1][0] == identity:
            text = self.outputs.pop()[1] + text
        self.outputs.append((identity, text))

    def saw_banner_with(self, *texts):
        return any([each for each in seen if not each.startswith("Profiling")] == list(texts) for seen in self.seen)


@pytest.fixture
def screen(kernel):
    kernel.check(SETUP + HURRY)
    return Screen(kernel)


def test_it_appears_after_two_seconds_above_the_output_and_vanishes(kernel):
    require_native()
    kernel.check(SETUP)
    screen = Screen(kernel)
    cell = """%%profile
threads = threading.enumerate()
print("10%", end="", flush=True)
while not os.path.exists("banner"):
    time.sleep(0.05)  # <b>
print("\\r100%", threading.enumerate() == threads)"""
    assert screen.run(cell) == ["10%\r100% True\n", "report"]
    assert screen.first_s >= 2
    banner, printed = screen.seen[0]
    assert printed == "10%"
    assert all(part in banner for part in (" · step ", "typical", "costliest so far: time.sleep(0.05) ("))
    assert kernel.value("[*jp.last().notes, 'send' in vars(get_ipython().kernel.session)]") == [False]
    assert screen.run("%%profile\nprint('quick')") == ["quick\n", "report"]
    assert (screen.seen, len(screen.outputs)) == ([], 2)


@pytest.mark.parametrize("engine", ["", "--line-profiler"])
def test_it_survives_clear_output(screen, engine):
    # A second wait outlasts a banner that was seen before the clear.
    pause = "for _ in range(3): wait_for('banner')"
    cell = f"""%%profile {engine}
print("a"); wait_for("banner")
clear_output()
{pause}
print("b", flush=True)
clear_output(wait=True)
{pause}
display("c")
{pause}"""
    assert screen.run(cell) == ["'c'", "report"]
    assert screen.saw_banner_with()
    assert screen.saw_banner_with("b\n")
    assert screen.saw_banner_with("'c'")


def test_a_last_clear_that_waits_erases_what_it_would_without_the_magic(screen):
    start = "print('old'); clear_output(wait=True)\n"
    endings = {
        "": ["old\n"],
        "print('new')": ["new\n"],
        "1 + 1": ["2"],
        "1 / 0": ["ZeroDivisionError"],
        # As matplotlib sends its figures.
        "events = get_ipython().events\n"
        "def late(): events.unregister('post_execute', late); display('figure')\n"
        "events.register('post_execute', late)": ["'figure'"],
    }
    for ending, kept in endings.items():
        assert screen.run(start + ending) == kept
        for allow_stdin in (True, False):
            assert screen.run(f"%%profile\n{start}{ending}", allow_stdin=allow_stdin) == [*kept, "report"]


def test_it_stays_out_of_an_output_widget(screen):
    cell = """%%profile
with out:
    print("inside", flush=True)
    time.sleep(0.3)
    clear_output(wait=True)
wait_for("banner")
with out:
    clear_output()
    for _ in range(2): wait_for("banner")"""
    screen.run("import ipywidgets; out = ipywidgets.Output()")
    assert screen.run(cell) == ["report"]
    assert screen.in_widget == ["inside\n"]


def test_when_there_is_none(screen):
    body = "print('a'); time.sleep(0.4)"
    for cell, keywords, outputs in (
        (f"%%profile -q\n{body}", {}, 1),
        (f"%%profile\n{body}", {"allow_stdin": False}, 2),
        (f"%%capture\n%%profile\n{body}", {}, 0),
    ):
        screen.run(cell, **keywords)
        assert (screen.reply.status, len(screen.outputs), screen.seen) == ("ok", outputs, [])


def test_it_vanishes_after_an_error_and_when_a_run_outlasts_its_cell(screen):
    assert screen.run("%%profile\nwait_for('banner')\n1 / 0") == ["ZeroDivisionError", "report"]
    assert screen.run("import jupyter_prof as jp\nrun = jp.Profiler().__enter__()\nwait_for('banner')") == []
    assert screen.run("run.__exit__()") == ["report"]


def test_the_banner_keeps_source_as_text():
    bundle = progress_bundle(2.5, 3, [0.0, 0.0], ("<img src=x>\x1b" + "x" * 10_000, 0.5))
    assert "&lt;img src=x&gt;\\x1b" in bundle["text/html"]
    assert bundle["text/plain"].startswith("Profiling · 2.50 s · step 2 · ▁▁ typical 0 s")
    assert len(bundle["text/html"]) < 400
