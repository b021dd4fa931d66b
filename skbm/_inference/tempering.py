"""Parallel tempering on a ladder that spaces itself."""

from functools import partial
from itertools import pairwise

import numpy as np

from skbm._inference.annealing import Path
from skbm._inference.modes import Basins
from skbm._inference.partition import Annealer, n_tasks
from skbm._model.network import States
from skbm._model.sweep import sweep
from skbm._ops import Array, Noise
from skbm._ops.workers import Bar, Workers

_PILOT_RUNGS = 12
_MAX_RUNGS = 48
_PATIENCE = 4
_MAX_SWEEPS_BETWEEN_DRAWS = 20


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
        gain = path.network.log_weight(self.states, {}) - path.base.log_weight(self.states, {})
        gain = np.asarray(gain)
        acceptance = np.exp((np.diff(self.betas)[:, None] * -np.diff(gain, axis=0)).clip(-60, 0))
        self._rejections += 1 - acceptance.mean(axis=1)
        self.n_steps += 1
        accepted = rng.generator.random(acceptance.shape) < acceptance
        accepted[self.n_steps % 2 :: 2] = False
        rung, chain = np.nonzero(accepted)
        for state in self.states:
            state[rung, chain], state[rung + 1, chain] = state[rung + 1, chain], state[rung, chain]

    @property
    def barrier(self) -> float:
        """The summed rejection rates: how hard the ladder is to climb."""
        return float(self._rejections.sum() / max(1, self.n_steps))

    def respace(self, n_rungs: int) -> None:
        """Place `n_rungs` temperatures so that all neighbours reject equally often."""
        climbed = np.concatenate([[0], np.cumsum(self._rejections / self.n_steps + 1e-3)])
        betas = np.interp(np.linspace(0, climbed[-1], n_rungs), climbed, self.betas)
        if n_rungs != len(self.betas):
            nearest = abs(betas[:, None] - self.betas).argmin(axis=1)
            self.states = [state[nearest] for state in self.states]
        self.betas, self._rejections, self.n_steps = betas, np.zeros(n_rungs - 1), 0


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
        state[accepted] = new[accepted]


def draw(basins: Basins, n_samples: int, n_sweeps: int, rng: Noise, workers: Workers) -> Array:
    """Return visible rows from the network, after `n_sweeps` of burn-in.

    Annealing weighs the basins, and tempering mixes within each.
    """
    shares = np.ones(1)
    if len(basins) > 1:
        annealer = Annealer(basins, int(rng.generator.integers(2**31)), workers)
        annealer.estimate(int(np.clip(n_samples, 64, 512)), n_sweeps)
        shares = annealer.shares
    # More chains pay once the draws would outlast the burn-in.
    n_chains = int(np.clip(n_samples, 8, np.clip(n_samples // 32, 32, 256)))
    n_parts = n_tasks(basins.network, n_chains * _PILOT_RUNGS, 32 * _PILOT_RUNGS)
    sizes = [len(part) for part in np.array_split(range(n_samples), min(n_parts, n_samples))]
    with workers.bar("Sampling", len(sizes) * (n_sweeps // 2) + n_samples, "step") as bar:
        ladder = partial(_draw_part, basins, -(-n_chains // len(sizes)), n_sweeps, bar)
        parts = workers.run(
            partial(ladder, rng.generator.multinomial(size, shares), rng.generator.integers(2**63))
            for size in sizes
        )
    return np.concatenate(parts)


def _draw_part(
    basins: Basins, n_chains: int, n_sweeps: int, bar: Bar, wanted: Array, seed: int
) -> Array:
    """Return `wanted` rows from each basin, from one ladder."""
    n_samples, rng = int(wanted.sum()), Noise(seed)
    goals = np.repeat(np.arange(len(basins)), np.ceil(wanted * n_chains / n_samples).astype(int))
    path, ladder = basins.path(goals), _tuned_ladder(basins, goals, n_sweeps, rng)
    for _ in range(n_sweeps // 2):
        ladder.step(path, rng)
        bar.advance()
    # About the time between two fresh states reaching the cold rung.
    spacing = int(min(2 + 4 * ladder.barrier, _MAX_SWEEPS_BETWEEN_DRAWS))
    rows: list[Array] = []
    found = []
    for _ in range(_PATIENCE * (1 + n_samples // n_chains)):
        for _ in range(spacing):
            ladder.step(path, rng)
        bar.advance(int(np.clip(n_samples - len(rows) * len(goals), 0, len(goals))))
        rows.append(ladder.states[0][-1].copy())
        found.append(basins.locate([state[-1] for state in ladder.states]))
        if (np.bincount(np.concatenate(found), minlength=len(basins)) >= wanted).all():
            break
    homes = np.concatenate(found)
    # Chains may stray into other basins. Rows past a basin's quota are used last.
    surplus = np.zeros(len(homes), bool)
    for basin, quota in enumerate(wanted):
        surplus[np.flatnonzero(homes == basin)[quota:]] = True
    chosen = surplus.argsort(kind="stable")[:n_samples]
    return np.concatenate(rows)[rng.generator.permutation(chosen)]


def _tuned_ladder(basins: Basins, goals: Array, n_sweeps: int, rng: Noise) -> Ladder:
    """Fill the rungs by annealing, then adjust their number and spacing."""
    path, betas = basins.path(goals), np.linspace(0, 1, _PILOT_RUNGS)
    states = path.start(basins.observed, len(goals), rng)
    rungs = []
    for low, high in pairwise([0, *betas]):
        path.anneal(states, np.linspace(low, high, 2 + n_sweeps // len(betas)), rng)
        rungs.append([state[0].copy() for state in states])
    ladder = Ladder([np.stack(layer) for layer in zip(*rungs, strict=True)], betas)
    for share in (16, 16, 8, 4):
        for _ in range(max(2, n_sweeps // share)):
            ladder.step(path, rng)
        ladder.respace(int(np.clip(np.ceil(2 * ladder.barrier) + 1, 3, _MAX_RUNGS)))
    return ladder
