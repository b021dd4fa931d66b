"""Turn a table's columns into visible states, and back."""

import warnings
from collections.abc import Hashable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from skbm._data import words
from skbm._data.frames import Table, aligned
from skbm._data.marginal import Marginal
from skbm._data.rows import refuse_infinity
from skbm._data.schema import Column
from skbm._ops import Array
from skbm.units import Categorical, Gaussian, Mixed, Ordered, Units, layer_of
from skbm.units._ordered import count_below

#: A binary column is reported if this share of its cells have other values.
_RECODED = 0.1


class Encoded(NamedTuple):
    """Some rows of a table."""

    rows: slice
    cells: Array
    #: Their visible states, with NaN for missing cells and for categories that `fit` never saw.
    values: Array
    #: Which units had a value that `fit` never saw, if any did.
    unseen: Array | None = None

    def take(self, rows: Array | list[int]) -> "Encoded":
        """Return a copy of some of the rows."""
        return Encoded(self.rows, self.cells[rows], self.values[rows])


class _Binned:
    """Ordered columns that have one number of statistics, and their units."""

    def __init__(self, columns: list[int], marginals: list[Marginal], at: Array) -> None:
        self.columns, self.marginals, self.at = columns, marginals, at
        n_levels = np.array([len(marginal.typical) for marginal in marginals])
        is_real = np.arange(n_levels.max()) < n_levels[:, None]
        # A column with fewer bins than the others repeats its last one.
        padded = (is_real.cumsum() - 1).reshape(is_real.shape)
        tables, frequencies, log_weights, typical = (
            np.concatenate([getattr(marginal, name) for marginal in marginals])[padded]
            for name in ("statistics", "frequencies", "log_weights", "typical")
        )
        self.units = Ordered(tables, frequencies * is_real, log_weights, typical)
        self._cuts = np.full(is_real[:, 1:].shape, np.inf)
        self._cuts[is_real[:, 1:]] = np.concatenate([marginal.cuts for marginal in marginals])

    def states(self, block: Array, dtype: DTypeLike) -> Array:
        cells = block if len(self.columns) == block.shape[1] else block[:, self.columns]
        cells = cells.astype(np.result_type(cells, np.float32), copy=False)
        states = self.units.states_of(count_below(self._cuts.T, cells), np.dtype(dtype))
        if np.isnan(cells.min()):
            states[np.isnan(cells).repeat(self.units.n_statistics, axis=1)] = np.nan
        return states


