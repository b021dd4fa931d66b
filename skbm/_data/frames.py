"""Read arrays, sparse matrices and data frames into one numeric form."""

import warnings
from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date, time, timedelta
from decimal import Decimal
from numbers import Integral, Real
from typing import Any
from uuid import UUID

import narwhals.stable.v2 as nw
import numpy as np
from narwhals.dependencies import get_pandas
from scipy import sparse
from sklearn.utils import check_array

from skbm import _ops as ops
from skbm._ops import Array

DATE_ADVICE = "Drop it, or derive numbers or categories from it, such as the year or the weekday."
#: From here on, float64 cannot tell neighbouring integers apart.
_LARGE_INTEGER = 2**53
_NUMBERS = (Real, Decimal, np.bool_)
_CELLS = (str, UUID, *_NUMBERS)
_DATES = (date, time, timedelta, np.datetime64, np.timedelta64)

Labels = Mapping[int, Sequence[str]]


@dataclass
class Table:
    """A matrix of numbers with NaN for missing cells; text cells hold an index into `labels`."""

    #: An array or a CSR matrix; SciPy ships no types for the second.
    values: Any
    names: list[Hashable] | None = None
    labels: dict[int, list[str]] = field(default_factory=dict)
    #: Columns that have a category dtype.
    categorical: set[int] = field(default_factory=set)
    #: "text", "decimal", "date" or the name of a NumPy dtype. A plain array lists none, nor does
    #: a column with neither values nor a telling dtype. Labels of integer type are its digits.
    cell_types: dict[int, str] = field(default_factory=dict)
    #: Whether the cells that a sparse matrix does not store are missing, rather than 0.
    absent_is_missing: bool = False

    def describe(self, column: int) -> str:
        return f"Column {column if self.names is None else self.names[column]!r}"

    @property
    def float_type(self) -> type[np.floating]:
        """The precision that results are given in."""
        return np.float32 if self.values.dtype == np.float32 else np.float64

    def dense(self, rows: Array | slice | tuple[Array | slice, slice]) -> Array:
        """Return some rows as a dense array, which may be a view of the user's."""
        return self._dense(self.values[rows])

    def _dense(self, block: Any) -> Array:
        cells = block.toarray() if sparse.issparse(block) else np.asarray(block)
        if self.absent_is_missing:
            cells[cells == 0] = np.nan
        return cells

    def columns(self, rows: Array, columns: list[int]) -> Array:
        """Return some cells as a dense array, without making their whole rows dense."""
        if sparse.issparse(self.values):
            return self._dense(self.values[rows][:, columns])
        return self._dense(self.values[rows[:, None], columns])

    def cells(self, rows: Array, columns: Array) -> Array:
        """Return the cell at each pair of positions."""
        return self._dense(self.values[rows, columns]).ravel()

    def with_missing(self, marker: float) -> "Table":
        """Return the table with the numbers that equal `marker` missing, as NaN already is."""
        if marker != marker:
            return self
        values = self.values.astype(self.float_type)
        if not sparse.issparse(values):
            is_number = ~np.isin(np.arange(values.shape[1]), list(self.labels))
            values[(values == marker) & is_number] = np.nan
            return replace(self, values=values)
        values.sum_duplicates()
        if marker:
            values.data[values.data == marker] = np.nan
        else:
            values.data[np.isnan(values.data)] = 0
            values.eliminate_zeros()
        return replace(self, values=values, absent_is_missing=not marker)

    def incomplete_columns(self) -> list[int]:
        if self.absent_is_missing:
            counts = np.bincount(self.values.indices, minlength=self.values.shape[1])
            return np.flatnonzero(counts < self.values.shape[0]).tolist()
        if sparse.issparse(self.values):
            return np.unique(self.values.indices[np.isnan(self.values.data)]).tolist()
        return np.flatnonzero(np.isnan(self.values.max(axis=0))).tolist()

    def empty_columns(self) -> list[int]:
        if sparse.issparse(self.values):
            return []
        return np.flatnonzero(np.isnan(np.fmax.reduce(self.values, axis=0))).tolist()


def frame_library(X: object) -> str | None:
    """Return "pandas", "polars" or "pyarrow" if `X` is one of their tables."""
    if nw.dependencies.is_pandas_dataframe(X):
        return "pandas"
    if nw.dependencies.is_polars_dataframe(X):
        return "polars"
    return "pyarrow" if nw.dependencies.is_pyarrow_table(X) else None


