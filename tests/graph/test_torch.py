"""Real PyTorch, in one kernel."""

import tempfile
from pathlib import Path

import pytest
from kernel import Kernel
from outside import require_installed, require_native

SET_UP = """
import gc, sys, threading, time, weakref
import jupyter_prof as jp
from torch import nn

class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear, self.norm = nn.Linear(8, 8), nn.BatchNorm1d(8)

    def forward(self, x):
        return x + self.norm(self.linear(x)).relu_()

def make(layers=4):
    global model, optimizer, x
    torch.manual_seed(0)
    model, x = nn.Sequential(), torch.randn(4, 8)
    for _ in range(layers):
        model.append(Block())
    optimizer = torch.optim.SGD(model.parameters(), 0.01, momentum=0.9)

def train():
    loss = model(x).square().mean()
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    return loss.item()

class Looping(nn.ModuleList):
    def forward(self, x):
        for layer in self:
            x = layer(x); time.sleep(0.02)
        return x

def in_thread(steps):
    thread = threading.Thread(target=lambda: [train() for _ in range(steps)])
    thread.start(); thread.join()

modes = torch._C._len_torch_dispatch_stack
make()
"""
SLOW_TENSOR = """
class Slow(torch.Tensor):
    def untyped_storage(self):  # Only the capture asks for it.
        time.sleep(0.5 * (globals().pop("step", 1) % 2 == 0))
        return super().untyped_storage()

slow = x.as_subclass(Slow)
"""


@pytest.fixture(scope="module")
def shell():
    require_installed("torch")
    require_native()
    with tempfile.TemporaryDirectory() as root:
        kernel = Kernel(Path(root, "0"))
        kernel.check("%load_ext jupyter_prof")
        kernel.check("%%profile --graph -q -v first\nimport torch\ntorch.ones(2).sin()")
        kernel.check("import sys\ncompiler_was_imported = 'torch._dynamo' in sys.modules")
        kernel.check(SET_UP)
        yield kernel
        kernel.close()


def capture(shell, code, options=""):
    reply = shell.check(f"%%profile --graph -q {options}\n{code}")
    assert (reply.stderr, shell.value("modes()")) == ("", 0)
    nodes = shell.value("jp.last().graph.nodes.fillna(0).to_dict('records')")
    for node in nodes:
        node["name"] = node["name"].removeprefix("aten::")
    return nodes


def links(shell, code):
    nodes = capture(shell, code)
    return [f"{nodes[each['source']]['name']}>{nodes[each['target']]['name']}" for each in shell.table("graph.edges")]


def count(nodes, name):
    return sum(node["name"] == name for node in nodes)


def test_a_framework_that_the_cell_imports_is_captured(shell):
    assert shell.value("first.graph.nodes[['name', 'line']].values.tolist()") == [["aten::ones", 3], ["aten::sin", 3]]
    assert not shell.value("compiler_was_imported")
    assert "jupyter_prof" not in shell.value("str([sys.meta_path, torch.__loader__, torch.__spec__.loader])")


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("a.add_(b); a.sin()", "a>add_ b>add_ add_>sin"),
        ("v = a.t(); a.neg_(); v.sin()", "a>t a>neg_ neg_>sin"),
        ("a[0].neg_(); a.sin()", "a>select select>neg_ a>sin neg_>sin"),
        (
            "a[:, 0].neg_(); a[:, 1].abs_(); a.sin()",
            "a>select select>neg_ a>select select>abs_ a>sin neg_>sin abs_>sin",
        ),
        ("torch.exp(a, out=b); b.sin()", "a>exp exp>sin"),
        ("torch._foreach_neg_([a, b]); b.sin()", "a>_foreach_neg_ b>_foreach_neg_ _foreach_neg_>sin"),
        ("a.sin().detach().cos(); a.t_(); a.exp()", "a>sin sin>cos a>t_ t_>exp"),
        ("a.data.neg_(); a.sin()", "a>neg_ neg_>sin"),
        ("a.sin(); torch.from_numpy(b.numpy()).cos()", "a>sin input>cos"),
        ("a.to_sparse().neg().to_dense()", "a>_to_sparse _to_sparse>neg neg>_to_dense"),
    ],
)
def test_writes_and_views_are_linked(shell, code, expected):
    shell.check("a, b = torch.ones(2, 2), torch.ones(2, 2)")
    assert links(shell, code) == expected.split()


