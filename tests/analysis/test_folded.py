"""A folded run says what the same run would have said with a row for every step."""

import json
from dataclasses import replace

import numpy as np
import pytest
from made_up_folds import STEP_S, STEPS, fold, long_run, scheduled
from profiling import profile_main

import jupyter_prof as jp
from jupyter_prof.analysis.reshaping.joining import join
from jupyter_prof.analysis.reshaping.narrowing import narrow_to_steps
from jupyter_prof.analysis.steps.buckets import typical_step_s
from jupyter_prof.model import recording as model

N = np.arange(STEPS)
CAUSES = {
    "healthy": {},
    "warm-up": {"load": 3.0 * (N == 0)},
    "long warm-up": {"load": 0.1 * (N < 1024)},
    "spikes": {"save": 2.0 * np.isin(N, [777, 9001, 19_900])},
    "slow stretch": {"load": 0.3 * ((N >= 5120) & (N < 5632))},
    "rare stalls": {"save": 0.5 * (N % 1000 == 999)},
    "two stalls": {"save": 5.0 * np.isin(N, [7000, 14_000])},
    "more stalls than fit": {"save": 0.1 * (N % 50 == 7)},
    "every 7th": {"load": 0.1 * (N % 7 == 3)},
    "every other": {"save": 0.05 * (N % 2)},
    "too mild to keep": {"save": 0.012 * (N % 10 == 5)},
    "ramp": {"load": 0.03 * N / STEPS},
    "shift": {"load": 0.04 * (N >= 12_345)},
    "all at once": {"start": 4.0 * (N == 0), "save": 0.5 * (N % 500 == 499), "load": 0.03 * N / STEPS},
}


def both(recording):
    return jp.Profile(recording), jp.Profile(fold(recording))


def agree(whole, short):
    found, wanted = ({(each.kind, each.source): each for each in run.findings} for run in (short, whole))
    assert found.keys() == wanted.keys(), str(short)
    for key, each in wanted.items():
        assert found[key].cost_s == pytest.approx(each.cost_s, rel=0.08), key
        assert found[key].steps == each.steps, key
        assert found[key].message.split()[:3] == each.message.split()[:3]


@pytest.mark.parametrize("name", CAUSES)
def test_the_findings_are_those_of_the_whole_run(name):
    whole, short = both(long_run(**CAUSES[name]))
    assert len(short._recording.steps) < STEPS / 20
    assert (name == "healthy") == all(each.kind == "hotspot" for each in whole.findings)
    agree(whole, short)
    assert "· 20,000 steps of" in short._summary.headline
    assert typical_step_s(short._recording.steps) == pytest.approx(whole.steps.duration_s.median(), rel=0.04)


@pytest.mark.parametrize(
    "save, kinds",
    [(25e-6 * (N % 20 == 7), {"periodic"}), (15e-6 * (N % 20 == 7), set()), (0.02 * (N == 9001), {"spike"})],
)
def test_steps_of_microseconds_show_what_lies_just_above_the_floor(save, kinds):
    for run in both(long_run(step_s=1e-5, save=save)):
        assert {each.kind for each in run.findings} - {"hotspot"} == kinds


@pytest.mark.parametrize("seed", range(6))
def test_kept_noise_beside_smooth_buckets_is_no_finding(seed):
    whole, short = both(long_run(noise=0.25 + 0.05 * seed, seed=seed))
    assert (short._recording.steps.count[20:-300] == 1).sum() > 50
    assert [each.message[:11] for each in short.findings] == [each.message[:11] for each in whole.findings]
    assert {each.message[:11] for each in short.findings} == {"Steady cost"}


def test_beats_of_uneven_cost_name_no_step_off_the_beat():
    whole, short = both(long_run(save=np.where(N % 1000 == 0, 0.5, 0.01) * (N % 200 == 0) * (N > 0)))
    beats = [
        {step for each in run.findings if each.kind == "periodic" for step in each.steps} for run in (short, whole)
    ]
    assert beats[0] >= set(range(1000, STEPS, 1000)) and beats[0] <= beats[1]


def rhythms(profile):
    return [(each.source, each.steps) for each in profile.findings if each.kind == "periodic"]


@pytest.mark.parametrize("line", ["load", "save"])
@pytest.mark.parametrize("period", [50, 100])
@pytest.mark.parametrize("seed", range(3))
def test_stalls_in_some_of_the_beats_make_no_rhythm_of_their_own(line, period, seed):
    is_beat = N % period == period - 1
    costs = {"load": 0, "save": 1.0 * is_beat}
    costs[line] += 2.0 * (np.random.default_rng(seed).random(STEPS) < np.where(is_beat, 0.2, 0.001))
    recording = long_run(**costs)
    whole, short = jp.Profile(recording), jp.Profile(fold(recording, most=200, newest=300))
    assert rhythms(whole) == [("save()", N[is_beat].tolist())]
    # If most of the few newest beats stall, nothing shows what the others cost.
    assert rhythms(short) == rhythms(whole) or (period == 100 and "At least" in str(short) and not rhythms(short))
    assert sum(each.cost_s for each in short.findings) < 1.01 * short.wall_s


