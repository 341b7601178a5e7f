import json

import numpy as np
import plotly.graph_objects as go
import pytest
from made_up import MARKUP, Run, awkward_runs, training_run

from jupyter_prof.profile import Profile
from jupyter_prof.views.figures import KINDS, MOST_BARS, MOST_SPANS, figures, label

AWKWARD = awkward_runs()


def heights(figure):
    return np.sum([trace.y for trace in figure.data], axis=0)


def test_step_bars_are_stacked_by_line_up_to_the_step_s_duration():
    profile = Profile(training_run().recording())
    figure = profile.plot()
    assert isinstance(figure, go.Figure)
    assert heights(figure) == pytest.approx(profile.steps.duration_s * 1000)
    (checkpoint,) = [trace for trace in figure.data if "gzip.compress" in trace.name]
    assert np.flatnonzero(checkpoint.y).tolist() == [7, 14, 21, 28]


def test_threads_do_not_make_a_bar_taller_than_its_step():
    run = Run()
    for _ in range(3):
        with run.step():
            run.spend(0.1, ("job", "work()"), thread="worker")
            run.spend(0.1, "future.result()", waiting=True)
    assert heights(Profile(run.recording()).plot("steps")) == pytest.approx([100] * 3)


def test_lines_are_in_order_of_their_total_time():
    figure = Profile(training_run().recording()).plot("lines")
    assert figure.layout.yaxis.ticktext[:2] == ("In[2]:5 train_step(x)", "In[1]:6 loss.backward()")
    assert [trace.x[0] for trace in figure.data] == pytest.approx([0, 900])


def test_the_timeline_places_each_span():
    profile = Profile(training_run().recording())
    (trace,) = [trace for trace in profile.plot("timeline").data if trace.name == "save_checkpoint"]
    spans = profile.spans.query("name == 'save_checkpoint'")
    assert list(trace.base) == pytest.approx(list(spans.start_s * 1000))
    assert list(trace.x) == pytest.approx([112] * 4)


def test_long_runs_are_reduced_and_keep_their_slowest_step():
    profile = Profile(AWKWARD["many steps"])
    steps, timeline = profile.plot("steps"), profile.plot("timeline")
    assert len(heights(steps)) <= MOST_BARS
    assert heights(steps).max() == pytest.approx(500)
    assert "slowest of 10 steps" in steps.layout.title.text
    assert sum(len(trace.x) for trace in timeline.data) == MOST_SPANS
    assert "the longest 1,500 of 6,000 spans" in timeline.layout.title.text


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("name", AWKWARD)
@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_awkward_runs_give_small_figures_with_no_markup_of_the_user_s(name, kind):
    figure = Profile(AWKWARD[name]).plot(kind)
    text = json.dumps(json.loads(figure.to_json()))
    assert len(text) < 300_000
    assert not any(markup in text for markup in ("</script>", "<img", "$x$", "%{y}"))
    assert (label(MARKUP)[:20] in text) == (name == "markup" and kind not in ("counters", "processes"))


def test_a_report_leaves_out_empty_figures_but_is_never_blank():
    assert len(figures(Profile(training_run().recording())._summary)) == 3
    assert [each.layout.title.text for each in figures(Profile(AWKWARD["empty"])._summary)] == ["No line was measured"]
