"""Make an encoding for the training rows, or widen one for data that it has not seen."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from skbm._data.dask import ClusterRows
from skbm._data.encoding import Encoding
from skbm._data.marginal import Sample
from skbm._data.rows import Rows
from skbm._data.schema import (
    MOST_CATEGORIES,
    Column,
    binary_column,
    gaussian_column,
    infer_columns,
    ordered_column,
    samples,
    with_levels,
)
from skbm._ops import Array

#: A chunk of a stream moves a column's bins if it has this share of the rows behind them.
_TELLING_CHUNK = 0.05


def encoding_for(
    rows: Rows, visible_units: object, old: Encoding | None, partial: bool
) -> tuple[Encoding, Array | None]:
    """Return a new encoding that covers the rows, and each unit's place in the `old` one or -1.

    The places are None if no unit has changed.
    """
    known = old.columns if old else []
    found = [infer_columns(rows, visible_units, known)]
    if isinstance(rows, ClusterRows):
        found += rows.columns_of_blocks(visible_units, known or found[0])
    merged = known or found.pop(0)
    for columns in found:
        pairs = enumerate(zip(merged, columns, strict=True))
        merged = [_extended(*pair, rows.table.describe(at)) for at, pair in pairs]
    encoding = Encoding(_measured(merged, known, rows, partial))
    if old is None or encoding.columns == known:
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
    if old.kind == "count":
        return old._replace(high=max(old.high, new.high))
    if old.kind == "categorical":
        return _with_categories(old, new)
    values = {old.low, old.high, new.low, new.high}
    between = old.between or new.between or len(values) > 2
    seen = old._replace(low=min(values), high=max(values), between=between)
    fits = values <= set(old.levels) and not new.between
    if len(values) == 1 or fits or not old.guessed or old.between:
        return seen
    plain = Column("ordered", seen.low, seen.high, between, guessed=True)
    return plain if between else binary_column(plain, seen.low, seen.high)


def _with_categories(old: Column, new: Column) -> Column:
    """Add new categories: with units of their own while there is room, and else to the pool."""
    known, counts = {*(old.labels or old.levels)}, dict(new.pool)
    added: list[Any] = sorted({*(new.labels or new.levels)} - known)
    pool = old.pool
    if pool or len(known) + len(added) > MOST_CATEGORIES:
        pool = tuple((category, count + counts.get(category, 0)) for category, count in pool)
        pool += tuple((category, counts.get(category, 1.0)) for category in added)
    return with_levels(old._replace(pool=pool), sorted([*known, *added]))


def _measured(
    columns: list[Column], known: Sequence[Column], rows: Rows, partial: bool
) -> list[Column]:
    """Give Gaussian columns their scale and ordered ones their bins, where these are due.

    Statistics follow ranks, so they keep their meaning, and their couplings, when bins move.
    """
    due = [
        at
        for at, column in enumerate(columns)
        if column.kind in ("ordered", "gaussian")
        and not column.is_empty
        and _is_due(column, known[at] if known else None, rows, at, partial)
    ]
    columns, precision = list(columns), float(np.finfo(rows.table.float_type).eps)
    n_ordered = sum(column.kind == "ordered" for column in columns)
    for at, sample in zip(due, samples(rows, due), strict=True):
        column, old = columns[at], known[at] if known else None
        if old is not None and not old.is_empty and (partial or len(sample.values) == 1):
            ends = np.array([old.low, old.high])
            earlier = (
                old.marginal.as_sample() if old.marginal else Sample.of(ends, *np.ones((2, 2)))
            )
            sample = sample.joined(earlier)
        if column.kind == "gaussian":
            columns[at] = gaussian_column(column, sample)
        else:
            columns[at] = ordered_column(column, sample, n_ordered, precision)
    return columns


def _is_due(column: Column, old: Column | None, rows: Rows, at: int, partial: bool) -> bool:
    if (
        old is None
        or old.is_empty
        or old.kind != column.kind
        or old.is_constant != column.is_constant
    ):
        return True
    marginal = old.marginal
    if marginal is None or np.isnan(rows.low[at]):
        return False
    is_beyond = rows.low[at] < marginal.low or rows.high[at] > marginal.high
    return not partial or is_beyond or rows.epoch_size >= _TELLING_CHUNK * marginal.counts.sum()
