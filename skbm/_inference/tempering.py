"""Moves between modes for training chains: parallel tempering and tempered transitions."""

import numpy as np

from skbm import _ops as ops
from skbm._inference.annealing import Path
from skbm._model.network import States
from skbm._model.sweep import sweep
from skbm._ops import Array, Noise


class Ladder:
    """Chains at several temperatures, as (rungs, chains, units), hottest rung first.

    Even and odd neighbours take turns to swap, which carries a state along the
    ladder steadily instead of by a random walk (Syed et al. 2022).
    """

    def __init__(self, states: States, betas: Array) -> None:
        self.states, self.betas = states, betas
        self._rejections = np.zeros(len(betas) - 1)
        self.n_steps = 0

    def step(self, path: Path, rng: Noise, n_sweeps: int = 1) -> None:
        """Sweep every rung, then offer swaps between neighbours."""
        network = path.at(self.betas.astype(path.network.dtype)[:, None, None])
        for _ in range(n_sweeps):
            sweep(network, self.states, path.free, rng)
        log_ratio = path.network.log_weight(self.states, {}) - path.base.log_weight(self.states, {})
        gaps = np.diff(self.betas).astype(np.float32)[:, None]
        acceptance = np.exp((gaps * (log_ratio[:-1] - log_ratio[1:])).clip(-60, 0))
        self._rejections = self._rejections + 1 - acceptance.mean(axis=1)
        self.n_steps += 1
        first = 1 - self.n_steps % 2
        accepted = (rng.generator.random(acceptance.shape) < acceptance)[first::2, :, None]
        for state in self.states:
            pair = state[first:-1:2], state[first + 1 :: 2]
            pair[0][...], pair[1][...] = np.where(accepted, *pair[::-1]), np.where(accepted, *pair)

    def respace(self) -> None:
        """Place the temperatures so that all neighbours reject equally often."""
        climbed = np.concatenate(
            [[0], np.cumsum(ops.to_host(self._rejections) / self.n_steps + 1e-3)]
        )
        self.betas = np.interp(np.linspace(0, climbed[-1], len(self.betas)), climbed, self.betas)
        self._rejections[:], self.n_steps = 0, 0


def tempered_transition(path: Path, states: States, n_steps: int, rng: Noise) -> None:
    """Heat chains to beta 0 and cool them again, in place; keep the result by Metropolis.

    This is Neal's (1996) move. It takes chains to modes that Gibbs sampling never finds,
    which training would otherwise let grow unseen. With lateral couplings it is close to
    exact rather than exact, as both directions sweep the units in the same order.
    """
    proposal = [state.copy() for state in states]
    log_odds = path.anneal(proposal, abs(np.linspace(-1, 1, 2 * n_steps + 1)), rng)
    # The proposal ends with a sweep at beta 1, so the chains that stay must have one too.
    sweep(path.network, states, path.network.free(None) | {0: True}, rng)
    accepted = log_odds > -rng.generator.exponential(size=len(log_odds))
    for state, new in zip(states, proposal, strict=True):
        np.copyto(state, new, where=accepted[:, None])
