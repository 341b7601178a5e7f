"""Numbers as a person would write them. Progress uses this during a run, so it imports nothing."""


def format_seconds(seconds: float) -> str:
    """`1.64 s`, `32 ms`, `4.5 µs`, `2 min 05 s`."""
    if seconds < 0:
        return "−" + format_seconds(-seconds)
    if seconds >= 3599.5:
        hours, minutes = divmod(round(seconds / 60), 60)
        return f"{hours} h {minutes:02} min"
    if seconds >= 99.95:
        minutes, rest = divmod(round(seconds), 60)
        return f"{minutes} min {rest:02} s"
    if seconds >= 0.9995:
        return f"{seconds:.{2 if seconds < 9.995 else 1}f} s"
    for unit, size in (("ms", 1e-3), ("µs", 1e-6), ("ns", 1e-9)):
        value = seconds / size
        if value >= 0.9995:
            return f"{value:.{1 if value < 9.95 else 0}f} {unit}"
    return "0 s"


def format_change(seconds: float) -> str:
    """`+112 ms`, `−1.20 s`."""
    return ("+" if seconds > 0 else "") + format_seconds(seconds)


def format_share(share: float) -> str:
    return "<1%" if 0 < share < 0.005 else f"{share:.0%}"


def format_ratio(ratio: float) -> str:
    return f"{ratio:,.{1 if ratio < 9.95 else 0}f}×"


def format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
