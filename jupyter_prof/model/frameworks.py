"""All that we know of each framework, as plain data. None of them is imported, and a name that has gone is harmless.

A function is written `file:qualified name`, with the file relative to its package. Either half can hold `*`.
"""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import Any, Literal

Activity = Literal[
    "data",
    "forward",
    "backward",
    "optimizer",
    "evaluation",
    "checkpoint",
    "progress bar",
    "printing",
    "device wait",
    "compilation",
    "import",
]

Role = Literal["run", "epoch", "fetch", "begin", "complete", "aside", "end"]
"""What a call means for a loop.

Steps lie inside a `run`, until it returns or calls `end`. One starts at the last `fetch` before a `begin`, and no other
starts until it is `complete`. Calls inside an `aside`, or inside a second `run`, mean nothing.
"""


@dataclass(frozen=True)
class StepLoop:
    name: str
    calls: Mapping[Role, tuple[str, ...]]
    """Only a class's name can hold `*`, at its start."""
    trains: bool = True
    """Whether its steps come before those of any loop around it."""
    was_stopped: Callable[[Any], object] = lambda _: False
    """Whether a `run` ended before its time. It gets that call's first argument."""


def _keras_trainers(method: str) -> tuple[str, ...]:
    return tuple(f"src/backend/{each}/trainer.py:{method}" for each in ("jax", "tensorflow", "torch"))


@dataclass(frozen=True)
class Framework:
    name: str
    packages: tuple[str, ...]
    """Each folder that it is installed as."""
    activities: Mapping[Activity, tuple[str, ...]] = field(default_factory=dict)
    """The functions that do each, with all that they call."""
    loops: tuple[StepLoop, ...] = ()


