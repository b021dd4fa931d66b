"""Hand values back in the container, labels and dtypes that the user gave."""

from importlib import import_module
from typing import Any

import numpy as np
from scipy import sparse

from skbm._core.ops import Array
from skbm._data.tables import Table, frame_columns, frame_library, is_category

#: A container described in built-ins only, so that it can be saved with a model.
Layout = dict[str, Any]
Labels = dict[int, tuple[str, ...]]


def layout_of(X: Any, table: Table) -> Layout:
    library = frame_library(X)
    dtypes = [_plain_dtype(dtype, library) for dtype in X.dtypes] if library else None
    return {
        "library": library,
        "names": table.names and [_plain(name) for name in table.names],
        "dtypes": dtypes,
        "cell_types": table.cell_types,
    }


def _plain(value: Any) -> Any:
    return value if type(value) in (bool, int, float) else str(value)


def _plain_dtype(dtype: Any, library: str | None) -> tuple[str, list[Any] | None, bool]:
    """Return a dtype's name, its categories if it lists them, and whether they are ordered."""
    if library == "polars":
        name = str(dtype.base_type())
        return name, dtype.categories.to_list() if name == "Enum" else None, True
    if is_category(dtype):
        return "category", [_plain(label) for label in dtype.categories.tolist()], dtype.ordered
    return str(getattr(dtype, "subtype", dtype)), None, False


def write_rows(values: Array, labels: Labels, layout: Layout, as_fitted: bool = True) -> Any:
    """Return new rows as a frame like the fitted one, else as an array.

    Unless `as_fitted`, numbers stay as they are, and a table of numbers is an array.
    """
    library = layout["library"]
    if not labels and not (library and as_fitted):
        return values
    columns = []
    for at, column in enumerate(values.T):
        dtype = layout["dtypes"][at] if library else ("object", None, False)
        cell_type = layout["cell_types"].get(at, dtype[0])
        if at not in labels and not as_fitted:
            dtype, cell_type = ("Float64" if library == "polars" else "float64", None, False), ""
        cells = _cells(column, labels.get(at), cell_type)
        columns.append(_series(library, layout["names"][at], cells, dtype) if library else cells)
    if library is None:
        return np.array(columns, dtype=object).T
    module = import_module(library)
    return module.DataFrame(columns) if library == "polars" else module.concat(columns, axis=1)


def fill_holes(
    X: Any, table: Table, holes: Any, fills: Array, labels: Labels, fitted: Layout
) -> Any:
    """Return a copy of `X` with `fills` at the (rows, columns) of `holes`."""
    rows, columns = holes
    library = frame_library(X)
    if sparse.issparse(table.values) and not library:
        filled = table.values.copy()
        filled.sum_duplicates()
        if len(fills):
            filled[rows, columns] = fills
        return filled
    if not library and not labels:
        filled = np.array(table.values)
        filled[rows, columns] = fills
        return filled
    layout = layout_of(X, table)
    filled = (
        np.array(X, dtype=object) if not library else X.clone() if library == "polars" else X.copy()
    )
    series = frame_columns(X) if library else []
    for at in np.unique(columns).tolist():
        here = columns == at
        dtype = layout["dtypes"][at] if library else ("object", None, False)
        if library and library == fitted["library"] and here.sum() == len(filled):
            # A column of nothing but holes has no dtype of its own to speak of.
            dtype = fitted["dtypes"][at] if at in labels or dtype[0] == "Null" else dtype
        elif library and at in labels and dtype[0].lower().startswith(("float", "null")):
            dtype = ("String" if library == "polars" else "object", None, False)
        cell_type = (fitted["cell_types"] | table.cell_types).get(at, dtype[0])
        new = _cells(fills[here], labels.get(at), dtype[0] if dtype[0] != "object" else cell_type)
        if not library:
            filled[rows[here], at] = new
            continue
        cells = series[at].to_list()
        for row, cell in zip(rows[here].tolist(), new, strict=True):
            cells[row] = cell
        column = _series(library, layout["names"][at], cells, dtype)
        if library == "polars":
            filled.replace_column(at, column)
        elif dtype[0] == "category" and column.cat.categories.tolist() == layout["dtypes"][at][1]:
            filled.isetitem(
                at, type(column.array).from_codes(column.cat.codes, dtype=X.dtypes.iloc[at])
            )
        else:
            filled.isetitem(at, column.set_axis(X.index))
    return filled


def _cells(values: Array, labels: tuple[str, ...] | None, type_name: str) -> list[Any]:
    """Return values as the Python objects that a column of that type holds."""
    if labels is not None:
        return [labels[code] for code in values.astype(int).tolist()]
    type_name = type_name.lower().partition("[")[0]
    if type_name.startswith("bool"):
        return (values > 0.5).tolist()
    if type_name.startswith(("int", "uint")):
        limits = np.iinfo(type_name if type_name != "int128" else "int64")
        return [min(max(round(value), limits.min), limits.max) for value in values.tolist()]
    return values.tolist()


def _series(library: str, name: Any, cells: list[Any], dtype: Any) -> Any:
    module = import_module(library)
    type_name, categories, ordered = dtype
    if categories is not None:
        cells = [_plain(cell) for cell in cells]
        categories = list(dict.fromkeys([*categories, *cells]))
    if library == "polars":
        kind = module.Enum(categories) if categories is not None else getattr(module, type_name)
        return module.Series(
            name, cells, None if type_name in ("Null", "Decimal") else kind, strict=False
        )
    kind = type_name if categories is None else module.CategoricalDtype(categories, ordered)
    return module.Series(cells, name=name, dtype=kind)
