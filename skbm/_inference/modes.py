"""Find the regions of a network's states that Gibbs sampling does not cross.

Annealing from one set of base means reaches only the mode that those means favour,
however slowly it goes. Each basin therefore gets base means of its own.
"""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np

from skbm import _ops as ops
from skbm._inference.annealing import Path
from skbm._model.network import Network, States
from skbm._model.sweep import sweep
from skbm._ops import Array, Noise

_MOST_BASINS = 24
_N_SWEEPS = 40


@dataclass
class Basins:
    """A partition of the states, by nearest centre, with base means for each part."""

    network: Network
    observed: Array
    #: One row a basin.
    means: States
    variance: Array
    #: Equilibrated states, one row each, that cover every basin, and the basin of each.
    members: States
    homes: Array
    _centres: Array
    _basin_of_centre: Array
    _scale: Array

    def __len__(self) -> int:
        return len(self.variance)

    def locate(self, states: States) -> Array:
        """Return the basin of each state."""
        return self._basin_of_centre[_nearest(states, self._centres, self._scale)]

    def path(self, basins: Array) -> Path:
        """Return the path along which chain i anneals into ``basins[i]``."""
        at: Any = 0 if len(self) == 1 else basins
        means = [mean[at] for mean in self.means]
        return Path.from_means(self.network, means, self.variance[at], _missing(self.observed))

    @classmethod
    def whole(cls, network: Network, means: States, variance: Array) -> "Basins":
        """Treat all states as one basin, with no survey and so with no members."""
        nothing, one = np.full((1, len(variance)), np.nan), np.zeros(1, int)
        centre = np.zeros((1, network.width), network.dtype)
        means = [mean[None] for mean in means]
        return cls(network, nothing, means, variance[None], [], one, centre, one, centre[0] + 1)

    @classmethod
    def find(
        cls, network: Network, starts: States, observed: Array, rng: Noise, most_leak: float
    ) -> "Basins":
        """Cluster chains from `starts`, and merge clusters that leak more than `most_leak`.

        The NaN cells of the (1, units) row `observed` are free; the others are clamped.
        """
        # Imported on use, to keep ``import skbm`` quick.
        from scipy.cluster.vq import kmeans2

        states = [ops.put(start).astype(network.dtype) for start in starts]
        np.copyto(states[0], observed, where=~np.isnan(observed), casting="same_kind")
        free = network.free(_missing(observed))
        for _ in range(_N_SWEEPS):
            sweep(network, states, free, rng)
        averages, squares = [np.zeros_like(state) for state in states], np.zeros_like(states[0])
        for _ in range(_N_SWEEPS):
            sweep(network, states, free, rng)
            squares += states[0] ** 2 / _N_SWEEPS
            for mean, state in zip(averages, states, strict=True):
                mean += state / _N_SWEEPS
        points = np.asarray(np.concatenate(averages, axis=1), np.float64)
        scale = np.concatenate([np.broadcast_to(u.span, u.width) for u in network.units])
        scale = np.maximum(scale, 2 * points.std(axis=0))
        # The jitter keeps frozen chains, which coincide, from upsetting the seeding.
        points = points / scale + 1e-6 * rng.generator.random(points.shape)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "One of the clusters is empty")
            centres, labels = kmeans2(points, _MOST_BASINS, minit="++", seed=rng.generator)
        used, labels = np.unique(labels, return_inverse=True)
        centres = centres[used].astype(network.dtype)
        visits = np.zeros((len(centres),) * 2)
        for _ in range(_N_SWEEPS):
            sweep(network, states, free, rng)
            places = np.asarray(_nearest(states, centres, scale))
            np.add.at(visits, (labels, places), 1)
        basin_of_centre = _merged(visits, places, most_leak)
        homes = basin_of_centre[places]
        membership = basin_of_centre[labels] == np.unique(homes)[:, None]
        counts = membership.sum(axis=1, keepdims=True)
        averaging = membership / counts
        means = [
            units.smoothed(averaging @ mean, 10 * counts)
            for units, mean in zip(network.units, averages, strict=True)
        ]
        variance = averaging @ squares - (averaging @ averages[0]) ** 2
        return cls(
            network, observed, means, variance, states, homes, centres, basin_of_centre, scale
        )


def allot(shares: Array, n_chains: int, least: int) -> Array:
    """Return the basin of each of about `n_chains` chains, with `least` in every basin."""
    return np.repeat(
        np.arange(len(shares)), np.maximum(least, (shares * n_chains).round().astype(int))
    )


def _merged(visits: Array, occupied: Array, most_leak: float) -> Array:
    """Return each cluster's basin, from the `visits` that its chains paid to each cluster.

    A basin's leak is its chains' time elsewhere, as a share of what free mixing would give.
    One that holds no `occupied` cluster is merged too, as it has no member to anneal from.
    """
    basin = np.arange(len(visits))
    while basin.any():
        membership = np.eye(basin.max() + 1)[basin]
        flows = membership.T @ visits @ membership
        shares = flows / flows.sum(axis=1, keepdims=True)
        np.fill_diagonal(shares, 0)
        leaks = shares.sum(axis=1) / (1 - flows.sum(axis=0) / flows.sum()).clip(1e-9)
        leaks[~membership[occupied].any(axis=0)] = np.inf
        worst = leaks.argmax()
        if leaks[worst] <= most_leak:
            break
        basin[basin == worst] = shares[worst].argmax()
        basin = np.unique(basin, return_inverse=True)[1]
    return basin


def _missing(observed: Array) -> Any:
    missing = np.isnan(observed[0])
    return True if missing.all() else missing


def _nearest(states: States, centres: Array, scale: Array) -> Array:
    points = np.concatenate(states, axis=-1) / scale.astype(centres.dtype)
    return (points @ centres.T - (centres**2).sum(axis=1) / 2).argmax(axis=-1)
