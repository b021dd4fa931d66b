"""A torch tensor that answers NumPy's calls, so that the core is written once, for NumPy.

The calls of the hot loops run on the device, under NumPy's rules for dtypes. Any other,
such as those of the survey of modes, runs on a host copy. That copy is
read-only, so a write that would never reach the device raises.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import cache, lru_cache, partialmethod
from typing import Any

import numpy as np
import torch
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import ArrayLike, DTypeLike

from skbm._ops.devices import is_single_precision, may_wait
from skbm._ops.kernels import Array, Out, Shape

Axes = int | tuple[int, ...] | None

_NAMES = ("bool", "uint8", "int8", "int16", "int32", "int64", "float16", "float32", "float64")
_TORCH_DTYPES = {np.dtype(name): getattr(torch, name) for name in _NAMES}
_NUMPY_DTYPES = {theirs: ours for ours, theirs in _TORCH_DTYPES.items()}
_UFUNCS: dict[np.ufunc, Callable[..., Any]] = {
    getattr(np, name): getattr(torch, name)
    for name in (
        *("add", "subtract", "multiply", "divide", "negative", "square", "sqrt", "sign"),
        *("exp", "log", "log1p", "tanh", "sin", "cos", "absolute", "copysign", "isnan"),
        *("maximum", "minimum", "greater", "less", "greater_equal", "less_equal", "not_equal"),
        *("bitwise_and", "bitwise_or", "bitwise_xor", "matmul"),
        *("reciprocal", "floor", "fmax", "isfinite", "logaddexp"),
    )
} | {
    np.equal: torch.eq,
    np.power: torch.pow,
    np.floor_divide: torch.floor_divide,
    np.remainder: torch.remainder,
    np.invert: torch.bitwise_not,
    np.vecdot: torch.linalg.vecdot,
}
_SEGMENT_REDUCTIONS = {np.add: "sum", np.maximum: "amax"}
_MOST_CACHED_BYTES = 2**16


def _torch_dtype(dtype: DTypeLike) -> torch.dtype:
    wanted = _TORCH_DTYPES[np.dtype(dtype)]
    return torch.float32 if wanted == torch.float64 and is_single_precision() else wanted


def to_numpy(array: ArrayLike | torch.Tensor) -> Array:
    if isinstance(array, torch.Tensor):
        known = array if array.dtype in _NUMPY_DTYPES else array.float()
        return known.to_dense().numpy(force=True)
    return np.asarray(array)


def zeros(shape: int | Shape, dtype: DTypeLike, device: torch.device) -> "DeviceArray":
    return DeviceArray(torch.zeros(shape, dtype=_torch_dtype(dtype), device=device))


def draws_on_host(device: torch.device) -> bool:
    """NumPy's generator is the faster on a CPU, and gives the results that arrays give."""
    return device.type == "cpu"


def integers(limit: int, size: int, seed: int, device: torch.device) -> Any:
    """Return whole numbers as float32, uniform below `limit` before rounding."""
    generator = torch.Generator(device).manual_seed(seed)
    dtype = torch.float32 if limit <= 2**24 else torch.int64
    drawn = torch.randint(limit, (size,), generator=generator, dtype=dtype, device=device)
    return DeviceArray(drawn.float())


@lru_cache(256)
def _constant(
    content: bytes, dtype: np.dtype, shape: Shape, kind: torch.dtype, device: torch.device
) -> torch.Tensor:
    """Hot loops meet the same few host operands at every step, and each copy would wait."""
    array = np.frombuffer(content, dtype).reshape(shape)
    if not shape:
        return torch.full((), array.item(), dtype=kind, device=device)
    return DeviceArray.of(array, device).tensor.to(kind)


@cache
def _loop_dtypes(ufunc: np.ufunc, *given: Any) -> tuple[np.dtype, ...]:
    return ufunc.resolve_dtypes((*given, None))


def _wrapped(tensor: torch.Tensor) -> Any:
    """As in NumPy, a result with no axes is a scalar, unless that would mean waiting."""
    return DeviceArray(tensor) if tensor.ndim or not may_wait() else to_numpy(tensor)[()]


def _stored(result: Any, out: Out) -> Any:
    if out is None:
        return result
    out[...] = result
    return out


def _read_only(value: Any) -> Any:
    """Replace each `DeviceArray` among some arguments with a host copy that refuses writes."""
    if isinstance(value, DeviceArray):
        return np.broadcast_to(np.asarray(value), value.shape)
    if isinstance(value, dict):
        return {key: _read_only(item) for key, item in value.items()}
    return type(value)(map(_read_only, value)) if type(value) in (list, tuple) else value


