"""The rows of a Dask array, which stay on a cluster's workers."""

import sys
from dataclasses import dataclass, replace
from functools import partial
from math import ceil
from typing import Any

import numpy as np
from scipy import sparse

from skbm._data.frames import Table, read_table
from skbm._data.rows import Rows, checked_weights, weighted_rows
from skbm._data.schema import Column, infer_columns
from skbm._ops import Array

#: Rows are shuffled among this many blocks from all over the array, to undo any sorting.
_MIXED_BLOCKS = 16
_SAMPLE_ROWS, _SAMPLE_CELLS, _LEAST_SAMPLE = 4000, 2**24, 200

#: Rows, and their weights.
Block = tuple[Any, Array]


def client_of(X: Any) -> Any:
    """Return the ``distributed`` client that would compute `X`, if `X` is a Dask array."""
    dask_array = sys.modules.get("dask.array")
    if dask_array is None or not isinstance(X, dask_array.Array):
        return None
    from dask.base import get_scheduler

    client = getattr(get_scheduler(collections=[X]), "__self__", None)
    return client if hasattr(client, "nthreads") else None


@dataclass
class ClusterRows(Rows):
    """A sample of the rows, which stands for them all wherever a sample is enough."""

    client: Any = None
    #: A future of each shuffled `Block`.
    futures: Any = None
    n_rows: int = 0
    #: The share of each block, from its start, that training must leave out.
    skipped: float = 0.0

    @property
    def scorable(self) -> Array:
        return np.array([self.n_rows])

    @property
    def n_replicas(self) -> int:
        return min(len(self.futures), max(1, sum(self.client.nthreads().values())))

    def split(self, n_held_out: int, rng: np.random.Generator) -> tuple[Rows, Rows]:
        share = n_held_out / self.n_rows
        values, weights = _gathered(self.client, self.futures, slice(None, share))
        return replace(self, skipped=share), weighted_rows(Table(values), weights)

    def columns_of_blocks(self, visible_units: Any, known: list[Column]) -> list[list[Column]]:
        """Check every block, and describe its columns."""
        describe = partial(_columns, visible_units=visible_units, known=known)
        return _on_each(self.client, describe, self.futures)


def cluster_rows(client: Any, X: Any, sample_weight: Any) -> ClusterRows:
    """Shuffle the rows among the workers, and fetch a sample of them."""
    import dask
    import dask.array as da

    if X.ndim != 2 or X.dtype.kind not in "biuf" or 0 in X.shape:
        raise ValueError(f"A Dask array must be a matrix of numbers; got {X.shape} {X.dtype}.")
    X = (X.copy().compute_chunk_sizes() if np.isnan(X.size) else X).rechunk({1: -1})
    values = X.to_delayed().ravel()
    weights = [None] * len(values)
    if sample_weight is not None:
        if np.shape(sample_weight) != X.shape[:1]:
            raise ValueError(f"sample_weight must have one entry for each of the {len(X)} rows.")
        weights = da.asarray(sample_weight).rechunk(X.chunks[:1]).to_delayed()
    n_groups, mixed = ceil(len(values) / _MIXED_BLOCKS), []
    for first in range(n_groups):
        members = range(first, len(values), n_groups)
        deal = dask.delayed(_deal, nout=len(members))
        hands = [deal(values[at], weights[at], len(members), at) for at in members]
        mixed += [dask.delayed(_shuffled)(parts) for parts in zip(*hands, strict=True)]
    futures = client.compute(mixed)
    sizes = _on_each(client, lambda block: len(block[1]), futures)
    futures, n_rows = (
        [block for block, size in zip(futures, sizes, strict=True) if size],
        sum(sizes),
    )
    if not n_rows:
        raise ValueError("sample_weight is zero for every row: at least one must be non-zero.")
    n_sampled = max(_LEAST_SAMPLE, min(n_rows // 4, _SAMPLE_ROWS, _SAMPLE_CELLS // X.shape[1]))
    rows, row_weights = _gathered(client, futures, slice(1 - min(1, n_sampled / n_rows), None))
    sample = weighted_rows(read_table(rows), row_weights)
    fields = vars(sample) | {"epoch_size": n_rows}
    return ClusterRows(**fields, client=client, futures=futures, n_rows=n_rows)


def block_rows(block: Block, skipped: float) -> Rows:
    """Return a worker's block as rows to train on."""
    values, weights = block
    index = np.arange(len(weights))[min(round(skipped * len(weights)), len(weights) - 1) :]
    unknown, copies = np.full(values.shape[1], np.nan), np.ones(len(index), int)
    return Rows(Table(values), index, weights[index], copies, len(index), unknown, unknown, [])


def _on_each(client: Any, function: Any, futures: Any) -> Any:
    # Arguments travel inside the function: as keywords, Dask would read them as a graph.
    return client.gather(client.map(function, futures, pure=False))


def _joined(parts: Any) -> Block:
    values, weights = zip(*parts, strict=True)
    stacked = sparse.vstack(values, "csr") if sparse.issparse(values[0]) else np.concatenate(values)
    return stacked, np.concatenate(weights)


def _deal(values: Any, weights: Any, n_hands: int, seed: int) -> list[Block]:
    values = values.tocsr() if sparse.issparse(values) else values
    if weights is None or weights.any():
        weights = checked_weights(weights, values.shape[0])
    order = np.random.default_rng(seed).permutation(np.flatnonzero(weights))
    hands = [order[(hand + seed) % n_hands :: n_hands] for hand in range(n_hands)]
    return [(values[hand], weights[hand]) for hand in hands]


def _shuffled(parts: Any) -> Block:
    values, weights = _joined(parts)
    order = np.random.default_rng(0).permutation(len(weights))
    return values[order], weights[order]


def _part(block: Block, shares: slice) -> Block:
    values, weights = block
    stop = None if shares.stop is None else max(1, round(shares.stop * len(weights)))
    part = slice(int((shares.start or 0) * len(weights)), stop)
    return values[part].copy(), weights[part]


def _gathered(client: Any, futures: Any, shares: slice) -> Block:
    return _joined(_on_each(client, partial(_part, shares=shares), futures))


def _columns(block: Block, visible_units: Any, known: list[Column]) -> list[Column]:
    return infer_columns(weighted_rows(read_table(block[0]), block[1]), visible_units, known)
