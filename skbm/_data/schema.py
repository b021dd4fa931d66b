"""Decide from its values how each column is modelled."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from skbm import _ops as ops
from skbm._data import words
from skbm._data.declarations import Kind, declared_kinds, is_auto
from skbm._data.distribution import CellDistribution
from skbm._data.marginal import Marginal, Sample
from skbm._data.refusals import check_one_hot, refuse_free_text, refuse_other_states
from skbm._data.rows import Rows
from skbm._ops import Array
from skbm.units import Units

#: A column with more levels than the most keeps its commonest, and pools the others.
MOST_CATEGORIES, _KEPT_CATEGORIES, _LEAST_KEPT = 1000, 250, 5
_SAMPLE_CELLS, _LEAST_SAMPLE, _MOST_SAMPLE = 2**21, 2000, 20_000
#: The bins that all ordered columns share, and the bounds on one column's part.
_ALL_BINS, _LEAST_BINS, _MOST_BINS = 2048, 4, 32
_MOST_WITH_TWO_STATISTICS = 48


class Column(NamedTuple):
    """How one column becomes units. A column with no values (`low` is NaN) gets none."""

    #: One of `KINDS`, or a user's subclass of `Units`.
    kind: Kind
    low: float = 0.0
    high: float = 1.0
    #: Whether it has values strictly between `low` and `high`.
    between: bool = False
    #: The values of a categorical column, or the two of a binary one.
    levels: tuple[float, ...] = ()
    #: The text behind each level, if any.
    labels: tuple[str, ...] = ()
    #: A binary or Gaussian unit holds ``(value - location) / scale``.
    location: float = 0.0
    scale: float = 1.0
    #: The first column of its one-hot block, if it is in one.
    group: int | None = None
    guessed: bool = False
    #: The bins of an ordered column.
    marginal: Marginal | None = None
    #: Rare categories and their counts. They share the unit of the first, which is the commonest.
    pool: tuple[tuple[str | float, float], ...] = ()

    @property
    def is_empty(self) -> bool:
        return self.low != self.low

    @property
    def is_constant(self) -> bool:
        return self.low == self.high and self.kind != "categorical"

    @property
    def categories(self) -> list[str | float] | None:
        """The category of each unit."""
        if self.kind != "categorical":
            return None
        pooled = {category for category, _ in self.pool[1:]}
        return [category for category in self.labels or self.levels if category not in pooled]

    @property
    def unit_levels(self) -> Array:
        """The levels that are told apart."""
        return np.delete(self.levels, self._pooled[0][1:])

    @property
    def _pooled(self) -> tuple[Array, Array]:
        """The places among `levels` of the pool's members, and their shares of it."""
        return _pooled(self.labels or self.levels, self.pool) if self.pool else _NO_POOL

    def merged(self, cells: Array) -> Array:
        """Return the cells with each pooled level replaced by the first."""
        members = np.take(self.levels, self._pooled[0])
        return np.where(np.isin(cells, members), members[0], cells) if self.pool else cells

    def unpooled(self, cells: Array, rng: np.random.Generator) -> Array:
        """Undo `merged` at random."""
        if not self.pool:
            return cells
        places, shares = self._pooled
        members = np.take(self.levels, places)
        return np.where(cells == members[0], rng.choice(members, len(cells), p=shares), cells)

    def units_of(self, cells: Array) -> Array:
        """Return each cell's place in `unit_levels`; -1 if it is missing or an unseen category."""
        levels, cells = self.unit_levels, self.merged(cells)
        nearest = ((levels[1:] + levels[:-1]) / 2).searchsorted(cells)
        is_known = np.isclose(levels[nearest], cells, 1e-7, 0) | (self.kind != "categorical")
        return np.where(is_known & (cells == cells), nearest, -1)

    def _shares(self) -> Array:
        shares = np.ones(len(self.levels))
        shares[self._pooled[0]] = self._pooled[1]
        return shares

    def log_share(self, cells: Array) -> Array:
        """Return log p(cell | its unit), which is 0 outside the pool."""
        places = np.searchsorted(self.levels[:-1], cells)
        return np.log(self._shares())[places] * (np.take(self.levels, places) == cells)

    def distribution(self, probabilities: Array) -> CellDistribution:
        """Share out the probabilities of `unit_levels` among all the levels."""
        levels = np.array(self.levels, float)
        return CellDistribution(levels, probabilities[:, self.units_of(levels)] * self._shares())

    @property
    def width(self) -> int:
        """The number of its units."""
        if self.marginal is not None:
            return self.marginal.statistics.shape[1]
        return len(self.levels) - len(self.pool[1:]) if self.kind == "categorical" else 1


_NO_POOL = np.empty(0, int), np.empty(0)


