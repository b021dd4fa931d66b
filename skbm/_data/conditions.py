"""Read the `given` of `sample`: rows of exact values, ranges and sets."""

from collections.abc import Callable, Hashable, Mapping, Set
from numbers import Real
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse

from skbm._data.encoding import Encoded, Encoding
from skbm._data.frames import Table, frame_columns, frame_library, read_cells
from skbm._ops import Array


class Test(NamedTuple):
    column: int
    #: Says which of the column's cells meet a condition.
    accepts: Callable[[Array], Array]


class Given(NamedTuple):
    #: The exact cells, with NaN in those to draw.
    rows: Encoded
    #: The conditions of each row that has any.
    tests: dict[int, list[Test]]


def read_given(given: Any, encoding: Encoding, names: list[Hashable] | None) -> Given:
    cells = _cells({} if given is None else given, names, len(encoding.columns))
    tests: dict[int, list[Test]] = {}
    for (row, at), cell in np.ndenumerate(cells):
        if isinstance(cell, tuple | list | Set | range):
            tests.setdefault(row, []).append(_test(cell, at, encoding, names))
            cells[row, at] = None
    return Given(_encoded(cells, encoding, names), tests)


def _encoded(cells: Array, encoding: Encoding, names: list[Hashable] | None) -> Encoded:
    table = encoding.aligned(read_cells(cells, names))
    rows = encoding.encode(table, slice(None), np.float64)
    if rows.unseen is not None:
        column = table.describe(int(encoding.column_of[rows.unseen.any(axis=0).argmax()]))
        raise ValueError(f"{column} of `given` has a value that fit never saw.")
    return rows


def _test(condition: Any, at: int, encoding: Encoding, names: list[Hashable] | None) -> Test:
    column, name = encoding.columns[at], Table(None, names).describe(at)
    if isinstance(condition, tuple) and not column.labels:
        if len(condition) != 2 or not all(isinstance(end, Real | None) for end in condition):
            raise ValueError(
                f"{name} of `given` is {condition!r}. A range is (low, high), with None for an "
                "open end, and a choice of values is a set."
            )
        low = -np.inf if condition[0] is None else condition[0]
        high = np.inf if condition[1] is None else condition[1]
        if not max(low, column.low) <= min(high, column.high) and column.kind != "gaussian":
            raise ValueError(
                f"{name} of `given` asks for {condition!r}, but fit saw values from "
                f"{column.low:g} to {column.high:g}."
            )
        return Test(at, lambda cells: (cells >= low) & (cells <= high))
    if not len(condition):
        raise ValueError(f"{name} of `given` is an empty set.")
    members = np.full((len(condition), len(encoding.columns)), None)
    members[:, at] = list(condition)
    codes = _encoded(members, encoding, names).cells[:, at]
    return Test(at, lambda cells: np.isin(cells, codes))


def _cells(given: Any, names: list[Hashable] | None, n_columns: int) -> Array:
    """Return `given` as (rows, columns) objects."""
    rows: Any = given.toarray() if sparse.issparse(given) else given
    if frame_library(given):
        keys, columns = frame_columns(given)
        lists = [nw.from_native(column, series_only=True).to_list() for column in columns]
        rows = [dict(zip(keys, row, strict=True)) for row in zip(*lists, strict=True)]
    elif hasattr(given, "keys"):
        rows = [given]
    elif not hasattr(rows, "__len__") or not all(map(_is_row, rows)):
        rows = [rows]
    cells = np.full((len(rows), n_columns), None)
    for target, row in zip(cells, rows, strict=True):
        row = _in_order(dict(row), names, n_columns) if hasattr(row, "keys") else row
        if isinstance(row, str) or not hasattr(row, "__len__") or len(row) != n_columns:
            raise ValueError(f"Each row of `given` must have {n_columns} features; got {row!r}.")
        target[:] = np.fromiter(row, object)
    if not len(cells):
        raise ValueError("`given` has no rows.")
    return cells


def _is_row(value: object) -> bool:
    return isinstance(value, list | tuple | np.ndarray) or hasattr(value, "keys")


def _in_order(
    cells: Mapping[Hashable, object], names: list[Hashable] | None, n_columns: int
) -> list[object]:
    known = names or list(range(n_columns))
    if names is None and len(cells) == n_columns and set(cells) != set(known):
        known = list(cells)
    unknown = cells.keys() - set(known)
    if unknown:
        raise ValueError(f"`given` names {unknown.pop()!r}, which is not a column.")
    return [cells.get(name) for name in known]
