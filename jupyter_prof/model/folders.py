"""Compares file names as this system does. native/paths.h is the same in C."""

import os
from functools import lru_cache


@lru_cache(maxsize=16)
def _as_folders(prefixes: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(os.path.normcase(each).rstrip(os.path.sep) + os.path.sep for each in prefixes if each)


def is_under(file: str, prefixes: tuple[str, ...]) -> bool:
    """A prefix is the file, or one of the folders that hold it."""
    return (os.path.normcase(file) + os.path.sep).startswith(_as_folders(prefixes))
