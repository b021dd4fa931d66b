"""The methods that only undirected estimators have: log Z, free energy and Gibbs chains."""

from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from skbm._data.encoding import Encoded, Encoding
from skbm._data.frames import Table
from skbm._data.writing import write_rows
from skbm._estimators.dispatch import on_input_device, on_own_device
from skbm._estimators.generative import Generative
from skbm._estimators.normalising import cached_log_partition
from skbm._estimators.parameters import (
    POSITIVE,
    Data,
    Seed,
    integer,
    one_of,
)
from skbm._inference.partition import LogPartition
from skbm._inference.pseudo_likelihood import pseudo_likelihood
from skbm._inference.undirected import Machine
from skbm._learn import init, recipes
from skbm._learn.state import TrainState
from skbm._model.network import Network
from skbm._ops import Array, Noise


class Undirected(Generative):
    """A Boltzmann machine of any layout."""

    _start, _recipe, _burn_in = init.machine, recipes.machine, 150

    n_mean_field_iter: int

    def _inference_for(self, state: TrainState, variance: Array) -> Machine:
        settings = (
            self.n_mean_field_iter,
            state.seed,
            state.progress.mixture,
            state.progress.effort,
            self._workers,
        )
        return Machine(state.networks[0], state.means, variance, *settings)

    def _adopt(self, encoding: Encoding, networks: list[Network]) -> Self:
        super()._adopt(encoding, networks)
        machine = Machine.without_data(self._networks()[0], self.n_mean_field_iter, self._seed)
        self._means, self._variance = machine.means, machine.variance
        return self

    def _scores_slowly(self, table: Table) -> bool:
        network = self._networks()[0]
        is_closed_form = network.summable() == list(network.layers[1:])
        return not is_closed_form or bool(np.isnan(table.dense(slice(5))).any())

    def _machine(self, dtype: type = np.float64) -> Machine:
        machine = self._generative_inference(dtype)
        assert isinstance(machine, Machine)
        return machine

    def _log_normalizer(self) -> float:
        return self.log_partition().value

    @on_own_device
    def log_partition(
        self,
        *,
        method: str = "auto",
        n_chains: int | None = None,
        n_steps: int | None = None,
        tolerance: float | None = None,
        random_state: Seed = None,
    ) -> LogPartition:
        """Return the log partition function, log Z.

        With no arguments this is the value that `score_samples` uses. It is computed on
        first use and kept until the parameters change.

        Parameters
        ----------
        method : {"auto", "exact", "ais", "reverse-ais"}, default="auto"
            "ais" anneals from independent units at the data's base means. It tends to fall
            short of log Z, which flatters the model. "reverse-ais" anneals back from model
            samples and tends to overshoot, so the two bracket the truth. "auto" is "exact"
            where that is cheap, else "ais".
        n_chains : int, default=None
            Annealing chains, if `n_steps` is given; 128 by default.
        n_steps : int, default=None
            Annealing steps. By default they grow until the standard error meets `tolerance`
            and both directions agree, or until a budget of some tens of seconds is spent.
            A ``ConvergenceWarning`` says if more than 0.5 nats then remain in doubt.
        tolerance : float, default=None
            Standard error to aim for, in nats; 0.015 by default.
        random_state : int, RandomState or Generator, default=None
            Seeds the annealing. If None, the seed fixed in `fit` does.

        Returns
        -------
        log_partition : LogPartition
            A named tuple ``(value, stderr, exact)``.
        """
        check_is_fitted(self)
        one_of("auto", "exact", "ais", "reverse-ais").check("method", method)
        (integer(2) | one_of(None)).check("n_chains", n_chains)
        (integer(1) | one_of(None)).check("n_steps", n_steps)
        (POSITIVE | one_of(None)).check("tolerance", tolerance)
        seed = self._seed if random_state is None else self._draw_seed(random_state)
        return cached_log_partition(
            self._cache, self._machine(), method, n_chains, n_steps, tolerance, seed
        )

    @on_input_device
    def free_energy(self, X: Data, *, n_draws: int | None = None) -> Array:
        """Return the free energy of each row: ``-score_samples(X) - log Z``.

        It needs no log Z, so it is the cheap way to rank rows. It is exact for a restricted
        machine on complete rows, and for small models; otherwise an estimate from above.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            Rows.
        n_draws : int, default=None
            Importance samples a row, as in `score_samples`.

        Returns
        -------
        free_energy : ndarray of shape (n_samples,)
            Lower for likelier rows.
        """
        log_weights = self._log_weights_of(self._blocks(X), n_draws)
        empty = np.isnan(log_weights)
        if empty.any():
            log_weights[empty] = self._log_normalizer()
        return -log_weights

    @on_input_device
    def pseudo_likelihood(self, X: Data) -> Array:
        """Return, for each row, the sum over its cells of log p(cell | the other cells).

        Every discrete cell is tried at each of its levels, so the result is exact wherever
        `free_energy` is, and otherwise importance-sampled.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            Complete rows. Continuous cells are slow, and sampled unless the model is small.

        Returns
        -------
        pseudo_likelihood : ndarray of shape (n_samples,)
            Nats a row.
        """
        blocks, machine = self._blocks(X), self._machine()

        def compute(block: Encoded) -> Array:
            if np.isnan(block.values).any():
                raise ValueError("pseudo_likelihood needs rows with no missing or unseen values.")
            return pseudo_likelihood(machine, block.values) + self._encoding.log_jacobian(
                block.cells
            )

        return blocks.collect(compute, slow=True)

    @on_input_device
    def gibbs(self, X: Data, n_steps: int = 1, *, random_state: Seed = None) -> Any:
        """Run a Gibbs chain from each row, and return where it ends.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            Starting rows.
        n_steps : int, default=1
            Sweeps over all units.
        random_state : int, RandomState or Generator, default=None
            Seeds the chains. If None, the estimator's `random_state` does, and each call
            continues with fresh noise.

        Returns
        -------
        X_new : ndarray or data frame of shape (n_samples, n_features)
            Rows in the data's own labels and units.
        """
        blocks, encoding = self._blocks(X), self._encoding
        integer(1).check("n_steps", n_steps)
        machine = self._machine(np.float32)
        machine.network = machine.network.coloured()
        seed = self._seed_of_call(random_state)

        def advance(block: Encoded) -> Array:
            rng = Noise([*seed, block.rows.start])
            return self._decoded(machine.gibbs(block.values, n_steps, rng)[0], rng)

        columns = np.concatenate(blocks.map(advance, np.float32, slow=n_steps > 4))
        return write_rows(columns, encoding.labels, self._layout)