def test_buckets_that_hide_stalls_do_not_prolong_a_warm_up():
    stalls = np.random.default_rng(0).random(STEPS) < 0.1 * (N < 3000)
    short = jp.Profile(fold(long_run(load=60.0 * (N == 0) + 1.0 * stalls * (N > 20)), most=200))
    assert [each.steps for each in short.findings if each.kind == "warmup"] == [[0]]


def test_a_finding_lists_few_of_millions_of_steps():
    short = fold(long_run(), newest=0)
    steps, costs = short.steps, short.costs
    steps = replace(steps, number=steps.number * 1500, count=steps.count * 1500)
    profile = jp.Profile(
        replace(short, steps=steps, costs=replace(costs, step=costs.step * 1500, hits=costs.hits * 1500))
    )
    assert "30,000,000 steps" in str(profile) and "typical step 20 µs" in str(profile)
    listed = profile.findings[0].steps
    assert len(listed) < 1000 and (listed[0], listed[-1]) == (0, 29_999_999)


def test_the_table_of_steps_has_a_row_for_each():
    recording = long_run(**CAUSES["spikes"])
    tags = model.StepTags(N // 5000, np.full(STEPS, -1), np.full(STEPS, 32.0))
    memory = model.StepMemory(N, N < 0, np.full(STEPS, 1001), np.full(STEPS, 2000))
    whole, short = both(replace(recording, step_tags=tags, step_memory=memory, memory_detail="steps"))
    assert list(short.steps) == [*whole.steps, "folded"] and "steps" not in whole.step_lines
    for name in ("step", "epoch", "items", "growth_bytes"):
        assert (short.steps[name] == whole.steps[name]).all()
    own = ~short.steps.folded
    assert own[[0, 777, STEPS - 1]].all() and np.allclose(short.steps.duration_s[own], whole.steps.duration_s[own])
    assert np.allclose(short.steps.start_s.diff()[1:], short.steps.duration_s[:-1])
    assert short.step_lines.self_s.sum() == pytest.approx(whole.wall_s)
    assert short.step_lines.drop_duplicates("step").steps.sum() == short.spans.steps.sum() == STEPS
    assert short._summary.headline == whole._summary.headline
    leaks = [[(each.message, each.steps) for each in run.findings if each.kind == "memory"] for run in (short, whole)]
    assert leaks[0] == leaks[1] != []


def test_a_part_widens_to_its_bucket_and_says_so():
    whole, short = both(long_run(**CAUSES["spikes"]))
    short._select(5000, 5001)
    start_s = whole.steps.start_s[5000]
    for part in (short.step(5000), short.step(5000 - STEPS), short.selection, short.between(start_s, start_s + 0.01)):
        assert part.steps.step.tolist() == list(range(4992, 5120)) and "mean step 30 ms" in str(part)
        assert part.notes == ["Steps 4992–5119 were folded into one bucket, so this part holds them all."]
        assert [each.message[:11] for each in part.findings] == ["Steady cost"] * 2
    assert short.step(-1).steps.step.tolist() == [STEPS - 1]
    assert str(short.step(777)).split("\n")[:3] == str(whole.step(777)).split("\n")[:3]
    with pytest.raises(IndexError, match="0 to 19999"):
        short.step(STEPS)


def test_a_bucket_is_drawn_at_its_mean_and_is_never_the_slowest_step():
    whole, short = both(long_run(**CAUSES["spikes"]))
    (x, y), (own_x, own_y) = (
        (each[0].x, sum(np.array(bar.y) for bar in each)) for each in (whole.plot().data, short.plot().data)
    )
    assert own_x == x and own_y == pytest.approx(y, rel=0.15)
    assert "a step, the longest" in short.plot().data[0].hovertext[100]
    wanted, found = (str(each).partition("Slowest")[0].split("\n")[-2] for each in (whole, short))
    assert found == wanted and str(short).partition("Slowest")[2][:44] == str(whole).partition("Slowest")[2][:44]


def test_a_schedule_has_its_count_of_recorded_steps():
    whole, short = both(scheduled(long_run(**CAUSES["rare stalls"]), wait=3, active=2))
    assert "8,000 recorded" in short._summary.headline and short._summary.headline == whole._summary.headline
    assert (short.steps.recorded == whole.steps.recorded).all()
    (found,), (wanted,) = ([each for each in run.findings if each.kind != "hotspot"] for run in (short, whole))
    assert (found.steps, found.source) == (wanted.steps, wanted.source)


def test_a_comparison_counts_steps_and_not_rows():
    before, after = long_run(), long_run(seed=1, load=np.full(STEPS, STEP_S))
    wanted, found = (
        jp.compare(jp.Profile(before), jp.Profile(after)),
        jp.compare(jp.Profile(fold(before)), jp.Profile(fold(after, 200))),
    )
    assert str(found).partition("spread")[0] == str(wanted).partition("spread")[0] and "spread ±" in str(found)
    assert len(found.steps) == STEPS and found.steps.change_s.sum() == pytest.approx(wanted.steps.change_s.sum())
    assert max(found.plot("steps").data[0].y) < 40


def test_a_bucket_is_exported_as_one_span_named_for_its_range(tmp_path):
    _, short = both(long_run())
    short.export(tmp_path / "trace.json")
    events = {each.get("name"): each for each in json.loads((tmp_path / "trace.json").read_text())["traceEvents"]}
    assert events["steps 128–255"]["args"]["steps"] == 128 and "ProfilerStep#3" in events
    short.export(tmp_path / "run.speedscope.json")
    assert "steps 128–255" in str(json.loads((tmp_path / "run.speedscope.json").read_text(encoding="utf-8")))


def test_ranks_that_folded_differently_line_up():
    runs = [long_run(seed=1), long_run(seed=2, **CAUSES["spikes"]), long_run(size=STEPS - 1000, seed=3)]
    whole = jp.merge([jp.Profile(each) for each in runs])
    short = jp.merge([jp.Profile(fold(each, most)) for each, most in zip(runs, (400, 100, 200), strict=True)])
    steps = short._recording.steps
    assert steps.total == STEPS and (np.diff(steps.number) == steps.count[:-1]).all()
    assert short.lines.hits.tolist() == whole.lines.hits.tolist()
    assert short.lines.total_s.tolist() == pytest.approx(whole.lines.total_s.tolist())
    assert short.process_steps.groupby("process").steps.sum().tolist() == [STEPS, STEPS, STEPS - 1000]
    assert short.step(777).lines.groupby("source").hits.sum().to_dict() == {"train()": 3, "load()": 3, "save()": 1}
    found, wanted = ([each.steps for each in run.findings if each.source == "save()"] for run in (short, whole))
    assert found == wanted != []
    assert [each for each in short.notes if "same steps" in each] == [
        each for each in whole.notes if "same steps" in each
    ]
    again = jp.merge([short, jp.Profile(fold(long_run(seed=4), 50))])
    assert again.process_steps.groupby("process").steps.sum().tolist() == [STEPS, STEPS, STEPS - 1000, STEPS]


def test_a_slow_rank_is_slow_by_the_step():
    runs = [long_run(seed=rank, load=np.full(STEPS, 0.02 * (rank == 1))) for rank in range(3)]
    whole, short = (jp.merge([jp.Profile(change(each)) for each in runs]) for change in (replace, fold))
    (found,), (wanted,) = ([each for each in run.findings if each.kind == "straggler"] for run in (short, whole))
    assert found.message[:80] == wanted.message[:80] and short.plot("processes").data[0].x[-1] == STEPS - 0.5


def test_a_part_of_a_journal_whose_first_cuts_were_folded_joins_without_a_gap():
    short = fold(long_run())
    first, second = narrow_to_steps(short, 0, 16), narrow_to_steps(short, 17, STEPS)
    steps, costs = second.steps, second.costs
    steps = replace(steps, number=np.append(127, steps.number[1:]), count=np.append(1, steps.count[1:]))
    joined = join([first, replace(second, steps=steps, costs=replace(costs, step=costs.step.clip(127)))])
    assert joined.steps.total == STEPS and np.isin(joined.costs.step, joined.steps.number).all()


def test_a_real_run_names_its_stalls_and_counts_its_steps(tmp_path):
    source = """
        import time
        import jupyter_prof as jp
        def main():
            for step in jp.steps(range(60_000)):
                if step % 5000 == 4999:
                    time.sleep(0.06)
    """
    profile = profile_main(tmp_path, source, exact=True, buffer_mb=1)
    assert "60,000 steps" in str(profile) and len(profile.steps) == 60_000 and profile.steps.folded.any()
    # A beat that the machine lengthens is a spike as well.
    found = [(each.kind, each.steps) for each in profile.findings if each.source == "time.sleep(0.06)"]
    assert ("periodic", list(range(4999, 60_000, 5000))) in found
