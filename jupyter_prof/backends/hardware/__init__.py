"""`--hardware`: counters of the machine and its GPUs, read on threads of their own."""

import math
import os
from collections import defaultdict
from dataclasses import replace

from jupyter_prof.backends.hardware.probe import Probe
from jupyter_prof.backends.hardware.sampler import Sampler
from jupyter_prof.contract.backend import Backend
from jupyter_prof.contract.context import Context

QUICK_SHARE, SLOW_SHARE, GPU_SHARE = 0.003, 0.0015, 0.0025
NVML_CALL_S = 1e-4
"""A bound on how long a call holds the GIL. The rest of its processor time is in the driver."""


class HardwareBackend(Backend):
    name = "hardware"
    follows_schedule = False

    def prepare(self, context: Context) -> None:
        super().prepare(context)
        self._process = os.getpid()
        self._samplers: list[Sampler] = []
        self._missing: dict[str, list[str]] = defaultdict(list)
        self._host: list[Probe] = []
        self._gpus: list[Probe] = []
        try:
            from jupyter_prof.backends.hardware.host import host_probes

            self._host = host_probes()
        except Exception as error:
            self._missing[str(error)].append("the processor, memory, disks and network")
        try:
            from jupyter_prof.backends.hardware.gpus import gpu_probes

            self._gpus = gpu_probes(context.note)
        except Exception as error:
            self._missing[str(error)].append("NVIDIA GPUs")

    def start(self) -> None:
        self._sample_here()
        # Each group has its own thread, so that a slow driver does not hold up the rest.
        for probes, share, call_s in (
            ([each for each in self._host if each.is_quick], QUICK_SHARE, math.inf),
            ([each for each in self._host if not each.is_quick], SLOW_SHARE, math.inf),
            (self._gpus, GPU_SHARE, NVML_CALL_S),
        ):
            if working := [probe for probe in probes if not probe.failure]:
                self._samplers.append(Sampler(self.context, working, share, call_s * len(working)))

    def stop(self) -> None:
        if not self._samplers or os.getpid() != self._process:
            return
        have_ended = [sampler.thread.stop() for sampler in self._samplers]
        if all(have_ended):
            self._sample_here(is_last=True)
        else:
            self.context.note("A hardware counter did not answer, so the readings end early.")

    def collect(self) -> None:
        self._leave_out_own_threads()
        for probe in (*self._host, *self._gpus):
            if probe.failure:
                reason = f"after it had worked: {probe.failure}" if probe.has_worked else probe.failure
                self._missing[reason] += probe.names
            elif not probe.has_worked:
                self._missing["the run was too short"] += probe.names
        if self._missing:
            parts = [f"{', '.join(names)} ({reason})" for reason, names in self._missing.items()]
            self.context.note(f"`--hardware` could not read {'; '.join(parts)}.")

    def _leave_out_own_threads(self) -> None:
        """Where libraries are measured, the engine's samples find psutil's lines on them."""
        if (recording := self.context.recording) is None:
            return
        names = {f"Thread {sampler.thread.native_id}" for sampler in self._samplers}
        for index, lane in enumerate(recording.lanes):
            if lane.name in names:
                costs, samples = recording.costs, recording.samples
                recording = replace(
                    recording, costs=costs.take(costs.lane != index), samples=samples.take(samples.lane != index)
                )
        self.context.recording = recording

    def _sample_here(self, is_last: bool = False) -> None:
        """The engine starts after this backend and stops before it, so these readings are off the clock."""
        # The process's own use of the processor is read nearest to the user's code, to leave out the other probes'.
        probes = [*self._host, *self._gpus]
        for probe in probes if is_last else reversed(probes):
            if not probe.blocks and (probe.has_worked or not is_last):
                probe.sample(self.context, is_last)
