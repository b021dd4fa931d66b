"""The parameters that training starts from."""

from collections.abc import Callable

import numpy as np
from scipy.special import logit

from skbm._learn.config import Options, narrowness, scales_features, starting_activity
from skbm._learn.data import TrainingData
from skbm._learn.state import TrainState
from skbm._model.directed import two_way
from skbm._model.network import Network
from skbm._ops import Array
from skbm.units import Units

#: Gives a state its networks and means, for these layers.
Start = Callable[[TrainState, list[Units], TrainingData, Options], None]

#: The size of random couplings, in a machine and in a belief network.
_MACHINE_SCALE, _BELIEF_SCALE = 0.2, 1.0
#: Unbounded hidden units start mostly on the flat side of their response, and far from linear.
_UNBOUNDED_FIELD, _UNBOUNDED_NORM = -2.0, 5.5
#: A unit that follows one column is weakly coupled, and on the linear side of its response.
COLUMN_COUPLING, _COLUMN_FIELD = 0.1, 2.0
_ACTIVE_CAUSES = 10


def machine(state: TrainState, layers: list[Units], data: TrainingData, options: Options) -> None:
    """Start a stack of undirected layers."""
    is_unbounded = len(layers) > 1 and layers[1].continuous.all()
    fields = [
        _UNBOUNDED_FIELD
        if units.continuous.all()
        else logit(starting_activity(options)) * bool(units.states)
        for units in layers[1:]
    ]
    state.means = [
        data.means,
        *(
            units.mean(np.full(units.width, field))
            for units, field in zip(layers[1:], fields, strict=True)
        ),
    ]
    state.networks = [Network.random(layers, state.means, data.spans, _MACHINE_SCALE, state.rng)]
    if is_unbounded:
        if len(layers) == 2:
            _add_column_units(state, data)
        _add_random_directions(state, data)


def belief_network(
    state: TrainState, layers: list[Units], data: TrainingData, options: Options
) -> None:
    """Start a generative network and its recognition network."""
    state.means = means = [data.means] + [
        np.full(units.width, np.clip(_ACTIVE_CAUSES / units.width, 0.05, 0.5))
        for units in layers[1:]
    ]
    state.networks = two_way(
        Network.random(layers, means, data.spans, _BELIEF_SCALE, state.rng), means
    )
    if scales_features("belief", state, data):
        _add_column_units(state, data)


def deep_belief(
    state: TrainState, layers: list[Units], data: TrainingData, options: Options
) -> None:
    """Start a whole stack, and the recognition network under its top layer."""
    machine(state, layers, data, options)
    (shared,), means = state.networks, state.means
    generative, recognition = two_way(shared.section(0, len(layers) - 1), means)
    top = shared.section(len(layers) - 2, len(layers))
    recognition.biases[-1] = recognition.biases[-1] + top.coefs[0] @ means[-1]
    biases = [*generative.biases, top.biases[1]]
    state.networks = [Network.stack(layers, biases, shared.coefs), recognition]


def feed_forward(
    state: TrainState, layers: list[Units], data: TrainingData, options: Options
) -> None:
    """Start a stack under a layer of classes, and a machine that fills missing cells for it."""
    machine(state, layers[:-1], data, options)
    (stack,), n_classes = state.networks, layers[-1].width
    biases = [*stack.biases, np.zeros(n_classes)]
    coefs = [*stack.coefs, np.zeros((layers[-2].width, n_classes))]
    state.networks = [Network.stack(layers, biases, coefs), stack.section(0, 2)]
    state.means.append(np.full(n_classes, 1 / n_classes))


def _add_random_directions(state: TrainState, data: TrainingData) -> None:
    """Give unbounded hidden units large couplings that leave the columns about independent.

    Random directions are good nonlinear features, where there are enough to span the data. Rows
    of the couplings are orthogonal, so the units add curvature to each column but no correlation.
    """
    (network,), n = state.networks, state.progress.n_column_units
    hidden, (visible_means, means) = network.units[1], state.means[:2]
    shape = len(visible_means), hidden.width - n
    basis = np.linalg.qr(state.rng.generator.normal(size=sorted(shape, reverse=True)))[0]
    norm = _UNBOUNDED_NORM * max(0.25, (1 - narrowness(state)) ** 2)
    spans = np.where(np.isinf(data.spans), np.inf, data.units.span)
    weights = (basis if basis.shape == shape else basis.T) * (
        norm / spans[:, None] * np.sqrt(shape[1] / sum(shape))
    )
    network.couplings[0, 1][:, n:] += weights
    network.biases[1][n:] -= visible_means @ weights
    slope = np.diff(hidden.mean(_UNBOUNDED_FIELD + np.array([[-0.5], [0.5]])), axis=0).mean()
    curvature = slope * (weights**2).sum(axis=1)
    network.biases[0] += data.units.cancel_curvature(curvature, visible_means) - weights @ means[n:]


def _add_column_units(state: TrainState, data: TrainingData) -> None:
    """Give each visible variable, or category, a hidden unit that follows it alone.

    The likelihood has no use for a column that is independent of the rest, nor for a direction
    of small variance, so learned units drop them. A classifier may need just those. These units
    are too weakly coupled to matter to the likelihood, and are never trained.
    """
    units, hidden = data.units, state.networks[0].units[1]
    is_category = data.encoding.is_category
    plain = units.starts[~is_category[units.starts]]
    categories = np.flatnonzero(is_category)
    room = hidden.width // 3
    if len(plain) > room:
        return
    curved = np.setdiff1d(np.flatnonzero(~is_category), plain)
    categories = categories[np.argsort(-state.means[0][categories], kind="stable")]
    chosen = np.r_[plain, curved, categories][:room]
    n, field = len(chosen), _COLUMN_FIELD if hidden.continuous.all() else 0.0
    weights = np.zeros((units.width, n), np.float32)
    weights[chosen, np.arange(n)] = COLUMN_COUPLING * 2 / data.spans[chosen]
    means = hidden.mean(np.full(n, field))
    for network in state.networks:
        coupling = network.couplings[0, 1]
        network.biases[0] += coupling[:, :n] @ state.means[1][:n] - weights @ means
        coupling[:, :n], network.biases[1][:n] = weights, field
    # The last network is the one in which the visible units drive the hidden ones.
    network.biases[1][:n] -= state.means[0] @ weights
    state.means[1][:n], state.progress.n_column_units = means, n


def class_shares(data: TrainingData, n_classes: int) -> Array:
    """Return each class's share of the labelled weight, smoothed so that none is zero."""
    rows = data.rows
    totals = np.bincount(rows.targets[rows.index] + 1, rows.weights, minlength=n_classes + 1)[1:]
    n_labelled = min(rows.epoch_size * totals.sum() / rows.weights.sum(), 10**5)
    return (totals / totals.sum() * n_labelled + 1 / n_classes) / (n_labelled + 1)
