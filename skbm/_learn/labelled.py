"""Gradients for a restricted machine whose last layer is the class."""

from collections.abc import Sequence

import numpy as np

from skbm import _ops as ops
from skbm._inference.labelled import class_log_odds, hidden_field, marginal_class_log_odds
from skbm._learn.config import TrainConfig
from skbm._learn.data import Batch, TrainingData
from skbm._learn.objectives import Contrastive, Gradient, rough_machine
from skbm._learn.state import TrainState
from skbm._ops import Array
from skbm.units import Evidence

_QUICK_DRAWS = 4


class Labelled(Contrastive):
    """``discriminative * log p(y | x) + generative * log p(x, y)``.

    A row with no label counts by log p(x).
    """

    def __init__(self, state: TrainState, data: TrainingData, config: TrainConfig) -> None:
        super().__init__(state, data, config)
        self._discriminative, self._generative = config.term_weights
        self._levels = ops.put(self.network.units[2].levels(0).astype(np.float32))
        self._one_hot = np.eye(len(self._levels), dtype=np.float32)
        self.feature_layers = range(1, 2)

    def gradients(self, batch: Batch) -> Sequence[Gradient]:
        assert batch.labels is not None
        self._classes, is_labelled = batch.labels, batch.labels >= 0
        ((_, factors, weights, n_data),) = super().gradients(batch)
        shares = np.where(is_labelled, 1 / self.config.oversampling, 1)
        self._shares = (shares / shares.sum()).astype(np.float32)
        weights = weights * self._generative
        weights[:n_data] = self._generative * shares / shares.sum()
        if not self._discriminative or len(self._one_hot) == 1:
            return [Gradient(0, factors, weights, n_data)]
        rows = np.flatnonzero(is_labelled)
        others, errors = self._other_classes(rows)
        errors *= self._discriminative / max(1, int(is_labelled.sum()))
        weights[rows] += errors
        field = self._field[rows] + self._levels[others] @ self.network.couplings[1, 2].T
        extra = [self._data[0][rows], self.network.units[1].mean(field), self._levels[others]]
        factors = [np.concatenate(pair) for pair in zip(factors, extra, strict=True)]
        return [Gradient(0, factors, np.concatenate([weights, -errors]), n_data)]

    def _other_classes(self, rows: Array) -> tuple[Array, Array]:
        """Return a wrong class drawn for each of these rows, and 1 - p(y | x).

        The gradient of log p(y | x) is 1 - p(y | x) times the moments under the right
        class less those under the wrong one.
        """
        log_odds, right = self._log_odds[rows], self._one_hot[self._classes[rows]]
        errors = ops.row_dot(ops.softmax(log_odds), 1 - right)
        return self.rng.pick(log_odds - 1e30 * right), errors

    def _infer_hidden(self, batch: Batch) -> None:
        # Missing cells were drawn without the label, which could otherwise leak through them.
        classes = self._classes
        if self._discriminative or classes.min() < 0:
            self._field = hidden_field(self.network, self._data[0])
            self._log_odds = class_log_odds(self.network, self._field)
            classes = np.where(classes < 0, self.rng.pick(self._log_odds), classes)
        self._data[2][...] = self._levels[classes]

    def evidence(self) -> Evidence | None:
        return super().evidence() if self._generative else None

    def held_out_scores(self, batch: Batch, log_jacobian: Array) -> tuple[Array, float]:
        machine = rough_machine(self.state, self.data)
        log_odds = marginal_class_log_odds(machine, batch.values, _QUICK_DRAWS)
        # A few labels cannot show a change smaller than what one of them is worth.
        resolution = float(np.log(len(self._one_hot))) / self.config.n_held_out
        return ops.log_softmax(log_odds)[np.arange(len(log_odds)), batch.labels], resolution
