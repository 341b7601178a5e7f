"""Where libraries and modules live. Nothing is imported to find out."""

import os
import site
import sys
import sysconfig
from collections.abc import Iterable
from importlib.machinery import PathFinder
from importlib.util import find_spec
from types import ModuleType

from jupyter_prof.contract.context import PACKAGE_FOLDER

SHELL_PACKAGES = ("IPython", "ipykernel")
PACKAGE_FOLDER_NAMES = ("site-packages", "dist-packages")


def spellings(paths: Iterable[str]) -> tuple[str, ...]:
    """Code is named by the path that it was imported through, which may or may not pass a symbolic link."""
    return tuple(dict.fromkeys(spell(path) for path in paths if path for spell in (os.path.abspath, os.path.realpath)))


def library_prefixes() -> tuple[str, ...]:
    installed = [sysconfig.get_path(name) for name in ("stdlib", "platstdlib", "purelib", "platlib")]
    # Windows lists the environment's own folder too, and that may be the user's project.
    installed += [each for each in site.getsitepackages() if each not in site.PREFIXES]
    installed += [site.getusersitepackages(), os.path.dirname(os.__file__)]
    for entry in sys.path:
        parts = os.path.normcase(entry).split(os.sep) if isinstance(entry, str) else [""]
        if parts[-1].endswith(".egg") or set(parts) & set(PACKAGE_FOLDER_NAMES):
            installed.append(entry)
    return spellings([*installed, *_generated_folders()])


def _generated_folders() -> list[str]:
    """Where libraries write or download code. The engines know torch's and TensorFlow's temporary files by name."""
    variables, cache = os.environ, os.environ.get("XDG_CACHE_HOME") or "~/.cache"
    folders = [
        variables.get("TORCHINDUCTOR_CACHE_DIR", ""),
        variables.get("TRITON_CACHE_DIR") or "~/.triton",
        variables.get("HF_MODULES_CACHE") or f"{variables.get('HF_HOME') or f'{cache}/huggingface'}/modules",
        f"{variables.get('TORCH_HOME') or f'{cache}/torch'}/hub",
    ]
    return [os.path.expanduser(each) for each in folders]


def hidden_prefixes() -> tuple[str, ...]:
    """Calls of `display` or of a magic are the shell's business, and are not among the functions that a cell names."""
    shell = [path for name in SHELL_PACKAGES if name in sys.modules for path in module_paths(sys.modules[name])]
    return spellings([PACKAGE_FOLDER, *shell])


def module_paths(module: ModuleType) -> list[str]:
    namespace = vars(module)
    return [*namespace.get("__path__", ())] or [*filter(None, [namespace.get("__file__")])]


def find_module(name: str) -> list[str] | None:
    """Its folders or its file. Empty for a built-in module, and `None` if there is no such module."""
    if isinstance(module := sys.modules.get(name), ModuleType):
        return module_paths(module)
    if not all(part.isidentifier() for part in name.split(".")):
        return None
    package = name.rpartition(".")[0]
    if not package:
        spec = find_spec(name)
    else:
        spec = PathFinder.find_spec(
            name.rpartition(".")[2], [each for each in find_module(package) or () if os.path.isdir(each)]
        )
    if spec is None:
        return None
    file = spec.origin if spec.has_location else getattr(spec.loader_state, "filename", None)
    return [*(spec.submodule_search_locations or filter(None, [file]))]
