"""Writes the files that tests/formats/test_kept_files.py reads. Run it once for each new version of a format.

A file that exists stands for those that users have, so it is never replaced.
"""

from dataclasses import replace
from pathlib import Path

from journal_parts import parts_of, write
from rich_runs import full_run

from jupyter_prof.formats import journal, jprof
from jupyter_prof.profile import Profile

SAVED = Path(__file__).parent / "formats" / "saved"

if __name__ == "__main__":
    recording = replace(full_run(), name="größe", notes=("A note.",))
    SAVED.mkdir(exist_ok=True)
    if not (path := SAVED / f"version-{jprof.VERSION}.jprof").exists():
        Profile(recording, "2× faster than the previous run.").save(path)
    if not (path := SAVED / f"version-{journal.VERSION}.jprofj").exists():
        write(path, parts_of(recording, [0.5, 1.0]))
