import json
from html.parser import HTMLParser

import pytest
from made_up import MARKUP, awkward_runs, training_run

from jupyter_prof.comparison import compare
from jupyter_prof.profile import Profile
from jupyter_prof.views.comparison import KINDS
from jupyter_prof.views.text import WIDTH

AWKWARD = awkward_runs()


class Page(HTMLParser):
    def __init__(self, comparison):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(comparison._repr_mimebundle_()["text/html"])

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        assert all(name in ("style", "class", "alt") or value.startswith("data:image/") for name, value in attributes)

    def handle_data(self, data):
        self.text += data


@pytest.fixture
def comparison():
    before, after = training_run().recording(name="eager"), training_run(backward_s=0.005).recording(name="fused")
    return compare(Profile(before), Profile(after))


def test_text(comparison):
    lines = str(comparison).split("\n")
    assert lines[0].startswith("eager → fused: 28% faster than before (1.63 s → 1.18 s) · typical step 32 ms → 17 ms")
    assert "- −450 ms at `loss.backward()` in `train_step`." in lines
    assert "−450 ms       600 ms  150 ms    In[1]:6  loss.backward()" in lines
    assert "fused  █▁▁▁▁▁▁▅▁▁▁▁▁▁▅▁▁▁▁▁▁▅▁▁▁▁▁▁▅▁" in lines
    assert comparison._repr_mimebundle_()["text/plain"] == str(comparison)


def test_html_holds_the_verdict_the_steps_and_both_tables(comparison):
    page = Page(comparison)
    assert "−450 ms at loss.backward() in train_step." in page.text
    assert (page.tags.count("img"), page.tags.count("table")) == (1, 2)


def test_figures(comparison):
    lines, functions, steps = map(comparison.plot, KINDS)
    assert [(trace.name, round(trace.x[0])) for trace in lines.data] == [("eager", 600), ("fused", 150)]
    assert functions.layout.yaxis.ticktext[0] == "In[1]:4 train_step"
    assert [round(trace.y[1]) for trace in steps.data] == [32, 17]
    with pytest.raises(ValueError, match="no plot called 'timeline'"):
        comparison.plot("timeline")


def test_notes_say_what_else_differed():
    before, after = training_run().recording(), training_run(3).recording(engine="line_profiler", overhead_s=0.4)
    text = str(compare(Profile(before), Profile(after)))
    assert all(part in text for part in ("different engines", "the same number of steps"))
    assert "overhead changed too" not in text
    assert "overhead changed too" in str(compare(Profile(before), Profile(training_run().recording(overhead_s=0.4))))


@pytest.mark.parametrize("name", AWKWARD)
@pytest.mark.parametrize("other", ["empty", "markup", None])
@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_awkward_runs(name, other):
    comparison = compare(Profile(AWKWARD[other or name]), Profile(AWKWARD[name]))
    page = Page(comparison)
    assert set(page.tags) <= {
        "div",
        "b",
        "ul",
        "li",
        "code",
        "span",
        "img",
        "table",
        "thead",
        "tbody",
        "tr",
        "th",
        "td",
    }
    assert len(page.text.encode()) < 5000
    assert (MARKUP in page.text) == ("markup" in (name, other))
    assert all(line.isprintable() and len(line) <= WIDTH for line in str(comparison).split("\n"))
    for kind in KINDS:
        assert "<img" not in json.dumps(json.loads(comparison.plot(kind).to_json()))
