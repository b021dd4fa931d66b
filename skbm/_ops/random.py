"""Random draws, made in bulk."""

from collections.abc import Callable, Iterator, Sequence
from math import prod

import numpy as np

from skbm._ops.devices import current_device, put, tensors
from skbm._ops.kernels import Array, Shape, blocks, softmax, softplus

_POOL_SIZE, _DEVICE_POOL_SIZE = 2**15, 2**22
_GRID, _COARSE_GRID = 2**32, 2**16
_BELOW_ONE = 1 - 2**-24

Seed = int | np.integer | Sequence[int]
#: Makes at least so many float32 values.
Maker = Callable[[np.random.Generator, int], Array]


class Noise:
    """Seeded float32 noise, drawn in bulk and handed out in slices.

    With ``shared=True`` the first axis of every request gets one common draw, so
    that a row's result does not depend on which other rows are present.

    Drawing bits takes longer than the arithmetic on them. So a uniform or logistic value has
    16 bits of its own, and shares 24 finer ones with at most 2**15 others. Each value then has the
    right distribution far into its tails, and events of probability 2**-16 hardly cluster.
    """

    def __init__(self, seed: Seed, *, shared: bool = False) -> None:
        self.generator = np.random.Generator(np.random.SFC64(seed))
        self._shared = shared
        self._pools: dict[tuple[Maker, Shape], Iterator[Array]] = {}
        self._pool_size = _POOL_SIZE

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

    def pick(self, log_weights: Array) -> Array:
        """Draw one index into the last axis, on the device of the weights."""
        return (log_weights + self.gumbel(log_weights.shape)).argmax(axis=-1)

    def choose(self, log_weights: Array, n_draws: int) -> Array:
        """Draw indices into the last axis of (rows, options) in proportion to weight."""
        cumulative = softmax(np.asarray(log_weights, np.float64)).cumsum(axis=-1)
        points = self.generator.random((len(cumulative), n_draws)) * cumulative[:, -1:]
        return np.array(list(map(np.searchsorted, cumulative, points)))

    def _draw(self, make: Maker, shape: Shape) -> Array:
        if self._shared:
            shape = (1, *shape[1:])
        try:
            return next(self._pools[make, shape])
        except (KeyError, StopIteration):
            size = prod(shape)
            count = max(1, self._pool_size // max(1, size))
            if not _draws_on_host():
                # There a call costs more than its arithmetic, so long runs get larger pools.
                self._pool_size = min(2 * self._pool_size, _DEVICE_POOL_SIZE)
            pool = iter(self._values(make, count * size)[: count * size].reshape(count, *shape))
            if count > 1:
                self._pools[make, shape] = pool
            return next(pool)

    def _values(self, make: Maker, size: int) -> Array:
        """Make at least `size` values."""
        if size <= _POOL_SIZE or not _draws_on_host():
            return put(make(self.generator, size))
        values = np.empty(size, np.float32)
        # Blocks stay in the cache, and large temporaries cost more than the arithmetic.
        for block in blocks(size, 1, _POOL_SIZE):
            values[block] = make(self.generator, block.stop - block.start)[: len(values[block])]
        return put(values)


def _draws_on_host() -> bool:
    device = current_device()
    return device is None or tensors().draws_on_host(device)


def _words(generator: np.random.Generator, size: int, dtype: type[np.unsignedinteger]) -> Array:
    """Return at least `size` random integers, an even number, as float32."""
    bits, n_bits = generator.bit_generator, 8 * np.dtype(dtype).itemsize
    n_draws = size * n_bits // 64 + 1
    if _draws_on_host():
        return bits.random_raw(n_draws).view(dtype).astype(np.float32)
    n_words = n_draws * 64 // n_bits
    return tensors().integers(2**n_bits, n_words, bits.random_raw(), current_device())


def _fractions(generator: np.random.Generator, size: int) -> Array | float:
    """Return what lies strictly inside (0, 1) and is exact in float32, as 1 less it is."""
    seed = generator.bit_generator.random_raw()
    if _draws_on_host():
        return (seed >> 40 | 1) / 2**24
    return (tensors().integers(2**23, size, seed, current_device()) + 0.5) / 2**23


def _uniform(generator: np.random.Generator, size: int) -> Array:
    values = _words(generator, size, np.uint16)
    values += _fractions(generator, len(values))
    values *= _BELOW_ONE / _COARSE_GRID
    return values


def _logistic(generator: np.random.Generator, size: int) -> Array:
    odds = _words(generator, size, np.uint16)
    fraction = _fractions(generator, len(odds))
    # Whole numbers first: in float32, 1 - u would round the upper tail away.
    against = _COARSE_GRID - 1 - odds
    against += 1 - fraction
    odds += fraction
    odds /= against
    return np.log(odds, odds)


def _normal(generator: np.random.Generator, size: int) -> Array:
    """Box-Muller: several times as fast as NumPy's scalar ziggurat."""
    values = _words(generator, size, np.uint32)
    radius, angle = values.reshape(2, -1)
    radius += 0.5
    radius *= 1 / _GRID
    np.log(radius, radius)
    radius *= -2
    np.sqrt(radius, radius)
    angle *= 2 * np.pi / _GRID
    cosine = np.cos(angle)
    np.multiply(np.sin(angle, angle), radius, angle)
    radius *= cosine
    return values
