"""The training rows, as batches of visible states."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from skbm import _ops as ops
from skbm._data.encoding import Encoding
from skbm._data.rows import Rows
from skbm._inference.mean_field import filled
from skbm._model.network import Network, States
from skbm._ops import Array, Noise
from skbm.units import Units

_SAMPLE_ROWS, _PRESENCE_ROWS, _SAMPLE_CELLS = 128, 1000, 2**22
_USUAL_VARIANCE, _MOST_SPEEDUP = 0.06, 10


class Batch(NamedTuple):
    """Float32 visible states, with NaN in the missing cells."""

    values: Array
    #: None if no cell is missing.
    missing: Array | None = None
    #: The class of each row, or -1 where it has none.
    labels: Array | None = None

    @classmethod
    def of(cls, values: Array, labels: Array | None = None) -> "Batch":
        return cls(values, np.isnan(values) if np.isnan(values.min()) else None, labels)

    def rows(self, at: slice) -> "Batch":
        return Batch(*(None if array is None else array[at] for array in self))  # type: ignore[arg-type]


#: Returns a batch of that many rows.
Stream = Callable[[int], Batch]


@dataclass
class TrainingData:
    """Weighted rows, and the encoding whose units are being trained."""

    rows: Rows
    encoding: Encoding

    @property
    def units(self) -> Units:
        return self.encoding.units

    @cached_property
    def spans(self) -> Array:
        """The typical distance between each unit's states, which scales its steps.

        That of a constant column is infinite, so it is never coupled. Sparse data varies little,
        and would learn as slowly, so all its spans shrink.
        """
        spans = np.where(self.encoding.constant, np.inf, self.units.span)
        varying = ~self.encoding.constant & ~self.encoding.is_category
        if not varying.any():
            return spans
        variance = np.mean((self.variance(self.means) / spans**2)[varying])
        return spans * np.sqrt(np.clip(variance / _USUAL_VARIANCE, 1 / _MOST_SPEEDUP, 1))

    def encoded(self, numbers: Array) -> Array:
        """Return the numbered rows, before the units' own parameters act on them."""
        return self.encoding.for_training(self.rows.table.dense(numbers))

    def states(self, numbers: Array) -> Array:
        return self.units.statistics(self.encoded(numbers))

    def log_jacobian(self, numbers: Array) -> Array:
        return self.encoding.log_jacobian(self.rows.table.dense(numbers))

    def on(self, rows: Rows, rng: Noise) -> Self:
        """Return other rows in the same encoding, which draws from `rng` if it needs noise."""
        return replace(self, rows=rows)

    def stream(self, rng: Noise) -> Stream:
        """Deal the rows out in endless shuffled epochs."""
        take, targets = self.rows.stream(rng.generator), self.rows.targets

        def next_rows(n_rows: int) -> Batch:
            numbers = take(n_rows)
            labels = None if targets is None else targets[numbers]
            return self._batch(numbers)._replace(labels=labels)

        return next_rows

    def _batch(self, numbers: Array) -> Batch:
        # The host finds the missing cells, so that no device is asked.
        values, missing, _ = ops.put(Batch.of(self.encoded(numbers)))
        return Batch(self.units.statistics(values), missing)

    def typical_rows(self, n_rows: int) -> Array:
        """Return the numbers of up to `n_rows` rows that stand for all."""
        return self.rows.evenly(min(n_rows, max(16, _SAMPLE_CELLS // self.units.width)))

    def typical(self, n_rows: int) -> Array:
        return np.asarray(self.states(self.typical_rows(n_rows)))

    @cached_property
    def _sample(self) -> Array:
        return np.asarray(self.encoded(self.typical_rows(_SAMPLE_ROWS)))

    @property
    def sample(self) -> Array:
        """The states of a few typical rows, the same ones each time."""
        return np.asarray(self.units.statistics(self._sample))

    @property
    def presence(self) -> float:
        """The share of the cells that are not missing."""
        return float(np.mean(self._sample == self._sample))

    @cached_property
    def most_missing(self) -> float:
        """The largest share of a column's cells that is missing."""
        cells = self.rows.table.dense(self.typical_rows(_PRESENCE_ROWS))
        return float((cells != cells)[:, self.encoding.has_values].mean(axis=0).max())

    def deviations(self, means: Array) -> Array:
        """Return `sample` less `means`, with 0 in the missing cells."""
        deviations = self.sample - means
        return np.where(np.isnan(deviations), 0, deviations)

    def variance(self, means: Array) -> Array:
        n_present = np.count_nonzero(self._sample == self._sample, axis=0).clip(1)
        return (self.deviations(means) ** 2).sum(axis=0) / n_present

    @cached_property
    def means(self) -> Array:
        """Each visible unit's mean over the cells that are present."""
        units = self.units
        total, present = np.zeros(units.width), np.zeros(units.width)
        if units.continuous.all():
            return total
        for block, shares in self.rows.blocks():
            values = units.statistics(self.encoding.for_training(block))
            sums = shares.astype(np.float32) @ values
            if np.isnan(sums).any():
                total += shares.astype(np.float32) @ np.nan_to_num(values)
                present += shares.astype(np.float32) @ (values == values)
            else:
                total += sums
                present += shares.astype(np.float32).sum()
        mean = total / present.clip(1e-12)
        # Rounding must not take a unit that is always on past 1.
        mean[abs(mean - 1) < 1e-5] = 1
        return units.smoothed(mean, min(self.rows.epoch_size, 10**5))


@dataclass
class HiddenData(TrainingData):
    """The rows as draws of a hidden layer, made as needed so that no layer is held whole."""

    #: For each layer on the way, a machine whose hidden layer it is.
    upward: list[Network]
    #: The mean of each layer up to this one.
    layer_means: States
    rng: Noise

    @property
    def units(self) -> Units:
        return self.upward[-1].units[1]

    @cached_property
    def spans(self) -> Array:
        return np.full(self.units.width, self.units.span)

    def encoded(self, numbers: Array) -> Array:
        cells = super().encoded(numbers)
        values = self.encoding.units.statistics(ops.put(cells))
        values = filled(self.upward[0], values, self.layer_means[:2], np.isnan(cells))
        for machine in self.upward:
            units, field = machine.units[1], machine.given(values).biases[1]
            values = units.sample(field, units.noise(self.rng, field.shape), field)
        return values

    def _batch(self, numbers: Array) -> Batch:
        return Batch(self.encoded(numbers))

    @cached_property
    def means(self) -> Array:
        return self.layer_means[-1]

    def log_jacobian(self, numbers: Array) -> Array:
        return np.zeros(len(numbers))

    def on(self, rows: Rows, rng: Noise) -> Self:
        return replace(self, rows=rows, rng=rng)
