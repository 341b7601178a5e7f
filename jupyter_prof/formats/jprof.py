"""`.jprof`: a whole recording, and the viewer's payload for readers without Python. docs/format.md specifies it."""

from dataclasses import replace
from pathlib import Path

from jupyter_prof.formats.container import DamageError, frame, read_frames, start
from jupyter_prof.formats.files import replace_file
from jupyter_prof.formats.packed import Saved, Unpacker, pack
from jupyter_prof.formats.source import InputFile

MAGIC = b"\x89JPROF\r\n"
"""The file's first bytes."""
VERSION = 1
"""Raise it only for a change that an older release would misread. New fields and frame types are skipped."""
FILE_NAME = "profile.jprof"
"""In a run folder."""

_VIEW, _RECORDING = b"VIEW", b"RECD"


def write(path: Path, saved: Saved, payload: bytes | None) -> None:
    # The payload comes first, so that a browser can stop reading after it.
    view = frame(_VIEW, payload) if payload else b""
    replace_file(path, [start(MAGIC, VERSION), view, frame(_RECORDING, pack(saved))])


def read(file: InputFile) -> Saved:
    """The recording and its change line, for `Profile(saved.recording, saved.change)`. Raises `LoadError`."""
    frames, unpacker = read_frames(file, MAGIC, VERSION, ".jprof file"), Unpacker(file)
    recordings = [value for kind, value in frames.whole if kind == _RECORDING]
    if frames.is_cut_off and not recordings:
        raise file.error("the .jprof file is cut off")
    try:
        if not recordings:
            raise DamageError("a checksum is wrong")
        if len(recordings) > 1:
            raise DamageError("it holds more than one recording")
        saved = unpacker.unpack(recordings[0])
    except DamageError as damage:
        raise file.error(f"the .jprof file is damaged: {damage}") from None
    notes = unpacker.notes(kind for kind, _ in frames.whole if kind not in (_VIEW, _RECORDING))
    if frames.unread_bytes:
        notes.append(f"The file’s last {frames.unread_bytes:,} bytes are no part of the profile, and were skipped.")
    return replace(saved, recording=replace(saved.recording, notes=(*saved.recording.notes, *notes)))
