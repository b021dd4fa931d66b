"""Give each separated mode the weight that it has in the data.

Chains that cannot cross between modes carry no news of their weights, so after training
one small mode may hold nearly all the probability. Annealing can measure the weights,
and since modes differ in many units, a tiny move of the parameters sets them right.
"""

from collections.abc import Callable

import numpy as np

from skbm._inference.modes import Basins
from skbm._inference.partition import Annealer
from skbm._inference.undirected import Machine
from skbm._learn.config import Steps, TrainConfig
from skbm._learn.data import TrainingData
from skbm._learn.optimizers import Group, Optimizer
from skbm._learn.state import OptimizerState, TrainState
from skbm._model.network import Network, States
from skbm._ops import Array, Noise

_LEAST_CHAINS_EACH, _LEAST_CHAINS, _N_STEPS = 24, 192, 300
_NEGLIGIBLE, _LARGE = 0.05, 1.0
_ROWS, _ROUNDS = 2000, 8
#: Chains that cross between modes only now and then do not keep their weights right.
_MOST_LEAK = 0.8
_LEAST_SWEEPS, _AMPLE_CHAIN_SWEEPS = 150, 300_000
#: Chains stick if they keep this correlation with their start after this many sweeps.
_STICKY, _STICKY_SWEEPS = 0.5, 25


def balance_modes(
    current: Callable[[], Machine], state: TrainState, data: TrainingData, config: TrainConfig
) -> None:
    """Balance the `current` machine in place if it needs that, and note where its modes are."""
    progress, rng = state.progress, state.rng
    if not _needs_balancing(current, state, data, config):
        # A sweep keeps each state in its row's mode.
        states = current().gibbs(data.sample[::2], 1, rng)
        pairs = zip(states, progress.chains, strict=True)
        progress.initial_states = [np.concatenate([state, chain[:32]]) for state, chain in pairs]
        return
    rows = data.typical(_ROWS)
    for _ in range(_ROUNDS):
        machine = current()
        states = machine.posterior_states(rows, rng)
        machine.anchors = machine.anchors_from(states, progress.chains)
        basins = machine.basins(None, rng, _MOST_LEAK)
        if len(basins) == 1 or not balance(basins, states, rng):
            break
    progress.initial_states = [member[-len(machine.anchors[0]) :] for member in basins.members]


def _needs_balancing(
    current: Callable[[], Machine], state: TrainState, data: TrainingData, config: TrainConfig
) -> bool:
    """Long runs can afford the survey of modes; middling ones get it if chains stick."""
    n_sweeps = state.progress.n_updates * config.n_gibbs_steps
    # A chunk says little about the weights of modes.
    if config.partial or n_sweeps < _LEAST_SWEEPS:
        return False
    if n_sweeps * config.n_chains >= _AMPLE_CHAIN_SWEEPS:
        return True
    start = data.deviations(state.means[0])[::4]
    end = current().gibbs(data.sample[::4], _STICKY_SWEEPS, state.rng)[0]
    return bool(np.vdot(start, end - end.mean(axis=0)) > _STICKY * np.vdot(start, start))


def balance(basins: Basins, data: States, rng: Noise) -> bool:
    """Take one Newton step on the basins' weights, in place; return whether another is due.

    `data` holds training rows with posterior samples of their hidden units.
    """
    counts = np.bincount(basins.locate(data), minlength=len(basins))
    annealer = Annealer(basins, int(rng.generator.integers(2**31)))
    goals = np.arange(len(basins)).repeat(max(_LEAST_CHAINS_EACH, _LEAST_CHAINS // len(basins)))
    (low, low_error), (high, high_error) = (
        annealer.by_basin(goals, _N_STEPS, reverse) for reverse in (False, True)
    )
    # Each basin's log weight for each of its rows lies between these, but for noise.
    low, high = np.sort([low - low_error, high + high_error], axis=0) - np.log(counts + 0.1)
    order = (low + high).argsort()
    typical = order[counts[order].cumsum().searchsorted(counts.sum() / 2)]
    change = (low[typical] - high).clip(0) * (counts > 1) - (low - high[typical]).clip(0)
    if abs(change).max() < _NEGLIGIBLE:
        return False
    _shift_weights(basins.network, basins.means, counts / counts.sum(), change, rng)
    return bool(abs(change).max() > _LARGE)


def _shift_weights(
    network: Network, means: States, shares: Array, change: Array, rng: Noise
) -> None:
    """Make the smallest move that changes each basin's log weight by `change`."""
    couplings = {pair: array for pair, array in network.couplings.items() if pair[0] != pair[1]}
    centres = {layer: shares @ mean for layer, mean in enumerate(means)}
    overlaps = [(mean - centres[at]) @ (mean - centres[at]).T for at, mean in enumerate(means)]
    effects = np.sum(overlaps + [overlaps[low] * overlaps[high] for low, high in couplings], axis=0)
    # Only differences between weights matter, so a common shift is made free.
    system = effects + np.diag(0.01 * effects.diagonal() + 0.1) + 100 * effects.max()
    amounts = np.linalg.solve(system, change).astype(np.float32)
    group = Group(dict(enumerate(network.biases)), couplings, centres, dict.fromkeys(centres, 1.0))
    factors = [mean.astype(np.float32) for mean in means]
    Optimizer(group, "sgd", Steps(1.0), OptimizerState(), rng).step(factors, amounts, 1.0)
