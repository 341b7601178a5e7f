"""Recordings that a report could trip over."""

from made_up import Library, Run

from jupyter_prof.model.recording import Recording

HOSTILE = "</script><img src=x onerror=window.hacked=1> $a$ &amp;"


def hostile():
    """`HOSTILE` is a line, a function, a library frame, a thread, the loop, the run's name and a note."""
    run = Run(HOSTILE)
    for step in range(12):
        with run.step():
            run.spend(0.5 if step == 5 else 0.01, HOSTILE, (HOSTILE, HOSTILE), Library(HOSTILE, HOSTILE))
            run.spend(0.001, (HOSTILE, "escapes = '\x1b[31m \u202e \ud800'"), thread=HOSTILE)
    return run.recording(name=HOSTILE, notes=(HOSTILE,))


def _loop(steps, seconds, line="work()"):
    run = Run()
    for _ in range(steps):
        with run.step():
            run.spend(seconds, "main()", ("main", line))
    return run.recording()


def _no_loop():
    run = Run()
    run.spend(0.3, "main()", ("main", "work()"))
    return run.recording()


EDGE_CASES = {
    "empty cell": lambda: Recording("native", 0.0),
    "no loop": _no_loop,
    "one step": lambda: _loop(1, 0.1),
    "zero durations": lambda: _loop(5, 0.0),
    "long line": lambda: _loop(5, 0.1, f"work({'1234567, ' * 1111})"),
}
