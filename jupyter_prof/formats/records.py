"""The model's dataclasses as JSON, led by their type annotations, so that a new field needs no code here.

A field that a file lacks takes its default, so a table's new column has to be `optional`.
"""

import math
import re
import types
from contextlib import suppress
from dataclasses import MISSING, fields, is_dataclass
from functools import cache
from numbers import Integral, Real
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

import numpy as np
from numpy.typing import NDArray

from jupyter_prof.formats.container import DamageError
from jupyter_prof.formats.source import InputFile
from jupyter_prof.model.columns import Bools, Floats, Ints, Table

COLUMN_TYPES: dict[object, str] = {Ints: "i8", Floats: "f8", Bools: "b1"}
_EXACT_IN_JSON = 2**53
_SCALARS = (str, int, float, bool)

Column = NDArray[Any]


@cache
def declared(record: type) -> dict[str, Any]:
    """The type of each field."""
    hints = get_type_hints(record)
    return {each.name: hints[each.name] for each in fields(record) if each.init}


def is_table(hint: Any) -> bool:
    return isinstance(hint, type) and issubclass(hint, Table)


def _present(hint: Any) -> Any:
    """`X` for `X | None`, and `None` for any other type."""
    if get_origin(hint) not in (types.UnionType, Union):
        return None
    (present,) = (each for each in get_args(hint) if each is not type(None))
    return present


def _item_types(hint: Any, count: int) -> list[Any]:
    arguments = get_args(hint)
    return [arguments[0]] * count if get_origin(hint) is list or arguments[-1] is ... else list(arguments)


def to_json(value: Any, hint: Any, columns: list[tuple[str, Column]]) -> Any:
    """A table's columns are added to `columns`, and it becomes their positions there."""
    if hint in _SCALARS:
        return hint(value)
    if hint is Any:
        return _plain_to_json(value)
    if is_table(hint):
        kinds = {name: COLUMN_TYPES[each] for name, each in declared(hint).items() if name in value.columns()}
        first = len(columns)
        columns += [(kind, getattr(value, name)) for name, kind in kinds.items()]
        return {name: first + offset for offset, name in enumerate(kinds)}
    if isinstance(hint, type) and is_dataclass(hint):
        return {name: to_json(getattr(value, name), each, columns) for name, each in declared(hint).items()}
    if present := _present(hint):
        return None if value is None else to_json(value, present, columns)
    if get_origin(hint) in (tuple, list):
        return [to_json(item, each, columns) for item, each in zip(value, _item_types(hint, len(value)), strict=True)]
    if get_origin(hint) is dict:
        return {str(key): to_json(item, get_args(hint)[1], columns) for key, item in value.items()}
    if get_origin(hint) is Literal:
        return str(value)
    raise TypeError(f"A field of type {hint} cannot be saved.")


def _plain_to_json(value: Any) -> Any:
    """JSON's objects are kept for tagging what JSON itself cannot hold."""
    if value is None or isinstance(value, bool | str):
        return value
    if isinstance(value, np.bool_):
        return bool(value)
    if isinstance(value, Integral):
        return int(value) if abs(int(value)) <= _EXACT_IN_JSON else {"int": hex(int(value))}
    if isinstance(value, Real):
        return float(value) if math.isfinite(value) else {"float": str(float(value))}
    if isinstance(value, list):
        return [_plain_to_json(item) for item in value]
    if isinstance(value, tuple):
        return {"tuple": [_plain_to_json(item) for item in value]}
    if isinstance(value, dict):
        return {"dict": [[_plain_to_json(key), _plain_to_json(item)] for key, item in value.items()]}
    return str(value)


class Reader:
    """Checks the type of everything that it reads."""

    def __init__(self, file: InputFile, columns: list[Column]) -> None:
        self._file, self._columns = file, columns
        self.unknown: set[str] = set()
        """The fields that a later release has added."""

    def read(self, data: Any, hint: Any, place: str) -> Any:
        if hint in _SCALARS:
            return _scalar(data, hint, place)
        if hint is Any:
            return self._plain(data, place, 0)
        if is_table(hint):
            return self._table(_expect(data, dict, place), hint, place)
        if isinstance(hint, type) and is_dataclass(hint):
            return self._record(_expect(data, dict, place), hint, place)
        if present := _present(hint):
            return None if data is None else self.read(data, present, place)
        if get_origin(hint) in (tuple, list):
            hints = _item_types(hint, len(_expect(data, list, place)))
            if len(hints) != len(data):
                raise DamageError(f"{place} has the wrong length")
            return get_origin(hint)(self.read(item, each, place) for item, each in zip(data, hints, strict=True))
        if get_origin(hint) is dict:
            return {key: self.read(item, get_args(hint)[1], place) for key, item in _expect(data, dict, place).items()}
        # A later release may allow more values in a `Literal`.
        return _expect(data, str, place)

    def _known(self, data: dict[str, Any], record: type, place: str) -> dict[str, Any]:
        hints = declared(record)
        if not data.keys() <= hints.keys():
            self.unknown.update(f"{place}.{name}" for name in data if name not in hints)
        return hints

    def _record(self, data: dict[str, Any], record: type, place: str) -> Any:
        hints = self._known(data, record, place)
        values = {name: self.read(data[name], each, f"{place}.{name}") for name, each in hints.items() if name in data}
        if len(values) < len(hints):
            for each in fields(record):
                if each.name not in values and each.default is MISSING and each.default_factory is MISSING:
                    raise DamageError(f"{place}.{each.name} is missing")
        return record(**values)

    def _table(self, data: dict[str, Any], table: type, place: str) -> Any:
        hints, values = self._known(data, table, place), {}
        for name in hints.keys() & data.keys():
            if not 0 <= _expect(data[name], int, f"{place}.{name}") < len(self._columns):
                raise DamageError(f"{place}.{name} is missing")
            values[name] = self._columns[data[name]]
            if values[name].dtype != np.dtype(COLUMN_TYPES[hints[name]]):
                raise DamageError(f"{place}.{name} has the wrong type")
        lengths = {len(column) for column in values.values()}
        if len(lengths) > 1:
            raise DamageError(f"the columns of {place} differ in length")
        for each in fields(table):
            if each.name not in values and "absent" not in each.metadata:
                raise DamageError(f"{place}.{each.name} is missing")
        return table(**values)

    def _plain(self, data: Any, place: str, depth: int) -> Any:
        if not isinstance(data, list | dict):
            return data
        self._file.check_nesting(depth)
        match data:
            case list():
                return [self._plain(item, place, depth + 1) for item in data]
            case {"float": "nan" | "inf" | "-inf" as text}:
                return float(text)
            case {"tuple": list(items)}:
                return tuple(self._plain(item, place, depth + 1) for item in items)
            case {"int": str(text)} if re.fullmatch("-?0x[0-9a-f]+", text):
                return int(text, 16)
            case {"dict": list(pairs)} if all(type(pair) is list and len(pair) == 2 for pair in pairs):
                # A key that cannot be hashed raises TypeError.
                with suppress(TypeError):
                    return {
                        self._plain(key, place, depth + 1): self._plain(item, place, depth + 1) for key, item in pairs
                    }
        raise DamageError(f"{place} is not a plain value")


def _expect(data: Any, kind: type, place: str) -> Any:
    if type(data) is not kind:
        raise DamageError(f"{place} has the wrong type")
    return data


def _scalar(data: Any, kind: type, place: str) -> Any:
    if type(data) is int and kind in (int, float):
        if data.bit_length() > 63:
            raise DamageError(f"{place} is out of range")
        return kind(data)
    return _expect(data, kind, place)
