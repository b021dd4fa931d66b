"""The pseudo-likelihood: each variable's probability given all the others."""

import numpy as np

from skbm._core import ops
from skbm._core.directed import log_probability
from skbm._core.ops import Array
from skbm._core.particles import log_totals
from skbm._core.undirected import Machine


def pseudo_likelihood(machine: Machine, visible: Array) -> Array:
    """Return the sum of log p(variable | rest) for each complete row."""
    network, units = machine.network, machine.network.units[0]
    if len(network.units) == 1:
        return log_probability(units, network.full_field(0, [visible]), visible)
    total = np.zeros(len(visible))
    joint = log_totals(machine.particles(visible), len(visible))
    restricted = list(network.couplings) == [(0, 1)]
    field = network.given(visible).biases[1]
    as_it_is = ops.row_sum(network.units[1].log_normalizer(field))
    for variable, (start, size) in enumerate(zip(units.starts, units.sizes, strict=True)):
        own = slice(start, start + size)
        if restricted and not units.continuous[start]:
            # Changing one variable shifts the hidden field, with no product to repeat.
            changes = units.levels(variable) - visible[:, None, own]
            shifted = field[:, None] + ops.matmul(changes, network.couplings[0, 1][own])
            hidden = network.units[1]
            gains = ops.row_sum(hidden.log_normalizer(shifted)) + changes @ network.biases[0][own]
            total += as_it_is - ops.log_sum_exp(gains)
        else:
            without = visible.copy()
            without[:, own] = np.nan
            total += joint - log_totals(machine.particles(without), len(visible))
    return total
