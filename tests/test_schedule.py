import json
import time
from pathlib import Path

import pytest
from outside import require_native
from profiling import ENGINES, calls, load, rows

import jupyter_prof as jp

TABLE = Path(__file__).parents[2] / "shared" / "traces" / "mindspore" / "schedule_table.json"
NONE, WARMUP, RECORD, SAVE = jp.ProfilerAction


@pytest.fixture(params=ENGINES)
def engine(request):
    if not request.param:
        require_native()
    return request.param


def test_every_row_of_mindspores_table():
    if not TABLE.exists():
        pytest.skip("needs the shared traces")
    table = json.loads(TABLE.read_text())
    assert len(table) == 243
    for row in table:
        actions = row.pop("actions")
        assert "".join(str(jp.schedule(**row)(step).value) for step in range(30)) == actions, row


def test_actions_and_the_next_busy_step():
    schedule = jp.schedule(skip_first=2, wait=2, warmup=1, active=2, repeat=2)
    actions = [int(schedule(step)) for step in range(14)]
    assert actions == [0, 0, 0, 0, 1, 2, 3, 0, 0, 1, 2, 3, 0, 0]
    assert [schedule.next_busy_step(step) for step in range(14)] == [4, 4, 4, 4, 4, 5, 6, 9, 9, 9, 10, 11, None, None]


@pytest.mark.parametrize(
    "values", [{"wait": -1}, {"warmup": 1.5}, {"repeat": "2"}, {"skip_first": True}, {"active": 0}, {"wait": None}]
)
def test_a_bad_value_is_named(values):
    with pytest.raises(ValueError, match=f"{next(iter(values))} is a whole number"):
        jp.schedule(**{"active": 1} | values)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ("wait=1", "needs active"),
        ("active=2,activ=1", "Did you mean active"),
        ("active=1,active=2", "twice"),
        ("3", "is written as"),
        ("active=1.5", "whole number"),
        (3, "jp.schedule"),
    ],
)
def test_a_bad_schedule_is_refused(given, message):
    with pytest.raises(ValueError, match=message):
        jp.Profiler(schedule=given)


def test_a_negative_step_and_a_schedule_without_an_answer_are_refused():
    with pytest.raises(ValueError, match="step"):
        jp.schedule(active=1)(-1)
    with pytest.raises(ValueError, match="no action for step 0"), jp.Profiler(schedule=lambda step: "record"):
        raise AssertionError


class Witness(jp.Backend):
    def __init__(self):
        self.seen = []

    def prepare(self, context):
        self.seen.append("prepare")

    def start(self):
        self.seen.append("start")

    def stop(self):
        self.seen.append("stop")

    def collect(self):
        self.seen.append("collect")


CLOSE = ["stop", "collect"]


@pytest.mark.parametrize(
    ("before", "after", "moments", "warning"),
    [
        (NONE, NONE, [], ""),
        (NONE, WARMUP, ["prepare"], ""),
        (NONE, RECORD, ["prepare", "start"], ""),
        (NONE, SAVE, ["prepare", "start"], ""),
        (WARMUP, WARMUP, [], ""),
        (WARMUP, RECORD, ["start"], ""),
        (WARMUP, SAVE, ["start"], ""),
        (WARMUP, NONE, ["start", *CLOSE], "from WARMUP to NONE"),
        (RECORD, RECORD, [], ""),
        (RECORD, SAVE, [], ""),
        (RECORD, NONE, CLOSE, "from RECORD to NONE"),
        (RECORD, WARMUP, [*CLOSE, "prepare"], "from RECORD to WARMUP"),
        (SAVE, NONE, [*CLOSE, "ready"], ""),
        (SAVE, WARMUP, [*CLOSE, "ready", "prepare"], ""),
        (SAVE, RECORD, [*CLOSE, "ready", "prepare", "start"], ""),
        (SAVE, SAVE, [*CLOSE, "ready", "prepare", "start"], ""),
        (NONE, "stop", [], ""),
        (WARMUP, "stop", [], "ended in a cycle's warm-up"),
        (RECORD, "stop", [*CLOSE, "ready"], "before its last cycle was complete"),
        (SAVE, "stop", [*CLOSE, "ready"], "before its last cycle was complete"),
    ],
)
def test_each_transition(before, after, moments, warning):
    # A first cycle comes before, since that one is prepared ahead of the run.
    witness, actions = Witness(), [SAVE, before, NONE if after == "stop" else after, NONE]
    profiler = jp.Profiler(
        schedule=actions.__getitem__,
        backends=[witness],
        on_trace_ready=lambda profile: witness.seen.append("ready"),
        quiet=True,
    )
    with profiler:
        profiler.step()
        witness.seen.clear()
        profiler.stop() if after == "stop" else profiler.step()
        assert witness.seen == moments
    warnings = [note for note in profiler.profile.notes if "went from" in note or (after == "stop" and "cycle" in note)]
    assert [warning in note for note in warnings] == [True] * bool(warning)