def frame_columns(frame: Any) -> tuple[list[Hashable], list[Any]]:
    """Return a frame's names, and its columns as its own library holds them."""
    if frame_library(frame) == "pandas":  # Only here may names repeat, or be other than text.
        return frame.columns.tolist(), [column for _, column in frame.items()]
    wrapped = nw.from_native(frame, eager_only=True)
    return list(wrapped.columns), [column.to_native() for column in wrapped.iter_columns()]


def read_table(X: Any, *, allow_dates: bool = False) -> Table:
    """Read `X`, without copying it if it is already a numeric array or a CSR matrix.

    With `allow_dates`, a column of dates or times is read as missing cells, and not refused.
    """
    X = ops.to_host(X) if ops.is_dask_array(X) else X
    library = frame_library(X)
    if library == "pandas" and (table := _read_at_once(X)):
        return table
    if library:
        return _read_columns(*frame_columns(X), allow_dates)
    if isinstance(X, np.ma.MaskedArray):
        X = np.ma.filled(X.astype(float), np.nan)
    if not sparse.issparse(X):
        array = np.asarray(X if isinstance(X, list | tuple) else ops.to_host(X))
        kind = array.dtype.kind
        if array.ndim == 2 and (kind in "OSUMm" or (kind in "iu" and _is_large(array))):
            cells = array if isinstance(X, np.ndarray) or kind in "iu" else np.array(X, object)
            return _read_columns(None, list(cells.T), allow_dates)
        X = array
    return Table(_numbers(X))


def respellings(labels: Sequence[str], known: Collection[str]) -> list[str]:
    """Replace each label that differs from just one known label in case or outer spaces."""
    exact, alike = set(known), dict[str, list[str]]()
    for label in exact if not exact.issuperset(labels) else ():
        alike.setdefault(label.strip().casefold(), []).append(label)
    matches = [alike.get(label.strip().casefold(), []) for label in labels]
    return [m[0] if len(m) == 1 else label for label, m in zip(labels, matches, strict=True)]


def as_labels(numbers: Array) -> tuple[list[str], Array]:
    """Return the distinct numbers as text, and each cell's place among them."""
    distinct, codes = np.unique(numbers, return_inverse=True)
    return [str(number).removesuffix(".0") for number in distinct.tolist()], codes


def aligned(table: Table, labels: Labels, ignored: Collection[int], grow: bool = False) -> Table:
    """Return the table with its text numbered as in `labels`; a new label becomes -1.

    With `grow`, new labels join the known ones instead. `ignored` columns had no values.
    """
    if not labels and not table.labels:
        return table
    values = np.array(table.dense(slice(None)), dtype=np.float64)
    result = {at: list(known) for at, known in labels.items()}
    for at in sorted({*labels, *table.labels}):
        present = ~np.isnan(values[:, at])
        if at in ignored and grow:
            result[at] = table.labels[at]
        if at in ignored or not present.any():
            continue
        if at in table.labels:
            own, codes = table.labels[at], values[present, at].astype(int)
        else:
            # A part of a file in which the labels happen to be digits is read as numbers.
            own, codes = as_labels(values[present, at])
            if not any(label.lstrip("-").isdigit() for label in labels[at]):
                raise ValueError(f"{table.describe(at)} holds numbers, but held text in fit.")
        if at in labels:
            own = respellings(own, labels[at])
            result[at] = sorted({*labels[at], *own}) if grow else result[at]
            code_of = {label: code for code, label in enumerate(result[at])}
            meanings = np.array([code_of.get(label, -1.0) for label in own])
            if (meanings < 0).all():
                warnings.warn(
                    f"{table.describe(at)} has only labels that fit never saw, such as "
                    f"{own[:3]}; it saw {result[at][:3]}. They count as unseen categories.",
                    stacklevel=2,
                )
        elif table.cell_types.get(at, "text") != "text":
            meanings = np.array(own, dtype=float)
        else:
            examples = sorted(own, key=lambda label: label.replace(".", "").isdigit())[:3]
            raise ValueError(
                f"{table.describe(at)} holds text, but held numbers in fit. If {examples} are "
                "numbers stored as text, convert them, with NaN for missing cells."
            )
        values[present, at] = meanings[codes]
    return replace(table, values=values, labels=result, absent_is_missing=False)


