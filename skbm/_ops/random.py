"""Random draws, made in bulk."""

from collections.abc import Callable, Iterator, Sequence
from math import prod

import numpy as np

from skbm._ops.devices import current_device, put
from skbm._ops.kernels import Array, Shape, blocks, softmax, softplus

_POOL_SIZE = 2**15
_GRID = 2**32
_BELOW_ONE = np.nextafter(np.float32(1), np.float32(0))

Seed = int | np.integer | Sequence[int]
#: Turns random words into as many float32 values.
Transform = Callable[[Array], Array]


class Noise:
    """Seeded float32 noise, drawn in bulk and handed out in slices.

    With ``shared=True`` the first axis of every request gets one common draw, so
    that a row's result does not depend on which other rows are present.

    Each value has 31 random bits of its own, so tails end at a probability of 2**-32.
    """

    def __init__(self, seed: Seed, *, shared: bool = False) -> None:
        self.generator = np.random.Generator(np.random.SFC64(seed))
        self._shared = shared
        self._pools: dict[tuple[Transform, Shape], Iterator[Array]] = {}

    def uniform(self, shape: Shape) -> Array:
        """Uniform noise, strictly inside (0, 1). Only near 0 is float32 finer than 6e-8."""
        return self._draw(_uniform, shape)

    def logistic(self, shape: Shape) -> Array:
        """Standard logistic noise."""
        return self._draw(_logistic, shape)

    def normal(self, shape: Shape) -> Array:
        """Standard normal noise."""
        return self._draw(_normal, shape)

    def gumbel(self, shape: Shape) -> Array:
        """Standard Gumbel noise."""
        return -np.log(softplus(self.logistic(shape)))

    def choose(self, log_weights: Array, n_draws: int) -> Array:
        """Draw indices into the last axis of (rows, options) in proportion to weight."""
        cumulative = softmax(np.asarray(log_weights, np.float64)).cumsum(axis=-1)
        points = self.generator.random((len(cumulative), n_draws)) * cumulative[:, -1:]
        return np.array(list(map(np.searchsorted, cumulative, points)))

    def _draw(self, make: Transform, shape: Shape) -> Array:
        if self._shared:
            shape = (1, *shape[1:])
        try:
            return next(self._pools[make, shape])
        except (KeyError, StopIteration):
            size = prod(shape)
            count = max(1, _POOL_SIZE // max(1, size))
            pool = iter(self._values(make, count * size)[: count * size].reshape(count, *shape))
            if count > 1:
                self._pools[make, shape] = pool
            return next(pool)

    def _values(self, make: Transform, size: int) -> Array:
        """Make at least `size` values, from an even number of odd words below `_GRID`."""
        device, n_pairs, bits = current_device(), size // 2 + 1, self.generator.bit_generator
        if device is not None:
            from skbm._ops import torch as tensors

            if not tensors.draws_on_host(device):
                return make(tensors.integers(_GRID, 2 * n_pairs, bits.random_raw(), device) | 1)
        pairs = np.empty((n_pairs, 2), np.float32)
        # Blocks stay in the cache, and large temporaries cost more than the arithmetic.
        for block in blocks(n_pairs, 2, 2 * _POOL_SIZE):
            words = bits.random_raw(block.stop - block.start).view(np.uint32)
            words |= 1
            pairs[block] = make(words).reshape(-1, 2)
        return put(pairs.ravel())


def _uniform(words: Array) -> Array:
    values = words.astype(np.float32)
    values *= 1 / _GRID
    return values.clip(0, _BELOW_ONE, values)


def _logistic(words: Array) -> Array:
    odds = words.astype(np.float32)
    # This is _GRID - words. In float32 the subtraction would round the upper tail away.
    words ^= _GRID - 2
    odds /= words.astype(np.float32)
    return np.log(odds, odds)


def _normal(words: Array) -> Array:
    """Box-Muller: several times as fast as NumPy's scalar ziggurat."""
    values = words.astype(np.float32)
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
