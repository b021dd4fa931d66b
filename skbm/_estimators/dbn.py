"""The deep belief network."""

from collections.abc import Sequence
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from skbm._estimators.docs import shared_docs
from skbm._estimators.generative import Generative, Inference
from skbm._estimators.given import (
    given_encoding,
    given_recognition,
    given_stack,
    n_components_of,
    stack_attributes,
)
from skbm._estimators.parameters import (
    FLAG,
    LAYER_SIZES,
    RULES,
    Categories,
    Marginals,
    Seed,
    VisibleUnits,
    integer,
    one_of,
)
from skbm._estimators.tabular import Attributes
from skbm._estimators.undirected import Undirected
from skbm._inference.deep_belief import DeepBelief, DeepBeliefInference
from skbm._inference.undirected import Machine
from skbm._learn import init, recipes
from skbm._learn.state import TrainState
from skbm._learn.wake_sleep import fit_recognition
from skbm._model.network import Network
from skbm._ops import Array, Noise

_MEAN_FIELD_ITER = 20


@shared_docs
class DeepBeliefNetwork(Generative):
    """A restricted Boltzmann machine on top of directed layers.

    Each layer first trains as a restricted machine on draws of the layer below, made a
    few batches at a time. Up-down then tunes them all together.

    Parameters
    ----------
    n_components : int or tuple of int, default=(256, 256)
        Units in each hidden layer, nearest the data first. The last two layers are the
        undirected ones, so with one hidden layer this is a restricted machine.
    {visible_units}
    fine_tune : bool, default=True
        Follow the layer-wise stages by up-down. Each stage runs for `n_iter` epochs.
        Training that resumes, by `warm_start` or `partial_fit`, is always up-down.
    n_importance_samples : int, default=5
        Draws a row in the up pass, weighted as in reweighted wake-sleep. 1 is plain up-down.
    {model_moments}
    {chains}
    {sparsity_target}
    {output_layers}
    {l1_penalty}
    {training}

    Attributes
    ----------
    coefs_ : list of ndarray
        ``coefs_[l]`` has shape (size of layer l, size of layer l + 1). The last is
        undirected, and the others point down. Layer 0 is visible.
    intercepts_ : list of ndarray
        Biases of each layer. The last two are those of the top machine.
    recognition_coefs_ : list of ndarray
        The upward twins of all but the last of `coefs_`.
    recognition_intercepts_ : list of ndarray
        Recognition biases of all hidden layers but the last.
    {attributes}

    See Also
    --------
    RestrictedBoltzmannMachine : One hidden layer, with no couplings within a layer.
    DeepBoltzmannMachine : A stack of undirected layers.
    SigmoidBeliefNetwork : A directed model, whose samples are exact.
    DeepBeliefClassifier : A pretrained stack, fine-tuned on labels.

    References
    ----------
    - Hinton, G. E., Osindero, S. and Teh, Y. W. (2006). A fast learning algorithm for deep
      belief nets. Neural Computation, 18(7).
    - Salakhutdinov, R. and Murray, I. (2008). On the quantitative analysis of deep belief
      networks. ICML.
    - Bornschein, J. and Bengio, Y. (2015). Reweighted wake-sleep. ICLR.

    Examples
    --------
    >>> import numpy as np
    >>> from skbm import DeepBeliefNetwork
    >>> X = np.repeat([[1, 1, 0, 0], [0, 0, 1, 1]], 200, axis=0)
    >>> dbn = DeepBeliefNetwork((4, 3), random_state=0).fit(X)
    >>> [coef.shape for coef in dbn.coefs_]
    [(4, 4), (4, 3)]
    >>> round(float(np.exp(dbn.score(X))), 1)
    0.5
    """

    _rules: ClassVar = {
        **RULES,
        "n_components": integer(1) | LAYER_SIZES,
        "algorithm": one_of("pcd", "cd", "pt"),
        "fine_tune": FLAG,
    }
    _start, _recipe, _burn_in = init.deep_belief, recipes.deep_belief, 150

    coefs_: list[Array]
    intercepts_: list[Array]
    recognition_coefs_: list[Array]
    recognition_intercepts_: list[Array]

    def __init__(
        self,
        n_components: int | tuple[int, ...] = (256, 256),
        *,
        visible_units: VisibleUnits = "auto",
        missing_values: float = np.nan,
        fine_tune: bool = True,
        n_importance_samples: int = 5,
        algorithm: str = "pcd",
        n_gibbs_steps: int | str = "auto",
        n_chains: int | str = "auto",
        n_temperatures: int = 8,
        sparsity_target: float | str | None = "auto",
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
            The recognition network, which stops under the last layer. By default it is
            fitted to samples of the model.
        {given_columns}

        Returns
        -------
        model : DeepBeliefNetwork
            A fitted estimator.
        """
        generative = given_stack(coefs, intercepts, least_layers=2)
        directed = generative.section(0, len(generative.biases) - 1)
        recognition = given_recognition(directed, recognition_coefs, recognition_intercepts)
        encoding = given_encoding(
            len(generative.biases[0]),
            visible_units,
            categories,
            marginals,
            visible_location,
            visible_scale,
        )
        params = {"n_components": n_components_of(generative), **params}
        model = cls(**params, visible_units=visible_units)
        model._adopt(encoding, [generative, recognition])
        network = DeepBelief.of(*(part.working_copy() for part in model._networks()))
        top, rng = Machine.without_data(network.top, 1, model._seed), Noise(model._seed)
        last = top.sample(np.full((1, len(top.variance)), np.nan), 2000, rng, 100)
        dreams = network.descend_from(last.astype(np.float32), rng)
        model._means = [*(state.mean(axis=0) for state in dreams[:-1]), *top.means]
        model._variance = dreams[0].var(axis=0)
        if recognition_coefs is None and network.recognition.couplings:
            fit_recognition(network, model._means, rng, dreams[-1])
            model.__dict__.update(
                model._published([generative, network.recognition.astype(np.float64)])
            )
        return model

    log_partition = Undirected.log_partition

    def _log_normalizer(self) -> float:
        return self.log_partition().value

    def _inference_for(self, state: TrainState, variance: Array) -> Inference:
        network, means = DeepBelief.of(*state.networks), state.means
        settings = (
            _MEAN_FIELD_ITER,
            state.seed,
            state.progress.mixture,
            state.progress.effort,
            self._workers,
        )
        if len(means) == 2:
            return Machine(network.top, means, variance, *settings)
        top = Machine(network.top, means[-2:], np.ones(len(means[-2])), *settings)
        return DeepBeliefInference(network, means[0], 0, state.seed, top)

    def _machine(self) -> Machine:
        inference = self._inference()
        return getattr(inference, "top", inference)

    def _networks(self) -> list[Network]:
        biases = list(self.intercepts_)
        units = [self._encoding.units, *self._hidden_layers(biases[1:])]
        upward = [biases[0], *self.recognition_intercepts_]
        return [
            Network.stack(units, biases, self.coefs_),
            Network.stack(units[:-1], upward, self.recognition_coefs_),
        ]

    def _published(self, networks: list[Network]) -> Attributes:
        return stack_attributes(*networks)
