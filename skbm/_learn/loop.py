"""A whole run: a falling rate, held-out checks, and a last stretch on every row."""

from collections import deque
from dataclasses import dataclass

import numpy as np

from skbm import _ops as ops
from skbm._data.dask import ClusterRows
from skbm._learn.config import TrainConfig
from skbm._learn.data import Batch, TrainingData
from skbm._learn.distributed import AveragingTrainer
from skbm._learn.monitor import Monitor, Report
from skbm._learn.objectives import Objective
from skbm._learn.state import TrainState
from skbm._learn.trainer import DivergenceError, Trainer
from skbm._model.directed import log_probability
from skbm._ops import Array

_FIRST_CHECK = 100
_CHECK_SPACING = 1.6
#: Share of the run after which the held-out rows join the others.
_HELD_OUT_UNTIL = 0.8
_PATIENCE = 2
#: Before this many updates, scores swing too much to tell a collapse.
_SETTLING = 500
#: The length of the last stretch after an early stop, as a share of the updates so far.
_COOL_DOWN = 0.3
#: Checks score the mean of the parameters over about the last tenth of the rounds.
_AVERAGE_SHARE = 10
_FEW_UPDATES = 50


def train(
    objective_type: type[Objective],
    state: TrainState,
    data: TrainingData,
    config: TrainConfig,
    monitor: Monitor,
) -> None:
    """Change the state's parameters in place, to raise the objective on the data."""
    data.units.move_parameters(ops.put)
    try:
        _train(objective_type(state, data, config), monitor)
    finally:
        data.units.move_parameters(ops.to_host)


def _train(objective: Objective, monitor: Monitor) -> None:
    state, data, config = objective.state, objective.data, objective.config
    trainer = (AveragingTrainer if isinstance(data.rows, ClusterRows) else Trainer)(objective)
    start = trainer.snapshot() if config.n_updates < _FEW_UPDATES and not config.partial else None
    with monitor.run(config, state.history) as report:
        run, share = _Run(trainer, report), config.steps.stream_share
        if share is not None:
            run.stretch(data, config.n_updates, share, share)
        elif config.n_held_out:
            run.with_early_stopping(data)
        else:
            run.stretch(data, config.n_updates, 1, 0)
    trainer.check_finite()
    objective.finish()
    if not config.partial:
        _refuse_dead_features(objective)
    if config.checks_likelihood:
        _refuse_poor_likelihood(trainer, start)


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

    def is_level_with(self, other: "_Check", tolerance: float) -> bool:
        """Whether held-out rows have stopped gaining, and not because training rows lose too."""
        changes = (
            self.scores.mean() - other.scores.mean(),
            self.training_score - other.training_score,
        )
        return bool(max(changes[0], -changes[1]) + np.hypot(self.stderr, other.stderr) < tolerance)

    def has_collapsed_from(self, other: "_Check") -> bool:
        loss = other.scores.mean() - self.scores.mean()
        return bool(loss > 2 + 0.1 * abs(other.scores.mean()) + 2 * (self.stderr + other.stderr))


class _Validation:
    """Held-out rows, with some training rows to tell overfitting from a poor rate."""

    def __init__(self, objective: Objective) -> None:
        self._objective, data, rng = objective, objective.data, objective.rng
        n_rows = objective.config.n_held_out
        kept, held_out = data.rows.split(n_rows, rng.generator)
        self.training = data.on(kept, rng)
        seen = kept if kept.targets is None else kept.subset(kept.scorable)
        parts = [data.on(held_out, rng), data.on(seen, rng)]
        numbers = parts[0].typical_rows(n_rows), parts[1].typical_rows(min(n_rows, 200))
        self._parts = list(zip(parts, numbers, strict=True))
        self._values = np.concatenate([np.asarray(part.encoded(at)) for part, at in self._parts])
        self._log_jacobian: Array | None = None
        self._labels = None if kept.targets is None else kept.targets[np.concatenate(numbers)]

    def scores(self) -> tuple[Array, float, float]:
        """Return each held-out row's score, the training rows' mean, and their shared error."""
        batch = Batch.of(self.training.units.statistics(self._values), self._labels)
        # Only Gaussian units learn anything that changes it.
        if self._log_jacobian is None or self.training.encoding.has_gaussian:
            self._log_jacobian = np.concatenate([part.log_jacobian(at) for part, at in self._parts])
        scores, stderr = self._objective.held_out_scores(batch, self._log_jacobian)
        n_unseen = len(self._parts[0][1])
        return scores[:n_unseen], float(scores[n_unseen:].mean()), stderr


