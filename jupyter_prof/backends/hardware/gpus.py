"""NVIDIA GPUs, through NVML. It does not start CUDA, so a process can still fork and use CUDA in the child."""

import os
from collections.abc import Callable
from typing import Any

import pynvml

from jupyter_prof.backends.hardware.probe import Probe

UNSURE_ORDER = (
    "The GPUs are of several models, which CUDA may number in another order than NVML. "
    "Set `CUDA_DEVICE_ORDER=PCI_BUS_ID`, or name them by UUID, to be sure that the counters are those of your GPU."
)


def gpu_probes(note: Callable[[str], None]) -> list[Probe]:
    """NVML stays initialised, since that can take a second and the user's code may share it."""
    pynvml.nvmlInit()
    present = [pynvml.nvmlDeviceGetHandleByIndex(index) for index in range(pynvml.nvmlDeviceGetCount())]
    wanted = os.environ.get("CUDA_VISIBLE_DEVICES")
    handles = present if wanted is None else _visible(wanted, present)
    if not handles:
        raise LookupError("CUDA_VISIBLE_DEVICES hides them all" if present else "there are none")
    is_by_number = "-" not in (wanted or "") and os.environ.get("CUDA_DEVICE_ORDER") != "PCI_BUS_ID"
    if is_by_number and len({pynvml.nvmlDeviceGetName(handle) for handle in present}) > 1:
        note(UNSURE_ORDER)
    return [probe for number, handle in enumerate(handles) for probe in _probes(number, handle)]


def _visible(wanted: str, present: list[Any]) -> list[Any]:
    """As in CUDA, the list ends at the first entry that names no device, and a UUID may be cut short."""
    handles = []
    for entry in dict.fromkeys(each.strip() for each in wanted.split(",")):
        if entry.isdecimal():
            matches = present[int(entry) :][:1]
        elif entry.startswith("MIG-") and not entry.startswith("MIG-GPU-"):
            matches = [pynvml.nvmlDeviceGetDeviceHandleFromMigDeviceHandle(pynvml.nvmlDeviceGetHandleByUUID(entry))]
        else:
            start = entry.removeprefix("MIG-").partition("/")[0]
            matches = [each for each in present if start and pynvml.nvmlDeviceGetUUID(each).startswith(start)]
        if len(matches) != 1:
            break
        handles += matches
    return handles


def _probes(number: int, gpu: Any) -> list[Probe]:
    def probe(name: str, unit: str, read: Callable[[], float], **traits: Any) -> Probe:
        return Probe((f"GPU {number} {name}",), unit, lambda: [read()], device=f"gpu{number}", **traits)

    def traffic(direction: int) -> Callable[[], float]:
        return lambda: 1024 * pynvml.nvmlDeviceGetPcieThroughput(gpu, direction)

    return [
        probe("utilisation", "%", lambda: pynvml.nvmlDeviceGetUtilizationRates(gpu).gpu),
        probe("memory", "B", lambda: pynvml.nvmlDeviceGetMemoryInfo(gpu).used),
        probe("power", "W", lambda: pynvml.nvmlDeviceGetPowerUsage(gpu) / 1000),
        probe("energy", "J", lambda: pynvml.nvmlDeviceGetTotalEnergyConsumption(gpu) / 1000, kind="total"),
        probe("clock", "MHz", lambda: pynvml.nvmlDeviceGetClockInfo(gpu, pynvml.NVML_CLOCK_SM)),
        probe("memory clock", "MHz", lambda: pynvml.nvmlDeviceGetClockInfo(gpu, pynvml.NVML_CLOCK_MEM)),
        probe("temperature", "°C", lambda: pynvml.nvmlDeviceGetTemperature(gpu, pynvml.NVML_TEMPERATURE_GPU)),
        probe("PCIe received", "B/s", traffic(pynvml.NVML_PCIE_UTIL_RX_BYTES), blocks=True),
        probe("PCIe sent", "B/s", traffic(pynvml.NVML_PCIE_UTIL_TX_BYTES), blocks=True),
    ]
