"""Unit types: what a layer does with the field that it receives.

A unit in state ``s`` under field ``f`` has probability proportional to
``exp(f * s + log_base(s))``. Every array has the layer's units on its last axis.
"""

import itertools
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from copy import copy
from functools import cached_property
from typing import Any

import numpy as np

from skbm import _ops as ops
from skbm._ops import Array, Noise, Out, Shape

__all__ = ["Bernoulli", "Categorical", "Gaussian", "Mixed", "Spin", "Units"]

_SWEEP_BLOCK = 64


class Units(ABC):
    """A layer of units that are independent given their field.

    Parameters
    ----------
    width : int
        Number of units.
    """

    #: The states of one unit; empty if it is continuous.
    states: tuple[float, ...] = ()
    #: Typical distance between states. Training divides it out.
    span: Any = 1.0

    def __init__(self, width: int) -> None:
        self.width = width

    @abstractmethod
    def mean(self, field: Array, out: Out = None) -> Array:
        """Return the expected state."""

    @abstractmethod
    def noise(self, rng: Noise, shape: Shape) -> Array:
        """Draw the randomness that `sample` turns into states."""

    @abstractmethod
    def sample(self, field: Array, noise: Array, out: Out = None) -> Array:
        """Return a random state, as a fixed function of the field and the noise."""

    @abstractmethod
    def log_normalizer(self, field: Array) -> Array:
        """Return each unit's share of the log of the sum over states."""

    @abstractmethod
    def field_for(self, mean: Array) -> Array:
        """Return the field that gives this mean."""

    @abstractmethod
    def contains(self, values: Array) -> Array:
        """Return which values these units can model."""

    def log_base(self, values: Array) -> Array | None:
        """Return the part of the log-probability that no field scales, if any; 0 at 0."""
        return None

    def log_base_slope(self, values: Array) -> Array:
        """Return the derivative of `log_base`."""
        return np.zeros_like(values)

    def smoothed(self, mean: Array, n_rows: float) -> Array:
        """Return the mean of `n_rows` rows and one more drawn with no field."""
        return mean + (self.mean(np.zeros_like(mean)) - mean) / (n_rows + 1)

    def with_precision(self, precision: Array) -> "Units":
        """Return these units with another precision for the continuous ones."""
        return self

    def select(self, index: Array) -> "Units":
        """Return the units at the sorted `index`, which holds whole variables."""
        return type(self)(len(index))

    def levels(self, variable: int) -> Array:
        """Return every state of one variable, a state a row."""
        return np.array(self.states)[:, None]

    @cached_property
    def n_levels(self) -> Array:
        """The number of states of each variable; 1 if it is continuous."""
        return np.full(self.width, max(1, len(self.states)))

    @cached_property
    def variables(self) -> Array:
        """The variable that each unit belongs to, counting up from 0."""
        return np.arange(self.width)

    @cached_property
    def continuous(self) -> Array:
        """Which units take real values."""
        return np.full(self.width, not self.states)

    @cached_property
    def starts(self) -> Array:
        """The first unit of each variable."""
        return np.flatnonzero(np.diff(self.variables, prepend=-1))

    @cached_property
    def sizes(self) -> Array:
        """The number of units in each variable."""
        return np.bincount(self.variables)

    @cached_property
    def level_table(self) -> tuple[Array, Array]:
        """For each variable and level, the one unit that it sets and the value that it sets."""
        shape = len(self.starts), self.n_levels.max()
        places, values = np.zeros(shape, int), np.zeros(shape)
        for variable in np.flatnonzero(~self.continuous[self.starts]).tolist():
            levels = self.levels(variable)
            places[variable, : len(levels)] = self.starts[variable] + levels.argmax(axis=1)
            values[variable, : len(levels)] = levels.max(axis=1)
        return places, values

    @cached_property
    def blocks(self) -> list[tuple[slice, "Units"]]:
        """Short runs of whole variables, in order, for a sequential sweep."""
        _, first = np.unique(self.starts // _SWEEP_BLOCK, return_index=True)
        edges = [*self.starts[first], self.width]
        return [
            (slice(start, stop), self.select(np.arange(start, stop)))
            for start, stop in itertools.pairwise(edges)
        ]


class Bernoulli(Units):
    """Units that are 0 or 1. Values in between are read as probabilities."""

    states = (0.0, 1.0)

    def mean(self, field: Array, out: Out = None) -> Array:
        return ops.sigmoid(field, out)

    def noise(self, rng: Noise, shape: Shape) -> Array:
        return rng.logistic(shape)

    def sample(self, field: Array, noise: Array, out: Out = None) -> Array:
        return _store(field > noise, field, out)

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
        return np.copysign(1, field - noise, out)

    def log_normalizer(self, field: Array) -> Array:
        return ops.softplus(2 * field) - field

    def field_for(self, mean: Array) -> Array:
        return np.arctanh(mean)

    def contains(self, values: Array) -> Array:
        return abs(values) == 1


class Gaussian(Units):
    """Real-valued units, of variance 1 unless `precision` is given."""

    span = 2.0

    def __init__(self, width: int, precision: Array | None = None) -> None:
        super().__init__(width)
        self._precision = precision

    def mean(self, field: Array, out: Out = None) -> Array:
        if self._precision is None:
            return _store(field, field, out)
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
        return values * self.log_base_slope(values) / 2

    def log_base_slope(self, values: Array) -> Array:
        return -self.field_for(values)

    def with_precision(self, precision: Array) -> Units:
        return Gaussian(self.width, precision)

    def select(self, index: Array) -> Units:
        precision = None if self._precision is None else self._precision[..., index]
        return Gaussian(len(index), precision)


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
        return _store(perturbed == self._pooled(np.maximum, perturbed), field, out)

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


class Mixed(Units):
    """Several unit types interleaved in one layer.

    Parameters
    ----------
    parts : sequence of (Units, ndarray)
        Each type, with the sorted positions of its units in the layer.
    """

    def __init__(self, parts: Sequence[tuple[Units, Array]]) -> None:
        super().__init__(sum(units.width for units, _ in parts))
        self._parts = parts
        self._has_log_base = any(type(units).log_base is not Units.log_base for units, _ in parts)
        self.span = self._gather(lambda units, _: np.full(units.width, units.span))
        self.continuous = self._gather(lambda units, _: units.continuous)
        first = self._gather(lambda units, _: np.diff(units.variables, prepend=-1))
        self.variables = first.cumsum() - 1
        self.n_levels = self._gather(lambda units, _: units.n_levels[units.variables])[self.starts]

    @staticmethod
    def of(parts: Sequence[tuple[Units, Array]]) -> Units:
        """Return the parts as one layer: the only part itself, if there is just one."""
        parts = [part for part in parts if len(part[1])]
        return parts[0][0] if len(parts) == 1 else Mixed(parts)

    def _gather(self, compute: Callable[[Units, Array], Array], out: Out = None) -> Array:
        pieces = [compute(units, index) for units, index in self._parts]
        if out is None:
            leading = np.broadcast_shapes(*(piece.shape[:-1] for piece in pieces))
            out = np.empty((*leading, self.width), np.result_type(*pieces))
        for piece, (_, index) in zip(pieces, self._parts, strict=True):
            out[..., index] = piece
        return out

    def mean(self, field: Array, out: Out = None) -> Array:
        return self._gather(lambda units, at: units.mean(field[..., at]), out)

    def noise(self, rng: Noise, shape: Shape) -> Array:
        return self._gather(lambda units, _: units.noise(rng, (*shape[:-1], units.width)))

    def sample(self, field: Array, noise: Array, out: Out = None) -> Array:
        return self._gather(
            lambda units, at: units.sample(field[..., at], noise[..., at]),
            np.empty_like(field) if out is None else out,
        )

    def log_normalizer(self, field: Array) -> Array:
        return self._gather(lambda units, at: units.log_normalizer(field[..., at]))

    def field_for(self, mean: Array) -> Array:
        return self._gather(lambda units, at: units.field_for(mean[..., at]))

    def contains(self, values: Array) -> Array:
        return self._gather(lambda units, at: units.contains(values[..., at]))

    def log_base(self, values: Array) -> Array | None:
        def part(units: Units, at: Array) -> Array:
            log_base = units.log_base(values[..., at])
            return np.zeros(len(at), values.dtype) if log_base is None else log_base

        return self._gather(part) if self._has_log_base else None

    def log_base_slope(self, values: Array) -> Array:
        return self._gather(lambda units, at: units.log_base_slope(values[..., at]))

    def with_precision(self, precision: Array) -> Units:
        if not self.continuous.any():
            return self
        other = copy(self)
        other._parts = [(units.with_precision(precision[..., at]), at) for units, at in self._parts]
        vars(other).pop("blocks", None)
        return other

    def select(self, index: Array) -> Units:
        parts = []
        for units, at in self._parts:
            _, own, position = np.intersect1d(at, index, assume_unique=True, return_indices=True)
            parts.append((units.select(own), position))
        return Mixed.of(parts)

    def levels(self, variable: int) -> Array:
        start = self.starts[variable]
        units, at = next(part for part in self._parts if start in part[1])
        return units.levels(units.variables[at.searchsorted(start)])


def _store(values: Array, like: Array, out: Array | None) -> Array:
    if out is None:
        return values.astype(like.dtype)
    out[...] = values
    return out
