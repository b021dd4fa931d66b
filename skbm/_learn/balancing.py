"""Give each separated mode the weight that it has in the data.

Chains that cannot cross between modes carry no news of their weights, so after training
one small mode may hold nearly all the probability. Annealing can measure the weights,
and since modes differ in many units, a tiny move of the parameters sets them right.
"""

import numpy as np

from skbm._inference.modes import MOST_LEAK
from skbm._inference.partition import HOPELESS, Annealer, sweep_cost
from skbm._inference.undirected import Machine
from skbm._learn.config import Steps
from skbm._learn.optimizers import Group, Optimizer
from skbm._learn.state import OptimizerState
from skbm._model.network import Network, States
from skbm._ops import Array, Noise

_LEAST_CHAINS_EACH, _LEAST_CHAINS = 8, 128
_FIRST_STEPS, _MOST_STEPS = 20, 400
#: The sweeps of one chain that a survey of the modes takes.
_SURVEY_EFFORT = 15_000
#: A shorter run has not had the time to form modes.
_LEAST_EFFORT = 5000
#: A survey of more multiplications than this is made only after a run several times as long.
_CHEAP_SURVEY = 3e9
_MOST_ROUNDS = 12
#: Errors in a mode's log weight, in nats: one that does not matter, and one whose correction may
#: move the modes themselves.
_NEGLIGIBLE, _LARGE = 0.07, 2.0


def balance_modes(
    machine: Machine, spans: list[float | Array], data: States, effort: float, rng: Noise
) -> None:
    """Correct the modes' weights in place, by Newton steps on ever longer annealing runs.

    `data` holds training rows with posterior draws of their hidden units. It stops after an
    `effort`, in sweeps of one chain, unless a large and certain correction needs checking.
    """
    n_steps, is_large, left = _FIRST_STEPS, True, effort
    is_cheap = _SURVEY_EFFORT * sweep_cost(machine.network) < _CHEAP_SURVEY
    least_effort = _LEAST_EFFORT if is_cheap else 3 * _SURVEY_EFFORT
    for _ in range(_MOST_ROUNDS if effort >= least_effort else 0):
        if is_large:
            modes, left = machine.modes(None, rng, MOST_LEAK)[0], left - _SURVEY_EFFORT
            counts = np.bincount(np.asarray(modes.locate(data)), minlength=len(modes))
            shares = (counts + 0.1) / (counts + 0.1).sum()
        if len(modes) == 1:
            return
        goals = np.arange(len(modes)).repeat(max(_LEAST_CHAINS_EACH, _LEAST_CHAINS // len(modes)))
        annealer = Annealer(modes, int(rng.generator.integers(2**31)))
        excess, uncertainty = annealer.excess(goals, n_steps, shares)
        # A mode that holds no rows may be as light as it likes.
        excess *= (counts > 1) | (excess > 0)
        _shift_weights(modes.network, spans, modes.means, shares, -excess, rng)
        left, largest = left - 2 * len(goals) * n_steps, abs(excess).max()
        # The uncertainty falls about as the root of the steps, and these are all that are left.
        if np.median(uncertainty) > HOPELESS * np.sqrt(max(1, left / len(goals) / n_steps / 4)):
            return
        is_large = largest > _LARGE
        if is_large:
            continue
        is_settled = np.hypot(excess, uncertainty)[counts > 1].max(initial=0) < _NEGLIGIBLE
        if is_settled or (n_steps == _MOST_STEPS and largest < 3 * _NEGLIGIBLE):
            return
        n_steps = min(3 * n_steps, _MOST_STEPS, int(left / len(goals) / 2))
        if n_steps < _FIRST_STEPS:
            return


def _shift_weights(
    network: Network,
    spans: list[float | Array],
    means: States,
    shares: Array,
    change: Array,
    rng: Noise,
) -> None:
    """Make the smallest move that changes each mode's log weight by `change`."""
    couplings = network.couplings
    masks = {
        pair: (array != 0).astype(np.float32)
        for pair, array in couplings.items()
        if pair[0] == pair[1]
    }
    centres = {layer: shares @ mean for layer, mean in enumerate(means)}
    scaled = [(mean - centres[at]) / spans[at] for at, mean in enumerate(means)]
    overlaps = [deviations @ deviations.T for deviations in scaled]
    effects = np.sum(
        overlaps
        + [overlaps[low] * overlaps[high] / (1 + (low == high)) for low, high in couplings],
        axis=0,
    )
    # Only differences between weights matter, so a common shift is made free.
    system = effects + np.diag(0.01 * effects.diagonal() + 0.1) + 100 * effects.max()
    amounts = np.linalg.solve(system, change).astype(np.float32)
    group = Group(
        dict(enumerate(network.biases)), couplings, centres, dict(enumerate(spans)), masks
    )
    factors = [mean.astype(np.float32) for mean in means]
    Optimizer(group, "sgd", Steps(1.0, lateral_share=1.0), OptimizerState(), rng).step(
        factors, amounts, 1.0
    )
