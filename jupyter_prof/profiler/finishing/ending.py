"""What is said and written when a run is over."""

import json
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from jupyter_prof.analysis.endings import how_it_ended
from jupyter_prof.analysis.steps.pauses import recorded_counts
from jupyter_prof.analysis.units import format_count, format_seconds
from jupyter_prof.contract.context import Context
from jupyter_prof.contract.errors import fault
from jupyter_prof.contract.schedule import ProfilerAction
from jupyter_prof.model.recording import Recording
from jupyter_prof.profile import Profile
from jupyter_prof.profiler import provenance
from jupyter_prof.profiler.scheduler import Scheduler


def pause_notes(recording: Recording, context: Context, scheduler: Scheduler) -> Iterator[str]:
    steps, paused_s = recording.steps, float(recording.pauses.duration_s.sum())
    if not context.options.schedule:
        if paused_s:
            yield f"`jp.pause()` left {format_seconds(paused_s)} without lines, spans or entries."
        return
    recorded = int(recorded_counts(recording, provenance.as_plain_data(context.options.schedule)).sum())
    if not len(steps):
        yield "There were no steps for the schedule to count. Name them with --step, or call `jp.step()`."
    elif context.target.has_markers and not context.reported.has_step_markers and context.options.step is None:
        yield "The schedule waited for the code's `step()` or `steps()`, which never ran. Name the steps with --step."
        return
    elif not recorded:
        yield f"The run ended after {format_count(steps.total, 'step')}, before the schedule had recorded any."
    elif recorded < steps.total:
        yield f"The schedule recorded lines and spans in {recorded:,} of {format_count(steps.total, 'step')}."
    # A last call of `step()` begins a step that never takes place.
    has_ended = len(steps) > 0 and scheduler.number <= steps.last[-1]
    if scheduler.action is ProfilerAction.WARMUP:
        yield "The run ended in a cycle's warm-up, so that cycle was not recorded."
    elif scheduler.cycle and not (has_ended and scheduler.action is ProfilerAction.RECORD_AND_SAVE):
        yield "The run ended before its last cycle was complete."


def with_ending(recording: Recording, context: Context) -> Recording:
    if not context.ending:
        return recording
    subject = "A cell" if context.target.spans_cells else "The code"
    note = f"{subject} {how_it_ended(context.ending)}, so this run is incomplete."
    return replace(recording, ending=context.ending, notes=(note, *recording.notes))


def write_files(profile: Profile, folder: Path) -> Iterator[str]:
    """Yields what could not be written."""
    from jupyter_prof.formats import journal, jprof
    from jupyter_prof.formats.files import replace_file

    def save(path: Path) -> None:
        profile.save(path)
        profile._folder = folder
        # The journal holds nothing more, and goes only once the profile is safe.
        if not profile.options["keep_files"]:
            with suppress(OSError):
                (folder / journal.FILE_NAME).unlink()

    options = json.dumps({"options": profile.options, "versions": profile.versions}, indent=2) + "\n"
    writers: dict[str, Callable[[Path], None]] = {
        jprof.FILE_NAME: save,
        "options.json": lambda path: replace_file(path, [options.encode()]),
        "report.html": profile.export,
    }
    for name, write_to in writers.items():
        try:
            write_to(folder / name)
        except Exception as error:
            yield fault(f"{name} could not be written, but the profile is kept in `jp.last()`", error)
