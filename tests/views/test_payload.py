import json
import random
import zlib
from dataclasses import replace

import numpy as np
import pytest
from awkward_runs import EDGE_CASES, HOSTILE, hostile
from large_runs import large_run
from made_up import Run, training_run

from jupyter_prof.analysis.report.summary import Summary
from jupyter_prof.analysis.totals import Totals
from jupyter_prof.model.recording import Lane, Source, SpanLabel
from jupyter_prof.views.payload import VERSION, payload
from jupyter_prof.views.report import MOST_BYTES, mimebundle
from jupyter_prof.views.still import still


def header_of(recording, most_bytes=MOST_BYTES):
    data = zlib.decompress(payload(Summary(Totals(recording)), most_bytes))
    return json.loads(data[4 : 4 + int.from_bytes(data[:4], "little")])


def saved_size(recording):
    return len(json.dumps(mimebundle(Summary(Totals(recording)))))


def texts_of(block):
    return ["".join(tokens[1::2]) for _, _, tokens in block["lines"]]


def test_a_typical_report_is_small_and_whole():
    recording = large_run(1000, 10_000)
    assert saved_size(recording) <= 300_000
    assert header_of(recording)["reductions"] == []


def many_names():
    recording, noise = large_run(10, 100_000), random.Random(0)
    labels = tuple(SpanLabel(noise.randbytes(100).hex(), "range") for _ in range(100_000))
    lanes = tuple(Lane(noise.randbytes(20).hex(), "task") for _ in range(5000))
    spans = replace(
        recording.spans, label=np.arange(100_000), lane=np.arange(100_000) % 100, depth=np.arange(100_000) % 3
    )
    return replace(recording, labels=labels, lanes=lanes, spans=spans)


def much_source():
    run, noise = Run(), random.Random(0)
    for line in range(6000):
        run.spend(noise.random(), "main()", (f"part_{line // 10}", f"use('{noise.randbytes(120).hex()}')"))
    return run.recording()


@pytest.mark.parametrize(
    ("build", "admission"),
    [
        (lambda: large_run(100, 400_000), "merges spans"),
        (lambda: large_run(100_000, 100), "100,000 steps are in"),
        (many_names, "merges spans"),
        (much_source, "cheapest call paths"),
    ],
)
def test_no_report_is_over_a_megabyte_and_it_says_what_it_left_out(build, admission):
    recording = build()
    assert saved_size(recording) <= 1_000_000
    assert admission in " ".join(header_of(recording)["reductions"])


def test_the_source_is_the_cell_and_each_function_with_highlighting():
    header = header_of(training_run().recording())
    cell, *functions = header["blocks"]
    assert header["version"] == VERSION
    assert texts_of(cell)[:2] == ["%%profile", "for step in range(30):"]
    assert cell["lines"][1][2][:2] == ["keyword", "for"]
    assert [texts_of(block)[0] for block in functions] == [
        "def load_batch():",
        "def train_step():",
        "def save_checkpoint():",
    ]


def test_a_function_is_shown_to_its_end_and_its_neighbours_are_not():
    run = Run()
    run.spend(1.0, "main()", ("main", "work()"))
    recording = run.recording()
    text = "def main():\n    work()\n\n    never()\n\nsecret = 1\n"
    header = header_of(replace(recording, sources=(recording.sources[0], Source("job.py", text))))
    assert texts_of(header["blocks"][1]) == ["def main():", "    work()", "", "    never()"]


@pytest.mark.parametrize("case", EDGE_CASES)
def test_awkward_runs_give_small_reports(case):
    recording = EDGE_CASES[case]()
    assert saved_size(recording) < 100_000
    assert " step" in still(Summary(Totals(recording)))


def test_names_are_never_markup():
    html = mimebundle(Summary(Totals(hostile())))["text/html"]
    assert HOSTILE not in html
    assert "<img src=x" not in html
    assert html.count("</script>") == 3
    assert "&lt;/script&gt;&lt;img src=x" in html
    assert html.encode("utf-8")