FRAMEWORKS = (
    Framework(
        "Transformers",
        ("transformers",),
        {
            "data": ("trainer.py:Trainer.get_batch_samples", "trainer.py:Trainer._prepare_inputs"),
            "forward": ("trainer.py:Trainer.compute_loss",),
            "optimizer": ("trainer.py:Trainer._clip_grad_norm", "trainer.py:Trainer._get_grad_norm"),
            "evaluation": ("trainer*.py:*Trainer.evaluate", "trainer*.py:*Trainer.predict"),
            "checkpoint": (
                "trainer.py:Trainer._save_checkpoint",
                "trainer.py:Trainer.save_model",
                "modeling_utils.py:PreTrainedModel.save_pretrained",
            ),
            "progress bar": ("trainer_callback.py:ProgressCallback.*", "utils/notebook.py:Notebook*"),
            "printing": ("trainer_callback.py:PrinterCallback.on_log", "generation/streamers.py:TextStreamer.*"),
        },
        (
            StepLoop(
                "Trainer.train()",
                {
                    "run": ("trainer.py:Trainer.train",),
                    "epoch": ("trainer_callback.py:CallbackHandler.on_epoch_begin",),
                    "fetch": ("trainer.py:Trainer.get_batch_samples",),
                    "begin": ("trainer_callback.py:CallbackHandler.on_step_begin",),
                    "complete": ("trainer_callback.py:CallbackHandler.on_step_end",),
                    "end": ("trainer_callback.py:CallbackHandler.on_train_end",),
                },
                was_stopped=lambda trainer: trainer.state.global_step < trainer.state.max_steps,
            ),
            StepLoop(
                "generate()",
                {
                    "run": ("generation/utils.py:GenerationMixin.generate",),
                    "fetch": (
                        "generation/utils.py:GenerationMixin._prefill",
                        "generation/utils.py:GenerationMixin._has_unfinished_sequences",
                    ),
                    # A model can replace either.
                    "begin": (
                        "generation/utils.py:GenerationMixin.prepare_inputs_for_generation",
                        "generation/utils.py:GenerationMixin._update_model_kwargs_for_generation",
                    ),
                    "complete": ("generation/stopping_criteria.py:StoppingCriteriaList.__call__",),
                },
                trains=False,
            ),
        ),
    ),
    Framework(
        "Accelerate",
        ("accelerate",),
        {
            "data": ("data_loader.py:DataLoader*.__iter__",),
            "backward": ("accelerator.py:Accelerator.backward",),
            "optimizer": ("optimizer.py:AcceleratedOptimizer.step", "accelerator.py:Accelerator.clip_grad_*"),
            "checkpoint": ("accelerator.py:Accelerator.save_state", "accelerator.py:Accelerator.save_model"),
        },
    ),
    Framework(
        "Lightning",
        ("lightning/pytorch", "pytorch_lightning"),
        {
            "data": (
                "loops/fetchers.py:*Fetcher.__next__",
                "loops/fetchers.py:*Fetcher.__iter__",
                "strategies/strategy.py:Strategy.batch_to_device",
            ),
            "forward": ("loops/optimization/automatic.py:_AutomaticOptimization._training_step",),
            "backward": ("strategies/strategy.py:Strategy.backward",),
            "optimizer": (
                "loops/optimization/automatic.py:_AutomaticOptimization._optimizer_*",
                "loops/training_epoch_loop.py:_TrainingEpochLoop.update_lr_schedulers",
            ),
            "evaluation": ("loops/evaluation_loop.py:_EvaluationLoop.run",),
            "checkpoint": (
                "trainer/trainer.py:Trainer.save_checkpoint",
                "callbacks/model_checkpoint.py:ModelCheckpoint._remove_checkpoint",
            ),
            "progress bar": ("callbacks/progress/*:*",),
        },
        (
            StepLoop(
                "Trainer.fit()",
                {
                    "run": ("trainer/trainer.py:Trainer.fit",),
                    "epoch": ("loops/fit_loop.py:_FitLoop.advance",),
                    "fetch": ("loops/training_epoch_loop.py:_TrainingEpochLoop.advance",),
                    "begin": (
                        "loops/optimization/automatic.py:_AutomaticOptimization.run",
                        "loops/optimization/manual.py:_ManualOptimization.run",
                    ),
                    "complete": (
                        "loops/optimization/automatic.py:_AutomaticOptimization._optimizer_step",
                        "loops/optimization/manual.py:_ManualOptimization.run",
                    ),
                    "aside": ("loops/evaluation_loop.py:_EvaluationLoop.run",),
                    "end": ("loops/fit_loop.py:_FitLoop.on_run_end",),
                },
                was_stopped=lambda trainer: trainer.should_stop or trainer.interrupted,
            ),
        ),
    ),
    Framework(
        "Keras",
        ("keras",),
        {
            "data": ("*:*EpochIterator.__next__", "*:*EpochIterator.reset", "src/trainers/data_adapters/*:*"),
            "forward": ("src/layers/layer.py:Layer.__call__", "src/trainers/trainer.py:*Trainer._compute_loss"),
            "optimizer": ("src/optimizers/base_optimizer.py:BaseOptimizer.apply*",),
            "evaluation": ("src/backend/*/trainer.py:*Trainer.evaluate",),
            "checkpoint": (
                "src/callbacks/model_checkpoint.py:ModelCheckpoint._save_model",
                "src/saving/saving_api.py:save_*",
            ),
            "progress bar": ("src/callbacks/progbar_logger.py:ProgbarLogger.*", "src/utils/progbar.py:Progbar.*"),
            "device wait": ("src/utils/python_utils.py:pythonify_logs",),
        },
        (
            StepLoop(
                "Model.fit()",
                {
                    "run": _keras_trainers("*Trainer.fit"),
                    "epoch": ("src/callbacks/callback_list.py:CallbackList.on_epoch_begin",),
                    "fetch": (
                        "src/trainers/epoch_iterator.py:EpochIterator.__next__",
                        *_keras_trainers("*EpochIterator.__next__"),
                    ),
                    "begin": ("src/callbacks/callback_list.py:CallbackList.on_train_batch_begin",),
                    "complete": ("src/callbacks/callback_list.py:CallbackList.on_train_batch_end",),
                    "aside": _keras_trainers("*Trainer.evaluate"),
                    "end": ("src/callbacks/callback_list.py:CallbackList.on_train_end",),
                },
                was_stopped=lambda model: model.stop_training,
            ),
        ),
    ),
    Framework(
        "PyTorch",
        ("torch",),
        {
            "data": ("utils/data/dataloader.py:*DataLoaderIter.*", "utils/data/dataloader.py:DataLoader.__iter__"),
            "forward": ("nn/modules/module.py:Module._wrapped_call_impl", "nn/modules/module.py:Module._call_impl"),
            "backward": ("_tensor.py:Tensor.backward", "autograd/__init__.py:backward", "autograd/__init__.py:grad"),
            "optimizer": (
                "optim/*:*.step",
                "optim/optimizer.py:Optimizer.profile_hook_step.*",
                "*:*.zero_grad",
                "nn/utils/clip_grad.py:clip_grad_*",
                "amp/grad_scaler.py:GradScaler.step",
            ),
            "checkpoint": ("serialization.py:save", "distributed/checkpoint/state_dict_saver.py:save"),
            "device wait": (
                "cuda/*:*synchronize",
                "_tensor.py:Tensor.__repr__",
                "_tensor.py:Tensor.__format__",
                "_tensor.py:Tensor.__array__",
            ),
        },
    ),
    Framework(
        "torch.compile",
        ("torch",),
        {
            "compilation": (
                "_dynamo/convert_frame.py:*.__call__",
                "_dynamo/backends/common.py:*._wrapped_bw_compiler",
                "_inductor/compile_fx.py:compile_fx*",
            )
        },
    ),
    Framework(
        "JAX",
        ("jax",),
        {
            "compilation": (
                "_src/pjit.py:_trace_for_jit",
                "_src/pjit.py:_resolve_and_lower",
                "_src/interpreters/partial_eval.py:trace_to_jaxpr_dynamic",
                "_src/interpreters/partial_eval.py:trace_to_jaxpr",
                "_src/interpreters/pxla.py:lower_sharding_computation",
                "_src/interpreters/pxla.py:MeshComputation.compile",
                "_src/compiler.py:compile_or_get_cached",
            ),
            "device wait": (
                "_src/array.py:ArrayImpl._value",
                "_src/api.py:block_until_ready",
                "_src/api.py:device_get",
            ),
        },
    ),
    Framework(
        "Numba",
        ("numba",),
        {"compilation": ("*:*._compile_for_args", "core/dispatcher.py:*.compile", "core/compiler.py:compile_extra")},
    ),
    # Not `__iter__` or `track`, beneath which the bar's own iterable does its work.
    Framework(
        "tqdm",
        ("tqdm",),
        {
            "progress bar": (
                "*:tqdm*.__init__",
                "*:tqdm*.update",
                "*:tqdm*.refresh",
                "*:tqdm*.set_*",
                "*:tqdm*.close",
            ),
            "printing": ("std.py:tqdm.write",),
        },
    ),
    Framework(
        "Rich",
        ("rich",),
        {
            "progress bar": ("live.py:Live.*", "progress.py:Progress.update", "progress.py:Progress.advance"),
            "printing": ("console.py:Console.print", "console.py:Console.log"),
        },
    ),
    Framework(
        "ipykernel", ("ipykernel",), {"printing": ("iostream.py:OutStream.write", "iostream.py:OutStream.flush")}
    ),
    Framework("IPython", ("IPython",), {"printing": ("core/display_functions.py:*", "core/displayhook.py:*")}),
    Framework("logging", ("logging",), {"printing": ("__init__.py:Logger._log",)}),
    Framework(
        "importlib",
        ("importlib",),
        {"import": ("_bootstrap.py:_find_and_load*", "_bootstrap.py:_load*", "_bootstrap.py:_exec")},
    ),
)

