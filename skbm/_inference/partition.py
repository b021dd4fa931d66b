"""The log partition function: by enumeration, or by annealing with an error bar."""

from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from skbm import _ops as ops
from skbm._inference.mixture import allot
from skbm._inference.modes import Modes
from skbm._model.network import Network
from skbm._ops import Array, Noise
from skbm._ops.workers import Bar, Workers

_CHAINS_PER_TASK = 128
#: The least work, in multiplications, that one sweep of a task should be.
_LEAST_TASK_SWEEP = 8e6
_FIRST_STEPS, _AMPLE_STEPS = 100, 300
#: Beyond this uncertainty about the weight of a typical mode, in nats, annealing cannot weigh them.
HOPELESS = 0.4
#: Work, in multiplications, after which the default effort stops growing.
_BUDGET, _MOST_STEPS = 5e11, 10_000
#: After this many steps, this standard error is good enough.
_FAIR_STEPS, _FAIR_STDERR = 3000, 0.05
#: Stands for a weight of zero, in nats, while keeping every sum finite.
_STRAY_PENALTY = 1000.0
_LOG_FLOOR = 20
_REVERSE_BURN_INS = 8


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


def sweep_cost(network: Network) -> float:
    """Estimate one chain's sweep in multiplications, counting elementwise work too."""
    cost = 200.0 * network.width
    # Each bin of an ordered unit takes an exponential, and a rectified unit a quantile.
    cost += 30 * (network.units[0].n_levels - 2).clip(0).sum()
    cost += sum(300 * units.continuous.sum() for units in network.units[1:])
    for (low, high), coupling in network.couplings.items():
        cost += 2 * coupling.size + (1200 * len(coupling) if low == high else 0)
    return cost


def n_tasks(network: Network, n_chains: int, usual_chains: int) -> int:
    """Return how many tasks to cut chains into: one, where Python's own time would dominate."""
    worthwhile = int(n_chains * sweep_cost(network) / _LEAST_TASK_SWEEP)
    wanted = max(min(2, n_chains), round(n_chains / usual_chains))
    return 1 if ops.current_device() else max(1, min(wanted, worthwhile))


