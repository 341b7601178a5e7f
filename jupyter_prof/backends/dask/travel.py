"""Pickles a plug-in as its source text, which another Python can load without having this package."""

import pickle
from importlib.resources import files
from typing import Any

# Under Dask's folder the code counts as a library's, so a recorder in that process leaves it alone.
_MAKE = (
    "exec(compile(source, __import__('distributed').__path__[0] + '/' + __name__ + '.py', 'exec'), globals())"
    " or Plugin(*arguments)"
)


class _Travelling:
    def __init__(self, names: dict[str, object]) -> None:
        self._names = names

    def __reduce__(self) -> tuple[Any, ...]:
        return eval, (_MAKE, self._names)


def pickled_plugin(module: str, *arguments: object) -> bytes:
    """Of the class `Plugin` in this module of our folder."""
    source = files("jupyter_prof.backends.dask").joinpath(f"{module}.py").read_text("utf-8")
    return pickle.dumps(
        _Travelling({"__name__": f"jupyter_prof_{module}", "source": source, "arguments": arguments}), 4
    )
