import sys

import pytest
from made_up import CELL, Run
from profiling import load

import jupyter_prof as jp
from jupyter_prof.backends.graph.overhead import _shares_kept
from jupyter_prof.backends.graph.user_code import UserCode
from jupyter_prof.contract.context import Scope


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


def test_a_line_gives_up_only_what_it_has_beyond_its_usual_cost():
    run = Run()
    for step in range(8):
        with run.step():
            run.spend(0.010 + 0.015 * (step == 2), "backward()")
            run.spend(0.006 + 0.005 * (step == 2), "update()")
    recording = run.recording()
    kept = _shares_kept(recording, {2: {(CELL, 1): 0.009, (CELL, 2): 0.011}})
    assert (recording.costs.time_s * kept)[recording.costs.step == 2] == pytest.approx([0.010, 0.006])
    assert (kept[recording.costs.step != 2] == 1).all()


def test_code_that_was_typed_at_a_prompt_is_the_users():
    files = ["<ipython-input-3-5f2c>", "<python-input-0>", "<stdin>", "<timed exec>", "<string>", "<eval_with_key>.1"]
    assert list(filter(UserCode(Scope()).holds, files)) == files[:4]
