"""Walk a table a block of rows at a time, so that memory stays flat."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from math import ceil
from typing import TypeVar

import numpy as np
from numpy.typing import DTypeLike

from skbm import _ops as ops
from skbm._data.encoding import Encoded, Encoding
from skbm._data.frames import Table
from skbm._ops import Array
from skbm._ops.workers import Workers

Result = TypeVar("Result")

#: Fewer rows than this would spend their time reading the weights.
_LEAST_BLOCK_ROWS = 256
_CELLS, _LEAST_CELLS, _SLOW_BLOCKS = 2**20, 2**16, 4
#: Starting joblib costs as much as a few quick blocks.
_LEAST_SHARED_BLOCKS = 12


@dataclass
class Blocks:
    """The rows of an aligned table, as a model of `width` units in all will take them."""

    table: Table
    encoding: Encoding
    width: int
    workers: Workers

    def map(
        self, compute: Callable[[Encoded], Result], dtype: DTypeLike, slow: bool = False
    ) -> list[Result]:
        """Call `compute` on each block.

        `slow` work gets small blocks, so that even a few rows keep every core busy.
        """
        width, n_rows = self.width, self.table.values.shape[0]
        cells = max(_CELLS, min(_LEAST_BLOCK_ROWS * width, 2**23))
        if slow:
            # Equal blocks, in a number that the cores can share evenly.
            n_blocks = _SLOW_BLOCKS * ceil(n_rows * width / cells)
            cells = max(ceil(n_rows / n_blocks) * width, _LEAST_CELLS)

        def task(rows: slice) -> Result:
            block = self.encoding.encode(self.table, rows, dtype)
            return compute(block._replace(values=ops.put(block.values)))

        return self.each(task, ops.blocks(n_rows, width, cells), slow)

    def each(
        self, task: Callable[[slice], Result], blocks: Iterable[slice], slow: bool = False
    ) -> list[Result]:
        tasks = [partial(task, rows) for rows in blocks]
        if not slow and len(tasks) < _LEAST_SHARED_BLOCKS:
            return [task() for task in tasks]
        return self.workers.run(tasks, in_process=True)

    def collect(
        self,
        compute: Callable[[Encoded], Array],
        dtype: DTypeLike = np.float64,
        shape: tuple[int, ...] = (),
        slow: bool = False,
    ) -> Array:
        """Join the results of `compute`, which has `shape` for each row."""
        result = np.empty((self.table.values.shape[0], *shape), dtype)

        def fill(block: Encoded) -> None:
            result[block.rows] = compute(block)

        self.map(fill, dtype, slow)
        return result
