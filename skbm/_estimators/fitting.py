"""`fit`: read the data, train on copies, and change the estimator only if that succeeds."""

from abc import abstractmethod
from contextlib import suppress
from copy import deepcopy
from typing import Any, Self

import numpy as np

from skbm import _ops as ops
from skbm._data.dask import ClusterRows, client_of, cluster_rows
from skbm._data.encoding import Encoding
from skbm._data.rows import Rows, weighted_rows
from skbm._data.schema import infer_columns
from skbm._data.writing import layout_of
from skbm._estimators.callbacks import StopTraining, with_callbacks
from skbm._estimators.dispatch import input_device
from skbm._estimators.growth import transplanted, widened
from skbm._estimators.health import refuse_dead_features, warn_of_outliers
from skbm._estimators.job import Job, visible_means
from skbm._estimators.model import Model
from skbm._learn.loop import DivergenceError
from skbm._model.network import Network
from skbm._ops import Array, Noise
from skbm.units import Units

MOST_COUPLED_UNITS = 10_000
_RETRY_CAUTION = 0.2


class Fittable(Model):
    """Adds `fit` to a model."""

    n_components: Any
    visible_units: Any
    learning_rate: Any
    warm_start: bool

    def _feature_sizes(self) -> list[int]:
        """Return the sizes of the hidden layers that `n_components` asks for."""
        return [int(size) for size in np.atleast_1d(self.n_components) if size]

    def _hidden_sizes(self) -> list[int]:
        """Return the size of every layer but the visible one."""
        return self._feature_sizes()

    @abstractmethod
    def _initial(self, units: Units, means: Array, rng: Noise) -> tuple[list[Network], list[Array]]:
        """Return new parameters for visible units with these means, and each layer's means."""

    @abstractmethod
    def _train(self, job: Job) -> None:
        """Change the job's parameters in place."""

    def _start_from_data(self, job: Job) -> None:
        """Improve on the random initial parameters, in place."""

    def _lateral_layers(self, visible: Units) -> list[int]:
        """Return the layers whose units are coupled to each other."""
        return []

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

    def _fit(
        self, X: Any, sample_weight: Any, partial: bool, caution: float = 1.0, **labels: Any
    ) -> Self:
        self._check_parameters()
        resume = (partial or self.warm_start) and self.__sklearn_is_fitted__()
        before = dict(vars(self))
        job = None
        try:
            with ops.on_device(input_device(X)):
                rows = self._rows(X, sample_weight, resume, **labels)
                job = self._prepare(X, rows, resume, partial)
                job.caution, job.user_data = caution, {"X": X, "y": labels.get("y")}
                self._run(job, resume)
        except BaseException as error:
            if isinstance(error, KeyboardInterrupt) and job is not None:
                with ops.on_device(input_device(X)):
                    self._commit(job)
                raise
            self.__dict__.clear()
            self.__dict__.update(before)
            if isinstance(error, DivergenceError):
                if self.learning_rate == "auto" and caution == 1:
                    return self._fit(X, sample_weight, partial, _RETRY_CAUTION, **labels)
                raise DivergenceError(
                    f"Training diverged: {error}. Lower learning_rate (it is "
                    f"{self.learning_rate!r}); 'auto' suits most data."
                ) from None
            raise
        return self

    @with_callbacks
    def _run(self, job: Job, resume: bool) -> None:
        with np.errstate(over="ignore", invalid="ignore", divide="ignore"):
            if not resume:
                self._start_from_data(job)
            with suppress(StopTraining):
                self._train(job)
            self._commit(job)

    def _rows(self, X: Any, sample_weight: Any, resume: bool, **labels: Any) -> Rows:
        client = client_of(X)
        if client is None:
            return weighted_rows(self._read(X, reset=not resume), sample_weight)
        rows = cluster_rows(client, X, sample_weight)
        self._read(rows.table.values, reset=not resume)
        return rows

    def _encoding_of(self, rows: Rows, resume: bool) -> tuple[Encoding, Array | None]:
        """Return an encoding that covers the rows, and where its units were before."""
        known = self._encoding.columns if resume else []
        found = [infer_columns(rows, self.visible_units, known)]
        if isinstance(rows, ClusterRows):
            found += rows.columns_of_blocks(self.visible_units, known or found[0])
        return widened(self._encoding if resume else Encoding(found.pop(0)), found, rows.table)

    def _prepare(self, X: Any, rows: Rows, resume: bool, partial: bool) -> Job:
        table, (encoding, places) = rows.table, self._encoding_of(rows, resume)
        if resume:
            self.history_ = list(self.history_)
        else:
            self._seed, self._layout = self._draw_seed(), layout_of(X, table)
            self.history_, self.n_iter_ = [], 0
        rows.table = encoding.aligned(table)
        warn_of_outliers(rows, encoding)
        widths = [encoding.units.width, *self._hidden_sizes()]
        laterals = {layer: widths[layer] for layer in self._lateral_layers(encoding.units)}
        if max(laterals.values(), default=0) > MOST_COUPLED_UNITS:
            raise too_many_couplings(max(laterals.values()))
        memory = ops.put(deepcopy(self._memory)) if resume else {}
        if places is not None:
            memory = {"n_updates": memory.get("n_updates", 0)}
        rng = Noise([self._seed, self.n_iter_])
        if not resume or places is not None:
            networks, means = self._initial(encoding.units, visible_means(rows, encoding), rng)
        if resume:
            old = [network.astype(np.float32) for network in self._networks()]
            if [units.width for units in old[0].units[1:]] != widths[1:]:
                raise ValueError(
                    "n_components has changed, so training cannot go on. Call fit anew."
                )
            if places is None:
                networks, means = old, self._means
            else:
                pairs = zip(old, networks, strict=True)
                networks = [transplanted(*pair, places, self._means[0]) for pair in pairs]
                means = [np.where(places < 0, means[0], self._means[0][places]), *self._means[1:]]
        networks = [network.astype(np.float32).working_copy() for network in networks]
        for layer, width in laterals.items():
            networks[0].couplings.setdefault((layer, layer), ops.zeros((width, width), np.float32))
        return Job(
            rows,
            encoding,
            networks,
            [rate.astype(np.float32) for rate in means],
            memory,
            rng,
            partial,
            np.ones(encoding.units.width, np.float32),
        )

    def _commit(self, job: Job) -> None:
        """Make the job's parameters the estimator's."""
        variance, own_means = job.variance, job.means[0] * job.gain
        inference = self._inference_for(job.networks, [own_means, *job.means[1:]], variance)
        hidden = inference.rough_means(job.sample * job.gain)
        units = job.networks[0].units[1:]
        if hidden and not job.partial:
            refuse_dead_features(job.sample, hidden[0])
        means = [
            layer.smoothed(posterior.mean(axis=0), 100)
            for layer, posterior in zip(units, hidden, strict=True)
        ]
        if job.partial:
            # One chunk says little about the whole stream.
            share = max(0.05, 1 / self.n_iter_) if self.n_iter_ else 1
            seen = visible_means(job.rows, job.encoding) * job.gain
            means = [
                old + share * (new - old)
                for old, new in zip([own_means, *job.means[1:]], [seen, *means], strict=True)
            ]
        else:
            means = [own_means, *means]
        self._set_encoding(job.encoding.with_gain(job.gain))
        dtype = job.rows.table.float_type
        networks = [network.astype(dtype) for network in job.networks]
        self._publish([Network(n.units, *ops.exported((n.biases, n.couplings))) for n in networks])
        self._means, self._variance = ops.to_host((means, variance))
        self._memory, self._cache = ops.to_host(job.memory), {}


def too_many_couplings(width: int) -> ValueError:
    return ValueError(
        f"Couplings within a layer are limited to {MOST_COUPLED_UNITS:,} units, and this one "
        f"has {width:,}. RestrictedBoltzmannMachine has no such limit."
    )
