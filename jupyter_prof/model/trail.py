"""When each line ran. It is not stored: it serves to join other tools' spans to their lines."""

import math
from dataclasses import dataclass, field

from jupyter_prof.model.columns import Floats, Ints, Table


@dataclass(frozen=True, eq=False)
class Stretches(Table):
    """What the tracer saw. Those of one lane are in order, and do not overlap."""

    lane: Ints
    start_s: Floats
    end_s: Floats
    node: Ints


@dataclass(frozen=True, eq=False)
class Glimpses(Table):
    """Samples of the nodes beneath which the tracer did not see everything."""

    lane: Ints
    time_s: Floats
    traced: Ints
    """The tracer's node, or -1 where it had none."""
    node: Ints


@dataclass(frozen=True, eq=False)
class Trail:
    threads: dict[int, int]
    """The lane of each native thread id."""
    stretches: Stretches = field(default_factory=Stretches.from_rows)
    glimpses: Glimpses = field(default_factory=Glimpses.from_rows)
    end_s: float = math.inf
    """When there was no room for more stretches."""