@dataclass
class Annealer:
    """Estimates log Z by annealed importance sampling, mode by mode.

    A chain counts only if it ends in the mode that it set out for, so the modes'
    estimates add up without bias. Each run shares out the next one's chains.
    """

    modes: Modes
    seed: int
    workers: Workers = field(default_factory=Workers)
    #: Each mode's share of Z, as last estimated; empty at first.
    shares: Array = field(default_factory=lambda: np.empty(0))
    #: Of the last forward run: its steps, and each mode's arrival rate and chains.
    _arrivals: tuple[int, Any, Any] = (0, None, None)

    def estimate(self, n_chains: int, n_steps: int, reverse: bool = False) -> LogPartition:
        """Anneal up from the base, which tends to fall short, or down, which overshoots."""
        n_modes = len(self.modes)
        if not len(self.shares):
            self.shares = np.full(n_modes, 1 / n_modes)
            if n_modes > 1:
                self.estimate(16 * n_modes, max(1, n_steps // 8))
        # Flattening lets a mode that was underrated make its case again.
        shares = self.shares**0.8
        goals = allot(shares / shares.sum(), n_chains, least=2)
        values, errors = self.by_mode(goals, n_steps, reverse)
        weights = ops.softmax(values)
        if not reverse:
            self.shares = weights
        stderr = float(np.linalg.norm(weights * errors))
        return LogPartition(float(ops.log_sum_exp(values)), stderr, False)

    def by_mode(self, goals: Array, n_steps: int, reverse: bool) -> tuple[Array, Array]:
        """Return each mode's log Z and its error, from chains with these goals."""
        parts = np.array_split(goals, n_tasks(self.modes.network, len(goals), _CHAINS_PER_TASK))
        name = "Annealing back" if reverse else "Annealing"
        with self.workers.bar(name, len(parts) * n_steps, "step") as bar:
            results = self.workers.run(
                partial(self._log_estimates, part, n_steps, reverse, at, bar)
                for at, part in enumerate(parts)
            )
        log_estimates, arrived = map(np.concatenate, zip(*ops.to_host(results), strict=True))
        values, errors = np.transpose(
            [_log_mean(log_estimates[goals == mode]) for mode in range(len(self.modes))]
        )
        if not reverse:
            counts = np.bincount(goals)
            self._arrivals = n_steps, (np.bincount(goals, arrived) + 0.5) / (counts + 0.5), counts
            return values, errors
        if len(self.modes) == 1:
            return -values, errors
        # A reverse chain measures its mode's Z over the chance of arriving there forwards.
        if self._arrivals[0] != n_steps:
            self.by_mode(goals, n_steps, reverse=False)
        _, chance, counts = self._arrivals
        return np.log(chance) - values, np.sqrt(errors**2 + (1 / chance - 1) / counts)

    def excess(self, goals: Array, n_steps: int, shares: Array) -> tuple[Array, Array]:
        """Return how far each mode's log weight exceeds what `shares` asks, and its error.

        It is measured against the typical mode, and shrunk toward 0 by its uncertainty.
        """
        (low, low_error), (high, high_error) = (
            self.by_mode(goals, n_steps, reverse) for reverse in (False, True)
        )
        # The truth lies between the two directions, but for their noise.
        trust = low_error**-2 / (low_error**-2 + high_error**-2)
        excess = trust * low + (1 - trust) * high - np.log(shares)
        variance = trust * low_error**2 + (high - low) ** 2 / 4
        order = excess.argsort()
        typical = order[shares[order].cumsum().searchsorted(shares.sum() / 2)]
        excess -= excess[typical]
        uncertainty = np.sqrt(variance + variance[typical])
        # A large error bar is itself too small, as a few chains then carry all the weight.
        threshold = uncertainty * np.minimum(1.5 + 3 * uncertainty, 6)
        return excess * np.maximum(1 - threshold**2 / (excess**2 + 1e-12), 0), uncertainty

    def _log_estimates(
        self, goals: Array, n_steps: int, reverse: bool, task: int, bar: Bar
    ) -> tuple[Array, Array]:
        """Return each chain's log estimate of Z (in reverse, of 1 / Z), and if it arrived."""
        modes, rng = self.modes, Noise([self.seed, n_steps, task])
        path, betas = modes.path(goals), np.linspace(0, 1, n_steps + 1)
        states = path.start(modes.observed, len(goals), rng)
        log_base = path.log_base_total(states)
        if not reverse:
            log_estimates = (path.anneal(states, betas, rng, bar) + log_base)[0]
            arrived = modes.locate(states)[0] == goals
            return log_estimates - _STRAY_PENALTY * ~arrived, arrived
        chosen = rng.choose(-_STRAY_PENALTY * (modes.homes != goals[:, None]), 1)[:, 0]
        states = [member[None, chosen] for member in modes.members]
        # Spread the copies of a member apart, undoing any move out of the mode.
        for _ in range(_REVERSE_BURN_INS):
            moved = [state.copy() for state in states]
            path.anneal(moved, np.ones(n_steps // (8 * _REVERSE_BURN_INS) + 2), rng)
            stayed = modes.locate(moved) == goals
            states = [
                np.where(stayed[..., None], *pair) for pair in zip(moved, states, strict=True)
            ]
        return (path.anneal(states, betas[::-1], rng, bar) - log_base)[0], stayed[0]

    def adaptive(
        self, tolerance: float, effort: float, uncertainty: float
    ) -> tuple[LogPartition, LogPartition]:
        """Lengthen the annealing until it is precise and agrees with its reverse.

        Returns the forward and reverse estimates of the last round, whether or not the
        budget allowed that. Past an `effort`, in sweeps of one chain, it goes on only while
        more than `uncertainty` nats are uncertain.
        """
        cost = sweep_cost(self.modes.network)
        n_chains = 256 if cost < 3e5 and effort > 1e6 else 128
        most_steps = min(max(int(_BUDGET / (n_chains * cost)), 2000), _MOST_STEPS)
        ample_steps = max(effort / n_chains, _AMPLE_STEPS)
        n_steps = min(_FIRST_STEPS if ample_steps > 1000 else int(ample_steps), most_steps)
        while True:
            forward = self.estimate(n_chains, n_steps)
            last = n_steps == most_steps or (
                n_steps >= _FAIR_STEPS and forward.stderr <= _FAIR_STDERR
            )
            is_ample = n_steps + 1 > ample_steps
            if last or forward.stderr <= (uncertainty / 2 if is_ample else tolerance):
                reverse = self.estimate(n_chains // 4, n_steps, reverse=True)
                gap = unexplained_gap(forward, reverse)
                if n_steps == most_steps or gap <= (uncertainty if is_ample else tolerance):
                    return forward, reverse
            # The variance falls about as 1 / steps; aim a little past the tolerance.
            n_steps = int(n_steps * np.clip(1.5 * (forward.stderr / tolerance) ** 2, 3, 6))
            if 2 * n_steps > most_steps:
                n_steps = most_steps


def _log_mean(log_values: Array) -> tuple[float, float]:
    """Return the log of a mean and its jackknife error, which soars if one value dominates."""
    relative = np.exp((log_values - log_values.max()).clip(-_LOG_FLOOR))
    without_each = np.log((relative.sum() - relative).clip(np.exp(-_LOG_FLOOR)))
    return float(ops.log_mean_exp(log_values)), float(
        without_each.std() * np.sqrt(len(relative) - 1) + 1e-6
    )


def unexplained_gap(forward: LogPartition, reverse: LogPartition) -> float:
    """Return how far the reverse estimate lies above the forward one, beyond their noise."""
    noise = float(np.hypot(forward.stderr, min(reverse.stderr, 3 * forward.stderr)))
    return reverse.value - forward.value - 3 * noise
