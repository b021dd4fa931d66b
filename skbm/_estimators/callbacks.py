"""scikit-learn's callbacks, which it has had since 1.9. A task is one epoch."""

from copy import copy, deepcopy
from dataclasses import replace
from importlib.util import find_spec
from typing import Any

from skbm._estimators.job import Job
from skbm._ops import Noise

HAS_CALLBACKS = find_spec("sklearn.callback") is not None

if HAS_CALLBACKS:
    from sklearn.callback import CallbackSupportMixin, with_callbacks
else:
    CallbackSupportMixin = type("CallbackSupportMixin", (), {})

    def with_callbacks(method: Any) -> Any:
        return method


class StopTraining(Exception):
    """A callback has asked for training to end here."""


class EpochTasks:
    """Tells an estimator's callbacks when `fit` and each of its epochs begin and end."""

    def __init__(self, estimator: Any, job: Job, n_epochs: int) -> None:
        self._estimator, self._job, self._n_epochs = estimator, job, n_epochs
        self._root: Any = None
        self._epoch: Any = None
        self._n_ended = 0
        self._arguments = {"estimator": estimator, **job.user_data}
        if HAS_CALLBACKS and not job.stage:
            self._root = estimator._init_callback_context(max_subtasks=n_epochs)
            self._root.call_on_fit_task_begin(**self._arguments)
            self._begin_epoch()

    def _begin_epoch(self) -> None:
        if self._n_ended < self._n_epochs:
            self._epoch = self._root.subcontext("epoch").call_on_fit_task_begin(**self._arguments)

    def _end(self, context: Any) -> bool:
        return bool(
            context.call_on_fit_task_end(**self._arguments, reconstruction_attributes=self._fitted)
        )

    def _fitted(self) -> dict[str, Any]:
        """Return the attributes of a model that stopped now, leaving the run undisturbed."""
        twin, job = copy(self._estimator), self._job
        networks, memory = deepcopy((job.networks, job.memory))
        twin._commit(replace(job, rng=Noise(0), networks=networks, memory=memory))
        return vars(twin)

    def reach(self, n_ended: int) -> None:
        while self._epoch is not None and self._n_ended < n_ended:
            epoch, self._epoch = self._epoch, None
            self._n_ended += 1
            if self._end(epoch):
                self._end(self._root)
                raise StopTraining
            self._begin_epoch()

    def close(self, failed: bool) -> None:
        for context in (self._epoch, self._root):
            if context is not None and not failed:
                self._end(context)
