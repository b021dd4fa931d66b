"""Gradient training, for any model that can give an objective."""

from abc import abstractmethod
from math import sqrt
from typing import Any, ClassVar, Self

import numpy as np

from skbm._data.dask import ClusterRows
from skbm._data.rows import Rows
from skbm._estimators.averaging import AveragingTrainer
from skbm._estimators.fitting import Fittable
from skbm._estimators.health import refuse_poor_likelihood
from skbm._estimators.history import Recorder
from skbm._estimators.job import Job
from skbm._estimators.plan import Plan
from skbm._learn.loop import DivergenceError, Settings, Trainer
from skbm._learn.objectives import Objective
from skbm._learn.schedule import HeldOut, Run
from skbm._ops import Array

_UPDATES_TO_SLOW_DOWN = 1000
_DRIFT = 0.007
_FEW_UPDATES = 50


class Trainable(Fittable):
    """Runs the one training loop."""

    #: The peak rate of each optimiser, for batches of 100.
    _usual_rates: ClassVar[dict[str, float]]
    _momentum: ClassVar[float]
    #: Longer runs take smaller whitened steps, so that their noise adds up to no more.
    _updates_at_full_rate: ClassVar[float] = np.inf

    algorithm: str
    n_iter: Any
    weight_decay: Any

    @abstractmethod
    def _objective(self, job: Job, plan: Plan) -> Objective:
        """Return the objective over the job's parameters."""

    @abstractmethod
    def _update_cost(self, job: Job, plan: Plan) -> float:
        """Estimate one update in multiplications."""

    @abstractmethod
    def _quick_scores(self, job: Job, visible: Array) -> tuple[Array, float]:
        """Roughly estimate each row's log-likelihood; also return their shared error."""

    @abstractmethod
    def _automatic_decay(self, job: Job) -> float:
        """Return the weight decay for "auto"."""

    @abstractmethod
    def _default_optimizer(self, job: Job) -> str:
        """Return the optimiser for "auto"."""

    def _finish(self, job: Job, plan: Plan) -> None:
        """Make any last adjustment to the trained parameters."""

    def _sparsity(self, job: Job) -> tuple[float, float] | None:
        """Return the activity that hidden units are pulled toward and how hard, if at all."""
        return None

    def _stream(self, job: Job, rows: Rows) -> Any:
        """Return the source of batches that the trainer takes."""
        return rows if isinstance(rows, ClusterRows) else job.stream(rows)

    def _aims_at_likelihood(self) -> bool:
        """Whether a poor likelihood means that training failed."""
        return self.algorithm != "cd"

    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Train for one pass over `X`, going on from any earlier call.

        The rate falls slowly from call to call. A column that shows new categories, or
        turns out not to be binary, gets new units.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            Numbers or text. Missing cells are marginalised.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_samples,), default=None
            Weight of each row.

        Returns
        -------
        self : object
            The updated estimator.
        """
        return self._fit(X, sample_weight, partial=True)

    def _usual_rate(self, job: Job, plan: Plan) -> float:
        n_hidden = max(self._hidden_sizes(), default=job.sample.shape[1])
        return plan.automatic_rate(self._usual_rates, job, n_hidden)

    def _n_epochs(self, job: Job, plan: Plan) -> int:
        if job.partial or self.n_iter != "auto":
            return 1 if job.partial else self.n_iter
        cost = self._update_cost(job, plan) / job.rows.n_replicas
        return plan.automatic_epochs(job.rows, cost, job.encoding.is_discrete)

    def _settings(self, job: Job, plan: Plan, n_updates: int) -> Settings:
        automatic = self.learning_rate == "auto"
        slows = automatic and not job.partial
        return Settings(
            plan.optimizer,
            self._momentum,
            self._usual_rate(job, plan) if automatic else float(self.learning_rate),
            plan.batch_size,
            self._automatic_decay(job) if self.weight_decay == "auto" else float(self.weight_decay),
            float(getattr(self, "l1_penalty", 0.0)),
            self._sparsity(job),
            range(1, 1 + len(self._feature_sizes())),
            min(1, sqrt(self._updates_at_full_rate / n_updates)) if slows else 1,
        )

    def _trainer(self, job: Job, plan: Plan, settings: Settings) -> Trainer:
        encoding = job.encoding
        arguments = (
            self._objective(job, plan),
            settings,
            job.gain,
            encoding.scale / encoding.least_scale,
            encoding.units.continuous,
            job.memory,
            job.rng,
        )
        if isinstance(job.rows, ClusterRows):
            return AveragingTrainer(self, job, plan, job.rows.n_replicas, *arguments)
        return Trainer(*arguments)

    def _train(self, job: Job) -> None:
        plan = Plan.of(vars(self), job.rows, self._default_optimizer(job), job.partial)
        n_epochs = self._n_epochs(job, plan)
        n_updates, done = n_epochs * plan.updates_per_epoch, job.memory.get("n_updates", 0)
        settings = self._settings(job, plan, n_updates)
        trainer = self._trainer(job, plan, settings)
        start = trainer.snapshot() if n_updates < _FEW_UPDATES and not job.partial else None
        with Recorder(self, job, n_epochs, plan.updates_per_epoch) as record:
            run = Run(trainer, record)
            if job.partial:
                share = 0.5 / sqrt(1 + done / _UPDATES_TO_SLOW_DOWN)
                run.stretch(self._stream(job, job.rows), n_updates, share, share)
            else:
                held_out = self._held_out(job, plan.n_held_out) if plan.n_held_out else None
                run.complete(self._stream(job, job.rows), n_updates, held_out)
        job.memory["n_updates"] = done + run.n_updates
        trainer.check_finite()
        self._finish(job, plan)
        bold = plan.optimizer == "whitened" and self._aims_at_likelihood() and not job.partial
        if not bold and self.learning_rate != "auto":
            bold = settings.rate > 1.5 * self._usual_rate(job, plan)
        if bold and trainer.objective.is_generative:
            self._check_likelihood(job, trainer, start)

    def _check_likelihood(self, job: Job, trainer: Trainer, start: list[Array] | None) -> None:
        scores = self._scores_in_user_units(job, job.sample)[0]
        try:
            refuse_poor_likelihood(job, scores)
        except DivergenceError:
            if start is None:
                raise
            # A few updates may not undo a poor random start, but must not make it worse.
            with trainer.holding(start):
                before = self._scores_in_user_units(job, job.sample)[0].mean()
            if not scores.mean() > before - 0.1 * abs(before):
                raise

    def _held_out(self, job: Job, n_rows: int) -> HeldOut:
        training, held_out = job.rows.split(n_rows, job.rng.generator)
        unseen = job.spread(n_rows, held_out)
        visible = np.concatenate([unseen, job.spread(min(n_rows, 200), training)])

        def score() -> tuple[Array, float, float]:
            scores, stderr = self._scores_in_user_units(job, visible)
            return scores[: len(unseen)], float(scores[len(unseen) :].mean()), stderr

        return HeldOut(self._stream(job, training), score)

    def _scores_in_user_units(self, job: Job, visible: Array) -> tuple[Array, float]:
        scores, stderr = self._quick_scores(job, visible * job.gain)
        if np.isnan(visible).any():
            # The quick sum over missing cells has a bias, which drifts as the model changes.
            stderr += _DRIFT * abs(float(scores.mean()))
        return scores + job.encoding.log_jacobian(visible, job.gain), stderr
