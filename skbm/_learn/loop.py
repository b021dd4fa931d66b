"""The one training loop. It knows no model: it asks an objective for gradients."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from math import isfinite
from typing import Any

import numpy as np

from skbm import _ops as ops
from skbm._learn.objectives import Gradient, Objective
from skbm._learn.optimizers import Optimizer
from skbm._ops import Array, Noise

#: Returns that many encoded float32 rows, with NaN for missing cells.
RowSource = Callable[[int], Array]

_GAIN_RATE = 0.1
_AVERAGE_SHARE = 10


class DivergenceError(ValueError):
    """Training produced a model that is of no use."""


@dataclass
class Settings:
    """What the training loop needs to know."""

    optimizer: str
    momentum: float
    rate: float
    batch_size: int
    weight_decay: float
    l1_penalty: float
    #: The mean activity that hidden units are pulled toward, and how hard.
    sparsity: tuple[float, float] | None
    sparse_layers: range
    #: The share of the rate that whitened steps may use at most.
    ceiling: float = 1.0


class Trainer:
    """Runs updates in short rounds, and does the slower upkeep once a round.

    Continuous visible units have variance 1. Their real variance is learned as a
    `gain` on the data, which stays at or below `most_gain`.
    """

    def __init__(
        self,
        objective: Objective,
        settings: Settings,
        gain: Array,
        most_gain: Array,
        continuous: Array,
        memory: dict[Any, Any],
        rng: Noise,
    ) -> None:
        self.objective, self.settings = objective, settings
        self._optimizers = [
            Optimizer(
                group,
                settings.optimizer,
                settings.momentum,
                memory.setdefault(f"{settings.optimizer} {index}", {}),
                rng,
            )
            for index, group in enumerate(objective.groups)
        ]
        for optimizer in self._optimizers:
            optimizer.ceiling = settings.ceiling
        self.gain = gain
        self._continuous = continuous if continuous.any() else None
        self._most_gain = most_gain.astype(np.float32)
        self._parameters = [self.gain] + [
            array
            for group in objective.groups
            for array in (*group.biases.values(), *group.couplings.values())
        ]
        self._average: list[Array] = []
        self._n_averaged = 0
        self._started = False

    def round_length(self, n_updates: int) -> int:
        """Return how many updates share one round of upkeep, in a run of `n_updates`."""
        batch_size = self.settings.batch_size
        within_memory = 2**22 // (batch_size * len(self.gain))
        return max(1, min(max(8, 640 // batch_size), within_memory, n_updates // 12))

    def run_round(self, take: RowSource, n_updates: int, rate_share: float) -> None:
        """Make `n_updates` updates at a share of the full rate."""
        settings, optimizers, n_updates = self.settings, self._optimizers, int(n_updates)
        # A NumPy float64 here would promote every product that it touches.
        rate = float(settings.rate * rate_share)
        rows = ops.put(take(n_updates * settings.batch_size))
        if self._continuous is not None:
            # Any columns beyond the units hold labels.
            rows[:, : len(self.gain)] *= self.gain
        has_missing = np.isnan(rows.min())
        for batch in rows.reshape(n_updates, settings.batch_size, -1):
            missing = np.isnan(batch) if has_missing else None
            gradients = self.objective.gradients(batch, missing)
            if not self._started:
                self._observe(gradients)
            for group, factors, weights in gradients:
                optimizers[group].step(factors, weights, rate)
        self._observe(gradients)
        if settings.weight_decay or settings.l1_penalty:
            for optimizer in optimizers:
                optimizer.penalise(settings.weight_decay, settings.l1_penalty, rate * n_updates)
        if settings.sparsity is not None:
            target, strength = settings.sparsity
            self._pull_means(target, strength * rate_share)
        if self._continuous is not None and self.objective.is_generative:
            self._learn_gain(gradients, rate_share)

    def _observe(self, gradients: Sequence[Gradient]) -> None:
        self._started = True
        self.check_finite()
        first_of_each = {gradient.group: gradient for gradient in reversed(gradients)}
        for group, factors, weights in first_of_each.values():
            # Data rows only: damping the way to a stuck chain would keep it stuck.
            n_data = np.count_nonzero(weights > 0)
            self._optimizers[group].observe([factor[:n_data] for factor in factors])

    def check_finite(self) -> None:
        """Raise if training has blown up. Centring passes any overflow on to the biases."""
        if not all(isfinite(array.dot(array)) for array in self._parameters if array.ndim == 1):
            raise DivergenceError("the parameters are no longer finite")

    def _pull_means(self, target: float, strength: float) -> None:
        """Move each hidden bias so that its unit's mean activity nears the target."""
        optimizer = self._optimizers[0]
        for layer in self.settings.sparse_layers:
            optimizer.group.biases[layer] += strength * (target - optimizer.centres[layer])

    def _learn_gain(self, gradients: Sequence[Gradient], rate_share: float) -> None:
        """Take a damped Newton step in the log of each continuous column's gain."""
        values, slopes, weights = self.objective.visible_slopes(gradients)
        present = weights.sum()
        if np.isnan(values.min()):
            present, values = weights @ (values == values), np.nan_to_num(values)
        slope = present + weights @ (values * slopes)
        curvature = present + weights @ (values * values) + 0.5
        step = (_GAIN_RATE * rate_share * slope / curvature).clip(-0.05, 0.05)
        np.minimum(self.gain * np.exp(step * self._continuous), self._most_gain, out=self.gain)

    def snapshot(self) -> list[Array]:
        return [array.copy() for array in self._parameters]

    def restore(self, snapshot: list[Array]) -> None:
        for array, saved in zip(self._parameters, snapshot, strict=True):
            array[...] = saved

    def average(self) -> None:
        """Fold the parameters into a mean over about the last tenth of the rounds."""
        self._n_averaged += 1
        if self._n_averaged == 1:
            self._average = self.snapshot()
        share = _AVERAGE_SHARE / (_AVERAGE_SHARE + self._n_averaged)
        for mean, array in zip(self._average, self._parameters, strict=True):
            mean += share * (array - mean)

    def forget_average(self) -> None:
        self._n_averaged = 0

    def averaged(self) -> AbstractContextManager[None]:
        return self.holding(self._average)

    @contextmanager
    def holding(self, snapshot: list[Array]) -> Iterator[None]:
        """Put other parameters in place for a while."""
        current = self.snapshot()
        self.restore(snapshot)
        try:
            yield
        finally:
            self.restore(current)
