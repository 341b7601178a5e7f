"""What the analysis concludes from a recording."""

from dataclasses import dataclass, field
from typing import Literal

FindingKind = Literal[
    "warmup",
    "periodic",
    "spike",
    "growth",
    "hotspot",
    "memory",
    "gpu_idle",
    "gpu_wait",
    "straggler",
    "idle_pool",
    "data_wait",
]
GPU_KINDS: tuple[FindingKind, ...] = ("gpu_idle", "gpu_wait")
PROCESS_KINDS: tuple[FindingKind, ...] = ("straggler", "idle_pool", "data_wait")
STEADY_KINDS: tuple[FindingKind, ...] = ("hotspot", *GPU_KINDS, "idle_pool", "data_wait")
"""They do not set steps apart."""


@dataclass(frozen=True)
class Finding:
    kind: FindingKind
    steps: list[int] = field(hash=False)
    """In a folded run, of more than 100,000 it has one of each bucket or single step, and the first and last few."""
    source: str
    """The text of the deepest user line that explains the time. Empty where no line does."""
    file: str
    line: int
    cost_s: float
    """The time at stake."""
    message: str
    """One plain sentence. Code in it stands between backticks."""
