"""Hand values back in the container, labels and dtypes that the user gave.

Narwhals has one dtype for several of a library's own (nullable, sparse, Arrow-backed), so columns
are built by their own library, each like a template: the user's column, or a saved description.
"""

import re
from collections.abc import Hashable, Mapping, Sequence
from importlib import import_module
from typing import Any, TypedDict

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse

from skbm._data.frames import Labels, Table, as_labels, frame_columns, frame_library, respellings
from skbm._ops import Array

#: A column of pandas, polars or Arrow, none of which need be installed.
Native = Any
#: What `_template` needs to make a column of the same dtype, in built-ins.
Dtype = dict[str, Any]


class Layout(TypedDict):
    """A container described in built-ins only, so that it can be saved with a model."""

    library: str | None
    names: list[Hashable] | None
    #: The dtype of a pandas frame's names.
    names_dtype: str | None
    #: A column that is not listed takes the library's default for its cells.
    dtypes: dict[int, Dtype]
    cell_types: dict[int, str]
    #: Columns that have had no values so far.
    empty: list[int]


def array_layout() -> Layout:
    return Layout(library=None, names=None, names_dtype=None, dtypes={}, cell_types={}, empty=[])


def layout_of(X: Any, table: Table, earlier: Layout | None = None) -> Layout:
    """Describe `X`, or widen the layout of `earlier` data so that it can also hold `X`."""
    layout, library = array_layout(), frame_library(X)
    if library or table.cell_types or (earlier and earlier["cell_types"]):
        own = dict.fromkeys(range(table.values.shape[1]), table.values.dtype.name)
        layout["cell_types"] = dict(table.cell_types) or ({} if library else own)
        layout["empty"] = table.empty_columns()
    if library:
        names, columns = frame_columns(X)
        layout["library"], layout["names"] = library, list(map(_plain, names))
        layout["names_dtype"] = str(X.columns.dtype) if library == "pandas" else None
        layout["dtypes"] = {at: _described(library, column) for at, column in enumerate(columns)}
    return layout if earlier is None else _widened(earlier, layout)


def _widened(old: Layout, new: Layout) -> Layout:
    dtypes, cell_types = dict(old["dtypes"]), dict(old["cell_types"])
    was_empty, is_empty = set(old["empty"]), set(new["empty"])
    for at, now in new["cell_types"].items():
        if at in is_empty:
            continue
        before, kept = cell_types.get(at, "float64"), dtypes.pop(at, {})
        offered = new["dtypes"].get(at, {}) if new["library"] == old["library"] else {}
        if at in was_empty or (kept, before) == (offered, now):
            wide, kept = now, offered
        elif "text" in (before, now):
            wide = before
        else:
            wide = np.result_type(*(t.replace("decimal", "float64") for t in (before, now))).name
            if wide != before:
                kept = offered if wide == now else {}
        if "categories" in kept and "categories" in offered:
            # A list that covers the other keeps its order.
            lists = kept["categories"], offered["categories"]
            both = lists[1] if set(lists[0]) < set(lists[1]) else [*lists[0], *lists[1]]
            kept = kept | {"categories": list(dict.fromkeys(both))}
        cell_types[at] = wide
        dtypes |= {at: kept} if kept else {}
    return {
        **old,
        "dtypes": dtypes,
        "cell_types": cell_types,
        "empty": sorted(was_empty & is_empty),
    }


def layout_from_format_1(saved: Mapping[str, Any]) -> Layout:
    layout = array_layout()
    layout["library"], layout["names"] = saved["library"], saved.get("names")
    for at, (name, categories, ordered) in enumerate(saved.get("dtypes") or ()):
        if categories is not None:
            layout["dtypes"][at] = {"name": name, "categories": categories, "ordered": ordered}
        elif not re.match("decimal|dictionary|null", name.lower()):  # These lack their details.
            layout["dtypes"][at] = {"name": name}
        if number := re.match(r"bool|(u?int|float)(8|16|32|64)", name.lower()):
            layout["cell_types"][at] = number[0]
        elif re.match("str|large_str|categor|enum", name.lower()):
            is_text = not categories or isinstance(categories[0], str)
            layout["cell_types"][at] = "text" if is_text else "float64"
    for at, name in saved["cell_types"].items():
        layout["cell_types"][at] = np.dtype(name).name
    return layout


