"""Fine-tune a pretrained stack on labels, by scikit-learn's backpropagation."""

from itertools import pairwise
from typing import Any

import numpy as np

from skbm import _ops as ops
from skbm._inference.feed_forward import FeedForward
from skbm._inference.mean_field import filled
from skbm._learn.config import TrainConfig
from skbm._learn.data import TrainingData
from skbm._learn.monitor import Monitor
from skbm._learn.state import TrainState
from skbm._model.network import Network
from skbm._ops import Array

#: The rate falls in this many steps, since one MLPClassifier keeps one rate.
_N_STAGES = 6
_CHUNK_CELLS = 2**23
_LEAST_DEVIATION = 1.0
_FIRST_SELF_TAUGHT_STAGE, _CONFIDENT, _MOST_GUESSED = 1, 0.9, 0.75


def fine_tune(state: TrainState, data: TrainingData, config: TrainConfig, monitor: Monitor) -> None:
    """Train the state's first network, whose last layer is the class, in place."""
    (network, filler), generator = state.networks, state.rng.generator
    rows, centre, batch_size = (
        data.rows.subset(data.rows.scorable),
        state.means[0],
        config.batch_size,
    )
    take, unlabelled = rows.stream(generator), data.rows.copies - data.rows.scorable
    take_unlabelled = unlabelled.any() and data.rows.subset(unlabelled).stream(generator)

    def inputs(numbers: Array) -> Array:
        """Return centred rows, with some variables dropped to their mean."""
        values, units = filled(filler, data.states(numbers), state.means[:2]), data.units
        share = config.input_dropout
        kept = generator.random((len(values), len(units.starts)), np.float32) >= share
        return np.asarray(values - centre) * kept[:, units.variables] / np.float32(1 - share)

    edges = np.linspace(0, config.n_updates, _N_STAGES + 1).round().astype(int).tolist()
    with monitor.run(config, state.history) as report:
        for stage, (start, stop) in enumerate(pairwise(edges)):
            share, first = (1 - stage / _N_STAGES) ** 2, rows.evenly(batch_size)
            mlp = _as_mlp(network, centre, config, share, inputs(first), rows.targets[first])
            for chunk in ops.blocks(stop - start, batch_size * network.width, _CHUNK_CELLS):
                numbers = take((chunk.stop - chunk.start) * batch_size)
                classes = rows.targets[numbers]
                if take_unlabelled and stage >= _FIRST_SELF_TAUGHT_STAGE:
                    _add_guesses(state, data, numbers, classes, take_unlabelled(len(numbers)))
                _backpropagate(mlp, inputs(numbers), classes)
                _copy_back(mlp, network, centre)
                report(start + chunk.stop, share, None)


def _as_mlp(
    network: Network, centre: Array, config: TrainConfig, share: float, X: Array, y: Array
) -> Any:
    """Return an MLPClassifier, on centred inputs, that holds the network's parameters."""
    # Imported on use: it would double the time of ``import skbm``.
    from sklearn.neural_network import MLPClassifier

    *sizes, n_classes = (units.width for units in network.units[1:])
    mlp = MLPClassifier(
        sizes,
        activation="logistic",
        alpha=config.weight_decay,
        batch_size=config.batch_size,
        learning_rate_init=share * config.steps.size,
        shuffle=False,
        random_state=0,
    )
    # One step makes its arrays, which are then overwritten.
    _backpropagate(mlp, X, y, np.arange(n_classes))
    coefs, biases = network.coefs, network.biases[1:]
    biases[0] = biases[0] + centre @ coefs[0]
    if n_classes == 2:
        # It has a single output then: the log-odds of the second class.
        coefs[-1], biases[-1] = np.diff(coefs[-1]), np.diff(biases[-1])
    for own, ours in zip([*mlp.coefs_, *mlp.intercepts_], [*coefs, *biases], strict=True):
        own[...] = ours
    return mlp


def _backpropagate(mlp: Any, X: Array, y: Array, classes: Array | None = None) -> None:
    """Call `partial_fit`, and pass on a Ctrl-C, which it swallows and leaves the epoch undone."""
    n_before = len(getattr(mlp, "loss_curve_", ()))
    mlp.partial_fit(X, y, classes=classes)
    if len(mlp.loss_curve_) == n_before:
        raise KeyboardInterrupt


def _copy_back(mlp: Any, network: Network, centre: Array) -> None:
    ours = [*network.coefs, *network.biases[1:]]
    for array, own in zip(ours, [*mlp.coefs_, *mlp.intercepts_], strict=True):
        array[...] = own if own.shape == array.shape else own * [-0.5, 0.5]
    network.biases[1] -= centre @ network.coefs[0]


def wake_idle_units(state: TrainState, data: TrainingData) -> None:
    """Add random weights to units whose field hardly varies from row to row.

    Pretraining leaves idle the units that p(row) does not need. The class may need them,
    and backpropagation through logistic units would not wake them.
    """
    network, filler = state.networks
    below = filled(filler, data.typical(500), state.means[:2])
    for layer, coef in enumerate(network.coefs[:-1], start=1):
        centre, extra = below.mean(axis=0), state.rng.normal(coef.shape)
        lacking = (_LEAST_DEVIATION**2 - ((below - centre) @ coef).var(axis=0)).clip(0)
        extra = extra * np.sqrt(lacking / (below.var(axis=0).sum() + 0.1))
        coef += extra
        network.biases[layer] -= centre @ extra
        below = ops.sigmoid(below @ coef + network.biases[layer])


def _add_guesses(
    state: TrainState, data: TrainingData, numbers: Array, classes: Array, unlabelled: Array
) -> None:
    """Put unlabelled rows whose class the network is sure of in the place of labelled ones.

    Each takes the place of a row of its class, so that no class grows on its own guesses.
    """
    network = FeedForward(state.networks[0], state.networks[1], state.means)
    odds = np.asarray(network.hidden_means(data.states(unlabelled))[-1])
    for label, confidence in enumerate(odds.T):
        places = np.flatnonzero(classes == label)
        places = state.rng.generator.permutation(places)[: int(_MOST_GUESSED * len(places))]
        guesses = unlabelled[confidence > _CONFIDENT][: len(places)]
        numbers[places[: len(guesses)]] = guesses
