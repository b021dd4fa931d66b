"""The restricted Boltzmann machine."""

from math import prod
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from skbm import _ops as ops
from skbm._data import words
from skbm._data.rows import refuse_infinity
from skbm._estimators.blocks import Blocks
from skbm._estimators.docs import shared_docs
from skbm._estimators.given import checked, given_encoding, layer_attributes
from skbm._estimators.parameters import (
    RULES,
    Categories,
    Marginals,
    Seed,
    UnitType,
    VisibleUnits,
    integer,
    one_of,
)
from skbm._estimators.rating import Rating
from skbm._estimators.tabular import Attributes
from skbm._model.network import Network
from skbm._ops import Array

#: Above this density BLAS on dense blocks beats a sparse product.
_DENSE_FROM = 0.06
#: The length of a document's features, which suits a linear model's default penalty.
_TOPIC_NORM = 3


@shared_docs
class RestrictedBoltzmannMachine(Rating):
    """A Boltzmann machine whose only couplings join visible to hidden units.

    The hidden units sum out in closed form, so features are one matrix product and the
    likelihood is exact up to log Z. Up to a third of rectified hidden units each follow one
    visible unit, with fixed weights, so that the features keep the columns themselves.

    Two kinds of data get their own treatment. A matrix of ratings, with over 70% of its cells
    missing and the others on one scale, gets ``hidden_units="linear"``: at most 16 of them are
    then active, they are fitted by variational Bayes, and of the training parameters only
    `n_iter` counts. For word counts, `transform` gives the hidden units' fields, scaled so that
    a document's length has no effect.

    Parameters
    ----------
    n_components : int, default=256
        Hidden units.
    {visible_units}
    {hidden_units}
    {model_moments}
    {chains}
    n_mean_field_iter : int, default=20
        Most mean-field sweeps, for rows with missing cells.
    {sparsity_target}
    {l1_penalty}
    {training}

    Attributes
    ----------
    {layer_attributes}
    {attributes}

    See Also
    --------
    BoltzmannMachine : Adds couplings within the layers.
    DeepBoltzmannMachine : A stack of undirected layers.
    RBMClassifier : A restricted machine that also models the class.
    sklearn.neural_network.BernoulliRBM : A restricted machine for values from 0 to 1.

    References
    ----------
    - Hinton, G. E. (2002). Training products of experts by minimizing contrastive divergence.
      Neural Computation, 14(8).
    - Tieleman, T. (2008). Training restricted Boltzmann machines using approximations to the
      likelihood gradient. ICML.
    - Salakhutdinov, R. and Murray, I. (2008). On the quantitative analysis of deep belief
      networks. ICML.
    - Su, Q., Liao, X., Li, C., Gan, Z. and Carin, L. (2017). Unsupervised learning with
      truncated Gaussian graphical models. AAAI.

    Examples
    --------
    >>> import numpy as np
    >>> from skbm import RestrictedBoltzmannMachine
    >>> X = np.repeat([[1, 1, 0, 0], [0, 0, 1, 1]], 200, axis=0)
    >>> rbm = RestrictedBoltzmannMachine(4, random_state=0).fit(X)
    >>> rbm.transform(X).shape
    (400, 4)
    >>> round(float(np.exp(rbm.score(X))), 1)
    0.5
    >>> rbm.impute([[1, np.nan, 0, np.nan]])
    array([[1., 1., 0., 0.]])
    """

    _rules: ClassVar = {
        **RULES,
        "n_components": integer(1),
        "algorithm": one_of("pcd", "cd", "pt"),
        "hidden_units": one_of("linear") | RULES["hidden_units"],
    }

    components_: Array
    intercept_visible_: Array
    intercept_hidden_: Array

    def __init__(
        self,
        n_components: int = 256,
        *,
        visible_units: VisibleUnits = "auto",
        missing_values: float = np.nan,
        hidden_units: UnitType = "auto",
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
        {given_layer}
        {given_columns}

        Returns
        -------
        model : RestrictedBoltzmannMachine
            A fitted estimator.
        """
        visible = checked("intercept_visible", intercept_visible)
        hidden = checked("intercept_hidden", intercept_hidden)
        weights = checked("components", components, (len(hidden), len(visible)))
        encoding = given_encoding(
            len(visible), visible_units, categories, marginals, visible_location, visible_scale
        )
        network = Network([], [visible, hidden], {(0, 1): weights.T})
        model = cls(**{"n_components": len(hidden), **params}, visible_units=visible_units)
        return model._adopt(encoding, [network])

    def _networks(self) -> list[Network]:
        units = [self._encoding.units, *self._hidden_layers([self.intercept_hidden_])]
        biases = [self.intercept_visible_, self.intercept_hidden_]
        return [Network(units, biases, {(0, 1): self.components_.T})]

    def _published(self, networks: list[Network]) -> Attributes:
        return layer_attributes(networks[0])

    def _topics(self, blocks: Blocks) -> Array:
        """Return the fields of weighted documents, less that of the mean one, at one length."""
        table, shares, step = blocks.table, self._means[0], self._encoding.count_step
        weights = np.ascontiguousarray(ops.to_host(self.components_).T, np.float64)
        units = np.ones(len(shares)) if step else self._encoding.scale
        typical = shares * -np.log(shares)
        centre = typical @ weights / np.sqrt(typical @ -np.log(shares))
        topics = np.empty((table.values.shape[0], len(centre)), table.float_type)

        def fill(rows: slice) -> None:
            counts = sparse.csr_array(table.values[rows])
            refuse_infinity(table, np.bincount(counts.indices, np.isinf(counts.data)) > 0)
            fields = words.weighted(counts, units, shares) @ weights - centre
            topics[rows] = fields * (_TOPIC_NORM / np.linalg.norm(fields, axis=1))[:, None]

        blocks.each(fill, ops.blocks(*topics.shape))
        return topics

    def _hidden_states(self, features: Array) -> Array:
        if not self._encoding.is_words:
            return super()._hidden_states(features)
        network = self._networks()[0].astype(features.dtype)
        typical = np.asarray(self._means[0] @ network.coefs[0] + network.biases[1])
        spread = np.sqrt(
            ops.to_host(self._variance) @ np.asarray(network.coefs[0] ** 2).sum(axis=1)
        )
        return (
            network.units[1].mean(typical + features * spread / _TOPIC_NORM).astype(features.dtype)
        )

    def _transform(self, blocks: Blocks) -> Array:
        encoding, matrix, dtype = self._encoding, blocks.table.values, blocks.table.float_type
        if encoding.is_words:
            return self._topics(blocks)
        is_thin = (
            not self._is_linear
            and not blocks.table.absent_is_missing
            and sparse.issparse(matrix)
            and matrix.nnz < _DENSE_FROM * prod(matrix.shape)
        )
        if not (is_thin and encoding.takes_as_is(matrix)):
            return super()._transform(blocks)
        # Fold the encoding into the weights, so that the rows can stay sparse.
        network = self._networks()[0].astype(dtype)
        weights = network.coefs[0]
        if (encoding.scale != 1).any():
            weights = weights / encoding.scale[:, None].astype(dtype)
        weights = np.ascontiguousarray(weights)
        bias = network.biases[1] - encoding.location.astype(dtype) @ weights
        means = np.empty((matrix.shape[0], len(bias)), dtype)

        def fill(rows: slice) -> None:
            field = matrix[rows] @ weights
            network.units[1].mean(np.add(field, bias, field), means[rows])

        blocks.each(fill, ops.blocks(*means.shape))
        return means
