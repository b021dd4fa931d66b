"""Gradients for a belief network: wake-sleep, reweighted wake-sleep and Gibbs."""

from collections.abc import Sequence

import numpy as np

from skbm import _ops as ops
from skbm._inference.directed import BeliefInference
from skbm._learn.config import Steps, TrainConfig
from skbm._learn.data import Batch, TrainingData
from skbm._learn.objectives import Gradient, Objective
from skbm._learn.optimizers import Group, Optimizer
from skbm._learn.state import OptimizerState, TrainState
from skbm._model.directed import BeliefNetwork, Draws
from skbm._model.network import States
from skbm._model.sweep import update
from skbm._ops import Array, Noise
from skbm.units import Evidence

#: The draws a row that the backward pass keeps, on average. Most of the others weigh little.
_KEPT_DRAWS = 4
_SLEEP_UPDATES = 500
_QUICK_DRAWS = 50


class WakeSleep(Objective):
    """Each layer of either network is a regression on the layer that feeds it.

    Group l is generative layer l; the recognition layers follow. In each, factor 0 is
    the lower layer, factor 1 the upper, and whichever is predicted enters as a residual.
    """

    def __init__(self, state: TrainState, data: TrainingData, config: TrainConfig) -> None:
        super().__init__(state, data, config)
        network = self.network = self._network()
        self.algorithm, self.n_draws = config.algorithm, config.n_importance_samples
        generative, units, means = network.generative, network.units, state.means
        spans = self.spans
        self.groups = []
        for layer in generative.layers:
            group = Group({0: generative.biases[layer]}, {}, {}, {0: spans[layer]})
            if layer + 1 < len(units):
                group.couplings[0, 1] = generative.couplings[layer, layer + 1]
                group.centres[1], group.spans[1] = means[layer + 1], spans[layer + 1]
            if layer == 0 and network.autoregression is not None:
                at = len(group.spans)
                group.couplings[at, 0] = network.autoregression
                group.masks[at, 0] = np.triu(units[0].variables[:, None] != units[0].variables)
                group.centres[at], group.spans[at] = means[0], spans[0]
            self.groups.append(group)
        self.groups += _recognition_groups(network, means, spans)

    def _network(self) -> BeliefNetwork:
        return BeliefNetwork(*self.state.networks)

    def gradients(self, batch: Batch) -> Sequence[Gradient]:
        network, (visible, missing, _) = self.network, batch
        n_rows = len(visible)
        if missing is not None:
            visible = network.guessed(visible, missing, self.state.means[0], n_passes=1)
        nothing_to_draw = len(network.units) == 1 and missing is None
        draws = network.propose(visible, missing, 1 if nothing_to_draw else self.n_draws, self.rng)
        rows, chosen, weights = self._thin(draws)

        def picked(array: Array) -> Array:
            if array.ndim == 1:
                return array
            return array[rows, chosen if array.shape[1] > 1 else 0]

        states = [picked(state) for state in draws.states]
        # Autoregressive missing cells were drawn; any others sum out.
        summed = None if missing is None or network.autoregression is not None else missing[rows]
        if self.algorithm == "gibbs":
            for _ in range(self.config.n_gibbs_steps):
                network.gibbs_sweep(states, summed, self.rng)
            fields = network.generative_fields(states)
        else:
            fields = [picked(field) for field in draws.generative_fields]
        weights /= n_rows
        gradients = self._wake(states, fields, summed, weights)
        gradients[-1] = self._top_gradient(draws, gradients[-1])
        self._latest = (
            states[0],
            fields[0],
            None if missing is None else missing[rows],
            gradients[0],
        )
        if self.algorithm != "rws":
            return gradients + _sleep(network, self._dream(n_rows))
        for layer, field in enumerate(draws.recognition_fields, start=1):
            below, residual = states[layer - 1], states[layer] - ops.sigmoid(picked(field))
            layer_weights = weights
            if layer == 1:
                # A row's draws share their input, so their residuals can be added first.
                totals = (rows == np.arange(n_rows)[:, None]) * (weights * n_rows)
                below, residual = visible, totals @ residual
                layer_weights = np.full(n_rows, 1 / n_rows, np.float32)
            gradients.append(Gradient(len(gradients), [below, residual], layer_weights))
        return gradients + _sleep(network, self._dream(n_rows))

    def _top_gradient(self, draws: Draws, as_independent: Gradient) -> Gradient:
        """Return the gradient of the last layer's prior."""
        return as_independent

    def _dream(self, n_rows: int) -> States:
        return self.network.dream(n_rows, self.rng)

    def _thin(self, draws: Draws) -> tuple[Array, Array, Array]:
        """Return the row, draw and weight of the draws to learn from, without bias.

        This is priority sampling (Duffield et al. 2007), which keeps a fixed number.
        """
        n_rows, n_draws = draws.log_weights.shape
        if self.algorithm == "gibbs":
            return np.arange(n_rows), self.rng.pick(draws.log_weights), np.ones(n_rows, np.float32)
        weights = ops.softmax(draws.log_weights).ravel()
        if n_draws <= _KEPT_DRAWS:
            rows, columns = np.divmod(np.arange(len(weights)), n_draws)
            return rows, columns, weights
        priorities = weights / self.rng.uniform(weights.shape)
        order = priorities.argsort()[-_KEPT_DRAWS * n_rows - 1 :]
        kept = order[1:]
        return kept // n_draws, kept % n_draws, np.maximum(weights[kept], priorities[order[:1]])

    def _wake(
        self, states: States, fields: list[Array], summed: Array | None, weights: Array
    ) -> list[Gradient]:
        gradients = []
        for layer, units in enumerate(self.network.units):
            factors = [states[layer] - units.mean(fields[layer]), *states[layer + 1 : layer + 2]]
            if layer == 0 and summed is not None:
                factors[0] *= ~summed
            if layer == 0 and self.network.autoregression is not None:
                factors.append(states[0])
            gradients.append(Gradient(layer, factors, weights))
        return gradients

    def evidence(self) -> Evidence:
        (states, field, missing, gradient), network = self._latest, self.network
        model = np.empty_like(states)
        update(network.units[0], np.broadcast_to(field, states.shape), model, True, self.rng)
        if missing is not None and network.autoregression is None:
            states = np.where(missing, model, states)
        if network.autoregression is not None:
            field = field + gradient.factors[0] @ network.autoregression.T
        observed = np.ones(states.shape, np.float32) if missing is None else ~missing
        field, weights = np.broadcast_to(field, states.shape), gradient.weights
        return Evidence(states, weights, observed.astype(np.float32), field, model, weights)

    def log_likelihoods(self, visible: Array) -> tuple[Array, float]:
        return self._inference().rough_log_weights(visible, _QUICK_DRAWS), 0.0

    def features(self, visible: Array) -> States:
        return self._inference().hidden_means(visible)

    def _inference(self) -> BeliefInference:
        return BeliefInference(self.network, self.state.means[0], 0, self.state.seed)


