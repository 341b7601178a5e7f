"""What a backend can ask of the native engine: the calls of one function, and a turn in the main thread."""

import threading
import time

import pytest
from profiling import load

import jupyter_prof as jp

pytestmark = pytest.mark.usefixtures("native")

LIBRARY = """
    def call(subject):
        if subject == "outer":
            call("inner")
        if subject == "fails":
            raise ValueError
    def busy():
        for _ in range(200_000):
            idle()
    def idle():
        pass
    def work(tool):
        call("unheard")
        busy()
        tool.listen(True)
        busy()
        call("outer")
        try:
            call("fails")
        except ValueError:
            tool.listen(False)
        call("unheard")
"""


class Tool(jp.Backend):
    def __init__(self, code):
        self.code, self.heard = code, []

    def start(self):
        self.listen(False)

    def listen(self, is_on):
        self.context.engine.tell_calls(self.code, (lambda *told: self.heard.append(told)) if is_on else None)


def test_a_listener_hears_each_call_and_end_even_beneath_hot_code(tmp_path):
    library = load(tmp_path, LIBRARY)
    for _ in range(2):
        tool = Tool(library["call"].__code__)
        with jp.Profiler(quiet=True, backends=[tool], skip=tmp_path):
            library["work"](tool)
        subjects = ["outer", "inner", "inner", "outer", "fails", "fails"]
        assert tool.heard == list(zip(subjects, [True, True, False, False, True, False], strict=True))


def test_another_thread_can_have_the_main_one_run_an_errand():
    tool, ran_in = Tool(load.__code__), []

    def ask():
        while not ran_in and tool.context.engine.interject(lambda: ran_in.append(threading.current_thread())):
            time.sleep(0.001)

    with jp.Profiler(quiet=True, backends=[tool]):
        thread = threading.Thread(target=ask)
        thread.start()
        while not ran_in:
            time.sleep(0.001)
        thread.join()
    assert ran_in[0] is threading.main_thread()
    assert not tool.context.engine.interject(list)
