"""What a restricted machine adds for ratings: linear hidden units, and fills of chosen cells."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike
from sklearn.utils.validation import check_is_fitted

from skbm import _ops as ops
from skbm._data.declarations import is_auto
from skbm._data.encoding import Encoding
from skbm._data.frames import Table
from skbm._data.missingness import independent_rules
from skbm._data.ratings import holds_ratings, observed
from skbm._data.rows import checked_weights, refuse_infinity
from skbm._data.schema import Column
from skbm._estimators.blocks import Blocks
from skbm._estimators.parameters import Data, integer
from skbm._estimators.tabular import Attributes
from skbm._estimators.undirected import Undirected
from skbm._inference.linear import LinearMachine, pattern
from skbm._inference.undirected import Machine
from skbm._learn.config import Options
from skbm._learn.factors import fit_factors
from skbm._learn.state import Progress
from skbm._model.network import Network
from skbm._ops import Array, Noise

#: Samples keep to the values of a scale that has at most this many.
_MOST_GRADES = 32


class Rating(Undirected):
    hidden_units: Any
    n_components: int
    #: For linear units, the values of the rating scale if they are few.
    _grades: Array

    @property
    def _is_linear(self) -> bool:
        return self.hidden_units_ == "linear"

    def _fit_table(
        self, table: Table, known: Attributes, sample_weight: ArrayLike | None, options: Options
    ) -> bool:
        is_free = self.hidden_units == "auto" and is_auto(self.visible_units)
        if self.hidden_units == "linear" or (not options.fresh and self._is_linear):
            if options.partial or not options.fresh:
                raise ValueError(
                    "Linear hidden units, which a matrix of ratings gets, are fitted to all rows "
                    "at once. Call fit without warm_start, or set hidden_units='bernoulli'."
                )
            if table.labels:
                raise ValueError("Linear hidden units need numbers on one scale, but X has text.")
        elif not (is_free and options.fresh and not options.partial and holds_ratings(table)):
            return False
        self._assign(known | self._fitted_factors(table, sample_weight, options), fresh=True)
        return True

    def _fitted_factors(
        self, table: Table, sample_weight: ArrayLike | None, options: Options
    ) -> Attributes:
        cells, seed = observed(table), self._draw_seed()
        weights = checked_weights(sample_weight, cells.shape[0])
        cells, weights = cells[weights > 0], weights[weights > 0]
        if not cells.nnz:
            raise ValueError("Every cell of X is missing (NaN): there is nothing to learn from.")
        refuse_infinity(table, np.bincount(cells.indices, np.isinf(cells.data)) > 0)
        if (weights != weights.round()).any():
            weights = weights / weights.mean()
        n_iter = None if options.n_iter == "auto" else options.n_iter
        factors = fit_factors(cells, weights, self.n_components, n_iter, seed, self._workers)
        grades = np.unique(cells.data)
        column = Column("gaussian", float(grades[0]), float(grades[-1]), between=True)
        pairs = zip(factors.location.tolist(), factors.scale.tolist(), strict=True)
        encoding = Encoding([column._replace(location=at, scale=scale) for at, scale in pairs])
        # Float32 would round away the prior, which is what the couplings fall short of 1.
        coupling = np.zeros((cells.shape[1], self.n_components))
        coupling[:, : factors.coupling.shape[1]] = factors.coupling
        zeros, squares = list(map(np.zeros, coupling.shape)), factors.coupling**2
        network = Network([], [array.copy() for array in zeros], {(0, 1): coupling})
        return self._attributes(encoding, [network], "linear") | {
            "config_": {"algorithm": "variational", "n_iter": factors.n_iter},
            "history_": [],
            "n_iter_": factors.n_iter,
            "_grades": grades[: len(grades) * (len(grades) <= _MOST_GRADES)],
            "_means": zeros,
            "_variance": 1 + squares @ (1 / (1 - squares.sum(axis=0))),
            "_missingness": independent_rules(1 - weights @ pattern(cells) / weights.sum()),
            "_progress": Progress(),
            "_seed": seed,
        }

    def _inference(self, dtype: DTypeLike = np.float64) -> Machine:
        if not self._is_linear:
            return super()._inference(dtype)
        return LinearMachine(
            self._networks()[0], self._means, ops.to_host(self._variance), 1, self._seed
        )

    def _factors(self, table: Table, machine: LinearMachine) -> Iterator[tuple[slice, Array]]:
        """Yield rows and the means of their active hidden units, from observed cells alone."""
        encoding = self._encoding
        for rows in ops.blocks(table.values.shape[0], machine.loadings.shape[1] ** 2, 2**21):
            cells = observed(table, rows)
            refuse_infinity(table, np.bincount(cells.indices, np.isinf(cells.data)) > 0)
            states = (cells.data - encoding.location[cells.indices]) / encoding.scale[cells.indices]
            yield rows, machine.posterior(pattern(cells, states))[0]

    def _transform(self, blocks: Blocks) -> Array:
        if not self._is_linear:
            return super()._transform(blocks)
        machine: Any = self._inference()
        means = np.empty(
            (blocks.table.values.shape[0], self._n_features_out), blocks.table.float_type
        )
        for rows, factors in self._factors(blocks.table, machine):
            means[rows] = machine.widened(factors)
        return means

    def _decoded(self, values: Array, rng: Noise | None) -> Array:
        cells = super()._decoded(values, rng)
        if self._is_linear and rng and len(self._grades):
            return self._grades[((self._grades[1:] + self._grades[:-1]) / 2).searchsorted(cells)]
        return self._on_scale(cells) if self._is_linear else cells

    def _on_scale(self, cells: Array) -> Array:
        return cells.clip(self._encoding.columns[0].low, self._encoding.columns[0].high)

    def _guesses(self, blocks: Blocks) -> Iterator[tuple[slice, Array, Array]]:
        """Yield a few rows at a time, with their cells and the best guesses for them."""
        table, encoding, machine = blocks.table, self._encoding, self._inference()
        if not isinstance(machine, LinearMachine):
            for rows in ops.blocks(table.values.shape[0], self._width):
                block = encoding.encode(table, rows, np.float64)
                yield rows, block.cells, self._fills(block.take(np.arange(len(block.cells))), None)
            return
        loadings = machine.loadings.T * encoding.scale
        for rows, factors in self._factors(table, machine):
            for at in ops.blocks(len(factors), self._width):
                some = slice(rows.start + at.start, rows.start + at.stop)
                # Not clipped, so that columns at the top of the scale keep their order.
                yield some, table.dense(some), factors[at] @ loadings + encoding.location

    def impute_cells(self, X: Data, rows: ArrayLike, columns: ArrayLike) -> Array:
        """Return chosen cells of ``impute(X)``, without making the whole of it.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            Numbers, such as the ratings that are known.
        rows, columns : array-like of int of shape (n_cells,)
            The position of each cell in `X`.

        Returns
        -------
        values : ndarray of shape (n_cells,)
            The best guess of each cell that is missing, and the value of any other.
        """
        blocks, machine = self._numeric_blocks(X), self._inference()
        at = rows, columns = np.asarray(rows), np.asarray(columns)
        for name, places, size in zip(
            ("rows", "columns"), at, blocks.table.values.shape, strict=True
        ):
            is_valid = places.dtype.kind in "iu" and ((places >= 0) & (places < size)).all()
            if places.ndim != 1 or places.shape != rows.shape or not is_valid:
                raise ValueError(f"{name} must hold one position from 0 to {size - 1} a cell.")
        if not isinstance(machine, LinearMachine):
            filled = np.empty(len(rows))
            for block, _, guesses in self._guesses(blocks):
                here = (rows >= block.start) & (rows < block.stop)
                filled[here] = guesses[rows[here] - block.start, columns[here]]
        else:
            factors = np.concatenate([part for _, part in self._factors(blocks.table, machine)])
            states, encoding = np.vecdot(factors[rows], machine.loadings[columns]), self._encoding
            filled = self._on_scale(encoding.location[columns] + encoding.scale[columns] * states)
        known = blocks.table.cells(rows, columns)
        return np.where(known == known, known, filled)

    def top_columns(self, X: Data, n: int = 10) -> Array:
        """Return, for each row, the missing columns with the highest fills: what to recommend.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            Numbers, such as the ratings that are known.
        n : int, default=10
            Columns a row, at most `n_features_in_`.

        Returns
        -------
        columns : ndarray of int of shape (n_samples, n)
            Positions, highest fill first. A row with fewer missing cells ends in -1.
        """
        blocks = self._numeric_blocks(X)
        integer(1).check("n", n)
        if n > self.n_features_in_:
            raise ValueError(f"n must be at most {self.n_features_in_}, the number of columns.")
        top = np.empty((blocks.table.values.shape[0], n), int)
        for rows, cells, guesses in self._guesses(blocks):
            losses = np.where(cells == cells, np.nan, -guesses)
            best = np.argpartition(losses, n - 1)[:, :n]
            best = np.take_along_axis(best, np.take_along_axis(losses, best, 1).argsort(), 1)
            top[rows] = np.where(np.isnan(np.take_along_axis(losses, best, 1)), -1, best)
        return top

    def _numeric_blocks(self, X: Data) -> Blocks:
        check_is_fitted(self)
        if self._encoding.labels:
            raise ValueError("This needs columns of numbers. For a table with text, use impute.")
        return self._blocks(X)
