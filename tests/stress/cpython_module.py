"""Runs modules of CPython's test suite, and writes each test's outcome as JSON.

Arguments: the folder that holds the `test` package, the modules with commas between, `Profiler`'s keywords as JSON or
`null`, and the output.
"""

import contextlib
import json
import sys
import unittest
from pathlib import Path


class Outcomes(unittest.TestResult):
    def __init__(self):
        super().__init__()
        self.started = []

    def startTest(self, test):
        self.started.append(test.id())
        super().startTest(test)

    def by_test(self):
        """The outcome, and its traceback or reason."""
        outcomes = dict.fromkeys(self.started, ("passed", ""))
        for outcome, tests in [("skipped", self.skipped), ("failed", self.failures + self.errors)]:
            for test, text in tests:
                outcomes[getattr(test, "test_case", test).id()] = outcome, text
        return outcomes


def main(folder, modules, keywords, output):
    sys.path[0] = folder
    from test import support

    # Without the network, a screen or much memory.
    support.use_resources, support.verbose = [], 0
    options, outcomes, profiler = json.loads(keywords), Outcomes(), contextlib.nullcontext()
    if options is not None:
        import jupyter_prof as jp

        profiler = jp.Profiler(quiet=True, **options)
    with profiler:
        for module in modules.split(","):
            unittest.defaultTestLoader.loadTestsFromName(f"test.{module}").run(outcomes)
    result = {"outcomes": outcomes.by_test()}
    if options is not None:
        profile = profiler.profile
        result |= {"lines": int(profile.lines.file.str.startswith(folder).sum()), "notes": profile.notes}
    Path(output).write_text(json.dumps(result))


if __name__ == "__main__":
    main(*sys.argv[1:])
