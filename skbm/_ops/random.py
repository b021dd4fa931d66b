"""Random draws, made in bulk."""

from collections.abc import Callable, Iterator
from math import prod
from typing import Any

import numpy as np

from skbm._ops.devices import current_device, put
from skbm._ops.kernels import Array, Shape, softmax, softplus

_POOL_SIZE = 2**15
_GRID = 2**16


class Noise:
    """Seeded float32 noise, drawn in bulk and handed out in slices.

    With ``shared=True`` the first axis of every request gets one common draw, so
    that a row's result does not depend on which other rows are present.
    """

    def __init__(self, seed: Any, *, shared: bool = False) -> None:
        self.generator = np.random.Generator(np.random.SFC64(seed))
        self._shared = shared
        self._pools: dict[Any, Iterator[Array]] = {}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_pools": {}}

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
        cumulative = softmax(np.asarray(log_weights, np.float64)).cumsum(axis=-1)
        points = self.generator.random((len(cumulative), n_draws)) * cumulative[:, -1:]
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
        device, n_words = current_device(), size // 4 + 1
        shared = self.generator.bit_generator.random_raw()
        offset = np.float32((shared % 128 + 0.5) / 128)
        if device is not None:
            from skbm._ops import torch as tensors

            if not tensors.draws_on_host(device):
                return tensors.integers(_GRID, 4 * n_words, shared, device) + offset
        return put(self.generator.bit_generator.random_raw(n_words).view(np.uint16) + offset)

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
