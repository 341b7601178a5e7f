"""Finds what sets steps apart, and what costs most."""

import numpy as np

from jupyter_prof.analysis.totals import Totals
from jupyter_prof.analysis.units import format_share
from jupyter_prof.analysis.wording import code
from jupyter_prof.model.finding import Finding


def find(totals: Totals) -> list[Finding]:
    """In order of the time at stake."""
    recording, lines, findings = totals.recording, totals.lines, []
    for row in np.argsort(-lines.self_s)[:3]:
        source, line, cost_s = recording.sources[lines.source[row]], int(lines.line[row]), float(lines.self_s[row])
        if cost_s > 0.1 * recording.wall_s > 0:
            text = source.line(line).strip()
            message = f"Hotspot: {code(text)}, {format_share(cost_s / recording.wall_s)}."
            findings.append(
                Finding("hotspot", recording.steps.number.tolist(), text, source.file, line, cost_s, message)
            )
    return findings
