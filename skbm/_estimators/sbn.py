"""The sigmoid belief network."""

from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from skbm._estimators.base import Generative
from skbm._estimators.dispatch import on_input_device
from skbm._estimators.docs import shared_docs
from skbm._estimators.given import (
    checked,
    given_encoding,
    given_recognition,
    given_stack,
    n_components_of,
)
from skbm._estimators.job import Job
from skbm._estimators.parameters import AUTO, FLAG, LAYER_SIZES, RULES, integer, one_of
from skbm._estimators.plan import Plan
from skbm._inference.directed import BeliefInference
from skbm._learn.objectives import Objective
from skbm._learn.wake_sleep import WakeSleep, fit_recognition
from skbm._model.directed import BeliefNetwork, two_way
from skbm._model.network import Network
from skbm._ops import Array, Noise
from skbm.units import Bernoulli, Units

_QUICK_DRAWS = 50
_INIT = 1.0
_DECAY = 0.5
_ACTIVE_UNITS = 10
_CALIBRATION_STEPS = 10
_PROTOTYPE_NORM, _ACTIVE_PROTOTYPES = 4.0, 2.0


class DescriptionLength(NamedTuple):
    """The parts of a description length, which is ``visible + hidden - entropy``.

    Attributes
    ----------
    visible : ndarray of shape (n_samples,)
        Expected cost of the row given the hidden units.
    hidden : ndarray of shape (n_samples,)
        Expected cost of the hidden units under the prior.
    entropy : ndarray of shape (n_samples,)
        Entropy of the approximate posterior: the bits that are got back.
    """

    visible: Array
    hidden: Array
    entropy: Array


