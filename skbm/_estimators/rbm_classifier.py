"""A restricted Boltzmann machine over rows and their labels."""

from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from skbm._data.rows import Rows
from skbm._estimators.classifying import Classifying
from skbm._estimators.dispatch import on_own_device
from skbm._estimators.docs import shared_docs
from skbm._estimators.given import checked, given_encoding, layer_attributes
from skbm._estimators.parameters import (
    FLAG,
    POSITIVE,
    RULES,
    Categories,
    Data,
    Marginals,
    Seed,
    UnitType,
    VisibleUnits,
    integer,
    one_of,
)
from skbm._estimators.tabular import Attributes
from skbm._estimators.undirected import Undirected
from skbm._inference.labelled import marginal_class_log_odds
from skbm._inference.undirected import Machine
from skbm._learn import recipes
from skbm._learn.config import Options
from skbm._model.network import Network, States
from skbm._ops import Array
from skbm.units import Ordered, Units

_MISSING = "Missing cells (NaN) and unseen categories"


@shared_docs
class RBMClassifier(Classifying, Undirected):
    """A restricted Boltzmann machine whose hidden units also see the class.

    The hidden units sum out for each class, so `predict_proba` is exact on complete rows.
    Missing cells are marginalised. `score` is the accuracy, and `score_samples` is
    log p(row) with the class summed out.

    Parameters
    ----------
    n_components : int, default=256
        Hidden units.
    {visible_units}
    {hidden_units}
    objective : {"hybrid", "generative", "discriminative"}, default="hybrid"
        "generative" is log p(row, class), "discriminative" is log p(class | row), and
        "hybrid" adds them. A discriminative model knows nothing of p(row), so it takes no
        missing cells or unlabelled rows, and gives no samples or likelihoods.
    generative_weight : float, default=0.05
        Weight of the generative term in the hybrid objective; the other has weight 1.
    ordered_classes : bool, default=False
        Take the sorted classes for steps along a scale. Two units then stand for them all, as for
        an ordered column, so that neighbouring classes learn from each other.
    {model_moments}
    {chains}
    n_mean_field_iter : int, default=20
        Most mean-field sweeps, for rows with missing cells.
    {sparsity_target}
    {l1_penalty}
    {training}

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels.
    {layer_attributes}
    class_components_ : ndarray of shape (n_components, n_classes)
        Couplings between hidden units and classes, or the two units of ordered ones.
    intercept_class_ : ndarray of shape (n_classes,)
        Biases of the classes.
    {attributes}

    See Also
    --------
    RestrictedBoltzmannMachine : One hidden layer, with no couplings within a layer.
    DeepBeliefClassifier : A pretrained stack, fine-tuned on labels.

    References
    ----------
    - Larochelle, H. and Bengio, Y. (2008). Classification using discriminative restricted
      Boltzmann machines. ICML.

    Examples
    --------
    >>> from skbm import RBMClassifier
    >>> X, y = [[1, 1, 0], [0, 1, 1]] * 50, ["left", "right"] * 50
    >>> model = RBMClassifier(4, random_state=0).fit(X, y)
    >>> model.predict([[1, 1, 0]]).tolist()
    ['left']
    >>> model.sample(200, y="right").mean(axis=0).round()
    array([0., 1., 1.])
    """

    _rules: ClassVar = {
        **RULES,
        "n_components": integer(1),
        "algorithm": one_of("pcd", "cd", "pt"),
        "objective": one_of("hybrid", "generative", "discriminative"),
        "generative_weight": POSITIVE,
        "ordered_classes": FLAG,
    }
    _recipe = recipes.labelled

    objective: str
    ordered_classes: bool
    components_: Array
    class_components_: Array
    intercept_visible_: Array
    intercept_hidden_: Array
    intercept_class_: Array

    def __init__(
        self,
        n_components: int = 256,
        *,
        visible_units: VisibleUnits = "auto",
        missing_values: float = np.nan,
        hidden_units: UnitType = "auto",
        objective: str = "hybrid",
        generative_weight: float = 0.05,
        ordered_classes: bool = False,
        algorithm: str = "pcd",
        n_gibbs_steps: int | str = "auto",
        n_chains: int | str = "auto",
        n_temperatures: int = 8,
        n_mean_field_iter: int = 20,
        sparsity_target: float | str | None = "auto",
        l1_penalty: float = 0.0,
        learning_rate: float | str = "auto",
        optimizer: str = "auto",
        batch_size: int | str = "auto",
        n_iter: int | str = "auto",
        weight_decay: float | str = "auto",
        early_stopping: bool = True,
        validation_fraction: float = 0.1,
        warm_start: bool = False,
        n_jobs: int | None = None,
        verbose: int = 0,
        random_state: Seed = None,
    ) -> None:
        self._store(locals())

    @classmethod
    @shared_docs
    def from_parameters(
        cls,
        components: ArrayLike,
        intercept_visible: ArrayLike,
        intercept_hidden: ArrayLike,
        class_components: ArrayLike,
        intercept_class: ArrayLike,
        *,
        classes: ArrayLike | None = None,
        visible_units: VisibleUnits = "bernoulli",
        categories: Categories | None = None,
        marginals: Marginals | None = None,
        visible_location: ArrayLike | None = None,
        visible_scale: ArrayLike | None = None,
        **params: Any,
    ) -> Self:
        """Return a model with the given parameters, ready to use.

        Parameters
        ----------
        {given_layer}
        class_components : array-like of shape (n_components, n_classes)
            Couplings between hidden units and classes.
        intercept_class : array-like of shape (n_classes,)
            Biases of the classes.
        classes : array-like of shape (n_classes,), default=None
            The labels, sorted; by default 0, 1 and so on.
        {given_columns}

        Returns
        -------
        model : RBMClassifier
            A fitted estimator.
        """
        visible = checked("intercept_visible", intercept_visible)
        hidden = checked("intercept_hidden", intercept_hidden)
        last = checked("intercept_class", intercept_class)
        coefs = [
            checked("components", components, (len(hidden), len(visible))).T,
            checked("class_components", class_components, (len(hidden), len(last))),
        ]
        encoding = given_encoding(
            len(visible), visible_units, categories, marginals, visible_location, visible_scale
        )
        model = cls(**{"n_components": len(hidden), **params}, visible_units=visible_units)
        model.classes_ = np.arange(len(last)) if classes is None else np.unique(classes)
        if len(model.classes_) != len(last) or (
            classes is not None and any(model.classes_ != classes)
        ):
            raise ValueError(f"classes must be {len(last)} different labels, sorted.")
        if model.ordered_classes:
            raise ValueError("from_parameters takes a unit for each class, so not ordered_classes.")
        return model._adopt(encoding, [Network.stack([], [visible, hidden, last], coefs)])

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self.objective != "discriminative"
        return tags

    def partial_fit(
        self,
        X: Data,
        y: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        *,
        classes: ArrayLike | None = None,
        X_unlabelled: Data = None,
    ) -> Self:
        """Train for one pass over the rows, going on from any earlier call.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            Numbers or text, with or without missing cells.
        y : array-like of shape (n_samples,)
            The class of each row.
        sample_weight : array-like of shape (n_samples,), default=None
            Weight of each row.
        classes : array-like of shape (n_classes,), default=None
            Every class that will occur. The first call needs it unless `y` has them all.
        X_unlabelled : same as `X`, of shape (n_unlabelled, n_features), default=None
            Further rows, whose class is unknown.

        Returns
        -------
        self : object
            The updated estimator.
        """
        labels = {"classes": classes, "X_unlabelled": X_unlabelled}
        return self._fit(X, y, sample_weight, partial=True, **labels)

    def _training_rows(
        self,
        X: Data,
        y: ArrayLike | None,
        sample_weight: ArrayLike | None,
        options: Options,
        client: object,
        **labels: Data,
    ) -> tuple[Rows, Attributes]:
        rows, known = super()._training_rows(X, y, sample_weight, options, client, **labels)
        if rows.targets.min() < 0:
            self._need_generative_term("Unlabelled rows")
        if self.objective == "discriminative" and rows.has_missing():
            self._need_generative_term(_MISSING)
        return rows, known

    @on_own_device
    @shared_docs
    def sample(
        self,
        n_samples: int = 1,
        *,
        y: ArrayLike | None = None,
        given: Data = None,
        missing: bool = False,
        random_state: Seed = None,
        n_burn_in: int | None = None,
    ) -> Any:
        """Draw new rows, of one class or of any.

        Parameters
        ----------
        {sample}
        y : label, default=None
            The class to draw from. By default the class is drawn too.
        n_burn_in : int, default=None
            Gibbs sweeps before the first draw, where draws are not exact; 150 by default.

        Returns
        -------
        {samples}
        """
        check_is_fitted(self)
        machine = self._generative_inference()
        if y is not None:
            if np.ndim(y) or y not in self.classes_.tolist():
                raise ValueError(f"y must be one of {self.classes_!r}; got {y!r}.")
            network = machine.network.section(0, 2)
            effect = (
                machine.network.coefs[1]
                @ machine.network.units[2].levels(0)[self.classes_.tolist().index(y)]
            )
            network.biases[1] = network.biases[1] + effect
            mixture = machine.mixture and machine.mixture._replace(means=machine.mixture.means[:2])
            machine = replace(
                machine, network=network, means=machine.means[:2], mixture=mixture, is_fitted=False
            )
        draw = partial(self._draw, n_burn_in=n_burn_in, inference=machine)
        return self._sample(draw, n_samples, given, missing, random_state)

    def _generative_inference(self, dtype: DTypeLike = np.float64) -> Machine:
        self._models_rows()
        return self._inference(dtype)

    def _models_rows(self) -> bool:
        self._need_generative_term("Samples, likelihoods and imputations")
        return True

    score_samples = available_if(_models_rows)(Undirected.score_samples)

    def _need_generative_term(self, what: str) -> None:
        if self.objective == "discriminative":
            raise ValueError(
                f"{what} need a model of the rows, which objective='discriminative' does not "
                "learn. Use objective='hybrid'."
            )

    def _class_log_odds(self, inference: Machine, values: Array) -> Array:
        if np.isnan(values).any():
            self._need_generative_term(_MISSING)
        return marginal_class_log_odds(inference, values)

    def _hidden_means(self, inference: Machine, values: Array) -> States:
        if np.isnan(values).any():
            self._need_generative_term(_MISSING)
        means = np.empty((values.shape[0], self.intercept_hidden_.shape[0]), values.dtype)
        for rows, particles in inference.particles(values):
            means[rows] = particles.mean(1)
        return [means]

    def _label_units(self, n_classes: int) -> Units:
        # Two classes have no order to learn from.
        if self.ordered_classes and n_classes > 2:
            return Ordered.evenly_spaced(n_classes)
        return super()._label_units(n_classes)

    def _networks(self) -> list[Network]:
        biases = [self.intercept_visible_, self.intercept_hidden_, self.intercept_class_]
        units = [
            self._encoding.units,
            *self._hidden_layers(biases[1:2]),
            self._label_units(self.classes_.shape[0]),
        ]
        return [Network.stack(units, biases, [self.components_.T, self.class_components_])]

    def _published(self, networks: list[Network]) -> Attributes:
        (network,) = networks
        classes = {"class_components_": network.coefs[1], "intercept_class_": network.biases[2]}
        return layer_attributes(network) | classes
