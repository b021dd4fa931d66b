"""A restricted Boltzmann machine over rows and their labels."""

from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from skbm import _ops as ops
from skbm._data.rows import Rows
from skbm._estimators.classifying import Classifying, class_shares
from skbm._estimators.dispatch import on_own_device
from skbm._estimators.docs import shared_docs
from skbm._estimators.given import checked, given_encoding
from skbm._estimators.job import Job
from skbm._estimators.parameters import POSITIVE, RULES, integer, one_of
from skbm._estimators.plan import Plan
from skbm._estimators.undirected import Undirected
from skbm._inference.undirected import Machine
from skbm._learn.labelled import Labelled, class_log_odds, hidden_field
from skbm._learn.loop import RowSource
from skbm._learn.objectives import Contrastive
from skbm._learn.schedule import HeldOut
from skbm._model.network import Network, States
from skbm._ops import Array
from skbm.units import Bernoulli, Categorical, Units

#: Labelled rows fill at least this share of a batch, however few they are.
_LEAST_LABELLED = 0.2
_QUICK_DRAWS = 4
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
    objective : {"hybrid", "generative", "discriminative"}, default="hybrid"
        "generative" is log p(row, class), "discriminative" is log p(class | row), and
        "hybrid" adds them. A discriminative model knows nothing of p(row), so it takes no
        missing cells or unlabelled rows, and gives no samples or likelihoods.
    generative_weight : float, default=0.05
        Weight of the generative term in the hybrid objective; the other has weight 1.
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
        Couplings between hidden units and classes.
    intercept_class_ : ndarray of shape (n_classes,)
        Biases of the classes.
    {attributes}

    Examples
    --------
    >>> from skbm import RBMClassifier
    >>> X, y = [[1, 1, 0], [0, 1, 1]] * 50, ["left", "right"] * 50
    >>> model = RBMClassifier(4, random_state=0).fit(X, y)
    >>> model.predict([[1, 1, 0]]).tolist()
    ['left']
    >>> model.sample(y="right")
    array([[0., 1., 1.]])
    """

    __module__ = "skbm"
    _rules: ClassVar = {
        **RULES,
        "n_components": integer(1),
        "algorithm": one_of("pcd", "cd", "pt"),
        "objective": one_of("hybrid", "generative", "discriminative"),
        "generative_weight": POSITIVE,
    }

    _usual_rates: ClassVar = {"whitened": 8.0, "sgd": 4.0, "adam": 0.01}

    objective: str
    generative_weight: float

    def __init__(
        self,
        n_components: int = 256,
        *,
        visible_units: Any = "auto",
        objective: str = "hybrid",
        generative_weight: float = 0.05,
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
        random_state: Any = None,
    ) -> None:
        self._store(locals())

    @classmethod
    @shared_docs
    def from_parameters(
        cls,
        components: Any,
        intercept_visible: Any,
        intercept_hidden: Any,
        class_components: Any,
        intercept_class: Any,
        *,
        classes: Any = None,
        visible_units: Any = "bernoulli",
        categories: Any = None,
        visible_location: Any = None,
        visible_scale: Any = None,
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
            len(visible), visible_units, categories, visible_location, visible_scale
        )
        model = cls(**{"n_components": len(hidden), **params}, visible_units=visible_units)
        model.classes_ = np.arange(len(last)) if classes is None else np.unique(classes)
        if len(model.classes_) != len(last) or (
            classes is not None and any(model.classes_ != classes)
        ):
            raise ValueError(f"classes must be {len(last)} different labels, sorted.")
        return model._adopt(encoding, [Network.stack([], [visible, hidden, last], coefs)])

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self.objective != "discriminative"
        return tags

    def partial_fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        classes: Any = None,
        X_unlabelled: Any = None,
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
        labels = {"y": y, "classes": classes, "X_unlabelled": X_unlabelled}
        return self._fit(X, sample_weight, partial=True, **labels)

    @on_own_device
    def sample(
        self,
        n_samples: int = 1,
        *,
        y: Any = None,
        given: Any = None,
        random_state: Any = None,
        n_burn_in: int | None = None,
    ) -> Any:
        """Draw new rows, of one class or of any.

        Parameters
        ----------
        n_samples : int, default=1
            Number of rows.
        y : label, default=None
            The class to draw from. By default the class is drawn too.
        given : array-like, series or one-row frame of shape (n_features,), default=None
            A row with NaN in the cells to draw. Its other cells are kept.
        random_state : int, RandomState or Generator, default=None
            Seeds the draws. If None, the estimator's `random_state` does.
        n_burn_in : int, default=None
            Gibbs sweeps before the first draw, where draws are not exact; 400 by default.

        Returns
        -------
        X : ndarray or data frame of shape (n_samples, n_features)
            Rows in the data's own labels and units.
        """
        check_is_fitted(self)
        machine = self._generative_inference()
        if y is not None:
            if np.ndim(y) or y not in self.classes_.tolist():
                raise ValueError(f"y must be one of {self.classes_!r}; got {y!r}.")
            network = machine.network.section(0, 2)
            effect = machine.network.coefs[1][:, self.classes_.tolist().index(y)]
            network.biases[1] = network.biases[1] + effect
            means, anchors = machine.means[:2], machine.anchors[:2]
            machine = replace(machine, network=network, means=means, anchors=anchors)
        return self._sample(machine, n_samples, given, random_state, n_burn_in)

    def _generative_inference(self, dtype: Any = np.float64) -> Machine:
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

    def _class_log_odds(self, inference: Machine, values: Array, n_draws: Any = None) -> Array:
        log_odds = class_log_odds(inference.network, hidden_field(inference.network, values))
        incomplete = np.flatnonzero(np.isnan(values).any(axis=1))
        if len(incomplete):
            self._need_generative_term(_MISSING)
            for rows, particles in inference.particles(values[incomplete], n_draws):
                log_odds[incomplete[rows]] = np.log(particles.mean(2).clip(1e-30))
        return log_odds

    def _hidden_means(self, inference: Machine, values: Array) -> States:
        if np.isnan(values).any():
            self._need_generative_term(_MISSING)
        means = np.empty((len(values), len(self.intercept_hidden_)), values.dtype)
        for rows, particles in inference.particles(values):
            means[rows] = particles.mean(1)
        return [means]

    def _hidden_layers(self) -> list[Units]:
        return [Bernoulli(self.n_components), Categorical([len(self.classes_)])]

    def _start_from_data(self, job: Job) -> None:
        # The first chunk of a stream says little about how common each class is.
        if job.partial:
            return
        network, shares = job.networks[0], class_shares(job.rows, len(self.classes_))
        network.biases[2] += np.log(shares / job.means[2])
        job.means[2] = shares.astype(np.float32)

    def _term_weights(self) -> tuple[float, float]:
        """Return the weights of the discriminative and the generative term."""
        hybrid = (1.0, float(self.generative_weight))
        return {"generative": (0.0, 1.0), "discriminative": (1.0, 0.0)}.get(self.objective, hybrid)

    def _default_optimizer(self, job: Job) -> str:
        # The labels' gradient fades as they are learned, and Adam's steps do not.
        return super()._default_optimizer(job) if self.objective == "generative" else "adam"

    def _usual_rate(self, job: Job, plan: Plan) -> float:
        if self.objective == "generative":
            return plan.automatic_rate(Undirected._usual_rates, job, self.n_components)
        boldness = 1 if plan.optimizer == "adam" else max(1, 4 * self._term_weights()[1])
        return super()._usual_rate(job, plan) / boldness

    def _automatic_decay(self, job: Job) -> float:
        return super()._automatic_decay(job) * max(self._term_weights()[1], 0.1)

    def _objective(self, job: Job, plan: Plan) -> Contrastive:
        if job.rows.targets.min() < 0:
            self._need_generative_term("Unlabelled rows")
        if self.objective == "discriminative" and job.rows.has_missing():
            self._need_generative_term(_MISSING)
        discriminative, generative = self._term_weights()
        return Labelled(
            *self._contrastive_arguments(job, plan),
            discriminative=discriminative,
            generative=generative,
            oversampling=_oversampling(job.rows),
        )

    def _stream(self, job: Job, rows: Rows) -> RowSource:
        boost = np.where(rows.targets[rows.index] < 0, 1, _oversampling(job.rows))
        take = replace(rows, weights=rows.weights * boost).stream(job.rng.generator)

        def labelled(n_rows: int) -> Array:
            numbers = take(n_rows)
            classes = rows.targets[numbers, None].astype(np.float32)
            return np.concatenate([job.encoded(numbers), classes], axis=1)

        return labelled

    def _held_out(self, job: Job, n_rows: int) -> HeldOut:
        training, held_out = job.rows.split(n_rows, job.rng.generator)
        seen = training.subset(training.scorable).spread(min(n_rows, 200))
        numbers = np.concatenate([held_out.spread(n_rows), seen])
        visible, classes = job.encoded(numbers), job.rows.targets[numbers]

        def score() -> tuple[Array, float, float]:
            machine = self._training_machine(job)
            log_odds = self._class_log_odds(machine, visible * job.gain, _QUICK_DRAWS)
            scores = ops.log_softmax(log_odds)[np.arange(len(classes)), classes]
            return scores[:n_rows], float(scores[n_rows:].mean()), 0.0

        return HeldOut(self._stream(job, training), score)

    def _aims_at_likelihood(self) -> bool:
        return self.objective == "generative" and super()._aims_at_likelihood()

    def _needs_balancing(self, job: Job, plan: Plan) -> bool:
        # A move that suits p(row) would upset what the discriminative term has learned.
        return self.objective == "generative" and super()._needs_balancing(job, plan)

    def _networks(self) -> list[Network]:
        biases = [self.intercept_visible_, self.intercept_hidden_, self.intercept_class_]
        units = [self._encoding.units, Bernoulli(len(biases[1])), Categorical([len(biases[2])])]
        return [Network.stack(units, biases, [self.components_.T, self.class_components_])]

    def _publish(self, networks: list[Network]) -> None:
        self.intercept_visible_, self.intercept_hidden_, self.intercept_class_ = networks[0].biases
        self.components_: Array = networks[0].coefs[0].T
        self.class_components_: Array = networks[0].coefs[1]


def _oversampling(rows: Rows) -> float:
    """Return how many times too often the labelled rows must be dealt to fill their share."""
    labelled = rows.weights[rows.targets[rows.index] >= 0].sum()
    unlabelled = rows.weights.sum() - labelled
    return max(1.0, float(unlabelled / labelled) * _LEAST_LABELLED / (1 - _LEAST_LABELLED))