@lru_cache(16)
def _pooled(
    categories: tuple[str | float, ...], pool: tuple[tuple[str | float, float], ...]
) -> tuple[Array, Array]:
    members, counts = zip(*pool, strict=True)
    place_of = {category: place for place, category in enumerate(categories)}
    return np.array([place_of[member] for member in members]), np.array(counts) / sum(counts)


def infer_columns(rows: Rows, visible_units: object, known: Sequence[Column] = ()) -> list[Column]:
    """Describe each column of the rows, or raise if one cannot be modelled as asked.

    Columns that are `known` from earlier data keep their kind where they surely can. Ordered
    and Gaussian ones still lack their bins and their scale.
    """
    table = rows.table
    kinds, groups = declared_kinds(visible_units, table)
    between_flags = _has_values_between(rows)
    if (
        known[0].kind == "count"
        if known
        else is_auto(visible_units) and words.holds_words(rows, between_flags)
    ):
        kinds = ["count"] * len(kinds)
    if "count" in kinds:
        return _count_columns(rows, kinds)
    for at, old in enumerate(known):
        if (old.low < old.high and old.kind in ("ordered", "gaussian")) or (
            old.kind == "categorical" and not old.is_empty
        ):
            kinds[at] = old.kind
    columns: dict[int, Column] = {}
    facts = zip(
        kinds,
        rows.low.tolist(),
        rows.high.tolist(),
        between_flags.tolist(),
        strict=True,
    )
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
            elif between:
                kind = "ordered"
        if at in groups:
            if at in table.labels or between or not {low, high} <= {0, 1}:
                raise ValueError(f"{table.describe(at)} is in a one-hot block, but is not 0/1.")
            columns[at] = column._replace(low=0.0, high=1.0, levels=(1.0,), group=groups[at])
        elif column.is_empty or (kind == "auto" and low == high):
            undecided.append((at, column))
        elif kind == "categorical":
            columns[at] = _categorical(column, at, rows)
        elif kind in ("ordered", "gaussian"):
            columns[at] = column._replace(kind=kind)
        elif isinstance(kind, type):
            refuse_other_states(rows, at, kind)
            columns[at] = custom_column(kind)
        elif kind == "auto":
            columns[at] = binary_column(column, low, high)
        else:
            columns[at] = _named_binary(column, table.describe(at))
    check_one_hot(rows, groups)
    if not known:
        columns |= {
            at: _categorical(columns[at], at, rows) for at in _set_by_categories(rows, columns)
        }
    if undecided:
        codings = Counter((c.kind, c.levels[:2]) for c in columns.values())
        majority = codings.most_common(1)[0][0] if codings else ("bernoulli", (0.0, 1.0))
        columns |= {at: _following(column, *majority) for at, column in undecided}
    if not known and all(column.is_empty for column in columns.values()):
        raise ValueError("Every cell of X is missing (NaN): there is nothing to learn from.")
    return [columns[at] for at in range(len(kinds))]


def _count_columns(rows: Rows, kinds: list[Kind]) -> list[Column]:
    """Their `scale` is the mean of a positive value, and their last level its step, or 0."""
    if set(kinds) != {"count"} or rows.table.labels or (rows.low < 0).any():
        raise ValueError(
            "Word counts are numbers of at least 0 in every column. For other data, or beside "
            "other unit types, use visible_units='ordered'."
        )
    means, step = words.amounts(rows)
    pairs = zip(np.nan_to_num(rows.high).tolist(), means.tolist(), strict=True)
    return [Column("count", 0.0, high, True, (0.0, step), scale=mean) for high, mean in pairs]


def _set_by_categories(rows: Rows, columns: dict[int, Column]) -> Iterator[int]:
    """Yield the numeric columns that are a code for a categorical one, such as years of school.

    Two statistics cannot tie a number to one exact value, but one unit a value can.
    """
    parents = [
        at
        for at, column in columns.items()
        if column.kind == "categorical"
        and 2 < len(column.levels) <= min(_MOST_BINS, rows.epoch_size / 10)
    ]
    numbers = [at for at, column in columns.items() if column.kind == "ordered" and column.guessed]
    if not (parents and numbers):
        return
    some = np.unique(rows.evenly(_LEAST_SAMPLE))
    levels, values = rows.table.columns(some, parents), rows.table.columns(some, numbers)
    is_code = np.zeros(len(numbers), bool)
    for level in levels.T:
        order = np.argsort(level)
        changes = np.diff(values[order], axis=0)[np.diff(level[order]) == 0]
        # Missing cells prove nothing either way.
        is_code |= ~(abs(changes) > 0).any(axis=0) & (
            np.isfinite(values).sum(axis=0) >= min(len(some), 30)
        )
    yield from np.array(numbers)[is_code].tolist()