WORK = """
    import time

    import jupyter_prof as jp

    def tiny(value):
        return value + 1

    def train(number):
        total = 0
        for _ in range(300):
            total = tiny(total)
        time.sleep(0.002)

    def batches(count):
        for number in range(count):
            sum(range(10))
            yield number

    def by_loop():
        for number in batches(12):
            train(number)

    def by_while():
        number = 0
        while number < 12:
            train(number)
            number += 1

    def by_epochs():
        for epoch in range(3):
            for batch in batches(4):
                train(batch)
            time.sleep(0)

    def one_epoch():
        for batch in batches(4):
            train(batch)

    def by_called_epochs():
        for epoch in range(3):
            one_epoch()

    def by_marks():
        for number in range(12):
            train(number)
            jp.step()

    def by_wrapper():
        for number in jp.steps(batches(12)):
            train(number)

    def by_calls():
        list(map(train, range(12)))
"""
WAYS = ["by_loop", "by_while", "by_epochs", "by_called_epochs", "by_marks", "by_wrapper", "by_calls"]


@pytest.mark.parametrize("way", WAYS)
def test_only_active_steps_have_detail_and_it_is_exact(tmp_path, engine, way):
    namespace, cycles = load(tmp_path, WORK), []
    if engine and way == "by_called_epochs":
        pytest.skip("line_profiler follows only the profiled code's own loops")
    profiler = jp.Profiler(
        schedule=jp.schedule(skip_first=1, wait=2, warmup=1, active=2),
        on_trace_ready=cycles.append,
        step=namespace["train"] if way == "by_calls" else None,
        exact=True,
        quiet=True,
        **engine,
    )
    profiler(namespace[way])()
    profile, active = profiler.profile, [4, 5, 9, 10]
    assert profile.steps.step.tolist() == list(range(12))
    assert profile.steps.step[profile.steps.recorded].tolist() == active
    assert (profile.steps.duration_s >= 0.002).all()
    assert sorted(set(profile.step_lines.step)) == active
    found = rows(profile)
    assert (found["total = tiny(total)"].hits, found["return value + 1"].hits, calls(profile)["train"]) == (
        1200,
        1200,
        4,
    )
    assert profile.lines.exact.all()
    assert (profile.spans.name == "train").sum() == (0 if way == "by_called_epochs" else 4)
    assert [cycle.steps.step.tolist() for cycle in cycles] == [[4, 5], [9, 10]]
    for cycle in cycles:
        assert (rows(cycle)["return value + 1"].hits, calls(cycle)["train"]) == (600, 2)
        assert cycle.wall_s == pytest.approx(cycle.steps.duration_s.sum())
    if way in ("by_loop", "by_epochs", "by_wrapper"):
        assert found["sum(range(10))"].hits == 4
        assert [rows(cycle)["sum(range(10))"].hits for cycle in cycles] == [2, 2]


@pytest.mark.parametrize("way", ["by_loop", "by_marks", "by_wrapper", "by_calls"])
@pytest.mark.parametrize("first", [0, 1])
def test_step_0_and_its_neighbour_are_told_apart(tmp_path, engine, way, first):
    namespace, plan = load(tmp_path, WORK), jp.schedule(wait=first, active=1, repeat=1)
    step = namespace["train"] if way == "by_calls" else None
    profiler = jp.Profiler(schedule=plan, step=step, exact=True, quiet=True, **engine)
    profiler(namespace[way])()
    profile = profiler.profile
    assert profile.steps.step[profile.steps.recorded].tolist() == [first]
    assert (calls(profile)["train"], rows(profile)["return value + 1"].hits) == (1, 300)


@pytest.mark.parametrize(("active", "warmup"), [(2, 0), (7, 2)])
def test_a_cycle_outlasts_the_move_from_epochs_to_batches(tmp_path, engine, active, warmup):
    cycles, plan = [], jp.schedule(warmup=warmup, active=active, repeat=1)
    profiler = jp.Profiler(schedule=plan, on_trace_ready=cycles.append, exact=True, quiet=True, **engine)
    profiler(load(tmp_path, WORK)["by_epochs"])()
    assert [calls(cycle)["train"] for cycle in cycles] == [active] == [calls(profiler.profile)["train"]]


def test_the_profiled_block_wakes_from_a_long_wait(native):
    total = 0
    with jp.Profiler(schedule=jp.schedule(wait=5000, active=3, repeat=2), exact=True, quiet=True) as profiler:
        for step in range(20_000):
            total += sum(range(400)) + step
            total -= 1
    lines = profiler.profile.lines.set_index("source")
    assert (len(profiler.profile.steps), lines.hits["total -= 1"], lines.exact.all()) == (20_000, 6, True)
    assert lines.hits["for step in range(20_000):"] == 6


def test_a_loop_inside_a_marked_step_does_not_drive_the_schedule(tmp_path, engine):
    train, cycles = load(tmp_path, WORK)["by_while"], []
    schedule = jp.schedule(wait=1, active=1, repeat=1)
    with jp.Profiler(schedule=schedule, on_trace_ready=cycles.append, quiet=True, **engine) as profiler:
        train()
        profiler.step()
        train()
        profiler.step()
    assert [cycle.steps.step.tolist() for cycle in cycles] == [[1]]
    assert calls(cycles[0])["train"] == 12


