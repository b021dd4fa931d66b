"""The deep Boltzmann machine."""

from typing import Any, ClassVar, Self

from skbm._estimators.docs import shared_docs
from skbm._estimators.given import given_encoding, given_stack, n_components_of
from skbm._estimators.job import Job
from skbm._estimators.parameters import FLAG, LAYER_SIZES, RULES, integer, one_of
from skbm._estimators.plan import Plan
from skbm._estimators.stacking import pretrain
from skbm._estimators.undirected import Undirected
from skbm._model.network import Network
from skbm._ops import Array
from skbm.units import Bernoulli

#: A pretrained machine already holds a prior for its hidden layer; the next one repeats it.
_UPPER_SHARE = 0.25
#: The full rate would undo what pretraining has learned.
_CAUTION = 0.25


@shared_docs
class DeepBoltzmannMachine(Undirected):
    """A Boltzmann machine with any number of hidden layers, each coupled to the next.

    All layers train together, with centred steps. Alternate layers sum out in closed form,
    in the gradient, the scores and log Z.

    Parameters
    ----------
    n_components : int or tuple of int, default=(256, 128)
        Units in each hidden layer, nearest the data first.
    {visible_units}
    pretrain : bool, default=True
        First train each layer as a restricted machine, for `n_iter` epochs of its own.
        `partial_fit` never does.
    {model_moments}
    inference : {"gibbs", "mean-field"}, default="gibbs"
        Where the data moments of complete rows come from. Rows with missing cells always
        use Gibbs sampling.
    n_mean_field_iter : int, default=20
        Most mean-field sweeps.
    {chains}
    {sparsity_target}
    {output_layers}
    {l1_penalty}
    {training}

    Attributes
    ----------
    coefs_ : list of ndarray
        ``coefs_[l]``, of shape (size of layer l, size of layer l + 1), couples those two.
        Layer 0 is visible, with one unit for each level of a categorical column.
    intercepts_ : list of ndarray
        Biases of each layer.
    {attributes}

    Examples
    --------
    >>> import numpy as np
    >>> from skbm import DeepBoltzmannMachine
    >>> X = np.repeat([[1, 1, 0, 0], [0, 0, 1, 1]], 200, axis=0)
    >>> dbm = DeepBoltzmannMachine((4, 2), random_state=0).fit(X)
    >>> dbm.transform(X).shape
    (400, 2)
    >>> round(float(np.exp(dbm.score(X))), 1)
    0.5
    """

    __module__ = "skbm"
    _rules: ClassVar = {
        **RULES,
        "n_components": integer(1) | LAYER_SIZES,
        "algorithm": one_of("pcd", "cd", "pt"),
        "pretrain": FLAG,
    }

    pretrain: bool

    def __init__(
        self,
        n_components: int | tuple[int, ...] = (256, 128),
        *,
        visible_units: Any = "auto",
        pretrain: bool = True,
        algorithm: str = "pcd",
        inference: str = "gibbs",
        n_mean_field_iter: int = 20,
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
        {given_columns}

        Returns
        -------
        model : DeepBoltzmannMachine
            A fitted estimator.
        """
        network = given_stack(coefs, intercepts, least_layers=2)
        encoding = given_encoding(
            len(network.biases[0]), visible_units, categories, visible_location, visible_scale
        )
        params = {"n_components": n_components_of(network), **params}
        return cls(**params, visible_units=visible_units)._adopt(encoding, [network])

    def _is_pretrained(self, job: Job) -> bool:
        return self.pretrain and len(self._feature_sizes()) > 1 and not job.partial

    def _usual_rate(self, job: Job, plan: Plan) -> float:
        return super()._usual_rate(job, plan) * (_CAUTION if self._is_pretrained(job) else 1)

    def _start_from_data(self, job: Job) -> None:
        if not self._is_pretrained(job):
            return
        machines: list[Network] = []
        network, means = job.networks[0], job.means
        try:
            pretrain(self, job, machines)
        finally:
            for low, machine in enumerate(machines):
                (coupling,), share = machine.coefs, _UPPER_SHARE if low else 1.0
                network.couplings[low, low + 1] = share * coupling
                network.biases[low + 1] = machine.biases[1] + (1 - share) * means[low] @ coupling
                if low:
                    network.biases[low] -= share * coupling @ means[low + 1]
                else:
                    network.biases[0] = machine.biases[0]

    def _networks(self) -> list[Network]:
        units = [self._encoding.units, *(Bernoulli(len(bias)) for bias in self.intercepts_[1:])]
        return [Network.stack(units, list(self.intercepts_), self.coefs_)]

    def _publish(self, networks: list[Network]) -> None:
        self.coefs_: list[Array] = networks[0].coefs
        self.intercepts_: list[Array] = networks[0].biases
