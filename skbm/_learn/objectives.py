"""Gradients of the log-likelihood of an undirected network: data minus model moments."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from skbm import _ops as ops
from skbm._inference.mean_field import settled_means
from skbm._inference.mixture import Mixture, observed_log_odds
from skbm._inference.undirected import Machine
from skbm._learn.balancing import balance_modes
from skbm._learn.config import TrainConfig
from skbm._learn.data import Batch, TrainingData
from skbm._learn.optimizers import Group
from skbm._learn.samplers import SAMPLERS
from skbm._learn.state import TrainState
from skbm._model.network import Network, Pair, States, lateral_mask
from skbm._model.sweep import sweep, update
from skbm._ops import Array, Noise
from skbm.units import Evidence

_CLAMPED_SWEEPS, _NEGLIGIBLY_MISSING, _MISSING_PER_SWEEP = 5, 0.02, 0.14
_MIXTURE_ROWS = 400, 2000
_MEAN_FIELD_TOLERANCE = 0.02


class Gradient(NamedTuple):
    """The gradient for one group, in the form that `Group` describes."""

    group: int
    factors: list[Array]
    weights: Array
    #: How many of the first rows come from the data; None for all.
    n_data: int | None = None


class Objective(ABC):
    """Gives the training loop gradients for the parameters of a state."""

    groups: list[Group]
    #: The layers of group 0 that a sparsity target applies to.
    feature_layers = range(0)

    def __init__(self, state: TrainState, data: TrainingData, config: TrainConfig) -> None:
        self.state, self.data, self.config, self.rng = state, data, config, state.rng

    @property
    def spans(self) -> list[float | Array]:
        """The span of each layer's units; infinite for those that are not to be trained."""
        layers, n_fixed = self.state.networks[0].units, self.state.progress.n_column_units
        spans = [self.data.spans, *(units.span for units in layers[1:])]
        if n_fixed:
            spans[1] = np.where(np.arange(layers[1].width) < n_fixed, np.inf, spans[1])
        return spans

    @abstractmethod
    def gradients(self, batch: Batch) -> Sequence[Gradient]:
        """Estimate the gradient of a batch's mean log-likelihood."""

    @abstractmethod
    def evidence(self) -> Evidence | None:
        """Return what the latest batch says about the visible units' own parameters."""

    @abstractmethod
    def log_likelihoods(self, visible: Array) -> tuple[Array, float]:
        """Roughly estimate the log-probability of each row, and an error that they share."""

    def held_out_scores(self, batch: Batch, log_jacobian: Array) -> tuple[Array, float]:
        """Return the measure that early stopping watches, and an error that the rows share."""
        scores, stderr = self.log_likelihoods(batch.values)
        if batch.missing is not None:
            # The quick sum over missing cells has a bias, which drifts as the model changes.
            stderr += 0.007 * abs(float(scores.mean()))
        return scores + log_jacobian, stderr

    def finish(self) -> None:  # noqa: B027
        """Make any last adjustment to the trained parameters."""

    @abstractmethod
    def features(self, visible: Array) -> States:
        """Roughly estimate the means of the hidden layers."""


def lateral_masks(network: Network, data: TrainingData, allowed: Array | None) -> dict[Pair, Array]:
    """Return which lateral couplings may be other than zero, given the `allowed` columns."""
    masks = {(i, j): lateral_mask(network.units[i]) for i, j in network.couplings if i == j}
    if allowed is not None and (0, 0) in masks:
        columns = data.encoding.column_of
        masks[0, 0] &= np.asarray(allowed, bool)[np.ix_(columns, columns)]
    return masks


def rough_machine(state: TrainState, data: TrainingData) -> Machine:
    """Return a quick view of the network as it stands."""
    means = list(state.means)
    variance = data.variance(means[0])
    machine = Machine(state.networks[0].astype(np.float32), means, variance, 3, state.seed)
    hidden = zip(machine.network.units[1:], machine.rough_means(data.sample), strict=True)
    means[1:] = [units.smoothed(posterior.mean(axis=0), 50) for units, posterior in hidden]
    return machine


