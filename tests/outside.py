"""Programs and packages from outside the project: a test skips without one, and fails in CI.

A CI run that goes without some on purpose names them in JUPYTER_PROF_TEST_WITHOUT, with commas between.
"""

import importlib.util
import os
import shutil

import pytest

WITHOUT = "JUPYTER_PROF_TEST_WITHOUT"


def missing(what, name=None):
    if name in os.environ.get(WITHOUT, "").split(","):
        pytest.skip(f"needs {what}, which this run goes without ({WITHOUT})")
    if os.environ.get("CI", "").lower() not in ("", "0", "false"):
        pytest.fail(f"CI must provide {what}")
    pytest.skip(f"needs {what}")


def require_program(*names):
    return next(filter(None, map(shutil.which, names)), None) or missing(" or ".join(names), names[0])


def require_module(name):
    try:
        return importlib.import_module(name)
    except ImportError:
        return missing(f"the {name} package", name.partition(".")[0])


def require_compiler():
    return require_program("cc", "gcc", "clang")


def require_native():
    try:
        importlib.import_module("jupyter_prof._native")
    except ImportError:
        missing("the C module, which takes a compiler to build")


def require_installed(*names):
    """For packages that only a kernel imports."""
    for name in names:
        if not importlib.util.find_spec(name):
            missing(f"the {name} package", name)
