"""Read arrays, sparse matrices and data frames into one numeric form."""

import re
from dataclasses import dataclass, field, replace
from decimal import Decimal
from numbers import Integral, Real
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import check_array

from skbm import _ops as ops
from skbm._ops import Array

_DATE_TEXT = re.compile(r"\d{4}[-/]\d\d?([-/]\d\d?)?([ T].*)?|\d\d?[-/.]\d\d?[-/.]\d{2,4}( .*)?")
DATE_ADVICE = "Drop it, or derive numbers or categories from it, such as the year or the weekday."


@dataclass
class Table:
    """A matrix of numbers with NaN for missing cells; text cells hold an index into `labels`."""

    values: Any
    names: list[Any] | None = None
    labels: dict[int, list[str]] = field(default_factory=dict)
    #: Columns that have a category dtype.
    categorical: set[int] = field(default_factory=set)
    #: "bool" or "int", for columns of objects that are all of that type.
    cell_types: dict[int, str] = field(default_factory=dict)

    def describe(self, column: int) -> str:
        return f"Column {column if self.names is None else self.names[column]!r}"

    @property
    def float_type(self) -> Any:
        """The precision that results are given in."""
        return np.float32 if self.values.dtype == np.float32 else np.float64

    def dense(self, rows: Any) -> Array:
        """Return some rows as a dense array, which may be a view of the user's."""
        block = self.values[rows]
        return block.toarray() if sparse.issparse(block) else np.asarray(block)


def frame_library(X: Any) -> str | None:
    """Return "pandas" or "polars" if `X` is one of their data frames."""
    for cls in type(X).__mro__:
        if cls.__name__ == "DataFrame" and cls.__module__.startswith(("pandas", "polars")):
            return cls.__module__[:6]
    return None


def frame_columns(frame: Any) -> list[Any]:
    if frame_library(frame) == "polars":
        return frame.get_columns()
    return [series for _, series in frame.items()]


def is_category(dtype: Any) -> bool:
    return str(dtype).startswith(("category", "Categorical", "Enum"))


def read_table(X: Any) -> Table:
    """Read `X`, without copying it if it is already a numeric array or a CSR matrix."""
    library = frame_library(X)
    if library == "pandas" and all(dtype.kind in "biuf" for dtype in set(X.dtypes)):
        return Table(_numbers(X, [np.float64, np.float32]), list(X.columns))
    if library:
        return _read_columns(frame_columns(X), list(X.columns))
    if isinstance(X, np.ma.MaskedArray):
        X = np.ma.filled(X.astype(float), np.nan)
    if not sparse.issparse(X):
        array = np.asarray(X if ops.device_of(X) is None else ops.to_host(X))
        if array.dtype.kind in "OSUMm" and array.ndim == 2:
            cells = array if isinstance(X, np.ndarray) else np.array(X, dtype=object)
            return _read_columns(list(cells.T), None)
        X = array
    return Table(_numbers(X, "numeric"))


def aligned(table: Table, labels: dict[int, tuple[str, ...]], ignored: set[int]) -> Table:
    """Return the table with its text numbered as in `labels`; a new label becomes -1."""
    if not labels and not table.labels:
        return table
    values = np.array(table.dense(slice(None)), dtype=np.float64)
    for at in {*labels, *table.labels}:
        present = ~np.isnan(values[:, at])
        if at in ignored or not present.any():
            continue
        if at not in labels or at not in table.labels:
            now, then = ("text", "numbers") if at in table.labels else ("numbers", "text")
            raise ValueError(f"{table.describe(at)} holds {now}, but held {then} in fit.")
        fitted = {label: code for code, label in enumerate(labels[at])}
        codes = np.array([fitted.get(label, -1.0) for label in table.labels[at]])
        values[present, at] = codes[values[present, at].astype(int)]
    return replace(table, values=values, labels={at: list(v) for at, v in labels.items()})


def joined(first: Table, second: Table) -> Table:
    """Return the rows of two tables with the same columns, with their text numbered alike."""
    parts = [first.values, second.values]
    if not first.labels and not second.labels:
        if any(map(sparse.issparse, parts)):
            return replace(first, values=sparse.vstack(list(map(sparse.csr_array, parts)), "csr"))
        return replace(first, values=np.concatenate(parts))
    parts, labels = [table.dense(slice(None)).astype(float) for table in (first, second)], {}
    for at in {*first.labels, *second.labels}:
        labels[at] = sorted({*first.labels.get(at, ()), *second.labels.get(at, ())})
        for table, part in zip((first, second), parts, strict=True):
            present = ~np.isnan(part[:, at])
            if at in table.labels:
                codes = np.searchsorted(labels[at], table.labels[at])
                part[present, at] = codes[part[present, at].astype(int)]
            elif present.any():
                raise ValueError(
                    f"{first.describe(at)} holds text in one part of the data and numbers in "
                    "another."
                )
    return replace(first, values=np.concatenate(parts), labels=labels)


