"""Adds to a finished recording what the state of the loaded libraries says about it."""

from dataclasses import replace

from jupyter_prof.backends.devices import DEVICES, package_if_started
from jupyter_prof.contract.context import Context
from jupyter_prof.model.recording import Recording
from jupyter_prof.profiler.compiled import with_compiled_functions
from jupyter_prof.profiler.provenance import packages_used
from jupyter_prof.profiler.thread_pools import pool_notes


def with_libraries_state(recording: Recording, context: Context) -> Recording:
    return replace(
        with_compiled_functions(recording, context),
        unsynced_devices=_unsynced_devices(recording, context),
        notes=(*recording.notes, *pool_notes(recording)),
    )


def _unsynced_devices(recording: Recording, context: Context) -> tuple[str, ...]:
    started = [each for each in DEVICES if package_if_started(each)]
    if not started or (context.options.sync and recording.engine == "native"):
        return ()
    # An earlier cell may have started a device that this one leaves alone.
    used = packages_used(context, (each.file for each in recording.sources))
    return tuple(each.name for each in started if used.intersection(each.packages))
