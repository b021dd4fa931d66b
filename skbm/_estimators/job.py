"""The working state of one call of `fit`."""

from dataclasses import dataclass, field
from functools import cached_property
from math import sqrt
from typing import Any

import numpy as np

from skbm._data.encoding import Encoding
from skbm._data.rows import Rows
from skbm._learn.loop import RowSource
from skbm._model.network import Network
from skbm._ops import Array, Noise

_SAMPLE_ROWS, _SAMPLE_CELLS = 128, 2**22


@dataclass
class Job:
    """One call of fit: the data, and float32 copies of the parameters to work on."""

    rows: Rows
    encoding: Encoding
    networks: list[Network]
    means: list[Array]
    memory: dict[Any, Any]
    rng: Noise
    partial: bool
    gain: Array
    #: The share of the automatic rate to use: less than all of it after a divergence.
    caution: float = 1.0
    #: Model states that mark the modes of an undirected network, once they are known.
    anchors: list[Array] = field(default_factory=list)
    #: The name of a stage of pretraining; empty for the main run.
    stage: str = ""
    #: `X` and `y` as the user gave them, for callbacks.
    user_data: dict[str, Any] = field(default_factory=dict)

    def encoded(self, row_numbers: Array) -> Array:
        return self.encoding.for_training(self.rows.table.dense(row_numbers))

    def stream(self, rows: Rows) -> RowSource:
        take = rows.stream(self.rng.generator)
        return lambda n_rows: self.encoded(take(n_rows))

    def spread(self, n_rows: int, rows: Rows | None = None) -> Array:
        """Encode up to `n_rows` rows that stand for `rows`, by default for all."""
        rows = rows or self.rows
        n_rows = min(n_rows, max(16, _SAMPLE_CELLS // self.encoding.units.width))
        return np.asarray(self.encoding.for_training(rows.table.dense(rows.spread(n_rows))))

    @cached_property
    def sample(self) -> Array:
        return self.spread(_SAMPLE_ROWS)

    @property
    def is_mostly_continuous(self) -> bool:
        return bool(self.encoding.units.continuous.mean() > 0.5)

    @property
    def scarcity(self) -> float:
        """How far the data falls short of pinning the couplings down; it sets weight decay."""
        n_rows = max(self.rows.epoch_size, 10**4 if self.partial else 300)
        width = self.encoding.units.width
        scarcity = min(width / 100, max(1, sqrt(width / 100)) + 10 * width / n_rows) / n_rows
        # Very sparse columns give so little gradient that the usual decay would erase all.
        return min(scarcity, 0.07 * float(np.mean(self.centred_sample**2)))

    @cached_property
    def centred_sample(self) -> Array:
        deviations = self.sample - self.means[0]
        return np.where(np.isnan(deviations), 0, deviations)

    @property
    def variance(self) -> Array:
        n_present = np.count_nonzero(self.sample == self.sample, axis=0).clip(1)
        return (self.centred_sample**2).sum(axis=0) / n_present * self.gain**2


def visible_means(rows: Rows, encoding: Encoding) -> Array:
    """Return each visible unit's mean over the cells that are present."""
    units = encoding.units
    total, present = np.zeros(units.width), np.zeros(units.width)
    if units.continuous.all():
        return total
    for block, shares in rows.blocks():
        values, shares = encoding.for_training(block), shares.astype(np.float32)
        sums = shares @ values
        if np.isnan(sums).any():
            total += shares @ np.nan_to_num(values)
            present += shares @ (values == values)
        else:
            total += sums
            present += shares.sum()
    mean = np.where(units.continuous, total, total.clip(max=present)) / present.clip(1e-12)
    return units.smoothed(mean, min(rows.epoch_size, 10**5))