def single_row(row: Any, names: list[Any] | None, n_columns: int) -> Table:
    """Read one row: a sequence, a series, a one-row frame, or a mapping of some columns."""
    if frame_library(row) and len(row) == 1:
        row = {
            name: series.to_list()[0]
            for name, series in zip(row.columns, frame_columns(row), strict=True)
        }
    if hasattr(row, "keys"):
        cells, known = dict(row), names or list(range(n_columns))
        if names is None and len(cells) == n_columns:
            known = list(cells) if set(cells) != set(known) else known
        unknown = [name for name in cells if name not in known]
        if unknown:
            raise ValueError(f"`given` names {unknown[0]!r}, which is not a column.")
        row = [cells.get(name) for name in known]
    array = np.array(row.toarray() if sparse.issparse(row) else row, dtype=object, ndmin=2)
    if array.shape != (1, n_columns):
        raise ValueError(
            f"`given` must be one row of {n_columns} features; got shape {array.shape}."
        )
    return replace(read_table(array), names=names)


def _numbers(X: Any, dtype: Any) -> Any:
    if type(X) is np.ndarray and X.ndim == 2 and X.size and X.dtype.kind in "biuf":
        return X
    # Infinity is looked for later, a block at a time, where its column can be named.
    return check_array(X, accept_sparse="csr", dtype=dtype, ensure_all_finite=False, input_name="X")


def _read_columns(columns: list[Any], names: list[Any] | None) -> Table:
    single = all(str(column.dtype).lower() == "float32" for column in columns)
    shape = (len(columns[0]) if columns else 0, len(columns))
    table = Table(_numbers(np.empty(shape, np.float32 if single else np.float64), None), names)
    for at, column in enumerate(columns):
        dtype = str(column.dtype).lower()
        if dtype.startswith(("date", "time", "duration", "period")):
            raise ValueError(f"{table.describe(at)} holds dates or times. {DATE_ADVICE}")
        if re.fullmatch(r"(float|u?int)\d+", dtype):
            table.values[:, at] = np.asarray(column, dtype=float)
            continue
        if is_category(column.dtype):
            table.categorical.add(at)
        _read_cells(table, at, list(column) if names is None else column.to_list())
    return table


def _read_cells(table: Table, at: int, cells: list[Any]) -> None:
    """Fill one column of the table from Python objects."""
    for kind in set(map(type, cells)) if at not in table.categorical else ():
        if kind.__name__ in ("date", "datetime", "time", "timedelta", "Timestamp", "datetime64"):
            raise ValueError(f"{table.describe(at)} holds dates or times. {DATE_ADVICE}")
        if not issubclass(kind, (str, *_NUMBERS)) and kind.__name__ not in _MISSING_TYPES:
            raise TypeError(
                f"{table.describe(at)} holds a {kind.__name__}: each cell of the argument "
                "must be a string or a real number."
            )
    distinct = dict.fromkeys(cells, np.nan)
    present = [
        cell for cell in distinct if type(cell).__name__ not in _MISSING_TYPES and cell == cell
    ]
    if all(isinstance(cell, _NUMBERS) for cell in present):
        distinct.update({cell: float(cell) for cell in present})
        for name, kinds in (("int", Integral), ("bool", (bool, np.bool_))):
            if present and all(isinstance(cell, kinds) for cell in present):
                table.cell_types[at] = name
    else:
        table.labels[at] = sorted({str(cell) for cell in present})
        codes = {label: code for code, label in enumerate(table.labels[at])}
        distinct.update({cell: codes[str(cell)] for cell in present})
    table.values[:, at] = np.fromiter(map(distinct.__getitem__, cells), float, len(cells))


def looks_like_dates(labels: list[str]) -> bool:
    return all(_DATE_TEXT.fullmatch(label) for label in labels)


_NUMBERS = (Real, Decimal, np.bool_)
_MISSING_TYPES = ("NoneType", "NAType", "NaTType")
