"""The pseudo-likelihood: each variable's probability given all the others."""

import numpy as np

from skbm import _ops as ops
from skbm._inference.particles import Particles, log_totals
from skbm._inference.undirected import Machine
from skbm._model.directed import log_probability
from skbm._model.network import Network
from skbm._ops import Array

#: Draws for a first hidden layer that does not sum out. Each then costs only one product.
_MANY_DRAWS = 256


def pseudo_likelihood(machine: Machine, visible: Array) -> Array:
    """Return the sum of log p(variable | rest) for each complete row."""
    network, units = machine.network, machine.network.units[0]
    if len(network.units) == 1:
        return log_probability(units, network.full_field(0, [visible]), visible)
    total, is_continuous = np.zeros(len(visible)), units.continuous[units.starts]
    if not is_continuous.all():
        n_draws = None if 1 in network.summable() else _MANY_DRAWS
        for rows, particles in machine.particles(visible, n_draws):
            total[rows] = _of_discrete_variables(network, visible[rows], particles)
    if is_continuous.any():
        joint = log_totals(machine.particles(visible), len(visible))
        for unit in units.starts[is_continuous]:
            without = visible.copy()
            without[:, unit] = np.nan
            total += joint - log_totals(machine.particles(without), len(visible))
    return total


def _of_discrete_variables(network: Network, visible: Array, particles: Particles) -> Array:
    """Use one posterior for all of them.

    1 / p(variable | rest) is the posterior mean of 1 / p(variable | rest, hidden units).
    """
    units, hidden = network.units[:2]
    log_shares = ops.log_softmax(particles.log_weights)
    below, above = particles.states[:2]
    if 1 in particles.summed:
        hidden_field, above = particles.field(1), np.zeros_like(above[:1, :1])
        log_shares = log_shares - ops.row_sum(hidden.log_normalizer(hidden_field))
    field, total = network.full_field(0, [below, above]), np.zeros(len(visible))
    for variable in np.flatnonzero(~units.continuous[units.starts]).tolist():
        own = slice(units.starts[variable], units.starts[variable] + units.sizes[variable])
        changes = (units.levels(variable) - visible[:, None, own])[:, :, None]
        gains = log_shares[:, None] + ops.row_dot(changes, field[:, None, :, own])
        alone = units.select(np.arange(own.start, own.stop))
        bases = [
            alone.log_base(values) for values in (units.levels(variable), visible[:, None, own])
        ]
        if bases[0] is not None and bases[1] is not None:
            gains += (bases[0].sum(axis=-1) - bases[1].sum(axis=-1))[..., None]
        if 1 in particles.summed:
            # Changing one variable shifts the hidden field, with no product to repeat.
            shifted = hidden_field[:, None] + ops.matmul(changes, network.couplings[0, 1][own])
            gains += ops.row_sum(hidden.log_normalizer(shifted))
        total -= ops.log_sum_exp(gains.reshape(len(visible), -1))
    return total
