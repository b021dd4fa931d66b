"""Rounds of updates. The trainer knows no model: it asks an objective for gradients."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from math import isfinite

import numpy as np

from skbm import _ops as ops
from skbm._learn.data import Stream, TrainingData
from skbm._learn.objectives import Gradient, Objective
from skbm._learn.optimizers import Optimizer
from skbm._learn.state import OptimizerState
from skbm._ops import Array


class DivergenceError(ValueError):
    """Training produced a model that is of no use."""


class Trainer:
    """Runs updates in short rounds, and does the slower upkeep once a round."""

    def __init__(self, objective: Objective) -> None:
        self.objective, config = objective, objective.config
        progress, groups = objective.state.progress, objective.groups
        if progress.optimizer != config.optimizer:
            progress.optimizer = config.optimizer
            progress.optimizer_states = [OptimizerState() for _ in groups]
        self._optimizers = [
            Optimizer(group, config.optimizer, config.steps, state, objective.rng)
            for group, state in zip(groups, progress.optimizer_states, strict=True)
        ]
        self._parameters = objective.data.units.parameters + [
            array
            for group in groups
            for array in (*group.biases.values(), *group.couplings.values())
        ]
        self._started = False

    def use(self, data: TrainingData) -> None:
        """Take the next batches from these rows."""
        rows, oversampling = data.rows, self.objective.config.oversampling
        if oversampling > 1:
            boost = np.where(rows.targets[rows.index] < 0, 1, oversampling)
            data = data.on(replace(rows, weights=rows.weights * boost), self.objective.rng)
        self._take: Stream = data.stream(self.objective.rng)

    def round_length(self, n_updates: int) -> int:
        """Return how many updates share one round of upkeep, in a run of `n_updates`."""
        batch_size = self.objective.config.batch_size
        within_memory = 2**22 // (batch_size * self.objective.data.units.width)
        return max(1, min(max(8, 640 // batch_size), within_memory, n_updates // 12))

    def run_round(self, n_updates: int, share: float) -> None:
        """Make `n_updates` updates at a share of the full step."""
        with ops.without_waiting():
            self._run_round(n_updates, share)

    def _run_round(self, n_updates: int, share: float) -> None:
        objective, optimizers = self.objective, self._optimizers
        config, units = objective.config, objective.data.units
        rate, size = config.steps.size * share, config.batch_size
        rows = self._take(n_updates * size)
        for start in range(0, n_updates * size, size):
            gradients = objective.gradients(rows.rows(slice(start, start + size)))
            if not self._started:
                self._observe(gradients)
            for group, factors, weights, _ in gradients:
                optimizers[group].step(factors, weights, rate)
        objective.state.progress.n_updates += n_updates
        self._observe(gradients)
        if config.weight_decay or config.l1_penalty:
            for optimizer in optimizers:
                optimizer.penalise(config.weight_decay, config.l1_penalty, rate * n_updates)
        if config.sparsity is not None:
            (target, strength), centres = config.sparsity, optimizers[0].centres
            for layer in objective.feature_layers:
                pull = strength * share * min(n_updates, 8) / 6
                objective.groups[0].biases[layer] += pull * (target - centres[layer])
        evidence = objective.evidence() if units.parameters else None
        if evidence is not None:
            units.learn(evidence, share)

    def _observe(self, gradients: Sequence[Gradient]) -> None:
        self._started = True
        if ops.may_wait():
            self.check_finite()
        first_of_each = {gradient.group: gradient for gradient in reversed(gradients)}
        for group, factors, _, n_data in first_of_each.values():
            # Data rows only: damping the way to a stuck chain would keep it stuck.
            self._optimizers[group].observe([factor[:n_data] for factor in factors])

    def check_finite(self) -> None:
        """Raise if training has blown up. Centring passes any overflow on to the biases."""
        if not all(isfinite(array.dot(array)) for array in self._parameters if array.ndim == 1):
            raise DivergenceError("the parameters are no longer finite")

    def snapshot(self) -> list[Array]:
        return [array.copy() for array in self._parameters]

    def restore(self, snapshot: list[Array]) -> None:
        for array, saved in zip(self._parameters, snapshot, strict=True):
            array[...] = saved

    @contextmanager
    def holding(self, snapshot: list[Array]) -> Iterator[None]:
        """Put other parameters in place for a while."""
        current = self.snapshot()
        self.restore(snapshot)
        try:
            yield
        finally:
            self.restore(current)
