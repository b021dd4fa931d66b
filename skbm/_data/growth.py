"""Widen an encoding for more data, whose columns may hold values that it has not seen."""

import numpy as np

from skbm._data.dask import ClusterRows
from skbm._data.encoding import Encoding
from skbm._data.rows import Rows
from skbm._data.schema import Column, binary_column, gaussian_column, infer_columns, with_levels
from skbm._ops import Array

#: A Gaussian column starts afresh if a chunk's bulk lies this many spreads from its centre.
_FAR = 4


def encoding_for(
    rows: Rows, visible_units: object, old: Encoding | None
) -> tuple[Encoding, Array | None]:
    """Return a new encoding that covers the rows, and each unit's place in the `old` one or -1.

    The places are None if no unit has changed.
    """
    known, table = old.columns if old else [], rows.table
    found = [infer_columns(rows, visible_units, known)]
    if isinstance(rows, ClusterRows):
        found += rows.columns_of_blocks(visible_units, known or found[0])
    merged = known or found.pop(0)
    for columns in found:
        merged = [
            _extended(*pair, table.describe(at))
            for at, pair in enumerate(zip(merged, columns, strict=True))
        ]
    encoding = Encoding(merged)
    if old is None or merged == known:
        return encoding, None
    old_keys, keys = old.unit_keys(), encoding.unit_keys()
    places = {key: place for place, key in enumerate(old_keys)}
    return encoding, None if keys == old_keys else np.array([places.get(key, -1) for key in keys])


def _extended(old: Column, new: Column, name: str) -> Column:
    """Return a fitted column, widened if need be to cover more data, which `new` describes."""
    if old.is_empty or new.is_empty or old.group is not None:
        return new if old.is_empty else old
    if bool(old.labels) != bool(new.labels):
        raise ValueError(f"{name} holds text in one part of the data and numbers in another.")
    if old.kind == "categorical":
        return with_levels(old, sorted({*(old.labels or old.levels), *(new.labels or new.levels)}))
    if old.kind == "gaussian" and old.low < old.high:
        return _rescaled(old, new)
    values = {old.low, old.high, new.low, new.high}
    between = old.between or new.between or len(values) > 2
    seen = old._replace(low=min(values), high=max(values), between=between)
    fits = values <= set(old.levels) and not new.between
    if len(values) == 1 or fits or (old.levels and not old.guessed):
        return seen
    if new.kind == "gaussian" and new.low < new.high:
        return new._replace(low=seen.low, high=seen.high, between=between)
    if len(values) == 2 and old.guessed:
        return binary_column(seen, seen.low, seen.high)
    return _spanning(seen, seen.low, seen.high, np.inf)


def _rescaled(old: Column, new: Column) -> Column:
    shift = abs(new.location - old.location)
    if new.low == new.high and shift > old.reach:
        return old
    width = new.spread if new.low < new.high else 0
    if shift + width <= _FAR * old.spread:
        return old
    low = min(old.location - old.spread, new.location - width)
    high = max(old.location + old.spread, new.location + width)
    return _spanning(old, low, high, max(old.reach, new.reach) + shift)


def _spanning(column: Column, low: float, high: float, reach: float) -> Column:
    spread = (high - low) / 2
    return gaussian_column(column, low + spread, spread, spread / 8, reach)