def write_rows(values: Array, labels: Labels, layout: Layout, as_fitted: bool = True) -> Any:
    """Return new rows as a frame like the fitted one, else as an array.

    Unless `as_fitted`, numbers stay as they are, and a table of numbers is an array.
    """
    library = layout["library"]
    if not labels and not (library and as_fitted):
        return values
    columns, templates = [], dict[str, Native]()
    for at, column in enumerate(values.T):
        cell_type, dtype = layout["cell_types"].get(at, "float64"), layout["dtypes"].get(at)
        if not as_fitted and at not in labels and cell_type != "text":
            cell_type, dtype = "float64", None
        if (key := repr(dtype)) not in templates:
            templates[key] = _template(library, dtype)
        present = np.flatnonzero(column == column)
        made = _column(library, templates[key], column[present], labels.get(at), cell_type)
        is_whole = len(present) == len(column)
        columns.append(made if is_whole else _with_gaps(library, made, present, len(column)))
    if library is None:
        return np.stack(columns, axis=1)
    module, names = import_module(library), layout["names"] or []
    if library != "pandas":
        make = module.DataFrame if library == "polars" else module.table
        return make(dict(zip(names, columns, strict=True)))
    frame = module.DataFrame(dict(enumerate(columns)))
    frame.columns = _pandas_index(names, layout["names_dtype"])
    return frame


def fill_missing(
    X: Any, table: Table, missing: tuple[Array, Array], fills: Array, labels: Labels, fitted: Layout
) -> Any:
    """Return a copy of `X` with `fills` at the (rows, columns) of `missing`."""
    rows, columns = missing
    library = frame_library(X)
    is_matrix = library == "pandas" and set(X.dtypes) in ({np.dtype("f4")}, {np.dtype("f8")})
    is_matrix = is_matrix and "bool" not in fitted["cell_types"].values()
    if not (labels or table.labels) and (not library or is_matrix):
        stays_sparse = sparse.issparse(table.values) and not table.absent_is_missing
        filled = table.values.copy() if stays_sparse else np.array(table.dense(slice(None)))
        if len(fills):
            filled[rows, columns] = fills
        if library:
            filled = import_module(library).DataFrame(filled, X.index, X.columns, copy=False)
            filled.attrs = X.attrs
        return filled
    X = X if library else np.array(table.dense(slice(None)) if sparse.issparse(X) else X, object)
    originals, replacements = columns_of(X), {}
    order, counts = np.argsort(columns, kind="stable"), np.bincount(columns)
    for at, here in enumerate(np.split(order, np.cumsum(counts)[:-1])):
        if not len(here):
            continue
        original = template = originals[at]
        now, before = table.cell_types.get(at), fitted["cell_types"].get(at, "float64")
        is_blank = len(here) == len(original)
        if is_blank and now != before and (at in labels or before == "bool" or now is None):
            # A column of nothing but missing cells has no dtype of its own to speak of.
            dtype = fitted["dtypes"].get(at) if library == fitted["library"] else None
            now, template = before, _template(library, dtype)
        elif is_blank and at not in labels and now == "text":
            now = before
            template = original if at in table.categorical else _template(library, None)
        elif at in labels and before == "text" and now != "text":
            # Labels that are digits were read as numbers, and a fill may be a word.
            own, codes = as_labels(table.dense((slice(None), slice(at, at + 1))).ravel())
            now, original = "text", _column(library, None, codes, own, "text")
            template = original
        if now == "text" and at not in labels:
            continue
        new = _column(library, template, fills[here], labels.get(at), now or before)
        replacements[at] = new if is_blank else _scattered(library, original, rows[here], new)
    return with_columns(X, replacements)


