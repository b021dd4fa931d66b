"""Find the regions of a network's states that Gibbs sampling does not cross.

Annealing from one set of base means reaches only the mode that those means favour,
however slowly it goes. Each mode therefore gets base means of its own.
"""

from dataclasses import dataclass

import numpy as np

from skbm import _ops as ops
from skbm._inference.annealing import Path
from skbm._inference.mixture import MOST_CLUSTERS, k_means, nearest
from skbm._model.network import Network, Selection, States
from skbm._model.sweep import sweep
from skbm._ops import Array, Noise

_N_SWEEPS = 30
#: Chains that cross between modes only now and then do not keep their weights right.
MOST_LEAK = 0.6


@dataclass
class Modes:
    """A partition of the states, by nearest centre, with base means for each part."""

    network: Network
    observed: Array
    #: One row a mode.
    means: States
    variance: Array
    #: Equilibrated states, one row each, that cover every mode, and the mode of each.
    members: States
    homes: Array
    _centres: Array
    _scale: Array

    def __len__(self) -> int:
        return len(self.variance)

    @property
    def free(self) -> Selection:
        return self.network.free(_missing(self.observed))

    def locate(self, states: States) -> Array:
        """Return the mode of each state."""
        return _nearest(states, self._centres, self._scale)

    def path(self, modes: Array) -> Path:
        """Return the path along which chain i anneals into ``modes[i]``."""
        at: int | Array = 0 if len(self) == 1 else modes
        means = [mean[at] for mean in self.means]
        return Path.from_means(self.network, means, self.variance[at], _missing(self.observed))

    @classmethod
    def whole(cls, network: Network, means: States, variance: Array) -> "Modes":
        """Treat all states as one mode, with no survey and so with no members."""
        nothing, one = np.full((1, len(variance)), np.nan), np.zeros(1, int)
        centre = np.zeros((1, network.width), network.dtype)
        means = [mean[None] for mean in means]
        return cls(network, nothing, means, variance[None], [], one, centre, centre[0] + 1)

    @classmethod
    def find(
        cls, network: Network, starts: States, observed: Array, rng: Noise, most_leak: float
    ) -> "Modes":
        """Cluster chains from `starts`, and merge clusters that leak more than `most_leak`.

        The NaN cells of the (1, units) row `observed` are free; the others are clamped.
        """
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
        centres, labels = k_means(points / scale, MOST_CLUSTERS, rng)
        centres = centres.astype(network.dtype)
        visits = np.zeros((len(centres),) * 2)
        for _ in range(_N_SWEEPS):
            sweep(network, states, free, rng)
            places = np.asarray(_nearest(states, centres, scale))
            np.add.at(visits, (labels, places), 1)
        mode_of_cluster = _merged(visits, most_leak)
        # A chain that has left its mode would blur that mode's means.
        stayed = mode_of_cluster[places] == mode_of_cluster[labels]
        membership = stayed * (
            mode_of_cluster[labels] == np.unique(mode_of_cluster[labels][stayed])[:, None]
        )
        centres = (membership @ points / membership.sum(axis=1, keepdims=True) / scale).astype(
            network.dtype
        )
        occupied, homes = np.unique(
            np.asarray(_nearest(states, centres, scale)), return_inverse=True
        )
        membership, centres = membership[occupied], centres[occupied]
        counts = membership.sum(axis=1, keepdims=True)
        averaging = membership / counts
        means = [
            units.smoothed(averaging @ mean, 10 * counts)
            for units, mean in zip(network.units, averages, strict=True)
        ]
        variance = averaging @ squares - (averaging @ averages[0]) ** 2
        return cls(network, observed, means, variance, states, homes, centres, scale)


def _merged(visits: Array, most_leak: float) -> Array:
    """Return each cluster's mode, from the `visits` that its chains paid to each cluster.

    A mode's leak is its chains' time elsewhere, as a share of what free mixing would give.
    """
    mode = np.arange(len(visits))
    while mode.any():
        membership = np.eye(mode.max() + 1)[mode]
        flows = membership.T @ visits @ membership
        shares = flows / flows.sum(axis=1, keepdims=True)
        np.fill_diagonal(shares, 0)
        leaks = shares.sum(axis=1) / (1 - flows.sum(axis=0) / flows.sum()).clip(1e-9)
        worst = leaks.argmax()
        if leaks[worst] <= most_leak:
            break
        mode[mode == worst] = shares[worst].argmax()
        mode = np.unique(mode, return_inverse=True)[1]
    return mode


def _missing(observed: Array) -> bool | Array:
    missing = np.isnan(observed[0])
    return True if missing.all() else missing


def _nearest(states: States, centres: Array, scale: Array) -> Array:
    points = np.concatenate(states, axis=-1) / scale.astype(centres.dtype)
    return nearest(points, centres)
