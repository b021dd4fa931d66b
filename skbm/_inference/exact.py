"""Exact sums over the states of small models."""

from collections.abc import Iterator, Sequence
from math import prod

import numpy as np

from skbm import _ops as ops
from skbm._inference.particles import Particles, by_row
from skbm._model.network import Network, Selection, States
from skbm._ops import Array
from skbm.units import Units


class Grid:
    """Every joint state of the selected variables, numbered from 0."""

    def __init__(self, layers: Sequence[Units], listed: Selection, dtype: np.dtype) -> None:
        self._layers, self._dtype = layers, dtype
        self._variables = {}
        #: Infinite if a selected variable is continuous.
        self.log2_size = 0.0
        for layer, mask in listed.items():
            units = layers[layer]
            variables = np.flatnonzero(np.broadcast_to(mask, (units.width,))[units.starts])
            self._variables[layer] = variables
            if units.continuous[units.starts[variables]].any():
                self.log2_size = np.inf
            self.log2_size += np.log2(units.n_levels[variables]).sum()

    @property
    def size(self) -> int:
        return round(2**self.log2_size)

    def fits(self, log2_cells: float) -> bool:
        """Return whether all the states together stay within a number of cells."""
        width = sum(units.width for units in self._layers)
        return bool(self.log2_size + np.log2(width) <= log2_cells)

    def states(self, numbers: Array) -> States:
        """Return the numbered states, with zeros for units that are not selected."""
        states = []
        for layer, units in enumerate(self._layers):
            variables = self._variables.get(layer, ())
            shape = numbers.shape if len(variables) else (1,) * numbers.ndim
            state = np.zeros((*shape, units.width), self._dtype)
            for variable in map(int, variables):
                levels = units.levels(variable)
                numbers, digit = np.divmod(numbers, len(levels))
                start = units.starts[variable]
                state[..., start : start + levels.shape[1]] = levels[digit]
            states.append(state)
        return states


class Enumeration:
    """The cheapest exact sum over the hidden units and some visible ones.

    Alternate layers are summed in closed form where they have no lateral couplings,
    and the states of the remaining variables are listed.
    """

    def __init__(self, network: Network, missing: Array | None) -> None:
        self.network = network
        free = network.free(missing)
        plans = []
        for parity in (1, 0):
            summed: Selection = {}
            listed: Selection = {}
            for layer, mask in free.items():
                continuous = network.units[layer].continuous
                if layer % 2 != parity:
                    listed[layer] = mask
                elif (layer, layer) not in network.couplings:
                    summed[layer] = True if np.all(mask) else mask
                else:
                    listed[layer] = mask & ~continuous
                    if (mask & continuous).any():
                        summed[layer] = mask & continuous
            plans.append((Grid(network.units, listed, network.dtype), summed))
        self.grid, self.summed = min(plans, key=lambda plan: plan[0].log2_size)

    @property
    def size(self) -> int:
        return self.grid.size

    def particles(self, numbers: Array, observed: Array) -> Particles:
        """Return the numbered states around each row's `observed` cells, with weights."""
        states = self.grid.states(numbers[None])
        states[0] = states[0] + np.where(np.isnan(observed), 0, observed)[:, None]
        return self.weighed(states)

    def weighed(self, states: States) -> Particles:
        network = self.network
        interactions = network.interactions(states, self.summed)
        log_weights = network.log_weight(states, self.summed, interactions)
        return Particles(
            np.broadcast_to(log_weights, (len(states[0]), max(state.shape[1] for state in states))),
            states,
            network.units,
            self.summed,
            lambda layer: network.summed_field(layer, interactions),
        )

    def log_weights(self, observed: Array) -> Iterator[Array]:
        """Yield the log-weights of all the states in order, a bounded number at a time."""
        for block in ops.blocks(self.grid.size, self.network.width * len(observed)):
            yield self.particles(np.arange(block.start, block.stop), observed).log_weights

    def log_partition(self) -> float:
        """Return log Z, for an enumeration with every visible unit missing."""
        nothing = np.zeros((1, self.network.units[0].width), self.network.dtype)
        totals = [ops.log_sum_exp(chunk[0]) for chunk in self.log_weights(nothing)]
        return float(ops.log_sum_exp(np.array(totals)))


class MissingEnumeration:
    """An enumeration for complete rows, extended over each row's own discrete missing cells.

    Rows can share it if their missing cells have the same numbers of levels, wherever they lie.
    """

    def __init__(self, complete: Enumeration, n_levels: Array) -> None:
        self._complete, self._n_levels = complete, n_levels.tolist()
        self.size = complete.size * prod(self._n_levels)

    @classmethod
    def groups(
        cls, complete: Enumeration, missing: Array
    ) -> list[tuple[Array, "MissingEnumeration"]]:
        """Group rows by their missing cells, which are flagged as (rows, variables)."""
        levels, kinds = np.unique(complete.network.units[0].n_levels, return_inverse=True)
        counts = missing @ np.eye(len(levels))[kinds]
        return [
            (rows, cls(complete, levels.repeat(each.astype(int)))) for rows, each in by_row(counts)
        ]

    def particles(self, numbers: Array, observed: Array) -> Particles:
        units, observed = self._complete.network.units[0], np.asarray(observed)
        variables = np.nonzero(np.isnan(observed[:, units.starts]))[1].reshape(len(observed), -1)
        order = units.n_levels[variables].argsort(axis=1, kind="stable")
        *digits, rest = np.unravel_index(numbers, (*self._n_levels, self._complete.size))
        visible = np.nan_to_num(observed)[:, None].repeat(len(numbers), axis=1)
        rows, (places, values) = np.arange(len(observed))[:, None, None], units.level_table
        for variable, digit in zip(np.take_along_axis(variables, order, 1).T, digits, strict=True):
            at = variable[:, None], digit
            visible[rows, np.arange(len(numbers))[:, None], places[at]] = values[at]
        return self._complete.weighed(
            [ops.put(visible), *self._complete.grid.states(rest[None])[1:]]
        )