class _Run:
    """Counts updates across the stretches of one run, and keeps a running average."""

    def __init__(self, trainer: Trainer, report: Report) -> None:
        self._trainer, self._report, self._config = trainer, report, trainer.objective.config
        self._data: TrainingData | None = None
        self._n_updates = self._n_averaged = 0
        self._average: list[Array] = []
        #: The share of the step that is left after collapses.
        self._backoff = 1.0

    def stretch(
        self, data: TrainingData, n_updates: int, first: float, last: float, average: bool = False
    ) -> None:
        """Train while the step moves in a straight line between two shares of its peak."""
        trainer = self._trainer
        if data is not self._data:
            self._data = data
            trainer.use(data)
        length = trainer.round_length(max(n_updates, self._n_updates))
        for start in range(0, n_updates, length):
            size = min(length, n_updates - start)
            share = self._backoff * (first + (last - first) * (start + size / 2) / n_updates)
            trainer.run_round(size, share)
            if average:
                self._update_average()
            self._n_updates += size
            self._report(self._n_updates, share, None)

    def _update_average(self) -> None:
        self._n_averaged += 1
        current = self._trainer.snapshot()
        if self._n_averaged == 1:
            self._average = current
        share = _AVERAGE_SHARE / (_AVERAGE_SHARE + self._n_averaged)
        for mean, array in zip(self._average, current, strict=True):
            mean += share * (array - mean)

    def with_early_stopping(self, data: TrainingData) -> None:
        trainer, n_updates = self._trainer, self._config.n_updates
        validation, last_check = _Validation(trainer.objective), int(_HELD_OUT_UNTIL * n_updates)
        best, n_overfit, overfits = None, 0, False
        recent: deque[_Check] = deque(maxlen=_PATIENCE + 1)
        while self._n_updates < last_check and n_overfit < _PATIENCE:
            done = self._n_updates
            until = max(_FIRST_CHECK, int(_CHECK_SPACING * done))
            until = last_check if 1.2 * until > last_check else until
            share = 1 - until / n_updates
            self.stretch(validation.training, until - done, 1 - done / n_updates, share, True)
            trainer.check_finite()
            # The average is what the model would be like if the rate fell to zero now.
            with trainer.holding(self._average):
                check = _Check(*validation.scores(), until, trainer.snapshot())
            self._report(until, self._backoff * share, float(check.scores.mean()))
            recent.append(check)
            if best is None or check.scores.mean() > best.scores.mean():
                best, n_overfit = check, 0
            # If the training rows score lower too, the rate is to blame.
            overfits = check.is_clearly_below(best) and check.training_score > best.training_score
            n_overfit += overfits
            if not overfits and best.n_updates > _SETTLING and check.has_collapsed_from(best):
                trainer.restore(best.parameters)
                # The best check may have been flattered, and must not halve the rate again.
                best, self._n_averaged, self._backoff = None, 0, self._backoff / 2
                recent.clear()
            elif len(recent) > _PATIENCE and check.is_level_with(recent[0], self._config.tolerance):
                return self._cool_down(data, best)
        if best is not None and overfits:
            return self._cool_down(data, best)
        left = n_updates - self._n_updates
        return self.stretch(data, left, left / n_updates, 0)

    def _cool_down(self, data: TrainingData, best: _Check) -> None:
        """Go back to the best parameters, and end with a short stretch on every row."""
        n_updates = self._config.n_updates
        self._trainer.restore(best.parameters)
        share = 1 - best.n_updates / n_updates
        length = min(n_updates - self._n_updates, int(_COOL_DOWN * best.n_updates) + 1)
        self.stretch(data, length, share, 0)


def _refuse_dead_features(objective: Objective) -> None:
    visible = objective.data.sample
    for hidden in objective.features(visible)[:1]:
        stuck = (hidden.max(axis=0) < 1e-4) | (abs(hidden - 1).max(axis=0) < 1e-4)
        if not np.isfinite(hidden).all() or (stuck.all() and (visible[1:] > visible[0]).any()):
            raise DivergenceError("the hidden units are stuck on or off for every row")


def _refuse_poor_likelihood(trainer: Trainer, start: list[Array] | None) -> None:
    """A high rate can ruin a model while every number in it stays finite."""
    objective = trainer.objective
    data, units, means = objective.data, objective.data.units, objective.state.means[0]

    def gain_over_independence() -> tuple[float, float]:
        sample = data.sample
        independent = units.annealed(0.0, data.variance(means))
        field = independent.field_for(units.smoothed(means, 1000))
        baseline = log_probability(independent, field, np.nan_to_num(sample), np.isnan(sample))
        score = objective.log_likelihoods(sample)[0].mean()
        return float(score - baseline.mean()), 0.1 * abs(float(baseline.mean()))

    gain, slack = gain_over_independence()
    if gain >= -1 - slack:
        return
    if start is not None:
        # A few updates may not undo a poor random start, but must not make it worse.
        with trainer.holding(start):
            before = gain_over_independence()[0]
        if gain > 1.1 * before - slack:
            return
    raise DivergenceError(f"the model is {-gain:.3g} nats a row worse than independent units")
