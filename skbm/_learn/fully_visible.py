"""Deterministic fits of a network with no hidden units: the inverse Ising or Potts problem."""

import warnings
from collections.abc import Callable, Iterable, Iterator
from functools import partial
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

#: Yields rows of unit values, with their share of the total weight.
Batches = Callable[[], Iterable[tuple[Array, Array]]]
#: Returns the objective at the network's parameters, and its bias and coupling gradients.
Criterion = Callable[[], tuple[float, Array, Array]]
_BATCH_CELLS, _KEPT_CELLS, _HISTORY_CELLS = 2**21, 2**25, 2**27


def fit_fully_visible(
    state: TrainState, data: TrainingData, config: TrainConfig, monitor: Monitor
) -> None:
    """Maximise the exact likelihood or the pseudo-likelihood, in place."""
    width, is_exact = data.units.width, config.algorithm == "exact"
    dtype = np.float64 if is_exact or width <= 200 else np.float32
    network = state.networks[0] = state.networks[0].astype(dtype)

    # A block with few rows would spend its time adding to the gradient.
    n_rows = max(_BATCH_CELLS // width, width // 8)

    def encoded() -> Iterator[tuple[Array, Array]]:
        for block, shares in data.rows.blocks(n_rows * len(data.encoding.columns)):
            yield data.encoding.for_training(block).astype(dtype, copy=False), shares

    kept = list(encoded()) if len(data.rows.index) * width <= _KEPT_CELLS else None
    make = exact_likelihood if is_exact else partial(pseudo_likelihood, means=state.means[0])
    iterations, history = count(1), int(np.clip(_HISTORY_CELLS // width**2, 2, 10))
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
            {"maxiter": config.n_epochs, "ftol": tolerance, "gtol": 1e-7, "maxcor": history},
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


def pseudo_likelihood(network: Network, batches: Batches, means: Array) -> Criterion:
    """The mean pseudo-likelihood. Missing cells are not predicted, and predict by their `means`."""
    units = network.units[0]

    def criterion() -> tuple[float, Array, Array]:
        value, bias_gradient = 0.0, np.zeros(units.width)
        gradient = np.zeros_like(network.couplings[0, 0])
        for values, shares in batches():
            missing = np.isnan(values) if np.isnan(values.min()) else None
            if missing is not None:
                values = np.where(missing, means.astype(values.dtype), values)
            field = network.full_field(0, [values])
            value += float(shares @ log_probability(units, field, values, missing))
            residuals = values - units.mean(field, field)
            residuals *= shares.astype(values.dtype)[:, None]
            if missing is not None:
                residuals[missing] = 0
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
    pairs, dtype = np.triu(mask, 1), couplings.dtype
    means, variance = means.astype(dtype), variance.astype(dtype)
    bias_scale = 1 / np.sqrt(variance + 1e-3)
    scale = 1 / np.sqrt(np.outer(variance, variance)[pairs] + (l2 + 1e-5))
    signs = np.array([[1], [-1]] if l1 else [[1]], dtype)

    def unpack(point: Array) -> Array:
        upper = signs[:, 0] @ point[len(bias) :].astype(dtype).reshape(len(signs), -1)
        upper *= scale
        couplings[pairs] = couplings.T[pairs] = upper
        bias[...] = point[: len(bias)] * bias_scale - couplings @ means
        return upper

    def loss(point: Array) -> tuple[float, Array]:
        upper = unpack(point)
        value, bias_gradient, gradient = criterion()
        factors = np.array([bias_gradient, means], dtype)
        gradient -= factors.T @ factors[::-1]
        slope = gradient[pairs] - l2 * upper
        value -= l2 / 2 * float(np.square(upper).sum(dtype=np.float64))
        if l1:
            value -= l1 * (point[len(bias) :].reshape(2, -1) * scale).sum()
        slopes = ((l1 - signs * slope) * scale).ravel()
        return -value, np.concatenate([-bias_gradient * bias_scale, slopes])

    parts = signs * couplings[pairs] / scale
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
