"""What the pipeline steps around a model of whole rows share."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, clone
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from skbm import _ops as ops
from skbm._data.declarations import declared_kinds
from skbm._data.frames import frame_library, read_table
from skbm._data.ratings import holds_ratings
from skbm._data.refusals import why_not_categories
from skbm._data.rows import weighted_rows
from skbm._data.schema import MOST_CATEGORIES
from skbm._data.writing import with_columns
from skbm._estimators.completing import Completing
from skbm._estimators.nade import MOST_COLUMNS, NADE
from skbm._estimators.parameters import RULES, Data, Seed
from skbm._estimators.rbm import RestrictedBoltzmannMachine


class Wrapping(BaseEstimator):
    """Fits a clone of `estimator` to all columns but dates, identifiers and free text."""

    estimator: Completing | None
    random_state: Seed
    estimator_: Completing
    passthrough_columns_: list[int]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = True
        return tags

    @property
    def n_features_in_(self) -> int:
        return self.estimator_.n_features_in_

    @property
    def feature_names_in_(self) -> Any:
        return self.estimator_.feature_names_in_

    def _new_model(
        self, X: Data, sample_weight: ArrayLike | None, missing_values: float = np.nan
    ) -> tuple[Any, list[int]]:
        """Return the model to fit, and the columns to leave out."""
        RULES["missing_values"].check("missing_values", missing_values)
        if self.estimator is not None:
            model = clone(self.estimator)
        elif ops.is_dask_array(X) or ops.device_of(X) is not None:
            model = RestrictedBoltzmannMachine()
        else:
            table = read_table(X, allow_dates=True).with_missing(missing_values)
            is_wide = table.values.shape[1] > MOST_COLUMNS
            model = RestrictedBoltzmannMachine() if is_wide or holds_ratings(table) else NADE()
        if not isinstance(model, Completing):
            raise TypeError(f"estimator must be a generative model from skbm; got {model!r}.")
        if not np.isnan(missing_values):
            model.set_params(missing_values=missing_values)
        if self.random_state is not None:
            model.set_params(random_state=self.random_state)
        return model, _columns_to_skip(X, model.visible_units, sample_weight)

    def _modelled(self, X: Data) -> Data:
        """Return new rows as the fitted model takes them."""
        check_is_fitted(self)
        if self.passthrough_columns_:
            X = X if frame_library(X) else np.array(X, dtype=object, ndmin=2)
            validate_data(self.estimator_, X, reset=False, skip_check_array=True)
        return blanked(X, self.passthrough_columns_)


def _columns_to_skip(X: Data, visible_units: object, sample_weight: ArrayLike | None) -> list[int]:
    """Return the positions of dates, identifiers and free text."""
    holds_objects = isinstance(X, np.ndarray) and X.dtype.kind in "OU"
    if not (frame_library(X) or holds_objects or isinstance(X, list | tuple)):
        return []
    table = read_table(X, allow_dates=True)
    skipped = [at for at, cell_type in table.cell_types.items() if cell_type == "date"]
    if table.labels or table.categorical:
        kinds, rows = declared_kinds(visible_units, table)[0], weighted_rows(table, sample_weight)
        for at in {*table.labels, *table.categorical}:
            values = table.values[rows.index, at]
            present = ~np.isnan(values)
            levels, n_cells = np.unique(values[present]), rows.count(present)
            if at in table.categorical:
                is_skipped = len(levels) > max(MOST_CATEGORIES, n_cells / 2)
            else:
                labels = [table.labels[at][int(code)] for code in levels]
                # Numbers stored as text are a mistake to report, and the model's fit does.
                is_skipped = why_not_categories(labels, n_cells) not in (None, "numbers")
            if is_skipped and kinds[at] != "categorical":
                skipped.append(at)
    if len(skipped) == table.values.shape[1]:
        raise ValueError("X has only dates, identifiers and free text: there is nothing to model.")
    return sorted(skipped)


def blanked(X: Data, columns: list[int]) -> Data:
    """Empty some columns. They then get no units, and the others keep their positions."""
    return with_columns(X, dict.fromkeys(columns, np.full(len(X), np.nan))) if columns else X
