# Pure-Python library code, which makes millions of calls that are not the user's.
# %% setup
import ast
import copy
import difflib
import inspect
from fractions import Fraction

tree = ast.parse(inspect.getsource(difflib))


def rewrite():
    return ast.unparse(copy.deepcopy(tree))


# %% profile
for _ in range(8):
    text = rewrite()
    harmonic = sum(map(Fraction, [1] * 2000, range(1, 2001)))
