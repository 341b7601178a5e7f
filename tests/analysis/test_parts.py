"""A line that holds a library's loop, or its stages."""

import numpy as np
import pytest
from made_up import Library, Run

from jupyter_prof.analysis.findings.places import places_of
from jupyter_prof.analysis.report.step_hint import step_hint
from jupyter_prof.analysis.report.summary import Summary
from jupyter_prof.comparison import compare
from jupyter_prof.profile import Profile

MODULE = Library("torch/nn/modules/module.py", "Module._call_impl")
BACKWARD = Library("torch/_tensor.py", "Tensor.backward")
FETCH = Library("torch/utils/data/dataloader.py", "_BaseDataLoaderIter.__next__")


def in_trainer(*names):
    return "trainer.train()", *(Library("transformers/trainer.py", f"Trainer.{name}") for name in ("train", *names))


def trainer_run(evaluates=(), saves=(), backward_s=0.04, steps=40):
    run = Run()
    for step in range(steps):
        with run.step():
            run.spend(0.005, *in_trainer("get_batch_samples"), FETCH)
            run.spend(0.03, *in_trainer("training_step", "compute_loss"), MODULE)
            run.spend(backward_s, *in_trainer("training_step"), BACKWARD, MODULE)
            run.spend(0.004, *in_trainer(), Library("torch/optim/adam.py", "Adam.step"))
            run.spend(0.001, *in_trainer())
            if step in evaluates:
                run.spend(0.2, *in_trainer("evaluate"), MODULE)
                run.spend(0.1, *in_trainer("evaluate"), FETCH)
            if step in saves:
                run.spend(0.05, *in_trainer("save_model"), Library("torch/serialization.py", "save"))
    return run


def called_once(run):
    """A made-up line has a hit each time that it spends."""
    recording = run.recording()
    recording.costs.hits[:] = np.arange(len(recording.costs)) == 0
    return Profile(recording)


def messages(run):
    return [finding.message for finding in Summary(run.totals()).findings]


def test_the_parts_of_each_step_add_up_to_its_line():
    summary = Summary(trainer_run(evaluates=[9]).totals())
    parts, costs = summary.parts.parts, summary.parts.costs
    assert {part.row for part in summary.parts.parts} == {0}
    assert np.bincount(costs.step, costs.time_s) == pytest.approx(summary.recording.steps.duration_s)
    in_step = costs.take(costs.step == 9)
    assert {parts[part].name: time_s for part, time_s in zip(in_step.part, in_step.time_s, strict=True)} == (
        pytest.approx(
            {"data": 0.005, "forward": 0.03, "backward": 0.04, "optimizer": 0.004, "evaluation": 0.3, "other": 0.001}
        )
    )


def test_a_step_without_samples_is_split_like_the_usual_ones():
    recording = trainer_run(evaluates=[9]).recording()
    samples = recording.samples.take(recording.samples.step != 3)
    costs = Summary(trainer_run(evaluates=[9]).totals(samples=samples)).parts.costs
    assert costs.time_s[costs.step == 3] == pytest.approx(costs.time_s[costs.step == 4])


def test_findings_name_the_phases_even_where_their_beats_meet():
    assert messages(trainer_run(evaluates=range(4, 40, 5), saves=range(9, 40, 10))) == [
        "Every 5th step (4, 9, 14, …, 39) is 5.1× slower: +300 ms in evaluation (`Trainer.evaluate`) under "
        "`trainer.train()`.",
        "Steady cost: backward under `trainer.train()`, 28%.",
        "Steady cost: forward under `trainer.train()`, 21%.",
        "Every 10th step (9, 19, 29, 39) is 5.4× slower: +50 ms in checkpoint (`Trainer.save_model`) under "
        "`trainer.train()`.",
    ]


def test_the_verdict_gives_the_shares_of_a_typical_step():
    assert Summary(trainer_run(evaluates=[9]).totals()).remarks == [
        "Inside `trainer.train()`, as shares of a typical step: backward 50%, forward 38%, data 6%, optimizer 5%.",
        "Waiting for data: 6% of a typical step (5.0 ms) goes to fetching at `trainer.train()`.",
    ]


