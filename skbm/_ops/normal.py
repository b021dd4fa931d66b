"""The standard normal's tail, by rational approximations.

SciPy's functions take one element at a time, which is several times slower than these
whole-array passes, and do not run on a device.
"""

import numpy as np

from skbm._ops.kernels import Array

#: A numerator's and a monic denominator's coefficients, highest power first.
Rational = tuple[tuple[float, ...], tuple[float, ...]]

#: Minimax fits of phi(a) / Phi(-a) - a for a >= 0, to a relative 3e-6 and 6e-11.
_EXCESS_32: Rational = (
    (0.9999970291662966, 7.304421857722947, 25.17415224761887, 41.37939773423514),
    (7.303492944176493, 27.219414019086106, 55.16543183307833, 51.86153274353765),
)
_EXCESS_64: Rational = (
    (
        1.0000000000675073,
        16.048247793860362,
        128.71990737055728,
        637.8580207745912,
        2045.900314131988,
        4064.6705530481395,
        4064.5479995757305,
    ),
    (
        16.048247868326822,
        130.7198935400323,
        669.9555053354345,
        2297.3037018035425,
        5244.90195708397,
        7414.3381619626725,
        5094.155469360721,
    ),
)
#: A minimax fit of t - x, where Phi(-x) = exp(-t**2 / 2), to 3e-6 for 0 <= x <= 40.
_QUANTILE: Rational = (
    (7.055893081467416, 440.4138241418483, 2784.5327923757195, 1695.360112244966),
    (102.00201020148789, 1148.5699235952447, 2054.956553362644, 572.5849674219539),
)
_FARTHEST = 1e8


def _ratio(x: Array, coefficients: Rational) -> Array:
    (first, *numerator), (second, *denominator) = coefficients
    top, bottom = x * first, x + second
    for coefficient in numerator[:-1]:
        top += coefficient
        top *= x
    top += numerator[-1]
    for coefficient in denominator:
        bottom *= x
        bottom += coefficient
    return np.divide(top, bottom, top)


def mean_excess(distance: Array) -> Array:
    """Return how far a standard normal lies beyond `distance` >= 0 on average, if it does."""
    fit = _EXCESS_32 if distance.dtype == np.float32 else _EXCESS_64
    return _ratio(np.minimum(distance, _FARTHEST), fit)


def upper_quantile(log_tail: Array) -> Array:
    """Return the x at which log Phi(-x) is `log_tail`."""
    tail = np.exp(np.maximum(log_tail, -30))
    side = 0.5 - tail
    smaller = np.minimum(log_tail, np.log(np.maximum(1 - tail, 1e-8)))
    smaller *= -2
    np.sqrt(smaller, smaller)
    smaller -= _ratio(smaller, _QUANTILE)
    return np.copysign(smaller, side, smaller)
