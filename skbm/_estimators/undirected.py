"""The methods that only undirected estimators have: free energy and Gibbs chains."""

from typing import Any

import numpy as np

from skbm._data.frames import Table
from skbm._data.writing import write_rows
from skbm._estimators.dispatch import on_input_device
from skbm._estimators.normalised import Normalised
from skbm._estimators.parameters import integer
from skbm._estimators.undirected_training import TrainableMachine
from skbm._inference.pseudo_likelihood import pseudo_likelihood
from skbm._inference.undirected import Machine
from skbm._ops import Array, Noise


class Undirected(TrainableMachine, Normalised):
    """A Boltzmann machine of any layout."""

    def _scores_slowly(self, table: Table) -> bool:
        network = self._networks()[0]
        is_closed_form = network.summable() == list(network.layers[1:])
        return not is_closed_form or bool(np.isnan(table.dense(slice(5))).any())

    def _machine(self) -> Machine:
        return self._generative_inference()

    @on_input_device
    def free_energy(self, X: Any, *, n_draws: int | None = None) -> Array:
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
        log_weights = self._log_weights_of(self._table(X), n_draws)
        empty = np.isnan(log_weights)
        if empty.any():
            log_weights[empty] = self._log_normalizer()
        return -log_weights

    @on_input_device
    def pseudo_likelihood(self, X: Any) -> Array:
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
        table, machine = self._table(X), self._generative_inference()

        def compute(values: Array, _: Any) -> Array:
            if np.isnan(values).any():
                raise ValueError("pseudo_likelihood needs rows with no missing or unseen values.")
            return pseudo_likelihood(machine, values) + self._encoding.log_jacobian(values)

        return self._map_rows(table, np.float64, (), compute, slow=True)

    @on_input_device
    def gibbs(self, X: Any, n_steps: int = 1, *, random_state: Any = None) -> Any:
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
        table, encoding = self._table(X), self._encoding
        integer(1).check("n_steps", n_steps)
        machine = self._generative_inference(np.float32)
        seed = [self._draw_seed(random_state)]
        if random_state is None:
            self._cache["n_gibbs_calls"] = self._cache.get("n_gibbs_calls", 0) + 1
            seed.append(self._cache["n_gibbs_calls"])

        def advance(rows: slice, values: Array, _: Any) -> Array:
            states = machine.gibbs(values, n_steps, Noise([*seed, rows.start]))
            return encoding.decode(states[0], commit=True)

        columns = np.concatenate(self._map_blocks(table, np.float32, advance, slow=n_steps > 4))
        return write_rows(columns, encoding.labels, self._layout)
