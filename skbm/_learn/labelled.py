"""A restricted machine with a label: layer 2 is one categorical variable, coupled to layer 1."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from skbm import _ops as ops
from skbm._learn.objectives import Contrastive, Gradient
from skbm._model.network import Network
from skbm._ops import Array, Noise

#: Rows whose label is less in doubt than this are dropped at random from the second sum.
_LIGHT = 0.02


def class_log_odds(network: Network, field: Array) -> Array:
    """Return log p(class | row) up to a constant, from the rows' field on the hidden units."""
    effects = np.ascontiguousarray(network.couplings[1, 2].T)
    log_odds = np.empty((len(field), len(effects)), field.dtype)
    for block in ops.blocks(len(field), effects.size, 2**17):
        terms = network.units[1].log_normalizer(field[block, None] + effects)
        log_odds[block] = ops.row_sum(terms)
    return log_odds + network.biases[2]


def hidden_field(network: Network, visible: Array) -> Array:
    """Return the field on the hidden units from complete rows, without their labels."""
    field = ops.matmul(visible, network.couplings[0, 1])
    field += network.biases[1]
    return field


class Labelled(Contrastive):
    """``discriminative * log p(y | x) + generative * log p(x, y)``.

    The last column of a batch is the class, or -1 where there is none; such a row
    counts by log p(x). Labelled rows may be dealt `oversampling` times too often.
    """

    def __init__(
        self, *arguments: Any, discriminative: float, generative: float, oversampling: float
    ) -> None:
        super().__init__(*arguments)
        self._discriminative, self._generative = discriminative, generative
        self._oversampling = oversampling
        self.is_generative = generative > 0
        self._one_hot = np.eye(self.network.units[2].width, dtype=np.float32)

    def _slowing(self, layer: int) -> float:
        return 1.0

    def gradients(self, batch: Array, missing: Array | None) -> Sequence[Gradient]:
        self._classes = batch[:, -1].astype(int)
        holes = None if missing is None else missing[:, :-1]
        ((_, factors, weights),) = super().gradients(batch[:, :-1], holes)
        is_labelled = self._classes >= 0
        shares = np.where(is_labelled, 1 / self._oversampling, 1)
        weights = weights * self._generative
        # The floor keeps the data rows positive, which is how the trainer knows them.
        weights[: len(batch)] = self._generative * shares / shares.sum() + 1e-12
        if not self._discriminative or len(self._one_hot) == 1:
            return [Gradient(0, factors, weights)]
        rows, rivals, doubts = self._rivals(np.flatnonzero(is_labelled))
        doubts *= self._discriminative / max(1, int(is_labelled.sum()))
        weights[rows] += doubts
        field = self._field[rows] + self.network.couplings[1, 2].T[rivals]
        extra = [self._data[0][rows], self.network.units[1].mean(field), self._one_hot[rivals]]
        factors = [np.concatenate(pair) for pair in zip(factors, extra, strict=True)]
        return [Gradient(0, factors, np.concatenate([weights, -doubts]))]

    def _rivals(self, rows: Array) -> tuple[Array, Array, Array]:
        """Return rows, a wrong class drawn for each, and the probability of all wrong ones.

        The gradient of log p(y | x) is that probability times the moments under the right
        class less those under the wrong one.
        """
        log_odds, right = self._log_odds[rows], self._one_hot[self._classes[rows]]
        doubts = ops.row_dot(ops.softmax(log_odds), 1 - right)
        rivals = (log_odds - 1e30 * right + self.rng.gumbel(log_odds.shape)).argmax(axis=1)
        kept = doubts > _LIGHT * self.rng.generator.random(len(rows))
        return rows[kept], rivals[kept], np.maximum(doubts[kept], _LIGHT)

    def _infer_hidden(self, is_drawn: bool) -> None:
        # Missing cells were drawn without the label, which could otherwise leak through them.
        classes = self._classes
        if self._discriminative or classes.min() < 0:
            self._field = hidden_field(self.network, self._data[0])
            self._log_odds = class_log_odds(self.network, self._field)
            drawn = (self._log_odds + self.rng.gumbel(self._log_odds.shape)).argmax(axis=1)
            classes = np.where(classes < 0, drawn, classes)
        self._data[2][...] = self._one_hot[classes]

    def _refresh_pays(self) -> bool:
        return self.is_generative and super()._refresh_pays()

    def _advance_chains(self, n_sweeps: int, rng: Noise) -> None:
        if self.is_generative:
            super()._advance_chains(n_sweeps, rng)
