"""Turn "auto" settings into numbers, from the size of the data and of the model."""

from collections.abc import Mapping
from dataclasses import dataclass
from math import ceil, sqrt
from typing import Any

import numpy as np

from skbm._data.rows import Rows
from skbm._estimators.job import Job
from skbm._ops import Array

_BATCH_SIZE, _GIBBS_STEPS = 100, 5
_LEAST_ROWS_TO_WHITEN = 32
_LEAST_HELD_OUT, _MOST_HELD_OUT = 10, 1000
#: Multiplications that an automatic run may spend: about half a minute on one core.
_BUDGET = 2e12
_UPDATES_PER_ROW = 3
_LEAST_EPOCHS, _LEAST_REAL_ROWS = 5, 90
_LEAST_USUAL_PRESENCE = 0.7


@dataclass
class Plan:
    """The sizes of one run."""

    batch_size: int
    n_chains: int
    n_gibbs_steps: int
    optimizer: str
    n_held_out: int
    updates_per_epoch: int

    @classmethod
    def of(cls, parameters: Mapping[str, Any], rows: Rows, optimizer: str, partial: bool) -> "Plan":
        def chosen(name: str, default: Any) -> Any:
            return default if parameters.get(name, "auto") == "auto" else parameters[name]

        nominal = chosen("batch_size", _BATCH_SIZE)
        batch_size = min(nominal, max(rows.epoch_size, _LEAST_ROWS_TO_WHITEN))
        # A rate that the user chose is taken to be for plain steps.
        too_few_to_whiten = optimizer == "whitened" and nominal < _LEAST_ROWS_TO_WHITEN
        if parameters["learning_rate"] != "auto" or too_few_to_whiten:
            optimizer = "sgd"
        n_held_out = min(
            int(parameters["validation_fraction"] * rows.scorable.sum()), _MOST_HELD_OUT
        )
        stops_early = parameters["early_stopping"] and n_held_out >= _LEAST_HELD_OUT and not partial
        return cls(
            batch_size,
            chosen("n_chains", nominal if partial else batch_size),
            gibbs_steps(parameters),
            chosen("optimizer", optimizer),
            n_held_out if stops_early else 0,
            ceil(rows.epoch_size / batch_size),
        )

    def automatic_epochs(self, rows: Rows, update_cost: float, discrete: bool) -> int:
        """Return a run length that grows with the data until it meets the budget."""
        # A handful of discrete rows is a distribution to match, but of real ones a trap.
        is_safe = discrete or len(rows.index) >= _LEAST_REAL_ROWS
        wanted: float = max(_UPDATES_PER_ROW * rows.epoch_size, 1500 if is_safe else 50)
        wanted *= max(1, min(_BATCH_SIZE, rows.epoch_size) / self.batch_size)
        least = min(_LEAST_EPOCHS, ceil(_LEAST_EPOCHS * len(rows.index) / rows.epoch_size))
        return max(least, ceil(min(wanted, _BUDGET / update_cost) / self.updates_per_epoch))

    def automatic_rate(self, rates: dict[str, float], job: Job, n_hidden: int) -> float:
        """Scale the optimiser's usual rate to the batch, and for plain steps to the data."""
        # Averaging replicas lowers the noise as a larger batch does.
        n_rows = min(self.batch_size, self.n_chains) * job.rows.n_replicas
        rate = rates[self.optimizer] * sqrt(min(n_rows, 400) / _BATCH_SIZE)
        if self.optimizer == "sgd":
            # Curvature grows with the leading variance, and with the units that feel it.
            variance = _largest_variance(job.centred_sample / job.encoding.units.span)
            rate /= max(1, (variance * n_hidden / 8) ** 0.25, variance / 1.2)
        # Missing cells thin the gradient but not its noise.
        presence = np.mean(job.sample == job.sample)
        return rate * job.caution * min(1, sqrt(1e-3 + presence / _LEAST_USUAL_PRESENCE))


def gibbs_steps(parameters: Mapping[str, Any]) -> int:
    """Return the Gibbs sweeps an update."""
    if parameters["n_gibbs_steps"] != "auto":
        return parameters["n_gibbs_steps"]
    return 1 if is_fixed_run(parameters) else _GIBBS_STEPS


def is_fixed_run(parameters: Mapping[str, Any]) -> bool:
    """Whether the user asks for exactly so many epochs, on all rows."""
    return parameters["n_iter"] != "auto" and not parameters["early_stopping"]


def _largest_variance(centred: Array) -> float:
    """Return the variance along the first principal axis, by power iteration."""
    direction = centred[abs(centred).sum(axis=1).argmax()]
    for _ in range(5):
        direction = direction / (np.linalg.norm(direction) + 1e-20)
        direction = (centred @ direction) @ centred / len(centred)
    return float(np.linalg.norm(direction))