@shared_docs
class SigmoidBeliefNetwork(Generative):
    """A directed network of stochastic binary layers, with a network that inverts it.

    Samples are exact and take one pass, and the likelihood needs no partition function.

    Parameters
    ----------
    n_components : int or tuple of int, default=300
        Units in each hidden layer, nearest the data first. 0 is allowed if
        `autoregressive`: that is the fully visible belief network, whose likelihood is
        exact.
    {visible_units}
    autoregressive : bool, default=False
        Give each column the earlier columns as parents too.
    algorithm : {"rws", "wake-sleep", "gibbs"}, default="rws"
        How the posterior is sampled: importance-weighted draws from the recognition
        network, one plain draw from it, or Gibbs sweeps from a resampled draw.
    n_importance_samples : int, default=10
        Draws a row, for "rws" and "gibbs".
    n_gibbs_steps : int, default=1
        Posterior sweeps an update, for "gibbs".
    n_mean_field_iter : int or "auto", default="auto"
        Mean-field sweeps after the recognition pass, in `transform` and
        `description_length`. With up to 12 hidden units their expectations are exact, and
        "auto" is 20. With more they are sampled and slow, and "auto" is 0.
    {output_layers}
    {l1_penalty}
    {training}

    Attributes
    ----------
    coefs_ : list of ndarray
        ``coefs_[l]``, of shape (size of layer l, size of layer l + 1), points down to
        layer l. Layer 0 is visible, with one unit for each level of a categorical column.
    intercepts_ : list of ndarray
        Biases of each layer.
    recognition_coefs_ : list of ndarray
        Shaped like `coefs_`, but pointing up.
    recognition_intercepts_ : list of ndarray
        Recognition biases of each hidden layer.
    autoregressive_coef_ : ndarray of shape (n_units, n_units) or None
        Entry (i, j) is the weight of visible unit j as a parent of i; zero unless j < i.
    {attributes}

    Examples
    --------
    Either of two rare causes explains a symptom, so each has about an even chance:

    >>> from skbm import SigmoidBeliefNetwork
    >>> sbn = SigmoidBeliefNetwork.from_parameters([[[12.0, 12.0]]], [[-8.0], [-3.0, -3.0]])
    >>> sbn.score_samples([[0], [1]]).round(2)
    array([-0.1 , -2.39])
    >>> sbn.sample(3, random_state=0).shape
    (3, 1)
    """

    __module__ = "skbm"
    _rules: ClassVar = {
        **RULES,
        "n_components": integer(0) | LAYER_SIZES,
        "autoregressive": FLAG,
        "algorithm": one_of("rws", "wake-sleep", "gibbs"),
        "n_gibbs_steps": integer(1),
        "n_mean_field_iter": integer(0) | AUTO,
    }
    _usual_rates: ClassVar = {"whitened": 5.0, "sgd": 2.0, "adam": 0.04}
    _momentum = 0.9
    _burn_in = 10

    n_components: Any
    autoregressive: bool
    algorithm: str
    n_importance_samples: int
    n_mean_field_iter: Any

    def __init__(
        self,
        n_components: int | tuple[int, ...] = 300,
        *,
        visible_units: Any = "auto",
        autoregressive: bool = False,
        algorithm: str = "rws",
        n_importance_samples: int = 10,
        n_gibbs_steps: int = 1,
        n_mean_field_iter: int | str = "auto",
        output_layers: str = "top",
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
        coefs: Any,
        intercepts: Any,
        *,
        recognition_coefs: Any = None,
        recognition_intercepts: Any = None,
        autoregressive_coef: Any = None,
        visible_units: Any = "bernoulli",
        categories: Any = None,
        visible_location: Any = None,
        visible_scale: Any = None,
        **params: Any,
    ) -> Self:
        """Return a model with the given parameters, ready to use.

        Parameters
        ----------
        {given_stack}
        recognition_coefs, recognition_intercepts : list of array-like, default=None
            The recognition network. By default it is fitted to samples of the model.
        autoregressive_coef : array-like of shape (n_units, n_units), default=None
            Strictly lower triangular weights among the visible units.
        {given_columns}

        Returns
        -------
        model : SigmoidBeliefNetwork
            A fitted estimator.
        """
        generative = given_stack(coefs, intercepts)
        recognition = given_recognition(generative, recognition_coefs, recognition_intercepts)
        n_units = len(generative.biases[0])
        encoding = given_encoding(
            n_units, visible_units, categories, visible_location, visible_scale
        )
        if autoregressive_coef is not None:
            parents = checked("autoregressive_coef", autoregressive_coef, (n_units, n_units))
            variables = encoding.units.variables
            if parents[variables[:, None] <= variables].any():
                raise ValueError(
                    "autoregressive_coef may only point from earlier columns to later."
                )
            generative.couplings[0, 0] = parents.T
        layout: dict[str, Any] = {
            "n_components": n_components_of(generative),
            "autoregressive": autoregressive_coef is not None,
        }
        model = cls(**layout | params, visible_units=visible_units)
        model._adopt(encoding, [generative, recognition])
        network, rng = BeliefNetwork(*model._networks()), Noise(model._seed)
        dreams = network.dream(1000, rng)
        model._means = [state.mean(axis=0) for state in dreams]
        model._variance = dreams[0].var(axis=0)
        if recognition_coefs is None:
            working = BeliefNetwork(*(part.working_copy() for part in model._networks()))
            fit_recognition(working, model._means, rng)
            model._publish([network.generative, working.recognition.astype(np.float64)])
        return model

    @on_input_device
    def description_length(
        self, X: Any, *, return_parts: bool = False
    ) -> Array | DescriptionLength:
        """Return the nats that it takes to code each row, with bits back.

        This is ``E_q[-log p(v, h)] - H(q)``, which exceeds ``-log p(v)`` by the divergence
        of q from the posterior. q is the factorial distribution whose means `transform`
        gives. The expectation is exact with up to 12 hidden units, else sampled.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            Rows.
        return_parts : bool, default=False
            Return the three parts instead of their total.

        Returns
        -------
        nats : ndarray of shape (n_samples,), or DescriptionLength
            The total, or a named tuple ``(visible, hidden, entropy)``.
        """
        table, inference = self._table(X), self._inference()

        def compute(values: Array, _: Any) -> Array:
            parts = inference.description_length(values)
            parts[:, 0] -= self._encoding.log_jacobian(values)
            return parts

        parts = DescriptionLength(*self._map_rows(table, np.float64, (3,), compute, slow=True).T)
        return parts if return_parts else parts.visible + parts.hidden - parts.entropy

    def _check_parameters(self) -> None:
        super()._check_parameters()
        if not self._hidden_sizes() and not self.autoregressive:
            raise ValueError("n_components=0 needs autoregressive=True, or no column has parents.")

    def _initial(self, units: Units, means: Array, rng: Noise) -> tuple[list[Network], list[Array]]:
        layers = [units, *map(Bernoulli, self._hidden_sizes())]
        all_means = [
            means,
            *(
                np.full(hidden.width, np.clip(_ACTIVE_UNITS / hidden.width, 0.05, 0.5))
                for hidden in layers[1:]
            ),
        ]
        return two_way(Network.random(layers, all_means, _INIT, rng), all_means), all_means

    def _start_from_data(self, job: Job) -> None:
        """For real values, begin each first-layer unit as a rare cause of one row.

        From random weights a few units explain all that they can, and the rest never wake.
        """
        if not job.is_mostly_continuous or not self._hidden_sizes():
            return
        (generative, recognition), means = job.networks, job.means[1]
        rows = np.nan_to_num(job.spread(len(means)) - job.means[0]) * job.encoding.units.continuous
        rows = rows[np.arange(len(means)) % len(rows)]
        typical_norm = np.sqrt((rows**2).sum(axis=1).mean())
        weights = rows.T * (_PROTOTYPE_NORM / max(typical_norm, _PROTOTYPE_NORM))
        sparser = np.full_like(means, min(_ACTIVE_PROTOTYPES / len(means), 0.25))
        field_for = generative.units[1].field_for
        generative.biases[0] += generative.couplings[0, 1] @ (means - sparser) - weights @ sparser
        for network in job.networks:
            network.couplings[0, 1] += weights
            network.biases[1] += field_for(sparser) - field_for(means)
        job.means[1] = sparser
        # Units that began at like rows would all fire at once, and add up to nonsense.
        inputs = rows @ recognition.couplings[0, 1]
        recognition.biases[1] -= inputs.max(axis=0) / 2
        for _ in range(_CALIBRATION_STEPS):
            activity = generative.units[1].mean(inputs + recognition.biases[1]).mean(axis=0)
            recognition.biases[1] -= np.log((activity / sparser).clip(1))

    def _default_optimizer(self, job: Job) -> str:
        # Adam's equal steps would soon erase the prototypes that are seldom used.
        return "whitened" if job.is_mostly_continuous else "adam"

    def _lateral_layers(self, visible: Units) -> list[int]:
        return [0] if self.autoregressive else []

    def _automatic_decay(self, job: Job) -> float:
        return _DECAY * job.scarcity

    def _objective(self, job: Job, plan: Plan) -> Objective:
        return WakeSleep(
            BeliefNetwork(*job.networks),
            job.means,
            self.algorithm,
            self.n_importance_samples,
            plan.n_gibbs_steps,
            job.rng,
        )

    def _update_cost(self, job: Job, plan: Plan) -> float:
        generative = job.networks[0]
        n_weights = sum(coupling.size for coupling in generative.couplings.values())
        n_draws = 2 if self.algorithm == "wake-sleep" else self.n_importance_samples
        passes = n_draws + 5 + (200 * plan.n_gibbs_steps if self.algorithm == "gibbs" else 0)
        row_cost = passes * n_weights + (n_draws + 5) * 200 * generative.width
        return plan.batch_size * row_cost + 300 * n_weights

    def _quick_scores(self, job: Job, visible: Array) -> tuple[Array, float]:
        inference = self._inference_for(job.networks, job.means, job.gain)
        return inference.rough_log_weights(visible, _QUICK_DRAWS), 0.0

    def _inference_for(
        self, networks: list[Network], means: list[Array], variance: Array
    ) -> BeliefInference:
        n_iter = None if self.n_mean_field_iter == "auto" else self.n_mean_field_iter
        return BeliefInference(BeliefNetwork(*networks), means[0], n_iter, self._seed)

    def _networks(self) -> list[Network]:
        biases = list(self.intercepts_)
        units = [self._encoding.units, *(Bernoulli(len(bias)) for bias in biases[1:])]
        generative = Network.stack(units, biases, self.coefs_)
        if self.autoregressive_coef_ is not None:
            generative.couplings[0, 0] = self.autoregressive_coef_.T
        upward = [biases[0], *self.recognition_intercepts_]
        return [generative, Network.stack(units, upward, self.recognition_coefs_)]

    def _publish(self, networks: list[Network]) -> None:
        generative, recognition = networks
        self.coefs_: list[Array] = generative.coefs
        self.intercepts_: list[Array] = generative.biases
        self.recognition_coefs_: list[Array] = recognition.coefs
        self.recognition_intercepts_: list[Array] = recognition.biases[1:]
        parents = generative.couplings.get((0, 0))
        self.autoregressive_coef_: Array | None = None if parents is None else parents.T
