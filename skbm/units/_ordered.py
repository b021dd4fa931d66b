"""Ordered units: a number as one of a few bins, coupled through statistics of its place."""

from collections.abc import Callable
from copy import copy
from functools import cache, cached_property

import numpy as np

from skbm import _ops as ops
from skbm._ops import Array, Noise, Out, Shape
from skbm.units._base import Beta, Evidence, Units, store

_RATE = 0.5
_NEWTON_STEPS, _RIDGE = 12, 1e-9


class Ordered(Units):
    """Variables with p(bin k) proportional to ``exp(base_k + field @ statistics_k)``.

    Each variable has one unit for each statistic, and its state is the statistics of its bin.
    The base is the log of the bin's frequency plus a learned `log_weights`, so the marginal can
    take any shape.

    Parameters
    ----------
    tables : ndarray of shape (n_variables, n_bins, n_statistics)
        The statistics. The first rises from bin to bin.
    frequencies : ndarray of shape (n_variables, n_bins)
        A variable with fewer bins repeats its last one, with frequency 0.
    log_weights : ndarray of shape (n_variables, n_bins)
        Learned in place.
    typical : ndarray of shape (n_variables, n_bins)
        The value that stands for each bin.
    """

    span = 2.0

    def __init__(
        self, tables: Array, frequencies: Array, log_weights: Array, typical: Array
    ) -> None:
        self.n_variables, self.n_bins, self.n_statistics = tables.shape
        super().__init__(self.n_variables * self.n_statistics)
        self.tables, self.frequencies, self.typical = tables, frequencies, typical
        self.log_weights = log_weights
        self.variables = np.arange(self.n_variables).repeat(self.n_statistics)
        self.n_levels = np.count_nonzero(frequencies, axis=1)
        self.continuous = np.zeros(self.width, bool)
        self._log_frequencies = np.log(frequencies.clip(1e-300))
        first = tables[..., 0]
        self._thresholds = np.where(
            frequencies[:, 1:] > 0, (first[:, 1:] + first[:, :-1]) / 2, 1e30
        ).T
        self._offsets = np.arange(self.n_variables) * self.n_bins
        self._beta: Beta = 1.0

    @classmethod
    def evenly_spaced(cls, n_bins: int) -> "Ordered":
        """Return one variable whose bins are equal steps along a standard normal."""
        places = np.linspace(-3, 3, n_bins) * (1 - 1 / n_bins) * min(1, n_bins / 4)
        shares = ops.softmax(-(places**2) / 2)
        tables = np.c_[places, (places**2 - shares @ places**2) / 4]
        return cls(tables[None], shares[None], np.zeros((1, n_bins)), np.arange(n_bins)[None] * 1.0)

    def _weights(self, field: Array) -> tuple[Array, Array]:
        """Return each bin's weight as (bins, variables, rows), and the log of what scales it."""
        dtype, rows = field.dtype, field.reshape(-1, self.n_variables, self.n_statistics)
        # Rows go last, so that every pass below runs along long, contiguous lines.
        inputs = ops.zeros((self.n_variables, self.n_statistics + 2, len(rows)), dtype)
        inputs[:, :-2], inputs[:, -2] = rows.transpose(1, 2, 0), 1
        is_shared = isinstance(self._beta, float)
        inputs[:, -1] = (
            self._beta if is_shared else np.broadcast_to(self._beta, (*field.shape[:-1], 1)).ravel()
        )
        terms = [self.tables, self._log_frequencies[..., None], self.log_weights[..., None]]
        weights = np.empty_like(inputs, shape=(self.n_bins, self.n_variables, len(rows)))
        np.matmul(ops.put(np.concatenate(terms, 2, dtype=dtype)), inputs, weights.swapaxes(0, 1))
        top = weights.max(axis=0)
        weights -= top
        np.maximum(weights, -60, out=weights)
        return np.exp(weights, weights), top

    def _expected(self, field: Array, tables: Array) -> Array:
        """Return the mean of (variables, bins, n) values, as (variables, n, rows)."""
        weights = self._weights(field)[0]
        totals = ops.put(tables.astype(field.dtype)).swapaxes(1, 2) @ weights.swapaxes(0, 1)
        return np.divide(totals, weights.sum(axis=0)[:, None], totals)

    def _by_unit(self, values: Array, like: Array) -> Array:
        """Give a variable's units its value, from (..., variables) to the shape of `like`."""
        return values.repeat(self.n_statistics, axis=-1).reshape(like.shape)

    def states_of(self, bins: Array, dtype: np.dtype) -> Array:
        """Return the states for (..., variables) bin numbers."""
        table = self.tables.reshape(-1, self.n_statistics).astype(dtype)
        table = table if isinstance(bins, np.ndarray) else ops.put(table)
        return table.take(bins + self._offsets, axis=0).reshape(*bins.shape[:-1], self.width)

    def bins_of(self, states: Array) -> Array:
        """Return the (..., variables) bin numbers of states."""
        return count_below(self._thresholds, states[..., :: self.n_statistics])

    def mean(self, field: Array, out: Out = None) -> Array:
        means = self._expected(field, self.tables).transpose(2, 0, 1)
        return store(means.reshape(field.shape), field, out)

    def noise(self, rng: Noise, shape: Shape) -> Array:
        return rng.uniform(shape)

    def sample(self, field: Array, noise: Array, out: Out = None) -> Array:
        weights = self._weights(field)[0].reshape(self.n_bins, -1)
        cumulative = ops.put(_running_sums(self.n_bins, field.dtype)) @ weights
        noise = noise if noise.shape == field.shape else np.broadcast_to(noise, field.shape)
        points = noise[..., :: self.n_statistics].reshape(-1, self.n_variables).T.ravel()
        points = points * cumulative[-1]
        bins = _count(cumulative[:-1] < points).reshape(self.n_variables, -1)
        return store(self.states_of(bins.T, field.dtype).reshape(field.shape), field, out)

    def log_normalizer(self, field: Array) -> Array:
        weights, top = self._weights(field)
        return self._by_unit((top + np.log(weights.sum(axis=0))).T / self.n_statistics, field)

    def log_base(self, values: Array) -> Array:
        at = self.bins_of(values) + self._offsets
        fixed, learned = (
            ops.put((table.ravel() / self.n_statistics).astype(values.dtype)).take(at)
            for table in (self._log_frequencies, self.log_weights)
        )
        return self._by_unit(fixed + self._beta * learned, values)

    def field_for(self, mean: Array) -> Array:
        """Solve by Newton's method, damped so that it cannot overshoot."""
        n, tables = self.n_statistics, self.tables
        products = (tables[..., None] * tables[..., None, :]).reshape(*tables.shape[:2], -1)
        wanted = np.asarray(mean, np.float64).reshape(-1, self.n_variables, n)
        field, both = np.zeros_like(wanted), np.concatenate([tables, products], axis=2)
        with ops.on_device(None):
            for _ in range(_NEWTON_STEPS):
                moments = self._expected(field.reshape(mean.shape), both).transpose(2, 0, 1)
                first, second = moments[..., :n], moments[..., n:].reshape(*wanted.shape, n)
                covariance = second - first[..., None] * first[..., None, :] + _RIDGE * np.eye(n)
                step = np.linalg.solve(covariance, (wanted - first)[..., None])[..., 0]
                field += step / np.sqrt(1 + (step * step).sum(axis=-1, keepdims=True) / 4)
        return field.reshape(mean.shape).astype(mean.dtype)

    def contains(self, values: Array) -> Array:
        return np.isfinite(values)

    def smoothed(self, mean: Array, n_rows: float | Array) -> Array:
        return mean + (self._marginal_mean - mean) / (n_rows + 1)

    @cached_property
    def _marginal_mean(self) -> Array:
        return np.einsum("vk,vks->vs", self.frequencies, self.tables).ravel().astype(np.float32)

    def cancel_curvature(self, curvature: Array, mean: Array) -> Array:
        curvature, centre = (array.reshape(self.n_variables, 1, -1) for array in (curvature, mean))
        # Weights that have been learned already allow for the couplings that they go with.
        is_new = ~self.log_weights.any(axis=1, keepdims=True)
        self.log_weights -= is_new * (curvature * (self.tables - centre) ** 2).sum(axis=2) / 2
        return np.zeros_like(mean)

    def readout(self, states: Array) -> Array:
        typical = ops.put(self.typical.ravel()).take(self.bins_of(states) + self._offsets)
        return self._by_unit(typical, states)

    def expected_readout(self, field: Array) -> Array:
        # Offsets keep a large location from being rounded along with the probabilities.
        start = self.typical[:, :1]
        offsets = self._expected(field, (self.typical - start)[..., None])[:, 0]
        return self._by_unit((offsets + start).T, field)

    @property
    def parameters(self) -> list[Array]:
        return [self.log_weights]

    def move_parameters(self, move: Callable[[Array], Array]) -> None:
        super().move_parameters(move)
        self.log_weights = move(self.log_weights)

    def learn(self, evidence: Evidence, rate: float) -> None:
        """Take a damped Newton step toward the data's share of each bin."""
        data, model = (
            np.bincount(
                (self.bins_of(states) + self._offsets).ravel(),
                weights.repeat(self.n_variables, axis=0),
                self.frequencies.size,
            ).reshape(self.frequencies.shape)
            for states, weights in (
                (evidence.data, evidence.weights),
                (evidence.model, evidence.model_weights),
            )
        )
        self.log_weights += (
            _RATE * rate * (data - model) / (self.frequencies + 2 / len(evidence.data))
        )

    def annealed(self, beta: Beta, variance: Array) -> Units:
        other = copy(self)
        other._beta = beta
        vars(other).pop("blocks", None)
        return other

    def select(self, index: Array) -> Units:
        at = np.unique(self.variables[index])
        # A view, where possible, so that the selection follows what is learned.
        rows = slice(at[0], at[-1] + 1) if len(at) and at[-1] - at[0] < len(at) else at
        arrays = self.tables, self.frequencies, self.log_weights, self.typical
        return Ordered(*(array[rows] for array in arrays)).annealed(self._beta, index)

    def levels(self, variable: int) -> Array:
        return self.tables[variable, : self.n_levels[variable]]


@cache
def _running_sums(size: int, dtype: np.dtype) -> Array:
    """Return the matrix that takes cumulative sums, which BLAS does faster than ``cumsum``."""
    return np.tri(size, dtype=dtype)


def _count(flags: Array) -> Array:
    """Sum over the first axis. As bytes, flags need no conversion on the way."""
    return flags.view(np.uint8).sum(axis=0, dtype=np.uint8)


def count_below(thresholds: Array, values: Array) -> Array:
    """Return how many of its column's (n, columns) thresholds each value exceeds."""
    rows = values.reshape(-1, values.shape[-1]).T
    # Along the longer axis, for NumPy's inner loop.
    if rows.shape[1] > rows.shape[0]:
        rows = rows.astype(rows.dtype, order="C", copy=False)
        counts = _count(rows > thresholds[..., None].astype(rows.dtype)).T
    else:
        counts = _count(thresholds[:, None].astype(rows.dtype) < rows.T)
    return counts.reshape(values.shape)
