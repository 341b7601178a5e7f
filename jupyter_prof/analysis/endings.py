"""Words for a run whose code did not come to its end."""

from jupyter_prof.analysis.wording import code
from jupyter_prof.model.recording import KILLED, Recording


def how_it_ended(ending: str) -> str:
    """What follows "the run"."""
    if ending == KILLED:
        return "was killed or is still going"
    if ending == "KeyboardInterrupt":
        return "was interrupted"
    return f"ended with exit status {ending}" if ending.lstrip("-").isdecimal() else f"was cut short by {code(ending)}"


def unfinished(before: Recording, after: Recording) -> str:
    """Such as `the second run was interrupted`, or nothing."""
    runs = ("first", before), ("second", after)
    return ", and ".join(f"the {name} run {how_it_ended(run.ending)}" for name, run in runs if run.ending)
