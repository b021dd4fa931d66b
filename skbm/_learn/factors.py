"""Fit linear hidden units to a mostly missing matrix, by variational Bayes.

Rows and columns each have a Gaussian posterior over their factors (Ilin and Raiko 2010). The
columns' prior is learned with them, so there is no rate or penalty to tune, and factors that the
data cannot support fade away.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from skbm import _ops as ops
from skbm._inference.linear import packed, pattern, unpacked
from skbm._ops import Array
from skbm._ops.workers import Workers

MOST_FACTORS = 16
_MOST_ITER, _LEAST_ITER, _TOLERANCE = 60, 12, 5e-5
#: Observed cells times iterations that an automatic run may spend.
_BUDGET = 4e7
#: Iterations before the prior is learned. Any sooner, it would erase factors that are still random.
_SETTLING = 4
#: Keeps a trend among equally popular columns from being carried out to an empty one.
_SLOPE_PENALTY = 50


class Factors(NamedTuple):
    """``cell = location + scale * (coupling @ hidden + noise)``, in the form of a machine."""

    location: Array
    scale: Array
    coupling: Array
    n_iter: int


def fit_factors(
    cells: sparse.csr_array,
    weights: Array,
    n_factors: int,
    n_iter: int | None,
    seed: int,
    workers: Workers,
) -> Factors:
    """Fit the stored `cells`, whose rows have these `weights`."""
    shares = weights.repeat(np.diff(cells.indptr))
    centre = np.average(cells.data, weights=shares)
    unit = np.sqrt(np.average((cells.data - centre) ** 2, weights=shares)) or 1.0
    cells, total = pattern(cells, (cells.data - centre) / unit), shares.sum()
    counts = np.bincount(cells.indices, shares, cells.shape[1])
    # Columns that many rows have, such as popular films, tend to differ from the others.
    # Columns count by how much is known of them: the others would only echo the prior.
    trust = counts / (counts + 10)
    popularity = np.log1p(counts) - np.average(np.log1p(counts), weights=trust)
    slopes = trust * popularity / (trust @ popularity**2 + _SLOPE_PENALTY)
    # A column's first weight is its bias. The second starts as the rows' own level.
    size = min(n_factors, MOST_FACTORS) + 1
    prior_means = np.zeros((len(counts), size))
    prior_means[:, 1] = 0.4
    prior, noise = np.diag(np.r_[0.2, np.full(size - 1, 0.3 / size)]), 0.5
    means = prior_means + np.random.default_rng(seed).normal(0, 0.1, prior_means.shape)
    moments = means[:, :, None] * means[:, None]
    most = n_iter or int(np.clip(_BUDGET / cells.nnz, _LEAST_ITER, _MOST_ITER))
    with workers.bar("Factors", most, "iteration", at_once=True) as bar:
        for n_done in range(1, most + 1):
            gram, pull = _row_statistics(cells, weights, means, moments, noise)
            precision = np.linalg.inv(prior)
            covariances = np.linalg.inv(gram / noise + precision)
            means = (covariances @ (pull / noise + prior_means @ precision)[..., None])[..., 0]
            moments = covariances + means[:, :, None] * means[:, None]
            errors = total - 2 * np.vdot(means, pull) + np.vdot(moments, gram)
            earlier, noise = noise, max(errors / total, 1e-4)
            prior_means = trust @ means / trust.sum() + np.outer(popularity, slopes @ means)
            if n_done > _SETTLING:
                gaps = means - prior_means
                prior = (gaps.T * trust @ gaps + np.tensordot(trust, covariances, 1)) / trust.sum()
            bar.advance()
            if not n_iter and n_done >= _LEAST_ITER and abs(noise - earlier) < _TOLERANCE * noise:
                break
    # Doubt about a column's weights adds to its noise.
    scale = np.sqrt(noise + np.trace(covariances, axis1=1, axis2=2))
    directions, strengths, _ = np.linalg.svd(means[:, 1:] / scale[:, None], full_matrices=False)
    directions *= np.where(directions.sum(axis=0) < 0, -1, 1)
    # A machine with these couplings has the covariance I + directions strengths**2 directions'.
    coupling = directions * (strengths / np.sqrt(1 + strengths**2))
    return Factors(centre + unit * means[:, 0], unit * scale, coupling, n_done)


def _row_statistics(
    cells: sparse.csr_array, weights: Array, means: Array, moments: Array, noise: float
) -> tuple[Array, Array]:
    """Infer each row's factors z, with a 1 in front; return each column's sums of z z' and x z."""
    size, triangles = means.shape[1], packed(moments)
    gram, pull = np.zeros_like(triangles), np.zeros_like(means)
    for block in ops.blocks(cells.shape[0], size**2, 2**22):
        some, shares = cells[block], weights[block, None]
        sums = unpacked(pattern(some) @ triangles) / noise
        covariances = np.linalg.inv(sums[:, 1:, 1:] + np.eye(size - 1))
        factors = covariances @ (some @ means / noise - sums[:, 0])[:, 1:, None]
        factors = np.c_[np.ones(len(factors)), factors[..., 0]]
        products = factors[:, :, None] * factors[:, None]
        products[:, 1:, 1:] += covariances
        gram += pattern(some).T @ (packed(products) * shares)
        pull += some.T @ (factors * shares)
    return unpacked(gram), pull