def test_a_comparison_names_the_phase_that_changed():
    before, after = (Profile(trainer_run(backward_s=each).recording()) for each in (0.04, 0.02))
    assert "−800 ms at `trainer.train()`, mostly in backward." in str(compare(before, after))


def test_called_back_functions_keep_their_lines_and_an_optimizer_does_not_own_its_closure():
    optimizing = Library("pytorch_lightning/loops/optimization/automatic.py", "_AutomaticOptimization._optimizer_step")
    run = Run()
    for _ in range(20):
        with run.step():
            run.spend(0.001, "trainer.fit(model)", FETCH)
            run.spend(0.039, "trainer.fit(model)", ("Images.__getitem__", "return decode(path)"))
            run.spend(0.03, "trainer.fit(model)", ("Net.training_step", "return self.net(x)"), MODULE)
            run.spend(0.02, "trainer.fit(model)", optimizing, BACKWARD)
            run.spend(0.01, "trainer.fit(model)", optimizing)
    summary = called_once(run)._summary
    times = {part.name: part.time_s for part in summary.parts.parts}
    assert times == pytest.approx({"data": 0.02, "backward": 0.4, "optimizer": 0.2})
    assert [finding.source for finding in summary.findings[:2]] == ["return decode(path)", "return self.net(x)"]
    assert summary.remarks[0].endswith("data 40%, backward 20%, optimizer 10%, and 30% in functions of yours.")
    assert summary.remarks[1].startswith("Waiting for data: 40% of a typical step")


def test_an_unknown_library_is_split_into_its_stages():
    wrapper = Library("sklearn/base.py", "_fit_context.<locals>.wrapper")
    fit = "pipe.fit(X, y)", wrapper, Library("sklearn/pipeline.py", "Pipeline.fit")
    stage = *fit, Library("sklearn/pipeline.py", "_fit_transform_one")
    mixin = Library("sklearn/base.py", "TransformerMixin.fit_transform")
    run = Run()
    run.spend(0.1, *stage, mixin, Library("sklearn/preprocessing.py", "StandardScaler.fit"))
    run.spend(0.3, *stage, Library("sklearn/pca.py", "PCA.fit_transform"), Library("scipy/linalg.py", "svd"))
    run.spend(0.6, *fit, wrapper, Library("sklearn/forest.py", "BaseForest.fit"))
    assert messages(run) == [
        "Hotspot: `pipe.fit(X, y)`, 100%, with 60% in `BaseForest.fit`, 30% in `PCA.fit_transform` and 10% in "
        "`StandardScaler.fit`."
    ]
    assert all(part.is_call for part in Summary(run.totals()).parts.parts)


def solver_run(passes, path="solver/core.py"):
    """A loop of the library's own, which is seen between its calls in every other pass."""
    run, outer = Run(), ("solver.run()", Library(path, "Solver.run"))
    run.spend(0.001, *outer)
    for index in range(passes):
        for name in ("_assemble", "_solve") * (60 // passes):
            run.spend(0.005, *outer, Library(path, "Solver._advance"), Library(path, f"Solver.{name}"))
        if index % 2:
            run.spend(0.001, *outer)
    return called_once(run)


def test_private_functions_are_named_where_there_are_no_others():
    assert "in `Solver._assemble` and 49% in `Solver._solve`" in solver_run(20).findings[0].message


def test_a_function_that_is_entered_repeatedly_is_suggested_as_the_step():
    profile = solver_run(20)
    assert step_hint(places_of(profile._totals)) == "solver.core.Solver._advance"
    assert "`--step solver.core.Solver._advance`" in profile._summary.remarks[-1]
    assert step_hint(places_of(solver_run(20, np.__file__)._totals)) == "numpy.Solver._advance"


def test_there_is_no_hint_with_steps_or_without_a_name_to_give():
    assert step_hint(places_of(trainer_run().totals())) == ""
    assert step_hint(places_of(solver_run(20, "/not/imported.py")._totals)) == ""
    assert step_hint(places_of(solver_run(1)._totals)) != "solver.core.Solver._advance"
