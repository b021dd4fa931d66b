"""Mean field: coordinate ascent on a factorial approximation to the posterior."""

import numpy as np

from skbm._core import ops
from skbm._core.network import Network, States
from skbm._core.ops import Array
from skbm._core.sweep import sweep

_TOLERANCE = 1e-4
_FILL_ITER = 8


def mean_field(
    network: Network, visible: Array, start: States, n_iter: int, tolerance: float = _TOLERANCE
) -> States:
    """Return the approximate posterior means of every layer, for rows with NaN holes.

    Free units begin at the rates in `start`. Each row stops when it has settled, so
    its result does not depend on the other rows.
    """
    visible = ops.put(visible)
    missing = np.isnan(visible)
    has_holes = missing.any()
    if has_holes:
        visible = np.where(missing, start[0].astype(visible.dtype), visible)
    elif n_iter:
        network = network.given(visible)
    means = [visible] + [
        np.tile(ops.put(rates).astype(visible.dtype), (len(visible), 1)) for rates in start[1:]
    ]
    # Hidden layers go first: they have seen the data before the holes listen to them.
    free = network.free(None) | ({0: missing} if has_holes else {})
    settled = np.zeros((len(visible), 1), bool)
    for _ in range(n_iter):
        previous = {layer: means[layer].copy() for layer in free}
        sweep(network, means, free, None)
        change = np.zeros(len(visible))
        for layer, old in previous.items():
            if settled.any():
                np.copyto(means[layer], old, where=settled)
            change = np.maximum(change, abs(means[layer] - old).max(axis=1))
        settled = change[:, None] < tolerance
        if settled.all():
            break
    return means


def filled(network: Network, visible: Array, start: States) -> Array:
    """Return the rows with their holes at their mean-field means."""
    with_holes = np.flatnonzero(np.isnan(visible).any(axis=1))
    if len(with_holes):
        visible = visible.copy()
        visible[with_holes] = mean_field(network, visible[with_holes], start, _FILL_ITER)[0]
    return visible
