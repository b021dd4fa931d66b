"""Decide from its values how each column is modelled."""

from collections import Counter
from collections.abc import Sequence
from functools import cache, lru_cache
from typing import Any, NamedTuple

import numpy as np

from skbm._data.declarations import declared_kinds
from skbm._data.refusals import (
    check_one_hot,
    refuse_free_text,
    refuse_other_states,
)
from skbm._data.rows import Rows
from skbm._data.spread import Spread, has_values_between, measure_spread
from skbm._ops import Array

MOST_CATEGORIES = 1000
_RARE = 0.1


class Column(NamedTuple):
    """How one column becomes units. A column with no values (`low` is NaN) gets none."""

    #: One of `KINDS`, or a user's subclass of `Units`.
    kind: Any
    low: float = 0.0
    high: float = 1.0
    #: Whether it has values strictly between `low` and `high`.
    between: bool = False
    #: The values of a categorical column, or the two of a binary one.
    levels: tuple[float, ...] = ()
    #: The text behind each level, if any.
    labels: tuple[str, ...] = ()
    #: A unit that is not categorical holds ``(value - location) / scale``.
    location: float = 0.0
    scale: float = 1.0
    #: A Gaussian column's scale as first measured, and the least that it may learn.
    spread: float = 1.0
    least_scale: float = 1.0
    #: Training leaves out cells farther than this from `location`.
    reach: float = np.inf
    #: The first column of its one-hot block, if it is in one.
    group: int | None = None
    guessed: bool = False

    @property
    def is_empty(self) -> bool:
        return self.low != self.low

    @property
    def categories(self) -> list[str | float] | None:
        return list(self.labels or self.levels) if self.kind == "categorical" else None


def infer_columns(rows: Rows, visible_units: Any, known: Sequence[Column] = ()) -> list[Column]:
    """Describe each column of the rows, or raise if one cannot be modelled as asked.

    Columns that are `known` from earlier data keep their kind where they surely can.
    """
    table = rows.table
    kinds, groups = declared_kinds(visible_units, table)
    for at, old in enumerate(known):
        if not old.is_empty and (
            old.kind == "categorical" or (old.kind == "gaussian" and old.low < old.high)
        ):
            kinds[at] = old.kind
    many_valued = has_values_between(rows)
    spread = cache(lambda: measure_spread(rows, many_valued))
    grey = many_valued.any() and _is_grey(rows, many_valued, spread())
    columns: dict[int, Column] = {}
    facts = zip(kinds, rows.low.tolist(), rows.high.tolist(), many_valued.tolist(), strict=True)
    undecided = []
    for at, (kind, low, high, between) in enumerate(facts):
        column = Column(kind, low, high, between, guessed=kind == "auto")
        if at in table.labels and kind not in ("auto", "categorical"):
            raise ValueError(
                f"{table.describe(at)} holds text, which {kind} units cannot model. "
                "Make it 'categorical' in visible_units, or convert it to numbers."
            )
        if kind == "auto" and not column.is_empty:
            if at in table.labels or at in table.categorical:
                kind = "categorical"
            elif between or (low < high and grey and spread().off_mode[at] < _RARE):
                kind = "gaussian"
        if at in groups:
            if at in table.labels or between or not {low, high} <= {0, 1}:
                raise ValueError(f"{table.describe(at)} is in a one-hot block, but is not 0/1.")
            columns[at] = column._replace(low=0.0, high=1.0, levels=(1.0,), group=groups[at])
        elif column.is_empty or (kind == "auto" and low == high):
            undecided.append((at, column))
        elif kind == "categorical":
            columns[at] = _categorical(column, at, rows)
        elif kind == "gaussian":
            columns[at] = gaussian_column(column, *spread().of(at))
        elif isinstance(kind, type):
            refuse_other_states(rows, at, kind)
            columns[at] = custom_column(kind)
        elif kind == "auto":
            columns[at] = binary_column(column, low, high)
        else:
            columns[at] = _named_binary(column, table.describe(at))
    check_one_hot(rows, groups)
    if undecided:
        codings = Counter((c.kind, c.levels[:2]) for c in columns.values())
        majority = codings.most_common(1)[0][0] if codings else ("bernoulli", (0.0, 1.0))
        columns |= {
            at: _following(column, *majority) or gaussian_column(column, *spread().of(at))
            for at, column in undecided
        }
    if not known and all(column.is_empty for column in columns.values()):
        raise ValueError("Every cell of X is missing (NaN): there is nothing to learn from.")
    return [columns[at] for at in range(len(kinds))]


