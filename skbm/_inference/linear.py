"""A machine with Gaussian visible and hidden units, whose posteriors are exact and sparse.

It is factor analysis. Missing cells drop out of every sum, so work follows the observed ones.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from skbm import _ops as ops
from skbm._inference.particles import Particles
from skbm._inference.undirected import Machine
from skbm._model.network import States
from skbm._ops import Array, Noise


def observed_cells(visible: Array) -> sparse.csr_array:
    """Return a matrix that stores just the cells that are not NaN, zeros included."""
    is_observed = np.asarray(visible == visible)
    starts = np.r_[0, np.count_nonzero(is_observed, axis=1).cumsum()]
    cells = np.asarray(visible, np.float64)[is_observed]
    return sparse.csr_array((cells, is_observed.nonzero()[1], starts), visible.shape)


def pattern(cells: sparse.csr_array, values: Array | None = None) -> sparse.csr_array:
    """Return other values, by default ones, in the places of `cells`."""
    values = np.ones(cells.nnz) if values is None else values
    return sparse.csr_array((values, cells.indices, cells.indptr), cells.shape)


def packed(matrices: Array) -> Array:
    """Return the upper triangles of symmetric matrices, which halves the work of summing them."""
    return matrices[..., *np.triu_indices(matrices.shape[-1])]


def unpacked(triangles: Array) -> Array:
    size = int(np.sqrt(2 * triangles.shape[-1]))
    places = np.zeros((size, size), int)
    places[np.triu_indices(size)] = np.arange(triangles.shape[-1])
    return triangles.take(np.maximum(places, places.T), axis=-1)


@dataclass
class LinearMachine(Machine):
    """The biases are 0. Hidden units without couplings are left out of the algebra."""

    @cached_property
    def _active(self) -> Array:
        is_coupled = np.count_nonzero(np.asarray(self.network.coefs[0]), axis=0) > 0
        return np.flatnonzero(is_coupled | (np.arange(len(is_coupled)) == 0))

    @cached_property
    def loadings(self) -> Array:
        return np.asarray(self.network.coefs[0], np.float64)[:, self._active]

    @cached_property
    def _prior_precision(self) -> Array:
        return np.eye(len(self._active)) - self.loadings.T @ self.loadings

    def posterior(self, cells: sparse.csr_array) -> tuple[Array, Array]:
        """Return the mean and the precision of the active hidden units, row by row."""
        used, places = np.unique(cells.indices, return_inverse=True)
        cells = sparse.csr_array((cells.data, places, cells.indptr), (cells.shape[0], len(used)))
        loadings, (left, right) = self.loadings[used], np.triu_indices(len(self._active))
        products = pattern(cells) @ (loadings[:, left] * loadings[:, right])
        precisions = unpacked(products) + self._prior_precision
        return np.linalg.solve(precisions, (cells @ loadings)[..., None])[..., 0], precisions

    def widened(self, active: Array) -> Array:
        """Return all hidden units, given the active ones on the last axis."""
        hidden = np.zeros((*active.shape[:-1], self.network.units[1].width))
        hidden[..., self._active] = active
        return hidden

    def hidden_means(self, visible: Array) -> States:
        return [self.widened(self.posterior(observed_cells(visible))[0])]

    def exact_log_partition(self) -> float:
        log_volume = self.network.width * np.log(2 * np.pi)
        return float(log_volume - np.linalg.slogdet(self._prior_precision)[1]) / 2

    def particles(
        self, visible: Array, n_draws: int | None = None, rng: Noise | None = None
    ) -> Iterator[tuple[Array, Particles]]:
        """Yield exact draws of the hidden units, in mirrored pairs so that means are exact too."""
        n_pairs, visible = (n_draws or 2) // 2 or 1, np.asarray(visible)
        for block in ops.blocks(len(visible), 2 * n_pairs * self.network.width):
            yield np.arange(block.start, block.stop), self._exact(visible[block], n_pairs, rng)

    def _exact(self, visible: Array, n_pairs: int, rng: Noise | None) -> Particles:
        cells, missing = observed_cells(visible), np.isnan(visible)[:, None]
        means, precisions = self.posterior(cells)
        noise = (rng or Noise(self.seed, shared=True)).normal((len(means), n_pairs, means.shape[1]))
        deviations = np.asarray(noise) @ np.linalg.inv(np.linalg.cholesky(precisions))
        active = means[:, None] + np.concatenate([deviations, -deviations], axis=1)
        log_weights = (
            np.vecdot(means, cells @ self.loadings)
            - np.nansum(visible**2, axis=1)
            - np.linalg.slogdet(precisions)[1]
            + (missing.sum(axis=(1, 2)) + self.network.units[1].width) * np.log(2 * np.pi)
        ) / 2 - np.log(2 * n_pairs)
        return Particles(
            log_weights[:, None].repeat(2 * n_pairs, axis=1),
            [np.nan_to_num(visible)[:, None], self.widened(active)],
            self.network.units,
            {0: missing},
            lambda _: active @ self.loadings.T,
        )

    def gibbs(self, visible: Array, n_steps: int, rng: Noise) -> States:
        return super().gibbs(visible.astype(np.float64), n_steps, rng)

    def sample(self, given: Array, n_samples: int, rng: Noise, n_sweeps: int) -> Array:
        rows = np.asarray(given).repeat(n_samples, axis=0)
        for at, particles in self.particles(rows, None, rng):
            rows[at] = particles.draw_visible(1, rng)[:, 0]
        return rows
