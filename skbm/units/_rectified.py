"""Rectified units."""

from math import log, pi

import numpy as np

from skbm._ops import Array, Noise, Out, Shape
from skbm._ops.normal import mean_excess, upper_quantile
from skbm.units._base import Units

_LOG_ROOT_TWO_PI = log(2 * pi) / 2
_PEAK = (2 * pi) ** -0.5
_NEWTON_STEPS = 8


class Rectified(Units):
    """Gaussians of variance 1, truncated at 0 (Su et al. 2017).

    The mean is f + phi(f) / Phi(f), which is near the field f where that is positive and near 0
    where it is negative. Z is finite as long as the units that they are coupled to are bounded.
    """

    span = 2.0

    def mean(self, field: Array, out: Out = None) -> Array:
        distance = np.abs(field)
        excess = mean_excess(distance)
        hazard = excess + distance
        density = _density(distance)
        # For f > 0, phi / Phi is density * hazard / (hazard - density).
        above = density * hazard
        hazard -= density
        above /= hazard
        above += distance
        above -= excess
        above *= field > 0
        return np.add(above, excess, out)

    def noise(self, rng: Noise, shape: Shape) -> Array:
        return np.log(rng.uniform(shape))

    def sample(self, field: Array, noise: Array, out: Out = None) -> Array:
        log_mass = _log_mass(field)
        log_mass -= np.square(np.minimum(field, 0)) * 0.5
        state = upper_quantile(log_mass + noise)
        state += field
        return np.maximum(state, 0, out=out)

    def log_normalizer(self, field: Array) -> Array:
        total = _log_mass(field)
        total += np.square(np.maximum(field, 0)) * 0.5
        total += _LOG_ROOT_TWO_PI
        return total

    def log_base(self, values: Array) -> Array:
        return values * values * -0.5

    def field_for(self, mean: Array) -> Array:
        field = mean - 1 / mean
        for _ in range(_NEWTON_STEPS):
            current = self.mean(field)
            variance = np.maximum(
                1 - current * (current - field), current**2 / (1 + current**2) / 2
            )
            field = field + (mean - current) / variance
        return field

    def contains(self, values: Array) -> Array:
        return values >= 0


def _log_mass(field: Array) -> Array:
    """Return log Phi(f) + min(f, 0)**2 / 2, which does not underflow."""
    distance = np.abs(field)
    hazard = mean_excess(distance)
    hazard += distance
    # Phi(-|f|) is phi(f) / hazard.
    mass = hazard - _density(distance)
    mass -= _PEAK
    mass *= field > 0
    mass += _PEAK
    mass /= hazard
    return np.log(mass, mass)


def _density(distance: Array) -> Array:
    exponent = np.minimum(distance, 11)
    exponent *= exponent
    exponent *= -0.5
    exponent -= _LOG_ROOT_TWO_PI
    return np.exp(exponent, exponent)
