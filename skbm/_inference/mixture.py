"""A mixture of independent units that marks where a model's rows lie, without holding any."""

from typing import NamedTuple

import numpy as np

from skbm import _ops as ops
from skbm._inference.annealing import Path
from skbm._model.network import Network, States
from skbm._model.sweep import sweep
from skbm._ops import Array, Noise
from skbm.units import Units

MOST_CLUSTERS = 24
#: Clusters average this many rows. One with fewer than the least would give its rows away.
_ROWS_EACH, _LEAST_ROWS = 8, 3
_LLOYD_STEPS = 5


class Mixture(NamedTuple):
    shares: Array
    #: For each layer, one row a component.
    means: States

    @classmethod
    def fit(cls, layers: list[Units], states: States, rng: Noise) -> "Mixture":
        states = [np.asarray(state) for state in states]
        n_rows = len(states[0])
        points = np.concatenate(
            [state / units.span for units, state in zip(layers, states, strict=True)],
            axis=1,
            dtype=np.float32,
        )
        labels = k_means(points, int(np.clip(n_rows // _ROWS_EACH, 1, MOST_CLUSTERS)), rng)[1]
        members = np.eye(labels.max() + 1, dtype=np.float32)[labels].T
        members = members[members.sum(axis=1) >= min(_LEAST_ROWS, int(np.bincount(labels).max()))]
        counts = members.sum(axis=1, keepdims=True)
        means = [
            units.smoothed(members @ state / counts, counts)
            for units, state in zip(layers, states, strict=True)
        ]
        return cls(counts[:, 0] / counts.sum(), [mean.astype(np.float32) for mean in means])

    def likeliest_means(self, units: Units, visible: Array) -> States:
        """Return the means of the component that best explains each row's observed cells."""
        field = units.field_for(self.means[0].astype(np.float64) * (1 - 2e-6) + 1e-6)
        log_odds = observed_log_odds(units, field, visible, np.isnan(visible))
        best = (log_odds + np.log(self.shares)).argmax(axis=1)
        return [mean[best] for mean in self.means]

    def draw(self, network: Network, n_states: int, rng: Noise) -> tuple[States, Array]:
        """Return about `n_states` states, some from every component, and the weight of each."""
        components = allot(self.shares, n_states, least=2)
        path = Path.from_means(network, self.means, np.ones(network.units[0].width))
        fields = [field[components] for field in path.base_fields]
        states = [ops.zeros(field.shape, network.dtype) for field in fields]
        sweep(Network(path.base.units, fields, {}), states, network.free(), rng)
        return states, (self.shares / np.bincount(components))[components]


def observed_log_odds(units: Units, fields: Array, rows: Array, missing: Array) -> Array:
    """Return log p(observed cells | field) as (rows, fields), up to a constant for each row."""
    log_odds = np.where(missing, 0, rows) @ fields.T
    return log_odds - (~missing).astype(fields.dtype) @ units.log_normalizer(fields).T


def allot(shares: Array, n_chains: int, least: int) -> Array:
    """Return the group of each of about `n_chains` chains, with `least` in every group."""
    counts = np.maximum(least, (shares * n_chains).round().astype(int))
    return np.repeat(np.arange(len(shares)), counts)


def k_means(points: Array, n_clusters: int, rng: Noise) -> tuple[Array, Array]:
    """Return up to `n_clusters` centres, none of them empty, and each point's cluster.

    scikit-learn's and SciPy's warn of repeated points, which are the rule here.
    """
    norms, distances = np.vecdot(points, points), np.full(len(points), np.inf)
    chosen = [int(rng.generator.integers(len(points)))]
    for _ in range(n_clusters - 1):
        distances = np.minimum(
            distances, norms + norms[chosen[-1]] - 2 * points @ points[chosen[-1]]
        )
        # As in k-means++, but drawn more firmly to far points, so that no small mode is missed.
        chosen.append(int(rng.choose(2 * np.log(distances.clip(1e-3))[None], 1)[0, 0]))
    centres = points[chosen]
    for _ in range(_LLOYD_STEPS):
        labels = np.unique(nearest(points, centres), return_inverse=True)[1]
        members = np.eye(labels.max() + 1, dtype=points.dtype)[labels].T
        centres = members @ points / members.sum(axis=1, keepdims=True)
    return centres, labels


def nearest(points: Array, centres: Array) -> Array:
    return (points @ centres.T - (centres**2).sum(axis=1) / 2).argmax(axis=-1)
