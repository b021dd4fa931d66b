"""Gradients for a belief network: wake-sleep, reweighted wake-sleep and Gibbs."""

from collections.abc import Sequence

import numpy as np

from skbm import _ops as ops
from skbm._learn.objectives import Gradient, Objective
from skbm._learn.optimizers import Group, Optimizer
from skbm._model.directed import BeliefNetwork, Draws
from skbm._model.network import States
from skbm._ops import Array, Noise

#: Draws lighter than this are dropped at random, which saves most of the backward pass.
_LIGHT = 0.1
_SLEEP_UPDATES = 500


class WakeSleep(Objective):
    """Each layer of either network is a regression on the layer that feeds it.

    Group l is generative layer l; the recognition layers follow. In each, factor 0 is
    the lower layer, factor 1 the upper, and whichever is predicted enters as a residual.
    """

    def __init__(
        self,
        network: BeliefNetwork,
        means: States,
        algorithm: str,
        n_draws: int,
        n_gibbs_steps: int,
        rng: Noise,
    ) -> None:
        self.network, self.means, self.algorithm = network, means, algorithm
        self.n_draws = 1 if algorithm == "wake-sleep" else n_draws
        self.n_gibbs_steps, self.rng = n_gibbs_steps, rng
        generative, recognition, units = network.generative, network.recognition, network.units
        self.groups = []
        for layer in generative.layers:
            group = Group({0: generative.biases[layer]}, {}, {}, {0: units[layer].span})
            if layer + 1 < len(units):
                group.couplings[0, 1] = generative.couplings[layer, layer + 1]
                group.centres[1], group.spans[1] = means[layer + 1], 1.0
            if layer == 0 and network.autoregression is not None:
                at = len(group.spans)
                group.couplings[at, 0] = network.autoregression
                group.masks[at, 0] = np.triu(units[0].variables[:, None] != units[0].variables)
                group.centres[at], group.spans[at] = means[0], units[0].span
            self.groups.append(group)
        self.groups += [
            Group(
                {1: recognition.biases[layer]},
                {(0, 1): recognition.couplings[layer - 1, layer]},
                {0: means[layer - 1]},
                {0: units[layer - 1].span, 1: 1.0},
            )
            for layer in generative.layers[1:]
        ]
        self._observed: Array | None = None

    def gradients(self, batch: Array, missing: Array | None) -> Sequence[Gradient]:
        network, n_rows = self.network, len(batch)
        if missing is not None:
            batch = network.guessed(batch, self.means[0], n_passes=1)
        nothing_to_draw = len(network.units) == 1 and missing is None
        draws = network.propose(batch, missing, 1 if nothing_to_draw else self.n_draws, self.rng)
        rows, chosen, weights = self._thin(draws)

        def picked(array: Array) -> Array:
            if array.ndim == 1:
                return array
            return array[rows, chosen if array.shape[1] > 1 else 0]

        states = [picked(state) for state in draws.states]
        # Autoregressive missing cells were drawn; any others sum out.
        summed = None if missing is None or network.autoregression is not None else missing[rows]
        self._observed = None if missing is None else ~missing[rows]
        if self.algorithm == "gibbs":
            for _ in range(self.n_gibbs_steps):
                network.gibbs_sweep(states, summed, self.rng)
            fields = network.generative_fields(states)
        else:
            fields = [picked(field) for field in draws.generative_fields]
        weights /= n_rows
        gradients = self._wake(states, fields, summed, weights)
        gradients[-1] = self._top_gradient(draws, gradients[-1])
        self._visible, self._visible_field = states[0], fields[0]
        if self.algorithm != "rws":
            return gradients + self.sleep(self._dream(n_rows))
        for layer, field in enumerate(draws.recognition_fields, start=1):
            below, residual = states[layer - 1], states[layer] - ops.sigmoid(picked(field))
            layer_weights = weights
            if layer == 1:
                # A row's draws share their input, so their residuals can be added first.
                totals = np.zeros((n_rows, len(rows)), np.float32)
                totals[rows, np.arange(len(rows))] = weights * n_rows
                below, residual = batch, totals @ residual
                layer_weights = np.full(n_rows, 1 / n_rows, np.float32)
            gradients.append(Gradient(len(gradients), [below, residual], layer_weights))
        return gradients + self.sleep(self._dream(n_rows))

    def _top_gradient(self, draws: Draws, as_independent: Gradient) -> Gradient:
        """Return the gradient of the last layer's prior."""
        return as_independent

    def _dream(self, n_rows: int) -> States:
        return self.network.dream(n_rows, self.rng)

    def _thin(self, draws: Draws) -> tuple[Array, Array, Array]:
        """Return the row, draw and weight of the draws to learn from, without bias."""
        n_rows = len(draws.log_weights)
        if self.algorithm == "gibbs":
            chosen = self.rng.choose(draws.log_weights, 1)[:, 0]
            return np.arange(n_rows), chosen, np.ones(n_rows, np.float32)
        weights = ops.softmax(draws.log_weights)
        light = min(_LIGHT, 2 / weights.shape[1])
        rows, chosen = np.nonzero(weights > light * self.rng.generator.random(weights.shape))
        return rows, chosen, np.maximum(weights[rows, chosen], light)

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

    def sleep(self, states: States) -> list[Gradient]:
        """Return the recognition gradients from rows that the model dreams."""
        network = self.network
        weights = np.full(len(states[0]), 1 / len(states[0]), np.float32)
        gradients = []
        for layer in network.generative.layers[1:]:
            residual = states[layer] - ops.sigmoid(
                network.recognition_field(layer, states[layer - 1])
            )
            group = len(states) + layer - 1
            gradients.append(Gradient(group, [states[layer - 1], residual], weights))
        return gradients

    def visible_slopes(self, gradients: Sequence[Gradient]) -> tuple[Array, Array, Array]:
        network, values = self.network, self._visible
        slopes = self._visible_field + network.units[0].log_base_slope(values)
        if network.autoregression is not None:
            slopes += gradients[0].factors[0] @ network.autoregression.T
        if self._observed is not None:
            values = np.where(self._observed, values, np.nan)
        return values, slopes, gradients[0].weights


def fit_recognition(
    network: BeliefNetwork, means: States, rng: Noise, last: Array | None = None
) -> None:
    """Fit the recognition network to the model's own samples, in place, by sleep alone.

    `last` holds draws of the last layer, if its units are not independent.
    """
    objective = WakeSleep(network, means, "wake-sleep", 1, 0, rng)
    optimizers = [Optimizer(group, "adam", 0.9, {}, rng) for group in objective.groups]
    for rate in np.linspace(0.05, 0, _SLEEP_UPDATES).tolist():
        if last is None:
            dreams = network.dream(100, rng)
        else:
            dreams = network.descend_from(rng.generator.choice(last, 100), rng)
        for group, factors, weights in objective.sleep(dreams):
            optimizers[group].step(factors, weights, rate)
