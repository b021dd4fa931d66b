"""log Z, for the estimators that have an undirected part."""

import warnings
from hashlib import md5
from typing import Any

import joblib
import numpy as np
from sklearn.exceptions import ConvergenceWarning

from skbm import _ops as ops
from skbm._inference import partition
from skbm._inference.exact import Enumeration
from skbm._inference.linear import LinearMachine
from skbm._inference.partition import Annealer, LogPartition
from skbm._inference.undirected import Machine
from skbm._model.network import Network
from skbm._ops import Noise

_LOG2_MOST_CELLS = 33
_TOLERANCE = 0.015
#: Uncertainty about log Z, in nats, beyond which models can no longer be ranked by it. Models from
#: short runs differ by more, the more columns they have.
_UNCERTAINTY, _UNCERTAINTY_PER_VARIABLE = 0.5, 0.025


def cached_log_partition(cache: dict[str, Any], machine: Machine, *settings: Any) -> LogPartition:
    """Return log Z, which is kept in `cache` for as long as the parameters stay the same."""
    key = _cache_key(cache, machine.network, settings)
    if key not in cache:
        cache[key] = tuple(_log_partition(machine, *settings))
    return LogPartition(*cache[key])


def _cache_key(cache: dict[str, Any], network: Network, settings: tuple[Any, ...]) -> str:
    """Return a hash of the parameters, by way of a quicker one that depends on rounding."""
    couplings = list(network.couplings.values())
    sketches = [array @ np.cos(np.arange(array.shape[1])) for array in couplings]
    content = b"".join(np.asarray(array).tobytes() for array in (*network.biases, *sketches))
    quick = f"{md5(content, usedforsecurity=False).hexdigest()} {settings}"
    if quick not in cache:
        cache[quick] = joblib.hash((*ops.to_host((network.biases, couplings)), settings))
    return cache[quick]


def _log_partition(
    machine: Machine,
    method: str,
    n_chains: int | None,
    n_steps: int | None,
    tolerance: float | None,
    seed: int,
) -> LogPartition:
    if isinstance(machine, LinearMachine):
        return LogPartition(machine.exact_log_partition(), 0.0, True)
    plan = Enumeration(machine.network, np.ones(len(machine.variance), bool))
    if method == "exact" and not plan.grid.fits(_LOG2_MOST_CELLS):
        raise ValueError(
            "This model is too large to enumerate: the exact sum has "
            f"2**{plan.grid.log2_size:.0f} states. Use method='ais'."
        )
    if method == "exact" or (method == "auto" and plan.grid.fits(machine.log2_cells_once)):
        return LogPartition(plan.log_partition(), 0.0, True)
    annealer = Annealer(machine.modes(None, Noise(seed))[0], seed, machine.workers)
    in_reverse = method == "reverse-ais"
    if n_steps is not None or n_chains is not None:
        return annealer.estimate(n_chains or 128, n_steps or 1000, in_reverse)
    effort = machine.effort if tolerance is None and method == "auto" else np.inf
    uncertainty = max(
        _UNCERTAINTY,
        _UNCERTAINTY_PER_VARIABLE * len(machine.network.units[0].starts) * (effort < np.inf),
    )
    forward, reverse = annealer.adaptive(tolerance or _TOLERANCE, effort, uncertainty)
    if max(2 * forward.stderr, partition.unexplained_gap(forward, reverse)) > uncertainty:
        warnings.warn(
            f"log Z is uncertain: annealing gives {forward.value:.2f} +/- {forward.stderr:.2f} "
            f"and its reverse {reverse.value:.2f} +/- {reverse.stderr:.2f}, so scores may be "
            "too high. Call log_partition(n_steps=...) with more steps to see by how much.",
            ConvergenceWarning,
            stacklevel=5,
        )
    return reverse if in_reverse else forward
