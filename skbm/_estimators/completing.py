"""The methods of any model of whole rows: samples, fills and the distribution of a cell."""

from abc import abstractmethod
from collections.abc import Callable, Hashable, Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from skbm import _ops as ops
from skbm._data.conditions import Test, read_given
from skbm._data.declarations import position
from skbm._data.distribution import CellDistribution
from skbm._data.encoding import Encoded
from skbm._data.missingness import blank
from skbm._data.writing import fill_missing, write_rows
from skbm._estimators.dispatch import on_input_device, on_own_device
from skbm._estimators.docs import shared_docs
from skbm._estimators.parameters import FLAG, Data, Seed, integer
from skbm._estimators.tabular import Tabular
from skbm._ops import Array, Noise

#: Returns that many completions of each row, one row's after another's, as a table's cells.
Draw = Callable[[Encoded, int, Noise], Array]
#: The values of some columns, and what gives their probabilities in turn, each from all the others.
#: It takes a block and, for each column, the numbers of the rows that are asked about.
Conditionals = tuple[list[Array], Callable[[Encoded, list[Array]], Iterator[Array]]]
#: Draws that show how often conditions are met, and the most that meeting them may take.
_TRIAL_DRAWS, _MOST_DRAWS, _MOST_AT_ONCE = 20_000, 2_000_000, 100_000


class Completing(Tabular):
    @abstractmethod
    def score_samples(self, X: Data) -> Array:
        """Return the log-likelihood of each row."""

    @abstractmethod
    def _draw(self, rows: Encoded, n_each: int, rng: Noise) -> Array:
        """Draw the missing cells of some rows, as a `Draw` does."""

    @abstractmethod
    def _fills(self, rows: Encoded, rng: Noise | None) -> Array:
        """Return cells with best guesses where the rows lack them, or with draws from `rng`."""

    @abstractmethod
    def _conditionals(self, columns: list[int]) -> Conditionals:
        """Describe columns that had values in `fit`."""

    def _models_rows(self) -> bool:
        """Raise if this estimator's settings leave it without a model of the rows."""
        return True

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
    @shared_docs
    def sample(
        self,
        n_samples: int = 1,
        *,
        given: Data = None,
        missing: bool = False,
        random_state: Seed = None,
    ) -> Any:
        """Draw new rows from the model.

        Parameters
        ----------
        {sample}

        Returns
        -------
        {samples}
        """
        check_is_fitted(self)
        return self._sample(self._draw, n_samples, given, missing, random_state)

    def _sample(
        self, draw: Draw, n_samples: int, given: Data, missing: bool, random_state: Seed
    ) -> Any:
        integer(1).check("n_samples", n_samples)
        FLAG.check("missing", missing)
        if missing and self._missingness is None:
            raise ValueError("This model does not know where its data had missing cells. Fit it.")
        rows, tests = read_given(ops.to_host(given), self._encoding, self._layout.get("names"))
        rng, (n_rows, n_columns) = Noise(self._draw_seed(random_state)), rows.cells.shape
        drawn = np.empty((n_rows, n_samples, n_columns))
        exact = np.setdiff1d(np.arange(n_rows), list(tests))
        if len(exact):
            drawn[exact] = draw(rows.take(exact), n_samples, rng).reshape(len(exact), n_samples, -1)
        for row, own in tests.items():
            drawn[row] = _by_rejection(draw, rows.take([row]), own, n_samples, rng)
        is_given = ~np.isnan(rows.cells)
        cells = np.where(is_given[:, None], rows.cells[:, None], drawn).reshape(-1, n_columns)
        if missing and self._missingness is not None:
            for row, own in tests.items():
                is_given[row, [test.column for test in own]] = True
            blank(
                cells,
                ops.to_host(self._missingness),
                is_given.repeat(n_samples, axis=0),
                rng.generator,
            )
        return write_rows(cells, self._encoding.labels, self._layout)

    @on_input_device
    def impute(self, X: Data, *, draw: bool = False, random_state: Seed = None) -> Any:
        """Fill the missing cells of `X`, and leave the others untouched.

        A column that had no values in `fit` stays missing.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            Rows with NaN, None or ``pandas.NA`` in the cells to fill.
        draw : bool, default=False
            If False, give the best guess: the posterior mean of a numeric cell and the
            likeliest level of any other. If True, draw from the posterior under the fitted
            parameters. For multiple imputation, use `BoltzmannImputer`.
        random_state : int, RandomState or Generator, default=None
            Seeds the draws. If None, the estimator's `random_state` does, and each call
            continues with fresh noise.

        Returns
        -------
        X_filled : same type as `X`
            A copy. Fills in an integer column of a frame are rounded.
        """
        check_is_fitted(self)
        self._models_rows()
        original, encoding = self._read(X), self._encoding
        seed = self._seed_of_call(random_state) if draw else None

        def fills(block: Encoded) -> tuple[Array, Array, Array]:
            missing = np.isnan(block.cells) & encoding.has_values
            needy = np.flatnonzero(missing.any(axis=1))
            at, columns = np.nonzero(missing[needy])
            rng = None if seed is None else Noise([*seed, block.rows.start])
            filled = self._fills(block.take(needy), rng) if len(needy) else block.cells
            return needy[at] + block.rows.start, columns, filled[at, columns]

        parts = self._blocks_of(original).map(fills, np.float64, slow=True)
        rows, columns, values = map(np.concatenate, zip(*parts, strict=True))
        return fill_missing(X, original, (rows, columns), values, encoding.labels, self._layout)

    def cell_distribution(self, X: Data, column: Hashable) -> CellDistribution:
        """Return the distribution of one column in each row, given the row's other cells.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            Rows. What they hold in `column` is ignored.
        column : str or int
            The column's name or position.

        Returns
        -------
        distribution : CellDistribution
            Values and their probabilities, with ``mean()``, ``std()`` and ``quantile(q)``.
        """
        blocks = self._blocks(X)
        at = position(column, self._layout["names"], self.n_features_in_, "`column`")
        if not self._encoding.has_values[at]:
            raise ValueError(f"Column {column!r} had no values in fit.")
        (values,), in_turn = self._conditionals([at])
        chances = blocks.collect(
            lambda block: next(in_turn(block, [np.arange(len(block.cells))])),
            shape=values.shape,
            slow=True,
        )
        labels = self._encoding.labels.get(at)
        return CellDistribution(np.array(labels, object) if labels else values, chances)


def _by_rejection(draw: Draw, row: Encoded, tests: list[Test], n_wanted: int, rng: Noise) -> Array:
    kept, n_kept, n_drawn = [], 0, 0
    while n_kept < n_wanted:
        needed = (n_wanted - n_kept) * (n_drawn + 4) / (n_kept + 1)
        if n_drawn >= _TRIAL_DRAWS and (not n_kept or needed > max(_MOST_DRAWS, 20 * n_wanted)):
            raise ValueError(
                f"Only {n_kept} of {n_drawn:,} draws met the ranges and sets in `given`. Widen "
                "them, give exact values, or ask for fewer samples."
            )
        most = _MOST_AT_ONCE if n_drawn >= _TRIAL_DRAWS else _TRIAL_DRAWS
        cells = draw(row, int(np.clip(1.2 * needed, max(200, n_drawn // 2), most)), rng)
        kept.append(cells[np.all([test.accepts(cells[:, test.column]) for test in tests], axis=0)])
        n_kept, n_drawn = n_kept + len(kept[-1]), n_drawn + len(cells)
    return np.concatenate(kept)[:n_wanted]
