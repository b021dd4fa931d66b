"""A restricted machine with a label: layer 2 is one variable, coupled to layer 1."""

import numpy as np

from skbm import _ops as ops
from skbm._inference.undirected import Machine
from skbm._model.network import Network
from skbm._ops import Array


def class_log_odds(network: Network, field: Array) -> Array:
    """Return log p(class | row) up to a constant, from the rows' field on the hidden units."""
    levels = network.units[2].levels(0).astype(field.dtype)
    effects, log_base = levels @ network.couplings[1, 2].T, network.units[2].log_base(levels)
    log_odds = np.empty_like(field, field.dtype, "C", shape=(len(field), len(effects)))
    for block in ops.blocks(len(field), effects.size, 2**17):
        terms = network.units[1].log_normalizer(field[block, None] + effects)
        log_odds[block] = ops.row_sum(terms)
    return log_odds + (
        levels @ network.biases[2] + (0 if log_base is None else log_base.sum(axis=1))
    )


def hidden_field(network: Network, visible: Array) -> Array:
    """Return the field on the hidden units from complete rows, without their labels."""
    field = ops.matmul(visible, network.couplings[0, 1])
    field += network.biases[1]
    return field


def marginal_class_log_odds(machine: Machine, visible: Array, n_draws: int | None = None) -> Array:
    """Return log p(class | row) up to a constant, with any missing cells summed out."""
    log_odds = class_log_odds(machine.network, hidden_field(machine.network, visible))
    incomplete = np.flatnonzero(np.isnan(visible).any(axis=1))
    if len(incomplete):
        label = machine.network.units[2]
        for rows, particles in machine.particles(visible[incomplete], n_draws):
            log_odds[incomplete[rows]] = np.log(
                particles.probabilities(2, np.arange(label.width), label.levels(0)).clip(1e-30)
            )
    return log_odds
