"""Runs source text under a `Profiler`, in this process, as a file of user code."""

import textwrap

import pytest
from outside import require_native

import jupyter_prof as jp

ENGINES = [pytest.param({}, id="native"), pytest.param({"line_profiler": True}, id="line_profiler")]


def load(folder, source, name="work"):
    path = folder / f"{name}.py"
    path.write_text(textwrap.dedent(source))
    namespace = {"__name__": name}
    exec(compile(path.read_text(), str(path), "exec"), namespace)
    return namespace


def profile_main(folder, source, **options):
    """The source defines `main`."""
    if not options.get("line_profiler"):
        require_native()
    main = load(folder, source)["main"]
    with jp.Profiler(quiet=True, **options) as profiler:
        main()
    return profiler.profile


def rows(profile):
    """The lines of `work.py`, by their text."""
    lines = profile.lines
    return {row.source: row for row in lines[lines.file.str.endswith("work.py")].itertuples()}


def calls(profile):
    return dict(zip(profile.functions.function, profile.functions.calls, strict=True))
