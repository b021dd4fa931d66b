"""Draws from a network that is too large to enumerate.

Annealing weighs the modes, which chains do not cross, and Gibbs sampling mixes within each.
"""

from functools import partial

import numpy as np

from skbm import _ops as ops
from skbm._inference.modes import Modes
from skbm._inference.partition import HOPELESS, Annealer, n_tasks
from skbm._model.sweep import sweep
from skbm._ops import Array, Noise
from skbm._ops.workers import Bar, Workers

#: Each sample has a chain of its own up to this many, or as many as this many cells hold.
_MOST_CHAINS, _MOST_CELLS = 4096, 2**22
_CHAINS_PER_TASK = 256
#: Annealing chains, if the data's shares are there to fall back on, and if not.
_CHECKING_CHAINS, _WEIGHING_CHAINS = 192, 768


def draw(
    modes: Modes,
    expected: Array | None,
    n_samples: int,
    n_sweeps: int,
    rng: Noise,
    workers: Workers,
) -> Array:
    """Return visible rows after `n_sweeps` of burn-in. `expected`: the data's mode shares."""
    generator, shares = rng.generator, np.ones(1)
    if len(modes) > 1:
        annealer = Annealer(modes, int(generator.integers(2**31)), workers)
        shares = _shares(annealer, expected, n_sweeps)
    n_chains = min(n_samples, _MOST_CHAINS, max(64, _MOST_CELLS // modes.network.width))
    # Systematic resampling adds the least noise to the shares.
    order = modes.homes.argsort()
    cumulative = (shares / np.bincount(modes.homes))[modes.homes[order]].cumsum()
    points = (np.arange(n_chains) + generator.random()) / n_chains * cumulative[-1]
    starts = generator.permutation(order[cumulative.searchsorted(points)])
    parts = np.array_split(starts, n_tasks(modes.network, n_chains, _CHAINS_PER_TASK))
    pauses = [n_sweeps] + [max(1, n_sweeps // 6)] * ((n_samples - 1) // n_chains)
    with workers.bar("Sampling", len(parts) * sum(pauses), "sweep") as bar:
        rows = workers.run(
            partial(_run_chains, modes, part, pauses, int(generator.integers(2**63)), bar)
            for part in parts
        )
    return np.concatenate(rows, axis=1).reshape(-1, rows[0].shape[-1])[:n_samples]


def _shares(annealer: Annealer, expected: Array | None, n_steps: int) -> Array:
    """Return each mode's share of Z.

    Training aims at the `expected` shares, so they stand where annealing cannot tell them wrong.
    """
    n_modes = len(annealer.modes)
    n_chains = _WEIGHING_CHAINS if expected is None else _CHECKING_CHAINS
    goals = np.arange(n_modes).repeat(max(8, n_chains // n_modes))
    if expected is None:
        return ops.softmax(annealer.by_mode(goals, n_steps, reverse=False)[0])
    excess, uncertainty = annealer.excess(goals, n_steps, expected)
    return ops.softmax(np.log(expected) + excess * (np.median(uncertainty) < HOPELESS))


def _run_chains(modes: Modes, starts: Array, pauses: list[int], seed: int, bar: Bar) -> Array:
    """Return the visible states after each pause, as (pauses, chains, units)."""
    states, rng, rows = [member[starts] for member in modes.members], Noise(seed), []
    for n_sweeps in pauses:
        for _ in range(n_sweeps):
            sweep(modes.network, states, modes.free, rng)
            bar.advance()
        rows.append(states[0].copy())
    return np.stack(rows)
