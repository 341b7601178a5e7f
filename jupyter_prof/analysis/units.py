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


def format_bytes(count: float) -> str:
    """`512 B`, `4.2 MB`, `−310 MB`. A kilobyte is 1,000 bytes."""
    return _with_prefix(count, "B")


def format_growth(count: float) -> str:
    return ("+" if count > 0 else "") + format_bytes(count)


def format_number(value: float) -> str:
    """Three digits or all the whole ones: `0.0312`, `1,280`, `3.00e-05`."""
    if 99.5 <= abs(value) < 1e15:
        return f"{value:,.0f}".replace("-", "−")
    text = f"{value:.2e}" if 0 < abs(value) < 1e-3 else f"{value:.3g}"
    return "−" + text[1:] if text[0] == "-" else text


def format_quantity(value: float, unit: str) -> str:
    """`97%`, `1.2 GB/s`, `4.1 kJ`, `1,410 MHz`."""
    if unit in ("B", "B/s", "J", "W"):
        return _with_prefix(value, unit)
    return f"{format_number(value)}{'' if unit == '%' else ' '}{unit}".rstrip()


def _with_prefix(value: float, unit: str) -> str:
    size, prefixes = abs(value), ["", "k", "M", "G", "T", "P"]
    if unit in ("J", "W") and 0 < size < 0.9995:
        size, prefixes = size * 1000, ["m"]
    while size >= 999.5 and len(prefixes) > 1:
        size, prefixes = size / 1000, prefixes[1:]
    digits = int(0 < size < 9.95 and prefixes[0] + unit != "B")
    return f"{'−' if value < 0 else ''}{size:.{digits}f} {prefixes[0]}{unit}"
