"""Ranks under a real `torchrun` and on real ipyparallel engines, all on the loopback."""

import os
import socket
import subprocess
import sys

import pytest
from outside import require_installed

import jupyter_prof as jp
from jupyter_prof.profiler import provenance

TRAINING = """\
import sys
import time
import torch
import torch.distributed as dist

def load_batch(rank):
    if rank == 1:
        time.sleep(0.05)
    return torch.ones(4)

dist.init_process_group("gloo")
rank = dist.get_rank()
dist.barrier()
for step in range(20):
    batch = load_batch(rank)
    dist.all_reduce(batch)
dist.destroy_process_group()
"""
FAILING = """\
import os, pathlib, time
for step in range(1200):
    time.sleep(0.05)
    journals = list(pathlib.Path("runs").glob("*_rank0_*/journal.jprofj"))
    if os.environ["RANK"] == "1" and journals and journals[0].stat().st_size > 500:
        raise ValueError("planted")
"""
ENGINES = """
import ipyparallel as ipp
cluster = ipp.Cluster(n=2, controller_ip="127.0.0.1", controller_location="127.0.0.1", log_level=40)
client = cluster.start_and_connect_sync()
view = client[:]
view.activate()
view.execute("%load_ext jupyter_prof", block=True)
client[1].execute("only_here = 1", block=True, silent=False)
"""
PARALLEL_CELL = """\
%%px --block
%%profile --exact -v p --output-dir {folder}
import time
for step in range(10):
    time.sleep(0.005)
"""


def torchrun(folder, script, *options):
    require_installed("torch")
    (folder / "train.py").write_text(script)
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        address = ["--master-addr", "127.0.0.1", "--master-port", str(free.getsockname()[1])]
    launcher = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", "2", *address]
    command = [*launcher, "-m", "jupyter_prof", "run", *options, "--output-dir", "runs", "train.py"]
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, timeout=150)


def hits(profile, source):
    return profile.lines.hits[profile.lines.source.str.strip() == source].tolist()


def test_torchrun_with_a_slow_rank(tmp_path, native):
    done = torchrun(tmp_path, TRAINING, "--exact")
    assert done.returncode == 0, done.stderr
    assert done.stderr.count("20 steps of") == done.stderr.count("Rank 1 is saved in") == 1
    assert f"jp.load({str(tmp_path / 'runs')!r})" in done.stderr

    profile = jp.load(tmp_path / "runs")
    assert [each.name for each in profile._recording.processes] == ["rank 0", "rank 1"]
    assert profile.steps.step.tolist() == list(range(20))
    assert "There is no run of rank 1." in jp.load(list(tmp_path.glob("runs/*_rank0_*"))).notes
    assert (hits(profile, "dist.all_reduce(batch)"), hits(profile, "time.sleep(0.05)")) == ([40], [20])
    straggler = next(each for each in profile.findings if each.kind == "straggler")
    assert "rank 1" in straggler.message.lower()
    assert (straggler.source, straggler.line) == ("time.sleep(0.05)", 8)


def test_torchrun_ends_the_others_when_a_rank_fails(tmp_path, native):
    done = torchrun(tmp_path, FAILING)
    assert (done.returncode, "ValueError: planted" in done.stderr) == (1, True)
    profile = jp.load(tmp_path / "runs")
    assert "In rank 0, the run was killed or is still going." in profile.notes
    assert "In rank 1, the run was cut short by `ValueError`." in profile.notes
    assert set(profile._recording.rank_steps.process) == {0, 1}


def test_ipyparallel(tmp_path, start_kernel):
    require_installed("ipyparallel")
    kernel, folder = start_kernel({"IPYTHONDIR": str(tmp_path / "ipython")}), tmp_path / "runs"
    try:
        kernel.check(ENGINES)
        for _ in range(2):
            kernel.check(PARALLEL_CELL.format(folder=folder))
        kernel.check(f"import jupyter_prof as jp; jp.merge(view['p']).save({str(tmp_path / 'gathered.jprof')!r})")
    finally:
        kernel.check("cluster.stop_cluster_sync()")
    assert sorted(each.name.split("_")[-2] for each in folder.iterdir()) == ["rank0", "rank0", "rank1", "rank1"]
    for profile in (jp.load(folder), jp.load(tmp_path / "gathered.jprof")):
        assert [each.name for each in profile._recording.processes] == ["rank 0", "rank 1"]
        assert (hits(profile, "time.sleep(0.005)"), len(profile.steps)) == ([20], 10)


@pytest.mark.parametrize(
    ("variables", "rank", "size"),
    [
        ({}, 0, 1),
        ({"RANK": "3", "WORLD_SIZE": "4", "SLURM_PROCID": "0", "SLURM_STEP_NUM_TASKS": "1"}, 3, 4),
        ({"RANK": "x", "OMPI_COMM_WORLD_RANK": "2", "OMPI_COMM_WORLD_SIZE": "8"}, 2, 8),
        ({"SLURM_PROCID": "5", "SLURM_STEP_NUM_TASKS": "6"}, 5, 6),
    ],
)
def test_the_launchers_variables(monkeypatch, variables, rank, size):
    monkeypatch.setattr(os, "environ", variables)
    assert (provenance.rank(), provenance.world_size()) == (rank, size)
