"""scikit-learn's array API convention: with dispatch on, tensors in give tensors out."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from typing import Any, TypeVar, cast

from sklearn import get_config

from skbm import _ops as ops

Method = TypeVar("Method", bound=Callable[..., Any])


def _dispatched(X: Any) -> Any:
    """Return `X` if results are to follow it, and otherwise None."""
    is_other = ops.device_of(X) is not None or ops.is_foreign(X)
    return X if is_other and get_config()["array_api_dispatch"] else None


@contextmanager
def _beside(array: Any) -> Iterator[None]:
    foreign = array if ops.is_foreign(array) else None
    with ops.on_device(ops.device_of(array)), ops.exporting_like(foreign):
        yield


@contextmanager
def on_device_of(X: Any) -> Iterator[None]:
    """Work where `X` is. Unless it is float64, the device need not have that type."""
    array = _dispatched(X)
    is_single = ops.device_of(array) is not None and X.dtype.itemsize < 8
    with _beside(array), ops.single_precision(is_single):
        yield


def on_input_device(method: Method) -> Method:
    """Run a method where `X` is, and return its arrays there."""

    @wraps(method)
    def dispatched(self: Any, X: Any, *arguments: Any, **keywords: Any) -> Any:
        own = _dispatched(self._own_array)
        if ops.is_foreign(own) and type(X) is not type(own):
            raise ValueError(
                f"Inputs passed to {type(self).__name__}.{method.__name__}() must use the same "
                f"namespace as those passed to fit(): {own.__array_namespace__().__name__}."
            )
        with _beside(_dispatched(X)):
            return ops.exported(method(self, X, *arguments, **keywords))

    return cast(Method, dispatched)


def on_own_device(method: Method) -> Method:
    """Run a method where the fitted parameters are, and return its arrays there."""

    @wraps(method)
    def dispatched(self: Any, *arguments: Any, **keywords: Any) -> Any:
        with _beside(self._own_array):
            return ops.exported(method(self, *arguments, **keywords))

    return cast(Method, dispatched)
