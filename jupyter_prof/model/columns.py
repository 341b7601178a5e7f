"""Tables as equally long NumPy columns."""

from collections.abc import Iterable, Sequence
from dataclasses import Field, dataclass, field, fields
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.int64]
Floats = NDArray[np.float64]
Bools = NDArray[np.bool_]
_DTYPES: dict[object, type] = {Ints: np.int64, Floats: np.float64, Bools: np.bool_}


def optional(absent: float) -> Any:
    """Declares a column that can be left out. Every row then reads `absent`, and the column takes no memory."""
    return field(default=None, metadata={"absent": absent})


def is_left_out(column: NDArray[Any]) -> bool:
    return column.base is not None and column.strides == (0,) and not column.flags.writeable


@dataclass(frozen=True, eq=False)
class Table:
    """Subclasses declare each column as `Ints`, `Floats` or `Bools`."""

    def __post_init__(self) -> None:
        for column in fields(self):
            if getattr(self, column.name) is None:
                absent: NDArray[Any] = np.array(column.metadata["absent"], _DTYPES[column.type])
                object.__setattr__(self, column.name, np.broadcast_to(absent, len(self)))

    @classmethod
    def from_rows(cls, rows: Iterable[Sequence[Any]] = ()) -> Self:
        declared = fields(cls)
        columns = list(zip(*rows, strict=True)) or [() for each in declared if "absent" not in each.metadata]
        return cls(*(np.array(values, _DTYPES[declared[index].type]) for index, values in enumerate(columns)))

    @classmethod
    def concat(cls, tables: Sequence[Self]) -> Self:
        names = [column.name for column in fields(cls) if any(table._has(column) for table in tables)]
        return cls(**{name: np.concatenate([getattr(table, name) for table in tables]) for name in names})

    def _has(self, column: Field[Any]) -> bool:
        return "absent" not in column.metadata or not is_left_out(getattr(self, column.name))

    def columns(self) -> dict[str, NDArray[Any]]:
        """Without those that are left out."""
        return {column.name: getattr(self, column.name) for column in fields(self) if self._has(column)}

    def take(self, rows: Ints | Bools | slice) -> Self:
        if isinstance(rows, np.ndarray) and rows.dtype == bool and rows.shape == (len(self),):
            rows = np.flatnonzero(rows)  # Once, and not for each column.
        return type(self)(**{name: column[rows] for name, column in self.columns().items()})

    def where(self, is_kept: Bools) -> Self:
        """As `take`, but with no copy if all rows are kept."""
        return self if is_kept.all() else self.take(is_kept)

    def __len__(self) -> int:
        return len(getattr(self, next(iter(self.__dataclass_fields__))))
