"""Deterministic fits of a network with no hidden units: the inverse Ising or Potts problem."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from scipy.optimize import Bounds, minimize

from skbm import _ops as ops
from skbm._inference.exact import Enumeration
from skbm._model.directed import log_probability
from skbm._model.network import Network
from skbm._ops import Array

#: Yields complete rows of unit values, with their share of the total weight.
Batches = Callable[[], Iterable[tuple[Array, Array]]]
#: Returns the objective at the network's parameters, and its bias and coupling gradients.
Criterion = Callable[[], tuple[float, Array, Array]]


def exact_likelihood(network: Network, batches: Batches) -> Criterion:
    """The mean log-likelihood, with model moments by enumeration."""
    width = network.width
    plan, nothing = Enumeration(network, np.ones(width, bool)), np.zeros((1, width))
    means, pairs = np.zeros(width), np.zeros((width, width))
    for values, shares in batches():
        means += shares @ values
        pairs += (values.T * shares) @ values
    particles = plan.particles(np.arange(plan.grid.size), nothing)
    states = particles.states[0][0]

    def criterion() -> tuple[float, Array, Array]:
        log_weights = network.log_weight([states], {})
        log_z = ops.log_sum_exp(log_weights)
        weighted = states.T * np.exp(log_weights - log_z)
        value = means @ network.biases[0] + (pairs * network.couplings[0, 0]).sum() / 2 - log_z
        return float(value), means - weighted.sum(axis=1), pairs - weighted @ states

    return criterion


def pseudo_likelihood(network: Network, batches: Batches) -> Criterion:
    """The mean pseudo-likelihood, in the precision of the batches."""
    units = network.units[0]

    def criterion() -> tuple[float, Array, Array]:
        value, bias_gradient, gradient = 0.0, np.zeros(units.width), np.zeros((units.width,) * 2)
        for values, shares in batches():
            field = network.astype(values.dtype).full_field(0, [values])
            value += float(shares @ log_probability(units, field, values))
            residuals = values - units.mean(field, field)
            residuals *= shares.astype(values.dtype)[:, None]
            bias_gradient += residuals.sum(axis=0)
            gradient += values.T @ residuals
        return value, bias_gradient, gradient + gradient.T

    return criterion


def maximise(
    network: Network,
    criterion: Criterion,
    mask: Array,
    means: Array,
    variance: Array,
    penalties: tuple[float, float],
    options: dict[str, Any],
    callback: Callable[..., None],
) -> bool:
    """Maximise the criterion less L2 and L1 `penalties`, in place; return if it converged.

    L-BFGS works on centred couplings, scaled by their curvature at independence. For L1
    each coupling is split into a positive and a negative part, which reach exact zeros.
    """
    l2, l1 = penalties
    bias, couplings = network.biases[0], network.couplings[0, 0]
    rows, columns = np.nonzero(np.triu(mask, 1))
    bias_scale = 1 / np.sqrt(variance + 1e-3)
    scale = 1 / np.sqrt(variance[rows] * variance[columns] + l2 + 1e-5)
    signs = np.array([[1.0], [-1.0]] if l1 else [[1.0]])

    def unpack(point: Array) -> Array:
        upper = (signs * point[len(bias) :].reshape(len(signs), -1)).sum(axis=0) * scale
        couplings[rows, columns] = couplings[columns, rows] = upper
        bias[...] = point[: len(bias)] * bias_scale - couplings @ means
        return upper

    def loss(point: Array) -> tuple[float, Array]:
        upper = unpack(point)
        value, bias_gradient, gradient = criterion()
        slope = gradient[rows, columns] - l2 * upper
        slope -= bias_gradient[rows] * means[columns] + bias_gradient[columns] * means[rows]
        value -= l2 / 2 * (upper * upper).sum()
        if l1:
            value -= l1 * (point[len(bias) :].reshape(2, -1) * scale).sum()
        slopes = ((signs * slope - l1) * scale).ravel()
        return -value, -np.concatenate([bias_gradient * bias_scale, slopes])

    parts = signs * couplings[rows, columns] / scale
    couplings *= mask
    start = np.concatenate(
        [(bias + couplings @ means) / bias_scale, (parts.clip(0) if l1 else parts).ravel()]
    )
    bounds = Bounds(np.repeat([-np.inf, 0], [len(bias), parts.size]), np.inf) if l1 else None
    result = minimize(
        loss, start, jac=True, method="L-BFGS-B", bounds=bounds, options=options, callback=callback
    )
    unpack(result.x)
    return bool(result.status != 1)


def coupling_strengths(couplings: Array, variables: Array, spans: Array) -> Array:
    """Return the Frobenius norm of each pair of variables' block, in the zero-sum gauge.

    A lone unit counts as two levels `spans` apart, so no coding changes the result.
    """
    starts, sizes = np.flatnonzero(np.diff(variables, prepend=-1)), np.bincount(variables)
    lone = (sizes[variables] == 1)[:, None]
    for _ in range(2):
        means = (np.add.reduceat(couplings, starts) / sizes[:, None])[variables]
        couplings = np.where(lone, couplings * spans[:, None] / np.sqrt(2), couplings - means).T
    return np.sqrt(np.add.reduceat(np.add.reduceat(couplings**2, starts), starts, axis=1))
