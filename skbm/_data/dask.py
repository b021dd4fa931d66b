"""The rows of a Dask array, which stay on a cluster's workers."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from itertools import count
from math import ceil
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from skbm._data.frames import Table, read_table
from skbm._data.rows import Rows, checked_weights, most_counted, weighted_rows
from skbm._data.schema import Column, infer_columns
from skbm._ops import Array, is_dask_array

if TYPE_CHECKING:
    import dask.array as da
    from dask.delayed import Delayed
    from distributed import Client, Future

#: Rows are shuffled among this many blocks at a time, which bounds the tasks of a pass.
_MIXED_BLOCKS = 16
_SAMPLE_ROWS, _SAMPLE_CELLS, _LEAST_SAMPLE = 4000, 2**24, 200

#: Rows, and their weights.
Block = tuple[Array | sparse.csr_array, Array]
Result = TypeVar("Result")


@contextmanager
def client_for(X: Any) -> Iterator["Client | None"]:
    """Yield the client that would compute `X`, if `X` is a Dask matrix of numbers.

    A task gives up its worker's thread meanwhile, which the tasks that it waits for may need.
    """
    client = None
    if is_dask_array(X) and X.ndim == 2 and X.dtype.kind in "biuf" and 0 not in X.shape:
        from dask.base import get_scheduler

        client = getattr(get_scheduler(collections=[X]), "__self__", None)
    if not hasattr(client, "nthreads"):
        yield None
        return
    from distributed import worker_client

    with worker_client() if _is_in_worker() else nullcontext():
        yield client


def _is_in_worker() -> bool:
    from distributed import get_worker

    try:
        get_worker()
    except ValueError:
        return False
    return True


@dataclass(kw_only=True)
class ClusterRows(Rows):
    """A sample of the rows, which stands for them all wherever a sample is enough."""

    client: "Client"
    #: A future of each shuffled `Block`.
    futures: list["Future"]
    n_rows: int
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


def cluster_rows(client: "Client", X: "da.Array", sample_weight: ArrayLike | None) -> ClusterRows:
    """Shuffle the rows among the workers, and fetch a sample of them."""
    import dask

    X = _with_known_shape(X).rechunk({1: -1})
    weights = _weights_for(X, sample_weight)
    summary = weights.sum(), (weights != 0).sum(), (weights == weights.round()).all()
    total, n_weighted, are_whole = dask.compute(*summary)
    if not n_weighted:
        raise ValueError("X has no rows, or sample_weight is zero for every row.")
    blocks = map(dask.delayed, zip(X.to_delayed().ravel(), weights.to_delayed(), strict=True))
    futures = client.compute(_mixed(list(blocks), total / n_weighted, count()))
    sizes = _on_each(client, lambda block: len(block[1]), futures)
    futures, n_rows = [futures[at] for at in np.flatnonzero(sizes)], sum(sizes)
    n_sampled = max(_LEAST_SAMPLE, min(n_rows // 4, _SAMPLE_ROWS, _SAMPLE_CELLS // X.shape[1]))
    rows, row_weights = _gathered(client, futures, slice(1 - min(1, n_sampled / n_rows), None))
    sample = weighted_rows(read_table(rows), row_weights)
    are_counts = are_whole and total <= most_counted(len(X))
    fields: dict[str, Any] = vars(sample) | {"epoch_size": int(total if are_counts else n_weighted)}
    return ClusterRows(**fields, client=client, futures=futures, n_rows=n_rows)


def block_rows(block: Block, skipped: float) -> Rows:
    """Return a worker's block as rows to train on."""
    values, weights = block
    index = np.arange(len(weights))[min(round(skipped * len(weights)), len(weights) - 1) :]
    unknown, copies = np.full(values.shape[1], np.nan), np.ones(len(index), int)
    return Rows(Table(values), index, weights[index], copies, len(index), unknown, unknown, [])


def _with_known_shape(array: "da.Array") -> "da.Array":
    return array.copy().compute_chunk_sizes() if np.isnan(array.size) else array


