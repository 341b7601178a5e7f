"""What must hold for the profile of any generated program."""

import inspect
import sys

import numpy as np
from profiling import load
from pytest import approx

import jupyter_prof as jp
from recorder.programs import FEATURES, program, truth_of

HOT = {"rounds": 100, "most": 20, "odds": 0.8}
TICK_S = 1e-6


def features_of(seed):
    return [name for bit, name in enumerate(FEATURES) if seed >> bit & 1]


def check_program(folder, seed, features, size=None, **options):
    """Returns the profile."""
    source = program(seed, features, **size or {})
    names = load(folder, source)
    # Only named functions have spans.
    named = [each for each in names.values() if inspect.isfunction(each)] if options.get("exact") else []
    main = names["main"]
    with jp.Profiler(quiet=True, functions=named, **options) as profiler:
        result = main()
    profile, truth = profiler.profile, truth_of(source)
    # Deep recursion takes the hooks of 3.11 out for a moment. Only other threads can lose counts by that.
    is_deep = sys.version_info < (3, 12) and "descend(250)" in source
    is_sure = options.get("exact") and not is_deep
    is_whole = options.get("exact") and not (is_deep and "threads" in features)
    try:
        assert result == truth.result
        if any("later call paths start at their function" in note for note in profile.notes):
            # The call tree has outgrown the buffer. See docs/limits.md.
            _check_hits(profile, truth, source, is_whole=False, is_sure=False)
            _check_calls(profile, truth, is_whole=False, is_sure=False)
            return profile
        _check_hits(profile, truth, source, is_whole, is_sure)
        _check_calls(profile, truth, is_whole, is_sure)
        _check_spans(profile)
        _check_sums(profile)
        _check_clock(profile, truth, source)
    except AssertionError as error:
        error.add_note(f"seed {seed}, {features}, {size}, {options}")
        raise
    return profile


def by_line(table):
    return {row.line: row for row in table[table.file.str.endswith("work.py")].itertuples()}


def _around(source, line):
    numbered = enumerate(source.split("\n"), 1)
    return "\n".join(f"{'>' if number == line else ' '} {text}" for number, text in numbered if abs(number - line) < 9)


def _check_hits(profile, truth, source, is_whole, is_sure):
    found = by_line(profile.lines)
    for line, hits in truth.hits.items():
        row = found.get(line)
        if row is None:
            assert not (is_whole and hits), f"no row for {hits} hits\n{_around(source, line)}"
            continue
        place = f"{row.hits} hits, not {hits}\n{_around(source, line)}"
        if not (row.exact or row.hits) and row.source.startswith(("for", "async for", "while")):
            continue
        if sys.version_info < (3, 12) and row.source in ("pass", "break") and row.hits > hits:
            # The compiler gave its line to the code that follows the block. See docs/limits.md.
            continue
        assert row.hits == hits if row.exact or is_whole else row.hits <= hits, place
        assert row.exact or not is_sure, f"not marked exact: {place}"
    for line in found.keys() - truth.hits.keys():
        assert not found[line].hits or found[line].source.startswith(("except", "case")), _around(source, line)


def _check_calls(profile, truth, is_whole, is_sure):
    functions = profile.functions
    found = by_line(functions[~functions.function.str.endswith(">")])
    for line, calls in truth.calls.items():
        row = found.get(line)
        if row is None:
            assert not (is_whole and calls), f"no row for the function on line {line}"
            continue
        place = f"{row.calls} calls of {row.function}, not {calls}"
        assert row.calls == calls if row.exact or is_whole else row.calls <= calls, place
        assert row.exact or not is_sure, f"not marked exact: {place}"


def _check_spans(profile):
    spans = profile.spans.query("kind == 'function'")
    spans = spans.assign(end_s=spans.start_s + spans.duration_s)
    assert (spans.duration_s >= 0).all() and (spans.start_s >= 0).all(), "a span runs backwards"
    assert (spans.end_s <= profile.wall_s + TICK_S).all(), "a span outlasts the run"
    for lane, own in spans.sort_values(["start_s", "depth"]).groupby("lane", observed=True):
        around = []
        for span in own.itertuples():
            del around[span.depth :]
            assert len(around) == span.depth, f"{span} in {lane} has no parent"
            assert not around or span.end_s <= around[-1].end_s + TICK_S, f"{span} outlasts {around[-1]}"
            around.append(span)
        for _, level in own.groupby("depth"):
            assert (level.start_s.to_numpy()[1:] >= level.end_s.to_numpy()[:-1] - TICK_S).all(), f"overlap in {lane}"


def _check_sums(profile):
    lines, functions, step_lines = profile.lines, profile.functions, profile.step_lines
    for table in (lines, functions, step_lines):
        assert ((table.self_s >= 0) & (table.self_s <= table.total_s + TICK_S)).all(), "self time beyond the total"
    assert (lines.wait_s <= lines.total_s + TICK_S).all(), "waiting beyond the total"
    in_functions = functions[functions.file.str.endswith("work.py")].self_s.sum()
    own = lines[lines.file.str.endswith("work.py")]
    assert own.self_s.sum() == approx(in_functions, abs=TICK_S), "lines and functions differ"
    in_steps = step_lines.groupby(["file", "line"], observed=True).self_s.sum()
    whole = lines.groupby(["file", "line"], observed=True).self_s.sum()
    assert (in_steps <= whole.reindex(in_steps.index) + TICK_S).all(), "steps hold more than the run"


def _check_clock(profile, truth, source):
    """One thread's time is the run's. Other threads and suspended coroutines add to it."""
    ran = {source.split("\n")[line - 1] for line, calls in truth.calls.items() if calls}
    is_serial = not any(header.lstrip().startswith(("async", "def in_threads")) for header in ran)
    lines, steps = profile.lines, profile.steps
    block = lines[lines.source == "result = main()"].total_s.item()
    assert lines.self_s.sum() >= block - TICK_S, "self times fall short of the block"
    assert (steps.duration_s >= 0).all() and steps.duration_s.sum() <= profile.wall_s + TICK_S, "steps outlast the run"
    in_step = profile.step_lines.groupby("step").self_s.sum().reindex(steps.step, fill_value=0).to_numpy()
    assert in_step.sum() >= 0.99 * steps.duration_s.sum(), "self times fall short of the steps"
    if is_serial:
        outermost = lines[lines.function == "check_program"].total_s.sum()
        assert lines.self_s.sum() == approx(outermost, abs=TICK_S), "self times are not the block's"
        assert lines.self_s.sum() <= profile.wall_s + TICK_S, "self times outlast the run"
        assert in_step.sum() == approx(steps.duration_s.sum(), rel=0.01), "self times are not the steps'"
        if not any("were folded into" in note for note in profile.notes):
            assert np.allclose(in_step, steps.duration_s, rtol=0.01, atol=TICK_S), "self times are not their step's"
