"""Programs and packages from outside the project: a test skips without one, and fails in CI."""

import importlib
import os
import shutil

import pytest


def missing(what):
    if os.environ.get("CI"):
        pytest.fail(f"CI must provide {what}")
    pytest.skip(f"needs {what}")


def require_program(*names):
    return next(filter(None, map(shutil.which, names)), None) or missing(" or ".join(names))


def require_module(name):
    try:
        return importlib.import_module(name)
    except ImportError:
        return missing(f"the {name} package")
