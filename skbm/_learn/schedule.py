"""A whole run: a falling rate, held-out checks, and a last stretch on every row."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from skbm._learn.loop import RowSource, Trainer
from skbm._ops import Array

_FIRST_CHECK = 60
_CHECK_SPACING = 1.45
#: Share of the run after which the held-out rows join the others.
_HELD_OUT_UNTIL = 0.8
_PATIENCE = 2
_SETTLING = 500
_COOL_DOWN, _COOL_DOWN_RATE = 0.3, 0.5

#: Called after each round with the updates made so far, the rate, and a score or None.
Report = Callable[[int, float, float | None], None]


@dataclass
class HeldOut:
    """The rows left to train on, and a way to score the model on the others.

    `score` returns each held-out row's log-likelihood, the mean of some training rows',
    and a standard error that they all share.
    """

    training_rows: RowSource
    score: Callable[[], tuple[Array, float, float]]


class Run:
    """Counts updates across the stretches of one fit."""

    def __init__(self, trainer: Trainer, report: Report) -> None:
        self.trainer, self._report = trainer, report
        self.n_updates = 0

    def stretch(
        self, rows: RowSource, n_updates: int, first: float, last: float, average: bool = False
    ) -> None:
        """Train while the rate moves in a straight line between two shares of its peak."""
        trainer = self.trainer
        length = trainer.round_length(max(n_updates, self.n_updates))
        for start in range(0, n_updates, length):
            size = min(length, n_updates - start)
            share = first + (last - first) * (start + size / 2) / n_updates
            trainer.run_round(rows, size, share)
            if average:
                trainer.average()
            self.n_updates += size
            self._report(self.n_updates, share * trainer.settings.rate, None)

    def complete(self, rows: RowSource, n_updates: int, held_out: HeldOut | None) -> None:
        """Make up to `n_updates` updates, at a rate that ends at zero."""
        if held_out is None:
            self.stretch(rows, n_updates, 1, 0)
            return
        trainer, last_check = self.trainer, int(_HELD_OUT_UNTIL * n_updates)
        best, n_overfit, overfits = None, 0, False
        while self.n_updates < last_check and n_overfit < _PATIENCE:
            done = self.n_updates
            until = min(max(_FIRST_CHECK, int(_CHECK_SPACING * done)), last_check)
            share = 1 - until / n_updates
            self.stretch(held_out.training_rows, until - done, 1 - done / n_updates, share, True)
            # The average is what the model would be like if the rate fell to zero now.
            with trainer.averaged():
                check = _Check(*held_out.score(), until, trainer.snapshot())
            self._report(until, share * trainer.settings.rate, float(check.scores.mean()))
            if best is None or check.scores.mean() > best.scores.mean():
                best, n_overfit = check, 0
            # If the training rows score lower too, the rate is to blame.
            overfits = check.is_clearly_below(best) and check.training_score > best.training_score
            n_overfit += overfits
            if not overfits and best.n_updates > _SETTLING and check.has_collapsed_from(best):
                trainer.restore(best.parameters)
                trainer.forget_average()
                trainer.settings.rate /= 2
                # It may have been flattered, and must not halve the rate again.
                best = None
        left = n_updates - self.n_updates
        if best is None or not overfits:
            self.stretch(rows, left, left / n_updates, 0)
        else:
            trainer.restore(best.parameters)
            share = _COOL_DOWN_RATE * (1 - best.n_updates / n_updates)
            self.stretch(rows, min(left, int(_COOL_DOWN * best.n_updates) + 1), share, 0)


@dataclass
class _Check:
    scores: Array
    training_score: float
    stderr: float
    n_updates: int
    parameters: list[Array]

    def is_clearly_below(self, other: "_Check") -> bool:
        loss = other.scores - self.scores
        variance = loss.var() / len(loss) + self.stderr**2 + other.stderr**2
        return bool(loss.mean() > np.sqrt(variance))

    def has_collapsed_from(self, other: "_Check") -> bool:
        loss = other.scores.mean() - self.scores.mean()
        return bool(loss > 2 + 0.1 * abs(other.scores.mean()) + 2 * (self.stderr + other.stderr))
