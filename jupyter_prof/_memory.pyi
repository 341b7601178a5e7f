"""The allocation tracker, for Linux with glibc. One run at a time: `start`, `stop`, `collect`."""

def start(rules: tuple[tuple[str, int], ...], largest_pooled: int, /) -> bool:
    """`rules` gives the `Role` of the files under each prefix; the first match counts, and the rest are the user's.
    Python's objects up to `largest_pooled` bytes do not come from malloc. Returns whether all libraries are seen."""

def stop() -> bool:
    """Returns whether Python's allocator was seen to the end."""

def collect() -> tuple[list[tuple[str, str, int, int, int]], bytes, bytes, int, int]:
    """The sites, the points of the whole and of the lines, the nanoseconds that points were folded to or 0, and the
    size below which blocks were sampled. Frees the run.

    A site is a file, a function, its first line, a line, and the site that stands in where there is no source, or 0.
    A point is three 64-bit integers: `time.monotonic_ns`, twice the site plus one for the GPU, and the bytes held."""

def snapshot(since_ns: int, /) -> tuple[list[tuple[str, str, int, int, int]], bytes, bytes, int, int]:
    """As `collect`, of the run so far. Of the points before that time it has only each track's last.

    Pages count once they are used, at the time of their block's allocation. So a later snapshot can revise this one."""
