"""Links the viewer's ES modules into one, so that neither installing nor developing needs a build.

The modules keep to what this understands, and eslint holds them to it: named imports from the same folder, exported
declarations, no cycles, and comments on lines of their own.
"""

import re
from functools import cache
from importlib.resources import files

_IMPORT = re.compile(r'^import (\{[^}]*\}) from "\./([\w-]+)\.js";$', re.MULTILINE)
_EXPORT = re.compile(r"^export ((?:async )?(?:function|class|const) (\w+))", re.MULTILINE)
_UNSAID = re.compile(r"^[ ]*(?:/\*(?:(?!\*/)[\s\S])*\*/|//.*)?\n|^[ ]+", re.MULTILINE)


@cache
def bundle(entry: str) -> str:
    """One module whose default export holds the exports of `viewer/<entry>.js`."""
    linked: dict[str, str] = {}
    _link(entry, linked)
    return f'const modules = {{}};\n{"".join(linked.values())}export default modules["{entry}"];\n'


def _link(name: str, linked: dict[str, str]) -> None:
    if name in linked:
        return
    text = _read(f"{name}.js")
    for _, dependency in _IMPORT.findall(text):
        _link(dependency, linked)
    exports = ", ".join(exported for _, exported in _EXPORT.findall(text))
    body = _EXPORT.sub(r"\1", _IMPORT.sub(r'const \1 = modules["\2"];', text))
    linked[name] = f'modules["{name}"] = (() => {{\n{body}return {{ {exports} }};\n}})();\n'


def _read(name: str) -> str:
    return _UNSAID.sub("", (files(__package__) / "viewer" / name).read_text(encoding="utf-8"))
