"""A deep belief network: directed layers whose prior is a restricted machine."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from skbm import _ops as ops
from skbm._inference.directed import BeliefInference
from skbm._inference.particles import Particles
from skbm._inference.undirected import Machine
from skbm._model.directed import BeliefNetwork
from skbm._model.network import Network, States
from skbm._model.sweep import sweep
from skbm._ops import Array, Noise

_N_DRAWS = 100


@dataclass
class DeepBelief(BeliefNetwork):
    """The directed layers. The last is the visible layer of `top`, whose hidden one sums out.

    Probabilities lack the factor 1 / Z of `top`.
    """

    top: Network

    @classmethod
    def of(cls, generative: Network, recognition: Network) -> "DeepBelief":
        """Share the parameters of a whole stack, and of the recognition network under its top."""
        n_layers = len(generative.units)
        directed = generative.section(0, n_layers - 1)
        return cls(directed, recognition, generative.section(n_layers - 2, n_layers))

    def log_terms(self, states: States, fields: list[Array], missing: Any) -> list[Array]:
        terms = super().log_terms(states, fields, missing)
        return [*terms[:-1], self.top.log_weight(states[-1:], {1: True})]

    def gibbs_sweep(self, states: States, missing: Any, rng: Noise) -> None:
        # Given a draw of the top layer, the layer under it is independent, as in a plain SBN.
        top = [states[-1], np.zeros((len(states[-1]), self.top.units[1].width), self.top.dtype)]
        sweep(self.top, top, {1: True}, rng)
        biases = [*self.generative.biases[:-1], self.top.field(0, top)]
        conditioned = BeliefNetwork(replace(self.generative, biases=biases), self.recognition)
        conditioned.gibbs_sweep(states, missing, rng)


@dataclass
class DeepBeliefInference(BeliefInference):
    """Adds the top machine, which has the layer that `network` sums out."""

    top: Machine

    def hidden_means(self, visible: Array) -> States:
        means = super().hidden_means(visible)
        return means + self.top.hidden_means(means[-1])

    def particles(
        self, visible: Array, n_draws: int | None = None, rng: Noise | None = None
    ) -> Iterator[tuple[Array, Particles]]:
        return super().particles(visible, n_draws or _N_DRAWS, rng)

    def expected_visible(self, layer: int, hidden: Array) -> Array:
        if layer == len(self.network.units):
            layer, hidden = layer - 1, self.top.expected_visible(1, hidden)
        return super().expected_visible(layer, hidden)

    def sample(self, given: Array, n_samples: int, rng: Noise, n_sweeps: int) -> Array:
        if not np.isnan(given).all():
            # A sweep here goes unit by unit, and starts from a resampled draw.
            return super().sample(given, n_samples, rng, -(-n_sweeps // 40))
        nothing = np.full((1, self.network.units[-1].width), np.nan)
        last = self.top.sample(nothing, n_samples, rng, n_sweeps).astype(given.dtype)
        blocks = ops.blocks(n_samples, self.network.generative.width)
        return np.concatenate([self.network.descend_from(last[at], rng)[0] for at in blocks])