def _weights_for(X: "da.Array", sample_weight: Any) -> "da.Array":
    """Return float weights, cut as the rows of `X` are."""
    import dask.array as da

    if sample_weight is None or np.isscalar(sample_weight):
        return da.full(len(X), checked_weights(sample_weight, 1)[0], chunks=X.chunks[:1])
    if not is_dask_array(sample_weight):
        return da.from_array(checked_weights(sample_weight, len(X)), X.chunks[:1])
    weights = _with_known_shape(sample_weight)
    if weights.shape != (len(X),):
        raise ValueError(f"sample_weight has shape {weights.shape}, but X has {len(X)} rows.")
    return weights.rechunk(X.chunks[:1]).map_blocks(np.asarray, float, meta=np.empty(0))


def _on_each(
    client: "Client", function: Callable[[Block], Result], futures: list["Future"]
) -> list[Result]:
    # Arguments travel inside the function: as keywords, Dask would read them as a graph.
    return client.gather(client.map(function, futures, pure=False))


def _joined(parts: Iterable[Block]) -> Block:
    values, weights = zip(*parts, strict=True)
    stacked = sparse.vstack(values, "csr") if sparse.issparse(values[0]) else np.concatenate(values)
    return stacked, np.concatenate(weights)


def _mixed(
    blocks: Sequence["Delayed"], mean_weight: float, seeds: Iterator[int]
) -> list["Delayed"]:
    """Return blocks that each hold an equal part of every one of these.

    A replica trains on one block at a time, so each must stand for all the rows.
    """
    import dask

    n_groups = ceil(len(blocks) / _MIXED_BLOCKS)
    n_hands, groups = ceil(len(blocks) / n_groups), []
    deal = dask.delayed(_deal, nout=n_hands)
    for first in range(n_groups):
        hands = [
            deal(block, mean_weight, n_hands, next(seeds)) for block in blocks[first::n_groups]
        ]
        dealt = zip(*hands, strict=True)
        groups.append([dask.delayed(_shuffled)(parts, next(seeds)) for parts in dealt])
    if n_groups == 1:
        return groups[0]
    return [
        block for peers in zip(*groups, strict=True) for block in _mixed(peers, mean_weight, seeds)
    ]


def _deal(block: tuple[Any, Array], mean_weight: float, n_hands: int, seed: int) -> list[Block]:
    values, weights = block
    values = values.tocsr() if sparse.issparse(values) else values
    if isinstance(values, np.ma.MaskedArray):
        values = np.ma.filled(values.astype(float), np.nan)
    if weights.any():
        weights = checked_weights(weights, values.shape[0])
    # A row that stands for many goes to every hand, as its repeats would.
    is_heavy = weights > _MIXED_BLOCKS * mean_weight
    heavy, light = np.flatnonzero(is_heavy), np.flatnonzero(weights * ~is_heavy)
    order = np.random.default_rng(seed).permutation(light)
    hands = [np.append(order[(hand + seed) % n_hands :: n_hands], heavy) for hand in range(n_hands)]
    weights = np.where(is_heavy, weights / n_hands, weights)
    return [(values[hand], weights[hand]) for hand in hands]


def _shuffled(parts: Iterable[Block], seed: int) -> Block:
    values, weights = _joined(parts)
    order = np.random.default_rng(seed).permutation(len(weights))
    return values[order], weights[order]


def _part(block: Block, shares: slice) -> Block:
    values, weights = block
    stop = None if shares.stop is None else max(1, round(shares.stop * len(weights)))
    part = slice(int((shares.start or 0) * len(weights)), stop)
    return values[part].copy(), weights[part]


def _gathered(client: "Client", futures: list["Future"], shares: slice) -> Block:
    return _joined(_on_each(client, partial(_part, shares=shares), futures))


def _columns(block: Block, visible_units: Any, known: list[Column]) -> list[Column]:
    return infer_columns(weighted_rows(read_table(block[0]), block[1]), visible_units, known)
