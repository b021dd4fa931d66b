"""The origin and scale of unbounded hidden units, as features.

The likelihood leaves both free, but a penalised classifier does not: the scale sets how much
it is penalised, and a large offset keeps its solver from converging.
"""

import numpy as np

from skbm._inference.undirected import Machine
from skbm._learn.data import TrainingData
from skbm._learn.init import COLUMN_COUPLING
from skbm._learn.state import Progress
from skbm._ops import Array

_ROWS = 512
#: Bounds on the summed variance of the learned features.
_LEAST_VARIANCE, _MOST_VARIANCE = 5, 50


def location_and_scale(
    machine: Machine, data: TrainingData, progress: Progress
) -> tuple[Array, Array]:
    """Return each unit's least mean on typical rows, and a factor for what lies above that.

    A unit that follows a column gets that column's variance. The learned ones get equal shares
    of a total that grows with the columns.
    """
    # The chains stand in for rows that a small chunk of a stream lacks.
    rows = np.concatenate([data.typical(_ROWS), *map(np.asarray, progress.chains[:1])])
    means, n = np.asarray(machine.rough_means(rows)[0], np.float64), progress.n_column_units
    variances = (machine.variance * (2 / data.spans) ** 2)[data.units.starts]
    total = min(_MOST_VARIANCE, (_LEAST_VARIANCE + variances.sum()) * (0.6 if n else 1.5))
    deviations = means[:, n:].std(axis=0)
    scale = np.sqrt(total / len(deviations)) / (deviations + 0.01 * deviations.mean() + 1e-3)
    return means.min(axis=0), np.r_[np.full(n, 1.1 / COLUMN_COUPLING), scale]
