"""Picks the loop whose passes a person would call the steps."""

import re
from dataclasses import dataclass

SHORTEST_INNER_STEP_S = 1e-3
NOISE_S = 0.01
"""Showing a cell's result, or losing the processor once, can take this long. It must not decide a short run's steps."""

BATCH_WORDS = {"batch", "batches", "minibatch", "minibatches", "loader", "dataloader", "trainloader", "dl"}
STEP_WORDS = {"step", "steps", "it", "iter", "iters", "iteration", "iterations", "tick", "ticks", "timestep", "update"}
OUTER_WORDS = {"epoch", "epochs", "fold", "trial"}
PART_WORDS = {"layer", "layers", "block", "blocks", "module", "modules", "param", "params", "parameters", "micro"}
PART_WORDS |= {"microbatch", "microbatches", "substep", "substeps", "accum", "accumulation"}
MODEL_METHODS = {"forward", "backward", "__call__", "call"}


@dataclass(frozen=True)
class Candidate:
    key: int
    passes: int
    busy_s: float
    """The time between its entries and its exits."""
    first_s: float
    target: str = ""
    iterable: str = ""
    function: str = ""
    in_cell_thread: bool = True
    is_partly_marked: bool = False
    """Its passes were too short to mark each."""
    is_auxiliary: bool = False
    """A comprehension, or a loop that feeds another from a generator."""
    calls_its_item: bool = False
    is_framework: bool = False
    is_training: bool = False

    @property
    def is_layer_like(self) -> bool:
        in_model = self.function.rpartition(".")[2] in MODEL_METHODS
        return in_model or self.calls_its_item or bool(_words(self.target) & PART_WORDS or self._loops_over_parts)

    @property
    def _loops_over_parts(self) -> bool:
        return self.rank <= 0 and bool(_words(self.iterable) & PART_WORDS)

    @property
    def rank(self) -> int:
        """How strongly its names say that a pass is a step."""
        if self.is_training:
            return 3
        target, iterable = _words(self.target), _words(re.sub(r"\biter\(|\.iter\w*|batch_size", " ", self.iterable))
        if target & OUTER_WORDS and not target & (BATCH_WORDS | STEP_WORDS):
            return -1
        if (target | iterable) & BATCH_WORDS:
            return 2
        return 1 if (target | iterable) & STEP_WORDS else 0


def _words(text: str) -> set[str]:
    return {word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", text)}


def without_set_up_s(longest_s: float, run_s: float) -> float:
    """A program also loads and builds, which a cell leaves to earlier ones. So there a tenth of the run is enough."""
    return 1.8 * longest_s if run_s / 10 <= longest_s < run_s / 2 else run_s


def least_busy_s(longest_s: float, run_s: float) -> float:
    """How long a loop has to run in order to be considered, given the longest."""
    return min(run_s / 2, 0.9 * longest_s) if run_s - longest_s < NOISE_S else run_s / 2


def choose_loop(candidates: list[Candidate], run_s: float) -> tuple[Candidate | None, list[Candidate]]:
    """The loop to take, and the others that could have been."""
    least_s = least_busy_s(max((each.busy_s for each in candidates), default=0), run_s)
    covering = [each for each in candidates if each.passes and each.busy_s >= least_s]
    if any(each.is_training for each in covering):
        # A generator that feeds the trainer can have been started first.
        covering = [each for each in covering if not each.is_auxiliary]
    # Loops of one thread that each cover half the run lie inside each other, and the outer began first.
    nest = sorted([each for each in covering if each.in_cell_thread] or covering, key=lambda each: each.first_s)
    if not nest:
        # Imports and set-up can outweigh a short training run, and its steps are still the ones that are meant.
        longest = max((each for each in candidates if each.passes), key=lambda each: each.busy_s, default=None)
        return longest if longest and longest.is_framework else None, []
    chosen = nest[0]
    for inner in nest[1:]:
        if _is_better(inner, chosen):
            chosen = inner
    return chosen, [each for each in covering if each is not chosen]


def _is_better(inner: Candidate, outer: Candidate) -> bool:
    if inner.passes <= outer.passes:
        return False
    if outer.passes == 1:
        return not inner.is_layer_like
    if inner.is_partly_marked or inner.is_layer_like or inner.rank < max(outer.rank, 0):
        return False
    is_named_as_step = inner.rank > max(outer.rank, 0)
    if inner.is_auxiliary:
        return is_named_as_step
    return is_named_as_step or inner.busy_s / inner.passes >= SHORTEST_INNER_STEP_S
