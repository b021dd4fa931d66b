"""A sigmoid belief network and the recognition network that inverts it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from skbm import _ops as ops
from skbm._model.network import Network, States
from skbm._model.sweep import update
from skbm._ops import Array, Noise
from skbm.units import Units

MEAN_FIELD_DRAWS = 32


def log_probability(units: Units, field: Array, state: Array, missing: Any = None) -> Array:
    """Return the log-probability of a layer's state, leaving out `missing` units."""
    rest = units.log_normalizer(field)
    log_base = units.log_base(state)
    if log_base is not None:
        rest = rest - log_base
    if missing is not None:
        rest, state = rest * ~missing, state * ~missing
    return ops.row_dot(field, state) - ops.row_sum(rest)


@dataclass
class Draws:
    """Hidden states proposed for some rows, as (rows, draws, units), with their fields."""

    states: States
    missing: Array | None
    generative_fields: list[Array]
    recognition_fields: list[Array]
    log_weights: Array


@dataclass
class BeliefNetwork:
    """Two sets of directed weights over the same layers; layer 0 is visible.

    Coupling ``(l, l + 1)`` points down in `generative` and up in `recognition`. A
    generative coupling ``(0, 0)`` is strictly upper triangular: row i is a parent of
    column j.
    """

    generative: Network
    recognition: Network

    @property
    def units(self) -> list[Units]:
        return self.generative.units

    @property
    def autoregression(self) -> Array | None:
        return self.generative.couplings.get((0, 0))

    def field_from_above(self, layer: int, states: States) -> Array:
        """Return a layer's generative field from its bias and the layer above."""
        bias = self.generative.biases[layer]
        if layer == len(self.units) - 1:
            return bias
        field = ops.matmul(states[layer + 1], self.generative.couplings[layer, layer + 1].T)
        field += bias
        return field

    def generative_field(self, layer: int, states: States) -> Array:
        """Return a layer's field from all of its parents."""
        field = self.field_from_above(layer, states)
        if layer == 0 and self.autoregression is not None:
            return field + ops.matmul(states[0], self.autoregression)
        return field

    def recognition_field(self, layer: int, below: Array) -> Array:
        field = ops.matmul(below, self.recognition.couplings[layer - 1, layer])
        field += self.recognition.biases[layer]
        return field

    def log_terms(self, states: States, fields: list[Array], missing: Any) -> list[Array]:
        """Return each layer's log-probability given its parents."""
        return [
            log_probability(units, field, state, None if layer else missing)
            for layer, (units, field, state) in enumerate(
                zip(self.units, fields, states, strict=True)
            )
        ]

    def generative_fields(self, states: States) -> list[Array]:
        return [self.generative_field(layer, states) for layer in self.generative.layers]

    def descend(self, states: States, top: int, rng: Noise | None, missing: Any = True) -> None:
        """Fill layers `top` to 0 in place from their parents, with draws or with means."""
        for layer in range(top, -1, -1):
            field = np.broadcast_to(self.field_from_above(layer, states), states[layer].shape)
            mask, parents = (True, None) if layer else (missing, self.autoregression)
            update(self.units[layer], field, states[layer], mask, rng, parents)

    def dream(self, n_rows: int, rng: Noise) -> States:
        """Draw every layer by ancestral sampling."""
        states = [ops.zeros((n_rows, units.width), self.generative.dtype) for units in self.units]
        self.descend(states, len(states) - 1, rng)
        return states

    def descend_from(self, last: Array, rng: Noise | None) -> States:
        """Return every layer given the last one, as draws or as means."""
        states = [ops.zeros((len(last), units.width), last.dtype) for units in self.units[:-1]]
        states.append(last)
        self.descend(states, len(states) - 2, rng)
        return states

    def recognised_fields(self, visible: Array) -> list[Array]:
        """Return the hidden fields from one upward pass of means."""
        fields, below = [], visible
        for layer in self.generative.layers[1:]:
            fields.append(self.recognition_field(layer, below))
            below = self.units[layer].mean(fields[-1])
        return fields

    def guessed(self, visible: Array, missing: Array, means: Array, n_passes: int) -> Array:
        """Fill missing cells with a rough guess. It only steers proposals, never a probability.

        Passes up and down need not converge, so each row keeps the guess whose causes best
        explain its observed cells.
        """
        guess = np.where(missing, means.astype(visible.dtype), visible)
        if len(self.units) == 1:
            self.descend([guess], 0, None, missing)
            return guess
        best, best_fit = guess.copy(), np.full((len(guess), 1), -np.inf, guess.dtype)
        for n_left in range(n_passes, -1, -1):
            states = [guess, self.units[1].mean(self.recognition_field(1, guess))]
            field = self.generative_field(0, states)
            fit = log_probability(self.units[0], field, guess, missing)[:, None]
            best, best_fit = np.where(fit > best_fit, guess, best), np.fmax(fit, best_fit)
            if n_left:
                self.descend(states, 0, None, missing)
        return best

    def propose(self, visible: Array, missing: Array | None, n_draws: int, rng: Noise) -> Draws:
        """Draw hidden states from the recognition network and weigh them by p / q.

        `visible` holds guesses where it is `missing`.
        """
        states, fields = [visible[:, None]], []
        log_weights = ops.zeros((len(visible), n_draws), visible.dtype)
        for layer, units in enumerate(self.units[1:], start=1):
            field = self.recognition_field(layer, states[-1])
            state = ops.zeros((len(visible), n_draws, units.width), visible.dtype)
            update(units, field, state, True, rng)
            log_weights -= log_probability(units, field, state)
            states.append(state)
            fields.append(field)
        missing = None if missing is None else missing[:, None]
        if missing is not None and self.autoregression is not None:
            # Missing cells have children here, so they are drawn instead of summed out.
            states[0] = states[0].repeat(n_draws, axis=1)
            self.descend(states, 0, rng, missing)
        generative_fields = self.generative_fields(states)
        log_weights += sum(self.log_terms(states, generative_fields, missing))
        return Draws(states, missing, generative_fields, fields, log_weights)

    def _each_unit(
        self, states: States, missing: Any, respond: Callable[[int, int, Array], Array]
    ) -> None:
        """Set each hidden unit in turn to ``respond(layer, unit, its posterior log-odds)``."""
        for layer in self.generative.layers[1:]:
            children, state = self.units[layer - 1], states[layer]
            observed = 1 if missing is None or layer > 1 else ~missing
            coupling = self.generative.couplings[layer - 1, layer]
            linear = self.field_from_above(layer, states)
            linear = linear + ops.matmul(states[layer - 1] * observed, coupling)
            field = self.generative_field(layer - 1, states)
            for unit, weights in enumerate(coupling.T.copy()):
                off = field - state[..., unit, None] * weights
                cost = children.log_normalizer(off + weights) - children.log_normalizer(off)
                log_odds = linear[..., unit] - ops.row_sum(cost * observed)
                state[..., unit] = respond(layer, unit, log_odds)
                field = off + state[..., unit, None] * weights

    def gibbs_sweep(self, states: States, missing: Any, rng: Noise) -> None:
        """Resample each hidden unit in place from its posterior given all the others."""
        noise = [rng.logistic(state.shape) for state in states]
        self._each_unit(states, missing, lambda at, unit, odds: odds > noise[at][..., unit])

    def mean_field(
        self, visible: Array, missing: Any, fields: list[Array], n_iter: int, rng: Noise
    ) -> None:
        """Improve the factorial posterior with log-odds `fields`, in place.

        A unit's best log-odds is its Gibbs log-odds averaged over the other units. That
        average has no closed form, so it is taken over a few dozen states.
        """
        noise = [rng.logistic((len(visible), MEAN_FIELD_DRAWS, field.shape[1])) for field in fields]
        states = [visible[:, None]] + [
            units.sample(field[:, None], draw)
            for units, field, draw in zip(self.units[1:], fields, noise, strict=True)
        ]

        def respond(layer: int, unit: int, log_odds: Array) -> Array:
            fields[layer - 1][:, unit] = log_odds.mean(axis=1)
            return fields[layer - 1][:, unit, None] > noise[layer - 1][..., unit]

        for _ in range(n_iter):
            self._each_unit(states, missing, respond)


def two_way(shared: Network, means: States) -> list[Network]:
    """Return generative and recognition networks that act like an undirected stack."""
    generative, recognition = shared.working_copy(), shared
    for (low, high), coupling in shared.couplings.items():
        # Each direction feels only one of a layer's two neighbours.
        generative.biases[high] += means[low] @ coupling
        recognition.biases[low] += coupling @ means[high]
    return [generative, recognition]
