"""What the classifiers share: labels in, with or without unlabelled rows, and predictions out."""

from abc import abstractmethod
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import assert_all_finite, check_consistent_length, column_or_1d

from skbm import _ops as ops
from skbm._data.frames import joined
from skbm._data.rows import Rows, checked_weights, weighted_rows
from skbm._estimators.dispatch import on_input_device
from skbm._estimators.features import Features
from skbm._estimators.fitting import Fittable
from skbm._ops import Array


class Classifying(ClassifierMixin, Features, Fittable):
    """A model whose last layer is the class."""

    classes_: Array

    @abstractmethod
    def _class_log_odds(self, inference: Any, values: Array) -> Array:
        """Return log p(class | row) up to a constant for each row."""

    def fit(
        self, X: Any, y: Any = None, sample_weight: Any = None, *, X_unlabelled: Any = None
    ) -> Self:
        """Fit the classifier.

        If it fails, the estimator stays as it was. If it is interrupted, the estimator
        keeps what it has learned so far, and ``warm_start=True`` goes on from there.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            Numbers or text, with or without missing cells.
        y : array-like of shape (n_samples,)
            The class of each row. -1 is a class like any other.
        sample_weight : array-like of shape (n_samples,), default=None
            Weight of each row. Whole numbers act exactly as repeated rows.
        X_unlabelled : same as `X`, of shape (n_unlabelled, n_features), default=None
            Further rows, whose class is unknown. Each weighs as much as an average
            labelled one. Earlier steps of a `Pipeline` do not transform them.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        return self._fit(X, sample_weight, partial=False, y=y, X_unlabelled=X_unlabelled)

    def _rows(self, X: Any, sample_weight: Any, resume: bool, **labels: Any) -> Rows:
        if labels["y"] is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None."
            )
        y = column_or_1d(ops.to_host(labels["y"]), warn=True)
        assert_all_finite(y, input_name="y")
        table = self._read(X, reset=not resume)
        check_consistent_length(range(table.values.shape[0]), y)
        targets = self._class_numbers(y, labels.get("classes"), resume)
        unlabelled = labels["X_unlabelled"]
        if unlabelled is None or not np.shape(unlabelled)[0]:
            return weighted_rows(table, sample_weight, targets)
        table = joined(table, self._read(unlabelled))
        weights, extra = checked_weights(sample_weight, len(y)), table.values.shape[0] - len(y)
        weights = np.append(weights, np.full(extra, weights.mean()))
        return weighted_rows(table, weights, np.append(targets, np.full(extra, -1)))

    def _class_numbers(self, y: Array, classes: Any, resume: bool) -> Array:
        check_classification_targets(y)
        named = np.unique(y if classes is None else ops.to_host(classes))
        if not resume:
            self.classes_ = named
        elif classes is not None and not np.array_equal(named, self.classes_):
            raise ValueError(f"classes must be {self.classes_!r}, as in the first call.")
        unknown = y[~np.isin(y, self.classes_)]
        if len(unknown):
            raise ValueError(
                f"y has the class {unknown[0]!r}, which is not among {self.classes_!r}. Call fit "
                "anew, or name every class in the first call of partial_fit."
            )
        return np.searchsorted(self.classes_, y)

    def _hidden_sizes(self) -> list[int]:
        return [*self._feature_sizes(), len(self.classes_)]

    def _output_layers(self) -> list[int]:
        return [len(self._means) - 2]

    @on_input_device
    def predict_log_proba(self, X: Any) -> Array:
        """Return the log-probability of each class.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            Rows.

        Returns
        -------
        log_probabilities : ndarray of shape (n_samples, n_classes)
            In the order of `classes_`; float32 if `X` is, else float64.
        """
        table = self._table(X)
        inference = self._inference(table.float_type)

        def compute(values: Array, _: Any) -> Array:
            return ops.log_softmax(self._class_log_odds(inference, values))

        return self._map_rows(table, table.float_type, (len(self.classes_),), compute)

    @on_input_device
    def predict_proba(self, X: Any) -> Array:
        """Return the probability of each class.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            Rows.

        Returns
        -------
        probabilities : ndarray of shape (n_samples, n_classes)
            In the order of `classes_`; float32 if `X` is, else float64.
        """
        return np.exp(ops.to_host(self.predict_log_proba(X)))

    @on_input_device
    def predict(self, X: Any) -> Array:
        """Return the likeliest class of each row.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            Rows.

        Returns
        -------
        y : ndarray of shape (n_samples,)
            Members of `classes_`.
        """
        best = ops.to_host(self.predict_log_proba(X)).argmax(axis=1)
        return self.classes_[best]


def class_shares(rows: Rows, n_classes: int) -> Array:
    """Return each class's share of the labelled weight, smoothed so that none is zero."""
    targets = rows.targets[rows.index]
    totals = np.bincount(targets + 1, rows.weights, minlength=n_classes + 1)[1:]
    n_labelled = min(rows.epoch_size * totals.sum() / rows.weights.sum(), 10**5)
    return (totals / totals.sum() * n_labelled + 1 / n_classes) / (n_labelled + 1)