def test_one_step_past_the_warm_up_with_its_names_lines_and_backward_pass(shell):
    shell.check("make(); plain = [train() for _ in range(6)]; make(); seen, losses = [], []")
    nodes = capture(shell, "for step in range(6):\n    seen.append(modes())\n    losses.append(train())")
    assert shell.value("seen, losses == plain, jp.last().graph.step") == ([1, 0, 1, 0, 0, 0], True, 2)
    assert "The graph is of step 2, past the warm-up." in " ".join(shell.value("jp.last().notes"))
    roles = {node["name"]: node["role"] for node in nodes if node["kind"] == "source"}
    assert {name for name, role in roles.items() if role == "input"} == {"x"}
    assert (roles["3.linear.weight"], roles["0.norm.running_mean"]) == ("parameter", "buffer")
    assert roles["1.linear.bias.momentum_buffer"] == "buffer"
    facts = [(node["name"], node["phase"], node["module"], node["source"]) for node in nodes]
    assert ("addmm", "", "2.linear", "return x + self.norm(self.linear(x)).relu_()") in facts
    assert ("native_batch_norm_backward", "backward", "1.norm", "loss.backward()") in facts
    assert ("add_", "optimizer", "optimizer", "optimizer.step()") in facts
    edges = shell.table("graph.edges")
    saved = {nodes[e["source"]]["name"] for e in edges if nodes[e["target"]]["name"] == "threshold_backward"}
    assert "relu_" in saved and ("x", (4, 8), "float32") in [(e["name"], e["shape"], e["dtype"]) for e in edges]
    start_s, duration_s = shell.value("jp.last().steps[['start_s', 'duration_s']].values[2].tolist()")
    assert all(0 < node["start_s"] - start_s < duration_s for node in nodes if node["kind"] == "op")
    drawing = shell.check("jp.last().graph").results[0]["image/svg+xml"]
    assert "Block ×4" in drawing and "Block ×3" in drawing


@pytest.mark.parametrize(
    ("code", "options", "step", "note"),
    [
        ("train()", "", None, "off the clock"),
        ("for _ in range(1): train()", "--step 2", 0, "the only step"),
        ("for _ in range(2): train()", "", 0, "may be warm-up"),
        ("for _ in range(3): train()\nmodel(x)", "", 2, "past the warm-up"),
        ("for _ in range(9): train()", "--schedule wait=4,warmup=1,active=2", 5, "step 5"),
        ("for _ in range(4): train()", "--line-profiler", 2, "step 2"),
        ("for _ in range(4): train()", "--level marks", 2, "step 2"),
        ("for epoch in range(3):\n    for batch in range(5): train(); time.sleep(0.002)", "", 2, "step 2"),
        ("time.sleep(0.5)\nfor _ in range(4): train()", "", None, "pass 2 of a loop"),
        ("Looping(model)(x).sum().backward()", "", None, "within one call of a model"),
        ("in_thread(4)", "--step train", 2, "step 2"),
        ("make(); train(); time.sleep(0.2)", "", None, "without some passes"),
    ],
    ids=range(12),
)
def test_the_graph_is_of_one_step_however_the_cell_loops(shell, code, options, step, note):
    nodes = capture(shell, code, options)
    assert (count(nodes, "addmm"), count(nodes, "threshold_backward"), count(nodes, "uniform_")) == (4, 4, 0)
    notes = [each for each in shell.value("jp.last().notes") if "graph" in each]
    assert shell.value("jp.last().graph.step") == step
    assert len(notes) == 1 and note in notes[0]


