"""Products, elementwise kernels and random draws: where the time goes."""

from collections.abc import Callable, Iterator
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Shape = tuple[int, ...]
#: An array to write into, or None. NumPy's stubs take either but not their union.
Out = Any

# A Python float costs a conversion on every ufunc call; a 0-d array does not.
_HALF = np.array(0.5, np.float32)
_BLOCK_CELLS = 2**19
_POOL_SIZE = 2**15
_GRID = 2**16
_SMALL = 2**13


def matmul(left: Array, right: Array, out: Out = None) -> Array:
    """``left @ right`` as one BLAS call, however many leading axes `left` has."""
    if left.ndim <= 2:
        # ``dot`` has less overhead, but clears its output first and copies strided input.
        small = out is not None and out.size < _SMALL
        return left.dot(right, out) if small else np.matmul(left, right, out)
    rows = left.reshape(prod(left.shape[:-1]), left.shape[-1])
    return (rows @ right).reshape(*left.shape[:-1], right.shape[1])


def add_into(total: Array, term: Array) -> Array:
    """``total + term``, in the place of `total` if they have one shape."""
    return np.add(total, term, total) if total.shape == term.shape else total + term


def row_dot(left: Array, right: Array) -> Array:
    """Dot product over the last axis, broadcasting the others."""
    return np.vecdot(left, right)


def row_sum(values: Array) -> Array:
    """Sum over the last axis; BLAS does it several times faster than ``sum``."""
    return row_dot(values, np.ones(values.shape[-1], values.dtype))


def sigmoid(field: Array, out: Out = None) -> Array:
    """Logistic function through ``tanh``, which is vectorised and cannot overflow."""
    out = np.multiply(field, _HALF, out)
    np.tanh(out, out)
    np.multiply(out, _HALF, out)
    return np.add(out, _HALF, out)


def softplus(field: Array) -> Array:
    """``log(1 + exp(field))``, free of overflow and of slow denormals."""
    out = field.clip(-40, 40)
    np.log1p(np.exp(out, out), out)
    return np.maximum(out, field, out=out)


def log_sum_exp(values: Array) -> Array:
    """``log(sum(exp(values)))`` over the last axis."""
    top = values.max(axis=-1)
    return top + np.log(np.exp(values - top[..., None]).sum(axis=-1))


def log_mean_exp(values: Array) -> Array:
    """``log(mean(exp(values)))`` over the last axis."""
    return log_sum_exp(values) - float(np.log(values.shape[-1]))


def log_softmax(log_weights: Array) -> Array:
    """Normalised log-weights over the last axis."""
    shifted = log_weights - log_weights.max(axis=-1, keepdims=True)
    return shifted - log_sum_exp(shifted)[..., None]


def softmax(log_weights: Array) -> Array:
    """Normalised weights over the last axis."""
    weights = np.exp((log_weights - log_weights.max(axis=-1, keepdims=True)).clip(-60))
    return weights / weights.sum(axis=-1, keepdims=True)


def blocks(n_rows: int, row_cells: int, cells: int = _BLOCK_CELLS) -> Iterator[slice]:
    """Cut rows into runs small enough to keep working memory flat."""
    step = max(1, cells // max(1, row_cells))
    for start in range(0, n_rows, step):
        yield slice(start, min(start + step, n_rows))


class Noise:
    """Seeded float32 noise, drawn in bulk and handed out in slices.

    With ``shared=True`` the first axis of every request gets one common draw, so
    that a row's result does not depend on which other rows are present.
    """

    def __init__(self, seed: Any, *, shared: bool = False) -> None:
        self.rng = np.random.Generator(np.random.SFC64(seed))
        self._shared = shared
        self._pools: dict[Any, Iterator[Array]] = {}

    def logistic(self, shape: Shape) -> Array:
        """Standard logistic noise."""
        return self._draw(Noise._make_logistic, shape)

    def normal(self, shape: Shape) -> Array:
        """Standard normal noise."""
        return self._draw(Noise._make_normal, shape)

    def gumbel(self, shape: Shape) -> Array:
        """Standard Gumbel noise."""
        return -np.log(softplus(self.logistic(shape)))

    def choose(self, log_weights: Array, n_draws: int) -> Array:
        """Draw indices into the last axis of (rows, options) in proportion to weight."""
        cumulative = softmax(log_weights.astype(np.float64)).cumsum(axis=-1)
        points = self.rng.random((len(cumulative), n_draws)) * cumulative[:, -1:]
        return np.array(list(map(np.searchsorted, cumulative, points)))

    def _draw(self, make: Callable[["Noise", int], Array], shape: Shape) -> Array:
        if self._shared:
            shape = (1, *shape[1:])
        try:
            return next(self._pools[make, shape])
        except (KeyError, StopIteration):
            size = prod(shape)
            count = max(1, _POOL_SIZE // max(1, size))
            pool = iter(make(self, count * size)[: count * size].reshape(count, *shape))
            if count > 1:
                self._pools[make, shape] = pool
            return next(pool)

    def _make_uniform(self, size: int) -> Array:
        """At least `size` values uniform on (0, _GRID).

        Random bits are the dearest step, so each value gets 16 of its own and the
        whole draw shares 7 more. Every value is still uniform to 2**-23.
        """
        bits = self.rng.bit_generator.random_raw(size // 4 + 2)
        return bits[1:].view(np.uint16) + np.float32((int(bits[0]) % 128 + 0.5) / 128)

    def _make_logistic(self, size: int) -> Array:
        odds = self._make_uniform(size)
        odds /= _GRID - odds
        return np.log(odds, odds)

    def _make_normal(self, size: int) -> Array:
        """Box-Muller: five times as fast as NumPy's scalar ziggurat."""
        values = self._make_uniform(size)
        radius, angle = values.reshape(2, -1)
        radius *= 1 / _GRID
        np.log(radius, radius)
        radius *= -2
        np.sqrt(radius, radius)
        angle *= 2 * np.pi / _GRID
        cosine = np.cos(angle)
        np.multiply(np.sin(angle, angle), radius, angle)
        radius *= cosine
        return values
