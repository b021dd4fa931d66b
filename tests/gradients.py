"""Average an objective's gradient estimates, to set them against exact derivatives."""

import numpy as np
import reference

from skbm._learn.objectives import Chains, Contrastive
from skbm._model.network import lateral_mask
from skbm._ops import Noise

COPIES = 250


def data_for(truth, holes=False):
    """Four rows from another model, and their unit values repeated into a batch."""
    rows = reference.Machine.random(truth.columns, 2, False, 9).draw(4, np.random.default_rng(0))
    units = reference.to_units(rows, truth.columns)
    if holes:
        for at in range(3):
            rows[at, at % rows.shape[1]] = np.nan
            units[at, reference.owners(truth.columns) == at % rows.shape[1]] = np.nan
    return rows, np.tile(units, (COPIES, 1)).astype(np.float32)


def mean_gradients(objective, batch, n_steps=40, n_burn_in=0):
    """Average the gradient of every parameter, keyed by (group, bias or coupling key)."""
    missing = np.isnan(batch) if np.isnan(batch).any() else None
    totals = {}
    for step in range(n_burn_in + n_steps):
        for index, factors, weights in objective.gradients(batch, missing):
            group = objective.groups[index]
            parts = {at: weights @ factors[at] for at in group.biases}
            parts |= {(i, j): (factors[i].T * weights) @ factors[j] for i, j in group.couplings}
            for key, part in parts.items() if step >= n_burn_in else ():
                part = part * group.masks.get(key, 1) / n_steps
                totals[index, key] = totals.get((index, key), 0) + part
    return totals


def contrastive(
    model, batch, algorithm, inference="gibbs", n_gibbs_steps=2, kind=Contrastive, **terms
):
    network = model._networks()[0].working_copy()
    masks = {(i, j): lateral_mask(network.units[i]) for i, j in network.couplings if i == j}
    chains = Chains(algorithm, 1000, n_gibbs_steps, 3, inference, 50)
    means, variance = model._means, model._variance
    return kind(network, masks, means, variance, len(batch), chains, {}, Noise(0), **terms)
