"""How odd a cell is under a distribution."""

import numpy as np

from skbm._ops import Array

#: No label is taken to be less likely than this.
_LEAST_CHANCE = 0.003
_DEGREES_OF_FREEDOM = 3


def surprise(cells: Array, values: Array, probabilities: Array, bandwidth: float) -> Array:
    """Return minus the log of the chance of a value within about `bandwidth` of each cell.

    A plain density would count a cell as odd for missing a common value by a hair. The kernel is
    Student's, so that no single cell outweighs all others. A `bandwidth` of 0 is for labels.
    """
    gaps = cells[:, None] - values
    if not bandwidth:
        return -np.log(np.vecdot(probabilities, abs(gaps) <= 1e-6) + _LEAST_CHANCE)
    inverse = 1 / (1 + (gaps / bandwidth).clip(-1e30, 1e30) ** 2 / _DEGREES_OF_FREEDOM)
    return -np.log(np.vecdot(probabilities, inverse ** ((_DEGREES_OF_FREEDOM + 1) / 2)))
