import sys

import pytest

import jupyter_prof as jp


def test_without_a_framework_nothing_runs(monkeypatch):
    for package in ("torch", "paddle"):
        monkeypatch.setitem(sys.modules, package, None)
    with pytest.raises(jp.OptionError, match="pip install torch"), jp.Profiler(graph=True):
        pytest.fail("The block ran.")
    assert jp.running() is None
