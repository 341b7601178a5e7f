"""The line that a long cell shows while it runs. It imports nothing heavy, since the cell is being timed."""

from html import escape

from jupyter_prof.analysis.units import format_seconds, format_share

BARS = "▁▂▃▄▅▆▇█"
LONGEST_SOURCE = 60


def progress_bundle(
    elapsed_s: float, steps: int, recent_s: list[float], costliest: tuple[str, float] | None
) -> dict[str, str]:
    """`costliest` is a line's text with its share of the time."""
    parts = [f"Profiling · {format_seconds(elapsed_s)}"]
    if steps:
        parts.append(f"step {steps - 1:,}")
    if recent_s:
        bars = "".join(BARS[round(each / max(recent_s) * (len(BARS) - 1))] for each in recent_s[-24:])
        parts.append(f"{bars} typical {format_seconds(sorted(recent_s)[len(recent_s) // 2])}")
    text = " · ".join(parts)
    markup = escape(text)
    if costliest:
        source, share = costliest
        source = source if len(source) <= LONGEST_SOURCE else source[: LONGEST_SOURCE - 1] + "…"
        text += f" · costliest so far: {source} ({format_share(share)})"
        markup += f" · costliest so far: <code>{escape(source)}</code> ({escape(format_share(share))})"
    style = "font: 12px/1.6 system-ui, sans-serif; opacity: 0.75"
    return {
        "text/plain": text,
        "text/html": f'<div class="jupyter-prof-progress tex2jax_ignore" style="{style}">{markup}</div>',
    }
