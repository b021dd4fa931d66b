"""A stack read upwards as a plain neural network."""

from dataclasses import dataclass

import numpy as np

from skbm._core import ops
from skbm._core.mean_field import filled
from skbm._core.network import Network, States
from skbm._core.ops import Array


@dataclass
class FeedForward:
    """A network whose last layer is the class, and a machine that fills holes for it."""

    network: Network
    filler: Network
    rates: States

    def fields(self, visible: Array) -> list[Array]:
        """Return the field on each layer above the visible one."""
        fields: list[Array] = []
        below = filled(self.filler, visible, self.rates[:2])
        for layer, coef in enumerate(self.network.coefs, start=1):
            below = self.network.units[layer - 1].mean(fields[-1]) if fields else below
            field = ops.matmul(below, coef)
            fields.append(np.add(field, self.network.biases[layer], field))
        return fields

    def hidden_means(self, visible: Array) -> States:
        pairs = zip(self.network.units[1:], self.fields(visible), strict=True)
        return [units.mean(field, field) for units, field in pairs]

    rough_means = hidden_means
