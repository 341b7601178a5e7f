"""Adds to a finished recording what the state of the loaded libraries says about it."""

from collections.abc import Iterator
from dataclasses import replace

from jupyter_prof.backends.shared.devices import DEVICES, package_if_started
from jupyter_prof.contract.context import Context
from jupyter_prof.model.recording import Recording
from jupyter_prof.profiler.finishing.compiled import with_compiled_functions
from jupyter_prof.profiler.finishing.reloaded import reload_notes
from jupyter_prof.profiler.finishing.thread_pools import pool_notes
from jupyter_prof.profiler.lookup.objects import name_of
from jupyter_prof.profiler.provenance import packages_used


def with_libraries_state(recording: Recording, context: Context) -> Recording:
    recording = with_compiled_functions(recording, context)
    return replace(
        recording,
        unsynced_devices=_unsynced_devices(recording, context),
        notes=(
            *recording.notes,
            *pool_notes(recording),
            *_compiled_step_notes(recording, context),
            *reload_notes(recording),
        ),
    )


def _compiled_step_notes(recording: Recording, context: Context) -> Iterator[str]:
    step = context.options.step
    name = (step if isinstance(step, str) else name_of(step)).rpartition(".")[2]
    for each in recording.functions:
        if each.compiled_by and step is not None and each.name.rpartition(".")[2] == name:
            yield (
                f"`{each.name}` is compiled by {each.compiled_by}, so --step cannot see its calls. "
                "Give the line of its loop, or a function that calls it."
            )


def _unsynced_devices(recording: Recording, context: Context) -> tuple[str, ...]:
    started = [each for each in DEVICES if package_if_started(each)]
    if any(each.kind == "kernel" for each in recording.labels):
        # The GPU's work was recorded, and is on the lines that launched it.
        started = [each for each in started if each.name == "JAX"]
    if not started or (context.options.sync and recording.engine == "native"):
        return ()
    # An earlier cell may have started a device that this one leaves alone.
    used = packages_used(context, (each.file for each in recording.sources))
    return tuple(each.name for each in started if used.intersection(each.packages))