def _has_values_between(rows: Rows) -> Array:
    """Return which columns have more than two values."""
    between, at = np.zeros(len(rows.low), bool), np.flatnonzero(rows.high > rows.low)
    for cut in rows.cuts:
        if not len(at):
            break
        # A gather costs more than the comparisons that it would save, unless it saves most.
        some = at if len(at) < len(between) / 4 else slice(None)
        block = rows.table.dense(cut)[:, some]
        dtype = np.result_type(block, np.float32)
        inside = (block > rows.low[some].astype(dtype)) & (block < rows.high[some].astype(dtype))
        if inside.any():
            between[some] |= inside.any(axis=0)
            at = at[~between[at]]
    return between


def samples(rows: Rows, columns: list[int]) -> Iterator[Sample]:
    """Yield the values of some columns, from enough rows to place their bins, and their range."""
    numbers, counts = rows.index, rows.weights * (rows.epoch_size / rows.weights.sum())
    most = int(np.clip(_SAMPLE_CELLS // max(1, len(columns)), _LEAST_SAMPLE, _MOST_SAMPLE))
    if len(numbers) > most:
        numbers, counts = np.unique(rows.evenly(most), return_counts=True)
    for block in ops.blocks(len(columns), len(numbers), _SAMPLE_CELLS * 2):
        some = columns[block]
        cells = rows.table.columns(numbers, some).T
        for at, values in zip(some, np.ascontiguousarray(cells, np.float64), strict=True):
            present = values == values
            ends = np.nan_to_num([rows.low[at], rows.high[at]])
            own = counts[present]
            yield Sample.of(np.r_[values[present], ends], np.r_[own, 1e-3, 1e-3], np.r_[own, 0, 0])


def gaussian_column(column: Column, sample: Sample) -> Column:
    mean = float(np.average(sample.values, weights=sample.counts))
    deviation = float(np.sqrt(np.average((sample.values - mean) ** 2, weights=sample.counts)))
    return column._replace(location=mean, scale=1.0 if column.is_constant else deviation)


def ordered_column(column: Column, sample: Sample, n_ordered: int, precision: float) -> Column:
    """Wide tables get fewer bins and statistics, as each costs a pass in every update."""
    most_bins = int(np.clip(_ALL_BINS // n_ordered, _LEAST_BINS, _MOST_BINS))
    old = column.marginal
    n_statistics = column.width if old else 2 if n_ordered <= _MOST_WITH_TWO_STATISTICS else 1
    marginal = Marginal.fit(sample, most_bins, n_statistics, precision)
    return column._replace(marginal=marginal.taught_by(old) if old else marginal)


@lru_cache(64)
def binary_column(column: Column, off: float, on: float) -> Column:
    kind = "spin" if (off, on) == (-1, 1) else "bernoulli"
    location, scale = (0.0, 1.0) if kind == "spin" else (off, on - off)
    return column._replace(kind=kind, levels=(off, on), location=location, scale=scale)


def custom_column(kind: type[Units]) -> Column:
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


def _following(column: Column, kind: Kind, levels: tuple[float, ...]) -> Column:
    """Give a constant or empty column the binary coding of the majority, if it can take one."""
    if column.is_empty:
        return column._replace(kind=kind) if column.guessed else column
    if kind in ("bernoulli", "spin") and column.low in levels:
        return binary_column(column, *levels)
    if kind not in ("ordered", "gaussian") and column.low in (0, 1):
        return binary_column(column, 0.0, 1.0)
    return column._replace(kind="ordered")


def _categorical(column: Column, at: int, rows: Rows) -> Column:
    table = rows.table
    values = table.dense((rows.index, slice(at, at + 1))).ravel()
    present = values == values
    levels, codes = np.unique(values[present].astype(float), return_inverse=True)
    labels = [table.labels[at][int(code)] for code in levels] if at in table.labels else []
    if column.guessed and labels and at not in table.categorical:
        refuse_free_text(labels, rows.count(present), at, table)
    categories = labels or levels.tolist()
    if len(levels) > MOST_CATEGORIES:
        counts = np.bincount(codes, rows.weights[present]) * (rows.epoch_size / rows.weights.sum())
        n_kept = min(_KEPT_CATEGORIES, int(np.count_nonzero(counts >= _LEAST_KEPT)))
        rare = np.argsort(-counts, kind="stable")[n_kept:].tolist()
        column = column._replace(pool=tuple((categories[at], float(counts[at])) for at in rare))
    return with_levels(column, categories)


def with_levels(column: Column, categories: list[str] | list[float]) -> Column:
    if isinstance(categories[0], str):
        levels = tuple(map(float, range(len(categories))))
        return column._replace(kind="categorical", levels=levels, labels=tuple(categories))
    return column._replace(kind="categorical", levels=tuple(categories))
