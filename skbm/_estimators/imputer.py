"""A transformer that fills missing cells with any of the generative models."""

from typing import Any, Self

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin, clone
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from skbm._data.declarations import declared_kinds
from skbm._data.frames import frame_library, read_table
from skbm._data.refusals import why_not_categories
from skbm._data.rows import weighted_rows
from skbm._data.schema import MOST_CATEGORIES
from skbm._data.writing import columns_of, with_columns
from skbm._estimators.generative import Generative
from skbm._estimators.parameters import FLAG
from skbm._estimators.rbm import RestrictedBoltzmannMachine


class BoltzmannImputer(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):
    """Fill missing cells from a model of the whole row, as a pipeline step.

    Dates, free text and identifiers that are text are left out of the model, and handed back
    as they came, missing cells included.

    Parameters
    ----------
    estimator : skbm estimator, default=None
        The model to fit; by default a `RestrictedBoltzmannMachine`.
    sample_posterior : bool, default=False
        Draw the fills instead of giving the best guess. Each call of `transform` draws
        afresh, so calling it repeatedly gives multiple imputation.
    random_state : int, RandomState or None, default=None
        If given, it replaces the estimator's own.

    Attributes
    ----------
    estimator_ : skbm estimator
        The fitted model.
    passthrough_columns_ : list of int
        Positions of the columns that are handed back untouched.
    n_features_in_ : int
        Number of columns.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if they are all strings.

    See Also
    --------
    RestrictedBoltzmannMachine : One hidden layer, with no couplings within a layer.
    sklearn.impute.IterativeImputer : Fits one regression for each column.
    sklearn.impute.KNNImputer : Fills cells from the nearest rows.

    References
    ----------
    - Rubin, D. B. (1976). Inference and missing data. Biometrika, 63(3).
    - Salakhutdinov, R., Mnih, A. and Hinton, G. E. (2007). Restricted Boltzmann machines for
      collaborative filtering. ICML.

    Examples
    --------
    >>> from skbm import BoltzmannImputer
    >>> X = [["rain", "coat"], ["sun", "hat"]] * 50 + [["rain", None]]
    >>> BoltzmannImputer(random_state=0).fit_transform(X)[-1].tolist()
    ['rain', 'coat']
    """

    def __init__(
        self,
        estimator: Generative | None = None,
        *,
        sample_posterior: bool = False,
        random_state: Any = None,
    ) -> None:
        self.estimator = estimator
        self.sample_posterior = sample_posterior
        self.random_state = random_state

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    @property
    def n_features_in_(self) -> int:
        return self.estimator_.n_features_in_

    @property
    def feature_names_in_(self) -> Any:
        return self.estimator_.feature_names_in_

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit the model to the cells that are present.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            Numbers or text, with or without missing cells.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_samples,), default=None
            Weight of each row.

        Returns
        -------
        self : object
            The fitted imputer.
        """
        FLAG.check("sample_posterior", self.sample_posterior)
        model = RestrictedBoltzmannMachine() if self.estimator is None else clone(self.estimator)
        if not isinstance(model, Generative):
            raise TypeError(f"estimator must be a generative model from skbm; got {model!r}.")
        if self.random_state is not None:
            model.set_params(random_state=self.random_state)
        skipped = _columns_to_skip(X, model.visible_units, sample_weight)
        self.estimator_ = model.fit(_blanked(X, skipped), sample_weight=sample_weight)
        self.passthrough_columns_ = skipped
        return self

    def transform(self, X: Any) -> Any:
        """Return a copy of `X` with its missing cells filled.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            Rows.

        Returns
        -------
        X_filled : same type as `X`
            The same columns, with the missing cells of the modelled ones filled.
        """
        check_is_fitted(self)
        skipped = self.passthrough_columns_
        if skipped:
            X = X if frame_library(X) else np.array(X, dtype=object, ndmin=2)
            validate_data(self.estimator_, X, reset=False, skip_check_array=True)
        filled = self.estimator_.impute(_blanked(X, skipped), draw=self.sample_posterior)
        if skipped:
            originals = columns_of(X)
            filled = with_columns(filled, {at: originals[at] for at in skipped})
        # A frame's own names would contradict get_feature_names_out if fit saw none.
        unnamed = frame_library(filled) and not hasattr(self, "feature_names_in_")
        return nw.from_native(filled, eager_only=True).to_numpy() if unnamed else filled

    def __setstate__(self, state: dict[str, Any]) -> None:
        # Models saved by 0.2.0 modelled every column.
        super().__setstate__(
            {"passthrough_columns_": []} | state if "estimator_" in state else state
        )


def _columns_to_skip(X: Any, visible_units: object, sample_weight: ArrayLike | None) -> list[int]:
    """Return the positions of dates, identifiers and free text."""
    holds_objects = isinstance(X, np.ndarray) and X.dtype.kind in "OU"
    if not (frame_library(X) or holds_objects or isinstance(X, list | tuple)):
        return []
    table = read_table(X, allow_dates=True)
    skipped = [at for at, cell_type in table.cell_types.items() if cell_type == "date"]
    if table.labels or table.categorical:
        kinds, rows = declared_kinds(visible_units, table)[0], weighted_rows(table, sample_weight)
        for at in {*table.labels, *table.categorical}:
            values = table.values[rows.index, at]
            present = ~np.isnan(values)
            levels = np.unique(values[present])
            if at in table.categorical:
                is_skipped = len(levels) > MOST_CATEGORIES
            else:
                labels = [table.labels[at][int(code)] for code in levels]
                cause = why_not_categories(labels, rows.count(present))
                # Numbers stored as text are a mistake to report, and the model's fit does.
                is_skipped = cause != "numbers" and (bool(cause) or len(levels) > MOST_CATEGORIES)
            if is_skipped and kinds[at] != "categorical":
                skipped.append(at)
    if len(skipped) == table.values.shape[1]:
        raise ValueError("X has only dates, identifiers and free text: there is nothing to model.")
    return sorted(skipped)


def _blanked(X: Any, columns: list[int]) -> Any:
    """Empty some columns. They then get no units, and the others keep their positions."""
    return with_columns(X, dict.fromkeys(columns, np.full(len(X), np.nan))) if columns else X
