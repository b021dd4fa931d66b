"""The training rows as a weighted distribution, whatever order they came in.

Equal rows are merged and sorted by content. Everything later depends only on the
result, so row order is irrelevant and a weight of 2 is exactly a repeated row.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.utils import check_array

from skbm import _ops as ops
from skbm._data.frames import Table
from skbm._ops import Array

_CACHED_CELLS = 2**17
_LEAST_SHUFFLE = 2048


@dataclass
class Rows:
    """Distinct rows of a table, with their weights."""

    table: Table
    index: Array
    weights: Array
    #: How many independent observations each row stands for.
    copies: Array
    #: Rows in an epoch.
    epoch_size: int
    #: Smallest and largest value of each column; NaN if it has none.
    low: Array
    high: Array
    #: Cuts of the table that cover the rows in their stored order, which is quickest.
    cuts: list[Any]
    #: For a classifier, the class of each row of the table; -1 if it is unlabelled.
    targets: Any = None

    def blocks(self, cells: int = _CACHED_CELLS) -> Iterator[tuple[Array, Array]]:
        """Yield the rows, dense, with their share of the total weight."""
        shares = self.weights / self.weights.sum()
        for block in ops.blocks(len(self.index), len(self.low), cells):
            yield self.table.dense(self.index[block]), shares[block]

    @property
    def n_replicas(self) -> int:
        """How many copies of a model train on the rows at once."""
        return 1

    def count(self, flagged: Array) -> int:
        """Return how many rows of an epoch the flagged distinct rows make up."""
        return round(self.epoch_size * self.weights[flagged].sum() / self.weights.sum())

    def has_missing(self) -> bool:
        return any(np.isnan(block).any() for block, _ in self.blocks())

    def evenly(self, n_rows: int, offset: float | Array = 0.5) -> Array:
        """Return `n_rows` row numbers at even steps through the cumulative weight."""
        cumulative = self.weights.cumsum()
        points = (np.arange(n_rows) + offset) * (cumulative[-1] / n_rows)
        return self.index[cumulative.searchsorted(points).clip(max=len(self.index) - 1)]

    def stream(self, rng: np.random.Generator) -> Callable[[int], Array]:
        """Return a function that takes the next row numbers from endless shuffled epochs."""
        queue = self.index[:0]

        def take(n_rows: int) -> Array:
            nonlocal queue
            while len(queue) < n_rows:
                offsets = rng.random((max(1, _LEAST_SHUFFLE // self.epoch_size), 1))
                epochs = self.evenly(self.epoch_size, offsets)
                queue = np.concatenate([queue, rng.permuted(epochs, axis=1).ravel()])
            taken, queue = queue[:n_rows], queue[n_rows:]
            return taken

        return take

    @property
    def scorable(self) -> Array:
        """How many observations of each row could be held out: for a classifier, the labelled."""
        if self.targets is None:
            return self.copies
        return self.copies * (self.targets[self.index] >= 0)

    def split(self, n_held_out: int, rng: np.random.Generator) -> tuple["Rows", "Rows"]:
        """Set observations aside at random, and return the rest and those."""
        held_out = rng.multivariate_hypergeometric(self.scorable, n_held_out)
        return self.subset(self.copies - held_out), self.subset(held_out)

    def subset(self, copies: Array) -> "Rows":
        """Return the rows with only this many of each one's observations."""
        kept = copies > 0
        return replace(
            self,
            index=self.index[kept],
            weights=(self.weights * copies / self.copies)[kept],
            copies=copies[kept],
            epoch_size=max(1, round(self.epoch_size * copies.sum() / self.copies.sum())),
        )


