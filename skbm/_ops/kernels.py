"""Products and elementwise kernels: where the time goes."""

from collections.abc import Iterator
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Shape = tuple[int, ...]
#: An array to write into, or None. NumPy's stubs take either but not their union.
Out = Any

# A Python float costs a conversion on every ufunc call; a 0-d array does not.
_HALF = np.array(0.5, np.float32)
_BLOCK_CELLS = 2**19
_SMALL, _LARGE = 2**13, 2**15
_TILE, _FEW_ROWS = 32, 128


def matmul(left: Array, right: Array, out: Out = None) -> Array:
    """``left @ right`` as one BLAS call, however many leading axes `left` has."""
    if left.ndim > 2:
        rows = left.reshape(prod(left.shape[:-1]), left.shape[-1])
        return matmul(rows, right).reshape(*left.shape[:-1], right.shape[1])
    if right.size < _LARGE or left.ndim == 1:
        # ``dot`` has less overhead, but clears its output first and copies strided input.
        small = out is not None and out.size < _SMALL
        return left.dot(right, out) if small else np.matmul(left, right, out)
    is_transposed = type(left) is type(right) is np.ndarray and not right.flags.c_contiguous
    if is_transposed and 1 < len(left) <= _FEW_ROWS:
        return _by_transposed(left, right, out)
    return np.matmul(left, right, out)


def _by_transposed(left: Array, right: Array, out: Out) -> Array:
    """BLAS would take longer to repack a transposed `right` than to multiply a few rows by it."""
    n_rows, width = len(left), right.shape[1]
    if out is None:
        out = np.empty((n_rows, width), np.result_type(left, right))
    # It multiplies small tiles as they lie, and repacks a left operand faster.
    tiled = width // _TILE * _TILE * (n_rows <= _TILE)
    if tiled:
        tiles = right[:, :tiled].reshape(len(right), -1, _TILE).swapaxes(0, 1)
        np.matmul(left, tiles, out[:, :tiled].reshape(n_rows, -1, _TILE).swapaxes(0, 1))
    if tiled < width:
        out[:, tiled:] = (right[:, tiled:].T @ left.T).T
    return out


def add_into(total: Array, term: Array) -> Array:
    """``total + term``, in the place of `total` if they have one shape."""
    return np.add(total, term, total) if total.shape == term.shape else total + term


def row_dot(left: Array, right: Array) -> Array:
    """Dot product over the last axis, broadcasting the others."""
    return np.vecdot(left, right)


def row_sum(values: Array) -> Array:
    """Sum over the last axis; BLAS does it several times faster than ``sum``."""
    return row_dot(values, np.ones(values.shape[-1], values.dtype))


def sigmoid(field: Array, out: Out = None) -> Array:
    """Logistic function through ``tanh``, which is vectorised and cannot overflow."""
    if hasattr(field, "sigmoid"):
        return field.sigmoid(out)
    out = np.multiply(field, _HALF, out)
    np.tanh(out, out)
    np.multiply(out, _HALF, out)
    return np.add(out, _HALF, out)


def softplus(field: Array) -> Array:
    """``log(1 + exp(field))``, free of overflow and of slow denormals."""
    if hasattr(field, "softplus"):
        return field.softplus()
    out = field.clip(-40, 40)
    np.log1p(np.exp(out, out), out)
    return np.maximum(out, field, out=out)


def log_sum_exp(values: Array) -> Array:
    """``log(sum(exp(values)))`` over the last axis."""
    top = values.max(axis=-1)
    return top + np.log(np.exp(values - top[..., None]).sum(axis=-1))


def log_mean_exp(values: Array) -> Array:
    """``log(mean(exp(values)))`` over the last axis."""
    return log_sum_exp(values) - float(np.log(values.shape[-1]))


def log_softmax(log_weights: Array) -> Array:
    """Normalised log-weights over the last axis."""
    shifted = log_weights - log_weights.max(axis=-1, keepdims=True)
    return shifted - log_sum_exp(shifted)[..., None]


def softmax(log_weights: Array) -> Array:
    """Normalised weights over the last axis."""
    weights = np.exp((log_weights - log_weights.max(axis=-1, keepdims=True)).clip(-60))
    return weights / weights.sum(axis=-1, keepdims=True)


def principal_axes(matrix: Array) -> tuple[Array, Array]:
    """Return the left singular vectors of a tall matrix and their values, smallest first."""
    if not isinstance(matrix, np.ndarray):
        return matrix.principal_axes()
    # Several times as fast as an SVD, but it squares the values, and so needs float64.
    exact = matrix.astype(np.float64)
    squares, rotation = np.linalg.eigh(exact.T @ exact)
    values = np.sqrt(squares.clip(1e-8))
    return (exact @ (rotation / values)).astype(matrix.dtype), values.astype(matrix.dtype)


def blocks(n_rows: int, row_cells: int, cells: int = _BLOCK_CELLS) -> Iterator[slice]:
    """Cut rows into runs small enough to keep working memory flat."""
    step = max(1, cells // max(1, row_cells))
    for start in range(0, n_rows, step):
        yield slice(start, min(start + step, n_rows))
