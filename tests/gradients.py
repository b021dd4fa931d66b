"""Average an objective's gradient estimates, to set them against exact derivatives."""

from types import SimpleNamespace

import numpy as np
import reference

from skbm._learn.config import Steps, TrainConfig
from skbm._learn.data import Batch
from skbm._learn.objectives import Contrastive
from skbm._learn.state import TrainState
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


def mean_gradients(objective, batch, n_steps=40, n_burn_in=0, labels=None):
    """Average the gradient of every parameter, keyed by (group, bias or coupling key)."""
    totals = {}
    for step in range(n_burn_in + n_steps):
        for index, factors, weights, _ in objective.gradients(Batch.of(batch, labels)):
            group = objective.groups[index]
            parts = {at: weights @ factors[at] for at in group.biases}
            parts |= {(i, j): (factors[i].T * weights) @ factors[j] for i, j in group.couplings}
            for key, part in parts.items() if step >= n_burn_in else ():
                part = part * group.masks.get(key, 1) / n_steps
                totals[index, key] = totals.get((index, key), 0) + part
    return totals


def objective_of(kind, model, batch, algorithm, **settings):
    """An objective at the model's parameters, for batches of this size."""
    state = TrainState([n.working_copy() for n in model._networks()], model._means, Noise(0), 0)
    data = SimpleNamespace(
        rows=None,
        most_missing=0.5,
        encoding=model._encoding,
        variance=lambda _: model._variance,
        spans=model._encoding.units.span,
    )
    n_chains = len(batch) if algorithm == "cd" else 1250
    usual = {"n_chains": n_chains, "n_gibbs_steps": 2, "n_temperatures": 3, "n_mean_field_iter": 50}
    config = TrainConfig(algorithm, "sgd", Steps(1.0), len(batch), 1, 1, 0.0, **usual | settings)
    return kind(state, data, config)


def contrastive(model, batch, algorithm, **settings):
    return objective_of(Contrastive, model, batch, algorithm, **settings)