class DeviceArray(NDArrayOperatorsMixin):
    """Operands that are NumPy arrays are copied to its device as they are met."""

    # Assigning to `flat` or `real` must raise, not make an attribute.
    __slots__ = ("tensor",)

    def __init__(self, tensor: torch.Tensor) -> None:
        self.tensor = tensor

    @property
    def shape(self) -> Shape:
        return tuple(self.tensor.shape)

    @property
    def ndim(self) -> int:
        return self.tensor.ndim

    @property
    def size(self) -> int:
        return self.tensor.numel()

    @property
    def dtype(self) -> np.dtype:
        return _NUMPY_DTYPES[self.tensor.dtype]

    @classmethod
    def of(cls, array: Any, device: torch.device) -> "DeviceArray":
        array = getattr(array, "tensor", array)
        if not isinstance(array, torch.Tensor):
            array = np.asarray(array)
            array = array.astype(_NUMPY_DTYPES[_torch_dtype(array.dtype)], copy=False)
            # Torch takes neither read-only memory nor negative strides.
            is_usable = array.flags.writeable and min(array.strides, default=0) >= 0
            array = torch.from_numpy(array if is_usable else array.copy())
        return cls(array.to(device))

    def _operand(self, value: Any, dtype: DTypeLike) -> torch.Tensor:
        """Return a tensor on this device, which must not be written to."""
        kind = _torch_dtype(dtype)
        if isinstance(value, DeviceArray):
            return value.tensor if value.tensor.dtype == kind else value.tensor.to(kind)
        array, device = np.asarray(value), self.tensor.device
        if array.nbytes <= _MOST_CACHED_BYTES:
            return _constant(array.tobytes(), array.dtype, array.shape, kind, device)
        return DeviceArray.of(array, device).tensor.to(kind)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        # Always a copy, so that a CPU behaves as any other device does.
        if copy is False:
            raise ValueError("An array on a device cannot reach the host without a copy.")
        return np.array(to_numpy(self.tensor), dtype)

    def __array_ufunc__(
        self, ufunc: np.ufunc, method: str, *inputs: Any, out: Any = (None,), **keywords: Any
    ) -> Any:
        (target,) = out
        if method == "at" and isinstance(inputs[0], DeviceArray):
            # Read-only memory does not stop this method in every release of NumPy.
            raise TypeError(f"{ufunc.__name__}.at cannot write to an array on a device.")
        if method == "__call__" and ufunc in _UFUNCS and not keywords:
            *dtypes, dtype = _loop_dtypes(ufunc, *map(_weak_dtype, inputs))
            operands = list(map(self._operand, inputs, dtypes))
            if isinstance(target, DeviceArray) and target._holds(ufunc, operands, dtype):
                _UFUNCS[ufunc](*operands, out=target.tensor)
                return target
            result = _wrapped(_UFUNCS[ufunc](*operands))
        elif method == "reduceat" and ufunc in _SEGMENT_REDUCTIONS and keywords == {"axis": -1}:
            result = self._by_segment(inputs[1], _SEGMENT_REDUCTIONS[ufunc])
        else:
            # With `where`, part of the target keeps its values.
            if target is not None:
                keywords["out"] = np.array(target)
            result = getattr(ufunc, method)(*_read_only(inputs), **_read_only(keywords))
        return _stored(result, target)

    def _holds(self, ufunc: np.ufunc, operands: list[torch.Tensor], dtype: np.dtype) -> bool:
        """Whether torch can write a result straight here, with no cast or broadcast."""
        own = self.tensor
        if own.dtype != _torch_dtype(dtype):
            return False
        if ufunc is np.matmul:
            is_apart = all(each.untyped_storage() is not own.untyped_storage() for each in operands)
            return is_apart and own.shape == operands[0].shape[:-1] + operands[1].shape[1:]
        return not ufunc.signature and any(each.shape == own.shape for each in operands)

    def _by_segment(self, starts: Array, reduction: str) -> "DeviceArray":
        owners = np.searchsorted(starts, np.arange(self.shape[-1]), "right") - 1
        index = self._operand(owners, np.int64).expand(self.shape)
        empty = self.tensor.new_empty((*self.shape[:-1], len(starts)))
        reduced = empty.scatter_reduce_(-1, index, self.tensor, reduction, include_self=False)
        return DeviceArray(reduced)

    def __array_function__(
        self,
        function: Callable[..., Any],
        types: object,
        arguments: tuple[Any, ...],
        keywords: dict[str, Any],
    ) -> Any:
        if function in _FUNCTIONS:
            return _FUNCTIONS[function](self, *arguments, **keywords)
        return function(*_read_only(arguments), **_read_only(keywords))

    def __getattr__(self, name: str) -> Any:
        # Read-only memory does not stop `resize`.
        if name.startswith("_") or name == "resize" or not hasattr(np.ndarray, name):
            raise AttributeError(name)
        return getattr(_read_only(self), name)

    def __len__(self) -> int:
        return self.shape[0]

    def __bool__(self) -> bool:
        return bool(self.tensor)

    def __iter__(self) -> Iterator[Any]:
        return (_wrapped(self.tensor[at]) for at in range(len(self)))

    def _index(self, key: Any) -> tuple[Any, ...]:
        return tuple(
            self._operand(part, part.dtype) if getattr(part, "ndim", 0) else part
            for part in (key if isinstance(key, tuple) else (key,))
        )

    def __getitem__(self, key: Any) -> Any:
        return _wrapped(self.tensor[self._index(key)])

    def __setitem__(self, key: Any, value: Any) -> None:
        if key is ... and isinstance(value, DeviceArray) and value.ndim <= self.ndim:
            self.tensor.copy_(value.tensor)
        else:
            self.tensor[self._index(key)] = self._operand(value, self.dtype)

    @property
    def T(self) -> "DeviceArray":
        return self.transpose()

    def astype(self, dtype: DTypeLike, order: str = "K", copy: bool = True) -> "DeviceArray":
        tensor = self.tensor.to(_torch_dtype(dtype), copy=copy)
        return DeviceArray(tensor.contiguous() if order == "C" else tensor)

    def view(self, dtype: DTypeLike) -> "DeviceArray":
        return DeviceArray(self.tensor.view(_torch_dtype(dtype)))

    def copy(self) -> "DeviceArray":
        return self.astype(self.dtype, "C")

    def reshape(self, *shape: Any) -> "DeviceArray":
        return DeviceArray(self.tensor.reshape(*shape))

    def ravel(self) -> "DeviceArray":
        return DeviceArray(self.tensor.ravel())

    def swapaxes(self, axis1: int, axis2: int) -> "DeviceArray":
        return DeviceArray(self.tensor.swapaxes(axis1, axis2))

    def transpose(self, *axes: Any) -> "DeviceArray":
        return DeviceArray(self.tensor.permute(*axes or [tuple(reversed(range(self.ndim)))]))

    def fill(self, value: float) -> None:
        self[...] = value

    def dot(self, other: Any, out: Out = None) -> Any:
        return np.matmul(self, other, out)

    def clip(
        self, min: ArrayLike | None = None, max: ArrayLike | None = None, out: Out = None
    ) -> Any:
        dtype = _result_type(self, self, *(bound for bound in (min, max) if bound is not None))
        low, high = (None if bound is None else self._operand(bound, dtype) for bound in (min, max))
        return _stored(DeviceArray(self._operand(self, dtype).clamp(low, high)), out)

    def take(
        self, indices: ArrayLike, axis: int | None = None, out: Out = None, mode: str = "raise"
    ) -> Any:
        table = self.tensor.ravel() if axis is None else self.tensor
        index, axis = self._operand(indices, np.int64), (axis or 0) % table.ndim
        if mode != "raise":
            length = table.shape[axis]
            index = index.clamp(0, length - 1) if mode == "clip" else index % length
        key: list[slice | torch.Tensor] = [*[slice(None)] * axis, index]
        return _stored(_wrapped(table[tuple(key)]), out)

    def argmax(self, axis: int | None = None, *, keepdims: bool = False) -> Any:
        tensor = self.tensor.byte() if self.dtype == bool else self.tensor
        return _wrapped(tensor.argmax(axis, keepdims))

    def argsort(self) -> "DeviceArray":
        return DeviceArray(self.tensor.argsort())

    def var(self, axis: int | None = None) -> Any:
        return _wrapped(self.tensor.var(axis, correction=0))

    def sigmoid(self, out: Out) -> Any:
        if out is self:
            return DeviceArray(self.tensor.sigmoid_())
        return _stored(DeviceArray(self.tensor.sigmoid()), out)

    def softplus(self) -> "DeviceArray":
        return DeviceArray(torch.nn.functional.softplus(self.tensor, threshold=40))

    def principal_axes(self) -> tuple["DeviceArray", "DeviceArray"]:
        vectors, values, _ = torch.linalg.svd(self.tensor.nan_to_num(0, 0, 0), full_matrices=False)
        return DeviceArray(vectors.flip(1)), DeviceArray(values.flip(0).clamp(1e-4))

    def cumsum(
        self, axis: int | None = None, dtype: DTypeLike | None = None, out: Out = None
    ) -> Any:
        tensor = self.tensor.ravel() if axis is None else self.tensor
        return _stored(DeviceArray(tensor.cumsum(axis or 0, **_dtype_keyword(dtype))), out)

    def repeat(self, repeats: int | Array, axis: int) -> "DeviceArray":
        positions = np.arange(self.shape[axis]).repeat(repeats)
        return DeviceArray(self.tensor.index_select(axis, self._operand(positions, np.int64)))

    def _reduce(
        self,
        name: str,
        axis: Axes = None,
        dtype: DTypeLike | None = None,
        *,
        keepdims: bool = False,
    ) -> Any:
        is_fraction = name == "mean" and self.dtype.kind != "f"
        tensor = self._operand(self, float if is_fraction else self.dtype)
        axes = tuple(range(self.ndim)) if axis is None else axis
        return _wrapped(getattr(torch, name)(tensor, axes, keepdims, **_dtype_keyword(dtype)))

    sum, mean = partialmethod(_reduce, "sum"), partialmethod(_reduce, "mean")
    max, min = partialmethod(_reduce, "amax"), partialmethod(_reduce, "amin")
    any, all = partialmethod(_reduce, "any"), partialmethod(_reduce, "all")


