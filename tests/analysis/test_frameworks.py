import ast
import importlib.util
from fnmatch import fnmatchcase
from pathlib import Path

import pytest
from outside import require_module

from jupyter_prof.model.frameworks import FRAMEWORKS, activity_of


@pytest.mark.parametrize(
    ("file", "name", "expected"),
    [
        ("/v/lib/python3.11/site-packages/transformers/trainer.py", "Trainer.evaluate", "evaluation"),
        (r"C:\v\Lib\site-packages\pytorch_lightning\strategies\strategy.py", "Strategy.backward", "backward"),
        ("/usr/lib/python3/dist-packages/lightning/pytorch/strategies/strategy.py", "Strategy.backward", "backward"),
        ("/src/transformers/src/transformers/trainer.py", "Trainer.compute_loss", "forward"),
        ("/usr/lib/python3.12/logging/__init__.py", "Logger._log", "printing"),
        ("<frozen importlib._bootstrap>", "_find_and_load", "import"),
        ("/v/site-packages/tqdm/std.py", "tqdm.__iter__", None),
        ("/home/torch/v/site-packages/other/serialization.py", "save", None),
    ],
)
def test_a_function_is_known_wherever_its_package_lives(file, name, expected):
    known = activity_of(file, name)
    assert (known and known[0]) == expected


def qualified_names(node, prefix=""):
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.ClassDef):
            yield from qualified_names(child, f"{prefix}{child.name}.")
        elif isinstance(child, ast.FunctionDef):
            yield prefix + child.name
            yield from qualified_names(child, f"{prefix}{child.name}.<locals>.")
        elif isinstance(child, ast.stmt):
            yield from qualified_names(child, prefix)


def is_defined(function, folder):
    files, _, name = function.partition(":")
    word = max(name.replace("*", ".").split("."), key=len)
    paths = folder.rglob("*.py") if "*" in files else [folder / files]
    paths = (path for path in paths if path.exists() and fnmatchcase(path.relative_to(folder).as_posix(), files))
    texts = (text for text in (path.read_text("utf-8") for path in paths) if word in text)
    return any(fnmatchcase(each, name) for text in texts for each in qualified_names(ast.parse(text)))


@pytest.mark.parametrize("framework", FRAMEWORKS, ids=lambda framework: framework.name)
def test_each_activity_has_a_function_in_the_installed_source(framework):
    top, _, rest = framework.packages[0].partition("/")
    if not (spec := importlib.util.find_spec(top)):
        require_module(top)
    folder = Path(spec.submodule_search_locations[0], rest)
    for activity, functions in framework.activities.items():
        assert any(is_defined(function, folder) for function in functions), activity