def joined(first: Table, second: Table) -> Table:
    """Return the rows of two tables with the same columns, with their text numbered alike."""
    if first.labels or second.labels:
        second = aligned(second, first.labels, first.empty_columns(), grow=True)
        first = aligned(first, second.labels, ())
    parts = [first.values, second.values]
    if first.absent_is_missing != second.absent_is_missing:
        first = replace(first, values=first.dense(slice(None)), absent_is_missing=False)
        parts = [first.values, second.dense(slice(None))]
    if any(map(sparse.issparse, parts)):
        return replace(first, values=sparse.vstack(list(map(sparse.csr_array, parts)), "csr"))
    return replace(first, values=np.concatenate(parts))


def read_cells(cells: Array, names: list[Hashable] | None) -> Table:
    """Read a matrix of objects."""
    return _read_columns(names, list(cells.T), allow_dates=False)


def _numbers(X: Any) -> Array | sparse.csr_array:
    if type(X) is np.ndarray and X.ndim == 2 and X.size and X.dtype.kind in "biuf":
        return X
    # Infinity is looked for later, a block at a time, where its column can be named.
    return check_array(X, accept_sparse="csr", ensure_all_finite=False, input_name="X")


def _is_large(numbers: Array) -> bool:
    if numbers.itemsize < 8 or not numbers.size:
        return False
    low, high = np.fmin.reduce(numbers, axis=None), np.fmax.reduce(numbers, axis=None)
    return bool(high >= _LARGE_INTEGER or low <= -_LARGE_INTEGER)


def _read_at_once(frame: Any) -> Table | None:
    """Read a pandas frame of plain numbers as the array or sparse matrix that it is."""
    dtypes = frame.dtypes.tolist()
    distinct, sparse_type = set(dtypes), get_pandas().SparseDtype
    if not distinct or any(dtype.kind not in "biuf" for dtype in distinct):
        return None
    if all(isinstance(dtype, np.dtype) for dtype in distinct):
        single = np.result_type(*distinct) == np.float32
        values = frame.to_numpy(np.float32 if single else np.float64)
        if any(dtype.kind in "iu" for dtype in distinct) and _is_large(values):
            return None
    elif all(
        isinstance(dtype, sparse_type)
        and dtype.fill_value is not get_pandas().NA
        and dtype.fill_value == 0
        for dtype in distinct
    ):
        values = frame.sparse.to_coo()
    else:
        return None
    names = {dtype: getattr(dtype, "subtype", dtype).name for dtype in distinct}
    cell_types = dict(enumerate(map(names.__getitem__, dtypes)))
    return Table(_numbers(values), frame.columns.tolist(), cell_types=cell_types)


def _read_columns(names: list[Hashable] | None, columns: list[Any], allow_dates: bool) -> Table:
    shape = (len(columns[0]) if columns else 0, len(columns))
    table = Table(_numbers(np.empty(shape, order="F")), names)
    for at, column in enumerate(columns):
        if isinstance(column, np.ndarray):
            _read_cells(table, at, column)
        else:
            _read_series(table, at, column)
        if table.cell_types.get(at) == "date" and not allow_dates:
            raise ValueError(f"{table.describe(at)} holds dates or times. {DATE_ADVICE}")
    single = list(table.cell_types.values()) == ["float32"] * len(columns)
    return replace(table, values=table.values.astype(np.float32 if single else float, order="C"))


def _read_series(table: Table, at: int, column: Any) -> None:
    """Fill one column of the table from a frame's column."""
    pandas = get_pandas() if nw.dependencies.is_pandas_series(column) else None
    if pandas and isinstance(column.dtype, pandas.SparseDtype):
        column = column.sparse.to_dense()
    if pandas and isinstance(column.dtype, np.dtype) and column.dtype.kind in "biufO":
        return _read_cells(table, at, column.to_numpy())
    series = nw.from_native(column, series_only=True)
    dtype = series.dtype
    if dtype.is_temporal() or (pandas and isinstance(column.dtype, pandas.PeriodDtype)):
        table.values[:, at], table.cell_types[at] = np.nan, "date"
        return None
    if dtype.is_numeric() or dtype == nw.Boolean:
        plain = dtype.is_float() or dtype in (nw.Int64, nw.UInt64)
        table.values[:, at] = (series if plain else series.cast(nw.Float64)).to_numpy()
        name = type(dtype).__name__.lower()
        table.cell_types[at] = name.replace("boolean", "bool").replace("128", "64")
        if not (dtype.is_integer() and _is_large(table.values[:, at])):
            return None
    elif dtype in (nw.Categorical, nw.Enum):
        table.categorical.add(at)
    if dtype in (nw.String, nw.Categorical, nw.Enum):
        table.cell_types[at] = "text"
    if dtype.is_nested() or dtype == nw.Object:
        return _read_cells(table, at, np.fromiter(series.to_list(), object))
    return _read_distinct(table, at, *_factorized(series))


