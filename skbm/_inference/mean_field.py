"""Mean field: coordinate ascent on a factorial approximation to the posterior."""

import numpy as np

from skbm import _ops as ops
from skbm._model.network import Network, States
from skbm._model.sweep import sweep
from skbm._ops import Array

_TOLERANCE = 1e-4
_FILL_ITER = 8


def mean_field(
    network: Network, visible: Array, start: States, n_iter: int, tolerance: float = _TOLERANCE
) -> States:
    """Return the approximate posterior means of every layer, for rows with NaN missing cells.

    Free units begin at the means in `start`. Each row stops when it has settled, so
    its result does not depend on the other rows.
    """
    visible = ops.put(visible)
    missing = np.isnan(visible)
    has_missing = missing.any()
    if has_missing:
        visible = np.where(missing, ops.put(start[0]).astype(visible.dtype), visible)
    elif n_iter:
        network = network.given(visible)
    states = [visible] + [
        ops.put(means).astype(visible.dtype) + ops.zeros((len(visible), 1), visible.dtype)
        for means in start[1:]
    ]
    # Hidden layers go first: they have seen the data before the missing cells listen to them.
    free = network.free(None) | ({0: missing} if has_missing else {})
    settled = np.zeros((len(visible), 1), bool)
    for _ in range(n_iter):
        previous = {layer: states[layer].copy() for layer in free}
        sweep(network, states, free, None)
        change = np.zeros(len(visible))
        for layer, old in previous.items():
            if settled.any():
                np.copyto(states[layer], old, where=settled)
            change = np.maximum(change, abs(states[layer] - old).max(axis=1))
        settled = change[:, None] < tolerance
        if settled.all():
            break
    return states


def filled(network: Network, visible: Array, start: States) -> Array:
    """Return the rows with their missing cells at their mean-field means."""
    incomplete = np.flatnonzero(np.isnan(visible).any(axis=1))
    if len(incomplete):
        visible = visible.copy()
        visible[incomplete] = mean_field(network, visible[incomplete], start, _FILL_ITER)[0]
    return visible
