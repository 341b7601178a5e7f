"""The colours of the still report, the comparison and the figures. The viewer has its own, in `viewer/theme.js`."""

import re

from jupyter_prof.analysis.report.layers import Layers

PALETTE = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#8c6bb1", "#d9c521")
"""After Okabe and Ito's, which colour-blind readers can tell apart."""
GREY, NOT_RECORDED = "#999999", "rgba(153,153,153,0.3)"
FAINT = "#808080"
"""Readable on light and dark themes alike."""
PART_COLOURS = ("#8c6bb1", "#56b4e9", "#d9c521", "#c3c8ce")
"""Of the GPU's time. As in the viewer, where the first and the third are those of kernels and copies."""
BUSY_COLOUR, SLOW_COLOUR = "#0072b2", "#d55e00"
PALEST = 0.09
"""The opacity of an idle cell, which sets it apart from a blank one."""


def layer_colours(layers: Layers) -> list[str]:
    chosen = [""] * len(layers.rows) + [checked_colour(part.colour) for part in layers.parts]
    return [own or colour for own, colour in zip(chosen, PALETTE, strict=False)]


def checked_colour(colour: str) -> str:
    """A loaded file could hold anything here."""
    return colour if re.fullmatch("#[0-9a-fA-F]{6}", colour) else ""
