"""Parallel tempering on a ladder that spaces itself."""

import itertools

import numpy as np

from skbm._core import ops
from skbm._core.annealing import Path
from skbm._core.network import States
from skbm._core.ops import Array, Noise
from skbm._core.sweep import sweep

_PILOT_RUNGS = 12
_MAX_RUNGS = 48
_MAX_SWEEPS_BETWEEN_DRAWS = 20


class Ladder:
    """Chains at several temperatures, as (rungs, chains, units), hottest rung first.

    Even and odd neighbours take turns to swap, which carries a state along the
    ladder steadily instead of by a random walk (Syed et al. 2022).
    """

    def __init__(self, states: States, betas: Array) -> None:
        self.states, self.betas = states, betas
        self._rejections = np.zeros(len(betas) - 1)
        self._n_steps = 0

    def step(self, path: Path, source: Noise, n_sweeps: int = 1) -> None:
        """Sweep every rung, then offer swaps between neighbours."""
        network = path.at(self.betas.astype(path.network.dtype)[:, None, None])
        for _ in range(n_sweeps):
            sweep(network, self.states, path.free, source)
        gain = path.network.log_weight(self.states, {}) - path.base.log_weight(self.states, {})
        acceptance = np.exp((np.diff(self.betas)[:, None] * -np.diff(gain, axis=0)).clip(-60, 0))
        self._rejections += 1 - acceptance.mean(axis=1)
        self._n_steps += 1
        accepted = source.rng.random(acceptance.shape) < acceptance
        accepted[self._n_steps % 2 :: 2] = False
        rung, chain = np.nonzero(accepted)
        for state in self.states:
            state[rung, chain], state[rung + 1, chain] = state[rung + 1, chain], state[rung, chain]

    @property
    def barrier(self) -> float:
        """The summed rejection rates: how hard the ladder is to climb."""
        return float(self._rejections.sum() / self._n_steps)

    def respace(self, n_rungs: int) -> None:
        """Place `n_rungs` temperatures so that all neighbours reject equally often."""
        climbed = np.concatenate([[0], np.cumsum(self._rejections / self._n_steps + 1e-3)])
        betas = np.interp(np.linspace(0, climbed[-1], n_rungs), climbed, self.betas)
        if n_rungs != len(self.betas):
            nearest = abs(betas[:, None] - self.betas).argmin(axis=1)
            self.states = [state[nearest] for state in self.states]
        self.betas, self._rejections, self._n_steps = betas, np.zeros(n_rungs - 1), 0


def draw(path: Path, observed: Array, n_samples: int, n_sweeps: int, source: Noise) -> Array:
    """Return visible rows from the network, after `n_sweeps` of burn-in."""
    n_chains = int(np.clip(n_samples, 8, 32))
    betas = np.linspace(0, 1, _PILOT_RUNGS)
    ladder = Ladder(_annealed_rungs(path, observed, betas, n_chains, n_sweeps, source), betas)
    for share in (16, 16, 8, 4):
        for _ in range(max(2, n_sweeps // share)):
            ladder.step(path, source)
        barrier = ladder.barrier
        ladder.respace(int(np.clip(np.ceil(2 * barrier) + 1, 3, _MAX_RUNGS)))
    for _ in range(n_sweeps // 2):
        ladder.step(path, source)
    # About the time between two fresh states reaching the cold rung.
    spacing = int(min(2 + 4 * barrier, _MAX_SWEEPS_BETWEEN_DRAWS))
    rows = []
    for _ in range(0, n_samples, n_chains):
        for _ in range(spacing):
            ladder.step(path, source)
        rows.append(ladder.states[0][-1].copy())
    return np.concatenate(rows)[:n_samples]


def _annealed_rungs(
    path: Path, observed: Array, betas: Array, n_chains: int, n_sweeps: int, source: Noise
) -> States:
    """Fill each rung by importance resampling, so modes start near their true weights."""
    states = path.start(observed, 4 * n_chains, source)
    log_weights = np.zeros((1, 4 * n_chains))
    rungs = [[state[0, :n_chains].copy() for state in states]]
    for low, high in itertools.pairwise(betas):
        log_weights += path.anneal(
            states, np.linspace(low, high, 2 + n_sweeps // len(betas)), source
        )
        chosen = source.rng.choice(4 * n_chains, n_chains, p=ops.softmax(log_weights[0]))
        rungs.append([state[0, chosen] for state in states])
    return [np.stack(layer) for layer in zip(*rungs, strict=True)]
