"""scikit-learn's array API convention: with dispatch on, tensors in give tensors out."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from typing import Any, TypeVar, cast

from sklearn import get_config

from skbm import _ops as ops

Method = TypeVar("Method", bound=Callable[..., Any])


def input_device(X: Any) -> Any:
    device = ops.device_of(X)
    return device if device is not None and get_config()["array_api_dispatch"] else None


@contextmanager
def on_device_of(X: Any) -> Iterator[None]:
    """Work where `X` is. Unless it is float64, the device need not have that type."""
    device = input_device(X)
    is_single = device is not None and X.dtype.itemsize < 8
    with ops.on_device(device), ops.single_precision(is_single):
        yield


def on_input_device(method: Method) -> Method:
    """Run a method where `X` is, and return its arrays there."""

    @wraps(method)
    def dispatched(self: Any, X: Any, *arguments: Any, **keywords: Any) -> Any:
        device = input_device(X)
        if device is None and ops.current_device() is None:
            return method(self, X, *arguments, **keywords)
        with ops.on_device(device):
            return ops.exported(method(self, X, *arguments, **keywords))

    return cast(Method, dispatched)


def on_own_device(method: Method) -> Method:
    """Run a method where the fitted parameters are, and return its arrays there."""

    @wraps(method)
    def dispatched(self: Any, *arguments: Any, **keywords: Any) -> Any:
        with ops.on_device(self._device if self.__sklearn_is_fitted__() else None):
            return ops.exported(method(self, *arguments, **keywords))

    return cast(Method, dispatched)
