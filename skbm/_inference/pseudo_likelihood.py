"""The pseudo-likelihood: each variable's probability given all the others."""

from collections.abc import Iterator

import numpy as np

from skbm import _ops as ops
from skbm._inference.particles import Particles, log_totals
from skbm._inference.undirected import Machine
from skbm._model.directed import log_probability
from skbm._model.network import Network
from skbm._ops import Array
from skbm.units import Units

#: Draws for a first hidden layer that does not sum out. Each then costs only one product.
_MANY_DRAWS = 256
_CACHED_CELLS = 2**16


def pseudo_likelihood(machine: Machine, visible: Array) -> Array:
    """Return the sum of log p(variable | rest) for each complete row."""
    network, units = machine.network, machine.network.units[0]
    if len(network.units) == 1:
        return log_probability(units, network.full_field(0, [visible]), visible)
    total, is_continuous = np.zeros(len(visible)), units.continuous[units.starts]
    if not is_continuous.all():
        n_draws = None if 1 in network.summable() else _MANY_DRAWS
        row_cells = network.units[1].width * int(units.n_levels.max())
        for block in ops.blocks(len(visible), row_cells, 4 * _CACHED_CELLS):
            some = visible[block]
            for rows, particles in machine.particles(some, n_draws):
                total[block][rows] = _of_discrete_variables(network, some[rows], particles)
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
    field, cells = network.full_field(0, [below, above]), np.asarray(visible)
    # The hidden layer's own work dominates, so blocks are cut to fit the cache.
    total, cost = (
        np.zeros(len(visible)),
        log_shares.size * (hidden.width if 1 in particles.summed else 1),
    )
    for variables in _alike(units, cost):
        own = units.starts[variables, None] + np.arange(units.sizes[variables[0]])
        changes, gains, n_skipped = _other_levels(units, variables, own, cells)
        changes, shape = ops.put(changes), gains.shape
        gains = changes @ field[..., own].transpose(2, 0, 3, 1) + gains[..., None]
        gains = gains + log_shares[:, None]
        if 1 in particles.summed:
            # Changing one variable shifts the hidden field, with no product to repeat.
            shifts = changes.reshape(len(own), -1, own.shape[1]) @ network.couplings[0, 1][own]
            shifted = hidden_field[:, None] + shifts.reshape(*shape, 1, -1)
            gains += ops.row_sum(hidden.log_normalizer(shifted))
        log_odds = np.asarray(ops.log_sum_exp(gains.reshape(*shape[:2], -1)))
        total -= (np.logaddexp(0, log_odds) if n_skipped else log_odds).sum(axis=0)
    return total


def _alike(units: Units, cost: int) -> Iterator[Array]:
    """Yield blocks of discrete variables that have equally many units and levels."""
    kinds = np.c_[units.sizes, units.n_levels] * ~units.continuous[units.starts, None]
    for kind in np.unique(kinds[kinds[:, 1] > 1], axis=0):
        variables = np.flatnonzero((kinds == kind).all(axis=1))
        for block in ops.blocks(len(variables), int(kind[1]) * cost, _CACHED_CELLS):
            yield variables[block]


def _other_levels(
    units: Units, variables: Array, own: Array, cells: Array
) -> tuple[Array, Array, int]:
    """Return the changes in state and in log base, as (variables, rows, levels, ...).

    The level that a cell already has is skipped, unless some cell lies between levels.
    """
    levels = np.stack([units.levels(variable) for variable in variables.tolist()])
    changes = levels[:, None] - cells[:, own].swapaxes(0, 1)[:, :, None]
    gains = np.zeros(changes.shape[:3])
    states = np.concatenate([levels.swapaxes(0, 1), cells[:, own]])
    with ops.on_device(None):
        bases = units.select(own.ravel()).log_base(states.reshape(len(states), -1))
    if bases is not None:
        bases = np.broadcast_to(bases, (len(states), own.size)).reshape(states.shape).sum(axis=2).T
        gains += bases[:, None, : levels.shape[1]] - bases[:, levels.shape[1] :, None]
    distances = abs(changes).sum(axis=-1)
    n_skipped = int(distances.min(axis=-1).max() < 1e-12)
    others = distances.argsort(axis=-1)[..., n_skipped:]
    changes = np.take_along_axis(changes, others[..., None], 2)
    return changes, np.take_along_axis(gains, others, 2), n_skipped
