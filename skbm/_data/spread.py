"""Where each column's values lie and how widely, robustly and free of its units."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from skbm._data.rows import Rows
from skbm._ops import Array

_SAMPLE_ROWS, _SAMPLE_CELLS = 500, 2**22
#: A far outlier lies this many times farther out than nine tenths of the values.
_REACH = 30
#: The learned deviation stays above this share of the scale, plus a part that grows with
#: the weight of the commonest value, on which a density would otherwise collapse.
_LEAST_SCALE, _LEAST_SCALE_PER_MODE = 0.15, 0.5


@dataclass
class Spread:
    """One entry a column."""

    #: Share of the rows whose value differs from the median.
    off_mode: Array
    location: Array
    scale: Array
    least_scale: Array
    reach: Array

    def of(self, at: int) -> tuple[float, float, float, float]:
        """Return a column's location, scale, least scale and reach."""
        return (
            self.location.item(at),
            self.scale.item(at),
            self.least_scale.item(at),
            self.reach.item(at),
        )


def _sample(rows: Rows) -> Array:
    n_rows = int(np.clip(_SAMPLE_CELLS // len(rows.low), 64, _SAMPLE_ROWS))
    sample = rows.table.dense(rows.evenly(n_rows))
    return sample.astype(np.result_type(sample, np.float32), copy=False)


def has_values_between(rows: Rows) -> Array:
    """Return which columns have more than two values."""
    sample = _sample(rows)
    low, high = rows.low.astype(sample.dtype), rows.high.astype(sample.dtype)
    between: Any = ((sample > low) & (sample < high)).any(axis=0)
    unsure = np.flatnonzero(~between & (high > low))
    # A gather costs more than the comparisons that it would save, unless it saves most.
    at = unsure if len(unsure) < len(low) / 4 else slice(None)
    for cut in rows.cuts if len(unsure) else ():
        block = rows.table.dense(cut)[:, at]
        inside = (block > low[at]) & (block < high[at])
        if inside.any():
            between[at] |= inside.any(axis=0)
    return between


def measure_spread(rows: Rows, between: Array) -> Spread:
    """Measure every column, on a sample of the rows."""
    low, high = rows.low, rows.high
    ordered = np.sort(np.ascontiguousarray(_sample(rows).T), axis=1)
    n_present = np.count_nonzero(ordered == ordered, axis=1).clip(1)

    def at(position: Array) -> Array:
        return ordered[np.arange(len(ordered)), position]

    median = at((n_present - 1) // 2)
    deviations = ordered - median[:, None]
    n_below = np.count_nonzero(deviations < 0, axis=1)
    n_above = np.count_nonzero(deviations > 0, axis=1)
    off_mode = (n_below + n_above) / n_present
    typical = np.maximum(median - at(n_below // 10), at(n_present - 1 - n_above // 10) - median)
    reach = np.where(off_mode >= 0.05, _REACH * typical.astype(np.float64), np.inf)
    span = np.where(high > low, high - low, 1)
    unit = np.minimum(span, reach).astype(ordered.dtype)
    deviations /= unit[:, None]
    kept = abs(deviations) <= 1.001
    if not kept.all():
        deviations[~kept] = 0
    n_kept = np.count_nonzero(kept, axis=1).clip(1)
    mean = deviations.sum(axis=1) / n_kept
    variance = np.vecdot(deviations, deviations) / n_kept - mean**2
    # Dividing by the share that moves gives a mostly blank pixel the size of its ink.
    scale = unit * np.sqrt(variance.clip(0) / off_mode.clip(1e-9))
    scale = np.where(off_mode >= 0.02, scale, span / 2)
    varying = high > low
    if not varying.all():
        peers = scale[between] if between.any() else scale[varying]
        scale[~varying] = np.median(peers) if len(peers) else 1
    # Values on a grid, such as ratings, must not get a peak at each of its points.
    gaps = np.diff(ordered, axis=1)
    spacing = np.where(gaps > 0, gaps, np.inf).min(axis=1)
    least = scale * (_LEAST_SCALE + _LEAST_SCALE_PER_MODE * (1 - off_mode))
    least = np.clip(0.6 * spacing, least, np.maximum(least, 0.65 * scale))
    location = np.where(np.isnan(median), low, median + unit * mean)
    return Spread((n_below + n_above) / ordered.shape[1], location, scale, least, reach)
