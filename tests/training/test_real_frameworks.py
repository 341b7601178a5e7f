"""Tiny real models. Each test imports its framework once, and so checks several things."""

import pytest
from outside import require_installed

pytestmark = pytest.mark.usefixtures("native")

TRANSFORMERS = """
import tempfile, torch, transformers as hf

class StopEarly(hf.TrainerCallback):
    def on_step_end(self, args, state, control, **_):
        control.should_training_stop = state.global_step == 4

def make_trainer(*callbacks):
    hf.set_seed(0)
    config = hf.GPT2Config(vocab_size=50, n_embd=16, n_layer=1, n_head=2, eos_token_id=None, pad_token_id=0)
    rows = [{"input_ids": row, "labels": row} for row in torch.randint(50, (20, 8))]
    arguments = hf.TrainingArguments(
        tempfile.mkdtemp(), num_train_epochs=2, per_device_train_batch_size=4, gradient_accumulation_steps=2,
        logging_steps=1, save_strategy="epoch", report_to=[], use_cpu=True, disable_tqdm=True,
    )
    return hf.Trainer(hf.GPT2LMHeadModel(config), arguments, train_dataset=rows, callbacks=list(callbacks))

def losses():
    return [each["loss"] for each in trainer.state.log_history if "loss" in each]
"""
LIGHTNING = """
import lightning as L, torch

class Model(L.LightningModule):
    def __init__(self, is_automatic):
        super().__init__()
        self.layer, self.automatic_optimization, self.losses = torch.nn.Linear(4, 1), is_automatic, []

    def training_step(self, batch):
        loss = self.layer(batch).square().mean()
        self.losses.append(loss.item())
        if not self.automatic_optimization:
            self.manual_backward(loss)
            self.optimizers().step()
        return loss

    def validation_step(self, batch):
        self.layer(batch)

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.1)

class Stream(torch.utils.data.IterableDataset):
    def __iter__(self):
        return iter(torch.randn(6, 4))

def make(is_automatic=True, **options):
    torch.manual_seed(0)
    trainer = L.Trainer(max_epochs=2, accelerator="cpu", logger=False, enable_checkpointing=False, **options)
    return trainer, Model(is_automatic), torch.utils.data.DataLoader(Stream())
"""
KERAS = """
import keras, numpy as np
x = np.linspace(0, 1, 80, dtype="float32").reshape(20, 4)

def make_model():
    keras.utils.set_random_seed(0)
    model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(4)])
    model.compile("sgd", "mse")
    return model

def stream():
    return ((x[start : start + 4],) * 2 for start in range(0, 20, 4))
"""


def epochs(kernel):
    return kernel.value("jp.last().steps.epoch.tolist()")


def step_count(kernel):
    return kernel.value("len(jp.last().steps)")


def steps_of(kernel, name):
    return kernel.value(f"jp.last().spans.query('name == \"{name}\"').step.tolist()")


def test_transformers(kernel):
    require_installed("transformers", "accelerate")
    kernel.check(TRANSFORMERS + "trainer = make_trainer()\ntrainer.train()\nplain = losses()")
    for options in ("", "--line-profiler"):
        kernel.check("trainer = make_trainer()")
        kernel.check(f"%%profile -q {options}\ntrainer.train();")
        assert (kernel.value("trainer.state.global_step"), epochs(kernel)) == (6, [0, 0, 0, 1, 1, 1])
        assert kernel.value("losses()") == kernel.value("plain")

    kernel.check("trainer = make_trainer()")
    kernel.check("%%profile -q --torch\ntrainer.train();")
    assert kernel.value("losses()") == kernel.value("plain")
    assert steps_of(kernel, "transformer.h.0.attn") == [0, 0, 1, 1, 2, 3, 3, 4, 4, 5]

    kernel.check("trainer = make_trainer(StopEarly())")
    kernel.check("%%profile -q\ntrainer.train();")
    assert step_count(kernel) == 4
    assert "`Trainer.train()` ended early, in step 3." in kernel.value("jp.last().notes")

    for arguments in ("", "do_sample=True", "num_beams=2"):
        kernel.check(
            f"%profile -q out = trainer.model.generate(torch.ones(1, 3).long(), max_new_tokens=7, {arguments})"
        )
        assert step_count(kernel) == kernel.value("out.shape[1] - 3") == 7