def appended(X: Any, names: list[str], flags: Array) -> Any:
    """Return a frame or a matrix with 0/1 columns added."""
    if frame_library(X):
        frame = nw.from_native(X, eager_only=True)
        backend, pairs = frame.implementation, zip(names, flags.T.astype(np.int8), strict=True)
        columns = [nw.new_series(name, column, backend=backend) for name, column in pairs]
        return frame.with_columns(*columns).to_native()
    if sparse.issparse(X):
        return sparse.hstack([X, type(X)(flags.astype(X.dtype))], "csr")
    return np.concatenate([X, flags.astype(np.int8)], axis=1)


def columns_of(X: Any) -> list[Native]:
    return frame_columns(X)[1] if frame_library(X) else list(X.T)


def with_columns(X: Any, columns: Mapping[int, Native | Array]) -> Any:
    """Return a copy of a frame or an array, with the columns at some positions replaced."""
    library = frame_library(X)
    if library == "polars":
        series, names = import_module(library).Series, X.columns
        return X.with_columns([series(names[at], column) for at, column in columns.items()])
    if library == "pyarrow":
        module, fields = import_module(library), list(X.schema)
        arrays = [columns.get(at, column) for at, column in enumerate(X.columns)]
        table = module.table(arrays, names=X.column_names)
        fields = [old.with_type(new.type) for old, new in zip(fields, table.schema, strict=True)]
        return module.table(table.columns, schema=module.schema(fields, X.schema.metadata))
    result: Native = X.copy() if library else np.array(X, dtype=object)
    for at, column in columns.items():
        if not library:
            result[:, at] = column
        else:  # A series of the same index is not reordered, and its dtype is not guessed anew.
            result.isetitem(
                at, column if isinstance(column, np.ndarray) else column.set_axis(X.index)
            )
    return result


def _column(
    library: str | None,
    template: Native,
    values: Array,
    labels: Sequence[str] | None,
    cell_type: str,
) -> Native:
    """Return values as a column like `template`, with any categories that it lacks added."""
    categories = _categories(library, template)
    if categories is None or (labels is None and cell_type == "text"):
        return _typed(library, template, _cells(values, labels, cell_type))
    distinct, codes = np.unique(values, return_inverse=True)
    cells = _cells(distinct, labels, cell_type).tolist()
    keys = categories
    if cell_type == "text":
        keys = list(map(str, categories))
        cells = respellings(cells, keys)
    place_of = {key: place for place, key in enumerate(keys)}
    added = [cell for cell in dict.fromkeys(cells) if cell not in place_of]
    place_of |= {cell: place for place, cell in enumerate(added, len(keys))}
    codes = np.array([place_of[cell] for cell in cells], int)[codes]
    module = import_module(str(library))
    if library == "polars":
        every = module.Series([*categories, *added], dtype=module.Enum([*categories, *added]))
        return every.gather(codes)
    if library == "pandas" and isinstance(template.dtype, module.CategoricalDtype):
        dtype = (template.iloc[:0].cat.add_categories(added) if added else template).dtype
        return module.Series(module.Categorical.from_codes(codes, dtype=dtype))
    arrow, kind = import_module("pyarrow"), _as_arrow(template).type
    indices = arrow.array(codes, kind.index_type)
    dictionary = arrow.array([*categories, *added], kind.value_type)
    return _from_arrow(
        library, arrow.DictionaryArray.from_arrays(indices, dictionary, ordered=kind.ordered)
    )


def _cells(values: Array, labels: Sequence[str] | None, cell_type: str) -> Array:
    """Return values as an array of that type of cell."""
    if labels is not None:
        cells = list(map(int, labels)) if "int" in cell_type else labels
        return np.array(cells, dtype=object)[values.astype(int)]
    if cell_type == "text":  # Fit saw no label to give.
        return np.full(len(values), None)
    if cell_type == "bool":
        return values > 0.5
    if "int" in cell_type:
        limits = np.iinfo(cell_type)
        high = np.nextafter(limits.max + 1.0, 0)
        return values.round().astype(float).clip(limits.min, high).astype(cell_type)
    return values