def _recognition_groups(
    network: BeliefNetwork, means: States, spans: list[float | Array]
) -> list[Group]:
    recognition = network.recognition
    return [
        Group(
            {1: recognition.biases[layer]},
            {(0, 1): recognition.couplings[layer - 1, layer]},
            {0: means[layer - 1]},
            {0: spans[layer - 1], 1: spans[layer]},
        )
        for layer in network.generative.layers[1:]
    ]


def _sleep(network: BeliefNetwork, dreams: States) -> list[Gradient]:
    """Return the recognition gradients from states that the model has drawn."""
    weights = np.full(len(dreams[0]), 1 / len(dreams[0]), np.float32)
    gradients = []
    for layer in network.generative.layers[1:]:
        residual = dreams[layer] - ops.sigmoid(network.recognition_field(layer, dreams[layer - 1]))
        gradients.append(Gradient(len(dreams) + layer - 1, [dreams[layer - 1], residual], weights))
    return gradients


def fit_recognition(
    network: BeliefNetwork, means: States, rng: Noise, last: Array | None = None
) -> None:
    """Fit the recognition network to the model's own samples, in place, by sleep alone.

    `last` holds draws of the last layer, if its units are not independent.
    """
    optimizers = [
        Optimizer(group, "adam", Steps(0.0, momentum=0.9), OptimizerState(), rng)
        for group in _recognition_groups(network, means, [units.span for units in network.units])
    ]
    for rate in np.linspace(0.05, 0, _SLEEP_UPDATES).tolist():
        if last is None:
            dreams = network.dream(100, rng)
        else:
            dreams = network.descend_from(rng.generator.choice(last, 100), rng)
        for optimizer, gradient in zip(optimizers, _sleep(network, dreams), strict=True):
            optimizer.step(gradient.factors, gradient.weights, rate)
