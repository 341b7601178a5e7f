"""The journal: the parts of a run, appended as it goes, so that they outlive a crash. docs/format.md specifies it."""

import os
from dataclasses import replace
from pathlib import Path

from jupyter_prof.analysis.reshaping.joining import join
from jupyter_prof.analysis.units import format_seconds
from jupyter_prof.formats.container import DamageError, frame, read_frames, start
from jupyter_prof.formats.files import append_whole, create_for_appending
from jupyter_prof.formats.packed import Saved, Unpacker, pack
from jupyter_prof.formats.source import InputFile
from jupyter_prof.model.recording import KILLED, Recording

MAGIC = b"\x89JPROFJ\n"
"""The file's first bytes."""
VERSION = 1
FILE_NAME = "journal.jprofj"
"""In a run folder. It is removed once `profile.jprof` is there."""

_PART = b"PART"


class Writer:
    """A failed `append` raises `OSError` and leaves the journal as it was."""

    def __init__(self, path: Path) -> None:
        self._descriptor = create_for_appending(path)
        self._files_with_text: set[str] = set()
        self._notes: set[str] = set()
        try:
            append_whole(self._descriptor, start(MAGIC, VERSION))
        except OSError:
            self.close()
            raise

    def append(self, part: Recording) -> None:
        sources = (replace(each, text="") if each.file in self._files_with_text else each for each in part.sources)
        notes = (each for each in part.notes if each not in self._notes)
        news = replace(part, sources=tuple(sources), notes=tuple(notes))
        append_whole(self._descriptor, frame(_PART, pack(Saved(news))))
        self._files_with_text.update(each.file for each in news.sources if each.text)
        self._notes = set(part.notes)

    def close(self) -> None:
        os.close(self._descriptor)


def read(file: InputFile) -> Recording:
    """The run up to its last whole part, with notes on what is missing. Raises `LoadError`."""
    frames, unpacker = read_frames(file, MAGIC, VERSION, "journal"), Unpacker(file)
    try:
        parts = [unpacker.unpack(value).recording for kind, value in frames.whole if kind == _PART]
    except DamageError as damage:
        raise file.error(f"the journal is damaged: {damage}") from None
    if not parts:
        if frames.is_cut_off:
            raise file.error("the journal is cut off before its first record, as when a run dies in its first second")
        raise file.error("the journal is damaged: its first checksum is wrong")
    recording = join(parts)
    notes = [
        f"This is the journal of a run that was killed or is still going. It holds the first "
        f"{format_seconds(recording.wall_s)}"
        + (", and its last step may be unfinished." if len(recording.steps) else ".")
    ]
    if frames.unread_bytes:
        fault = "is cut off" if frames.is_cut_off else "is damaged"
        notes.append(f"The journal {fault} there, so its last {frames.unread_bytes:,} bytes were skipped.")
    if recording.provenance.options.get("memory") and not recording.memory_detail:
        notes.append("The journal lacks the figures of `--memory`, or their last part.")
    notes += unpacker.notes(kind for kind, _ in frames.whole if kind != _PART)
    return replace(recording, ending=KILLED, notes=(*notes, *recording.notes))