def weighted_rows(table: Table, sample_weight: Any, targets: Array | None = None) -> Rows:
    """Merge and order the rows of a table that have any weight."""
    n_rows, n_columns = table.values.shape
    weights = checked_weights(sample_weight, n_rows)
    index = np.flatnonzero(weights)
    blocks = [
        block if len(index) == n_rows else index[block]
        for block in ops.blocks(len(index), n_columns, _CACHED_CELLS)
    ]
    low, high = _ranges(table, blocks)
    keys, rounding = _content_keys(table, blocks, low, high)
    if targets is not None:
        # Equal rows of different classes stay apart.
        keys += targets[index]
        rounding += 1e-15 * (targets.max() + 1)
    order = keys.argsort()
    index, repeats = index[order], np.diff(keys[order], prepend=-np.inf) <= rounding
    candidates = np.flatnonzero(repeats)
    for block in ops.blocks(len(candidates), n_columns):
        at = candidates[block]
        this, before = table.dense(index[at]), table.dense(index[at - 1])
        repeats[at] = ((this == before) | ((this != this) & (before != before))).all(axis=1)
    if targets is not None:
        repeats[1:] &= np.diff(targets[index]) == 0
    firsts = np.flatnonzero(~repeats)
    merged = np.add.reduceat(weights[index], firsts)
    total = merged.sum()
    # Whole numbers of a plausible size are counts. Other weights are only relative.
    if (merged == merged.round()).all() and total <= most_counted(n_rows):
        copies = merged.astype(np.int64)
        copies, epoch_size = copies // np.gcd.reduce(copies), int(total)
    else:
        copies, epoch_size = np.diff(firsts, append=len(index)), len(index)
        copies //= np.gcd.reduce(copies)
    return Rows(table, index[firsts], merged, copies, epoch_size, low, high, blocks, targets)


def bootstrap_weights(table: Table, sample_weight: Any, rng: np.random.Generator) -> Array:
    """Return weights for the Bayesian bootstrap, under which no row or rare label is lost."""
    rows = weighted_rows(table, sample_weight)
    weights = np.zeros(table.values.shape[0])
    counts = rows.weights * (rows.epoch_size / rows.weights.sum())
    # Equal rows were merged into one, but the size of an epoch counts those that have weight.
    given = checked_weights(sample_weight, len(weights))
    weights[given > 0] = 1e-9
    weights[rows.index] += rng.gamma(counts)
    return weights


def most_counted(n_rows: int) -> int:
    """Return the largest total at which whole weights are taken for counts."""
    return max(100 * n_rows, 10**6)


def checked_weights(sample_weight: Any, n_rows: int) -> Array:
    if sample_weight is None:
        return np.ones(n_rows)
    if np.isscalar(sample_weight):
        sample_weight = np.full(n_rows, sample_weight)
    weights = check_array(
        ops.to_host(sample_weight), ensure_2d=False, dtype=np.float64, input_name="sample_weight"
    )
    if weights.shape != (n_rows,):
        raise ValueError(f"sample_weight has shape {weights.shape}, but X has {n_rows} rows.")
    if (weights < 0).any():
        raise ValueError("Negative values in data passed to `sample_weight`.")
    if not weights.any():
        raise ValueError("sample_weight is zero for every row: at least one must be non-zero.")
    return weights


def refuse_infinity(table: Table, infinite: Any) -> None:
    """Raise if any column is flagged as holding infinity."""
    if infinite.any():
        raise ValueError(
            f"{table.describe(int(infinite.argmax()))} contains infinity. "
            "Use NaN for a value that is missing."
        )


def _ranges(table: Table, blocks: list[Any]) -> tuple[Array, Array]:
    low = high = np.full(table.values.shape[1], np.nan)
    for block in map(table.dense, blocks):
        low, high = np.fmin(low, np.fmin.reduce(block)), np.fmax(high, np.fmax.reduce(block))
    refuse_infinity(table, np.isinf(low) | np.isinf(high))
    return low, high


def _content_keys(table: Table, blocks: list[Any], low: Array, high: Array) -> tuple[Array, float]:
    """Project rows on a fixed random direction; return the keys and their rounding error.

    Unlike a hash of the bytes, the order this gives survives a change of dtype or scale.
    """
    low, span = np.nan_to_num(low), np.nan_to_num(high - low)
    direction = np.random.default_rng(0).uniform(-1, 1, len(low)) / np.where(span, span, np.inf)
    filler = low - span * np.e
    keys = []
    for block in map(table.dense, blocks):
        key = block.astype(np.float64, copy=False) @ direction
        if np.isnan(key).any():
            key = np.where(np.isnan(block), filler, block) @ direction
        keys.append(key)
    return np.concatenate(keys), 1e-14 * float((abs(filler) + 4 * span) @ abs(direction))