def _typed(library: str | None, template: Native, cells: Array) -> Native:
    """Return cells as a column of the template's dtype, if there is one that can hold values."""
    if library is None:
        return cells.astype(object)
    module = import_module(library)
    if library == "polars":
        column = module.Series(cells.tolist() if cells.dtype == object else cells)
        if template is not None and template.dtype == module.Object:
            return module.Series(cells.tolist(), dtype=module.Object)
        if template is None or template.dtype == module.Null:
            return column
        if isinstance(template.dtype, module.Decimal):
            column = module.Series(_decimals(cells, template.dtype.precision, template.dtype.scale))
        return column.cast(template.dtype)
    if library == "pandas" and not isinstance(getattr(template, "dtype", 0), module.ArrowDtype):
        return module.Series(cells, dtype=None if template is None else template.dtype)
    arrow = import_module("pyarrow")
    kind = arrow.null() if template is None else _as_arrow(template).type
    if arrow.types.is_decimal(kind):
        cells = _decimals(cells, kind.precision, kind.scale)
    if arrow.types.is_dictionary(kind):
        return _from_arrow(library, arrow.nulls(len(cells), kind))
    column = arrow.array(cells, kind if arrow.types.is_integer(kind) else None)
    return _from_arrow(library, column if arrow.types.is_null(kind) else column.cast(kind))


def _decimals(values: Array, precision: int | None, scale: int) -> Array:
    """Round and clip numbers to what a decimal type can hold."""
    digits = precision or 38
    high = 10.0 ** (digits - scale) * (1 - 10.0 ** -min(digits, 14))
    return values.astype(float).round(scale).clip(-high, high)


def _scattered(library: str | None, original: Native, rows: Array, new: Native) -> Native:
    """Return a column with the cells of `new` in some of its rows."""
    places = np.arange(len(original))
    places[rows] = len(original) + np.arange(len(rows))
    if library is None:
        return np.concatenate([original, new])[places]
    module = import_module(library)
    if library == "polars" and original.dtype == module.Object:  # These cannot be concatenated.
        cells = np.array([*original, *new], dtype=object)[places]
        return module.Series(cells.tolist(), dtype=module.Object)
    if library == "polars":
        shared = module.String if new.dtype == module.Categorical else new.dtype
        return module.concat([original.cast(shared), new.cast(shared)])[places].cast(new.dtype)
    if library == "pandas" and not isinstance(original.dtype, module.ArrowDtype):
        both = [original.astype(new.dtype), new]
        return module.concat(both, ignore_index=True).take(places)
    arrow = import_module("pyarrow")
    both = arrow.concat_arrays([*_as_arrow(original).chunks, *_as_arrow(new).chunks])
    takeable = both.cast("large_string") if arrow.types.is_string_view(both.type) else both
    return _from_arrow(library, takeable.take(places).cast(both.type))


def _with_gaps(library: str | None, column: Native, rows: Array, n_rows: int) -> Native:
    """Return a column that has these cells in some `rows`, and is missing in the others."""
    places = np.full(n_rows, -1)
    places[rows] = np.arange(len(rows))
    if library is None:
        return np.append(column, np.nan)[places]
    if library == "pandas":
        return column.set_axis(rows).reindex(range(n_rows)).reset_index(drop=True)
    module = import_module(library)
    if library == "polars":
        return column.gather(module.Series(places).replace(-1, None))
    takeable = column.cast("large_string") if module.types.is_string_view(column.type) else column
    return takeable.take(module.array(places, mask=places < 0)).cast(column.type)


def _as_arrow(column: Native) -> Native:
    return column.array.__arrow_array__() if nw.dependencies.is_pandas_series(column) else column


def _from_arrow(library: str | None, array: Native) -> Native:
    column = import_module("pyarrow").chunked_array([array])
    if library == "pandas":
        pandas = import_module(library)
        return pandas.Series(pandas.arrays.ArrowExtensionArray(column))
    return column


