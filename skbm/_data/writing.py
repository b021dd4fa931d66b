"""Hand values back in the container, labels and dtypes that the user gave."""

from importlib import import_module
from typing import Any

import numpy as np
from scipy import sparse

from skbm._data.frames import Table, frame_columns, frame_library, is_category
from skbm._ops import Array

#: A container described in built-ins only, so that it can be saved with a model.
Layout = dict[str, Any]
Labels = dict[int, tuple[str, ...]]

_ANY_DTYPE = {"pandas": ("object", None, False), "polars": ("Null", None, False)}
_LOOSE_DTYPES = ("object", "category", "Null")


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
    value = value.item() if isinstance(value, np.generic) else value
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


def fill_missing(
    X: Any, table: Table, holes: Any, fills: Array, labels: Labels, fitted: Layout
) -> Any:
    """Return a copy of `X` with `fills` at the (rows, columns) of `missing cells`."""
    rows, columns = holes
    library = frame_library(X)
    if not library and not labels:
        filled = table.values.copy() if sparse.issparse(table.values) else np.array(table.values)
        if len(fills):
            filled[rows, columns] = fills
        return filled
    cell_types = fitted["cell_types"] | table.cell_types
    by_column = [(at, columns == at) for at in np.unique(columns).tolist()]
    if not library:
        filled = np.array(X, dtype=object)
        for at, here in by_column:
            filled[rows[here], at] = _cells(fills[here], labels.get(at), cell_types.get(at, ""))
        return filled
    frame, originals = X.clone() if library == "polars" else X.copy(), frame_columns(X)
    for at, here in by_column:
        original = originals[at]
        dtype = _plain_dtype(original.dtype, library)
        if here.sum() == len(original) and (at in labels or at in cell_types or dtype[0] == "Null"):
            # A column of nothing but missing cells has no dtype of its own to speak of.
            dtype = fitted["dtypes"][at] if library == fitted["library"] else _ANY_DTYPE[library]
        type_name = cell_types.get(at, dtype[0]) if dtype[0] in _LOOSE_DTYPES else dtype[0]
        cells = np.array(original.to_list(), dtype=object)
        cells[rows[here]] = _cells(fills[here], labels.get(at), type_name)
        column = _series(library, original.name, cells.tolist(), dtype)
        if library == "polars":
            frame.replace_column(at, column)
            continue
        if is_category(original.dtype) and dtype == _plain_dtype(column.dtype, library):
            # Categories such as intervals went through text, and now come back.
            column = column.cat.rename_categories(original.cat.categories)
        frame.isetitem(at, column.set_axis(X.index))
    return frame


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
