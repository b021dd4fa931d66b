"""A stack read upwards as a plain neural network."""

from dataclasses import dataclass

import numpy as np

from skbm import _ops as ops
from skbm._inference.mean_field import filled
from skbm._model.network import Network, States
from skbm._ops import Array


@dataclass
class FeedForward:
    """A network whose last layer is the class, and a machine that fills missing cells for it."""

    network: Network
    filler: Network
    means: States

    def fields(self, visible: Array) -> list[Array]:
        """Return the field on each layer above the visible one."""
        fields: list[Array] = []
        below = filled(self.filler, visible, self.means[:2])
        for layer, coef in enumerate(self.network.coefs, start=1):
            below = self.network.units[layer - 1].mean(fields[-1]) if fields else below
            field = ops.matmul(below, coef)
            fields.append(np.add(field, self.network.biases[layer], field))
        return fields

    def hidden_means(self, visible: Array) -> States:
        pairs = zip(self.network.units[1:], self.fields(visible), strict=True)
        return [units.mean(field, field) for units, field in pairs]

    rough_means = hidden_means
