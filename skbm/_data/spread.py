"""Where each column's values lie and how widely, robustly and free of its units."""

from dataclasses import dataclass

import numpy as np

from skbm._core.ops import Array
from skbm._data.rows import Rows

_SAMPLE_ROWS, _SAMPLE_CELLS = 1000, 2**22
#: A far outlier lies this many times farther out than nine tenths of the values.
_REACH = 30
#: The learned deviation stays above this share of the scale, plus a part that grows with
#: the weight of the commonest value, on which a density would otherwise collapse.
_LEAST_SCALE, _LEAST_SCALE_PER_MODE = 0.15, 0.5


@dataclass
class Spread:
    """One entry a column."""

    between: Array
    #: Share of the values that differ from the median.
    off_mode: Array
    location: Array
    scale: Array
    reach: Array

    def of(self, at: int) -> tuple[float, float, float, float]:
        """Return a column's location, scale, least scale and reach."""
        least = _LEAST_SCALE + _LEAST_SCALE_PER_MODE * (1 - self.off_mode.item(at))
        scale = self.scale.item(at)
        return self.location.item(at), scale, least * scale, self.reach.item(at)


def measure_spread(rows: Rows) -> Spread:
    """Measure every column, on a sample of rows where that is enough."""
    low, high = rows.low, rows.high
    n_rows = int(np.clip(_SAMPLE_CELLS // len(low), 64, _SAMPLE_ROWS))
    sample = rows.table.dense(rows.spread(n_rows)).T
    ordered = np.sort(np.ascontiguousarray(sample, np.result_type(sample, np.float32)), axis=1)
    present = ordered == ordered
    n_present = np.count_nonzero(present, axis=1).clip(1)

    def at(position: Array) -> Array:
        return ordered[np.arange(len(ordered)), position.astype(int)]

    median = at((n_present - 1) // 2)
    deviations = ordered - median[:, None]
    n_below = np.count_nonzero(deviations < 0, axis=1)
    n_above = np.count_nonzero(deviations > 0, axis=1)
    off_mode = (n_below + n_above) / n_present
    typical = np.maximum(median - at(0.1 * n_below), at(n_present - 1 - n_above // 10) - median)
    reach = np.where(off_mode >= 0.05, _REACH * typical.astype(np.float64), np.inf)
    span = np.where(high > low, high - low, 1)
    unit = np.minimum(span, reach).astype(ordered.dtype)
    deviations /= unit[:, None]
    kept = abs(deviations) <= 1.001
    deviations[~kept] = 0
    n_kept = np.count_nonzero(kept, axis=1).clip(1)
    mean = deviations.sum(axis=1, dtype=np.float64) / n_kept
    variance = np.einsum("ij,ij->i", deviations, deviations, dtype=np.float64) / n_kept - mean**2
    # Dividing by the share that moves gives a mostly blank pixel the size of its ink.
    scale = np.where(off_mode > 0, unit * np.sqrt(variance.clip(0) / off_mode.clip(1e-9)), span)
    between = _has_values_between(rows, ordered.T)
    varying = high > low
    if not varying.all():
        peers = scale[between] if between.any() else scale[varying]
        scale[~varying] = np.median(peers) if len(peers) else 1
    location = np.where(np.isnan(median), low, median + unit * mean)
    return Spread(between, off_mode, location, scale, reach)


def _has_values_between(rows: Rows, sample: Array) -> Array:
    low, high = rows.low.astype(sample.dtype), rows.high.astype(sample.dtype)
    between = ((sample > low) & (sample < high)).any(axis=0)
    unsure = np.flatnonzero(~between & (high > low))
    # A gather costs more than the comparisons that it would save, unless it saves most.
    at = unsure if len(unsure) < len(low) / 4 else slice(None)
    for block, _ in rows.blocks() if len(unsure) else ():
        block = block[:, at]
        between[at] |= ((block > low[at]) & (block < high[at])).any(axis=0)
    return between
