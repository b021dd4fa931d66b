"""Keep `history_` and `n_iter_` up to date during training, and report progress."""

from math import ceil, nan
from time import perf_counter
from typing import Any

_SECONDS_BETWEEN_PRINTS = 5


class Recorder:
    """Called with the updates made so far, the rate, and a held-out score if there is one."""

    def __init__(self, estimator: Any, updates_per_epoch: int) -> None:
        self._estimator, self._updates_per_epoch = estimator, updates_per_epoch
        self._epochs_before, self._start = estimator.n_iter_, perf_counter()
        self._next_print = 0.0

    def __call__(self, n_updates: int, rate: float, score: float | None) -> None:
        estimator = self._estimator
        epoch = self._epochs_before + ceil(n_updates / self._updates_per_epoch)
        seconds = perf_counter() - self._start
        latest = {"learning_rate": rate, "seconds": seconds}
        estimator.history_ += [
            {"epoch": number, "validation_score": nan, **latest}
            for number in range(estimator.n_iter_ + 1, epoch + 1)
        ]
        estimator.n_iter_ = epoch
        estimator.history_[-1] |= latest if score is None else {"validation_score": score}
        if estimator.verbose and (score is not None or seconds >= self._next_print):
            self._next_print = seconds + _SECONDS_BETWEEN_PRINTS
            held_out = "" if score is None else f", held-out log-likelihood {score:.2f}"
            print(f"[{type(estimator).__name__}] epoch {epoch}, {seconds:.1f} s{held_out}")