def _dtype_keyword(dtype: DTypeLike | None) -> dict[str, torch.dtype]:
    return {} if dtype is None else {"dtype": _torch_dtype(dtype)}


def _weak_dtype(value: Any) -> type | np.dtype:
    """Python numbers give way to the dtype of an array."""
    if type(value) in (int, float):
        return type(value)
    return value.dtype if isinstance(value, DeviceArray) else np.asarray(value).dtype


def _result_type(_: DeviceArray, *values: Any) -> np.dtype:
    return np.result_type(*(getattr(value, "dtype", value) for value in values))


def _where(like: DeviceArray, condition: ArrayLike, *options: ArrayLike) -> Any:
    dtype = _result_type(like, *options)
    chosen, other = (like._operand(option, dtype) for option in options)
    return _wrapped(torch.where(like._operand(condition, bool), chosen, other))


def _copy_to(
    like: DeviceArray, target: Array, source: ArrayLike, casting: str = "", where: ArrayLike = True
) -> None:
    target[...] = _where(like, where, source, target)


def _bincount(
    like: DeviceArray, bins: ArrayLike, weights: ArrayLike, minlength: int
) -> DeviceArray:
    """Torch's own fetches the largest bin. Here `minlength` must cover them all."""
    amounts = like._operand(weights, np.float64)
    totals = amounts.new_zeros(minlength)
    return DeviceArray(totals.index_add_(0, like._operand(bins, np.int64), amounts))


