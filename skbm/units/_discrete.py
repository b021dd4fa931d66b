"""Binary and one-hot units."""

from collections.abc import Sequence

import numpy as np

from skbm import _ops as ops
from skbm._ops import Array, Noise, Out, Shape
from skbm.units._base import Units, store


class Bernoulli(Units):
    """Units that are 0 or 1. Values in between are read as probabilities."""

    states = (0.0, 1.0)

    def mean(self, field: Array, out: Out = None) -> Array:
        return ops.sigmoid(field, out)

    def noise(self, rng: Noise, shape: Shape) -> Array:
        return rng.logistic(shape)

    def sample(self, field: Array, noise: Array, out: Out = None) -> Array:
        return store(field > noise, field, out)

    def log_normalizer(self, field: Array) -> Array:
        return ops.softplus(field)

    def field_for(self, mean: Array) -> Array:
        return np.log(mean / (1 - mean))

    def contains(self, values: Array) -> Array:
        return (values >= 0) & (values <= 1)


class Spin(Units):
    """Units that are -1 or +1."""

    states = (-1.0, 1.0)
    span = 2.0

    def mean(self, field: Array, out: Out = None) -> Array:
        return np.tanh(field, out)

    def noise(self, rng: Noise, shape: Shape) -> Array:
        return rng.logistic(shape) / 2

    def sample(self, field: Array, noise: Array, out: Out = None) -> Array:
        out = store(field > noise, field, out)
        out += out
        out -= 1
        return out

    def log_normalizer(self, field: Array) -> Array:
        return ops.softplus(2 * field) - field

    def field_for(self, mean: Array) -> Array:
        return np.arctanh(mean)

    def contains(self, values: Array) -> Array:
        return abs(values) == 1


class Categorical(Units):
    """One-hot variables, side by side.

    Parameters
    ----------
    sizes : sequence of int
        Number of categories of each variable.
    """

    states = (0.0, 1.0)

    def __init__(self, sizes: Sequence[int] | Array) -> None:
        super().__init__(int(np.sum(sizes)))
        self.variables = np.repeat(np.arange(len(sizes)), sizes)
        self.n_levels = np.asarray(sizes)

    def _pooled(self, reduction: np.ufunc, values: Array) -> Array:
        """Reduce over each variable and hand the result to each of its units."""
        return reduction.reduceat(values, self.starts, axis=-1).repeat(self.sizes, axis=-1)

    def mean(self, field: Array, out: Out = None) -> Array:
        weights = np.exp((field - self._pooled(np.maximum, field)).clip(-60))
        return np.divide(weights, self._pooled(np.add, weights), out)

    def noise(self, rng: Noise, shape: Shape) -> Array:
        # The float64 ramp breaks ties, which would switch on two categories.
        return rng.gumbel(shape) + np.linspace(0, 1e-8, self.width)

    def sample(self, field: Array, noise: Array, out: Out = None) -> Array:
        perturbed = field + noise
        return store(perturbed == self._pooled(np.maximum, perturbed), field, out)

    def log_normalizer(self, field: Array) -> Array:
        top = self._pooled(np.maximum, field)
        total = self._pooled(np.add, np.exp((field - top).clip(-60)))
        return (top + np.log(total)) / self.sizes[self.variables].astype(field.dtype)

    def field_for(self, mean: Array) -> Array:
        return np.log(mean)

    def contains(self, values: Array) -> Array:
        return self._pooled(np.add, values) == 1

    def select(self, index: Array) -> Units:
        return Categorical(self.sizes[np.unique(self.variables[index])])

    def levels(self, variable: int) -> Array:
        return np.eye(self.sizes[variable])
