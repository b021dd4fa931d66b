"""scikit-learn's callbacks, which it has had since 1.9. A task is one epoch."""

from collections.abc import Callable
from importlib.util import find_spec
from typing import Any

from sklearn.base import BaseEstimator

from skbm._learn.monitor import StopTraining

HAS_CALLBACKS = find_spec("sklearn.callback") is not None

if HAS_CALLBACKS:
    from sklearn.callback import CallbackSupportMixin, with_callbacks
else:
    CallbackSupportMixin = type("CallbackSupportMixin", (), {})

    def with_callbacks(method: Any) -> Any:
        return method


class EpochTasks:
    """Tells an estimator's callbacks when `fit` and each of its epochs begin and end.

    `fitted` returns the attributes of a model that stopped now.
    """

    def __init__(
        self, estimator: BaseEstimator, fitted: Callable[[], dict[str, Any]], **data: object
    ) -> None:
        self._arguments, self._fitted = {"estimator": estimator, **data}, fitted
        self._estimator, self._n_ended = estimator, 0
        self._root: Any = None
        self._epoch: Any = None

    def __call__(self, n_ended: int, n_epochs: int) -> None:
        if not HAS_CALLBACKS:
            return
        if self._root is None:
            self._root = self._estimator._init_callback_context(max_subtasks=n_epochs)
            self._root.call_on_fit_task_begin(**self._arguments)
            self._begin_epoch(n_epochs)
        while self._epoch is not None and self._n_ended < n_ended:
            epoch, self._epoch = self._epoch, None
            self._n_ended += 1
            if self._end(epoch):
                raise StopTraining
            self._begin_epoch(n_epochs)

    def _begin_epoch(self, n_epochs: int) -> None:
        if self._n_ended < n_epochs:
            self._epoch = self._root.subcontext("epoch").call_on_fit_task_begin(**self._arguments)

    def _end(self, context: Any) -> bool:
        return bool(
            context.call_on_fit_task_end(**self._arguments, reconstruction_attributes=self._fitted)
        )

    def close(self) -> None:
        """End the fit's task, which begins here if the fit had no epochs."""
        self(0, 0)
        for context in (self._epoch, self._root):
            if context is not None:
                self._end(context)
