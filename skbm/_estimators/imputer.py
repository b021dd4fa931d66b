"""A transformer that fills missing cells with any of the generative models."""

from collections.abc import Hashable
from typing import Any, Self

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags

from skbm._data.distribution import CellDistribution
from skbm._data.frames import frame_library, read_table
from skbm._data.rows import bootstrap_weights
from skbm._data.writing import appended, columns_of, with_columns
from skbm._estimators.completing import Completing
from skbm._estimators.docs import shared_docs
from skbm._estimators.parameters import FLAG, Data, Seed
from skbm._estimators.tabular import draw_seed
from skbm._estimators.wrapping import Wrapping, blanked
from skbm._ops import Array


@shared_docs
class BoltzmannImputer(OneToOneFeatureMixin, TransformerMixin, Wrapping):
    """Fill missing cells from a model of the whole row, as a pipeline step.

    Dates, free text and identifiers that are text are left out of the model, and handed back
    as they came, missing cells included. So is a column that had no values in `fit`.

    Parameters
    ----------
    {wrapped}
    {missing_values}
    sample_posterior : bool, default=False
        Draw the fills instead of giving the best guess. `fit` then also draws the model's
        parameters, by giving the rows random weights. For multiple imputation, call
        `fit_transform` once for each of several values of `random_state`.
    add_indicator : bool, default=False
        Append a 0/1 column for each column that had missing cells in `fit`, named
        ``"missingindicator_"`` and that column's name.
    random_state : int, RandomState or None, default=None
        If given, it replaces the estimator's own.

    Attributes
    ----------
    {wrapped_attributes}
    indicator_columns_ : list of int
        Positions of the columns that have an indicator.
    {names}

    See Also
    --------
    NADE : The default model.
    sklearn.impute.IterativeImputer : Fits one regression for each column.
    sklearn.impute.KNNImputer : Fills cells from the nearest rows.

    References
    ----------
    - Rubin, D. B. (1981). The Bayesian bootstrap. The Annals of Statistics, 9(1).
    - Rubin, D. B. (1987). Multiple Imputation for Nonresponse in Surveys. Wiley.

    Examples
    --------
    >>> from skbm import BoltzmannImputer
    >>> X = [["rain", "coat"], ["sun", "hat"]] * 50 + [["rain", None]]
    >>> BoltzmannImputer(random_state=0).fit_transform(X)[-1].tolist()
    ['rain', 'coat']
    """

    def __init__(
        self,
        estimator: Completing | None = None,
        *,
        missing_values: float = np.nan,
        sample_posterior: bool = False,
        add_indicator: bool = False,
        random_state: Seed = None,
    ) -> None:
        self.estimator = estimator
        self.missing_values = missing_values
        self.sample_posterior = sample_posterior
        self.add_indicator = add_indicator
        self.random_state = random_state

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def fit(self, X: Data, y: ArrayLike | None = None, sample_weight: Any = None) -> Self:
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
        FLAG.check("add_indicator", self.add_indicator)
        model, skipped = self._new_model(X, sample_weight, self.missing_values)
        X = blanked(X, skipped)
        if self.sample_posterior:
            rng = np.random.default_rng(draw_seed(model.random_state))
            sample_weight = bootstrap_weights(read_table(X), sample_weight, rng)
        model.fit(X, sample_weight=sample_weight)
        incomplete = model._read(X).incomplete_columns() if self.add_indicator else []
        self.estimator_, self.passthrough_columns_ = model, skipped
        self.indicator_columns_ = [at for at in incomplete if at not in skipped]
        return self

    def transform(self, X: Data) -> Any:
        """Return a copy of `X` with its missing cells filled.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            Rows.

        Returns
        -------
        X_filled : same type as `X`
            The same columns, with the missing cells of the modelled ones filled, and then any
            indicators.
        """
        modelled, skipped = self._modelled(X), self.passthrough_columns_
        filled = self.estimator_.impute(modelled, draw=self.sample_posterior)
        if skipped:
            originals = columns_of(X if frame_library(X) else np.array(X, dtype=object, ndmin=2))
            filled = with_columns(filled, {at: originals[at] for at in skipped})
        # A frame's own names would contradict get_feature_names_out if fit saw none.
        if frame_library(filled) and not hasattr(self, "feature_names_in_"):
            filled = nw.from_native(filled, eager_only=True).to_numpy()
        if not self.indicator_columns_:
            return filled
        table = self.estimator_._read(modelled)
        cells = table.columns(np.arange(table.values.shape[0]), self.indicator_columns_)
        names = self.get_feature_names_out()[self.n_features_in_ :]
        return appended(filled, names.tolist(), cells != cells)

    def cell_distribution(self, X: Data, column: Hashable) -> CellDistribution:
        """Return the distribution of one column in each row, given the row's other cells.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            Rows. What they hold in `column` is ignored.
        column : str or int
            The column's name or position.

        Returns
        -------
        distribution : CellDistribution
            Values and their probabilities, with ``mean()``, ``std()`` and ``quantile(q)``.
        """
        modelled = self._modelled(X)
        return self.estimator_.cell_distribution(modelled, column)

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> Array:
        """Return the names of the columns, and then of any indicators.

        Parameters
        ----------
        input_features : array-like of str, default=None
            Names of the input columns, which must match any that `fit` saw.

        Returns
        -------
        names : ndarray of str
            One name an output column.
        """
        names = super().get_feature_names_out(input_features).tolist()
        indicators = [f"missingindicator_{names[at]}" for at in self.indicator_columns_]
        return np.array(names + indicators, object)

    def __setstate__(self, state: dict[str, Any]) -> None:
        # Earlier releases had no indicators, and 0.2.0 modelled every column.
        fitted: dict[str, Any] = {"passthrough_columns_": [], "indicator_columns_": []}
        super().__setstate__(
            {"add_indicator": False, "missing_values": np.nan}
            | (fitted if "estimator_" in state else {})
            | state
        )
