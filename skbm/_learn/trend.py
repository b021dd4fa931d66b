"""The part of some targets that is linear in the columns: ridge regression, tuned by itself."""

from typing import NamedTuple

import numpy as np

from skbm import _ops as ops
from skbm._data.encoding import Encoding
from skbm._data.rows import Rows
from skbm._inference.gaussian import JointGaussian
from skbm._ops import Array

#: With more inputs than the first there is no trend. Up to the second, a joint Gaussian fills
#: their missing cells, and beyond it their means do.
_MOST_INPUTS, _MOST_JOINT = 3000, 150
_GAUSSIAN_ROWS, _N_FOLDS = 2000, 5
_PENALTIES = np.logspace(-3, 5, 33)


class Trend(NamedTuple):
    centres: Array
    scales: Array
    #: The inputs' joint Gaussian, on those scales; empty if there is none.
    mean: Array
    precision: Array
    coef: Array
    intercept: Array

    def inputs(self, encoding: Encoding, cells: Array) -> Array:
        inputs = (_plain(encoding, cells) - self.centres) / self.scales
        if not len(self.mean) or not np.isnan(inputs).any():
            return np.nan_to_num(inputs)
        return JointGaussian(self.mean, self.precision).conditional(inputs)[0]

    def __call__(self, encoding: Encoding, cells: Array) -> Array:
        return self.inputs(encoding, cells) @ self.coef + self.intercept


def _plain(encoding: Encoding, cells: Array) -> Array:
    """Return numbers as they are, and categories as one-hot."""
    entries = encoding.entries if len(encoding.entries) <= _MOST_INPUTS else encoding.entries[:0]
    plain = cells[:, encoding.column_of[entries]].astype(float)
    if encoding.is_category[entries].any():
        one_hot = encoding.for_training(cells)[:, entries]
        return np.where(encoding.is_category[entries], one_hot, plain)
    return plain


def fit_trend(rows: Rows, encoding: Encoding, y: Array, weights: Array) -> tuple[Trend, Array]:
    """Return the trend, and how much larger its errors will be on new rows, for each target."""
    table, n_rows = rows.table, rows.epoch_size
    n_typical = min(n_rows, _GAUSSIAN_ROWS, max(100, 2**23 // len(encoding.columns)))
    typical = _plain(encoding, table.dense(rows.evenly(n_typical)))
    present = np.count_nonzero(typical == typical, axis=0).clip(1)
    centres = np.nansum(typical, axis=0) / present
    deviations = np.sqrt(np.nansum((typical - centres) ** 2, axis=0) / present)
    is_flag = encoding.is_category[encoding.entries[: len(centres)]] | encoding.is_words
    scales = np.where(is_flag | (deviations <= 1e-12 * abs(centres)), 1, deviations)
    trend = Trend(centres, scales, *np.empty((4, 0)))
    if 0 < len(centres) <= _MOST_JOINT:
        folds = [(typical[at::_N_FOLDS] - centres) / scales for at in range(_N_FOLDS)]
        groups, ridge = encoding.column_of[encoding.entries], np.where(is_flag, 1, 0.3)
        gaussian = JointGaussian.fit(folds, groups, ridge, optional=0 * ridge)[0]
        trend = trend._replace(mean=gaussian.mean, precision=gaussian.precision)

    weights, width = weights * (n_rows / weights.sum()), len(centres)
    y_mean = weights @ y / n_rows
    sums, products = np.zeros(width + y.shape[1]), np.zeros((width + y.shape[1],) * 2)
    for block in ops.blocks(len(y), len(encoding.columns), 2**22):
        both = np.c_[trend.inputs(encoding, table.dense(block)), y[block] - y_mean]
        sums += weights[block] @ both
        products += (both.T * weights[block]) @ both
    products -= np.outer(sums, sums) / n_rows
    variances, axes = np.linalg.eigh(products[:width, :width])
    pulls, variances = axes.T @ products[:width, width:], variances.clip(0)
    # Generalised cross-validation (Golub et al. 1979) needs only these sums.
    gains = 1 / (variances + _PENALTIES[:, None])
    errors = products.diagonal()[width:] - (gains * (2 - gains * variances)) @ pulls**2
    optimism = n_rows / (n_rows - 1 - gains @ variances).clip(0.5)
    best = (errors.clip(0) * optimism[:, None] ** 2).argmin(axis=0)
    coef = axes @ (gains[best].T * pulls)
    intercept = y_mean - sums[:width] @ coef / n_rows
    return trend._replace(coef=coef, intercept=intercept), optimism[best]
