"""The full Boltzmann machine, and its fully visible special case."""

import warnings
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from skbm import _ops as ops
from skbm._estimators.docs import shared_docs
from skbm._estimators.given import checked, given_encoding, layer_attributes
from skbm._estimators.parameters import (
    RULES,
    Categories,
    Marginals,
    Seed,
    UnitType,
    VisibleUnits,
    check_lateral_width,
    integer,
    one_of,
)
from skbm._estimators.tabular import Attributes
from skbm._estimators.undirected import Undirected
from skbm._learn import fully_visible
from skbm._model.network import Network, lateral_mask
from skbm._ops import Array
from skbm.units import Bernoulli, Units


@shared_docs
class BoltzmannMachine(Undirected):
    """A Boltzmann machine with couplings within each layer as well as between them.

    With no hidden units it is an Ising or Potts model. Gaussian units are never coupled
    to each other, nor are rectified ones, which keeps Z finite.

    Parameters
    ----------
    n_components : int, default=128
        Hidden units; 0 for a fully visible machine.
    {visible_units}
    {hidden_units}
    lateral : {"both", "visible", "hidden"}, default="both"
        Which layers have couplings within them. With "visible", posteriors are exact.
        Rectified hidden units get no such couplings, so with ``hidden_units="auto"``,
        "hidden" selects Bernoulli ones.
    coupling_mask : array-like of bool of shape (n_features, n_features), default=None
        Symmetric. Which pairs of columns may be coupled; by default all.
    algorithm : {"auto", "pcd", "cd", "pt", "exact", "pseudolikelihood"}, default="auto"
        "pcd", "cd" and "pt" estimate model moments by persistent chains, chains started
        at each batch, or parallel tempering. "exact" and "pseudolikelihood" run L-BFGS for
        up to `n_iter` iterations, and need no hidden units, and binary or categorical columns.
        The first takes no missing cells, and the second up to 5%. Where those needs are met,
        "auto" is "exact" up to the states of 16 binary columns, and beyond that
        "pseudolikelihood", refined by "pcd" unless `l1_penalty` is set or there are over 4,000
        units. Elsewhere it is "pcd". "exact" has a weak prior by default; ``weight_decay=0``
        gives maximum likelihood.
    inference : {"mean-field", "gibbs"}, default="mean-field"
        Where the data moments of complete rows come from. Rows with missing cells always
        use Gibbs sampling.
    n_mean_field_iter : int, default=20
        Most mean-field sweeps.
    {chains}
    {sparsity_target}
    {l1_penalty}
    {training}

    Attributes
    ----------
    {layer_attributes}
    visible_couplings_ : ndarray of shape (n_units, n_units)
        Symmetric, and zero within a column.
    hidden_couplings_ : ndarray of shape (n_components, n_components)
        Symmetric, with a zero diagonal. All zero if the hidden units are rectified.
    {attributes}

    See Also
    --------
    RestrictedBoltzmannMachine : One hidden layer, with no couplings within a layer.
    DeepBoltzmannMachine : A stack of undirected layers.

    References
    ----------
    - Ackley, D. H., Hinton, G. E. and Sejnowski, T. J. (1985). A learning algorithm for
      Boltzmann machines. Cognitive Science, 9(1).
    - Besag, J. (1975). Statistical analysis of non-lattice data. The Statistician, 24(3).
    - Tieleman, T. (2008). Training restricted Boltzmann machines using approximations to the
      likelihood gradient. ICML.

    Examples
    --------
    Two spins that agree nine times in ten have a coupling of ``log(9) / 2``:

    >>> from skbm import BoltzmannMachine
    >>> X = [[1, 1], [-1, -1], [1, -1], [-1, 1]]
    >>> ising = BoltzmannMachine(0, weight_decay=0).fit(X, sample_weight=[45, 45, 5, 5])
    >>> ising.visible_couplings_.round(2)
    array([[0. , 1.1],
           [1.1, 0. ]])
    """

    _rules: ClassVar = {
        **RULES,
        "n_components": integer(0),
        "lateral": one_of("both", "visible", "hidden"),
        "algorithm": one_of("auto", "pcd", "cd", "pt", "exact", "pseudolikelihood"),
    }

    lateral: str
    components_: Array
    intercept_visible_: Array
    intercept_hidden_: Array
    visible_couplings_: Array
    hidden_couplings_: Array

    def __init__(
        self,
        n_components: int = 128,
        *,
        visible_units: VisibleUnits = "auto",
        missing_values: float = np.nan,
        hidden_units: UnitType = "auto",
        lateral: str = "both",
        coupling_mask: ArrayLike | None = None,
        algorithm: str = "auto",
        inference: str = "mean-field",
        n_mean_field_iter: int = 20,
        n_gibbs_steps: int | str = "auto",
        n_chains: int | str = "auto",
        n_temperatures: int = 8,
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
        components: ArrayLike | None = None,
        intercept_visible: ArrayLike | None = None,
        intercept_hidden: ArrayLike | None = None,
        visible_couplings: ArrayLike | None = None,
        hidden_couplings: ArrayLike | None = None,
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
        components : array-like of shape (n_components, n_units), default=None
            Couplings between hidden and visible units; zero by default.
        intercept_visible : array-like of shape (n_units,)
            Visible biases.
        intercept_hidden : array-like of shape (n_components,), default=None
            Hidden biases; by default there are no hidden units.
        visible_couplings : array-like of shape (n_units, n_units), default=None
            Symmetric, and zero within a column and between Gaussian units.
        hidden_couplings : array-like of shape (n_components, n_components), default=None
            Symmetric, with a zero diagonal.
        {given_columns}

        Returns
        -------
        model : BoltzmannMachine
            A fitted estimator.
        """
        visible = checked("intercept_visible", intercept_visible)
        hidden = checked("intercept_hidden", intercept_hidden)
        if not len(visible):
            raise ValueError("intercept_visible is required.")
        encoding = given_encoding(
            len(visible), visible_units, categories, marginals, visible_location, visible_scale
        )
        couplings = {(0, 1): checked("components", components, (len(hidden), len(visible))).T}
        for layer, name, values, units in (
            (0, "visible_couplings", visible_couplings, encoding.units),
            (1, "hidden_couplings", hidden_couplings, Bernoulli(len(hidden))),
        ):
            lateral = checked(name, values, (units.width, units.width))
            if not np.allclose(lateral, lateral.T) or lateral[~lateral_mask(units)].any():
                raise ValueError(
                    f"{name} must be symmetric, and zero on the diagonal, within a categorical "
                    "column and between Gaussian units."
                )
            couplings[layer, layer] = lateral
        model = cls(**{"n_components": len(hidden), **params}, visible_units=visible_units)
        return model._adopt(encoding, [Network([], [visible, hidden], couplings)])

    def coupling_strengths(self, *, corrected: bool = False) -> Array:
        """Return how strongly each pair of columns is coupled directly.

        A strength is the Frobenius norm of the pair's couplings in the zero-sum gauge. It
        is the same whether a binary column is coded 0/1, -1/+1 or as two categories.

        Parameters
        ----------
        corrected : bool, default=False
            Subtract the average product (Dunn et al. 2008), which removes the background
            of columns that couple to everything. It is the usual choice for protein
            contacts.

        Returns
        -------
        strengths : ndarray of shape (n_features, n_features)
            Symmetric, with a zero diagonal.
        """
        check_is_fitted(self)
        encoding = self._encoding
        units = encoding.units
        spans = np.broadcast_to(units.span, units.width)
        strengths = fully_visible.coupling_strengths(
            ops.to_host(self.visible_couplings_), units.variables, spans, encoding.is_category
        )
        if corrected and strengths.any():
            totals, n = strengths.sum(axis=0), len(strengths)
            strengths -= np.outer(totals, totals) * n / (totals.sum() * (n - 1))
            np.fill_diagonal(strengths, 0)
        by_column = np.zeros((self.n_features_in_,) * 2)
        columns, first_units = np.unique(encoding.column_of, return_index=True)
        variables = units.variables[first_units]
        by_column[np.ix_(columns, columns)] = strengths[np.ix_(variables, variables)]
        return by_column

    def _lateral_layers(self, layers: list[Units]) -> list[int]:
        # The public couplings are full matrices even where they are all zeros.
        for units in layers:
            check_lateral_width(units)
        if len(layers) == 1 and layers[0].continuous.sum() > 1:
            warnings.warn(
                "Gaussian columns are not coupled to each other, so with n_components=0 nothing "
                "links them directly. Add hidden units, or make them 'ordered'.",
                stacklevel=7,
            )
        asked = {"visible": [0], "hidden": [1]}.get(self.lateral, [0, 1])
        return [at for at, units in enumerate(layers) if at in asked and not units.continuous.all()]

    def _networks(self) -> list[Network]:
        units, biases, couplings = [self._encoding.units], [self.intercept_visible_], {}
        if self.intercept_hidden_.shape[0]:
            units += self._hidden_layers([self.intercept_hidden_])
            biases.append(self.intercept_hidden_)
            couplings[0, 1] = self.components_.T
        for layer, lateral in enumerate([self.visible_couplings_, self.hidden_couplings_]):
            if (ops.to_host(lateral) if ops.is_foreign(lateral) else lateral).any():
                couplings[layer, layer] = lateral
        return [Network(units, biases, couplings)]

    def _published(self, networks: list[Network]) -> Attributes:
        visible, *rest = networks[0].biases
        biases, couplings = [visible, rest[0] if rest else visible[:0]], dict(networks[0].couplings)
        for low, high in {(0, 0), (0, 1), (1, 1)} - couplings.keys():
            zeros = np.zeros((len(biases[low]), len(biases[high])), visible.dtype)
            couplings[low, high] = zeros
        lateral = {"visible_couplings_": couplings[0, 0], "hidden_couplings_": couplings[1, 1]}
        return layer_attributes(Network([], biases, couplings)) | lateral
