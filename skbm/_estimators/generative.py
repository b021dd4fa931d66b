"""The methods that every generative estimator offers once it is fitted."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike
from sklearn.utils import check_array
from sklearn.utils.validation import check_is_fitted

from skbm import _ops as ops
from skbm._data.distribution import CellDistribution
from skbm._data.encoding import Encoded
from skbm._data.frames import Table
from skbm._data.writing import write_rows
from skbm._estimators.base import Model
from skbm._estimators.blocks import Blocks
from skbm._estimators.completing import Completing, Conditionals
from skbm._estimators.dispatch import on_input_device, on_own_device
from skbm._estimators.docs import shared_docs
from skbm._estimators.parameters import Data, Seed, integer, one_of
from skbm._inference.directed import BeliefInference
from skbm._inference.particles import by_row, log_totals
from skbm._inference.undirected import Machine
from skbm._ops import Array, Noise

Inference = Machine | BeliefInference
#: Beyond this many different rows, `sample` draws as `impute` does, and not by chains for each.
_MOST_WITH_CHAINS = 16
#: Importance samples behind a cell's distribution, and the points of a Gaussian cell's.
_CELL_DRAWS, _GAUSSIAN_POINTS = 128, 513


class Generative(Model, Completing):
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
        hidden = self._hidden_states(hidden)
        layer = min(self._output_layers(), default=0)
        hidden = hidden[:, : len(self._means[layer])]
        values = self._inference(hidden.dtype).expected_visible(layer, ops.put(hidden))
        encoding = self._encoding
        columns = encoding.decode(values, commit=False).astype(hidden.dtype, copy=False)
        return write_rows(columns, encoding.labels, self._layout, as_fitted=False)

    def _hidden_states(self, features: Array) -> Array:
        """Undo what `transform` does to the hidden units' means."""
        if self.hidden_location_ is None or self.hidden_scale_ is None:
            return features
        location, scale = ops.to_host((self.hidden_location_, self.hidden_scale_))
        return (features / scale + location).astype(features.dtype)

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

    @on_own_device
    @shared_docs
    def sample(
        self,
        n_samples: int = 1,
        *,
        given: Data = None,
        missing: bool = False,
        random_state: Seed = None,
        n_burn_in: int | None = None,
    ) -> Any:
        """Draw new rows from the model.

        Draws are exact for small models, and for a sigmoid belief network with nothing given.
        Otherwise annealing weighs the modes, and Gibbs chains mix within them. More than 16
        different `given` rows are completed as by `impute`, which is quicker and rougher.

        Parameters
        ----------
        {sample}
        n_burn_in : int, default=None
            Gibbs sweeps before the first draw, where draws are not exact: by default 150,
            or 10 for a sigmoid belief network.

        Returns
        -------
        {samples}
        """
        check_is_fitted(self)
        draw = partial(self._draw, n_burn_in=n_burn_in)
        return self._sample(draw, n_samples, given, missing, random_state)

    def _draw(
        self,
        rows: Encoded,
        n_each: int,
        rng: Noise,
        n_burn_in: int | None = None,
        inference: Inference | None = None,
    ) -> Array:
        n_burn_in = self._burn_in if n_burn_in is None else n_burn_in
        integer(1).check("n_burn_in", n_burn_in)
        inference, values = inference or self._inference(), rows.values
        states = values[:, None].repeat(n_each, axis=1)
        incomplete = np.flatnonzero(np.isnan(values).any(axis=1))
        groups = by_row(np.nan_to_num(values[incomplete], nan=np.inf))
        if len(groups) > _MOST_WITH_CHAINS:
            for at, particles in inference.particles(values, None, rng):
                states[at] = particles.draw_visible(n_each, rng)
        else:
            for members, _ in groups:
                at = incomplete[members]
                drawn = inference.sample(values[at[:1]], len(at) * n_each, rng, n_burn_in)
                states[at] = drawn.reshape(len(at), n_each, -1)
        return self._decoded(states.reshape(-1, values.shape[1]), rng)

    def _fills(self, rows: Encoded, rng: Noise | None) -> Array:
        values = rows.values
        for at, particles in self._generative_inference().particles(values, None, rng):
            values[at] = particles.draw_visible(1, rng)[:, 0] if rng else particles.mean(0)
        return self._decoded(values, rng)

    def _decoded(self, values: Array, rng: Noise | None) -> Array:
        """Return the cells for drawn states, or with no `rng` for posterior means."""
        if rng:
            return self._encoding.decode_draws(values, rng.generator)
        return self._encoding.decode(values, commit=True)

    def _conditionals(self, columns: list[int]) -> Conditionals:
        pairs = list(map(self._conditional, columns))

        def in_turn(block: Encoded, asked: list[Array]) -> Iterator[Array]:
            for (values, given_the_rest), rows in zip(pairs, asked, strict=True):
                yield given_the_rest(block.take(rows)) if len(rows) else np.empty((0, len(values)))

        return [values for values, _ in pairs], in_turn

    def _conditional(self, column: int) -> tuple[Array, Callable[[Encoded], Array]]:
        encoding, inference = self._encoding, self._generative_inference()
        described, unit = encoding.columns[column], int((encoding.column_of == column).argmax())
        variable = int(encoding.units.variables[unit])
        own = np.flatnonzero(encoding.units.variables == variable)
        levels = encoding.units.levels(variable)
        if described.kind == "gaussian":
            reach = 7 * np.sqrt(max(ops.to_host(self._variance)[unit], 1))
            levels = self._means[0][unit] + np.linspace(-reach, reach, _GAUSSIAN_POINTS)[:, None]

        def distribution(probabilities: Array) -> CellDistribution:
            if described.marginal:
                return described.marginal.distribution(probabilities)
            if described.kind == "categorical" and described.group is None:
                return described.distribution(probabilities)
            states, places = np.unique(levels[:, unit - own[0]], return_inverse=True)
            values = states * described.scale + described.location
            return CellDistribution(values, probabilities @ np.eye(len(states))[places])

        def given_the_rest(block: Encoded) -> Array:
            values, chances = block.values.copy(), np.empty((len(block.values), len(levels)))
            values[:, own] = np.nan
            for rows, particles in inference.particles(values, _CELL_DRAWS):
                chances[rows] = particles.probabilities(0, own, levels)
            return distribution(chances).probabilities

        return distribution(np.empty((0, len(levels)))).values, given_the_rest
