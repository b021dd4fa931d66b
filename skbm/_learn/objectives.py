"""Gradients of the log-likelihood of an undirected network: data minus model moments."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from skbm import _ops as ops
from skbm._inference.annealing import Path
from skbm._inference.mean_field import mean_field
from skbm._inference.partition import sweep_cost
from skbm._inference.tempering import Ladder, tempered_transition
from skbm._learn.optimizers import Group
from skbm._model.network import Network, Pair, States
from skbm._model.sweep import sweep, update
from skbm._ops import Array, Noise

_CLAMPED_SWEEPS = 5
_SLOPE_ROWS = 48
_DRAWN_LAYER_SLOWING = 2.0
_MEAN_FIELD_TOLERANCE = 0.02
_REFRESH_INTERVAL = 50
#: Chains are stuck if they keep this correlation from one overhaul to the next.
_STUCK = 0.2
_LEAST_JUMPERS, _JUMP_WORK, _JUMP_STEPS = 32, 4e6, 50


class Gradient(NamedTuple):
    """The gradient for one group, in the form that `Group` describes."""

    group: int
    factors: list[Array]
    weights: Array


class Objective(ABC):
    """Gives the training loop gradients for float32 parameters that it changes in place."""

    groups: list[Group]
    #: Whether it models the visible units, so that `visible_slopes` means something.
    is_generative = True

    @abstractmethod
    def gradients(self, batch: Array, missing: Array | None) -> Sequence[Gradient]:
        """Estimate the gradient of a batch's mean log-likelihood. Missing cells hold NaN."""

    @abstractmethod
    def visible_slopes(self, gradients: Sequence[Gradient]) -> tuple[Array, Array, Array]:
        """Return the observed visible values behind the latest `gradients` (NaN at missing cells),
        the slope of the log-likelihood in each, and the weight of each row."""


@dataclass
class Chains:
    """How an undirected objective gets its moments."""

    algorithm: str
    n_chains: int
    n_gibbs_steps: int
    n_temperatures: int
    inference: str
    n_mean_field_iter: int


