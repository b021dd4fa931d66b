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
    missing = np.isnan(visible)
    return settled_means(
        network, visible, missing if missing.any() else None, start, n_iter, tolerance
    )


def settled_means(
    network: Network,
    visible: Array,
    missing: Array | None,
    start: States,
    n_iter: int,
    tolerance: float = _TOLERANCE,
) -> States:
    """Return `mean_field` for rows whose missing cells are known, so that no device is asked."""
    visible, missing = ops.put((visible, missing))
    if missing is not None:
        visible = np.where(missing, ops.put(start[0]).astype(visible.dtype), visible)
    elif n_iter:
        network = network.given(visible)
    states = [visible] + [
        ops.put(means).astype(visible.dtype) + ops.zeros((len(visible), 1), visible.dtype)
        for means in start[1:]
    ]
    # Hidden layers go first: they have seen the data before the missing cells listen to them.
    free = network.free(None) | ({} if missing is None else {0: missing})
    settled = np.zeros((len(visible), 1), bool)
    # A sweep stops for all rows at once, which only training can allow to show.
    slack = tolerance if tolerance > _TOLERANCE else 0.0
    for _ in range(n_iter):
        previous = {layer: states[layer].copy() for layer in free}
        sweep(network, states, free, None, slack)
        change = np.zeros(len(visible), visible.dtype)
        for layer, old in previous.items():
            if not ops.may_wait() or settled.any():
                np.copyto(states[layer], old, where=settled)
            change = np.maximum(change, abs(states[layer] - old).max(axis=1))
        settled = change[:, None] < tolerance
        if ops.may_wait() and settled.all():
            break
    return states


def filled(network: Network, visible: Array, start: States, missing: Array | None = None) -> Array:
    """Return the rows with their missing cells at their mean-field means."""
    missing = np.isnan(visible) if missing is None else missing
    incomplete = np.flatnonzero(missing.any(axis=1))
    if len(incomplete):
        visible, rows = visible.copy(), (visible[incomplete], missing[incomplete])
        visible[incomplete] = settled_means(network, *rows, start, _FILL_ITER)[0]
    return visible
