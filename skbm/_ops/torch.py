"""A torch tensor that answers NumPy's calls, so that the core is written once, for NumPy.

The calls of the hot loops run on the device, under NumPy's rules for dtypes. Any other,
such as the small eigenproblems or the survey of modes, runs on a host copy.
"""

from collections.abc import Callable
from functools import partialmethod
from typing import Any

import numpy as np
import torch
from numpy.lib.mixins import NDArrayOperatorsMixin

from skbm._ops.devices import to_host

_NAMES = ("bool", "uint8", "int8", "int16", "int32", "int64", "float16", "float32", "float64")
_TORCH_DTYPES = {np.dtype(name): getattr(torch, name) for name in _NAMES}
_NUMPY_DTYPES = {theirs: ours for ours, theirs in _TORCH_DTYPES.items()}
_UFUNCS = {
    getattr(np, name): getattr(torch, name)
    for name in (
        *("add", "subtract", "multiply", "divide", "negative", "square", "sqrt", "sign"),
        *("exp", "log", "log1p", "tanh", "sin", "cos", "absolute", "copysign", "isnan"),
        *("maximum", "minimum", "greater", "less", "greater_equal", "less_equal", "not_equal"),
        *("bitwise_and", "bitwise_or", "matmul"),
    )
} | {
    np.equal: torch.eq,
    np.power: torch.pow,
    np.invert: torch.bitwise_not,
    np.vecdot: torch.linalg.vecdot,
}
_SEGMENT_REDUCTIONS = {np.add: "sum", np.maximum: "amax"}


def to_numpy(array: Any) -> Any:
    if isinstance(array, torch.Tensor):
        known = array if array.dtype in _NUMPY_DTYPES else array.float()
        return known.to_dense().numpy(force=True)
    return np.asarray(array)


def zeros(shape: Any, dtype: Any, device: Any) -> "DeviceArray":
    return DeviceArray(torch.zeros(shape, dtype=_TORCH_DTYPES[np.dtype(dtype)], device=device))


def draws_on_host(device: Any) -> bool:
    """NumPy's generator is the faster on a CPU, and gives the results that arrays give."""
    return bool(device.type == "cpu")


def integers(limit: int, size: int, seed: int, device: Any) -> "DeviceArray":
    """Return float32 whole numbers, uniform below `limit`."""
    generator = torch.Generator(device).manual_seed(seed)
    shape, dtype = (size,), torch.float32
    return DeviceArray(torch.randint(limit, shape, generator=generator, dtype=dtype, device=device))


def _wrapped(tensor: torch.Tensor) -> Any:
    """As in NumPy, a result with no axes is a scalar."""
    return DeviceArray(tensor) if tensor.ndim else to_numpy(tensor)[()]


