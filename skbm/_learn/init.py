"""The parameters that training starts from."""

import numpy as np
from scipy.special import logit

from skbm._learn.config import Options, starting_activity
from skbm._learn.data import TrainingData
from skbm._learn.state import TrainState
from skbm._model.directed import two_way
from skbm._model.network import Network, States
from skbm._ops import Array, Noise
from skbm.units import Bernoulli, Units

#: Networks, and the mean of each layer.
Start = tuple[list[Network], States]

#: The size of random couplings, in a machine and in a belief network.
_MACHINE_SCALE, _BELIEF_SCALE = 0.2, 1.0
_ACTIVE_CAUSES = 10
_CALIBRATION_STEPS = 10
_PROTOTYPE_NORM, _ACTIVE_PROTOTYPES = 4.0, 2.0


def machine(layers: list[Units], visible_means: Array, options: Options, rng: Noise) -> Start:
    """Return a stack of undirected layers."""
    odds = logit(starting_activity(options))
    means = [visible_means, *(units.mean(np.full(units.width, odds)) for units in layers[1:])]
    return [Network.random(layers, means, _MACHINE_SCALE, rng)], means


def belief_network(
    layers: list[Units], visible_means: Array, options: Options, rng: Noise
) -> Start:
    """Return a generative network and its recognition network."""
    means = [visible_means] + [
        np.full(units.width, np.clip(_ACTIVE_CAUSES / units.width, 0.05, 0.5))
        for units in layers[1:]
    ]
    return two_way(Network.random(layers, means, _BELIEF_SCALE, rng), means), means


def deep_belief(layers: list[Units], visible_means: Array, options: Options, rng: Noise) -> Start:
    """Return a whole stack, and the recognition network under its top layer."""
    (shared,), means = machine(layers, visible_means, options, rng)
    generative, recognition = two_way(shared.section(0, len(layers) - 1), means)
    top = shared.section(len(layers) - 2, len(layers))
    recognition.biases[-1] = recognition.biases[-1] + top.coefs[0] @ means[-1]
    biases = [*generative.biases, top.biases[1]]
    return [Network.stack(layers, biases, shared.coefs), recognition], means


def feed_forward(layers: list[Units], visible_means: Array, options: Options, rng: Noise) -> Start:
    """Return a stack under a layer of classes, and a machine that fills missing cells for it."""
    (stack,), means = machine(layers[:-1], visible_means, options, rng)
    n_classes = layers[-1].width
    network = Network.stack(
        layers,
        [*stack.biases, np.zeros(n_classes)],
        [*stack.coefs, np.zeros((layers[-2].width, n_classes))],
    )
    return [network, stack.section(0, 2)], [*means, np.full(n_classes, 1 / n_classes)]


def class_shares(data: TrainingData, n_classes: int) -> Array:
    """Return each class's share of the labelled weight, smoothed so that none is zero."""
    rows = data.rows
    totals = np.bincount(rows.targets[rows.index] + 1, rows.weights, minlength=n_classes + 1)[1:]
    n_labelled = min(rows.epoch_size * totals.sum() / rows.weights.sum(), 10**5)
    return (totals / totals.sum() * n_labelled + 1 / n_classes) / (n_labelled + 1)


def add_prototypes(state: TrainState, data: TrainingData) -> None:
    """For real values, begin each first-layer unit of a belief network as a rare cause of one row.

    From random weights a few units explain all that they can, and the rest never wake.
    """
    if data.units.continuous.mean() <= 0.5 or len(state.means) == 1:
        return
    (generative, recognition), means = state.networks, state.means[1]
    rows = np.nan_to_num(data.typical(len(means)) - state.means[0]) * data.units.continuous
    rows = rows[np.arange(len(means)) % len(rows)]
    typical_norm = np.sqrt((rows**2).sum(axis=1).mean())
    weights = rows.T * (_PROTOTYPE_NORM / max(typical_norm, _PROTOTYPE_NORM))
    sparser = np.full_like(means, min(_ACTIVE_PROTOTYPES / len(means), 0.25))
    hidden = Bernoulli(len(means))
    generative.biases[0] += generative.couplings[0, 1] @ (means - sparser) - weights @ sparser
    for network in state.networks:
        network.couplings[0, 1] += weights
        network.biases[1] += hidden.field_for(sparser) - hidden.field_for(means)
    state.means[1] = sparser
    # Units that began at like rows would all fire at once, and add up to nonsense.
    inputs = rows @ recognition.couplings[0, 1]
    recognition.biases[1] -= inputs.max(axis=0) / 2
    for _ in range(_CALIBRATION_STEPS):
        activity = hidden.mean(inputs + recognition.biases[1]).mean(axis=0)
        recognition.biases[1] -= np.log((activity / sparser).clip(1))
