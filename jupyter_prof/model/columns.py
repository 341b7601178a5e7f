"""Tables as equally long NumPy columns."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.int64]
Floats = NDArray[np.float64]
Bools = NDArray[np.bool_]
_DTYPES: dict[object, type] = {Ints: np.int64, Floats: np.float64, Bools: np.bool_}


@dataclass(frozen=True, eq=False)
class Table:
    """Subclasses declare each column as `Ints`, `Floats` or `Bools`."""

    @classmethod
    def from_rows(cls, rows: Iterable[Sequence[Any]] = ()) -> Self:
        declared = fields(cls)
        columns = list(zip(*rows, strict=True)) or [()] * len(declared)
        return cls(*(np.array(values, _DTYPES[column.type]) for values, column in zip(columns, declared, strict=True)))

    @classmethod
    def concat(cls, tables: Sequence[Self]) -> Self:
        return cls(*(np.concatenate([getattr(table, column.name) for table in tables]) for column in fields(cls)))

    def take(self, rows: Ints | Bools | slice) -> Self:
        return type(self)(*(getattr(self, column.name)[rows] for column in fields(self)))

    def __len__(self) -> int:
        return len(getattr(self, fields(self)[0].name))
