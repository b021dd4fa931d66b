"""Deterministic fits of a network with no hidden units: the inverse Ising or Potts problem."""

import warnings
from collections.abc import Callable, Iterable, Iterator
from itertools import count

import numpy as np
from scipy.optimize import Bounds, minimize
from sklearn.exceptions import ConvergenceWarning

from skbm import _ops as ops
from skbm._inference.exact import Enumeration
from skbm._learn.config import TrainConfig
from skbm._learn.data import TrainingData
from skbm._learn.monitor import Monitor
from skbm._learn.objectives import lateral_masks
from skbm._learn.state import TrainState
from skbm._model.directed import log_probability
from skbm._model.network import Network
from skbm._ops import Array

#: Yields complete rows of unit values, with their share of the total weight.
Batches = Callable[[], Iterable[tuple[Array, Array]]]
#: Returns the objective at the network's parameters, and its bias and coupling gradients.
Criterion = Callable[[], tuple[float, Array, Array]]
_BATCH_CELLS, _KEPT_CELLS = 2**21, 2**25


def fit_fully_visible(
    state: TrainState, data: TrainingData, config: TrainConfig, monitor: Monitor
) -> None:
    """Maximise the exact likelihood or the pseudo-likelihood, in place."""
    state.networks[0] = state.networks[0].astype(np.float64)
    (network,), width, is_exact = state.networks, data.units.width, config.algorithm == "exact"
    dtype = np.float64 if is_exact or width <= 200 else np.float32

    def encoded() -> Iterator[tuple[Array, Array]]:
        for block, shares in data.rows.blocks(_BATCH_CELLS * len(data.encoding.columns) // width):
            yield data.encoding.for_training(block).astype(dtype, copy=False), shares

    kept = list(encoded()) if len(data.rows.index) * width <= _KEPT_CELLS else None
    make, iterations = exact_likelihood if is_exact else pseudo_likelihood, count(1)
    tolerance = 1e-14 if is_exact else 1e-10 if dtype is np.float64 else 1e-4
    varying, first_biases = ~data.encoding.constant, network.biases[0].copy()
    with monitor.run(config, state.history) as report:
        converged = maximise(
            network,
            make(network, lambda: kept or encoded()),
            lateral_masks(network, data, config.coupling_mask)[0, 0] & np.outer(varying, varying),
            state.means[0],
            data.variance(state.means[0]),
            (config.weight_decay, config.l1_penalty),
            {"maxiter": config.n_epochs, "ftol": tolerance, "gtol": 1e-7},
            lambda _: report(next(iterations), np.nan, None),
        )
    # Left to itself, a constant column's bias would run off to infinity.
    network.biases[0][~varying] = first_biases[~varying]
    if not converged:
        warnings.warn(
            f"L-BFGS stopped after {config.n_epochs} iterations without converging. Raise n_iter "
            "or weight_decay.",
            ConvergenceWarning,
            stacklevel=2,
        )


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
    options: dict[str, float],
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


def coupling_strengths(
    couplings: Array, variables: Array, spans: Array, is_category: Array
) -> Array:
    """Return the Frobenius norm of each pair of variables' block, in the zero-sum gauge.

    A unit that is no category's counts as two levels `spans` apart, so that coding has no effect.
    """
    starts, sizes = np.flatnonzero(np.diff(variables, prepend=-1)), np.bincount(variables)
    lone = ~is_category[:, None]
    for _ in range(2):
        means = (np.add.reduceat(couplings, starts) / sizes[:, None])[variables]
        couplings = np.where(lone, couplings * spans[:, None] / np.sqrt(2), couplings - means).T
    return np.sqrt(np.add.reduceat(np.add.reduceat(couplings**2, starts), starts, axis=1))
