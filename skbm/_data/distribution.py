"""The distribution of one column's cell, row by row."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from skbm._ops import Array


class CellDistribution(NamedTuple):
    """What one column may hold in each of some rows.

    Attributes
    ----------
    values : ndarray of shape (n_values,)
        The column's labels or levels. For a numeric column, a fine, rising grid over its range.
    probabilities : ndarray of shape (n_samples, n_values)
        Each row sums to 1.
    """

    values: Array
    probabilities: Array

    def mode(self) -> Array:
        """Return each row's likeliest value, as suits labels."""
        return self.values[self.probabilities.argmax(axis=1)]

    def mean(self) -> Array:
        """Return each row's mean."""
        first = self._numbers()[0]
        return first + self.probabilities @ (self.values - first)

    def std(self) -> Array:
        """Return each row's standard deviation."""
        return np.sqrt(np.vecdot(self.probabilities, (self.values - self.mean()[:, None]) ** 2))

    def quantile(self, q: ArrayLike) -> Array:
        """Return each row's quantiles, with a column for each if `q` is a sequence."""
        shares, values = np.asarray(q, float), self._numbers()
        if shares.ndim > 1 or not ((shares >= 0) & (shares <= 1)).all():
            raise ValueError(f"Quantiles must be numbers from 0 to 1; got {q!r}.")
        cumulative = self.probabilities[:, :-1].cumsum(axis=1)
        return values[(cumulative[..., None] < shares.ravel()).sum(axis=1)].reshape(
            -1, *shares.shape
        )

    def _numbers(self) -> Array:
        if self.values.dtype.kind != "f":
            raise ValueError("This column holds labels: use `probabilities` or `mode`.")
        return self.values
