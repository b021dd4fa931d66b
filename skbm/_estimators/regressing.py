"""What the regressors share: a linear trend, and a classifier of the bins of what it leaves."""

from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtri
from sklearn.base import RegressorMixin
from sklearn.utils import Tags, check_array, check_consistent_length

from skbm import _ops as ops
from skbm._data.distribution import CellDistribution
from skbm._data.frames import Table
from skbm._data.growth import encoding_for
from skbm._data.rows import Rows, checked_weights, weighted_rows
from skbm._estimators.classifying import Classifying
from skbm._estimators.parameters import Data
from skbm._estimators.tabular import Tabular, column_attributes
from skbm._learn.trend import Trend, fit_trend
from skbm._ops import Array

_MOST_BINS, _POINTS_A_BIN = 32, 16
#: Up to three folds are fitted, until this many rows have been held out.
_LEAST_FOLDS, _MOST_FITTED, _HELD_OUT = 5, 3, 300
_LEVELS = np.linspace(0, 1, 201)
_TRUSTS = np.linspace(0, 2.5, 51)


class Regressing(RegressorMixin, Tabular):
    #: The classifier, which takes this estimator's parameters, and any that it needs besides.
    _classifier: ClassVar[type[Classifying]]
    _settings: ClassVar[dict[str, Any]] = {}

    estimators_: list[list[Classifying]]
    trust_: Array
    _trend: list[Array]
    #: For each target, (bins, points): evenly spaced quantiles of the residuals in each bin.
    _residuals: list[Array]
    #: For each target, the log of each bin's share of the rows.
    _log_shares: list[Array]
    #: For each target, the share of the held-out rows below its quantile at each of `_LEVELS`.
    _coverages: list[Array]
    _is_column: bool

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    @property
    def _width(self) -> int:
        return self._encoding.units.width

    def fit(
        self,
        X: Data,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        X_unlabelled: Data = None,
    ) -> Self:
        """Fit the regressor. If that fails, the estimator stays as it was.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            Numbers or text, with or without missing cells.
        y : array-like of shape (n_samples,) or (n_samples, n_targets)
            Targets. Each gets a machine of its own.
        sample_weight : array-like of shape (n_samples,), default=None
            Weight of each row. Whole numbers act as repeated rows.
        X_unlabelled : same as `X`, of shape (n_unlabelled, n_features), default=None
            Further rows, whose targets are unknown. Earlier steps of a `Pipeline` do not
            transform them.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        parameters = self.get_params() | self._settings
        self._classifier(**parameters)._check_parameters()
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None."
            )
        given = check_array(ops.to_host(y), ensure_2d=False, dtype=np.float64, input_name="y")
        X = _computed(X)
        table, known = self._first_read(X, fresh=True)
        n_rows = table.values.shape[0]
        check_consistent_length(range(n_rows), given)
        targets, weights = given.reshape(n_rows, -1), checked_weights(sample_weight, n_rows)
        rows = weighted_rows(table, weights)
        encoding = encoding_for(rows, self.visible_units, None, partial=False)[0]
        rows.table = encoding.aligned(table)
        trend, optimism = fit_trend(rows, encoding, targets, weights)
        blocks = ops.blocks(n_rows, encoding.units.width)
        fitted = np.concatenate([trend(encoding, rows.table.dense(block)) for block in blocks])

        def fit_classifier(bins: Array, own_weights: Array) -> Classifying:
            classifier = self._classifier(**parameters)
            return classifier.fit(X, bins, own_weights, X_unlabelled=X_unlabelled)

        parts = []
        for errors in ((targets - fitted) * optimism).T:
            places, points = _binned(errors, weights, rows.epoch_size)
            log_shares = np.log(np.bincount(places // _POINTS_A_BIN, weights) / weights.sum())
            binned = weighted_rows(rows.table, weights, places)
            parts.append((*_cross_fitted(fit_classifier, binned, log_shares), points, log_shares))
        estimators, trusts, coverages, residuals, all_log_shares = map(
            list, zip(*parts, strict=True)
        )
        attributes = {
            "estimators_": estimators,
            "trust_": np.array(trusts),
            "n_iter_": max(each.n_iter_ for own in estimators for each in own),
            "_trend": list(trend),
            "_residuals": residuals,
            "_log_shares": all_log_shares,
            "_coverages": coverages,
            "_is_column": given.ndim == 1,
        }
        self._assign(known | column_attributes(encoding) | attributes, fresh=True)
        return self

    def _distributions(self, X: Data) -> tuple[Array, list[CellDistribution]]:
        """Return the trend, and for each target the distribution of what it leaves."""
        X = _computed(X)
        blocks, trend = self._blocks(X), Trend(*self._trend)
        centres = blocks.collect(
            lambda block: trend(self._encoding, block.cells), shape=trend.intercept.shape
        )
        distributions = []
        for own, trust, points, log_shares in zip(
            self.estimators_, self.trust_, self._residuals, self._log_shares, strict=True
        ):
            log_odds = np.mean([ops.to_host(each.predict_log_proba(X)) for each in own], axis=0)
            chances = ops.softmax(log_shares + trust * (log_odds - log_shares)) / _POINTS_A_BIN
            distributions.append(CellDistribution(points.ravel(), chances.repeat(_POINTS_A_BIN, 1)))
        return centres, distributions

    def _shaped(self, by_target: Array) -> Array:
        return by_target[:, 0] if self._is_column else by_target

    def predict(self, X: Data, return_std: bool = False) -> Any:
        """Return the mean of each target given each row.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            Rows.
        return_std : bool, default=False
            Return the standard deviations too.

        Returns
        -------
        mean : ndarray of shape (n_samples,) or (n_samples, n_targets)
            Shaped as `y` was.
        std : ndarray of the same shape
            Only with `return_std`. It is that of the target, noise included.
        """
        centres, distributions = self._distributions(X)
        mean = self._shaped(centres + np.stack([each.mean() for each in distributions], axis=1))
        if not return_std:
            return mean
        return mean, self._shaped(np.stack([each.std() for each in distributions], axis=1))

    def predict_quantiles(self, X: Data, quantiles: ArrayLike = (0.05, 0.5, 0.95)) -> Array:
        """Return quantiles of each target given each row, calibrated on the held-out folds.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            Rows.
        quantiles : array-like of shape (n_quantiles,), default=(0.05, 0.5, 0.95)
            Numbers from 0 to 1. The default's outer two bound a 90% interval.

        Returns
        -------
        values : ndarray of shape (n_samples, n_quantiles) or (n_samples, n_targets, n_quantiles)
            The second if `y` had columns.
        """
        centres, distributions = self._distributions(X)
        shares = np.atleast_1d(np.asarray(quantiles, float))
        offsets = [
            each.quantile(np.interp(shares, coverage, _LEVELS, np.nan, np.nan))
            for each, coverage in zip(distributions, self._coverages, strict=True)
        ]
        return self._shaped(centres[..., None] + np.stack(offsets, axis=1))


def _cross_fitted(
    fit: Callable[[Array, Array], Classifying], rows: Rows, log_shares: Array
) -> tuple[list[Classifying], float, Array]:
    """Return classifiers that each leave out a fold, and the trust and coverage on those folds."""
    n_folds, n_table = max(_LEAST_FOLDS, rows.epoch_size // (2 * _HELD_OUT)), len(rows.targets)
    counts = np.bincount(rows.index, rows.weights, n_table) * (rows.epoch_size / rows.weights.sum())
    observations, (bins, places) = rows.evenly(rows.epoch_size), divmod(rows.targets, _POINTS_A_BIN)
    classifiers, held_out, log_odds = [], np.empty(0, int), np.empty((0, len(log_shares)))
    for fold in range(min(_MOST_FITTED, rows.epoch_size)):
        own = observations[fold::n_folds]
        left = (counts.round(9) - np.bincount(own, minlength=n_table)).clip(0)
        classifiers.append(classifier := fit(bins, left if left.any() else counts))
        blocks = classifier._blocks_of(Table(rows.table.dense(own), labels=rows.table.labels))
        held_out, log_odds = (
            np.r_[held_out, own],
            np.r_[log_odds, classifier._log_probabilities(blocks)],
        )
        if len(held_out) >= _HELD_OUT:
            break
    tempered = ops.log_softmax(log_shares + _TRUSTS[:, None, None] * (log_odds - log_shares))
    right = np.arange(len(held_out)), bins[held_out]
    # The trend alone stands unless the gain over it is more than noise.
    gains = tempered[:, *right] - tempered[0][right]
    best = (gains.mean(axis=1) - gains.std(axis=1) / np.sqrt(len(held_out))).round(9).argmax()
    chances = np.exp(tempered[best])
    ranks = chances.cumsum(axis=1)[right] - chances[right] * (
        1 - (places[held_out] + 0.5) / _POINTS_A_BIN
    )
    # A few rows say little, so some more are taken to be well calibrated.
    below = (
        np.r_[0, (ranks[:, None] < _LEVELS[1:-1]).sum(axis=0), len(ranks)] + _HELD_OUT / 3 * _LEVELS
    )
    return classifiers, float(_TRUSTS[best]), below / below[-1]


def _computed(X: Data) -> Data:
    """Fetch a Dask or foreign array once, for all the classifiers."""
    return ops.to_host(X) if ops.is_dask_array(X) or ops.is_foreign(X) else X


def _binned(errors: Array, weights: Array, n_rows: int) -> tuple[Array, Array]:
    """Return each error's place among some points: evenly spaced quantiles of each bin."""
    # Rounding keeps errors that are equal but for the order of sums in one bin.
    scale = np.sqrt(np.average(errors**2, weights=weights)) or 1.0
    values, places = np.unique((errors / scale).round(6)[weights > 0], return_inverse=True)
    masses = np.bincount(places, weights[weights > 0]) / weights.sum()
    # Normal scores resolve the bulk, and the values themselves the tails.
    along = ndtri((masses.cumsum() - masses / 2).clip(1e-3, 1 - 1e-3)) + values.clip(-6, 6)
    n_bins = min(_MOST_BINS, int(np.sqrt(n_rows)) + 2)
    cuts = np.linspace(along[0], along[-1], n_bins + 1)[1:-1]
    bins = np.unique(cuts.searchsorted(along), return_inverse=True)[1]
    shares, steps = np.bincount(bins, masses), (np.arange(_POINTS_A_BIN) + 0.5) / _POINTS_A_BIN
    points = np.interp(
        shares.cumsum()[:, None] - shares[:, None] * (1 - steps),
        masses.cumsum() - masses / 2,
        values,
    )
    nearest = ((values[1:] + values[:-1]) / 2).searchsorted(errors / scale)
    within = (masses.cumsum() - masses / 2 - (shares.cumsum() - shares)[bins]) / shares[bins]
    return ((bins + within.clip(0, 0.999)) * _POINTS_A_BIN + 1e-6).astype(int)[
        nearest
    ], points * scale
