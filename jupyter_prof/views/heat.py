"""The words of the heat map, which all of its views share."""

from jupyter_prof.analysis.processes.heat import Heat, HeatRow
from jupyter_prof.analysis.units import format_seconds, format_share
from jupyter_prof.model.recording import Recording

OVER_PROCESSES = "Times add up over processes and threads, so shares can exceed 100%."


def scales(heat: Heat, rows: list[HeatRow]) -> list[str]:
    """What a full cell means, for each kind of row."""
    measures = {row.measure for row in rows}
    excess = format_share(heat.full_excess)
    meanings = {
        "own": f"a rank's own time, from the middle rank's to {excess} more",
        "tasks": "time in tasks, from idle to busy",
        "measured": "measured time, from none to all",
    }
    return [meaning for measure, meaning in meanings.items() if measure in measures]


def groupings(heat: Heat, rows: list[HeatRow], recording: Recording) -> list[str]:
    """Sentences on what shares a row or a column."""
    sentences = []
    if len(rows) < len(heat):
        sentences.append(f"{len(heat):,} processes are in {len(rows)} rows, with those that differ most on their own.")
    if any(row.measure == "own" and len(row.members) > 1 for row in rows):
        sentences.append("A row of several ranks shows the slowest in each step.")
    if heat.by_step and len(heat.starts) < len(recording.steps):
        steps, columns = recording.steps.total, len(heat.starts)
        sentences.append(f"{steps:,} steps are in {columns:,} columns, with the slowest on their own.")
    return sentences


def caption(heat: Heat, rows: list[HeatRow], recording: Recording, steps_a_column: int) -> str:
    across = "by step" if heat.by_step else f"in slices of {format_seconds(heat.slice_s)}"
    across += f" (a column is the slowest of {steps_a_column:,})" if heat.by_step and steps_a_column > 1 else ""
    has_gaps = any(not row.room_s.all() for row in rows if not row.loss)
    meanings = "; ".join([*scales(heat, rows), *["blank where it was not there"] * has_gaps])
    return " ".join([f"Processes {across}{meanings and ': '}{meanings}.", *groupings(heat, rows, recording)])


def loss_text(row: HeatRow) -> str:
    return f"{'each' if len(row.members) > 1 else 'it'} {row.loss}"


def overall(row: HeatRow) -> str:
    """A rank's own time in a step, or another's busy share."""
    if row.measure == "own":
        return format_seconds(row.busy_s.sum() / row.count.sum()) if row.count.any() else ""
    return format_share(row.busy_s.sum() / row.room_s.sum()) if row.room_s.any() else ""
