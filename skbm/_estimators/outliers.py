"""An outlier detector that says which cells make a row odd."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import OutlierMixin

from skbm._data.distribution import CellDistribution
from skbm._data.encoding import Encoded
from skbm._data.frames import Table
from skbm._data.rows import weighted_rows
from skbm._estimators.completing import Completing
from skbm._estimators.docs import shared_docs
from skbm._estimators.parameters import AUTO, Data, Seed, number
from skbm._estimators.wrapping import Wrapping, blanked
from skbm._inference.surprise import surprise
from skbm._ops import Array

_CONTAMINATION = number("a number above 0 and at most 0.5", lambda value: 0 < value <= 0.5) | AUTO
#: Bandwidths, in a column's deviations, for a cell given the others and for the cell alone.
_IN_CONTEXT, _ALONE = 0.4, 0.2
#: Columns that are extreme together explain each other, so a cell also counts on its own.
_WEIGHT_ALONE = 0.3
_TYPICAL_ROWS = 2000


@shared_docs
class BoltzmannOutlierDetector(OutlierMixin, Wrapping):
    """Find rows whose cells are surprising, given the rest of the row.

    A row's score is minus the sum of its cells' surprises, each measured from what is typical of
    its column. A missing cell counts as typical, so it makes a row neither odd nor normal. Dates,
    free text and identifiers that are text are ignored.

    Parameters
    ----------
    {wrapped}
    contamination : float or "auto", default="auto"
        The share of the training rows that `predict` calls outliers, up to 0.5. "auto" sets the
        threshold 1.5 interquartile ranges below their lower quartile.
    random_state : int, RandomState or None, default=None
        If given, it replaces the estimator's own.

    Attributes
    ----------
    {wrapped_attributes}
    offset_ : float
        The score below which a row is an outlier.
    {names}

    See Also
    --------
    NADE : The default model.
    sklearn.ensemble.IsolationForest : Scores rows by how soon random cuts isolate them.

    Examples
    --------
    >>> from skbm import BoltzmannOutlierDetector
    >>> X = [[*pair, day] for pair in (("rain", "coat"), ("sun", "hat")) for day in range(50)]
    >>> detector = BoltzmannOutlierDetector(random_state=0).fit(X)
    >>> detector.predict([["sun", "hat", 20], ["sun", "coat", 20]]).tolist()
    [1, -1]
    >>> int(detector.score_cells([["sun", "hat", 500]]).argmin())
    2
    """

    #: For each modelled column: its position, its deviation (0 for labels), and its distribution.
    _columns: list[tuple[int, float, Array]]
    _typical: Array

    def __init__(
        self,
        estimator: Completing | None = None,
        contamination: float | str = "auto",
        *,
        random_state: Seed = None,
    ) -> None:
        self.estimator = estimator
        self.contamination = contamination
        self.random_state = random_state

    def fit(self, X: Data, y: ArrayLike | None = None, sample_weight: Any = None) -> Self:
        """Fit the model, and set the threshold.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            Rows that are all or mostly normal, with or without missing cells.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_samples,), default=None
            Weight of each row.

        Returns
        -------
        self : object
            The fitted detector.
        """
        _CONTAMINATION.check("contamination", self.contamination)
        model, skipped = self._new_model(X, sample_weight)
        X = blanked(X, skipped)
        table = model.fit(X, sample_weight=sample_weight)._blocks(X).table
        rows = weighted_rows(table, sample_weight)
        most = _TYPICAL_ROWS if self.contamination == "auto" else table.values.shape[0]
        numbers = rows.evenly(min(rows.epoch_size, max(most, _TYPICAL_ROWS)))
        sample = Table(table.dense(numbers), labels=table.labels)
        columns = _own_distributions(model, sample)
        surprises = _surprises(model, columns, sample)
        typical = np.nansum(surprises, axis=0) / (surprises == surprises).sum(axis=0).clip(1)
        scores = np.nansum(typical - surprises, axis=1)
        if self.contamination == "auto":
            lower, upper = np.quantile(scores, [0.25, 0.75])
            # The margin keeps rows that all score alike from falling below by rounding.
            offset = lower - max(1.5 * (upper - lower), 0.1)
        else:
            offset = np.quantile(scores, float(self.contamination))
        self.estimator_, self.passthrough_columns_, self.offset_ = model, skipped, float(offset)
        self._columns, self._typical = columns, typical
        return self

    def score_cells(self, X: Data) -> Array:
        """Return each cell's part of `score_samples`. The lowest make the row odd.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            Rows.

        Returns
        -------
        scores : ndarray of shape (n_samples, n_features)
            Nats above what is typical of the column; 0 for a missing cell.
        """
        modelled = self._modelled(X)
        surprises = _surprises(self.estimator_, self._columns, self.estimator_._read(modelled))
        return np.nan_to_num(self._typical - surprises)

    def score_samples(self, X: Data) -> Array:
        """Return how normal each row is. Typical rows score about 0, and odd ones lower.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            Rows.

        Returns
        -------
        scores : ndarray of shape (n_samples,)
            One value a row.
        """
        return self.score_cells(X).sum(axis=1)

    def decision_function(self, X: Data) -> Array:
        """Return `score_samples` less `offset_`, which is negative for outliers.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            Rows.

        Returns
        -------
        scores : ndarray of shape (n_samples,)
            One value a row.
        """
        return self.score_samples(X) - self.offset_

    def predict(self, X: Data) -> Array:
        """Return -1 for outliers, and 1 for other rows.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            Rows.

        Returns
        -------
        labels : ndarray of shape (n_samples,)
            One value a row.
        """
        return np.where(self.decision_function(X) < 0, -1, 1)


def _own_distributions(model: Completing, sample: Table) -> list[tuple[int, float, Array]]:
    columns, described = [], model._encoding.columns
    modelled = np.flatnonzero(model._encoding.has_values).tolist()
    for at, values in zip(modelled, model._conditionals(modelled)[0], strict=True):
        cells = sample.dense((slice(None), slice(at, at + 1)))
        nearest = ((values[1:] + values[:-1]) / 2).searchsorted(cells[cells == cells])
        counts = np.bincount(nearest, minlength=len(values)) + 1e-3 / len(values)
        own = CellDistribution(values, counts[None] / counts.sum())
        is_number = described[at].between and described[at].kind != "categorical"
        columns.append((at, float(own.std()[0]) * is_number, own.probabilities))
    return columns


def _surprises(model: Completing, columns: list[tuple[int, float, Array]], table: Table) -> Array:
    """Return the surprise of each cell, or NaN if it is missing or not modelled."""
    levels, in_turn = model._conditionals([at for at, *_ in columns])

    def compute(block: Encoded) -> Array:
        result = np.full(block.cells.shape, np.nan)
        present = [np.flatnonzero(~np.isnan(block.cells[:, at])) for at, *_ in columns]
        for (at, deviation, own), values, rows, chances in zip(
            columns, levels, present, in_turn(block, present), strict=True
        ):
            cells = block.cells[rows, at].astype(float)
            result[rows, at] = surprise(cells, values, chances, _IN_CONTEXT * deviation)
            result[rows, at] += _WEIGHT_ALONE * surprise(cells, values, own, _ALONE * deviation)
        return result

    return model._blocks_of(table).collect(compute, shape=table.values.shape[1:], slow=True)