class Contrastive(Objective):
    """The likelihood of an undirected network, with model moments from a `Sampler`.

    Data and chains share one array a layer, so one product gives both hidden fields
    and one gives the whole gradient.
    """

    def __init__(self, state: TrainState, data: TrainingData, config: TrainConfig) -> None:
        super().__init__(state, data, config)
        network = self.network = state.networks[0]
        batch_size, n_chains = config.batch_size, config.n_chains
        masks = ops.put(lateral_masks(network, data, config.coupling_mask))
        spans = dict(enumerate(self.spans))
        for layer in network.layers[2::2]:
            spans[layer] = spans[layer] / config.steps.drawn_share**0.5
        self.groups = [
            Group(
                dict(enumerate(network.biases)),
                network.couplings,
                dict(enumerate(state.means)),
                spans,
                {pair: mask.astype(np.float32) for pair, mask in masks.items()},
            )
        ]
        self.feature_layers = network.layers[1:]
        self._stack = [
            ops.zeros((batch_size + n_chains, units.width), np.float32) for units in network.units
        ]
        self._data = [layer[:batch_size] for layer in self._stack]
        self._model = [layer[batch_size:] for layer in self._stack]
        weights = np.repeat([1 / batch_size, -1 / n_chains], [batch_size, n_chains])
        self._gradient = Gradient(0, self._stack, ops.put(weights.astype(np.float32)), batch_size)
        # A summable layer enters the gradient by its mean, which is kept apart from the chain.
        self._summed = network.summable()
        self.chains = [
            values.copy() if layer in self._summed else values
            for layer, values in enumerate(self._model)
        ]
        variance = data.variance(state.means[0])
        self.sampler = SAMPLERS[config.algorithm](state, config, self.chains, variance)
        self._missing: Array | None = None

    def gradients(self, batch: Batch) -> Sequence[Gradient]:
        self._missing, is_generative = batch.missing, self.config.term_weights[1] > 0
        if is_generative:
            self.sampler.refresh(self._stack)
        n_sweeps, chain_rng = self.config.n_gibbs_steps, self.rng
        if batch.missing is not None and self.data.most_missing <= _NEGLIGIBLY_MISSING:
            # Cells taken from the chains cancel out of the gradient, and shrink it by their share.
            chains = self.chains[0][np.arange(len(batch.values)) % len(self.chains[0])]
            batch = Batch(np.where(batch.missing, chains, batch.values), None, batch.labels)
        if batch.missing is not None:
            # Where few cells are missing, the others settle them at once.
            n_settling = 2 + int(self.data.most_missing / _MISSING_PER_SWEEP)
            n_sweeps = max(n_sweeps, min(n_settling, _CLAMPED_SWEEPS))
            # Missing cells start from the chains and take as many sweeps on the same noise, so
            # that whatever the observed cells do not cause cancels out of the gradient.
            seed = self.rng.generator.integers(2**63)
            chain_rng = Noise(seed)
            self._fill_missing(batch.values, batch.missing, n_sweeps, Noise(seed))
        else:
            self._data[0][...] = batch.values
        self._infer_hidden(batch)
        if is_generative:
            self.sampler.advance(self._data, n_sweeps, chain_rng)
        for layer in self._summed:
            units = self.network.units[layer]
            field = self.network.field(layer, self._stack, self._stack[layer])
            update(units, self._model[layer], self.chains[layer], True, self.rng)
            units.mean(field, field)
        return [self._gradient]

    def _fill_missing(self, values: Array, missing: Array, n_sweeps: int, rng: Noise) -> None:
        rows = self.matching_chains(values, missing)
        for state, chain in zip(self._data, self.chains, strict=True):
            state[...] = chain[rows]
        np.copyto(self._data[0], values, where=~missing)
        for _ in range(n_sweeps):
            sweep(self.network, self._data, self.network.free(missing), rng)

    def matching_chains(self, values: Array, missing: Array) -> Array:
        """Draw a chain for each row, in proportion to how well it predicts the observed cells.

        That puts the row in the right mode, which a few clamped sweeps would not. A row
        keeps its own chain as often as those odds allow.
        """
        field, n_chains = self.network.full_field(0, self.chains), len(self.chains[0])
        log_odds = observed_log_odds(self.network.units[0], field, values, missing)
        odds = ops.softmax(log_odds) * n_chains
        rows = np.arange(len(values))
        keeps = odds[rows, rows % n_chains] > self.rng.generator.random(len(rows))
        return np.where(keeps, rows % n_chains, self.rng.pick(np.log((odds - 1).clip(1e-9))))

    def _infer_hidden(self, batch: Batch) -> None:
        """Fill in the hidden layers that do not sum out, with posterior means or samples."""
        network, data, config = self.network, self._data, self.config
        # They are drawn along with any missing cells.
        if batch.missing is not None or len(self._summed) == len(data) - 1:
            return
        by_gibbs = config.inference == "gibbs"
        n_iter = 1 if by_gibbs else config.n_mean_field_iter
        start = self.state.means
        means = settled_means(network, data[0], None, start, n_iter, _MEAN_FIELD_TOLERANCE)
        for state, mean in zip(data[1:], means[1:], strict=True):
            state[...] = mean
        if by_gibbs:
            clamped = network.given(data[0])
            for _ in range(max(_CLAMPED_SWEEPS, config.n_gibbs_steps)):
                sweep(clamped, data, network.free(None), self.rng)

    def evidence(self) -> Evidence | None:
        data = self._data
        values = data[0]
        observed = np.ones(values.shape, np.float32)
        if self._missing is not None:
            observed = (~self._missing).astype(np.float32)
        weights = np.full(len(values), 1 / len(values), np.float32)
        model_weights = np.full(len(self.chains[0]), 1 / len(self.chains[0]), np.float32)
        field = self.network.full_field(0, data)
        return Evidence(values, weights, observed, field, self.chains[0], model_weights)

    @property
    def annealing_steps(self) -> int:
        """The length of the annealing behind a quick score: a small share of the run's sweeps."""
        n_sweeps = self.config.n_updates * self.config.n_gibbs_steps
        return int(np.clip(n_sweeps / 40, 40, 300))

    def log_likelihoods(self, visible: Array) -> tuple[Array, float]:
        machine = rough_machine(self.state, self.data)
        log_z, stderr, _ = machine.rough_log_partition(self.annealing_steps)
        log_weights = machine.rough_log_weights(visible)
        if not self.data.encoding.is_numeric and np.isin(visible, (-1, 0, 1)).all():
            # A short run can miss modes, but distinct rows cannot have more than all the mass.
            distinct = np.unique(np.packbits(visible > 0, axis=1), axis=0, return_index=True)[1]
            log_z = max(log_z, float(ops.log_sum_exp(log_weights[distinct])))
        return log_weights - log_z, stderr

    def features(self, visible: Array) -> States:
        return rough_machine(self.state, self.data).rough_means(visible)

    def finish(self) -> None:
        state, progress = self.state, self.state.progress
        machine = rough_machine(state, self.data)
        # In proportion to the run, so that a brief one stays brief.
        n_rows = np.clip(self.config.n_updates * self.config.batch_size // 50, *_MIXTURE_ROWS)
        rows = self.data.typical(min(int(n_rows), self.data.rows.epoch_size))
        missing = np.isnan(rows)
        if missing.any():
            # Mean field would draw the rows of small modes into the largest.
            matches = self.matching_chains(ops.put(rows), ops.put(missing))
            rows = np.where(missing, np.asarray(self.chains[0][matches]), rows)
        states = machine.posterior_states(rows, self.rng)
        if self.config.partial:
            # The chains remember the chunks that came before.
            states = [np.concatenate(pair) for pair in zip(states, self.chains, strict=True)]
        machine.mixture = progress.mixture = Mixture.fit(self.network.units, states, self.rng)
        progress.effort = self.config.scoring_effort
        balance_modes(machine, self.spans, states, self.config.balancing_effort, self.rng)
