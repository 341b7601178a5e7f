"""Gathers the user's source, for processes that run its functions and cannot read it."""

import linecache
import re
from types import ModuleType

from jupyter_prof.contract.context import Scope, Target
from jupyter_prof.contract.sources import read_file
from jupyter_prof.profiler.lookup.cell_sources import cached_cell
from jupyter_prof.profiler.lookup.objects import user_codes, user_modules

MOST_CHARACTERS = 4_000_000
_DEFINES = re.compile(r"\b(def|lambda|class)\b")


def user_texts(target: Target, scope: Scope) -> dict[str, str]:
    """See `Scope.texts`. Of cells with the same function, the one that a name is still bound to comes first."""
    cached = [*linecache.cache, *getattr(linecache, "_ipython_cache", ())][::-1]
    bound = {each.co_filename for each in user_codes(target.namespace)}
    cells = [*scope.cell_files, *(each for each in cached if each in bound), *cached]
    texts, size = {target.file: target.source.compiled}, 0
    for file in dict.fromkeys(cells):
        if file not in texts and size < MOST_CHARACTERS and _DEFINES.search(text := cached_cell(file) or ""):
            # Only the history has the true text, where the line cache has broken a line at U+2028.
            texts[file] = target.find_source(file, "", 1).compiled or text if file in bound else text
            size += len(text)
    for file in map(_file_of, user_modules(scope.library_prefixes)):
        if file not in texts and size < MOST_CHARACTERS and file.endswith(".py"):
            texts[file] = read_file(file).compiled
            size += len(texts[file])
    return {file: text for file, text in texts.items() if text}


def _file_of(module: ModuleType) -> str:
    return str(vars(module)["__file__"])
