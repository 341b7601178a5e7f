"""`jp.merge` and folders of ranks, on made-up recordings."""

import json
import time
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from made_up import Run, awkward_runs
from made_up_gpu import training
from made_up_graphs import layered
from made_up_processes import with_workers, worker
from rich_runs import MB, full_run, with_counters
from traces import sample, span

import jupyter_prof as jp
from jupyter_prof.cli import main
from jupyter_prof.formats import journal, jprof
from jupyter_prof.model import recording as model

NOON = 1_700_000_000.0


def recording_of(rank, *, at=NOON, host="node", steps=10, setup_s=0.5, loop="for step in steps", **fields):
    """Steps of 100 ms, of which rank 1 works 80 and the others 20."""
    run, work_s = Run(loop), 0.08 if rank == 1 else 0.02
    run.spend(setup_s, "setup()")
    for _ in range(steps):
        with run.step():
            run.spend(work_s, "work()", ("work", "x = compute()"))
            run.spend(0.1 - work_s, "all_reduce(x)", waiting=True)
    return run.recording(provenance=model.Provenance(at, host, 100 + rank, rank), **fields)


def rank(number, **traits):
    return jp.Profile(recording_of(number, **traits))


def as_rank(number, recording, host="node"):
    return jp.Profile(replace(recording, provenance=model.Provenance(NOON, host, 100 + number, number)))


def names(profile):
    return [each.name for each in profile._recording.processes]


def hits(profile, source="x = compute()"):
    return profile.lines.hits[profile.lines.source.str.strip() == source].tolist()


def note(profile, part):
    (found,) = (each for each in profile.notes if part in each)
    return found


def step_starts(profile, name):
    rows = profile._recording.rank_steps
    return rows.start_s[rows.process == names(profile).index(name)]


def test_ranks_come_in_order_and_their_lines_add_up():
    merged = jp.merge(rank(number) for number in (2, 0, 1))
    assert names(merged) == ["rank 0", "rank 1", "rank 2"]
    assert (hits(merged), hits(merged.step(3))) == ([30], [3])
    assert merged.steps.duration_s.tolist() == pytest.approx([0.1] * 10)
    assert (merged.wall_s, merged.notes) == (pytest.approx(1.5), [])
    spans = merged.spans[merged.spans.name == "work"]
    assert spans.groupby("process").duration_s.sum().tolist() == pytest.approx([0.2, 0.8, 0.2])


def test_one_profile():
    assert (names(jp.merge([rank(0)])), hits(jp.merge([rank(0)]))) == (["rank 0"], [10])


def test_names_where_ranks_are_unknown_or_repeat():
    assert names(jp.merge([rank(0), rank(0, at=NOON + 0.1)])) == ["rank 0", "rank 1"]
    assert names(jp.merge([rank(0, name="b"), rank(0, name="a")])) == ["b", "a"]
    assert names(jp.merge([rank(1), rank(0), rank(1, at=NOON + 0.1)])) == ["run 1", "run 2", "run 3"]


def test_missing_ranks_are_named_until_they_are_merged_in():
    even = jp.merge([rank(0), rank(2), rank(6)])
    assert even.notes == ["There is no run of ranks 1, 3–5."]
    merged = jp.merge([jp.merge([rank(1), rank(3), rank(5)]), even])
    assert names(merged) == [f"rank {number}" for number in (0, 1, 2, 3, 5, 6)]
    assert (merged.notes, hits(merged)) == (["There is no run of rank 4."], [60])
    assert len(step_starts(merged, "rank 1")) == 10


def test_merges_with_the_same_ranks_stay_apart():
    jobs = [{"at": NOON}, {"at": NOON + 60, "setup_s": 0.5 + 1e-9}]
    merged = jp.merge(jp.merge([rank(0, **job), rank(1, **job)]) for job in jobs)
    assert names(merged) == ["run 1: rank 0", "run 1: rank 1", "run 2: rank 0", "run 2: rank 1"]
    assert merged.wall_s == pytest.approx(1.5)


def test_a_rank_keeps_its_workers():
    def with_loader(number):
        loader = worker(recording_of(0), "loader 1", role="loader")
        return jp.Profile(with_workers(recording_of(number), [loader]))

    merged = jp.merge([with_loader(1), with_loader(0)])
    assert names(merged) == ["rank 0", "rank 0: loader 1", "rank 1", "rank 1: loader 1"]
    recording = merged._recording
    assert [each.process for each in recording.lanes] == names(merged)
    assert [each.role for each in recording.processes] == ["rank", "loader"] * 2
    assert len({each.pool for each in recording.processes[1::2]}) == 2
    assert (np.bincount(recording.tasks.process).tolist(), hits(merged)) == ([0, 10, 0, 10], [40])


