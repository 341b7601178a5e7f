"""Real PaddlePaddle, in one kernel."""

import tempfile
from pathlib import Path

import pytest
from kernel import Kernel
from outside import require_installed, require_native

SET_UP = """
import ctypes, os, subprocess, sys, time
import numpy as np
import jupyter_prof as jp
from paddle import nn

def make():
    global model, optimizer, x
    paddle.seed(0)
    model, x = nn.Sequential(nn.Linear(8, 16), nn.ReLU(), nn.Linear(16, 4)), paddle.randn([2, 8])
    optimizer = paddle.optimizer.Adam(parameters=model.parameters())

def train():
    loss = model(x).mean()
    loss.backward()
    optimizer.step()
    optimizer.clear_grad()
    return loss.item()

def state():
    level = ctypes.c_int32.in_dll(ctypes.CDLL(paddle.base.libpaddle.__file__), "_ZN3fLI7FLAGS_vE").value
    flags = paddle.get_flags(["FLAGS_enable_unique_name", "FLAGS_call_stack_level"])
    return level, flags, os.fstat(2).st_ino, [each.name for each in model.parameters()]

make()
"""


@pytest.fixture(scope="module")
def kernel():
    require_installed("paddle")
    require_native()
    with tempfile.TemporaryDirectory() as folder:
        started = Kernel(Path(folder))
        started.check("%load_ext jupyter_prof")
        started.check("%%profile --graph -q -v first\nimport paddle\npaddle.ones([2]).exp()")
        started.check(SET_UP)
        yield started
        started.close()


def capture(kernel, cell, options=""):
    reply = kernel.check(f"%%profile --graph -q {options}\n{cell}")
    assert reply.stderr == ""
    nodes = kernel.value("jp.last().graph.nodes.fillna(0).to_dict('records')")
    names = [each["name"].rstrip("0123456789") if each["kind"] == "op" else each["name"] for each in nodes]
    edges = [(names[each["source"]], names[each["target"]]) for each in kernel.table("graph.edges")]
    return [(name, each) for name, each in zip(names, nodes, strict=True) if each["kind"] == "op"], edges


def test_paddle_can_be_imported_by_the_cell(kernel):
    assert kernel.value("first.graph.nodes[['name', 'line']].values.tolist()")[-2:] == [["full1", 3], ["exp1", 3]]


def test_a_step_is_captured_and_training_goes_as_without(kernel):
    kernel.check("make()\nplain = [train() for _ in range(5)]\nmake()")
    before = kernel.value("state()")
    operators, edges = capture(
        kernel, "losses = []\nfor step in range(5):\n    losses.append(train())\n    time.sleep(0.01)"
    )
    assert (kernel.value("losses"), kernel.value("state()")) == (kernel.value("plain"), before)
    assert kernel.value("jp.last().graph.step") == 2
    forward = [(name, "loss = model(x).mean()", "") for name in ("matmul", "add", "relu", "matmul", "add", "mean")]
    updates = [("adam_", "optimizer.step()", "optimizer")] * 4
    assert [(name, each["source"], each["phase"]) for name, each in operators] == forward + updates
    weight, bias = before[3][:2]
    assert edges[:5] == [("input 0", "matmul"), (weight, "matmul"), ("matmul", "add"), (bias, "add"), ("add", "relu")]
    step = kernel.table("steps")[2]
    assert all(
        each["duration_s"] > 0 and 0 < each["start_s"] - step["start_s"] < step["duration_s"] for _, each in operators
    )
    assert kernel.value("jp.last().spans.query('step == 2').name.value_counts().to_dict()")["matmul_grad"] == 2


def test_in_place_operators_and_views(kernel):
    cell = "a = x.exp()\nb = x.sin()\na.scale_(2.0)\nrow = b[0]\nrow.tanh_()\na.reshape_([16])\nb.sum()\na.max()"
    operators, edges = capture(kernel, cell)
    assert [each["line"] for _, each in operators] == list(range(2, 10))
    assert edges == [
        *[("input 0", "exp"), ("input 0", "sin"), ("exp", "scale_"), ("sin", "slice"), ("slice", "tanh_")],
        *[("scale_", "reshape_"), ("sin", "sum"), ("tanh_", "sum"), ("reshape_", "max")],
    ]


def test_the_users_standard_error_arrives_in_order_and_all_is_put_back_after_an_error(kernel):
    kernel.check("paddle.base.core.set_vlog_level(0)\nlibc = ctypes.PyDLL(None)")
    before = kernel.value("state()")
    reply = kernel.run(
        "%%profile --graph -q\n"
        "os.write(2, b'one {\\n'); x.exp(); print('two', file=sys.stderr)\n"
        "libc.write(2, b'three ', 6); x.exp(); print('four', file=sys.stderr)\n"
        "subprocess.run('echo five > /dev/stderr', shell=True); x.exp(); os.write(2, b'six')\n"
        "x @ x"
    )
    assert (reply.stderr, reply.error[0]) == ("one {\ntwo\nthree four\nfive\nsix", "ValueError")
    assert kernel.value("state()") == before
    assert kernel.value("int((jp.last().graph.nodes.kind == 'op').sum())") == 3
    assert kernel.check("x.exp(); print('after', file=sys.stderr)").stderr == "after\n"


def test_the_users_log_level_is_kept_and_a_forked_worker_does_not_log(kernel):
    kernel.check("paddle.base.core.set_vlog_level(1)")
    cell = "x.exp()\nif not (child := os.fork()):\n    os._exit(state()[0])\nstatus = os.waitpid(child, 0)[1] >> 8"
    reply = kernel.run(f"%%profile --graph -q\n{cell}")
    levels = kernel.value("state()[0], status")
    kernel.check("paddle.base.core.set_vlog_level(0)")
    assert levels == (1, 1)
    assert "Forward Debug Info" not in reply.stderr


def test_a_cell_that_runs_torch_too_is_told_which_graph_it_has(kernel):
    require_installed("torch")
    kernel.check("import torch")
    operators, _ = capture(kernel, "x.exp().sin()\ntorch.ones(2)")
    assert [name for name, _ in operators] == ["exp", "sin"]
    assert "without the operators of torch" in " ".join(kernel.value("jp.last().notes"))