def test_a_callback_is_off_the_clock_and_its_error_loses_nothing(tmp_path, engine, capsys):
    namespace = load(tmp_path, WORK)
    slept = []

    def on_trace_ready(profile):
        before = namespace["time"].monotonic()
        namespace["train"](0)
        namespace["time"].sleep(0.05)
        slept.append(namespace["time"].monotonic() - before)
        raise KeyError("oops")

    profiler = jp.Profiler(schedule="active=6", on_trace_ready=on_trace_ready, exact=True, quiet=True, **engine)
    before = namespace["time"].monotonic()
    profiler(namespace["by_loop"])()
    elapsed_s, profile = namespace["time"].monotonic() - before, profiler.profile
    assert (len(slept), len(profile.steps), calls(profile)["train"]) == (2, 12, 12)
    assert profile.wall_s <= elapsed_s - sum(slept)
    assert profile.lines.self_s.sum() <= profile.wall_s * 1.05
    assert any("KeyError: 'oops'" in note for note in profile.notes)
    assert capsys.readouterr().err.count("oops") == 1


def test_without_a_schedule_the_callback_gets_the_whole_profile():
    received = []
    with jp.Profiler(on_trace_ready=received.append, quiet=True) as profiler:
        profiler.step()
    assert received == [profiler.profile]


def test_a_cycle_has_its_own_entries_and_its_backends(engine):
    class Counting(jp.Backend):
        cycles = 0

        def collect(self):
            self.cycles += 1
            self.context.add_entry("counting", "cycle", self.cycles)

    cycles = []
    options = {"schedule": "wait=1,active=2", "backends": [Counting()], "on_trace_ready": cycles.append}
    with jp.Profiler(quiet=True, **options, **engine) as profiler:
        for step in range(6):
            jp.track("train", "loss", 10 * step)
            profiler.step()
    assert [cycle.entries.value.tolist() for cycle in cycles] == [[10, 20, 1], [40, 50, 2]]
    assert len(profiler.profile.entries) == 8


@pytest.mark.parametrize(
    ("count", "note"), [(0, "no steps for the schedule to count"), (3, "after 3 steps, before the schedule")]
)
def test_a_schedule_that_recorded_nothing_says_so(engine, count, note):
    with jp.Profiler(schedule="wait=5,active=1", quiet=True, **engine) as profiler:
        for _ in range(count):
            profiler.step()
    assert any(note in each for each in profiler.profile.notes)
    assert profiler.profile.lines.empty


def test_samples_begin_with_a_window_after_a_long_wait(native):
    with jp.Profiler(schedule=jp.schedule(wait=1, active=1), quiet=True) as profiler:
        for seconds in jp.steps([0.06, 0.03] * 2):
            time.sleep(seconds)
    recording = profiler.profile._recording
    assert recording.samples.weight_s.sum() == pytest.approx(recording.steps.duration_s[1::2].sum(), rel=0.5)


def test_a_marker_that_never_runs_is_named(engine):
    with jp.Profiler(schedule=jp.schedule(wait=1, active=1), quiet=True, **engine) as profiler:
        for step in range(3):
            time.sleep(0.03)
            if step > 5:
                profiler.step()
    assert any("which never ran" in note for note in profiler.profile.notes)


def test_a_schedule_that_fails_later_records_the_rest():
    with jp.Profiler(schedule=[NONE, NONE].__getitem__, quiet=True) as profiler:
        for _ in range(4):
            profiler.step()
    assert profiler.profile.steps.recorded.tolist() == [False, False, True, True]
    assert any("failed at step 2" in note for note in profiler.profile.notes)


def test_the_magic_follows_the_cells_loop(kernel):
    kernel.check("import time\ndef train():\n    time.sleep(0.002)")
    reply = kernel.check("%%profile --schedule wait=1,warmup=1,active=3,repeat=1\nfor step in range(9):\n    train()")
    assert kernel.hits() == {"for step in range(9):": 3, "train()": 3, "time.sleep(0.002)": 3}
    assert [row["recorded"] for row in kernel.table("steps")] == [False] * 2 + [True] * 3 + [False] * 4
    assert "in 3 of 9 steps" in reply.report
    refused = kernel.run("%%profile --schedule wait=-1,active=1\nprint('ran')")
    assert (refused.stdout, "wait is a whole number" in refused.stderr) == ("", True)


@pytest.mark.parametrize(("wait", "recorded"), [(0, [0, 1]), (1, [1, 2])])
def test_a_loop_that_takes_over_has_whole_steps(tmp_path, native, wait, recorded):
    source = """
        import time
        def main():
            for _ in range(3 + wait):
                time.sleep(0.001)
            for step in range(10):
                time.sleep(0.02)
    """
    namespace = load(tmp_path, source)
    namespace["wait"] = wait
    profiler = jp.Profiler(schedule=jp.schedule(wait=wait, active=2, repeat=1), exact=True, quiet=True)
    profiler(namespace["main"])()
    steps = profiler.profile.steps
    assert steps.step[steps.recorded].tolist() == recorded
    assert rows(profiler.profile)["time.sleep(0.02)"].hits == 2
