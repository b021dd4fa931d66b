"""The full Boltzmann machine, and its fully visible special case."""

import warnings
from collections.abc import Iterator
from itertools import count
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from skbm import _ops as ops
from skbm._data.dask import ClusterRows
from skbm._estimators.docs import shared_docs
from skbm._estimators.fitting import MOST_COUPLED_UNITS, too_many_couplings
from skbm._estimators.given import checked, given_encoding
from skbm._estimators.history import Recorder
from skbm._estimators.job import Job
from skbm._estimators.parameters import RULES, integer, one_of
from skbm._estimators.undirected import Undirected
from skbm._inference.exact import Enumeration
from skbm._learn import fully_visible
from skbm._model.network import Network, Pair, lateral_mask
from skbm._ops import Array, Noise
from skbm.units import Bernoulli, Units

_LOG2_AUTO_EXACT_CELLS, _LOG2_MOST_EXACT_CELLS = 21, 27
_PSEUDO_LIKELIHOOD_DECAY = 15
_MOST_LBFGS_ITER = 2000
_BATCH_CELLS, _KEPT_CELLS = 2**21, 2**25


@shared_docs
class BoltzmannMachine(Undirected):
    """A Boltzmann machine with couplings within each layer as well as between them.

    With no hidden units it is an Ising or Potts model. Gaussian units are never coupled
    to each other, which keeps Z finite.

    Parameters
    ----------
    n_components : int, default=128
        Hidden units; 0 for a fully visible machine.
    {visible_units}
    lateral : {"both", "visible", "hidden"}, default="both"
        Which layers have couplings within them. With "visible", posteriors are exact.
    coupling_mask : array-like of bool of shape (n_features, n_features), default=None
        Symmetric. Which pairs of columns may be coupled; by default all.
    algorithm : {"auto", "pcd", "cd", "pt", "exact", "pseudolikelihood"}, default="auto"
        "pcd", "cd" and "pt" estimate model moments by persistent chains, chains started
        at each batch, or parallel tempering. The last two run L-BFGS for up to `n_iter`
        iterations, and need no hidden units and complete, discrete rows. "auto" is the
        first of "exact", "pseudolikelihood" and "pcd" that is possible and cheap.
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
        Symmetric, with a zero diagonal.
    {attributes}

    Examples
    --------
    Two spins that agree nine times in ten have a coupling of ``log(9) / 2``:

    >>> from skbm import BoltzmannMachine
    >>> X = [[1, 1], [-1, -1], [1, -1], [-1, 1]]
    >>> ising = BoltzmannMachine(0).fit(X, sample_weight=[45, 45, 5, 5])
    >>> ising.visible_couplings_.round(2)
    array([[0. , 1.1],
           [1.1, 0. ]])
    """

    __module__ = "skbm"
    _rules: ClassVar = {
        **RULES,
        "n_components": integer(0),
        "lateral": one_of("both", "visible", "hidden"),
        "algorithm": one_of("auto", "pcd", "cd", "pt", "exact", "pseudolikelihood"),
    }

    n_components: int
    lateral: str
    coupling_mask: Any
    l1_penalty: float

    def __init__(
        self,
        n_components: int = 128,
        *,
        visible_units: Any = "auto",
        lateral: str = "both",
        coupling_mask: Any = None,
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
        random_state: Any = None,
    ) -> None:
        self._store(locals())

    @classmethod
    @shared_docs
    def from_parameters(
        cls,
        components: Any = None,
        intercept_visible: Any = None,
        intercept_hidden: Any = None,
        visible_couplings: Any = None,
        hidden_couplings: Any = None,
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
            len(visible), visible_units, categories, visible_location, visible_scale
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
            ops.to_host(self.visible_couplings_), units.variables, spans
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

    def _lateral_layers(self, visible: Units) -> list[int]:
        layers = [] if self.lateral == "hidden" or visible.continuous.all() else [0]
        return layers + ([1] if self.n_components and self.lateral != "visible" else [])

    def _initial(self, units: Units, means: Array, rng: Noise) -> tuple[list[Network], list[Array]]:
        # `visible_couplings_` is a full matrix even where it is all zeros.
        if units.width > MOST_COUPLED_UNITS:
            raise too_many_couplings(units.width)
        if not self.n_components and units.continuous.sum() > 1:
            warnings.warn(
                "Gaussian columns are not coupled to each other, so with n_components=0 nothing "
                "links them directly. Add hidden units, or make them 'categorical'.",
                stacklevel=5,
            )
        return super()._initial(units, means, rng)

    def _automatic_decay(self, job: Job) -> float:
        # Lateral couplings overfit at once when rows are about as few as columns.
        crowding = min(job.encoding.units.width / job.rows.epoch_size, 2) * (not job.partial)
        return super()._automatic_decay(job) * (1 + 4 * crowding)

    def _masks(self, job: Job) -> dict[Pair, Array]:
        masks = super()._masks(job)
        if self.coupling_mask is not None:
            allowed, shape = np.asarray(self.coupling_mask), (self.n_features_in_,) * 2
            if allowed.shape != shape or (allowed != allowed.T).any():
                raise ValueError(f"coupling_mask must be a symmetric matrix of shape {shape}.")
            if (0, 0) in masks:
                masks[0, 0] &= allowed.astype(bool)[
                    np.ix_(job.encoding.column_of, job.encoding.column_of)
                ]
        return masks

    def _networks(self) -> list[Network]:
        units, biases, couplings = [self._encoding.units], [self.intercept_visible_], {}
        if len(self.intercept_hidden_):
            units.append(Bernoulli(len(self.intercept_hidden_)))
            biases.append(self.intercept_hidden_)
            couplings[0, 1] = self.components_.T
        for layer, lateral in enumerate([self.visible_couplings_, self.hidden_couplings_]):
            if lateral.any():
                couplings[layer, layer] = lateral
        return [Network(units, biases, couplings)]

    def _publish(self, networks: list[Network]) -> None:
        visible, *rest = networks[0].biases
        hidden = rest[0] if rest else visible[:0]
        sizes = len(visible), len(hidden)

        def coupling(low: int, high: int) -> Array:
            found = networks[0].couplings.get((low, high))
            dtype = ops.to_host(visible).dtype
            return (
                ops.exported(np.zeros((sizes[low], sizes[high]), dtype)) if found is None else found
            )

        self.intercept_visible_: Array = visible
        self.intercept_hidden_: Array = hidden
        self.components_ = coupling(0, 1).T
        self.visible_couplings_, self.hidden_couplings_ = coupling(0, 0), coupling(1, 1)

    def _train(self, job: Job) -> None:
        algorithm = self._deterministic_algorithm(job)
        if algorithm is None:
            super()._train(job)
            return
        job.networks = [job.networks[0].astype(np.float64)]
        network, units = job.networks[0], job.encoding.units
        is_exact = algorithm == "exact"
        dtype = np.float64 if is_exact or units.width <= 200 else np.float32

        def encoded() -> Iterator[tuple[Array, Array]]:
            for block, shares in job.rows.blocks(_BATCH_CELLS * self.n_features_in_ // units.width):
                yield job.encoding.for_training(block).astype(dtype, copy=False), shares

        kept = list(encoded()) if len(job.rows.index) * units.width <= _KEPT_CELLS else None
        make = fully_visible.exact_likelihood if is_exact else fully_visible.pseudo_likelihood
        automatic_decay = 0.0 if is_exact else _PSEUDO_LIKELIHOOD_DECAY * job.scarcity
        most_iter, iterations = _MOST_LBFGS_ITER if self.n_iter == "auto" else self.n_iter, count(1)
        with Recorder(self, job, most_iter, 1) as record:
            converged = fully_visible.maximise(
                network,
                make(network, lambda: kept or encoded()),
                self._masks(job)[0, 0],
                job.means[0],
                job.variance,
                (
                    automatic_decay if self.weight_decay == "auto" else self.weight_decay,
                    self.l1_penalty,
                ),
                {
                    "maxiter": most_iter,
                    "ftol": 1e-14 if is_exact else 1e-10 if dtype is np.float64 else 1e-4,
                    "gtol": 1e-7,
                },
                lambda _: record(next(iterations), np.nan, None),
            )
        if not converged:
            warnings.warn(
                f"L-BFGS stopped after {self.n_iter_} iterations without converging. Raise n_iter "
                "or weight_decay.",
                ConvergenceWarning,
                stacklevel=4,
            )

    def _deterministic_algorithm(self, job: Job) -> str | None:
        """Return "exact" or "pseudolikelihood" if it is to be used, else None."""
        if self.algorithm not in ("auto", "exact", "pseudolikelihood"):
            return None
        network = job.networks[0]
        obstacles = {
            "needs n_components=0": self.n_components > 0,
            "needs all the data at once, so partial_fit cannot use it": job.partial,
            "cannot run on a cluster": isinstance(job.rows, ClusterRows),
            "takes no Gaussian columns": job.encoding.units.continuous.any(),
            "needs visible couplings": self.lateral == "hidden",
        }
        obstacle = next((text for text, applies in obstacles.items() if applies), None)
        if obstacle is None and job.rows.has_missing():
            obstacle = "takes no missing cells"
        if obstacle:
            if self.algorithm == "auto":
                return None
            raise ValueError(f"algorithm={self.algorithm!r} {obstacle}. Use 'pcd'.")
        grid = Enumeration(network, np.ones(network.width, bool)).grid
        if self.algorithm == "auto":
            return "exact" if grid.fits(_LOG2_AUTO_EXACT_CELLS) else "pseudolikelihood"
        if self.algorithm == "exact" and not grid.fits(_LOG2_MOST_EXACT_CELLS):
            raise ValueError(
                f"algorithm='exact' would enumerate 2**{grid.log2_size:.0f} states, which is too "
                "many (the limit is 22 binary columns). Use 'pseudolikelihood' or 'pcd'."
            )
        return self.algorithm