def test_cells_with_other_numbers_are_one_source():
    other = recording_of(1)
    sources = tuple(replace(each, file=each.file.replace("[", "[1")) for each in other.sources)
    assert hits(jp.merge([rank(0), jp.Profile(replace(other, sources=sources))])) == [20]


@pytest.mark.parametrize(
    ("traits", "words"),
    [
        ({"steps": 6}, "do not all have the same steps: 0–9 in rank 0; 0–5 in rank 1"),
        ({"steps": 0}, "`for step in steps` in rank 0; no steps in rank 1"),
        ({"loop": "while True"}, "`for step in steps` in rank 0; `while True` in rank 1"),
        ({"engine": "line_profiler"}, "`native` in rank 0; `line_profiler` in rank 1"),
    ],
)
def test_ranks_that_differ_get_a_note(traits, words):
    merged = jp.merge([rank(0), rank(1, **traits)])
    assert note(merged, words)
    assert len(merged.steps) == 10


def test_narrowed_profiles():
    merged = jp.merge([rank(0).step(4), rank(1, at=NOON + 0.2, setup_s=0.3).step(4)])
    assert (merged.steps.step.tolist(), hits(merged), merged.notes) == ([4], [2], [])
    assert (merged.steps.start_s[0], merged.wall_s) == pytest.approx((0.9, 0.1), abs=1e-6)


def test_bad_input():
    one = rank(0)
    for given, error, words in [
        ([], ValueError, "no profiles"),
        ([one, rank(1), one], ValueError, "Items 0 and 2 are the same"),
        ([one, rank(0)], ValueError, "the same profile"),
        ([one, jp.merge([rank(1), one])], ValueError, "Items 1 and 0 both hold rank 0"),
        ([jp.merge([rank(1), one]), jp.merge([rank(1), rank(2)])], ValueError, "both hold rank 1"),
        ([one, 3], TypeError, "Item 1 is an int"),
        ([one, None], TypeError, "Item 1 is a NoneType"),
        (["run.jprof"], TypeError, "jp.load"),
        ("runs", TypeError, "jp.load"),
        (one, TypeError, "list of profiles"),
    ]:
        with pytest.raises(error, match=words):
            jp.merge(given)


def test_ranks_that_never_ran_together_get_a_note():
    assert "rank 0 had ended before rank 1 began" in note(jp.merge([rank(0), rank(1, at=NOON + 13)]), "different jobs")
    assert not any("different jobs" in each for each in jp.merge([rank(0), rank(1, at=NOON + 13, host="b")]).notes)


def test_one_host_has_one_clock():
    merged = jp.merge([rank(0, at=NOON + 0.25), rank(1)])
    assert step_starts(merged, "rank 0") - step_starts(merged, "rank 1") == pytest.approx([0.25] * 10)
    assert (merged.wall_s, merged._recording.provenance.started_at, merged.notes) == (pytest.approx(1.75), NOON, [])


@pytest.mark.parametrize("host", ["node", "other", ""])
@pytest.mark.parametrize("off_s", [3600, -3600])
def test_a_clock_that_is_an_hour_off(host, off_s):
    merged = jp.merge([rank(0), rank(1, at=NOON + 0.2 + off_s, setup_s=0.3, host=host)])
    assert step_starts(merged, "rank 1") == pytest.approx(step_starts(merged, "rank 0"))
    assert (merged._recording.processes[1].start_s, merged.wall_s) == pytest.approx((0.2, 1.5))
    assert "rank 1" in note(merged, "were moved")
    assert merged._recording.provenance.started_at == NOON


@pytest.mark.parametrize(("behind_s", "left_s"), [(0.3, 0), (0.01, 0.01)])
def test_time_that_a_backend_took_off_the_clock(behind_s, left_s):
    runs = recording_of(0), recording_of(1, setup_s=0.5 - behind_s)
    runs = [replace(each, provenance=replace(each.provenance, options={"torch": True})) for each in runs]
    merged = jp.merge(map(jp.Profile, runs))
    assert step_starts(merged, "rank 0") - step_starts(merged, "rank 1") == pytest.approx([left_s] * 10, abs=1e-6)
    assert len(merged.notes) == (not left_s)


