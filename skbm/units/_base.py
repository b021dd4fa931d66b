"""What every unit type offers."""

import itertools
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from skbm._ops import Array, Noise, Out, Shape

#: An inverse temperature: one for all states, or an array that broadcasts to them.
Beta = float | Array

_SWEEP_BLOCK = 64


class Evidence(NamedTuple):
    """What a batch says about a layer's own parameters. Arrays have a row for each state."""

    #: The data's states, with draws in the missing cells, and the weight of each row.
    data: Array
    weights: Array
    observed: Array
    #: The field on each of the data's states: the slope of the other terms of log p in it.
    field: Array
    #: States that the model drew, and the weight of each row.
    model: Array
    model_weights: Array

    def select(self, index: Array | slice) -> "Evidence":
        """Return the evidence about some of the units."""
        return Evidence(*(array if array.ndim == 1 else array[:, index] for array in self))


class Units(ABC):
    """A layer of units that are independent given their field.

    Parameters
    ----------
    width : int
        Number of units.
    """

    #: The states of one unit; empty if it is continuous.
    states: tuple[float, ...] = ()
    #: Typical distance between states. Steps in the couplings are scaled by it.
    span: float | Array = 1.0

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
        """Return the part of the log-probability that no field scales, if any."""
        return None

    def smoothed(self, mean: Array, n_rows: float | Array) -> Array:
        """Return the mean of `n_rows` rows and one more drawn with no field."""
        return mean + (self.mean(np.zeros_like(mean)) - mean) / (n_rows + 1)

    @property
    def parameters(self) -> list[Array]:
        """The units' own parameters, which `learn` changes in place."""
        return []

    def move_parameters(self, move: Callable[[Array], Array]) -> None:
        """Keep `parameters` on the host or on a device. Those that stay behind work, slowly."""
        vars(self).pop("blocks", None)

    def learn(self, evidence: Evidence, rate: float) -> None:  # noqa: B027
        """Move `parameters` up the log-likelihood, by `rate` times a usual step."""

    def statistics(self, values: Array) -> Array:
        """Return the states that stand for encoded values, under the current `parameters`."""
        return values

    def cancel_curvature(self, curvature: Array, mean: Array) -> Array:
        """Take ``curvature * (state - mean)**2 / 2`` off log p; return the part that is a bias."""
        return curvature * (mean - (min(self.states) + max(self.states)) / 2)

    def readout(self, states: Array) -> Array:
        """Return the value that each state stands for."""
        return states

    def expected_readout(self, field: Array) -> Array:
        """Return the mean of `readout`."""
        return self.mean(field)

    def annealed(self, beta: Beta, variance: Array) -> "Units":
        """Return the units `beta` of the way from ones that have this variance on their own."""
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
        """For each variable and level, the few units that it sets and the values that it sets."""
        levels = {
            variable: self.levels(variable)
            for variable in np.flatnonzero(~self.continuous[self.starts]).tolist()
        }
        most = max((np.count_nonzero(each, axis=1).max() for each in levels.values()), default=1)
        shape = len(self.starts), self.n_levels.max(), max(1, most)
        places, values = np.zeros(shape, int), np.zeros(shape)
        for variable, each in levels.items():
            largest = np.argsort(-abs(each), axis=1)[:, np.arange(shape[2]) % each.shape[1]]
            places[variable, : len(each)] = self.starts[variable] + largest
            values[variable, : len(each)] = np.take_along_axis(each, largest, 1)
        return places, values

    @cached_property
    def blocks(self) -> list[tuple[slice, "Units"]]:
        """Short runs of whole variables, in order, for a sequential sweep."""
        _, first = np.unique(self.starts // _SWEEP_BLOCK, return_index=True)
        return self._cut_at(self.starts[first])

    @cached_property
    def singles(self) -> list[tuple[slice, "Units"]]:
        """Each variable on its own."""
        return self._cut_at(self.starts)

    def _cut_at(self, starts: Array) -> list[tuple[slice, "Units"]]:
        return [
            (slice(start, stop), self.select(np.arange(start, stop)))
            for start, stop in itertools.pairwise([*starts, self.width])
        ]


def store(values: Array, like: Array, out: Array | None) -> Array:
    """Return `values` in `out`, or else in the dtype of `like`."""
    if out is None:
        return values.astype(like.dtype)
    out[...] = values
    return out