def test_the_next_steps_fetch_is_left_out_unless_it_runs_the_model(shell):
    shell.check("def fetched(make_item):\n    for _ in range(5):\n        yield make_item()")
    nodes = capture(shell, "for batch in fetched(x.cos):\n    model(batch).sum().backward()")
    assert (count(nodes, "cos"), count(nodes, "addmm"), count(nodes, "batch")) == (0, 4, 1)
    nodes = capture(shell, "for out in fetched(lambda: model(x)):\n    out.sum().backward()")
    assert (count(nodes, "addmm"), count(nodes, "threshold_backward")) == (4, 4)


def test_the_captures_time_is_no_steps_and_no_lines(shell):
    shell.check(SLOW_TENSOR)
    capture(shell, "start = time.monotonic()\nfor step in range(8):\n    slow.neg()\ntook_s = time.monotonic() - start")
    took_s, wall_s, lines_s = shell.value("took_s, jp.last().wall_s, float(jp.last().lines.self_s.sum())")
    assert took_s > 1 and lines_s < wall_s + 0.01 < took_s - 0.8
    assert "Capturing the graph took 1." in " ".join(shell.value("jp.last().notes"))


def test_no_tensor_is_kept_and_an_error_leaves_no_mode(shell):
    shell.check("gc.disable()")
    code = "y = model(x).detach(); refs = weakref.ref(y), weakref.ref(y.untyped_storage()); y.neg_(); del y\n"
    reply = shell.run(f"%%profile --graph -q\n{code}alive = [each() is not None for each in refs]\nx @ x")
    shell.check("gc.enable()")
    assert reply.error[0] == "RuntimeError" and "def __torch_dispatch__" not in reply.traceback
    assert shell.value("alive, modes(), jp.last().graph.nodes.name.iloc[-1]") == ([False, False], 0, "aten::neg_")


def test_the_users_own_mode_and_lazy_conjugates_are_unharmed(shell):
    code = "with FlopCounterMode(display=False) as counter:\n    for _ in range(5): x @ x.T\n"
    shell.check(f"from torch.utils.flop_counter import FlopCounterMode\n{code}flops = counter.get_total_flops()")
    assert count(capture(shell, code, "--step 3"), "mm") == 1
    assert shell.value("counter.get_total_flops() == flops")
    shell.check("z = torch.randn(3, 3, dtype=torch.complex64); plain = torch.linalg.pinv(z), torch.fft.hfft(z)")
    capture(shell, "captured = torch.linalg.pinv(z), torch.fft.hfft(z)")
    assert shell.value("all(map(torch.equal, plain, captured))")


def test_torch_compile_compiles_once_and_cond_is_one_node(shell):
    shell.check(
        "graphs = []\n"
        "def backend(graph, inputs): graphs.append(graph); return graph\n"
        "compiled = torch.compile(lambda x: x.sin().cos(), backend=backend)"
    )
    assert count(capture(shell, "for _ in range(5): compiled(x)"), "sin") == 1
    assert shell.value("torch.equal(compiled(x), x.sin().cos()), len(graphs)") == (True, 1)
    nodes = capture(shell, "y = torch.cond(x.sum() > 100, torch.sin, torch.cos, (x,))")
    assert count(nodes, "higher_order::cond") == 1 and shell.value("torch.equal(y, x.cos())")


def test_a_cell_without_operators_says_so(shell):
    shell.check("%%profile --graph -q\npass")
    assert shell.value("jp.last().graph") is None
    assert any(note.startswith("There is no graph") for note in shell.value("jp.last().notes"))


def test_the_backward_pass_on_a_gpu_has_its_line(shell):
    if not shell.value("torch.cuda.is_available()"):
        pytest.skip("needs a GPU")
    nodes = capture(shell, "layer = nn.Linear(8, 8).cuda()\nlayer(x.cuda()).sum().backward()")
    assert {node["line"] for node in nodes if node["phase"] == "backward"} == {3}
