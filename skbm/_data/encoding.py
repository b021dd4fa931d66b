"""Turn a table's columns into unit values, and back."""

import warnings
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from skbm._data.frames import Table, aligned
from skbm._data.rows import refuse_infinity
from skbm._data.schema import Column
from skbm._ops import Array
from skbm.units import Categorical, Gaussian, Mixed, Units, layer_of


class Encoded(NamedTuple):
    """Some rows of a table."""

    rows: slice
    cells: Array
    #: Their visible states, with NaN for missing cells and for values that `fit` never saw.
    values: Array
    #: Which units had such a value, if any did.
    unseen: Array | None = None


class Encoding:
    """The visible layer that a list of columns calls for.

    Units follow the order of the columns. A categorical column has a unit for each
    level, and the columns of a one-hot block stand together where the first one does.
    """

    def __init__(self, columns: list[Column]) -> None:
        self.columns = columns
        used = [at for at, column in enumerate(columns) if not column.is_empty]
        owner = {at: at if columns[at].group is None else columns[at].group or 0 for at in used}
        used.sort(key=owner.__getitem__)
        counts = [
            len(columns[at].levels) if columns[at].kind == "categorical" else 1 for at in used
        ]

        def per_unit(values: list[Any]) -> Array:
            return np.repeat(np.array(values), counts)

        #: The column that each unit reads.
        self.column_of = per_unit(used)
        kinds = np.repeat(np.array([columns[at].kind for at in used], object), counts)
        self.location = per_unit([columns[at].location for at in used])
        self.scale = per_unit([columns[at].scale for at in used])
        self.least_scale = per_unit([columns[at].least_scale for at in used])
        reach = per_unit([columns[at].reach for at in used])
        self._reach = reach / self.scale if np.isfinite(reach).any() else None
        self._indicators = np.flatnonzero(kinds == "categorical")
        self._levels = np.array(
            [
                level
                for at in used
                if columns[at].kind == "categorical"
                for level in columns[at].levels
            ]
        )
        owners = per_unit([owner[at] for at in used])[self._indicators]
        parts: list[tuple[Units, Array]] = [
            (Categorical(np.unique(owners, return_counts=True)[1]), self._indicators)
        ]
        self._gaussian_at = np.flatnonzero(kinds == "gaussian")
        self._gaussian = Gaussian(len(self._gaussian_at))
        self._gaussian.most[:] = (self.scale / self.least_scale)[self._gaussian_at]
        custom = [kind for kind in dict.fromkeys(kinds) if isinstance(kind, type)]
        for kind in ("bernoulli", "spin", "gaussian", *custom):
            at = np.flatnonzero([each == kind for each in kinds])
            units = self._gaussian if kind == "gaussian" else layer_of(kind, len(at))
            parts.append((units, at))
        self.units = Mixed.of(parts)
        self.labels = {at: column.labels for at, column in enumerate(columns) if column.labels}
        self._empty = {at for at, column in enumerate(columns) if column.is_empty}
        #: Whether the data behind the units takes only a few values.
        self.is_discrete = not self.units.continuous.any()
        self._in_order = np.array_equal(self.column_of, np.arange(len(columns)))
        self._rescales = bool(self.location.any() or (self.scale != 1).any())
        self._all_bernoulli = bool((kinds == "bernoulli").all())
        self._has_custom = bool(custom)
        self._all_binary = bool(((kinds == "bernoulli") | (kinds == "spin")).all())

    @property
    def is_affine(self) -> bool:
        """Whether unit i is just ``(column i - location) / scale``."""
        return self._in_order and not len(self._indicators)

    def takes_as_is(self, matrix: Any) -> bool:
        """Whether a CSR matrix is complete and valid, and encodes by `is_affine`."""
        if not (self.is_affine and matrix.has_canonical_format and np.isfinite(matrix.data).all()):
            return False
        if not self._rescales and self._all_bernoulli:
            return bool(matrix.data.min(initial=0) >= 0 and matrix.data.max(initial=0) <= 1)
        discrete = ~self.units.continuous
        if (
            self._has_custom
            or self.location[discrete].any()
            or not self.units.contains(0.0 * discrete).all()
        ):
            return False
        values = (matrix.data / self.scale[matrix.indices])[discrete[matrix.indices]]
        return bool(((values >= 0) & (values <= 1)).all())

    def learned(self) -> "Encoding":
        """Return an encoding whose columns hold what the units have learned."""
        if not self.units.parameters:
            return self
        columns = list(self.columns)
        scales = self.scale[self._gaussian_at] / self._gaussian.inverse_std
        for at, scale in zip(self.column_of[self._gaussian_at], scales.tolist(), strict=True):
            columns[at] = columns[at]._replace(scale=scale)
        return Encoding(columns)

    def unit_keys(self) -> list[tuple[Any, ...]]:
        """Name each unit by what it means, so that two encodings can be matched up."""
        keys: list[tuple[Any, ...]] = []
        for at in dict.fromkeys(self.column_of.tolist()):
            column = self.columns[at]
            if column.kind == "categorical":
                keys += [(at, level) for level in column.labels or column.levels]
            else:
                keys.append((at, column.kind, column.location, column.scale))
        return keys

    def aligned(self, table: Table, grow: bool = False) -> Table:
        """Return the table with its text numbered as in the fitted columns."""
        return aligned(table, self.labels, self._empty, grow)

    def _unit_values(self, block: Array, dtype: Any) -> Array:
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
        values = values.astype(dtype, copy=len(self._indicators) > 0)
        if len(self._indicators):
            values[:, self._indicators] = matches
            units = self.units
            # One hole in a one-hot block makes the whole variable missing.
            holes = np.logical_or.reduceat(np.isnan(values), units.starts, axis=1)
            values[holes[:, units.variables]] = np.nan
        return values

    def for_training(self, block: Array) -> Array:
        """Encode rows that are known to fit, as float32, with far outliers as missing cells."""
        with np.errstate(over="ignore"):
            values = self._unit_values(block, np.float32)
        if self._reach is not None and not max(values.max(), -values.min()) <= self._reach.min():
            values[abs(values) > self._reach] = np.nan
        return values

    def encode(self, table: Table, rows: slice, dtype: Any) -> Encoded:
        """Encode rows of an aligned table, which may share memory with the result."""
        block = table.dense(rows)
        values = self._unit_values(block, dtype)
        low, high = values.min(), values.max()
        if self._all_bernoulli and low >= 0 and high <= 1 and self._in_order:
            return Encoded(rows, block, values)
        if not (np.isfinite(low) and np.isfinite(high) and self.is_affine):
            refuse_infinity(table, np.isinf(block).any(axis=0))
        if self.units.continuous.all():
            return Encoded(rows, block, values)
        if self._rescales:
            # A level read in another precision is still that level.
            nearest = values.round()
            values = np.where(
                ~self.units.continuous & (abs(values - nearest) < 1e-5), nearest, values
            )
        unseen = ~self.units.contains(values) & ~np.isnan(values)
        if not unseen.any():
            return Encoded(rows, block, values)
        for unit in np.flatnonzero(unseen.any(axis=0)).tolist():
            at = int(self.column_of[unit])
            self._object_to(table, at, block[unseen[:, unit], at], values[unseen[:, unit]], unit)
        return Encoded(rows, block, np.where(unseen, np.nan, values), unseen)

    def _object_to(self, table: Table, at: int, cells: Array, values: Array, unit: int) -> None:
        """Raise or warn about unseen values, unless they are just new categories."""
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
                f"takes {levels}. Code it as in fit, or "
                "fit with visible_units='gaussian' for this column."
            )
            if self._all_binary or not column.guessed:
                raise ValueError(message)
            warnings.warn(f"{message} The cell is treated as an unseen category.", stacklevel=2)

    def log_jacobian(self, block: Array) -> Array:
        """Return what turns the probability of some rows' states into one of their values."""
        at = self._gaussian_at
        present = ~np.isnan(block[:, self.column_of[at]])
        return present @ np.log(self._gaussian.inverse_std / self.scale[at])

    def decode(self, values: Array, *, commit: bool) -> Array:
        """Return unit values as columns, with text still numbered.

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
        table = np.zeros((len(values), len(self.columns)))
        table[:, self.column_of] = numbers
        for own in decoder.categorical:
            column, best = self.columns[self.column_of[own.start]], values[:, own].argmax(axis=1)
            if column.group is None:
                table[:, self.column_of[own.start]] = np.array(column.levels)[best]
            elif commit:
                table[:, self.column_of[own]] = np.eye(own.stop - own.start)[best]
        return table

    @cached_property
    def _decoder(self) -> "_Decoder":
        constant, binary, categorical = [], [], []
        for start, size in zip(self.units.starts.tolist(), self.units.sizes.tolist(), strict=True):
            column = self.columns[self.column_of[start]]
            if column.kind == "categorical":
                categorical.append(slice(start, start + size))
            elif column.kind == "gaussian":
                constant += [(start, column.low, column.low)] * (column.low == column.high)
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
