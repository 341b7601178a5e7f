from made_up import Run, training_run

from jupyter_prof.analysis.report.summary import Summary
from jupyter_prof.analysis.report.verdict import verdict
from jupyter_prof.model.finding import Finding


def chosen(*kinds):
    """The positions of the findings that make the verdict."""
    return [each.line for each in verdict([Finding(kind, [], "", "", i, 1.0, "") for i, kind in enumerate(kinds)])]


def test_headlines():
    assert (
        Summary(training_run().totals()).headline == "1.63 s · 30 steps of `for step in range(30)` · typical step 32 ms"
    )
    assert Summary(training_run(1).totals()).headline == "253 ms · 1 step of `for step in range(1)`"
    assert Summary(Run().totals()).headline == "0 s · no steps"


def test_what_sets_steps_apart_comes_before_steady_costs():
    assert chosen("hotspot", "periodic", "hotspot", "warmup", "hotspot") == [1, 3, 0, 2]


def test_each_kind_has_a_place_before_any_has_two():
    assert chosen("spike", "spike", "spike", "spike", "warmup", "hotspot") == [0, 1, 4, 5]
    assert chosen("hotspot", "growth", "spike", "periodic", "warmup") == [1, 2, 3, 4]


def test_memory_has_a_place_though_it_costs_no_time():
    assert chosen("hotspot", "growth", "spike", "periodic", "warmup", "memory") == [1, 2, 3, 5]
