"""Each case is a process of its own, where a crash is only a failure. Its last line of output names the seed."""

import subprocess
import sys
from pathlib import Path

import pytest
from outside import require_module
from stress import hazards

pytestmark = pytest.mark.usefixtures("native")

SEEDS = {each.__name__: 12 for each in hazards.ALL}
SEEDS |= {"long_steps": 6, "mixed": 30, "turns": 10, "interrupts": 10, "places": 3}


def survives(folder, script, *arguments):
    require_module("greenlet")
    command = [sys.executable, Path(__file__).with_name(script), *map(str, arguments)]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    print(*command, f"\n{done.stdout[-300:]}{done.stderr}")
    return (done.returncode, done.stderr) == (0, "")


@pytest.mark.stress
@pytest.mark.parametrize("scenario", SEEDS)
def test_the_result_stands_and_the_profile_is_sound(tmp_path, rounds, scenario):
    assert survives(tmp_path, "ordeal.py", scenario, 0, SEEDS[scenario] * rounds)


@pytest.mark.stress
def test_the_interpreter_can_end_during_a_profile(tmp_path, rounds):
    for seed in range(20 * rounds):
        assert survives(tmp_path, "ordeal.py", "shutdown", seed, 1)


@pytest.mark.stress
def test_odd_code_objects(tmp_path, rounds):
    assert survives(tmp_path, "odd_code.py", 0, 40 * rounds)


def test_a_pause_can_end_after_a_greenlet_has(tmp_path):
    assert survives(tmp_path, "ordeal.py", "greenlets", 0, 1)


def test_a_few_odd_code_objects(tmp_path):
    assert survives(tmp_path, "odd_code.py", 0, 2)
