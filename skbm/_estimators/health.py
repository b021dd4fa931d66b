"""Say so when the data or a finished fit is not what it seems."""

import warnings

import numpy as np

from skbm._data.encoding import Encoding
from skbm._data.rows import Rows
from skbm._estimators.job import Job
from skbm._learn.loop import DivergenceError
from skbm._model.directed import log_probability
from skbm._ops import Array


def warn_of_outliers(rows: Rows, encoding: Encoding) -> None:
    names = [
        rows.table.describe(at)
        for at, column in enumerate(encoding.columns)
        if column.reach < np.inf
        and max(rows.high[at] - column.location, column.location - rows.low[at]) > column.reach
    ]
    if names:
        others = f" (as do {len(names) - 1} more)" if len(names) > 1 else ""
        warnings.warn(
            f"{names[0]} has far outliers{others}. Training treats those cells as missing. If "
            "the column is heavy-tailed, a log or quantile transform will model it better.",
            stacklevel=5,
        )


def refuse_dead_features(visible: Array, hidden: Array) -> None:
    stuck = (hidden.max(axis=0) < 1e-4) | (hidden.min(axis=0) > 1 - 1e-4)
    if not np.isfinite(hidden).all() or (stuck.all() and (visible[1:] > visible[0]).any()):
        raise DivergenceError("the hidden units are stuck on or off for every row")


def refuse_poor_likelihood(job: Job, scores: Array) -> None:
    """A high rate can ruin a model while every number in it stays finite."""
    units, sample = job.encoding.units, job.sample
    field = units.field_for(units.smoothed(job.means[0], 1000))
    baseline = log_probability(units, field, np.nan_to_num(sample), np.isnan(sample)).mean()
    loss = baseline + job.encoding.log_jacobian(sample).mean() - scores.mean()
    if not loss <= 1 + 0.1 * abs(baseline):
        raise DivergenceError(f"the model is {loss:.3g} nats a row worse than independent units")
