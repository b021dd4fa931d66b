"""A multivariate normal that is fitted to incomplete rows, and conditioned on any cells exactly."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from skbm import _ops as ops
from skbm._ops import Array

_MOST_ITER, _TOLERANCE = 40, 2e-3
#: Missing sets are padded to a multiple of this, so that many are solved in one call.
_PADDING = 6
#: Strengths of shrinkage, in rows, among which held-out rows choose.
_STRENGTHS = np.r_[0, 3.0 ** np.arange(8)]
#: The least by which the mean chi-square of partial correlations is taken to exceed chance.
_LEAST_SIGNAL = 0.1


@dataclass
class JointGaussian:
    mean: Array
    precision: Array

    @cached_property
    def _padded(self) -> Array:
        """The precision, with independent variables added to pad missing sets with."""
        width = len(self.mean)
        padded = np.eye(width + _PADDING)
        padded[:width, :width] = self.precision
        return padded

    def _solved(self, values: Array) -> Iterator[tuple[Array, Array, Array, Array]]:
        """Yield rows, their missing places, and the deviations and covariances expected there."""
        missing, width = np.isnan(values), self._padded.shape[0]
        counts = missing.sum(axis=1)
        sizes = -(-counts // _PADDING) * _PADDING
        flags = np.concatenate([missing, np.arange(_PADDING) < (sizes - counts)[:, None]], axis=1)
        pulls = np.where(missing, 0, self.mean - values) @ self._padded[: len(self.mean)]
        for size in np.unique(sizes[sizes > 0]).tolist():
            group = np.flatnonzero(sizes == size)
            is_shared = (flags[group] == flags[group[0]]).all()
            for block in ops.blocks(len(group), size if is_shared else size**2):
                rows = group[block]
                at = flags[rows[:1] if is_shared else rows].nonzero()[1].reshape(-1, size)
                covariance = np.linalg.inv(self._padded.take(at[..., None] * width + at[:, None]))
                pull = pulls[rows[:, None], at].reshape(len(at), -1, size)
                yield rows[:, None], at, (pull @ covariance).reshape(-1, size), covariance

    def conditional(self, values: Array) -> tuple[Array, Array]:
        """Return the rows with their NaN cells' means, and those cells' variances (1 elsewhere)."""
        deviations, variances = np.ones((2, len(values), len(self._padded)))
        for rows, at, deviation, covariance in self._solved(values):
            deviations[rows, at], variances[rows, at] = deviation, covariance.diagonal(0, 1, 2)
        means = np.where(np.isnan(values), self.mean + deviations[:, :-_PADDING], values)
        return means, variances[:, :-_PADDING]

    def _moments(self, values: Array) -> Array:
        """Return the expected sum of outer products of the rows, each with a 1 appended."""
        width = len(self._padded)
        deviations, doubt = np.zeros((len(values), width)), np.zeros(width**2)
        for rows, at, deviation, covariance in self._solved(values):
            deviations[rows, at] = deviation
            pairs = (at[..., None] * width + at[:, None]).ravel()
            doubt += np.bincount(pairs, covariance.ravel(), width**2) * (len(rows) / len(at))
        filled = np.where(np.isnan(values), self.mean + deviations[:, :-_PADDING], values)
        filled = np.c_[filled, np.ones(len(filled))]
        moments = filled.T @ filled
        moments[:-1, :-1] += doubt.reshape(width, width)[:-_PADDING, :-_PADDING]
        return moments

    @classmethod
    def _of(cls, moments: Array, prior: Array) -> "JointGaussian":
        n_rows = max(moments[-1, -1], 1)
        mean = moments[-1, :-1] / n_rows
        covariance = (moments[:-1, :-1] + prior) / n_rows - np.outer(mean, mean)
        return cls(mean, np.linalg.inv(covariance))

    def _residual_covariance(self, same: Array) -> Array:
        """Return the covariance within each group of variables, given all other groups."""
        return np.linalg.inv(self.precision * same)

    def _squared_errors(self, moments: Array, same: Array) -> Array:
        """Return the errors of predicting each variable from the other groups, in some rows."""
        residuals = self._residual_covariance(same) @ self.precision
        residuals = np.c_[residuals, -residuals @ self.mean]
        return np.vecdot(residuals @ moments, residuals)

    @classmethod
    def fit(
        cls, folds: list[Array], groups: Array, ridge: Array, optional: Array
    ) -> tuple["JointGaussian", list["JointGaussian"]]:
        """Fit all folds by EM, and return that fit with one that leaves out each fold.

        `ridge` is added to each variable's sum of squares. So is a multiple of what the other
        `groups` leave unexplained, which shrinks weak relations and spares nearly exact ones.
        `optional` variables are shrunk further, the less they say about other groups.
        """
        values = np.concatenate(folds)
        present = np.count_nonzero(values == values, axis=0).clip(1)
        mean = np.nansum(values, axis=0) / present
        variance = (np.nansum((values - mean) ** 2, axis=0) + ridge) / present
        model = cls(mean, np.diag(1 / variance))
        for _ in range(_MOST_ITER if present.min(initial=len(values)) < len(values) else 0):
            earlier, model = model, cls._of(model._moments(values), np.diag(ridge))
            change = np.log(model.precision.diagonal() / earlier.precision.diagonal())
            if abs(change).max() < _TOLERANCE:
                break
        parts = [model._moments(fold) for fold in folds]
        total = np.sum(parts, axis=0)

        same = groups[:, None] == groups
        plain = cls._of(total, np.diag(ridge))
        # An incomplete row says about as much of a pair as the chance that it has both.
        n_pairs = np.outer(present, present) / len(values)
        diagonal = plain.precision.diagonal()
        chi_squares = n_pairs * plain.precision**2 / np.outer(diagonal, diagonal)
        signal = (chi_squares * ~same).sum(axis=1) / (~same).sum(axis=1).clip(1) - 1
        # Noise of this variance shrinks a variable's coefficients as James and Stein would.
        noise = optional / (signal.clip(_LEAST_SIGNAL) * diagonal)
        priors = [
            np.diag(ridge + len(values) * noise) + strength * plain._residual_covariance(same)
            for strength in _STRENGTHS
        ]

        def held_out_error(prior: Array) -> float:
            errors = [cls._of(total - part, prior)._squared_errors(part, same) for part in parts]
            return float(np.log(np.sum(errors, axis=0) + ridge).sum())

        prior = min(priors, key=held_out_error)
        return cls._of(total, prior), [cls._of(total - part, prior) for part in parts]
