"""Tell a matrix of ratings, and read its observed cells without making it dense."""

import numpy as np
from scipy import sparse

from skbm import _ops as ops
from skbm._data.frames import Table
from skbm._inference.linear import observed_cells

_LEAST_COLUMNS, _MOST_OBSERVED = 20, 0.3
#: Flags count as ratings only where they are too few for binary units to learn from.
_MOST_OBSERVED_FLAGS = 0.02
#: A shared scale has few values, or few columns vary by less than this share of its deviation.
_MOST_GRADES, _LEAST_DEVIATION = 12, 0.2


def observed(table: Table, rows: slice = slice(None)) -> sparse.csr_array:
    """Return a matrix that stores just the cells of some rows that are not missing."""
    start, stop, _ = rows.indices(table.values.shape[0])
    if table.absent_is_missing:
        return sparse.csr_array(table.values[start:stop], dtype=np.float64)
    blocks = ops.blocks(stop - start, table.values.shape[1])
    parts = [table.dense(slice(start + at.start, start + at.stop)) for at in blocks]
    return sparse.vstack(list(map(observed_cells, parts)), "csr")


def holds_ratings(table: Table) -> bool:
    """Whether most cells are missing, and the others are numbers on one scale."""
    n_rows, n_columns = table.values.shape
    if n_columns < _LEAST_COLUMNS or table.labels or table.categorical:
        return False
    if table.absent_is_missing:
        n_observed = table.values.nnz
    elif table.values.dtype.kind != "f" or sparse.issparse(table.values):
        return False
    else:
        # A glance spares most tables a whole pass.
        if np.isnan(table.values[:: n_rows // 100 + 1]).mean() < _MOST_OBSERVED:
            return False
        blocks = map(table.dense, ops.blocks(n_rows, n_columns))
        n_observed = sum(np.count_nonzero(block == block) for block in blocks)
    if not 0 < n_observed < _MOST_OBSERVED * n_rows * n_columns:
        return False
    cells = observed(table)
    if not np.isfinite(cells.data).all() or not cells.data.std():
        return False
    n_values = len(np.unique(cells.data))
    if n_values <= _MOST_GRADES:
        return n_values > 2 or n_observed < _MOST_OBSERVED_FLAGS * n_rows * n_columns
    scores = (cells.data - cells.data.mean()) / cells.data.std()
    counts, sums, squares = (np.bincount(cells.indices, scores**power) for power in range(3))
    variances = ((squares - sums**2 / counts.clip(1)) / counts.clip(1))[counts >= 8]
    return not len(variances) or bool(np.quantile(variances, 0.1) > _LEAST_DEVIATION**2)
