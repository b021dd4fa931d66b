"""The sigmoid belief network."""

from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from skbm._data.encoding import Encoded
from skbm._estimators.dispatch import on_input_device
from skbm._estimators.docs import shared_docs
from skbm._estimators.generative import Generative
from skbm._estimators.given import (
    checked,
    given_encoding,
    given_recognition,
    given_stack,
    n_components_of,
    stack_attributes,
)
from skbm._estimators.parameters import (
    AUTO,
    FLAG,
    LAYER_SIZES,
    RULES,
    Categories,
    Data,
    Marginals,
    Seed,
    VisibleUnits,
    check_lateral_width,
    integer,
    one_of,
)
from skbm._estimators.tabular import Attributes
from skbm._inference.directed import BeliefInference
from skbm._learn import init, recipes
from skbm._learn.state import TrainState
from skbm._learn.wake_sleep import fit_recognition
from skbm._model.directed import BeliefNetwork
from skbm._model.network import Network
from skbm._ops import Array, Noise
from skbm.units import Units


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
        layer l. Layer 0 is visible, with one unit for each level of a categorical column
        and one or two for an ordered one, as in `RestrictedBoltzmannMachine`.
    intercepts_ : list of ndarray
        Biases of each layer.
    recognition_coefs_ : list of ndarray
        Shaped like `coefs_`, but pointing up.
    recognition_intercepts_ : list of ndarray
        Recognition biases of each hidden layer.
    autoregressive_coef_ : ndarray of shape (n_units, n_units) or None
        Entry (i, j) is the weight of visible unit j as a parent of i; zero unless j < i.
    {attributes}

    See Also
    --------
    RestrictedBoltzmannMachine : One hidden layer, with no couplings within a layer.
    DeepBeliefNetwork : A restricted machine on top of directed layers.

    References
    ----------
    - Neal, R. M. (1992). Connectionist learning of belief networks. Artificial Intelligence,
      56(1).
    - Hinton, G. E., Dayan, P., Frey, B. J. and Neal, R. M. (1995). The "wake-sleep" algorithm
      for unsupervised neural networks. Science, 268(5214).
    - Bornschein, J. and Bengio, Y. (2015). Reweighted wake-sleep. ICLR.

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

    _rules: ClassVar = {
        **RULES,
        "n_components": integer(0) | LAYER_SIZES,
        "autoregressive": FLAG,
        "algorithm": one_of("rws", "wake-sleep", "gibbs"),
        "n_gibbs_steps": integer(1),
        "n_mean_field_iter": integer(0) | AUTO,
    }
    _start, _recipe, _burn_in = init.belief_network, recipes.belief, 10

    n_components: int | tuple[int, ...]
    autoregressive: bool
    n_mean_field_iter: int | str
    coefs_: list[Array]
    intercepts_: list[Array]
    recognition_coefs_: list[Array]
    recognition_intercepts_: list[Array]
    autoregressive_coef_: Array | None

    def __init__(
        self,
        n_components: int | tuple[int, ...] = 300,
        *,
        visible_units: VisibleUnits = "auto",
        missing_values: float = np.nan,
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
        random_state: Seed = None,
    ) -> None:
        self._store(locals())

    @classmethod
    @shared_docs
    def from_parameters(
        cls,
        coefs: Sequence[ArrayLike],
        intercepts: Sequence[ArrayLike],
        *,
        recognition_coefs: Sequence[ArrayLike] | None = None,
        recognition_intercepts: Sequence[ArrayLike] | None = None,
        autoregressive_coef: ArrayLike | None = None,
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
            n_units, visible_units, categories, marginals, visible_location, visible_scale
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
            networks = [network.generative, working.recognition.astype(np.float64)]
            model.__dict__.update(model._published(networks))
        return model

    @on_input_device
    def description_length(
        self, X: Data, *, return_parts: bool = False
    ) -> Array | DescriptionLength:
        """Return the nats that it takes to code each row, with bits back.

        This is ``E_q[-log p(v, h)] - H(q)``, which exceeds ``-log p(v)`` by the divergence
        of q from the posterior. q is the factorial distribution whose means `transform`
        is made from. The expectation is exact with up to 12 hidden units, else sampled.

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
        blocks, inference = self._blocks(X), self._inference()

        def compute(block: Encoded) -> Array:
            parts = inference.description_length(block.values)
            parts[:, 0] -= self._encoding.log_jacobian(block.cells)
            return parts

        parts = DescriptionLength(*blocks.collect(compute, shape=(3,), slow=True).T)
        return parts if return_parts else parts.visible + parts.hidden - parts.entropy

    def _check_parameters(self) -> None:
        super()._check_parameters()
        if self.n_components == 0 and not self.autoregressive:
            raise ValueError("n_components=0 needs autoregressive=True, or no column has parents.")

    def _lateral_layers(self, layers: list[Units]) -> list[int]:
        if self.autoregressive:
            check_lateral_width(layers[0])
        return [0] if self.autoregressive else []

    def _inference_for(self, state: TrainState, variance: Array) -> BeliefInference:
        n_iter = None if self.n_mean_field_iter == "auto" else int(self.n_mean_field_iter)
        return BeliefInference(BeliefNetwork(*state.networks), state.means[0], n_iter, state.seed)

    def _networks(self) -> list[Network]:
        biases = list(self.intercepts_)
        units = [self._encoding.units, *self._hidden_layers(biases[1:])]
        generative = Network.stack(units, biases, self.coefs_)
        if self.autoregressive_coef_ is not None:
            generative.couplings[0, 0] = self.autoregressive_coef_.T
        upward = [biases[0], *self.recognition_intercepts_]
        return [generative, Network.stack(units, upward, self.recognition_coefs_)]

    def _published(self, networks: list[Network]) -> Attributes:
        parents = networks[0].couplings.get((0, 0))
        autoregression = {"autoregressive_coef_": None if parents is None else parents.T}
        return stack_attributes(*networks) | autoregression
