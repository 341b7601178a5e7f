import pytest
from made_up import MARKUP, Run, awkward_runs, training_run

from jupyter_prof.profile import Profile
from jupyter_prof.views.text import WIDTH, table

AWKWARD = awkward_runs()


def test_the_whole_report():
    assert str(Profile(training_run().recording(notes=("Something was lost.",)), "About the same.")) == EXPECTED.strip()


@pytest.mark.parametrize("name", AWKWARD)
@pytest.mark.filterwarnings("error")
def test_awkward_runs_fit_a_terminal(name):
    lines = str(Profile(AWKWARD[name])).split("\n")
    assert len(lines) < 40
    assert all(line.isprintable() and len(line) <= WIDTH for line in lines)


def test_text_is_shown_as_written_and_escapes_are_spelled_out():
    assert MARKUP in str(Profile(AWKWARD["markup"]))
    assert r"'\x1b[31m\ud800 数据' * n" in str(Profile(AWKWARD["long line"]))


def test_the_overhead_is_given_only_where_it_was_estimated():
    assert str(Profile(training_run().recording(overhead_s=0.02))).endswith("Estimated overhead: 20 ms (1%).")
    unknown = Profile(training_run().recording(engine="line_profiler"))._repr_mimebundle_()
    assert all(
        "no estimate" in form and "Estimated overhead" not in form
        for form in map(unknown.get, ("text/html", "text/plain"))
    )


def test_a_spike_shows_among_many_steps():
    text = str(Profile(AWKWARD["many steps"]))
    assert "Steps 0–2999 (a bar is the slowest of 38)" in text
    assert text.count("█") == 1


def test_sampled_rows_say_so():
    run = Run(sampled=("hot",))
    run.spend(1.0, "hot()", ("hot", "total += i"))
    text = str(Profile(run.recording()))
    assert "100%  ~1.00 s  ~1.00 s    ≥1  In[1]:2  total += i" in text
    assert "~ is a sampled time" in text


def test_columns_line_up_under_wide_characters():
    assert table(["a", "b"], [["数据", "x"], ["abc", "y"]], numbers=0) == ["a     b", "数据  x", "abc   y"]


EXPECTED = """
1.63 s · 30 steps of `for step in range(30)` · typical step 32 ms
- Every 7th step (7, 14, 21, 28) is 4.5× slower: +112 ms at `gzip.compress(data)` in
  `save_checkpoint`.
- Step 0 is warm-up: +220 ms at `X.sort(0)` in `load_batch`.
- Steady cost: `loss.backward()` in `train_step`, 37%.
- Steady cost: `model(x)` in `train_step`, 18%.
About the same.

Steps 0–29
█▂▂▂▂▂▂▅▂▂▂▂▂▂▅▂▂▂▂▂▂▅▂▂▂▂▂▂▅▂
Slowest: 0 (252 ms), 21 (144 ms), 28 (144 ms), 7 (144 ms), 14 (144 ms)

share    self   total  hits  line     source
  37%  600 ms  600 ms    30  In[1]:6  loss.backward()
  28%  448 ms  448 ms     4  In[1]:8  return gzip.compress(data)
  18%  300 ms  300 ms    30  In[1]:5  loss = model(x)
  14%  220 ms  220 ms     1  In[1]:2  median = X.sort(0)
   4%   60 ms   60 ms    30  In[1]:3  return X[step]
   0%     0 s  900 ms    60  In[2]:5  train_step(x)
   0%     0 s  448 ms     4  In[2]:6  save_checkpoint(step)
   0%     0 s  280 ms    31  In[2]:4  x = load_batch(step)
and 1 cheaper line

 total    self  calls  line     function
900 ms  900 ms     60  In[1]:4  train_step
448 ms  448 ms      4  In[1]:7  save_checkpoint
280 ms  280 ms     31  In[1]:1  load_batch

Note: Something was lost.
"""
