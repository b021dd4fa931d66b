"""A transformer that fills missing cells with any of the generative models."""

from typing import Any, Self

from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin, clone
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from skbm._data.frames import frame_library
from skbm._estimators.generative import Generative
from skbm._estimators.parameters import FLAG
from skbm._estimators.rbm import RestrictedBoltzmannMachine


class BoltzmannImputer(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):
    """Fill missing cells from a model of the whole row, as a pipeline step.

    Parameters
    ----------
    estimator : skbm estimator, default=None
        The model to fit; by default a `RestrictedBoltzmannMachine`.
    sample_posterior : bool, default=False
        Draw the fills instead of giving the best guess. For multiple imputation, repeat
        with different values of `random_state`.
    random_state : int, RandomState or None, default=None
        If given, it replaces the estimator's own.

    Attributes
    ----------
    estimator_ : skbm estimator
        The fitted model.
    n_features_in_ : int
        Number of columns.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if they are all strings.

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
        self.estimator_ = model.fit(X, sample_weight=sample_weight)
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
            The same columns, with no cell missing.
        """
        check_is_fitted(self)
        filled = self.estimator_.impute(X, draw=self.sample_posterior)
        # A frame's own names would contradict get_feature_names_out if fit saw none.
        unnamed = frame_library(filled) and not hasattr(self, "feature_names_in_")
        return filled.to_numpy() if unnamed else filled
