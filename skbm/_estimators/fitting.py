"""`fit` and `partial_fit`, for any model that can give an objective."""

from abc import abstractmethod
from copy import deepcopy
from math import sqrt
from typing import Any, ClassVar, Self

import numpy as np

from skbm._core.network import Network
from skbm._core.objectives import Objective
from skbm._core.ops import Array, Noise
from skbm._core.schedule import HeldOut, Run
from skbm._core.training import DivergenceError, Settings, Trainer
from skbm._data.columns import infer_columns
from skbm._data.encoding import Encoding
from skbm._data.rows import weighted_rows
from skbm._data.writing import layout_of
from skbm._estimators.growth import transplanted, widened
from skbm._estimators.health import refuse_dead_features, refuse_poor_likelihood, warn_of_outliers
from skbm._estimators.history import Recorder
from skbm._estimators.job import Job, visible_rates
from skbm._estimators.model import Model
from skbm._estimators.plan import Plan
from skbm.units import Units

MOST_COUPLED_UNITS = 10_000
_UPDATES_TO_SLOW_DOWN = 1000
_RETRY_CAUTION = 0.2
_DRIFT = 0.007
_LEAST_USUAL_PRESENCE = 0.7


class Trainable(Model):
    """Adds training to a model."""

    #: The peak rate of each optimiser, for batches of 100.
    _usual_rates: ClassVar[dict[str, float]]
    _momentum: ClassVar[float]
    #: Longer runs take smaller whitened steps, so that their noise adds up to no more.
    _updates_at_full_rate: ClassVar[float] = np.inf

    visible_units: Any
    algorithm: str
    learning_rate: Any
    n_iter: Any
    weight_decay: Any
    warm_start: bool
    verbose: int

    @abstractmethod
    def _hidden_sizes(self) -> list[int]:
        """Return the sizes of the hidden layers that the parameters ask for."""

    @abstractmethod
    def _initial(
        self, units: Units, rates: Array, source: Noise
    ) -> tuple[list[Network], list[Array]]:
        """Return new parameters for visible units with these rates, and each layer's rates."""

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

    def _start_from_data(self, job: Job) -> None:
        """Improve on the random initial parameters, in place."""

    def _lateral_layers(self, visible: Units) -> list[int]:
        """Return the layers whose units are coupled to each other."""
        return []

    def _finish(self, job: Job, plan: Plan) -> None:
        """Make any last adjustment to the trained parameters."""

    def _sparsity(self, job: Job) -> tuple[float, float] | None:
        """Return the activity that hidden units are pulled toward and how hard, if at all."""
        return None

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit the model to the rows of `X`.

        If it fails, the estimator stays as it was. If it is interrupted, the estimator
        keeps what it has learned so far, and ``warm_start=True`` goes on from there.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            Numbers or text. Missing cells are marginalised.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_samples,), default=None
            Weight of each row. Whole numbers act exactly as repeated rows.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        return self._fit(X, sample_weight, partial=False)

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

    def _fit(self, X: Any, sample_weight: Any, partial: bool, caution: float = 1.0) -> Self:
        self._check_parameters()
        resume = (partial or self.warm_start) and self.__sklearn_is_fitted__()
        before = dict(vars(self))
        job = None
        try:
            job = self._prepare(X, sample_weight, resume, partial)
            if not resume:
                self._start_from_data(job)
            with np.errstate(over="ignore", invalid="ignore", divide="ignore"):
                self._train(job, caution)
                self._commit(job)
        except BaseException as error:
            if isinstance(error, KeyboardInterrupt) and job is not None:
                self._commit(job)
                raise
            self.__dict__.clear()
            self.__dict__.update(before)
            if isinstance(error, DivergenceError):
                if self.learning_rate == "auto" and caution == 1:
                    return self._fit(X, sample_weight, partial, _RETRY_CAUTION)
                raise DivergenceError(
                    f"Training diverged: {error}. Lower learning_rate (it is "
                    f"{self.learning_rate!r}); 'auto' suits most data."
                ) from None
            raise
        return self

    def _prepare(self, X: Any, sample_weight: Any, resume: bool, partial: bool) -> Job:
        table = self._read(X, reset=not resume)
        rows = weighted_rows(table, sample_weight)
        places = None
        if resume:
            columns = infer_columns(rows, self.visible_units, self._encoding.columns)
            encoding, places = widened(self._encoding, columns, table)
            self.history_ = list(self.history_)
        else:
            encoding = Encoding(infer_columns(rows, self.visible_units))
            self._seed, self._layout = self._draw_seed(), layout_of(X, table)
            self.history_, self.n_iter_ = [], 0
        rows.table = encoding.aligned(table)
        warn_of_outliers(rows, encoding)
        memory = deepcopy(self._memory) if resume else {}
        if places is not None:
            memory = {"n_updates": memory.get("n_updates", 0)}
        source = Noise([self._seed, self.n_iter_])
        if not resume or places is not None:
            networks, rates = self._initial(encoding.units, visible_rates(rows, encoding), source)
        if resume:
            old = self._networks()
            if [units.width for units in old[0].units[1:]] != self._hidden_sizes():
                raise ValueError(
                    "n_components has changed, so training cannot go on. Call fit anew."
                )
            if places is None:
                networks, rates = old, self._rates
            else:
                pairs = zip(old, networks, strict=True)
                networks = [transplanted(*pair, places, self._rates[0]) for pair in pairs]
                rates = [np.where(places < 0, rates[0], self._rates[0][places]), *self._rates[1:]]
        networks = [network.working_copy() for network in networks]
        self._add_laterals(networks[0])
        return Job(
            rows,
            encoding,
            networks,
            [rate.astype(np.float32) for rate in rates],
            memory,
            source,
            partial,
            np.ones(encoding.units.width, np.float32),
        )

    def _add_laterals(self, network: Network) -> None:
        for layer in self._lateral_layers(network.units[0]):
            width = network.units[layer].width
            if width > MOST_COUPLED_UNITS:
                raise too_many_couplings(width)
            network.couplings.setdefault((layer, layer), np.zeros((width, width), np.float32))

    def _train(self, job: Job, caution: float) -> None:
        plan = Plan.of(vars(self), job.rows, self._default_optimizer(job), job.partial)
        usual_rate = plan.automatic_rate(
            self._usual_rates,
            job.centred_sample / job.encoding.units.span,
            max(self._hidden_sizes(), default=job.sample.shape[1]),
        )
        # Holes thin the gradient but not its noise.
        usual_rate *= caution * min(
            1, sqrt(1e-3 + np.mean(job.sample == job.sample) / _LEAST_USUAL_PRESENCE)
        )
        settings = Settings(
            plan.optimizer,
            self._momentum,
            usual_rate if self.learning_rate == "auto" else float(self.learning_rate),
            plan.batch_size,
            self._automatic_decay(job) if self.weight_decay == "auto" else float(self.weight_decay),
            float(getattr(self, "l1_penalty", 0.0)),
            self._sparsity(job),
        )
        trainer = Trainer(
            self._objective(job, plan),
            settings,
            job.gain,
            job.encoding.scale / job.encoding.least_scale,
            job.encoding.units.continuous,
            job.memory,
            job.source,
        )
        run = Run(trainer, Recorder(self, plan.updates_per_epoch))
        if job.partial:
            done = job.memory.get("n_updates", 0)
            share = 0.5 / sqrt(1 + done / _UPDATES_TO_SLOW_DOWN)
            run.stretch(job.stream(job.rows), plan.updates_per_epoch, share, share)
        else:
            n_epochs = self.n_iter
            if n_epochs == "auto":
                n_epochs = plan.automatic_epochs(
                    job.rows, self._update_cost(job, plan), not job.encoding.units.continuous.any()
                )
            held_out = self._held_out(job, plan.n_held_out) if plan.n_held_out else None
            n_updates = n_epochs * plan.updates_per_epoch
            if self.learning_rate == "auto":
                trainer.cap_rate(min(1, sqrt(self._updates_at_full_rate / n_updates)))
            run.complete(job.stream(job.rows), n_updates, held_out)
        job.memory["n_updates"] = job.memory.get("n_updates", 0) + run.n_updates
        trainer.check_finite()
        self._finish(job, plan)
        # Contrastive divergence does not aim at the likelihood, so it is not held to it.
        bold = plan.optimizer == "whitened" and self.algorithm != "cd" and not job.partial
        if bold or settings.rate > 1.5 * usual_rate:
            refuse_poor_likelihood(job, self._scores_in_user_units(job, job.sample)[0])

    def _held_out(self, job: Job, n_rows: int) -> HeldOut:
        training, held_out = job.rows.split(n_rows, job.source.rng)
        unseen = job.spread(n_rows, held_out)
        visible = np.concatenate([unseen, job.spread(min(n_rows, 200), training)])

        def score() -> tuple[Array, float, float]:
            scores, stderr = self._scores_in_user_units(job, visible)
            return scores[: len(unseen)], float(scores[len(unseen) :].mean()), stderr

        return HeldOut(job.stream(training), score)

    def _scores_in_user_units(self, job: Job, visible: Array) -> tuple[Array, float]:
        scores, stderr = self._quick_scores(job, visible * job.gain)
        if np.isnan(visible).any():
            # The quick sum over holes has a bias, which drifts as the model changes.
            stderr += _DRIFT * abs(float(scores.mean()))
        return scores + job.encoding.log_jacobian(visible, job.gain), stderr

    def _commit(self, job: Job) -> None:
        """Make the job's parameters the estimator's."""
        variance, own_rates = job.variance, job.rates[0] * job.gain
        inference = self._inference_for(job.networks, [own_rates, *job.rates[1:]], variance)
        hidden = inference.rough_means(job.sample * job.gain)
        units = job.networks[0].units[1:]
        if hidden and not job.partial:
            refuse_dead_features(job.sample, hidden[0])
        rates = [
            layer.smoothed(means.mean(axis=0), 100)
            for layer, means in zip(units, hidden, strict=True)
        ]
        if job.partial:
            # One chunk says little about the whole stream.
            share = max(0.05, 1 / self.n_iter_) if self.n_iter_ else 1
            seen = visible_rates(job.rows, job.encoding) * job.gain
            rates = [
                old + share * (new - old)
                for old, new in zip([own_rates, *job.rates[1:]], [seen, *rates], strict=True)
            ]
        else:
            rates = [own_rates, *rates]
        self._set_encoding(job.encoding.with_gain(job.gain))
        dtype = np.float32 if job.rows.table.values.dtype == np.float32 else np.float64
        self._publish([network.astype(dtype) for network in job.networks])
        self._rates, self._variance = rates, variance
        self._memory, self._cache = job.memory, {}


def too_many_couplings(width: int) -> ValueError:
    return ValueError(
        f"Couplings within a layer are limited to {MOST_COUPLED_UNITS:,} units, and this one "
        f"has {width:,}. RestrictedBoltzmannMachine has no such limit."
    )
