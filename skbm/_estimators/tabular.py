"""What every estimator with an encoding has: parameters, seeds, input and a saved form."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from skbm._data.encoding import Encoding
from skbm._data.frames import Table, read_table
from skbm._data.writing import Layout, layout_of
from skbm._estimators import persistence
from skbm._estimators.blocks import Blocks
from skbm._estimators.parameters import RULES, Data, Rule, Seed, VisibleUnits
from skbm._ops import Array
from skbm._ops.workers import Workers

#: Fitted attributes, by name.
Attributes = dict[str, Any]


class Tabular(BaseEstimator, ABC):
    _rules: ClassVar[Mapping[str, Rule]] = RULES

    visible_units: VisibleUnits
    missing_values: float
    n_jobs: int | None
    verbose: int
    random_state: Seed
    n_features_in_: int
    _encoding: Encoding
    _layout: Layout
    #: From `fit_missingness`; None for a model that never saw its data.
    _missingness: Array | None
    _cache: dict[str, Any]

    @property
    @abstractmethod
    def _width(self) -> int:
        """About how many numbers the work on one row holds at once."""

    @property
    def _own_array(self) -> Any:
        """An array that lies where the fitted parameters do, or None."""
        return vars(self).get("visible_scale_")

    @property
    def visible_units_(self) -> Array:
        """The unit type of each column."""
        return np.array([column.kind for column in self._encoding.columns], dtype=object)

    def _store(self, arguments: Mapping[str, object]) -> None:
        """Keep a constructor's arguments, unchanged, as attributes."""
        self.__dict__.update({name: value for name, value in arguments.items() if name != "self"})

    def _check_parameters(self) -> None:
        for name, rule in self._rules.items():
            if name in vars(self):
                rule.check(name, getattr(self, name))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_encoding")

    def __getstate__(self) -> Attributes:
        return persistence.saved(self.__dict__)

    def __setstate__(self, state: Attributes) -> None:
        self.__dict__.update(persistence.restored(state, type(self)))

    def _first_read(self, X: Data, fresh: bool) -> tuple[Table, Attributes]:
        """Read the training rows, and describe their columns without changing the estimator."""
        if not fresh:
            table = self._read(X)
            layout = layout_of(X, table, self._layout)
            return self._encoding.aligned(table, grow=True), {"_layout": layout}
        columns = BaseEstimator()
        table = self._read(X, columns, reset=True)
        return table, {**vars(columns), "_layout": layout_of(X, table)}

    def _read(self, X: Data, columns: BaseEstimator | None = None, reset: bool = False) -> Table:
        """Read `X`, and check its names against those in `columns`, or else record them there."""
        table, columns = read_table(X), self if columns is None else columns
        validate_data(
            columns, X if table.names else table.values, reset=reset, skip_check_array=True
        )
        return table.with_missing(self.missing_values)

    def _assign(self, attributes: Attributes, fresh: bool) -> None:
        if fresh:
            self.__dict__.pop("feature_names_in_", None)
        self.__dict__.update(attributes)

    @property
    def _workers(self) -> Workers:
        return Workers(self.n_jobs, self.verbose)

    def _draw_seed(self, random_state: Seed = None) -> int:
        """Draw a seed from `random_state`, or if that is None from the estimator's own."""
        return draw_seed(self.random_state if random_state is None else random_state)

    def _seed_of_call(self, random_state: Seed) -> list[int]:
        """Seed one call: by `random_state`, or afresh, in a sequence that each fit restarts."""
        if random_state is not None:
            return [self._draw_seed(random_state)]
        self._cache["n_random_calls"] = self._cache.get("n_random_calls", 0) + 1
        return [self._draw_seed(), self._cache["n_random_calls"]]

    def _blocks(self, X: Data) -> Blocks:
        check_is_fitted(self)
        return self._blocks_of(self._read(X))

    def _blocks_of(self, table: Table) -> Blocks:
        return Blocks(self._encoding.aligned(table), self._encoding, self._width, self._workers)


def draw_seed(state: Seed) -> int:
    if isinstance(state, np.random.Generator):
        return int(state.integers(2**31))
    return int(check_random_state(state).randint(2**31 - 1))


def column_attributes(encoding: Encoding) -> Attributes:
    columns = encoding.columns
    return {
        "categories_": [column.categories for column in columns],
        "pooled_categories_": [[category for category, _ in column.pool] for column in columns],
        "_encoding": encoding,
        "_cache": {},
    }
