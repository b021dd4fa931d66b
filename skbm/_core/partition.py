"""The log partition function: by enumeration, or by annealing with an error bar."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from skbm._core import ops
from skbm._core.annealing import Path
from skbm._core.network import Network, States
from skbm._core.ops import Array, Noise

_CHAINS_PER_TASK = 64
_FIRST_STEPS = 100
#: Work, in multiplications, after which the default effort stops growing.
_BUDGET = 6e11

#: Runs tasks and returns their results in order; joblib fits, and so does a loop.
Runner = Callable[[Iterable[Callable[[], Any]]], list[Any]]


class LogPartition(NamedTuple):
    """The log partition function.

    Attributes
    ----------
    value : float
        log Z, in nats.
    stderr : float
        Standard error of `value`; 0 if it is exact.
    exact : bool
        Whether `value` was found by enumeration.
    """

    value: float
    stderr: float
    exact: bool


def run_in_turn(tasks: Iterable[Callable[[], Any]]) -> list[Any]:
    """Run tasks one after another."""
    return [task() for task in tasks]


def sweep_cost(network: Network) -> float:
    """Estimate one chain's sweep in multiplications, counting elementwise work too."""
    cost = 200.0 * network.width
    for (low, high), coupling in network.couplings.items():
        cost += 2 * coupling.size + (1200 * len(coupling) if low == high else 0)
    return cost


def annealed(
    path: Path,
    n_chains: int,
    n_steps: int,
    seed: Any,
    starts: States | None = None,
    run: Runner = run_in_turn,
) -> LogPartition:
    """Estimate log Z by annealed importance sampling.

    Annealing up from the base tends to fall short of log Z. Given model samples as
    `starts`, the chains anneal down instead, which tends to overshoot it.
    """
    tasks = [
        partial(_log_estimates, path, np.arange(block.start, block.stop), n_steps, seed, starts)
        for block in ops.blocks(n_chains, 1, _CHAINS_PER_TASK)
    ]
    log_estimates = np.concatenate(run(tasks))
    log_mean = ops.log_mean_exp(log_estimates)
    # Jackknife: unlike the delta method, it grows without limit as one chain dominates.
    others = np.where(np.eye(n_chains, dtype=bool), -np.inf, log_estimates)
    stderr = ops.log_sum_exp(others).std() * np.sqrt(n_chains - 1)
    return LogPartition(float(log_mean if starts is None else -log_mean), float(stderr), False)


def _log_estimates(
    path: Path, chains: Array, n_steps: int, seed: Any, starts: States | None
) -> Array:
    """Return the log of each chain's unbiased estimate of Z, or in reverse of 1 / Z."""
    source = Noise([seed, n_steps, chains[0], starts is None])
    states = path.start(np.zeros((1, path.network.units[0].width)), len(chains), source)
    log_base = path.log_base_total(states)
    betas = np.linspace(0, 1, n_steps + 1)
    if starts is None:
        return path.anneal(states, betas, source)[0] + log_base
    states = [start[None, chains % len(start)].astype(path.network.dtype) for start in starts]
    path.anneal(states, np.ones(n_steps // 8 + 2), source)
    return path.anneal(states, betas[::-1], source)[0] - log_base


def adaptive(
    path: Path, starts: States, tolerance: float, seed: Any, run: Runner = run_in_turn
) -> tuple[LogPartition, LogPartition]:
    """Lengthen the annealing until it is precise and agrees with its reverse.

    Returns the forward and reverse estimates of the last round, whether or not the
    budget allowed that.
    """
    cost = sweep_cost(path.network)
    n_chains = 256 if cost < 2e5 else 128
    most_steps = max(1000, int(_BUDGET / (n_chains * max(cost, 1e5))))
    n_steps = _FIRST_STEPS
    while True:
        forward = annealed(path, n_chains, n_steps, seed, run=run)
        if forward.stderr <= tolerance or n_steps == most_steps:
            reverse = annealed(path, _CHAINS_PER_TASK, n_steps, seed, starts, run)
            if n_steps == most_steps or unexplained_gap(forward, reverse) <= tolerance:
                return forward, reverse
        # The variance falls about as 1 / steps; aim a little past the tolerance.
        n_steps = int(n_steps * np.clip(1.5 * (forward.stderr / tolerance) ** 2, 3, 10))
        if 2 * n_steps > most_steps:
            n_steps = most_steps


def unexplained_gap(forward: LogPartition, reverse: LogPartition) -> float:
    """Return how far the reverse estimate lies above the forward one, beyond their noise."""
    noise = float(np.hypot(forward.stderr, min(reverse.stderr, 3 * forward.stderr)))
    return reverse.value - forward.value - 3 * noise
