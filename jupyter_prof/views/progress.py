"""The line that a long cell shows while it runs. It imports nothing heavy, since the cell is being timed."""

from html import escape

from jupyter_prof.analysis.units import format_seconds, format_share
from jupyter_prof.analysis.wording import shorten
from jupyter_prof.views.labels import BARS, printable

MOST_BARS, LONGEST_SOURCE = 24, 60


def progress_bundle(
    elapsed_s: float, steps: int, recent_s: list[float], costliest: tuple[str, float] | None
) -> dict[str, str]:
    """`costliest` is a line's text with its share of the time."""
    parts = [f"Profiling · {format_seconds(elapsed_s)}"]
    if steps:
        parts.append(f"step {steps - 1:,}")
    if recent_s:
        shown_s = recent_s[-MOST_BARS:]
        bars = "".join(BARS[round(each / (max(shown_s) or 1) * (len(BARS) - 1))] for each in shown_s)
        parts.append(f"{bars} typical {format_seconds(sorted(recent_s)[len(recent_s) // 2])}")
    text = " · ".join(parts)
    markup = escape(text)
    if costliest:
        source, share = costliest
        source = printable(shorten(source, LONGEST_SOURCE))
        text += f" · costliest so far: {source} ({format_share(share)})"
        markup += f" · costliest so far: <code>{escape(source)}</code> ({escape(format_share(share))})"
    style = "font: 12px/1.6 system-ui, sans-serif; opacity: 0.75"
    return {
        "text/plain": text,
        "text/html": f'<div class="jupyter-prof-progress tex2jax_ignore" style="{style}">{markup}</div>',
    }
