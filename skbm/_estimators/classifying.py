"""What the classifiers share: labels in, with or without unlabelled rows, and predictions out."""

from abc import abstractmethod
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import assert_all_finite, check_consistent_length, column_or_1d

from skbm import _ops as ops
from skbm._data.encoding import Encoded
from skbm._data.frames import joined
from skbm._data.rows import Rows, checked_weights, weighted_rows
from skbm._estimators.base import Model
from skbm._estimators.blocks import Blocks
from skbm._estimators.dispatch import on_input_device
from skbm._estimators.parameters import Data
from skbm._estimators.tabular import Attributes
from skbm._learn.config import Options
from skbm._ops import Array


class Classifying(ClassifierMixin, Model):
    """A model whose last layer is the class."""

    classes_: Array

    @abstractmethod
    def _class_log_odds(self, inference: Any, values: Array) -> Array:
        """Return log p(class | row) up to a constant for each row."""

    def fit(
        self,
        X: Data,
        y: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        *,
        X_unlabelled: Data = None,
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
        return self._fit(X, y, sample_weight, partial=False, X_unlabelled=X_unlabelled)

    def _training_rows(
        self,
        X: Data,
        y: ArrayLike | None,
        sample_weight: ArrayLike | None,
        options: Options,
        client: object,
        **labels: Data,
    ) -> tuple[Rows, Attributes]:
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None."
            )
        given = column_or_1d(ops.to_host(y), warn=True)
        assert_all_finite(given, input_name="y")
        table, known = self._first_read(X, options.fresh)
        check_consistent_length(range(table.values.shape[0]), given)
        classes = self._classes(given, labels.get("classes"), options.fresh)
        known["classes_"] = ops.exported(classes)
        targets, unlabelled = np.searchsorted(classes, given), labels["X_unlabelled"]
        if unlabelled is None or not np.shape(unlabelled)[0]:
            return weighted_rows(table, sample_weight, targets), known
        columns = BaseEstimator()
        vars(columns).update(known)
        table = joined(table, self._read(unlabelled, columns if options.fresh else self))
        weights = checked_weights(sample_weight, len(given))
        extra = table.values.shape[0] - len(given)
        weights = np.append(weights, np.full(extra, weights.mean()))
        return weighted_rows(table, weights, np.append(targets, np.full(extra, -1))), known

    def _classes(self, y: Array, named: ArrayLike | None, fresh: bool) -> Array:
        check_classification_targets(y)
        found = np.unique(y if named is None else ops.to_host(named))
        classes = found if fresh else ops.to_host(self.classes_)
        if named is not None and not np.array_equal(found, classes):
            raise ValueError(f"classes must be {classes!r}, as in the first call.")
        unknown = y[~np.isin(y, classes)]
        if len(unknown):
            raise ValueError(
                f"y has the class {unknown[0]!r}, which is not among {classes!r}. Call fit "
                "anew, or name every class in the first call of partial_fit."
            )
        return classes

    def _output_layers(self) -> list[int]:
        return [len(self._means) - 2]

    @on_input_device
    def predict_log_proba(self, X: Data) -> Array:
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
        return self._log_probabilities(self._blocks(X))

    def _log_probabilities(self, blocks: Blocks) -> Array:
        inference = self._inference(blocks.table.float_type)

        def compute(block: Encoded) -> Array:
            return ops.log_softmax(self._class_log_odds(inference, block.values))

        return blocks.collect(compute, blocks.table.float_type, (self.classes_.shape[0],))

    @on_input_device
    def predict_proba(self, X: Data) -> Array:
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
    def predict(self, X: Data) -> Array:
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
        return ops.to_host(self.classes_)[best]