DATA_CALLBACKS = ("__getitem__", "__getitems__", "__iter__", "__next__", "*collat*")
"""The functions of the user's that a framework calls in order to fetch data."""

_INSTALLED = re.compile(r".*/(?:(?:site|dist)-packages|lib(?:64)?/python[\d.]+t?|Lib)/")
_FROZEN = re.compile(r"<frozen ([\w.]+)>")


def installed_path(file: str) -> str:
    """The path from the folder that it is imported from, as in `torch/_tensor.py`. Empty if that is not plain."""
    if frozen := _FROZEN.fullmatch(file):
        return frozen[1].replace(".", "/") + ".py"
    file = file.replace("\\", "/")
    folder = _INSTALLED.match(file)
    return file[folder.end() :] if folder else ""


def path_in(framework: Framework, file: str) -> str:
    """The file relative to the framework's package, or empty. A checkout is known by its folder's name alone."""
    installed, anywhere = installed_path(file), "/" + file.replace("\\", "/")
    for package in framework.packages:
        if installed.startswith(f"{package}/"):
            return installed[len(package) + 1 :]
        if not installed and f"/{package}/" in anywhere:
            return anywhere.rpartition(f"/{package}/")[2]
    return ""


@lru_cache(maxsize=4096)
def _known_in(file: str) -> list[tuple[str, Activity, str]]:
    return [
        (name, activity, framework.name)
        for framework in FRAMEWORKS
        if (path := path_in(framework, file))
        for activity, functions in framework.activities.items()
        for files, _, name in (function.partition(":") for function in functions)
        if fnmatchcase(path, files)
    ]


def activity_of(file: str, qualified_name: str) -> tuple[Activity, str] | None:
    """What a library function does, and its framework's name."""
    known = _known_in(file)
    return next(((activity, owner) for name, activity, owner in known if fnmatchcase(qualified_name, name)), None)
