"""The deep Boltzmann machine."""

from collections.abc import Sequence
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from skbm._estimators.docs import shared_docs
from skbm._estimators.given import (
    given_encoding,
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
    UnitType,
    VisibleUnits,
    integer,
    one_of,
)
from skbm._estimators.tabular import Attributes
from skbm._estimators.undirected import Undirected
from skbm._model.network import Network
from skbm._ops import Array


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
    {hidden_units}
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
        Layer 0 is visible, with one unit for each level of a categorical column and one or
        two for an ordered one, as in `RestrictedBoltzmannMachine`.
    intercepts_ : list of ndarray
        Biases of each layer.
    {attributes}

    See Also
    --------
    RestrictedBoltzmannMachine : One hidden layer, with no couplings within a layer.
    DeepBeliefNetwork : A restricted machine on top of directed layers.

    References
    ----------
    - Salakhutdinov, R. and Hinton, G. E. (2009). Deep Boltzmann machines. AISTATS.
    - Montavon, G. and Müller, K.-R. (2012). Deep Boltzmann machines and the centering trick.
      In Neural Networks: Tricks of the Trade, 2nd edition. Springer.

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

    _rules: ClassVar = {
        **RULES,
        "n_components": integer(1) | LAYER_SIZES,
        "algorithm": one_of("pcd", "cd", "pt"),
        "pretrain": FLAG,
    }

    coefs_: list[Array]
    intercepts_: list[Array]

    def __init__(
        self,
        n_components: int | tuple[int, ...] = (256, 128),
        *,
        visible_units: VisibleUnits = "auto",
        missing_values: float = np.nan,
        hidden_units: UnitType = "auto",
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
        {given_columns}

        Returns
        -------
        model : DeepBoltzmannMachine
            A fitted estimator.
        """
        network = given_stack(coefs, intercepts, least_layers=2)
        encoding = given_encoding(
            len(network.biases[0]),
            visible_units,
            categories,
            marginals,
            visible_location,
            visible_scale,
        )
        params = {"n_components": n_components_of(network), **params}
        return cls(**params, visible_units=visible_units)._adopt(encoding, [network])

    def _networks(self) -> list[Network]:
        units = [self._encoding.units, *self._hidden_layers(self.intercepts_[1:])]
        return [Network.stack(units, list(self.intercepts_), self.coefs_)]

    def _published(self, networks: list[Network]) -> Attributes:
        return stack_attributes(*networks)
