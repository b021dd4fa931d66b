"""Where new arrays are made: in NumPy, or on the torch device of the current call.

Arrays of other array API libraries are called foreign. They are only read and written.
"""

import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from types import ModuleType
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import DTypeLike

from skbm._ops.kernels import Array, Shape

if TYPE_CHECKING:
    import torch

_DEVICE: ContextVar["torch.device | None"] = ContextVar("device", default=None)
_FOREIGN: ContextVar[Any] = ContextVar("foreign", default=None)
_IS_SINGLE: ContextVar[bool] = ContextVar("is_single", default=False)
_MAY_WAIT: ContextVar[bool] = ContextVar("may_wait", default=True)
current_device, is_single_precision, may_wait = _DEVICE.get, _IS_SINGLE.get, _MAY_WAIT.get


@contextmanager
def _setting(variable: ContextVar[Any], value: Any) -> Iterator[None]:
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)


def on_device(device: "torch.device | None") -> AbstractContextManager[None]:
    """Make `put`, `zeros` and new noise use a torch device, or NumPy for None."""
    return _setting(_DEVICE, device)


def exporting_like(foreign: Any) -> AbstractContextManager[None]:
    """Make `exported` use the library and device of a foreign array, if there is one."""
    return _setting(_FOREIGN, foreign)


def single_precision(is_single: bool) -> AbstractContextManager[None]:
    """Make float32 stand in for float64 on the device, which may lack it."""
    return _setting(_IS_SINGLE, is_single)


def without_waiting() -> AbstractContextManager[None]:
    """Keep even single numbers on the device, as fetching one waits for all work queued there.

    `may_wait` then tells loops to run their full length instead of checking for an early end.
    """
    return _setting(_MAY_WAIT, _DEVICE.get() is None)


def device_of(value: Any) -> "torch.device | None":
    """Return the device of a torch tensor, and None for anything else."""
    torch = sys.modules.get("torch")
    return value.device if torch and isinstance(value, torch.Tensor) else None


def is_foreign(value: object) -> bool:
    is_standard = hasattr(value, "__array_namespace__") and hasattr(value, "__dlpack__")
    return is_standard and not isinstance(value, np.ndarray | np.generic)


def is_dask_array(value: object) -> bool:
    dask_array = sys.modules.get("dask.array")
    return dask_array is not None and isinstance(value, dask_array.Array)


def zeros(shape: int | Shape, dtype: DTypeLike) -> Array:
    device = _DEVICE.get()
    return np.zeros(shape, dtype) if device is None else tensors().zeros(shape, dtype, device)


def put(value: Any) -> Any:
    """Move an array, or those inside lists, tuples and dicts, to the current device."""
    device = _DEVICE.get()
    if device is None:
        return to_host(value)
    return _each_array(lambda array: tensors().DeviceArray.of(array, device), value)


def to_host(value: Any) -> Any:
    """Like `put`, but to NumPy. A Dask array is computed, and keeps its mask."""
    if is_dask_array(value):
        return value.compute()
    return value if type(value) is np.ndarray else _each_array(_to_numpy, value)


def _to_numpy(array: Any) -> Array:
    if is_foreign(array):
        return np.from_dlpack(array, device="cpu")
    return array if isinstance(array, np.ndarray) else tensors().to_numpy(array)


def exported(value: Any) -> Any:
    """Like `put`, but to the plain tensors that users hold."""
    device, like = _DEVICE.get(), _FOREIGN.get()
    if like is not None:
        asarray = like.__array_namespace__().asarray
        return _each_array(lambda array: asarray(_to_numpy(array), device=like.device), value)
    if device is None:
        return value
    return _each_array(lambda array: tensors().DeviceArray.of(array, device).tensor, value)


def tensors() -> ModuleType:
    from skbm._ops import torch

    return torch


def _each_array(convert: Callable[[Any], Any], value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _each_array(convert, item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        items = [_each_array(convert, item) for item in value]
        return getattr(value, "_make", type(value))(items)
    is_numbers = isinstance(value, np.ndarray) and value.dtype.kind in "biuf"
    is_tensor = device_of(getattr(value, "tensor", value)) is not None
    return convert(value) if is_numbers or is_tensor or is_foreign(value) else value
