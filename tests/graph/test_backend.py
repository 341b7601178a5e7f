import sys

import pytest
from profiling import load

import jupyter_prof as jp


def test_without_a_framework_nothing_runs(monkeypatch):
    for package in ("torch", "paddle"):
        monkeypatch.setitem(sys.modules, package, None)
    with pytest.raises(jp.OptionError, match="pip install torch"), jp.Profiler(graph=True):
        pytest.fail("The block ran.")
    assert jp.running() is None


@pytest.mark.usefixtures("native")
def test_a_backend_hears_that_the_followed_loop_has_ended(tmp_path):
    heard = []

    class Listening(jp.Backend):
        def start(self):
            self.context.on_loop_end = lambda: heard.append("end")

        def step(self, number, action):
            heard.append(number)

    source = """
        def main(heard):
            for step in range(3):
                pass
            heard.append("after")
    """
    main = load(tmp_path, source)["main"]
    with jp.Profiler(quiet=True, backends=[Listening()]):
        main(heard)
    assert heard == [0, 1, 2, "end", "after"]