def test_the_uncertainty_is_how_much_the_ends_of_steps_disagree():
    other = recording_of(1, at=NOON + 0.04, host="other")
    ends_s = other.steps.start_s + other.steps.duration_s + 0.002 * (-1) ** np.arange(10)
    starts_s = np.append(0.5, ends_s[:-1])
    other = replace(other, steps=replace(other.steps, start_s=starts_s, duration_s=ends_s - starts_s))
    merged = jp.merge([rank(0), jp.Profile(other)])
    assert [each.clock_error_s for each in merged._recording.processes] == pytest.approx([0, 0.002])
    assert "by 40 ms" in note(merged, "±2.0 ms")
    other = replace(other, provenance=replace(other.provenance, started_at=NOON + 0.001))
    merged = jp.merge([rank(0), jp.Profile(other)])
    assert merged._recording.processes[1].start_s == pytest.approx(0.001, abs=1e-6)
    assert note(merged, "agrees")


def test_the_ranks_of_one_host_move_together():
    away = {"host": "other"}
    merged = jp.merge([rank(0), rank(1, at=NOON + 3600, **away), rank(2, at=NOON + 3600.01, **away)])
    assert step_starts(merged, "rank 2") - step_starts(merged, "rank 1") == pytest.approx([0.01] * 10, abs=1e-6)
    assert merged.wall_s == pytest.approx(1.51)


def test_without_steps_the_starts_are_aligned():
    merged = jp.merge([rank(0, steps=0), rank(1, steps=0, at=NOON + 3600, host="other")])
    assert (merged.wall_s, len(merged.steps)) == (pytest.approx(0.5), 0)
    assert "rank 1" in note(merged, "to start with the others")
    near = jp.merge([rank(0, steps=0), rank(1, steps=0, at=NOON + 0.25, host="other")])
    assert (near.wall_s, bool(note(near, "no shared steps to check it"))) == (pytest.approx(0.75), True)


def test_counters_entries_and_memory():
    merged, alone = jp.merge([as_rank(0, full_run()), as_rank(1, full_run())]), jp.Profile(full_run())
    assert {"rank 0: process CPU", "rank 1: process CPU"} <= set(merged.counters.name)
    assert merged.entries.category.value_counts()[["rank 0: train", "rank 1: train"]].tolist() == [30, 30]
    assert merged.steps.growth_bytes.tolist() == [4 * MB] * 30
    assert merged.steps.peak_bytes.tolist() == alone.steps.peak_bytes.tolist()


@pytest.mark.parametrize(("host", "factor", "watts"), [("node", 1, 100), ("node", 1.1, 210), ("other", 1, 200)])
def test_a_meter_counts_once(host, factor, watts):
    first, second = (with_counters(recording_of(number)) for number in (0, 1))
    second = replace(second, readings=replace(second.readings, value=factor * second.readings.value))
    merged = jp.merge([as_rank(0, first), as_rank(1, second, host)])
    assert merged.steps.energy_j.tolist() == pytest.approx([watts / 10] * 10)


def test_an_entry_stays_in_its_step_where_ranks_are_out_of_step():
    entries = tuple(model.Entry("", "step", step, 0.55 + step / 10) for step in range(10))
    merged = jp.merge([rank(0, entries=entries), rank(1, at=NOON + 0.25, entries=entries)])
    assert merged.step(4).entries.value.tolist() == [4, 4]


def test_a_schedule_pauses_the_same_steps():
    def scheduled(number, step_s):
        run = Run()
        for step in range(9):
            with run.step(), run.paused(not 3 <= step < 6):
                run.spend(step_s, "work()")
        return as_rank(number, run.recording())

    pauses = jp.merge([scheduled(0, 0.1), scheduled(1, 0.12)])._recording.pauses
    assert [*pauses.start_s, *pauses.duration_s] == pytest.approx([0, 0.72, 0.36, 0.36], abs=1e-6)


