"""The sentences of a verdict that are about no one line."""

from jupyter_prof.analysis.findings.places import Places
from jupyter_prof.analysis.step_hint import hint_for
from jupyter_prof.model.finding import Finding


def remarks(places: Places, shown: list[Finding], is_part: bool) -> list[str]:
    """`shown` are the findings that come before them."""
    hint = "" if is_part else hint_for(places)
    # Not through `code`, which would shorten a name that is there to be copied.
    return [f"To see this call step by step, add `--step {hint}`: samples show it entered repeatedly."] * bool(hint)
