"""Walk a table a block of rows at a time, and turn it into hidden features."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from skbm import _ops as ops
from skbm._data.frames import Table
from skbm._estimators.dispatch import on_input_device
from skbm._estimators.model import Model
from skbm._ops import Array

#: Fewer rows than this would spend their time reading the weights.
_LEAST_BLOCK_ROWS = 256
_CELLS, _LEAST_CELLS, _SLOW_BLOCKS = 2**20, 2**16, 4
#: Starting joblib costs as much as a few quick blocks.
_LEAST_SHARED_BLOCKS = 12


class Features(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Model):
    """A model whose hidden units are features."""

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def _output_layers(self) -> list[int]:
        layers = list(range(1, len(self._means)))
        return layers if getattr(self, "output_layers", "top") == "all" else layers[-1:]

    @property
    def _n_features_out(self) -> int:
        return sum(len(self._means[layer]) for layer in self._output_layers())

    def _hidden_means(self, inference: Any, values: Array) -> list[Array]:
        return inference.hidden_means(values)

    def _table(self, X: Any) -> Table:
        check_is_fitted(self)
        return self._encoding.aligned(self._read(X))

    def _map_blocks(
        self,
        table: Table,
        dtype: Any,
        compute: Callable[[slice, Array, Array | None], Any],
        slow: bool = False,
    ) -> list[Any]:
        """Call ``compute(rows, unit values, unseen mask)`` on each block of rows.

        `slow` work gets small blocks, so that even a few rows keep every core busy.
        """
        width, n_rows = sum(map(len, self._means)), table.values.shape[0]
        cells = max(_CELLS, min(_LEAST_BLOCK_ROWS * width, 2**23))
        if slow:
            cells = int(np.clip(-(-n_rows // _SLOW_BLOCKS) * width, _LEAST_CELLS, cells // 4))
        blocks = ops.blocks(n_rows, width, cells)
        encode = self._encoding.encode

        def task(rows: slice) -> Any:
            values, unseen = encode(table, rows, dtype)
            return compute(rows, ops.put(values), unseen)

        return self._each_block(task, blocks, slow)

    def _each_block(
        self, task: Callable[[slice], Any], blocks: Iterable[slice], slow: bool = False
    ) -> list[Any]:
        tasks = [partial(task, rows) for rows in blocks]
        if not slow and len(tasks) < _LEAST_SHARED_BLOCKS:
            return [task() for task in tasks]
        return self._workers.run(tasks, in_process=True)

    def _map_rows(
        self,
        table: Table,
        dtype: Any,
        shape: tuple[int, ...],
        compute: Callable[..., Array],
        slow: bool = False,
    ) -> Array:
        """Collect ``compute(unit values, unseen mask)``, which has `shape` for each row."""
        result = np.empty((table.values.shape[0], *shape), dtype)

        def fill(rows: slice, values: Array, unseen: Array | None) -> None:
            result[rows] = compute(values, unseen)

        self._map_blocks(table, dtype, fill, slow)
        return result

    @on_input_device
    def transform(self, X: Any) -> Array:
        """Return the posterior means of the hidden units.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            Rows. Missing cells and unseen categories are marginalised.

        Returns
        -------
        H : ndarray of shape (n_samples, n_features_out)
            Values in [0, 1]; float32 if `X` is, else float64.
        """
        return self._transform(self._table(X))

    def _transform(self, table: Table) -> Array:
        dtype = table.float_type
        inference, layers = self._inference(dtype), self._output_layers()

        def means(values: Array, _: Any) -> Array:
            hidden = self._hidden_means(inference, values)
            if len(layers) == 1:
                return hidden[layers[0] - 1]
            return np.concatenate([values[:, :0], *hidden], axis=1)

        return self._map_rows(table, dtype, (self._n_features_out,), means)