def _is_grey(rows: Rows, many_valued: Array, spread: Spread) -> bool:
    """Whether the table is like pixels or counts.

    There, a nearly constant column shows two values only by chance, and the next
    fold may show a third.
    """
    flags = ~many_valued & (spread.off_mode >= _RARE)
    if rows.table.labels or flags.sum() > many_valued.sum() / 20:
        return False
    floors = rows.low[many_valued]
    common_floor = len(floors) >= 8 and np.mean(floors == np.median(floors)) > 0.5
    return bool(common_floor or (spread.off_mode[many_valued] < _RARE).sum() >= 3)


def gaussian_column(
    column: Column, location: float, scale: float, least: float, reach: float
) -> Column:
    return column._replace(
        kind="gaussian",
        levels=(),
        location=location,
        scale=scale,
        spread=scale,
        least_scale=least,
        reach=reach,
    )


@lru_cache(64)
def binary_column(column: Column, off: float, on: float) -> Column:
    kind = "spin" if (off, on) == (-1, 1) else "bernoulli"
    location, scale = (0.0, 1.0) if kind == "spin" else (off, on - off)
    return column._replace(
        kind=kind, levels=(off, on), location=location, scale=scale, least_scale=scale
    )


def custom_column(kind: Any) -> Column:
    low, high = min(kind.states), max(kind.states)
    return Column(kind, low, high, between=True, levels=tuple(kind.states))


def _named_binary(column: Column, name: str) -> Column:
    if column.kind == "spin":
        allowed, fits = "-1 or +1", {column.low, column.high} <= {-1, 1} and not column.between
    else:
        allowed, fits = "in [0, 1]", column.low >= 0 and column.high <= 1
    if not fits:
        raise ValueError(
            f"{name} has values from {column.low:g} to {column.high:g}, but {column.kind} units "
            f"need every value to be {allowed}. Recode it, or use visible_units='auto'."
        )
    return binary_column(column, -1.0 if column.kind == "spin" else 0.0, 1.0)


def _following(column: Column, kind: str, levels: tuple[float, ...]) -> Column | None:
    """Give a constant or empty column the binary coding of the majority, if it can take one."""
    if column.is_empty:
        return column._replace(kind=kind) if column.guessed else column
    if kind in ("bernoulli", "spin") and column.low in levels:
        return binary_column(column, *levels)
    if kind != "gaussian" and column.low in (0, 1):
        return binary_column(column, 0.0, 1.0)
    return None


def _categorical(column: Column, at: int, rows: Rows) -> Column:
    table = rows.table
    values = table.dense((rows.index, slice(at, at + 1))).ravel()
    present = values == values
    levels = np.unique(values[present]).astype(float)
    labels = [table.labels[at][int(code)] for code in levels] if at in table.labels else []
    if column.guessed and labels and at not in table.categorical:
        refuse_free_text(labels, rows.count(present), at, table)
    if len(levels) > MOST_CATEGORIES:
        raise ValueError(
            f"{table.describe(at)} has {len(levels)} categories; the limit is {MOST_CATEGORIES}. "
            "Drop it if it is an identifier, or merge its rare categories."
        )
    return with_levels(column, labels or levels.tolist())


def with_levels(column: Column, categories: list[Any]) -> Column:
    if isinstance(categories[0], str):
        levels = tuple(map(float, range(len(categories))))
        return column._replace(kind="categorical", levels=levels, labels=tuple(categories))
    return column._replace(kind="categorical", levels=tuple(categories))
