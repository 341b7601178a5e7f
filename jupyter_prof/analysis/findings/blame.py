"""A finding across processes, with what it explains, so that no other finding says it again."""

from dataclasses import dataclass

import numpy as np

from jupyter_prof.analysis.findings.places import NOWHERE, Places
from jupyter_prof.model.columns import Floats, Ints
from jupyter_prof.model.finding import Finding, FindingKind

CHANCE = 1e-3
"""How often one of several equal processes may pass for slow."""


@dataclass(frozen=True, eq=False)
class Blame:
    finding: Finding
    place: int
    explained_s: dict[int, float]
    """What comes off the steady cost of these places."""
    usual_s: float = 0.0
    """A pattern at those places in its steps is part of it, unless it adds more than twice this to a step."""


def finding_at(kind: FindingKind, steps: list[int], places: Places, place: int, cost_s: float, text: str) -> Finding:
    if place == NOWHERE:
        return Finding(kind, steps, "", "", 0, cost_s, text)
    return Finding(kind, steps, places.text(place), places.file(place), int(places.line[place]), cost_s, text)


def chance_of(hits: Floats | Ints, tries: Floats | Ints, rate: Floats | float) -> Floats:
    """Chernoff's bound on the chance of so many hits."""
    share = np.clip(hits / np.maximum(tries, 1), 1e-9, 1 - 1e-9)
    surprise = share * np.log(share / rate) + (1 - share) * np.log((1 - share) / (1 - rate))
    return np.where(share > rate, np.exp(-tries * surprise), 1.0)
