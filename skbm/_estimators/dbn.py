"""The deep belief network."""

from typing import Any, ClassVar, Self

import numpy as np

from skbm import _ops as ops
from skbm._estimators.docs import shared_docs
from skbm._estimators.given import given_encoding, given_recognition, given_stack, n_components_of
from skbm._estimators.job import Job
from skbm._estimators.normalised import Normalised
from skbm._estimators.parameters import FLAG, LAYER_SIZES, RULES, integer, one_of
from skbm._estimators.plan import Plan
from skbm._estimators.rbm import RestrictedBoltzmannMachine
from skbm._estimators.stacking import layer_job, layer_model, pretrain
from skbm._inference.deep_belief import DeepBelief, DeepBeliefInference, UpDown
from skbm._inference.undirected import Machine
from skbm._learn.objectives import Objective
from skbm._learn.wake_sleep import fit_recognition
from skbm._model.directed import two_way
from skbm._model.network import Network
from skbm._ops import Array, Noise
from skbm.units import Bernoulli, Units

_QUICK_DRAWS = 10
_MEAN_FIELD_ITER = 20


@shared_docs
class DeepBeliefNetwork(Normalised):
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

    __module__ = "skbm"
    _rules: ClassVar = {
        **RULES,
        "n_components": integer(1) | LAYER_SIZES,
        "algorithm": one_of("pcd", "cd", "pt"),
        "fine_tune": FLAG,
    }
    _usual_rates: ClassVar = {"whitened": 1.5, "sgd": 0.3, "adam": 0.002}
    _momentum = 0.0
    _updates_at_full_rate = 3000
    _burn_in = 400

    fine_tune: bool
    n_importance_samples: int
    #: States of the top machine that mark its modes.
    _anchors: list[Array]

    def __init__(
        self,
        n_components: int | tuple[int, ...] = (256, 256),
        *,
        visible_units: Any = "auto",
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
            len(generative.biases[0]), visible_units, categories, visible_location, visible_scale
        )
        params = {"n_components": n_components_of(generative), **params}
        model = cls(**params, visible_units=visible_units)
        model._adopt(encoding, [generative, recognition])
        network = DeepBelief.of(*(part.working_copy() for part in model._networks()))
        top, rng = Machine.without_data(network.top, 1, model._seed), Noise(model._seed)
        last = top.sample(np.full((1, len(top.variance)), np.nan), 2000, rng, 100)
        dreams = network.descend_from(last.astype(np.float32), rng)
        model._means = [*(state.mean(axis=0) for state in dreams[:-1]), *top.means]
        model._variance, model._anchors = dreams[0].var(axis=0), []
        if recognition_coefs is None and network.recognition.couplings:
            fit_recognition(network, model._means, rng, dreams[-1])
            model._publish([generative, network.recognition.astype(np.float64)])
        return model

    @property
    def _is_deep(self) -> bool:
        return len(self._feature_sizes()) > 1

    def _top_stage(self, job: Job) -> tuple[RestrictedBoltzmannMachine, Job]:
        """Return an estimator for the top machine, and its view of the job."""
        network = DeepBelief.of(*job.networks)
        upward = [network.recognition.section(at, at + 2) for at in network.generative.layers[:-1]]
        stage = layer_job(job, upward, network.top, job.memory)
        return layer_model(self, network.top.units[1].width), stage

    def _initial(self, units: Units, means: Array, rng: Noise) -> tuple[list[Network], list[Array]]:
        (shared,), all_means = layer_model(self, self.n_components)._initial(units, means, rng)
        n_layers = len(all_means)
        generative, recognition = two_way(shared.section(0, n_layers - 1), all_means)
        top = shared.section(n_layers - 2, n_layers)
        recognition.biases[-1] = recognition.biases[-1] + top.coefs[0] @ all_means[-1]
        biases = [*generative.biases, top.biases[1]]
        return [Network.stack(shared.units, biases, shared.coefs), recognition], all_means

    def _start_from_data(self, job: Job) -> None:
        if not self._is_deep or job.partial:
            return
        machines: list[Network] = []
        generative, recognition = job.networks
        try:
            pretrain(self, job, machines, mirror=True)
        finally:
            for low, machine in enumerate(machines):
                generative.couplings[low, low + 1] = machine.coefs[0]
                generative.biases[low : low + 2] = machine.biases
                if (low, low + 1) in recognition.couplings:
                    recognition.couplings[low, low + 1] = machine.coefs[0].copy()
                    recognition.biases[low + 1] = machine.biases[1].copy()
        job.memory["is_fresh"] = True

    def _train(self, job: Job) -> None:
        if job.memory.pop("is_fresh", False) and not self.fine_tune:
            return
        super()._train(job)

    def _objective(self, job: Job, plan: Plan) -> Objective:
        model, stage = self._top_stage(job)
        top = model._objective(stage, plan)
        if not self._is_deep:
            return top
        network = DeepBelief.of(*job.networks)
        return UpDown(network, job.means, top, self.n_importance_samples, job.rng)

    def _default_optimizer(self, job: Job) -> str:
        return layer_model(self, 1)._default_optimizer(job)

    def _automatic_decay(self, job: Job) -> float:
        return layer_model(self, 1)._automatic_decay(job)

    def _update_cost(self, job: Job, plan: Plan) -> float:
        model, stage = self._top_stage(job)
        size = sum(coef.size + 200 * len(coef) for coef in job.networks[0].coefs)
        passes = plan.batch_size * (self.n_importance_samples + 4) * self._is_deep
        return model._update_cost(stage, plan) + passes * size

    def _quick_scores(self, job: Job, visible: Array) -> tuple[Array, float]:
        model, stage = self._top_stage(job)
        if not self._is_deep:
            return model._quick_scores(stage, visible)
        log_z, stderr, _ = model._training_machine(stage).rough_log_partition()
        inference = self._inference_for(job.networks, job.means, job.variance)
        return inference.rough_log_weights(visible, _QUICK_DRAWS) - log_z, stderr

    def _finish(self, job: Job, plan: Plan) -> None:
        model, stage = self._top_stage(job)
        model._finish(stage, plan)
        job.anchors = stage.anchors

    def _commit(self, job: Job) -> None:
        super()._commit(job)
        model, stage = self._top_stage(job)
        self._anchors = ops.to_host(model._anchors_of(stage))

    def _inference_for(self, networks: list[Network], means: list[Array], variance: Array) -> Any:
        network = DeepBelief.of(*networks)
        top = Machine(network.top, means[-2:], variance, _MEAN_FIELD_ITER, self._seed)
        if len(means) == 2:
            return top
        top.variance = np.ones(len(means[-2]))
        return DeepBeliefInference(network, means[0], 0, self._seed, top)

    def _inference(self, dtype: Any = np.float64) -> Any:
        inference = super()._inference(dtype)
        top = getattr(inference, "top", inference)
        top.anchors, top.workers = self._anchors, self._workers
        return inference

    def _machine(self) -> Machine:
        inference = self._inference()
        return getattr(inference, "top", inference)

    def _networks(self) -> list[Network]:
        biases = list(self.intercepts_)
        units = [self._encoding.units, *(Bernoulli(len(bias)) for bias in biases[1:])]
        upward = [biases[0], *self.recognition_intercepts_]
        return [
            Network.stack(units, biases, self.coefs_),
            Network.stack(units[:-1], upward, self.recognition_coefs_),
        ]

    def _publish(self, networks: list[Network]) -> None:
        generative, recognition = networks
        self.coefs_: list[Array] = generative.coefs
        self.intercepts_: list[Array] = generative.biases
        self.recognition_coefs_: list[Array] = recognition.coefs
        self.recognition_intercepts_: list[Array] = recognition.biases[1:]
