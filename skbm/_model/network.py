"""An undirected network: layers of units and the couplings between them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from skbm import _ops as ops
from skbm._model.colouring import Colouring, colour
from skbm._ops import Array, Noise
from skbm.units import Units

#: One array a layer. Leading axes broadcast, so a clamped row is stored once.
States = list[Array]
#: Units picked out by layer: True for the whole layer, else a boolean mask.
Selection = dict[int, Any]
Pair = tuple[int, int]


class Interactions(NamedTuple):
    """The matrix products behind a log-weight, which no temperature changes."""

    kept: dict[int, Array]
    pair_terms: Any
    inputs: dict[int, Array]


@dataclass
class Network:
    """``log p = sum(bias . state) + beta * sum(state_i . coupling . state_j) - log Z``.

    Layer 0 is visible. A coupling keyed ``(i, i)`` is lateral: symmetric, zero within
    a variable and between continuous units, and counted once per pair.
    """

    units: list[Units]
    biases: list[Array]
    couplings: dict[Pair, Array]
    beta: Any = None
    #: A quicker way to sweep the visible layer, which holds only while the couplings do.
    colouring: Colouring | None = None

    @property
    def layers(self) -> range:
        return range(len(self.units))

    @property
    def width(self) -> int:
        return sum(units.width for units in self.units)

    @property
    def dtype(self) -> np.dtype:
        return self.biases[0].dtype

    @cached_property
    def _incoming(self) -> list[list[tuple[int, Array]]]:
        incoming: list[list[tuple[int, Array]]] = [[] for _ in self.units]
        for (low, high), coupling in self.couplings.items():
            if low != high:
                incoming[high].append((low, coupling))
                incoming[low].append((high, coupling.T))
        return incoming

    def astype(self, dtype: Any) -> "Network":
        """Return the network in another precision, on the current device."""
        return Network(
            self.units,
            [ops.put(bias).astype(dtype, copy=False) for bias in self.biases],
            {
                pair: ops.put(array).astype(dtype, copy=False)
                for pair, array in self.couplings.items()
            },
        )

    def coloured(self) -> "Network":
        """Return the network, ready for many sweeps of sparse visible couplings."""
        lateral = self.couplings.get((0, 0))
        return self if lateral is None else replace(self, colouring=colour(self.units[0], lateral))

    def working_copy(self) -> "Network":
        """Return a float32 copy to train, on the current device."""
        return Network(
            self.units,
            [ops.put(bias).astype(np.float32) for bias in self.biases],
            {
                pair: ops.put(array).astype(np.float32, order="C")
                for pair, array in self.couplings.items()
            },
        )

    @classmethod
    def stack(cls, units: list[Units], biases: list[Array], coefs: list[Array]) -> "Network":
        """Return layers that are each coupled to the next."""
        return cls(units, biases, {(layer, layer + 1): coef for layer, coef in enumerate(coefs)})

    @property
    def coefs(self) -> list[Array]:
        """The couplings of each layer to the next."""
        return [self.couplings[pair] for pair in pairwise(range(len(self.biases)))]

    def section(self, start: int, stop: int) -> "Network":
        """Return some layers of a stack, sharing their parameters."""
        coefs = self.coefs[start : stop - 1]
        return Network.stack(self.units[start:stop], self.biases[start:stop], coefs)

    @classmethod
    def random(
        cls, units: list[Units], means: States, spans: Array, size: float, rng: Noise
    ) -> "Network":
        """Return a stack of layers near `means`, joined by random couplings.

        `spans` are those of the visible units; an infinite one leaves its unit uncoupled.
        """
        biases = [layer.field_for(mean) for layer, mean in zip(units, means, strict=True)]
        couplings = {}
        for low, (below, above) in enumerate(pairwise(units)):
            # A few columns may differ only in high-order ways, such as parity, in which
            # small couplings feel no gradient.
            narrow = min(1, 16 / below.width**2) * min(1, np.sqrt(32 / above.width))
            deviation = max(narrow, size / np.sqrt(below.width + above.width))
            scale = np.reshape(deviation / (below.span if low else spans), (-1, 1)).astype(
                np.float32
            )
            coupling = rng.normal((below.width, above.width)) * scale
            biases[low] = biases[low] - coupling @ means[low + 1].astype(np.float32)
            biases[low + 1] = biases[low + 1] - means[low].astype(np.float32) @ coupling
            couplings[low, low + 1] = coupling
        return cls(units, biases, couplings)

    def given(self, visible: Array) -> "Network":
        """Fold fully observed rows into the hidden biases, so they are multiplied once."""
        biases = list(self.biases)
        for layer, coupling in self._incoming[0]:
            biases[layer] = biases[layer] + ops.matmul(visible, coupling.T)
        couplings = {
            (low, high): coupling
            for (low, high), coupling in self.couplings.items()
            if low > 0 or high == 0
        }
        return replace(self, biases=biases, couplings=couplings)

    def free(self, missing: Any = True) -> Selection:
        """Select the hidden units and the `missing` visible ones (None for none)."""
        visible = {} if missing is None else {0: missing}
        return visible | dict.fromkeys(self.layers[1:], True)

    def summable(self) -> list[int]:
        """Return the alternate hidden layers that sum out in closed form."""
        return [layer for layer in self.layers[1::2] if (layer, layer) not in self.couplings]

    def field(self, layer: int, states: Sequence[Array], out: Array | None = None) -> Array:
        """Return the field on a layer from its bias and the other layers.

        `out` is scratch space that may or may not hold the result.
        """
        total = None
        for other, coupling in self._incoming[layer]:
            if total is None:
                total = ops.matmul(states[other], coupling, out)
            else:
                total = ops.add_into(total, ops.matmul(states[other], coupling))
        if total is None:
            return self.biases[layer] + np.zeros_like(states[layer])
        if self.beta is not None:
            total *= self.beta
        if total.shape != states[layer].shape:
            return total + self.biases[layer] + np.zeros_like(states[layer])
        total += self.biases[layer]
        return total

    def full_field(self, layer: int, states: Sequence[Array]) -> Array:
        """Return the field on each unit from all the others, its own layer's included."""
        field = self.field(layer, states)
        lateral = self.couplings.get((layer, layer))
        return field if lateral is None else field + ops.matmul(states[layer], lateral)

    def interactions(self, states: Sequence[Array], summed: Selection) -> Interactions:
        """Multiply out the couplings. The `summed` units must not be coupled together."""
        kept = {
            layer: state * ~summed[layer] if layer in summed else state
            for layer, state in enumerate(states)
            if summed.get(layer) is not True
        }
        pair_terms: Any = 0
        inputs = {layer: ops.zeros(self.units[layer].width, self.dtype) for layer in summed}
        for (low, high), coupling in self.couplings.items():
            if low in kept:
                upward = ops.matmul(kept[low], coupling)
                if high in kept:
                    share = 0.5 if low == high else 1.0
                    pair_terms = pair_terms + share * ops.row_dot(upward, kept[high])
                if high in summed:
                    inputs[high] = inputs[high] + upward
            if low != high and low in summed and high in kept:
                inputs[low] = inputs[low] + ops.matmul(kept[high], coupling.T)
        return Interactions(kept, pair_terms, inputs)

    def summed_field(self, layer: int, interactions: Interactions) -> Array:
        """Return the field on the summed units of a layer."""
        inputs = interactions.inputs[layer]
        return self.biases[layer] + (inputs if self.beta is None else self.beta * inputs)

    def log_weight(
        self,
        states: Sequence[Array],
        summed: Selection,
        interactions: Interactions | None = None,
    ) -> Array:
        """Return the unnormalised log-probability, with the `summed` units summed out."""
        interactions = interactions or self.interactions(states, summed)
        total = interactions.pair_terms * (1 if self.beta is None else self.beta)
        for layer, state in interactions.kept.items():
            total = total + ops.row_dot(state, self.biases[layer])
            log_base = self.units[layer].log_base(state)
            if log_base is not None:
                total = total + ops.row_sum(
                    log_base * ~summed[layer] if layer in summed else log_base
                )
        for layer, mask in summed.items():
            terms = self.units[layer].log_normalizer(self.summed_field(layer, interactions))
            total = total + ops.row_sum(terms if mask is True else terms * mask)
        return total


def lateral_mask(units: Units) -> Array:
    """Return which pairs of a layer's units may be coupled with Z staying finite."""
    distinct = units.variables[:, None] != units.variables
    return distinct & ~np.outer(units.continuous, units.continuous)