def _categories(library: str | None, column: Native) -> list[Any] | None:
    """Return the categories that a column lists, used or not."""
    if library is None or column is None:
        return None
    module = import_module(library)
    if library == "polars":
        return column.dtype.categories.to_list() if column.dtype == module.Enum else None
    if library == "pandas" and not isinstance(column.dtype, module.ArrowDtype):
        is_category = isinstance(column.dtype, module.CategoricalDtype)
        return column.dtype.categories.tolist() if is_category else None
    if import_module("pyarrow").types.is_dictionary(_as_arrow(column).type):
        return _as_arrow(column).combine_chunks().dictionary.to_pylist()
    return None


def _described(library: str, column: Native) -> Dtype:
    module, categories = import_module(library), _categories(library, column)
    listed: Dtype = {} if categories is None else {"categories": list(map(_plain, categories))}
    if library == "pyarrow" or (
        library == "pandas" and isinstance(column.dtype, module.ArrowDtype)
    ):
        schema = import_module("pyarrow").schema({"": _as_arrow(column).type})
        return listed | {"arrow": schema.serialize().to_pybytes()}
    dtype = column.dtype
    if library == "polars":
        digits = {"digits": [dtype.precision, dtype.scale]} if dtype == module.Decimal else {}
        return listed | digits | {"name": dtype.base_type().__name__}
    if categories is not None:
        return listed | {"ordered": bool(dtype.ordered), "of": str(dtype.categories.dtype)}
    if isinstance(dtype, module.SparseDtype):
        fill = dtype.fill_value
        return {"name": dtype.subtype.name, "fill": np.nan if module.isna(fill) else _plain(fill)}
    name = str(dtype)
    return {"name": f"string[{dtype.storage}]" if name == "string" else name}


def _template(library: str | None, dtype: Dtype | None) -> Native:
    """Return a column without rows that has the dtype which `_described` described."""
    if library is None or dtype is None:
        return None
    module, categories = import_module(library), dtype.get("categories")
    if "arrow" in dtype:
        arrow = import_module("pyarrow")
        kind = arrow.ipc.read_schema(arrow.py_buffer(dtype["arrow"])).types[0]
        if categories is None:
            return _from_arrow(library, arrow.array([], kind))
        # Later data may have brought more categories than the first index type can count.
        index = (
            kind.index_type if len(categories) < 2 ** (kind.index_type.bit_width - 1) else "int32"
        )
        parts = arrow.array([], index), arrow.array(categories).cast(kind.value_type)
        return _from_arrow(library, arrow.DictionaryArray.from_arrays(*parts, ordered=kind.ordered))
    if library == "polars":
        details = dtype.get("digits", []) if categories is None else [categories]
        return module.Series(dtype=getattr(module, dtype["name"])(*details))
    if categories is not None:
        kind = module.CategoricalDtype(_pandas_index(categories, dtype.get("of")), dtype["ordered"])
    elif "fill" in dtype:
        kind = module.SparseDtype(dtype["name"], dtype["fill"])
    else:
        kind = dtype["name"]
    return module.Series([], dtype=kind)


def _plain(value: Any) -> Hashable:
    """Return a name or a category in built-ins; `_pandas_index` restores what its dtype can."""
    if isinstance(value, tuple):
        return tuple(map(_plain, value))
    if hasattr(value, "closed_left"):
        return _plain(value.left), _plain(value.right)
    value = value.item() if isinstance(value, np.number | np.bool_) else value
    return value if type(value) in (bool, int, float, type(None)) else str(value)


def _pandas_index(values: list[Any], dtype: str | None) -> Native:
    pandas = import_module("pandas")
    if dtype and dtype.startswith("interval"):
        kind = pandas.api.types.pandas_dtype(dtype)
        ends = [_pandas_index([pair[end] for pair in values], str(kind.subtype)) for end in (0, 1)]
        return pandas.IntervalIndex.from_arrays(*ends, closed=kind.closed)
    if values and all(isinstance(value, tuple) for value in values):
        return pandas.Index(values)
    return pandas.Index(values, dtype=dtype)
