"""Writing a file so that a failure leaves it as it was."""

import errno
import os
import stat
import sys
import time
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_WRITE = os.O_WRONLY | getattr(os, "O_BINARY", 0)


def as_path(path: str | os.PathLike[str]) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise TypeError(f"A path is a string or a Path, not {type(path).__name__}.")
    if not os.fspath(path):
        raise ValueError("The path is empty.")
    return Path(os.path.expanduser(path))


def replace_file(path: Path, chunks: Iterable[bytes]) -> None:
    """A reader sees the old content or all of the new. A link is followed, and permissions are kept."""
    with _naming(path):
        if path.exists() and not path.is_file():
            # A pipe or /dev/stdout must stay what it is. A folder raises here.
            with path.open("wb") as stream:
                stream.writelines(chunks)
            return
        target = Path(os.path.realpath(path))
        if target.exists() and not os.access(target, os.W_OK):
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
        draft = target.with_name(f".jupyter-prof-{uuid.uuid4().hex}.tmp")
        try:
            with draft.open("xb") as stream:
                # Some network and Windows file systems have no modes to set.
                with suppress(OSError):
                    draft.chmod(stat.S_IMODE(target.stat().st_mode))
                stream.writelines(chunks)
                stream.flush()
                os.fsync(stream.fileno())
            _move_over(draft, target)
        except BaseException:
            with suppress(OSError):
                draft.unlink()
            raise


def _move_over(draft: Path, target: Path) -> None:
    """Windows refuses while another program has either file open, as a virus scanner briefly does."""
    for pause_s in (0.01, 0.05, 0.2, 0.5) if sys.platform == "win32" else ():
        with suppress(PermissionError):
            return os.replace(draft, target)
        time.sleep(pause_s)
    return os.replace(draft, target)


def append_to_file(path: Path, data: bytes) -> None:
    """All of it or nothing. It is one write, so that ranks that share the file do not interleave."""
    with _naming(path):
        is_new = not os.path.lexists(path)
        descriptor = os.open(path, _WRITE | os.O_APPEND | os.O_CREAT, 0o666)
        is_unwanted = False
        try:
            append_whole(descriptor, data)
        except OSError:
            is_unwanted = is_new and os.fstat(descriptor).st_size == 0
            raise
        finally:
            os.close(descriptor)
            # Windows does not remove a file that is open.
            if is_unwanted:
                path.unlink()


def create_for_appending(path: Path) -> int:
    """The descriptor of a file that did not exist."""
    return os.open(path, _WRITE | os.O_APPEND | os.O_CREAT | os.O_EXCL, 0o666)


def append_whole(descriptor: int, data: bytes) -> None:
    """Takes back what it wrote if the rest does not fit."""
    written = 0
    try:
        while written < len(data):
            written += os.write(descriptor, memoryview(data)[written:])
    except OSError:
        if written:
            with suppress(OSError):
                os.ftruncate(descriptor, os.fstat(descriptor).st_size - written)
        raise


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    """An error names the file that was asked for, not the draft."""
    try:
        yield
    except OSError as error:
        if error.errno is None:
            raise
        reason = "Its folder does not exist" if error.errno == errno.ENOENT else error.strerror
        raise OSError(error.errno, reason, str(path)) from None