def _empty_like(
    like: DeviceArray, _: ArrayLike, dtype: Any = None, order: str = "K", shape: Shape = ()
) -> DeviceArray:
    kind = _torch_dtype(like.dtype if dtype is None else dtype)
    return DeviceArray(like.tensor.new_empty(shape or like.shape, dtype=kind))


def _method(name: str) -> Callable[..., Any]:
    def call(like: DeviceArray, array: ArrayLike, *arguments: Any, **keywords: Any) -> Any:
        return getattr(DeviceArray.of(array, like.tensor.device), name)(*arguments, **keywords)

    return call


def _joining(join: Callable[..., torch.Tensor]) -> Callable[..., DeviceArray]:
    def joined(
        like: DeviceArray, arrays: Sequence[ArrayLike], axis: int = 0, dtype: Any = None
    ) -> DeviceArray:
        dtype = dtype or _result_type(like, *arrays)
        return DeviceArray(join([like._operand(array, dtype) for array in arrays], axis))

    return joined


def _unary(function: Callable[..., torch.Tensor]) -> Callable[..., DeviceArray]:
    return lambda _, array, *arguments: DeviceArray(function(array.tensor, *arguments))


_FUNCTIONS: dict[Callable[..., Any], Callable[..., Any]] = {
    np.where: _where,
    np.copyto: _copy_to,
    np.result_type: _result_type,
    np.shape: lambda _, array: array.shape,
    np.ndim: lambda _, array: array.ndim,
    np.concatenate: _joining(torch.cat),
    np.stack: _joining(torch.stack),
    np.bincount: _bincount,
    np.empty_like: _empty_like,
    np.vdot: lambda _, left, right: np.vecdot(left.ravel(), right.ravel()),
    np.linalg.qr: lambda _, array: tuple(map(DeviceArray, torch.linalg.qr(array.tensor))),
    np.nan_to_num: lambda _, array: DeviceArray(array.tensor.nan_to_num()),
    **{
        getattr(np, name): _unary(getattr(torch, name))
        for name in ("zeros_like", "broadcast_to", "tile", "moveaxis")
    },
    **{
        getattr(np, name): _method(name)
        for name in ("take", "swapaxes", "transpose", "ravel", "argmax", "cumsum", "clip", "sum")
    },
}