def test_what_only_a_later_rank_has():
    collections = [model.Collections.from_rows([(0.5, seconds, 0)]) for seconds in (0.01, 0.03)]
    later = {"graph": layered(), "overhead_s": 0.02, "ending": "ValueError", "collections": collections[1]}
    first = rank(0, ending=model.KILLED, overhead_s=0.01, collections=collections[0])
    merged = jp.merge([first, rank(1, **later)])
    recording = merged._recording
    assert (recording.overhead_s, recording.ending, len(merged.graph.nodes)) == (
        0.02,
        "ValueError",
        len(layered().nodes),
    )
    assert recording.collections.duration_s.tolist() == [0.03]
    assert ("rank 0" in note(merged, "killed"), "rank 1" in note(merged, "ValueError")) == (True, True)


def test_a_merged_profile_is_saved_whole(tmp_path):
    merged = jp.merge([as_rank(0, full_run()), as_rank(2, full_run(), "other")])
    merged.save(tmp_path / "all.jprof")
    loaded = jp.load(tmp_path / "all.jprof")
    assert (str(loaded), loaded._recording.processes) == (str(merged), merged._recording.processes)
    for table in ("lines", "steps", "spans", "counters", "entries"):
        pd.testing.assert_frame_equal(getattr(loaded, table), getattr(merged, table))


@pytest.mark.parametrize("name", awkward_runs())
def test_awkward_runs(tmp_path, name):
    merged = jp.merge([jp.Profile(awkward_runs()[name]), rank(1)])
    merged.save(tmp_path / "all.jprof")
    assert (str(jp.load(tmp_path / "all.jprof")), hits(merged)) == (str(merged), [10])


def saved(folder, number, at=NOON, host="node", **traits):
    """As `--output-dir` does, in a zone five hours east."""
    run = folder / f"{host}_pid{100 + number}_rank{number}_{time.strftime('%Y%m%d-%H%M%S', time.gmtime(at + 18000))}"
    run.mkdir()
    rank(number, at=at, host=host, **traits).save(run / jprof.FILE_NAME)
    return run


def test_a_folder_or_a_list(tmp_path, capsys):
    runs = [saved(tmp_path, number) for number in (1, 0)]
    assert (
        str(jp.load(tmp_path)) == str(jp.load(runs)) == str(jp.load(map(str, runs))) == str(jp.merge(map(rank, (0, 1))))
    )
    assert main(["show", str(tmp_path)]) == main(["compare", str(tmp_path), str(tmp_path)]) == 0
    assert "all_reduce(x)" in capsys.readouterr().out
    assert main(["export", str(tmp_path), str(tmp_path / "all.jprof")]) == 0
    assert names(jp.load(tmp_path / "all.jprof")) == names(jp.load(tmp_path)) == ["rank 0", "rank 1"]


def test_bad_lists(tmp_path):
    run = saved(tmp_path, 0)
    (tmp_path / "bad").write_text("nothing")
    for given, error, words in [
        ([], ValueError, "empty"),
        ([run, tmp_path / "bad"], ValueError, "bad: its format is unknown"),
        ([run, tmp_path / "gone"], FileNotFoundError, "gone"),
        ([run, str(run)], ValueError, "twice"),
        ([run, run / jprof.FILE_NAME], ValueError, "twice"),
        ([run, rank(1)], TypeError, "jp.merge"),
        (7, TypeError, "a path or a list"),
    ]:
        with pytest.raises(error, match=words):
            jp.load(given)


@pytest.mark.parametrize("jobs", [[[0], [0]], [[0, 1], [0]]])
def test_runs_that_are_no_job_are_listed(tmp_path, jobs):
    for minute, ranks in enumerate(jobs):
        for number in ranks:
            saved(tmp_path, number, NOON + 60 * minute)
    with pytest.raises(ValueError, match=r"runs \(node_pid100_rank0_.*so name one"):
        jp.load(tmp_path)


def test_jobs_that_ran_at_once_are_not_mixed(tmp_path):
    for host in ("a", "b"):
        for number in (0, 1):
            saved(tmp_path, number, NOON + number / 10, host)
    with pytest.raises(ValueError, match="4 runs"):
        jp.load(tmp_path)


@pytest.mark.parametrize("sizes", [(2, 2), (4, 2), (2, 4), (1, 1, 3), (4, 3, 2, 2)])
def test_the_newest_job_is_loaded(tmp_path, sizes):
    for job, size in enumerate(sizes):
        for number in range(size):
            saved(tmp_path, number, NOON + 5 * job - number / 100, name=f"job {job}")
    merged = jp.load(tmp_path)
    assert (merged.name, hits(merged)) == (f"job {len(sizes) - 1}", [10 * sizes[-1]])
    assert f"{sum(sizes[:-1])} other runs" in note(merged, "newest job")


