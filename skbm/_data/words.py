"""Word counts. A unit says whether a word occurs; how often is independent of the rest."""

import numpy as np
from scipy import sparse

from skbm._data.rows import Rows
from skbm._ops import Array

_LEAST_COLUMNS, _MOST_PRESENT, _SURELY_SPARSE = 100, 0.25, 0.05
#: Most words that occur in a document occur once, which is not so of grey pixels.
_LEAST_SINGLE = 0.4
_MOST_ROWS, _MOST_CELLS = 2000, 2**23


def _sample(rows: Rows) -> Array:
    n_rows = min(rows.epoch_size, _MOST_ROWS, max(100, _MOST_CELLS // len(rows.low)))
    return rows.table.dense(rows.evenly(n_rows))


def holds_words(rows: Rows, between: Array) -> bool:
    """Whether a table is like word counts or TF-IDF. `between`: columns of over two values."""
    table = rows.table
    if len(between) < _LEAST_COLUMNS or not between.any() or table.labels or table.categorical:
        return False
    if not (rows.low >= 0).all():
        return False
    cells = _sample(rows).astype(np.float32)
    share = np.count_nonzero(cells > 0) / np.count_nonzero(cells == cells)
    cells = np.nan_to_num(cells)
    if not 0 < share < _MOST_PRESENT:
        return False
    # One-hot columns beside a few measurements are a table, not a text.
    if (np.count_nonzero(cells, axis=0)[between] > len(cells) / 2).mean() > 0.5:
        return False
    is_single = cells == np.where(cells > 0, cells, np.inf).min(axis=0)
    used = cells[cells.any(axis=1)]
    is_normalised = any(np.allclose(np.linalg.norm(used, order, 1), 1, 1e-3) for order in (1, 2))
    is_bursty = is_single.sum() > _LEAST_SINGLE * np.count_nonzero(cells)
    return bool(is_normalised or is_bursty or share < _SURELY_SPARSE)


def amounts(rows: Rows) -> tuple[Array, float]:
    """Return each column's mean where it is positive, and 1 if the values are whole, else 0."""
    cells = sparse.csr_array(np.nan_to_num(_sample(rows)), dtype=np.float64)
    overall = cells.data.mean() if cells.nnz else 1.0
    counts, sums = (np.bincount(cells.indices, cells.data**k, len(rows.low)) for k in (0, 1))
    step = float((cells.data == cells.data.round()).all())
    return np.maximum((sums + overall) / (counts + 1), 1.01 * step), step


def log_density(cells: Array, means: Array, step: float) -> Array:
    """Return each row's log p(amounts | which words occur): geometric, or else exponential."""
    rows, columns = np.nonzero(cells > 0)
    values, means = cells[rows, columns], means[columns]
    terms = (values - 1) * np.log1p(-1 / means) if step else -values / means
    return np.bincount(rows, terms - np.log(means), len(cells))


def draw(occurs: Array, means: Array, step: float, rng: np.random.Generator) -> Array:
    rows, columns = np.nonzero(occurs)
    cells = np.zeros(occurs.shape)
    cells[rows, columns] = (
        rng.geometric(1 / means[columns]) if step else rng.exponential(means[columns])
    )
    return cells


def weighted(counts: sparse.csr_array, units: Array, shares: Array) -> sparse.csr_array:
    """Return documents of length 1, with repeats damped and rare words stressed.

    `units` is about one occurrence of each word, and `shares` of the documents have it.
    """
    counts = sparse.csr_array(counts, dtype=np.float64, copy=True)
    counts.sum_duplicates()
    at = counts.indices
    counts.data = np.sqrt(np.nan_to_num(counts.data).clip(0) / units[at]) * -np.log(shares)[at]
    lengths = np.sqrt(counts.power(2).sum(axis=1))
    counts.data /= lengths.clip(1e-12).repeat(np.diff(counts.indptr))
    return counts
