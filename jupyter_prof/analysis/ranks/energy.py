"""Ranks that run at once on a host can read the same meters, and a step's energy is the sum over all meters."""

from dataclasses import replace

import numpy as np

from jupyter_prof.analysis.counters import ENERGY_UNIT
from jupyter_prof.model.recording import Readings, Recording

TOLERANCE = 0.005
"""Two GPUs seldom draw so nearly the same."""


def with_energy_once(ranks: list[Recording]) -> list[Recording]:
    """They are on one clock. The longest run keeps the readings of a meter that several have."""
    meters: dict[tuple[str, str], list[tuple[Recording, Readings]]] = {}
    kept = list(ranks)
    for index in sorted(range(len(ranks)), key=lambda index: -ranks[index].wall_s):
        rank, repeats = ranks[index], []
        own = {at: each for at, each in enumerate(rank.counters) if each.is_total and each.unit == ENERGY_UNIT}
        gpus = [at for at, each in own.items() if not each.device.endswith("cpu")]
        for at, counter in own.items():
            readings = rank.readings.take(rank.readings.counter == at)
            if not (rank.provenance.host and len(readings)):
                continue
            known = meters.setdefault((rank.provenance.host, counter.name.rpartition(": ")[2]), [])
            # A launcher may show each rank one GPU, which all of them then call number 0.
            is_sure = gpus != [at]
            if any(_overlap(rank, other) and (is_sure or _agree(readings, its)) for other, its in known):
                repeats.append(at)
            else:
                known.append((rank, readings))
        if repeats:
            kept[index] = replace(rank, readings=rank.readings.take(~np.isin(rank.readings.counter, repeats)))
    return kept


def _overlap(one: Recording, other: Recording) -> bool:
    """By the host's own clock, since runs that were made one after the other have been moved."""
    return -one.wall_s < one.provenance.started_at - other.provenance.started_at < other.wall_s


def _agree(one: Readings, other: Readings) -> bool:
    ends_s = [max(one.time_s[0], other.time_s[0]), min(one.time_s[-1], other.time_s[-1])]
    first, second = (float(np.ptp(np.interp(ends_s, each.time_s, each.value))) for each in (one, other))
    return abs(first - second) <= TOLERANCE * max(first, second)
