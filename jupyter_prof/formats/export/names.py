"""The names of the export formats, and the file names that suggest them. It imports nothing heavy."""

from pathlib import Path

from jupyter_prof.analysis.wording import check_choice

ENDINGS = {
    # It comes before `.json`, which would also match.
    "speedscope": (".speedscope.json", ".speedscope"),
    "chrome": (".json", ".trace"),
    "pstats": (".pstats", ".prof", ".pstat"),
    "lprof": (".lprof",),
    "folded": (".folded", ".collapsed"),
    "csv": (".csv",),
    "html": (".html", ".htm"),
    "dot": (".dot", ".gv"),
    "svg": (".svg",),
    "yaml": (".yaml", ".yml"),
    "jprof": (".jprof",),
}
READ_GZIPPED = ("chrome", "speedscope", "folded", "csv")


def format_named_by(path: Path) -> str | None:
    name = f".{path.name.lower()}".removesuffix(".gz")
    return next((each for each, endings in ENDINGS.items() if name.endswith(endings)), None)


def choose_format(path: Path, format: str | None) -> tuple[str, bool]:
    """The format, and whether to gzip it."""
    is_gzipped = path.name.lower().endswith(".gz")
    if format is None:
        format = format_named_by(path)
        if format is None:
            choices = ", ".join(f"{each} ({endings[0]})" for each, endings in ENDINGS.items())
            raise ValueError(f"The name {path.name!r} does not say which format to write. Name one of {choices}.")
    check_choice("export format", format, list(ENDINGS))
    if is_gzipped and format not in READ_GZIPPED:
        raise ValueError(f"{format} is not written gzipped, so leave `.gz` out of the name {path.name!r}.")
    return format, is_gzipped
