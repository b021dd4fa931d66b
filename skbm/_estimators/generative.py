"""The methods that every generative estimator offers once it is fitted."""

from collections.abc import Callable
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike
from sklearn.utils import check_array
from sklearn.utils.validation import check_is_fitted

from skbm import _ops as ops
from skbm._data.encoding import Encoded
from skbm._data.frames import Table, single_row
from skbm._data.writing import fill_missing, write_rows
from skbm._estimators.base import Model, read
from skbm._estimators.blocks import Blocks
from skbm._estimators.dispatch import on_input_device, on_own_device
from skbm._estimators.parameters import Data, Seed, integer, one_of
from skbm._inference.directed import BeliefInference
from skbm._inference.particles import log_totals
from skbm._inference.undirected import Machine
from skbm._ops import Array, Noise

Inference = Machine | BeliefInference


class Generative(Model):
    """A fitted distribution over rows, with hidden units as features."""

    _burn_in: int

    def _log_normalizer(self) -> float:
        """Return what the weights of a row's particles must be divided by, as a log."""
        return 0.0

    def _generative_inference(self, dtype: DTypeLike = np.float64) -> Inference:
        """Return the inference for questions about p(row)."""
        return self._inference(dtype)

    def partial_fit(
        self, X: Data, y: ArrayLike | None = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Train for one pass over `X`, going on from any earlier call.

        The rate falls slowly from call to call. A column that shows new categories, or
        turns out not to be binary, gets new units.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            Numbers or text. Missing cells are marginalised.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_samples,), default=None
            Weight of each row.

        Returns
        -------
        self : object
            The updated estimator.
        """
        return self._fit(X, y, sample_weight, partial=True)

    @on_input_device
    def inverse_transform(self, X: Data) -> Any:
        """Return the visible values to expect given hidden ones, in the data's own units.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features_out)
            Hidden values, as `transform` returns them.

        Returns
        -------
        X_original : ndarray or data frame of shape (n_samples, n_features)
            Means of the numeric columns, and the likeliest level of categorical ones. It
            is a frame only if the model was fitted on a frame with text.
        """
        check_is_fitted(self)
        hidden = check_array(ops.to_host(X), dtype=[np.float64, np.float32], ensure_min_features=0)
        if hidden.shape[1] != self._n_features_out:
            raise ValueError(
                f"X has {hidden.shape[1]} columns, but transform gives {self._n_features_out}."
            )
        if self.hidden_location_ is not None and self.hidden_scale_ is not None:
            hidden = (hidden / self.hidden_scale_ + self.hidden_location_).astype(hidden.dtype)
        layer = min(self._output_layers(), default=0)
        hidden = hidden[:, : len(self._means[layer])]
        values = self._inference(hidden.dtype).expected_visible(layer, ops.put(hidden))
        encoding = self._encoding
        columns = encoding.decode(values, commit=False).astype(hidden.dtype, copy=False)
        return write_rows(columns, encoding.labels, self._layout, as_fitted=False)

    @on_input_device
    def score_samples(self, X: Data, *, n_draws: int | None = None) -> Array:
        """Return the normalised log-likelihood of each row, in nats.

        Ordered and Gaussian columns contribute a density in their own units; on a grid, such
        as the integers, an ordered column's is the mass of a point over the grid's step.
        Missing cells are marginalised. An unseen category scores as half as likely as the
        worst seen one. The result is the same on every call, and does not depend on the
        other rows.

        Small models are enumerated exactly. Otherwise a sum over hidden units or missing
        cells that has no closed form is importance-sampled, which gives a lower bound on
        average, and an undirected model's log Z comes from `log_partition`.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            Rows.
        n_draws : int, default=None
            Importance samples a row: by default 32 for undirected models, 500 for a
            sigmoid belief network and 100 for a deep belief network. More tighten the bound.

        Returns
        -------
        log_likelihood : ndarray of shape (n_samples,)
            One value a row.
        """
        log_weights = self._log_weights_of(self._blocks(X), n_draws)
        return np.where(np.isnan(log_weights), 0, log_weights - self._log_normalizer())

    def _log_weights_of(self, blocks: Blocks, n_draws: int | None) -> Array:
        """Return unnormalised scores; NaN for rows with nothing observed."""
        (integer(1) | one_of(None)).check("n_draws", n_draws)
        weigh = partial(self._log_weights, self._generative_inference(), n_draws)

        def scores(block: Encoded) -> Array:
            log_jacobian, unseen = self._encoding.log_jacobian(block.cells), block.unseen
            if unseen is None:
                return weigh(block.values) + log_jacobian
            worst = weigh(self._worst_levels(block.values, unseen, weigh))
            return worst + log_jacobian - np.log(2) * unseen.any(axis=1)

        return blocks.collect(scores, slow=self._scores_slowly(blocks.table))

    def _scores_slowly(self, table: Table) -> bool:
        """Whether scoring takes sums over states, and so is worth sharing out finely."""
        return True

    def _log_weights(self, inference: Inference, n_draws: int | None, values: Array) -> Array:
        log_weights = log_totals(inference.particles(values, n_draws), len(values))
        return np.where(np.isnan(values).all(axis=1), np.nan, np.fmax(log_weights, -np.inf))

    def _worst_levels(self, values: Array, unseen: Array, weigh: Callable[[Array], Array]) -> Array:
        """Put the level that scores lowest in the place of each unseen one."""
        units = self._encoding.units
        for variable in np.unique(units.variables[unseen.any(axis=0)]):
            own = np.flatnonzero(units.variables == variable)
            cells, levels = np.ix_(unseen[:, own[0]], own), units.levels(variable)
            scores = []
            for level in levels:
                values[cells] = level
                scores.append(weigh(values[cells[0][:, 0]]))
            values[cells] = levels[np.argmin(scores, axis=0)]
        return values

    def score(
        self, X: Data, y: ArrayLike | None = None, sample_weight: ArrayLike | None = None
    ) -> float:
        """Return the mean of `score_samples`. Higher is better.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            Rows.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_samples,), default=None
            Weight of each row.

        Returns
        -------
        log_likelihood : float
            Nats a row.
        """
        return float(
            np.average(ops.to_host(self.score_samples(X)), weights=ops.to_host(sample_weight))
        )

    @on_own_device
    def sample(
        self,
        n_samples: int = 1,
        *,
        given: Data = None,
        random_state: Seed = None,
        n_burn_in: int | None = None,
    ) -> Any:
        """Draw new rows from the model.

        Draws are exact for small models, and for a sigmoid belief network with nothing given.
        Otherwise annealing weighs the modes, and Gibbs chains mix within them.

        Parameters
        ----------
        n_samples : int, default=1
            Number of rows.
        given : array-like, series or one-row frame of shape (n_features,), default=None
            A row with NaN in the cells to draw. Its other cells are kept.
        random_state : int, RandomState or Generator, default=None
            Seeds the draws. If None, the estimator's `random_state` does.
        n_burn_in : int, default=None
            Gibbs sweeps before the first draw, where draws are not exact: by default 150,
            or 10 for a sigmoid belief network.

        Returns
        -------
        X : ndarray or data frame of shape (n_samples, n_features)
            Rows in the data's own labels and units. A model fitted on a frame returns a
            frame with the same columns and dtypes.
        """
        check_is_fitted(self)
        return self._sample(self._inference(), n_samples, given, random_state, n_burn_in)

    def _sample(
        self,
        inference: Inference,
        n_samples: int,
        given: Data,
        random_state: Seed,
        n_burn_in: int | None,
    ) -> Any:
        integer(1).check("n_samples", n_samples)
        n_burn_in = self._burn_in if n_burn_in is None else n_burn_in
        integer(1).check("n_burn_in", n_burn_in)
        encoding = self._encoding
        row = np.full((1, self.n_features_in_), np.nan)
        table = Table(row)
        if given is not None:
            table = encoding.aligned(
                single_row(ops.to_host(given), self._layout.get("names"), row.shape[1])
            )
            row = table.dense(slice(None))
        _, _, values, unseen = encoding.encode(table, slice(None), np.float64)
        if unseen is not None:
            column = table.describe(int(encoding.column_of[unseen[0].argmax()]))
            raise ValueError(f"{column} of `given` has a value that fit never saw.")
        rng = Noise(self._draw_seed(random_state))
        if np.isnan(values).any():
            values = inference.sample(values, n_samples, rng, n_burn_in)
        columns = np.where(np.isnan(row), encoding.decode_draws(values, rng.generator), row)
        columns = np.broadcast_to(columns, (n_samples, row.shape[1])).copy()
        return write_rows(columns, encoding.labels, self._layout)

    @on_input_device
    def impute(self, X: Data, *, draw: bool = False, random_state: Seed = None) -> Any:
        """Fill the missing cells of `X`, and leave the others untouched.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            Rows with NaN, None or ``pandas.NA`` in the cells to fill.
        draw : bool, default=False
            If False, give the best guess: the posterior mean of a numeric cell and the
            likeliest level of any other. If True, draw from the posterior, as multiple
            imputation needs.
        random_state : int, RandomState or Generator, default=None
            Seeds the draws. If None, the estimator's `random_state` does, and each call
            continues with fresh noise.

        Returns
        -------
        X_filled : same type as `X`
            A copy. Fills in an integer column of a frame are rounded.
        """
        check_is_fitted(self)
        original = read(self, X)
        encoding, inference = self._encoding, self._generative_inference()
        seed = self._seed_of_call(random_state) if draw else None

        def fills(block: Encoded) -> tuple[Array, Array, Array]:
            rows, values, missing = block.rows, block.values, np.isnan(block.cells)
            needy = np.flatnonzero(missing.any(axis=1))
            values = values[needy]
            rng = None if seed is None else Noise([*seed, rows.start])
            for at, particles in inference.particles(values, None, rng) if len(needy) else ():
                values[at] = particles.mean(0) if not rng else particles.draw_visible(1, rng)[:, 0]
            at, columns = np.nonzero(missing[needy])
            filled = (
                encoding.decode_draws(values, rng.generator)
                if rng
                else encoding.decode(values, commit=True)
            )
            return needy[at] + rows.start, columns, filled[at, columns]

        parts = self._blocks_of(original).map(fills, np.float64, slow=True)
        rows, columns, values = map(np.concatenate, zip(*parts, strict=True))
        return fill_missing(X, original, (rows, columns), values, encoding.labels, self._layout)
