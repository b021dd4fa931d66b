"""The origin and scale of hidden units, as features.

The likelihood does not care about either, but a penalised classifier does: the scale sets how much
it is penalised, and a large offset keeps its solver from converging.
"""

from collections.abc import Callable

import numpy as np

from skbm._learn.data import TrainingData
from skbm._learn.init import COLUMN_COUPLING
from skbm._learn.state import TrainState
from skbm._model.network import States
from skbm._ops import Array

_ROWS = 512
#: Bounds on the summed variance of the learned features.
_LEAST_VARIANCE, _MOST_VARIANCE = 5, 50


def location_and_scale(
    posterior: Callable[[Array], States], state: TrainState, data: TrainingData
) -> tuple[Array, Array]:
    """Return each unit's least mean on typical rows, and a factor for what lies above that.

    A unit that follows a column gets that column's variance. The learned ones get equal shares
    of a total that grows with the columns.
    """
    progress = state.progress
    # The chains stand in for rows that a small chunk of a stream lacks.
    rows = np.concatenate([data.typical(_ROWS), *map(np.asarray, progress.chains[:1])])
    means, n = np.asarray(posterior(rows)[0], np.float64), progress.n_column_units
    variances = (data.variance(state.means[0]) * (2 / data.spans) ** 2)[data.units.starts]
    total = min(_MOST_VARIANCE, (_LEAST_VARIANCE + variances.sum()) * (0.6 if n else 1.5))
    deviations = means[:, n:].std(axis=0)
    scale = np.sqrt(total / len(deviations)) / (deviations + 0.01 * deviations.mean() + 1e-3)
    slope = 0.9 if state.networks[0].units[1].continuous.all() else 0.25
    return means.min(axis=0), np.r_[np.full(n, 1 / (COLUMN_COUPLING * slope)), scale]