def test_lightning(kernel):
    require_installed("lightning")
    kernel.check(LIGHTNING)
    fit = "trainer.fit(model, loader, loader)"
    for arguments, count in (("", 12), ("accumulate_grad_batches=4", 4), ("False", 12)):
        kernel.check(f"trainer, model, loader = make({arguments})\n{fit}\nplain = model.losses")
        kernel.check(f"trainer, model, loader = make({arguments})")
        kernel.check(f"%%profile -q\n{fit}")
        assert kernel.value("trainer.global_step") == count
        assert epochs(kernel) == [0] * (count // 2) + [1] * (count // 2)
        assert kernel.value("model.losses") == kernel.value("plain")

    kernel.check("trainer, model, loader = make()")
    kernel.check(f"%%profile -q --torch\n{fit}")
    assert steps_of(kernel, "Optimizer.step#SGD.step") == [3, 4, 5, 6, 7]


@pytest.mark.parametrize("backend", ["jax", "torch"])
def test_keras(start_kernel, backend):
    require_installed("keras", backend)
    kernel = start_kernel({"KERAS_BACKEND": backend})
    kernel.check("%load_ext jupyter_prof\n" + KERAS)
    fit = "model.fit(x, x, batch_size=4, epochs=2, validation_data=(x, x)).history"
    kernel.check(f"model = make_model()\nplain = {fit}\nmodel = make_model()")
    kernel.check(f"%%profile -q\nprofiled = {fit}")
    assert (kernel.value("int(model.optimizer.iterations.numpy())"), epochs(kernel)) == (10, [0] * 5 + [1] * 5)
    assert kernel.value("profiled") == kernel.value("plain")

    kernel.check("%profile -q model.fit(stream(), shuffle=False)")
    assert step_count(kernel) == kernel.value("int(model.optimizer.iterations.numpy())") - 10 == 5


def test_sync_moves_a_jax_product_to_the_line_that_made_it(kernel):
    require_installed("jax")
    kernel.check("import jax, jax.numpy as jnp\na = jnp.ones((1000, 1000))\nfloat((a @ a)[0, 0])")
    cell = "for step in range(4):\n    product = a @ a\n    corner = float(product[0, 0])"
    slowest = "jp.last().lines.nlargest(1, 'self_s').source.item()"
    report = kernel.check(f"%%profile --view text\n{cell}").report
    assert (kernel.value(slowest), "`--sync`" in report) == ("corner = float(product[0, 0])", True)
    report = kernel.check(f"%%profile --view text --sync\n{cell}").report
    assert (kernel.value(slowest), "--sync waited for JAX" in report) == ("product = a @ a", True)

    kernel.check("@jax.jit\ndef twice(x):\n    return 2 * x\n@jax.jit\ndef unused(x):\n    return x\ntwice(a)")
    assert "not measured: `twice` (JAX)." in kernel.check("%profile --view text twice(a);").report
    assert "not measured" not in kernel.check("%profile --view text text = 'twice'  # unused").report
    kernel.check("%%profile -q --step twice\nfor _ in range(3):\n    twice(a)")
    assert "`twice` is compiled by JAX, so --step cannot see its calls" in str(kernel.value("jp.last().notes"))


def test_numba_functions_are_marked_as_not_measured(kernel):
    require_installed("numba")
    kernel.check("import numba\n@numba.njit\ndef twice(x):\n    return 2 * x\ntwice(1)")
    assert "not measured: `twice` (Numba)." in kernel.check("%profile --view text twice(1);").report


def test_torch_compile_compiles_as_often_and_its_files_are_library_code(kernel):
    require_installed("torch")
    kernel.check("""
import os, tempfile, torch
graphs = []
def backend(graph, inputs):
    # As inductor does, which takes too long for a test.
    path, scope = os.path.join(tempfile.gettempdir(), "torchinductor_someone", "ab", "cab.py"), {"graph": graph}
    exec(compile("def call(*inputs):\\n    return graph(*inputs)", path, "exec"), scope)
    graphs.append(graph)
    return scope["call"]

@torch.compile(backend=backend)
def work(x):
    y = x.sin()
    torch._dynamo.graph_break()
    return y * 2
""")
    cell, counts = "for size in (2, 2, 3, 4):\n    total = work(torch.ones(size)).sum().item()", set()
    for magic in ("", "%%profile --view text --sync\n", "%%profile --view text\n"):
        kernel.check("torch._dynamo.reset(); graphs.clear()")
        reply = kernel.check(magic + cell)
        counts.add(kernel.value("len(graphs), total"))
    assert len(counts) == 1
    assert "`work` (torch.compile)" in reply.report
    assert not any("torchinductor" in each["file"] for each in kernel.table("lines"))
