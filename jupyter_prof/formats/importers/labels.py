"""What the spans of a trace are, and where they ran, before they become a recording."""

import re
from collections import Counter
from collections.abc import Hashable
from typing import Generic, Literal, NamedTuple, TypeVar

from jupyter_prof.model.names import NO_FILE

Key = TypeVar("Key", bound=Hashable)

_PYTHON_FRAMES = (
    re.compile(r"(?P<name>[^ ]+|<[^<>]+>) \((?P<file>.+):(?P<line>\d{1,9})\)"),  # viztracer
    re.compile(r"\$(?P<file>.+?):(?P<line>\d{1,9}) (?P<name>.+)"),  # JAX
    re.compile(r"(?P<file>.+?)\((?P<line>\d{1,9})\): ?(?P<name>.+)"),  # Kineto, MindSpore
)
_JAX_BUILT_IN = re.compile(r"\$(?:<unknown>|([\w.]+)) (\w+)")
_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+(?=>)")


class Numbering(dict[Key, int], Generic[Key]):
    """Gives each new key the next number."""

    def __missing__(self, key: Key) -> int:
        number = self[key] = len(self)
        return number


class Label(NamedTuple):
    name: str
    kind: str
    category: str = ""
    color: str = ""
    file: str = NO_FILE
    line: int = 0
    step: int | None = None
    """The number, where the tool says that this span is a step."""


class Track(NamedTuple):
    """A lane."""

    name: str
    kind: Literal["thread", "task", "device"] = "thread"
    process: str = "main"
    is_counted: bool = True
    """False where it only repeats or sums up the time of other lanes."""
    is_main: bool = False
    process_id: int = 0
    thread_id: int = 0
    """Both are the system's, where the tool gives them."""


def python_frame(text: str) -> Label:
    """A call of a Python function, from any of the ways in which tools spell one."""
    for pattern in _PYTHON_FRAMES:
        if found := pattern.fullmatch(text):
            return Label(found["name"], "function", file=found["file"], line=int(found["line"]))
    if found := _JAX_BUILT_IN.fullmatch(text):
        return Label(".".join(filter(None, found.groups())), "function")
    return Label(_ADDRESS.sub("", text.removeprefix("$")), "function")


def skipped_note(skipped: Counter[str]) -> list[str]:
    """The keys say what was skipped, in the plural."""
    parts = [f"{what} ({count:,})" for what, count in skipped.items() if count]
    return [f"Left out: {'; '.join(parts)}."] if parts else []
