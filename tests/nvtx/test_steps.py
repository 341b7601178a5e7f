"""`step` ranges, whose payloads are the report's step numbers."""

import uuid

import outside
import pytest

EPOCHS = """
    for epoch in range(3):
        for batch in range(6):
            work()
"""


@pytest.fixture(autouse=True)
def work(tool):
    tool.define("def work():\n    time.sleep(0.01)")


def one_call_in_each(count):
    return f"cell({' '.join(f'step{number}(work)' for number in range(count))})"


@pytest.mark.parametrize(
    "cell",
    [
        "for i in range(10, 14):\n    work()",
        "i = 0\nwhile i < 4:\n    work()\n    i += 1",
        "for i in range(9):\n    work()\n    if i == 3:\n        break",
        "for i in jp.steps(range(4)):\n    work()",
        "for i in range(4):\n    work()\n    jp.step()",
    ],
    ids=["for", "while", "break", "jp.steps", "jp.step"],
)
def test_each_pass_is_a_range(tool, mode, cell):
    assert tool.profile(mode, cell).outline == one_call_in_each(4)
    assert tool.reported_steps == [0, 1, 2, 3]
    assert tool.notes == []


def test_a_loop_in_a_function(tool, native_mode):
    tool.define("def train():\n    for i in range(3):\n        work()")
    assert tool.profile(native_mode, "train()").outline == "cell(train(step0 step1 step2))"


def test_what_follows_the_loop_is_in_no_step(tool, mode):
    ranges = tool.profile(mode, "for i in range(2):\n    work()\n    work()\nwork()")
    assert ranges.outline == "cell(step0(work work) step1(work work) work)"


def test_a_short_loop_gives_way_to_the_next(tool, mode):
    ranges = tool.profile(mode, "for name in 'ab':\n    x = name\nfor i in range(12):\n    work()")
    assert ranges.steps[-6:] == tool.reported_steps[-6:] == list(range(6, 12))
    assert any("followed another loop" in note for note in tool.notes)


def test_the_first_run_moves_from_epochs_to_batches_with_a_note(tool, mode):
    ranges = tool.profile(mode, EPOCHS)
    assert ranges.steps[0] == 0
    assert ranges.steps[-6:] == tool.reported_steps[-6:] == list(range(12, 18))
    assert ranges.outline.endswith("step16(work) step17(work))")
    assert any("followed another loop" in note for note in tool.notes)


def test_the_second_run_follows_the_batches_from_the_start(tool, mode):
    cell_id = uuid.uuid4().hex
    tool.profile(mode, EPOCHS, cell_id)
    assert tool.profile(mode, EPOCHS, cell_id).outline == one_call_in_each(18)
    assert tool.notes == []


def test_the_second_run_waits_for_a_loop_in_a_function_unless_it_was_edited(tool, native_mode):
    cell, cell_id = "for epoch in range(2):\n    run_epoch()", uuid.uuid4().hex
    tool.define("def run_epoch():\n    for batch in range(6):\n        work()")
    tool.profile(native_mode, cell, cell_id)
    assert tool.profile(native_mode, cell, cell_id).steps == tool.reported_steps == list(range(12))
    assert tool.notes == []
    tool.define("def run_epoch():\n    work()")
    assert tool.profile(native_mode, cell, cell_id).steps == tool.reported_steps == [0, 1]


def test_a_loop_that_was_the_steps_and_no_longer_runs_is_noted(tool, mode):
    cell = "if is_first:\n    for i in range(4):\n        work()\nelse:\n    for j in range(4):\n        work()"
    cell_id = uuid.uuid4().hex
    tool.define("is_first = True")
    tool.profile(mode, cell, cell_id)
    tool.define("is_first = False")
    assert tool.profile(mode, cell, cell_id).steps == []
    assert any("followed another loop" in note for note in tool.notes)
    assert tool.profile(mode, cell, cell_id).outline == one_call_in_each(4)


@pytest.mark.parametrize(("line", "count"), [(2, 3), (3, 18)])
def test_step_names_a_line(tool, mode, line, count):
    assert tool.profile(f"{mode} --step {line}", EPOCHS).steps == tool.reported_steps == list(range(count))
    assert tool.notes == []


def test_step_names_a_function(tool, mode):
    assert tool.profile(f"{mode} --step work", EPOCHS).outline == one_call_in_each(18)
    assert tool.notes == []


def test_marked_steps_count_on_through_epochs(tool, mode):
    ranges = tool.profile(mode, EPOCHS.replace("work()", "work()\n            jp.step()"))
    assert ranges.outline == one_call_in_each(18)
    assert tool.notes == []


def test_iterated_steps_count_on_through_epochs(tool, mode):
    cell, cell_id = EPOCHS.replace("range(6)", "jp.steps(range(6))"), uuid.uuid4().hex
    assert tool.profile(mode, cell, cell_id).steps[-18:] == tool.reported_steps == list(range(18))


def test_a_step_that_a_function_ends(tool, native_mode):
    tool.define("def train_step():\n    work()\n    jp.step()")
    assert (
        tool.profile(native_mode, "for i in range(4):\n    train_step()").steps == tool.reported_steps == [0, 1, 2, 3]
    )


def test_steps_that_a_library_calls_back_for_are_whole(tool, mode):
    tool.define("import heapq\ndef callback(i):\n    work()\n    return jp.step() or 0")
    tool.define("def fit():\n    heapq.nsmallest(2, iter(range(3)), callback)")
    ranges = tool.profile(mode, "work\nfor epoch in range(2):\n    fit()")
    assert all(step.holds(work) for step, work in zip(ranges.called("step")[:6], ranges.called("work"), strict=True))


def test_step_outside_a_loop_opens_a_range_for_what_follows(tool, mode):
    ranges = tool.profile(mode, "work()\njp.step()\nwork()\njp.step()\nwork()")
    assert ranges.outline == "cell(work step0 step1(work) step2(work))"


def test_a_loop_too_hot_to_mark_stops_with_a_note(tool):
    outside.require_native()
    ranges = tool.profile("", "total = 0\nfor i in range(3_000_000):\n    total += i")
    assert 0 < len(ranges.steps) < 3_000_000
    assert ranges.steps == list(range(len(ranges.steps)))
    assert any("too hot to mark" in note for note in tool.notes)