def test_the_newest_job_where_a_clock_is_an_hour_off(tmp_path):
    for job in range(2):
        saved(tmp_path, 0, NOON + 60 * job, name=f"job {job}")
        saved(tmp_path, 1, NOON + 60 * job + 3600, "other", name=f"job {job}")
    merged = jp.load(tmp_path)
    assert (merged.name, hits(merged), merged.wall_s) == ("job 1", [20], pytest.approx(1.5))


@pytest.mark.parametrize("older", [0, 3, 4])
def test_a_damaged_rank_and_a_killed_one(tmp_path, older):
    for number in range(older):
        saved(tmp_path, number, NOON - 60)
    runs = [saved(tmp_path, number) for number in range(3)]
    (runs[1] / jprof.FILE_NAME).unlink()
    writer = journal.Writer(runs[1] / journal.FILE_NAME)
    writer.append(recording_of(1, steps=6))
    writer.close()
    (runs[2] / jprof.FILE_NAME).write_bytes((runs[2] / jprof.FILE_NAME).read_bytes()[:100])
    merged = jp.load(tmp_path)
    assert (names(merged), hits(merged)) == (["rank 0", "rank 1"], [16])
    assert note(merged, "cut off").startswith(f"The run of rank 2 in `{runs[2].name}`")
    assert note(merged, "In rank 1, the run was killed")


def test_a_job_that_is_all_damaged(tmp_path):
    for number in range(2):
        (saved(tmp_path, number) / jprof.FILE_NAME).write_bytes(jprof.MAGIC)
    with pytest.raises(ValueError, match=r"rank0.*cut off"):
        jp.load(tmp_path)


def test_traces_with_the_rank_in_their_names(tmp_path):
    for number in (1, 0):
        events = [span(f"ProfilerStep#{step}", 5000 * number + 100 * step, 100, "user_annotation") for step in range(4)]
        events += [span("copy", 5000 * number, 9, pid=pid) for pid in (1, 2)]
        (tmp_path / f"trace_rank{number}.json").write_text(json.dumps(events))
    merged = jp.load(tmp_path)
    assert names(merged) == ["rank 0", "rank 0: Process 2", "rank 1", "rank 1: Process 2"]
    assert (merged.steps.step.tolist(), merged.wall_s) == ([0, 1, 2, 3], pytest.approx(400e-6))
    (tmp_path / "trace_rank2.json").touch()
    assert "The run of rank 2 in `trace_rank2.json` is left out: it is empty." in jp.load(tmp_path).notes
    mixed = jp.merge([jp.load(tmp_path / "trace_rank0.json"), rank(1)])
    assert (hits(mixed), "not measured alike" in str(mixed)) == ([10], True)


def test_two_ranks_of_kineto():
    paths = [sample(f"kineto/two_ranks/sampled_rank-{number}.json.gz") for number in (0, 1)]
    merged = jp.load(paths[0].parent)
    assert (names(merged), merged.steps.step.tolist()) == (["rank 0", "rank 1"], [551, 552])
    alone = pd.concat([jp.load(path).gpus for path in paths], ignore_index=True)
    pd.testing.assert_frame_equal(*(each.drop(columns=["process", "start_s"]) for each in (merged.gpus, alone)))


def of_job(number, size):
    recording = recording_of(number)
    return jp.Profile(replace(recording, provenance=replace(recording.provenance, world_size=size)))


def test_the_last_ranks_are_missed_too():
    first = jp.merge([of_job(0, 4), of_job(1, 4)])
    assert first.notes == ["There is no run of ranks 2–3."]
    assert jp.merge([first, of_job(2, 4)]).notes == ["There is no run of rank 3."]
    assert jp.merge([first, of_job(2, 4), of_job(3, 4)]).notes == []


def test_a_folder_with_only_one_of_the_ranks(tmp_path):
    (run := tmp_path / "vm_pid100_rank0_20260101-120000").mkdir()
    of_job(0, 2).save(run / "profile.jprof")
    assert jp.load(tmp_path).notes == ["There is no run of rank 1."]
    assert jp.load(run).notes == []


def test_an_idle_gpu_is_explained_among_ranks_that_were_sampled():
    merged = jp.merge([jp.Profile(training()), jp.Profile(full_run())])
    assert "gpu_idle" in [each.kind for each in merged.findings]