class Encoding:
    """The visible layer that a list of columns calls for.

    Units follow the order of the columns. A categorical column has a unit for each level and
    an ordered one for each statistic. The columns of a one-hot block stand together where the
    first one does.
    """

    def __init__(self, columns: list[Column]) -> None:
        self.columns = columns
        used = [at for at, column in enumerate(columns) if not column.is_empty]
        owner = {at: at if columns[at].group is None else columns[at].group or 0 for at in used}
        used.sort(key=owner.__getitem__)
        widths = [columns[at].width for at in used]
        #: The column that each unit reads.
        self.column_of = np.repeat(used, widths)
        self.location = np.repeat([columns[at].location for at in used], widths)
        self.scale = np.repeat([columns[at].scale for at in used], widths)
        #: Which units belong to a column that has had only one value.
        self.constant = np.repeat([columns[at].is_constant for at in used], widths)
        by_kind: dict[Any, list[int]] = {}
        for at in used:
            column = columns[at]
            by_kind.setdefault(column.width if column.marginal else column.kind, []).append(at)

        def units_of(kind: Hashable) -> Array:
            return np.flatnonzero(np.isin(self.column_of, by_kind.get(kind, [])))

        self._indicators, self._gaussian_at = units_of("categorical"), units_of("gaussian")
        self.is_category = np.isin(np.arange(len(self.column_of)), self._indicators)
        self._binary = np.union1d(units_of("bernoulli"), units_of("spin"))
        self._gaussian = Gaussian(len(self._gaussian_at))
        self._levels = np.array(
            [level for at in by_kind.get("categorical", []) for level in columns[at].unit_levels]
        )
        owners = [owner[at] for at in self.column_of[self._indicators].tolist()]
        self._binned = [
            _Binned(members, [m for at in members if (m := columns[at].marginal)], units_of(kind))
            for kind, members in by_kind.items()
            if isinstance(kind, int)
        ]
        parts: list[tuple[Units, Array]] = [
            (Categorical(np.unique(owners, return_counts=True)[1]), self._indicators),
            *(
                (layer_of(kind, len(by_kind[kind])), units_of(kind))
                for kind in by_kind
                if kind in ("bernoulli", "spin", "count") or isinstance(kind, type)
            ),
            (self._gaussian, self._gaussian_at),
            *((binned.units, binned.at) for binned in self._binned),
        ]
        self.units = Mixed.of(parts)
        self.labels = {at: column.labels for at, column in enumerate(columns) if column.labels}
        self.has_values = np.array([not column.is_empty for column in columns])
        self._pooling = [at for at, column in enumerate(columns) if column.pool]
        self._empty = {at for at, column in enumerate(columns) if column.is_empty}
        #: Whether any column holds numbers other than flags and categories.
        self.has_gaussian = len(self._gaussian_at) > 0
        self.is_numeric = bool(self._binned) or self.has_gaussian
        #: Whether no column has more than two values.
        self.is_binary = not self.is_numeric and all(len(column.levels) <= 2 for column in columns)
        #: Whether the columns are word counts, and their step: 1, or 0 if they are weights.
        self.is_words = "count" in by_kind
        self.count_step = columns[0].levels[-1] if self.is_words else 0.0
        self.is_binary &= not self.is_words
        self._in_order = np.array_equal(self.column_of, np.arange(len(columns)))
        self._rescales = bool(self.location.any() or (self.scale != 1).any())
        self._all_bernoulli = list(by_kind) == ["bernoulli"]

    @cached_property
    def entries(self) -> Array:
        """The first unit of each column, and every unit of a categorical one."""
        return np.flatnonzero(self.is_category | (np.diff(self.column_of, prepend=-1) != 0))

    @property
    def is_affine(self) -> bool:
        """Whether unit i is just ``(column i - location) / scale``."""
        return self._in_order and not (len(self._indicators) or self._binned or self.is_words)

    def takes_as_is(self, matrix: Any) -> bool:
        """Whether a CSR matrix is complete and valid, and encodes by `is_affine`."""
        if not (self.is_affine and matrix.has_canonical_format and np.isfinite(matrix.data).all()):
            return False
        if not self._rescales and self._all_bernoulli:
            return bool(matrix.data.min(initial=0) >= 0 and matrix.data.max(initial=0) <= 1)
        discrete = ~self.units.continuous
        if (
            discrete.sum() > len(self._binary)
            or self.location[discrete].any()
            or not self.units.contains(0.0 * discrete).all()
        ):
            return False
        values = (matrix.data / self.scale[matrix.indices])[discrete[matrix.indices]]
        return bool(((values >= 0) & (values <= 1)).all())

    def learned(self) -> "Encoding":
        """Return an encoding whose columns hold what the units have learned."""
        if not self.is_numeric:
            return self
        columns = list(self.columns)
        scales = self.scale[self._gaussian_at] / np.asarray(self._gaussian.inverse_std)
        for at, scale in zip(self.column_of[self._gaussian_at], scales.tolist(), strict=True):
            columns[at] = columns[at]._replace(scale=scale)
        for binned in self._binned:
            for at, marginal, weights in zip(
                binned.columns, binned.marginals, np.asarray(binned.units.log_weights), strict=True
            ):
                columns[at] = columns[at]._replace(marginal=marginal.with_weights(weights))
        return Encoding(columns)

    def unit_keys(self) -> list[tuple[int, *tuple[Hashable, ...]]]:
        """Name each unit by what it means, so that two encodings can be matched up."""
        keys: list[tuple[int, *tuple[Hashable, ...]]] = []
        for at in dict.fromkeys(self.column_of.tolist()):
            column = self.columns[at]
            if column.kind == "categorical":
                keys += [(at, level) for level in column.categories or ()]
            else:
                meaning = column.kind, column.location, column.scale, column.is_constant
                keys += [(at, *meaning, statistic) for statistic in range(column.width)]
        return keys

    def aligned(self, table: Table, grow: bool = False) -> Table:
        """Return the table with its text numbered as in the fitted columns."""
        return aligned(table, self.labels, self._empty, grow)

    def _states(self, block: Array, dtype: DTypeLike) -> Array:
        if self.is_words:
            occurs = (block > 0).astype(dtype)
            return np.where(np.isnan(block), np.nan, occurs) if np.isnan(block.min()) else occurs
        if self._binned and len(self._binned[0].at) == self.units.width:
            return self._binned[0].states(block, dtype)
        if self._pooling:
            block = block.copy()
            for at in self._pooling:
                block[:, at] = self.columns[at].merged(block[:, at])
        values = block if self._in_order else block[:, self.column_of]
        if len(self._indicators):
            cells = values[:, self._indicators]
            levels = self._levels.astype(np.result_type(cells, np.float32))
            matches = np.where(cells == cells, cells == levels, np.nan)
        if self._rescales:
            # Subtract before rounding, in case the spread is tiny beside the location.
            exact = np.result_type(values, dtype)
            values = values - self.location.astype(exact)
            values /= self.scale.astype(exact)
        with np.errstate(over="ignore"):
            values = values.astype(dtype, copy=bool(len(self._indicators) or self._binned))
        for binned in self._binned:
            values[:, binned.at] = binned.states(block, dtype)
        if len(self._indicators):
            values[:, self._indicators] = matches
            if np.isnan(matches.min()):
                # One missing cell in a one-hot block makes the whole variable missing.
                missing = np.logical_or.reduceat(np.isnan(values), self.units.starts, axis=1)
                values[missing[:, self.units.variables]] = np.nan
        return values

    def for_training(self, block: Array) -> Array:
        """Encode rows that are known to fit, as float32."""
        return self._states(block, np.float32)

    def encode(self, table: Table, rows: slice, dtype: DTypeLike) -> Encoded:
        """Encode rows of an aligned table, which may share memory with the result."""
        block = table.dense(rows)
        values = self._states(block, dtype)
        low, high = (values.min(), values.max()) if self.is_affine else (block.min(), block.max())
        if self._all_bernoulli and low >= 0 and high <= 1 and self._in_order:
            return Encoded(rows, block, values)
        if not (np.isfinite(low) and np.isfinite(high)):
            refuse_infinity(table, np.isinf(block).any(axis=0))
        if self.is_words or not len(self._coded):
            return Encoded(rows, block, values)
        coded = values[:, self._coded]
        if self._rescales:
            # A level read in another precision is still that level.
            coded = np.where(abs(coded - coded.round()) < 1e-5, coded.round(), coded)
            values[:, self._coded] = coded
        is_unseen = ~self._coded_units.contains(coded) & ~np.isnan(coded)
        if not is_unseen.any():
            return Encoded(rows, block, values)
        unseen, values = np.zeros(values.shape, bool), values.copy()
        unseen[:, self._coded] = is_unseen
        for unit in np.flatnonzero(unseen.any(axis=0)).tolist():
            cells = unseen[:, unit]
            self._object_to(
                table, unit, block[cells, self.column_of[unit]], values[cells], cells.mean()
            )
        values[unseen] = np.nan
        # A third number in a binary column counts as the nearer of its two.
        nearer = np.clip(self._states(block, dtype)[:, self._binary], self._lowest, 1)
        nearer = np.where(self._lowest < 0, np.copysign(1, nearer), nearer)
        values[:, self._binary] = np.where(unseen[:, self._binary], nearer, values[:, self._binary])
        return Encoded(rows, block, values, unseen)

    @cached_property
    def _coded(self) -> Array:
        """The units that take only certain values."""
        free = np.concatenate([self._gaussian_at, *(binned.at for binned in self._binned)])
        return np.setdiff1d(np.arange(self.units.width), free)

    @cached_property
    def _coded_units(self) -> Units:
        return self.units.select(self._coded)

    @cached_property
    def _lowest(self) -> Array:
        return np.array([-(self.columns[at].kind == "spin") for at in self.column_of[self._binary]])

    def _object_to(
        self, table: Table, unit: int, cells: Array, values: Array, share: float
    ) -> None:
        """Raise or warn about a `share` of unseen values, unless they are no surprise."""
        at = int(self.column_of[unit])
        column = self.columns[at]
        if column.group is not None:
            members = self.units.variables == self.units.variables[unit]
            if values[:, members].any() or cells.any():
                raise ValueError(
                    f"{table.describe(at)} is in a one-hot block, but a row of that block is "
                    "not a single 1 among 0s."
                )
        elif column.kind != "categorical":
            levels = " and ".join(f"{level:g}" for level in column.levels)
            message = (
                f"{table.describe(at)} has the value {cells[0]:g}, but its {column.kind} unit "
                f"takes {levels}. Code it as in fit, or fit with visible_units='ordered' for it."
            )
            if not column.guessed:
                raise ValueError(message)
            if share > _RECODED and not column.is_constant:
                warnings.warn(f"{message} It counts as the nearer of the two.", stacklevel=2)

    def log_jacobian(self, block: Array) -> Array:
        """Return what turns the probability of some rows' states into one of their values."""
        if self.is_words:
            return words.log_density(block, self.scale, self.count_step)
        units = self._gaussian_at
        present = ~np.isnan(block[:, self.column_of[units]])
        total = present @ np.log(np.asarray(self._gaussian.inverse_std) / self.scale[units])
        for binned in self._binned:
            cells = np.ascontiguousarray(block[:, binned.columns].T, np.float64)
            total += sum(map(Marginal.log_density, binned.marginals, cells))
        for at in self._pooling:
            total += self.columns[at].log_share(block[:, at])
        return total

    def decode_draws(self, states: Array, rng: np.random.Generator) -> Array:
        """Return drawn states as columns, with text still numbered."""
        states = np.asarray(states)
        if self.is_words:
            return words.draw(states, self.scale, self.count_step, rng)
        table = self.decode(states, commit=True)
        for binned in self._binned:
            bins = binned.units.bins_of(states[:, binned.at])
            for at, marginal, own in zip(binned.columns, binned.marginals, bins.T, strict=True):
                table[:, at] = marginal.draw(own, rng)
        for at in self._pooling:
            table[:, at] = self.columns[at].unpooled(table[:, at], rng)
        return table

    def decode(self, values: Array, *, commit: bool) -> Array:
        """Return the units' `readout` as columns, with text still numbered.

        Categories become the likeliest one. With `commit`, so do binary columns that
        held nothing but their two values in fit.
        """
        values, decoder = np.asarray(values), self._decoder
        numbers = values * self.scale + self.location if self._rescales else values.astype(float)
        at, low, high = decoder.committed if commit else decoder.constant
        if len(at):
            at = slice(None) if len(at) == self.units.width else at
            is_high = numbers[:, at] > (low + high) / 2
            numbers[:, at] = np.where(is_high, high, low)
        if self.is_affine:
            return numbers
        table = np.full((len(values), len(self.columns)), np.nan)
        table[:, self.column_of] = numbers
        for own in decoder.categorical:
            column = self.columns[self.column_of[own.start]]
            if column.group is None:
                # A pool stands for its commonest member, which has only a share of it.
                levels = column.unit_levels
                best = (values[:, own] * np.exp(column.log_share(levels))).argmax(axis=1)
                table[:, self.column_of[own.start]] = levels[best]
            elif commit:
                best = values[:, own].argmax(axis=1)
                table[:, self.column_of[own]] = np.eye(own.stop - own.start)[best]
        return table

    @cached_property
    def _decoder(self) -> "_Decoder":
        constant, binary, categorical = [], [], []
        for start, size in zip(self.units.starts.tolist(), self.units.sizes.tolist(), strict=True):
            column = self.columns[self.column_of[start]]
            if column.kind == "categorical":
                categorical.append(slice(start, start + size))
            elif column.kind in ("ordered", "gaussian"):
                constant += [(start + size - 1, column.low, column.low)] * column.is_constant
            elif not column.between:
                binary.append((start, *column.levels))

        def by_field(records: list[Any]) -> tuple[Any, Array, Array]:
            at, low, high = np.reshape(sorted(records), (-1, 3)).T
            return at.astype(int), low, high

        return _Decoder(by_field(constant), by_field(constant + binary), categorical)


class _Decoder(NamedTuple):
    """Units that decode to one of two values, as (units, lower, upper); one-hot variables."""

    constant: tuple[Any, Array, Array]
    committed: tuple[Any, Array, Array]
    categorical: list[slice]
