"""Follow training: `history_`, `n_iter_`, the progress bar and scikit-learn's callbacks."""

from math import ceil, nan
from time import perf_counter
from typing import Any, Self

from skbm._estimators.callbacks import EpochTasks
from skbm._estimators.job import Job


class Recorder:
    """Called with the updates made so far, the rate, and a held-out score if there is one."""

    def __init__(self, estimator: Any, job: Job, n_epochs: int, updates_per_epoch: int) -> None:
        self._estimator, self._updates_per_epoch = estimator, updates_per_epoch
        self._epochs_before, self._start = estimator.n_iter_, perf_counter()
        self._n_updates = 0
        self._tasks = EpochTasks(estimator, job, n_epochs)
        name, total = job.stage or type(estimator).__name__, n_epochs * updates_per_epoch
        self._bar = estimator._workers.bar(name, total, "update", at_once=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: Any, *_: Any) -> None:
        self._bar.__exit__()
        self._tasks.close(failed=kind is not None)

    def __call__(self, n_updates: int, rate: float, score: float | None) -> None:
        estimator = self._estimator
        epoch = self._epochs_before + ceil(n_updates / self._updates_per_epoch)
        latest = {"learning_rate": rate, "seconds": perf_counter() - self._start}
        estimator.history_ += [
            {"epoch": number, "validation_score": nan, **latest}
            for number in range(estimator.n_iter_ + 1, epoch + 1)
        ]
        estimator.n_iter_ = epoch
        estimator.history_[-1] |= latest if score is None else {"validation_score": score}
        note = None if score is None else f"held-out log-likelihood {score:.2f}"
        self._bar.advance(n_updates - self._n_updates, note)
        self._n_updates = n_updates
        self._tasks.reach(n_updates // self._updates_per_epoch)
