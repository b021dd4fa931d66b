"""The path from independent units to a network, and annealing along it."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from skbm import _ops as ops
from skbm._model.network import Network, Selection, States
from skbm._model.sweep import sweep, update
from skbm._ops import Array, Noise
from skbm._ops.workers import Bar
from skbm.units._base import Beta


@dataclass
class Path:
    """Geometric averages of `network` (beta 1) and independent units (beta 0).

    The independent units have the fields `base_fields` and, where they are
    continuous, the variance `base_variance`. Only the `free` units move.
    """

    network: Network
    base_fields: list[Array]
    base_variance: Array
    free: Selection

    @classmethod
    def from_means(
        cls, network: Network, means: States, variance: Array, missing: Any = True
    ) -> "Path":
        """Start from independent units with these means and visible variances."""
        variance = variance.astype(network.dtype)
        layers = [network.units[0].annealed(0.0, variance), *network.units[1:]]
        fields = [
            # Shrinking keeps a mean that has rounded to one of the states finite.
            units.field_for(mean.astype(np.float64) * (1 - 2e-6) + 1e-6).astype(network.dtype)
            for units, mean in zip(layers, means, strict=True)
        ]
        return cls(network, ops.put(fields), ops.put(variance), network.free(missing))

    def at(self, beta: Beta) -> Network:
        """Return the network at `beta`: a float, or an array that broadcasts to states."""
        network, rest = self.network, 1 - beta
        visible = network.units[0].annealed(beta, self.base_variance)
        biases = [
            beta * bias + rest * base
            for bias, base in zip(network.biases, self.base_fields, strict=True)
        ]
        return Network([visible, *network.units[1:]], biases, network.couplings, beta)

    @property
    def base(self) -> Network:
        visible = self.network.units[0].annealed(0.0, self.base_variance)
        return Network([visible, *self.network.units[1:]], self.base_fields, {})

    def start(self, observed: Array, n_draws: int, rng: Noise) -> States:
        """Draw (rows, n_draws, units) states at beta 0, around the `observed` cells."""
        observed = ops.put(np.nan_to_num(observed)).astype(self.network.dtype)[:, None]
        states = [observed.repeat(n_draws, axis=1) if 0 in self.free else observed] + [
            ops.zeros((len(observed), n_draws, units.width), observed.dtype)
            for units in self.network.units[1:]
        ]
        sweep(self.base, states, self.free, rng)
        return states

    def varied_states(self, n_each: int, rng: Noise) -> States:
        """Draw varied states: at the base means, their mirror, the biases alone, and random."""
        choices = [
            np.repeat([base, -base, bias, 0 * bias], n_each, axis=0)
            for base, bias in zip(self.base_fields, self.network.biases, strict=True)
        ]
        states = list(map(np.zeros_like, choices))
        sweep(replace(self.base, biases=choices), states, self.free, rng)
        return states

    def log_base_total(self, states: States) -> Array:
        """Return the log of the summed weight at beta 0, clamped cells included."""
        return self.base.log_weight(states, self.free).astype(np.float64)

    def anneal(self, states: States, betas: Array, rng: Noise, bar: Bar | None = None) -> Array:
        """Move `states` along `betas` in place, and return their log importance weights."""
        summed = dict.fromkeys(self.network.summable(), True)
        explicit = {layer: mask for layer, mask in self.free.items() if layer not in summed}
        log_weights = ops.zeros(states[-1].shape[:-1], np.float64)
        current = self.at(float(betas[0]))
        for beta in betas[1:].tolist():
            previous, current = current, self.at(beta)
            interactions = current.interactions(states, summed)
            log_weights += current.log_weight(states, summed, interactions)
            log_weights -= previous.log_weight(states, summed, interactions)
            for layer in summed:
                field = current.summed_field(layer, interactions)
                update(current.units[layer], field, states[layer], True, rng)
            sweep(current, states, explicit, rng)
            if bar:
                bar.advance()
        return log_weights
