import cProfile
import marshal
import pstats
import random
import time

import pytest
from traces import damaged, loaded, loads_or_is_refused, written

import jupyter_prof as jp
from jupyter_prof.formats.importers import call_graph, marshalled
from jupyter_prof.formats.source import InputFile


def any_program(chance, size):
    """Functions that call each other at random, in circles too, and a clock that only they move."""
    space = {"clock": [0]}
    for number in range(size):
        calls = "".join(f"; depth and f{chance.randrange(size)}(depth - 1)" for _ in range(chance.randrange(4)))
        code = f"def f{number}(depth): clock[0] += {chance.randrange(100)}{calls}"
        exec(compile(code, f"file{number % 3}.py", "exec"), space)
    return space


@pytest.mark.parametrize("most_shares", [0, call_graph.MOST_SHARES])
def test_any_call_graph_keeps_its_counts_and_times(tmp_path, monkeypatch, most_shares):
    monkeypatch.setattr(call_graph, "MOST_SHARES", most_shares)
    chance = random.Random(most_shares)
    for _ in range(60):
        space = any_program(chance, chance.randint(2, 25))
        profiler = cProfile.Profile(lambda clock=space["clock"]: clock[0], 1e-3)
        for root in ("f0", "f1"):
            profiler.runcall(space[root], 6)
        profiler.dump_stats(tmp_path / "old")
        found = jp.load(tmp_path / "old").functions.set_index(["function"])
        for (_, _, name), (_, calls, own_s, total_s, _) in pstats.Stats(profiler).stats.items():
            row = found.loc[name]
            assert (row.calls, row.self_s, row.total_s) == pytest.approx((calls, own_s, total_s), abs=1e-9)


def prepare():
    time.sleep(0.002)


class Model:
    def fit(self):
        prepare()


def test_an_old_cprofile_run_compares_with_a_new_run(tmp_path):
    old = cProfile.Profile()
    old.runcall(Model().fit)
    old.dump_stats(tmp_path / "old.prof")
    with jp.Profiler(quiet=True) as new:
        Model().fit()
    before = jp.load(tmp_path / "old.prof")
    functions = jp.compare(before, new.profile).functions
    assert before.engine == "cProfile"
    for name in ("prepare", "fit"):
        (row,) = functions[functions.function.str.endswith(name)].itertuples()
        assert row.total_before_s >= 0.002 and row.total_after_s >= 0.002


STATS = {
    ("a.py", 1, "outer"): (1, 1, 1.0, 4.0, {}),
    ("a.py", 5, "é"): (2**40, 2**40, 3.0, 3.0, {("a.py", 1, "outer"): 2**40}),
    ("odd",): (1, 1, 0.0, 0.0, {}),
}


@pytest.mark.parametrize("version", [2, 3, 4])
def test_callers_without_times_and_odd_entries(tmp_path, version):
    profile = loaded(tmp_path, marshal.dumps(STATS, version))
    assert profile.functions[["calls", "total_s", "self_s"]].to_numpy().tolist() == [[1, 4, 1], [2**40, 3, 3]]
    assert profile.notes[-1] == "Left out: entries that are no function's statistics (1)."


def test_any_plain_value_is_read_as_marshal_wrote_it(tmp_path):
    chance, made = random.Random(0), [None]

    def value(depth):
        text = "".join(chance.choices("a0é😀"[: chance.randint(1, 4)], k=chance.choice([0, 3, 300])))
        plain = [
            text,
            chance.randint(-(2**70), 2**70) >> chance.randrange(70),
            chance.random(),
            True,
            chance.choice(made),
        ]
        is_plain = depth > 2 or chance.random() < 0.6
        made.append(chance.choice(plain) if is_plain else tuple(value(depth + 1) for _ in range(chance.randrange(5))))
        return made[-1]

    for _ in range(100):
        del made[1:]
        items = {number: value(0) for number in range(5)}
        data = marshal.dumps(items, chance.randint(2, 4))
        assert marshalled.load(InputFile(written(tmp_path, data))) == list(items.items())


def test_code_is_refused_and_damage_gives_the_one_error(tmp_path):
    with pytest.raises(ValueError, match="more than statistics"):
        loaded(tmp_path, marshal.dumps({("a.py", 1, "f"): prepare.__code__}))
    chance, data = random.Random(0), marshal.dumps(STATS)
    for size in range(2, len(data)):
        with pytest.raises(ValueError, match="cut off"):
            loaded(tmp_path, data[:size])
    assert 0 < sum(loads_or_is_refused(written(tmp_path, damaged(data, chance))) for _ in range(400)) < 400
