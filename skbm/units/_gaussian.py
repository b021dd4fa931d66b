"""Gaussian units."""

from collections.abc import Callable

import numpy as np

from skbm._ops import Array, Noise, Out, Shape
from skbm.units._base import Beta, Evidence, Units, store

_RATE, _LARGEST_STEP = 0.1, 0.05
#: Keeps a column that the others determine within float32's precision.
_MOST = 1e3


class Gaussian(Units):
    """Real-valued units. A state is a value times `inverse_std`, and has variance 1.

    Parameters
    ----------
    width : int
        Number of units.
    precision : ndarray, default=None
        The inverse variance of the states, if it is not 1, as along an annealing path.

    Attributes
    ----------
    inverse_std : ndarray of shape (width,)
        The learned inverse standard deviation of each value, given the other units.
    """

    span = 2.0

    def __init__(self, width: int, precision: Array | None = None) -> None:
        super().__init__(width)
        self._precision = precision
        self.inverse_std = np.ones(width, np.float32)

    def mean(self, field: Array, out: Out = None) -> Array:
        if self._precision is None:
            return store(field, field, out)
        return np.divide(field, self._precision, out)

    def noise(self, rng: Noise, shape: Shape) -> Array:
        noise = rng.normal(shape)
        return noise if self._precision is None else noise / np.sqrt(self._precision)

    def sample(self, field: Array, noise: Array, out: Out = None) -> Array:
        return np.add(field if self._precision is None else self.mean(field), noise, out)

    def log_normalizer(self, field: Array) -> Array:
        log_variance = 0 if self._precision is None else -np.log(self._precision)
        return (field * self.mean(field) + (log_variance + float(np.log(2 * np.pi)))) / 2

    def field_for(self, mean: Array) -> Array:
        return mean if self._precision is None else mean * self._precision

    def contains(self, values: Array) -> Array:
        return np.isfinite(values)

    def log_base(self, values: Array) -> Array:
        return values * self.field_for(values) / -2

    @property
    def parameters(self) -> list[Array]:
        return [self.inverse_std]

    def move_parameters(self, move: Callable[[Array], Array]) -> None:
        self.inverse_std = move(self.inverse_std)

    def learn(self, evidence: Evidence, rate: float) -> None:
        """Take a damped Newton step in the log of `inverse_std`."""
        states, weights = evidence.data * evidence.observed, evidence.weights
        present = weights @ evidence.observed
        slope = present + weights @ (states * (evidence.field - states))
        curvature = present + weights @ (states * states) + 0.5
        step = (_RATE * rate * slope / curvature).clip(-_LARGEST_STEP, _LARGEST_STEP)
        np.minimum(self.inverse_std * np.exp(step), _MOST, out=self.inverse_std)

    def statistics(self, values: Array) -> Array:
        return values * self.inverse_std

    def annealed(self, beta: Beta, variance: Array) -> Units:
        return Gaussian(self.width, beta + (1 - beta) * (1 / np.maximum(variance, 1)))

    def select(self, index: Array) -> Units:
        precision = None if self._precision is None else self._precision[..., index]
        return Gaussian(len(index), precision)