class DeviceArray(NDArrayOperatorsMixin):
    """Operands that are NumPy arrays are copied to its device as they are met."""

    def __init__(self, tensor: torch.Tensor) -> None:
        self.tensor = tensor
        self.shape, self.ndim, self.size = tuple(tensor.shape), tensor.ndim, tensor.numel()
        self.dtype = _NUMPY_DTYPES[tensor.dtype]

    @classmethod
    def of(cls, array: Any, device: Any) -> "DeviceArray":
        array = getattr(array, "tensor", array)
        if not isinstance(array, torch.Tensor):
            array = np.asarray(array)
            # Torch takes neither read-only memory nor negative strides.
            is_usable = array.flags.writeable and min(array.strides, default=0) >= 0
            array = torch.from_numpy(array if is_usable else array.copy())
        return cls(array.to(device))

    def _operand(self, value: Any, dtype: Any) -> torch.Tensor:
        dtype, device = _TORCH_DTYPES[np.dtype(dtype)], self.tensor.device
        if isinstance(value, DeviceArray):
            return value.tensor.to(dtype)
        if np.ndim(value) == 0:
            return torch.full((), np.asarray(value).item(), dtype=dtype, device=device)
        return DeviceArray.of(value, device).tensor.to(dtype)

    def __array__(self, dtype: Any = None, copy: Any = None) -> Any:
        # Always a copy, so that a CPU behaves as any other device does.
        return np.array(to_numpy(self.tensor), dtype)

    def __array_ufunc__(
        self, ufunc: np.ufunc, method: str, *inputs: Any, out: Any = (None,), **keywords: Any
    ) -> Any:
        (target,) = out
        if method == "__call__" and ufunc in _UFUNCS and not keywords:
            *dtypes, dtype = ufunc.resolve_dtypes((*map(_weak_dtype, inputs), None))
            operands = list(map(self._operand, inputs, dtypes))
            shape = np.broadcast_shapes(*map(np.shape, inputs)) if not ufunc.signature else None
            if isinstance(target, DeviceArray) and (target.dtype, target.shape) == (dtype, shape):
                _UFUNCS[ufunc](*operands, out=target.tensor)
                return target
            result = _wrapped(_UFUNCS[ufunc](*operands))
        elif method == "reduceat" and ufunc in _SEGMENT_REDUCTIONS and keywords == {"axis": -1}:
            result = self._by_segment(inputs[1], _SEGMENT_REDUCTIONS[ufunc])
        else:
            result = getattr(ufunc, method)(*to_host(inputs), **to_host(keywords))
        if target is None:
            return result
        target[...] = result
        return target

    def _by_segment(self, starts: Any, reduction: str) -> "DeviceArray":
        owners = np.searchsorted(starts, np.arange(self.shape[-1]), "right") - 1
        index = self._operand(owners, np.int64).expand(self.shape)
        empty = self.tensor.new_empty((*self.shape[:-1], len(starts)))
        reduced = empty.scatter_reduce_(-1, index, self.tensor, reduction, include_self=False)
        return DeviceArray(reduced)

    def __array_function__(
        self, function: Callable[..., Any], types: Any, arguments: Any, keywords: Any
    ) -> Any:
        if function in _FUNCTIONS:
            return _FUNCTIONS[function](self, *arguments, **keywords)
        return function(*to_host(arguments), **to_host(keywords))

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(name)
        return getattr(np.asarray(self), name)

    def __len__(self) -> int:
        return self.shape[0]

    def __bool__(self) -> bool:
        return bool(self.tensor)

    def __iter__(self) -> Any:
        return map(_wrapped, self.tensor.unbind())

    def _index(self, key: Any) -> tuple[Any, ...]:
        return tuple(
            self._operand(part, part.dtype) if getattr(part, "ndim", 0) else part
            for part in (key if isinstance(key, tuple) else (key,))
        )

    def __getitem__(self, key: Any) -> Any:
        return _wrapped(self.tensor[self._index(key)])

    def __setitem__(self, key: Any, value: Any) -> None:
        self.tensor[self._index(key)] = self._operand(value, self.dtype)

    @property
    def T(self) -> "DeviceArray":
        return DeviceArray(self.tensor.t())

    def astype(self, dtype: Any, order: str = "K", copy: bool = True) -> "DeviceArray":
        tensor = self.tensor.to(_TORCH_DTYPES[np.dtype(dtype)], copy=copy)
        return DeviceArray(tensor.contiguous() if order == "C" else tensor)

    def copy(self) -> "DeviceArray":
        return self.astype(self.dtype, "C")

    def reshape(self, *shape: Any) -> "DeviceArray":
        return DeviceArray(self.tensor.reshape(*shape))

    def dot(self, other: Any, out: Any = None) -> Any:
        return np.matmul(self, other, out)

    def clip(self, min: Any = None, max: Any = None) -> Any:
        return DeviceArray(self.tensor.clamp(min, max))

    def repeat(self, repeats: Any, axis: int) -> Any:
        positions = np.arange(self.shape[axis]).repeat(repeats)
        return DeviceArray(self.tensor.index_select(axis, self._operand(positions, np.int64)))

    def _reduce(self, name: str, axis: Any = None, keepdims: bool = False) -> Any:
        tensor = self.tensor.double() if name == "mean" and self.dtype.kind != "f" else self.tensor
        axes = tuple(range(self.ndim)) if axis is None else axis
        return _wrapped(getattr(torch, name)(tensor, axes, keepdims))

    sum, mean = partialmethod(_reduce, "sum"), partialmethod(_reduce, "mean")
    max, min = partialmethod(_reduce, "amax"), partialmethod(_reduce, "amin")
    any, all = partialmethod(_reduce, "any"), partialmethod(_reduce, "all")


def _weak_dtype(value: Any) -> Any:
    """Python numbers give way to the dtype of an array."""
    if type(value) in (int, float):
        return type(value)
    return value.dtype if hasattr(value, "dtype") else np.asarray(value).dtype


def _result_type(_: Any, *values: Any) -> Any:
    return np.result_type(*(getattr(value, "dtype", value) for value in values))


def _where(like: DeviceArray, condition: Any, *options: Any) -> Any:
    dtype = _result_type(like, *options)
    chosen, other = (like._operand(option, dtype) for option in options)
    return _wrapped(torch.where(like._operand(condition, bool), chosen, other))


def _copy_to(like: DeviceArray, target: Any, rng: Any, where: Any = True, **_: Any) -> None:
    target[...] = _where(like, where, rng, target)


def _joining(join: Callable[..., torch.Tensor]) -> Callable[..., DeviceArray]:
    def joined(like: DeviceArray, arrays: Any, axis: int = 0) -> DeviceArray:
        dtype = _result_type(like, *arrays)
        return DeviceArray(join([like._operand(array, dtype) for array in arrays], axis))

    return joined


def _unary(function: Callable[..., torch.Tensor]) -> Callable[..., DeviceArray]:
    return lambda _, array, *arguments: DeviceArray(function(array.tensor, *arguments))


_FUNCTIONS: dict[Any, Callable[..., Any]] = {
    np.where: _where,
    np.copyto: _copy_to,
    np.result_type: _result_type,
    np.shape: lambda _, array: array.shape,
    np.ndim: lambda _, array: array.ndim,
    np.concatenate: _joining(torch.cat),
    np.stack: _joining(torch.stack),
    np.empty_like: _unary(torch.empty_like),
    **{
        getattr(np, name): _unary(getattr(torch, name))
        for name in ("zeros_like", "broadcast_to", "tile", "nan_to_num")
    },
}