class Contrastive(Objective):
    """Contrastive divergence, persistent chains or parallel tempering.

    Data and chains share one array a layer, so one product gives both hidden fields
    and one gives the whole gradient.
    """

    def __init__(
        self,
        network: Network,
        masks: dict[Pair, Array],
        means: States,
        variance: Array,
        batch_size: int,
        settings: Chains,
        memory: dict[Any, Any],
        rng: Noise,
    ) -> None:
        self.network, self.settings, self.memory, self.rng = network, settings, memory, rng
        self.means, self.variance = means, variance
        layers = network.layers
        self.groups = [
            Group(
                dict(enumerate(network.biases)),
                network.couplings,
                dict(enumerate(means)),
                {layer: network.units[layer].span * self._slowing(layer) for layer in layers},
                ops.put({pair: mask.astype(np.float32) for pair, mask in masks.items()}),
            )
        ]
        n_chains = batch_size if settings.algorithm == "cd" else settings.n_chains
        self._stack = [
            ops.zeros((batch_size + n_chains, units.width), np.float32) for units in network.units
        ]
        self._data = [layer[:batch_size] for layer in self._stack]
        self._model = [layer[batch_size:] for layer in self._stack]
        weights = np.repeat([1 / batch_size, -1 / n_chains], [batch_size, n_chains])
        self._gradients = [Gradient(0, self._stack, ops.put(weights.astype(np.float32)))]
        # A summable layer enters the gradient by its mean, which is kept apart from the chain.
        self._summed = network.summable()
        self._explicit = {layer: True for layer in layers if layer not in self._summed}
        self._free = self._explicit | dict.fromkeys(self._summed, True)
        self._hidden = network.free(None)
        self.chains = [
            state.copy() if layer in self._summed else state
            for layer, state in enumerate(self._model)
        ]
        self._start_chains()
        self._missing: Array | None = None
        self._n_steps = memory.pop("steps_so_far", 0)
        self._last_seen = self.chains[0] - means[0]

    def _slowing(self, layer: int) -> float:
        """Return the square root of how much more slowly a layer's parameters move.

        A hidden layer that does not sum out enters the gradient by noisy draws.
        """
        return _DRAWN_LAYER_SLOWING if layer and layer % 2 == 0 else 1.0

    def _start_chains(self) -> None:
        saved = self.memory.get("chains")
        path = Path.from_means(self.network, self.means, self.variance)
        if saved is None:
            sweep(path.base, self.chains, self._free, self.rng)
        else:
            for chain, old in zip(self.chains, saved, strict=True):
                chain[...] = old[np.arange(len(chain)) % len(old)]
        self.memory["chains"] = self.chains
        if self.settings.algorithm == "pt":
            n_rungs = self.settings.n_temperatures
            states = [np.tile(chain, (n_rungs, 1, 1)) for chain in self.chains]
            betas = self.memory.get("betas", ())
            if len(betas) != n_rungs:
                betas = np.linspace(0, 1, n_rungs)
            self._ladder, self._path = Ladder(states, betas), path

    def gradients(self, batch: Array, missing: Array | None) -> Sequence[Gradient]:
        self._missing = missing
        self._n_steps += 1
        if self._n_steps % _REFRESH_INTERVAL == 0 and self._refresh_pays():
            self._overhaul_chains()
        n_sweeps, chain_noise = self.settings.n_gibbs_steps, self.rng
        if missing is not None:
            n_sweeps = max(n_sweeps, _CLAMPED_SWEEPS)
            # Missing cells start from the chains and take as many sweeps on the same noise, so that
            # whatever the observed cells do not cause cancels out of the gradient.
            seed = self.rng.generator.integers(2**63)
            chain_noise = Noise(seed)
            self._fill_missing(batch, missing, n_sweeps, Noise(seed))
        else:
            self._data[0][...] = batch
        self._infer_hidden(missing is not None)
        if self.settings.algorithm == "pt":
            self._temper(n_sweeps)
        else:
            self._advance_chains(n_sweeps, chain_noise)
        for layer in self._summed:
            units = self.network.units[layer]
            field = self.network.field(layer, self._stack, self._stack[layer])
            update(units, self._model[layer], self.chains[layer], True, self.rng)
            units.mean(field, field)
        return self._gradients

    def _fill_missing(self, batch: Array, missing: Array, n_sweeps: int, rng: Noise) -> None:
        rows = self._matching_chains(batch, missing)
        for state, chain in zip(self._data, self.chains, strict=True):
            state[...] = chain[rows]
        np.copyto(self._data[0], batch, where=~missing)
        for _ in range(n_sweeps):
            sweep(self.network, self._data, self.network.free(missing), rng)

    def _matching_chains(self, batch: Array, missing: Array) -> Array:
        """Draw a chain for each row, in proportion to how well it predicts the observed cells.

        That puts the row in the right mode, which a few clamped sweeps would not. A row
        keeps its own chain as often as those odds allow.
        """
        field, n_chains = self.network.full_field(0, self.chains), len(self.chains[0])
        log_odds = np.where(missing, 0, batch) @ field.T
        log_odds -= (~missing).astype(np.float32) @ self.network.units[0].log_normalizer(field).T
        odds = ops.softmax(log_odds) * n_chains
        rows = np.arange(len(batch))
        keeps = odds[rows, rows % n_chains] > self.rng.generator.random(len(rows))
        others = np.log((odds - 1).clip(1e-9)) + self.rng.gumbel(odds.shape)
        return np.where(keeps, rows % n_chains, others.argmax(axis=1))

    def _infer_hidden(self, is_drawn: bool) -> None:
        """Fill in the hidden layers that do not sum out, with posterior means or samples."""
        if is_drawn or len(self._explicit) == 1:
            return
        network, data, settings, batch = self.network, self._data, self.settings, self._data[0]
        by_gibbs = settings.inference == "gibbs"
        n_iter = 1 if by_gibbs else settings.n_mean_field_iter
        means = mean_field(network, batch, self.means, n_iter, _MEAN_FIELD_TOLERANCE)
        for state, mean in zip(data[1:], means[1:], strict=True):
            state[...] = mean
        if by_gibbs:
            clamped = network.given(batch)
            for _ in range(max(_CLAMPED_SWEEPS, settings.n_gibbs_steps)):
                sweep(clamped, data, self._hidden, self.rng)

    def _advance_chains(self, n_sweeps: int, rng: Noise) -> None:
        network, chains = self.network, self.chains
        if self.settings.algorithm == "cd":
            for chain, state in zip(chains, self._data, strict=True):
                chain[...] = state
            sweep(network, chains, self._hidden, rng)
        for _ in range(n_sweeps - 1):
            sweep(network, chains, self._free, rng)
        sweep(network, chains, self._explicit, rng)

    def _temper(self, n_sweeps: int) -> None:
        self._ladder.step(self._path, self.rng, n_sweeps)
        for chain, rungs in zip(self.chains, self._ladder.states, strict=True):
            chain[...] = rungs[-1]

    def _refresh_pays(self) -> bool:
        settings = self.settings
        if settings.algorithm != "pcd" or settings.n_gibbs_steps > 1:
            return settings.algorithm != "cd"
        # With one sweep an update a jump would double the cost, so it waits for stuck chains.
        before, self._last_seen = self._last_seen, self.chains[0] - self.means[0]
        return bool(np.vdot(before, self._last_seen) > _STUCK * np.vdot(before, before))

    def _overhaul_chains(self) -> None:
        """Now and then, respace the ladder or let persistent chains jump between modes."""
        means = [
            units.smoothed(state.mean(axis=0), len(state))
            for units, state in zip(self.network.units, self._stack, strict=True)
        ]
        self._path = Path.from_means(self.network, means, self._stack[0].var(axis=0))
        if self.settings.algorithm == "pt":
            self._ladder.respace(len(self._ladder.betas))
            self.memory["betas"] = self._ladder.betas
        else:
            n_jumpers = max(_LEAST_JUMPERS, int(_JUMP_WORK / sweep_cost(self.network)))
            chosen = self.rng.generator.permutation(len(self.chains[0]))[:n_jumpers]
            states = [chain[chosen] for chain in self.chains]
            tempered_transition(self._path, states, _JUMP_STEPS, self.rng)
            for chain, state in zip(self.chains, states, strict=True):
                chain[chosen] = state

    def visible_slopes(self, gradients: Sequence[Gradient]) -> tuple[Array, Array, Array]:
        # A few rows a round are enough, and the field is a product that nothing else needs.
        data = [state[:_SLOPE_ROWS] for state in self._data]
        values = data[0]
        slopes = self.network.full_field(0, data) + self.network.units[0].log_base_slope(values)
        if self._missing is not None:
            values = np.where(self._missing[:_SLOPE_ROWS], np.nan, values)
        return values, slopes, np.full(len(values), 1 / len(values), np.float32)