def _factorized(series: nw.Series[Any]) -> tuple[Array, list[Any]]:
    """Return each cell's place among the distinct values, or -1, and those values."""
    column = series.to_native()
    if series.implementation.is_polars():
        if series.null_count() == len(series):
            return np.full(len(series), -1), []
        codes = series.rank("dense").fill_null(0).to_numpy().astype(int) - 1
        examples = np.zeros(codes.max() + 2, int)
        examples[codes] = np.arange(len(codes))
        return codes, series[examples[:-1]].to_list()
    if series.implementation.is_pandas():
        if not isinstance(column.dtype, get_pandas().ArrowDtype):
            codes, distinct = column.factorize()
            return codes, distinct.tolist()
        column = column.array.__arrow_array__()
    encoded = column.dictionary_encode().combine_chunks()
    return encoded.indices.cast("int64").fill_null(-1).to_numpy(), encoded.dictionary.to_pylist()


def _read_cells(table: Table, at: int, cells: Array) -> None:
    """Fill one column of the table from a NumPy array of any dtype."""
    if cells.dtype.kind in "bf" or (cells.dtype.kind in "iu" and not _is_large(cells)):
        table.values[:, at], table.cell_types[at] = cells, cells.dtype.name
        return
    objects = list(cells) if cells.dtype.kind in "Mm" else cells.tolist()
    try:
        places = {cell: place for place, cell in enumerate(dict.fromkeys(objects))}
    except TypeError:
        raise _bad_cell(table, at, next(c for c in objects if not _is_plain(c))) from None
    _read_distinct(table, at, np.fromiter(map(places.__getitem__, objects), int), list(places))


def _read_distinct(table: Table, at: int, codes: Array, distinct: list[Any]) -> None:
    """Fill one column of the table with ``distinct[codes]``, where -1 is a missing cell."""
    used = np.bincount(codes + 1, minlength=len(distinct) + 1)[1:]
    places = [place for place in np.flatnonzero(used).tolist() if not _is_missing(distinct[place])]
    cells, meanings = [distinct[place] for place in places], np.full(len(distinct) + 1, np.nan)
    kinds, is_category = set(map(type, cells)), at in table.categorical
    are_labels = False
    if not is_category and any(issubclass(kind, _DATES) for kind in kinds):
        table.cell_types[at] = "date"
    elif not all(issubclass(kind, _NUMBERS) for kind in kinds):
        if not is_category and not all(issubclass(kind, _CELLS) for kind in kinds):
            raise _bad_cell(table, at, next(cell for cell in cells if not _is_plain(cell)))
        table.cell_types[at], are_labels = "text", True
    elif cells:
        meanings[places] = cells
        if kinds <= {bool, np.bool_}:
            table.cell_types[at] = "bool"
        elif all(issubclass(kind, Integral) for kind in kinds):
            table.cell_types[at] = "uint64" if max(cells) >= 2**63 else "int64"
            # Many large integers that stay apart as floats are measurements, not codes.
            measured = not is_category and 20 < len(cells) == len(np.unique(meanings[places]))
            are_labels = _is_large(meanings) and not measured
        else:
            table.cell_types[at] = "float64"
    if are_labels:
        table.labels[at] = sorted(set(map(str, cells)))
        code_of = {label: code for code, label in enumerate(table.labels[at])}
        meanings[places] = [code_of[str(cell)] for cell in cells]
    table.values[:, at] = meanings[codes]


def _is_missing(cell: object) -> bool:
    if cell is None or cell is getattr(get_pandas(), "NA", None):
        return True
    return cell != cell


def _is_plain(cell: object) -> bool:
    return isinstance(cell, _CELLS) or (isinstance(cell, Hashable) and _is_missing(cell))


def _bad_cell(table: Table, at: int, cell: object) -> TypeError:
    return TypeError(
        f"{table.describe(at)} holds a {type(cell).__name__}: each cell of the argument must be "
        "a string or a real number."
    )
