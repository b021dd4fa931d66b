"""What an undirected network says about rows: posteriors, marginals and samples."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from skbm import _ops as ops
from skbm._inference import sampling
from skbm._inference.annealing import Path
from skbm._inference.exact import Enumeration, MissingEnumeration
from skbm._inference.mean_field import mean_field
from skbm._inference.mixture import Mixture
from skbm._inference.modes import MOST_LEAK, Modes
from skbm._inference.particles import Particles, by_pattern, log_totals
from skbm._inference.partition import Annealer, LogPartition, sweep_cost
from skbm._model.network import Network, Selection, States
from skbm._model.sweep import sweep, update
from skbm._ops import Array, Noise
from skbm._ops.workers import Workers

#: Largest enumerations, in log2 of states times units: for each row, and done once.
LOG2_CELLS_PER_ROW = 19
LOG2_CELLS_ONCE = 28
#: Features fall back on mean field, which is far quicker than sampling, and so do so sooner.
_LOG2_CHEAPER_FOR_FEATURES = 4
_N_DRAWS = 32
#: Chains of a survey: of each of four varied kinds, and from near the training rows.
_VARIED, _NEAR_THE_DATA = 16, 96
_UNSEEN_SHARE = 1e-4
_QUICK_CHAINS = 32
_ROUGH_DRAWS, _ROUGH_ITER = 2, 3
_WORK_PER_ROW = 1e8


@dataclass
class Machine:
    """A network, with the means and visible variances that annealing starts from."""

    network: Network
    means: States
    variance: Array
    n_mean_field_iter: int
    seed: int
    #: Where the training rows lie, which marks the modes that matter.
    mixture: Mixture | None = None
    #: The sweeps of one chain that log Z is worth by default.
    effort: float = np.inf
    workers: Workers = field(default_factory=Workers)
    #: Whether the network is the one that was trained to give the mixture its shares.
    is_fitted: bool = True

    @property
    def log2_cells_once(self) -> float:
        """The largest enumeration that is worth making: smaller for a model from a short run."""
        return LOG2_CELLS_ONCE - 5 * (self.effort < np.inf)

    def modes(
        self, observed: Array | None, rng: Noise, most_leak: float = 0.0
    ) -> tuple[Modes, Array | None]:
        """Survey the states around a row's `observed` cells, or all states.

        In the second case, also return the share of the training rows in each mode, if known.
        """
        network = self.network.astype(np.float32)
        row = np.full((1, network.units[0].width), np.nan) if observed is None else observed
        starts = Path.from_means(network, self.means, self.variance).varied_states(_VARIED, rng)
        if self.mixture is None:
            return Modes.find(network, starts, row, rng, most_leak), None
        near, weights = self.mixture.draw(network, _NEAR_THE_DATA, rng)
        starts = [np.concatenate(pair) for pair in zip(near, starts, strict=True)]
        modes = Modes.find(network, starts, row, rng, most_leak)
        if observed is not None or not self.is_fitted:
            return modes, None
        if len(modes) == 1:
            modes = replace(
                modes, means=[mean[None] for mean in self.means], variance=self.variance[None]
            )
        shares = np.bincount(np.asarray(modes.locate(near)), weights, len(modes))
        return modes, shares + _UNSEEN_SHARE

    def hidden_means(self, visible: Array) -> States:
        """Return the posterior means of the hidden layers.

        They are exact for a restricted machine, unless a row has more missing cells than can be
        enumerated; otherwise they come from mean field.
        """
        network = self.network
        if network.summable() != list(network.layers[1:]):
            return self._mean_field(visible)[1:]
        if len(network.units) == 1:
            return []
        field = ops.matmul(visible, network.couplings[0, 1])
        field += network.biases[1]
        means = network.units[1].mean(field, field)
        incomplete = np.flatnonzero(np.isnan(means[:, 0]))
        if len(incomplete):
            plans, too_large = self._plans(visible[incomplete], _LOG2_CHEAPER_FOR_FEATURES)
            for rows, particles in self._enumerated(visible[incomplete], plans):
                means[incomplete[rows]] = particles.mean(1)
            rows = incomplete[too_large]
            means[rows] = self._mean_field(visible[rows])[1]
        return [means]

    def _mean_field(self, visible: Array) -> States:
        return mean_field(self.network, visible, self._start(visible), self.n_mean_field_iter)

    def _start(self, visible: Array) -> States:
        """Return where mean field begins.

        From the overall means, visible couplings draw an incomplete row into the largest mode.
        """
        incomplete = np.asarray(np.isnan(visible).any(axis=1, keepdims=True))
        if self.mixture is None or (0, 0) not in self.network.couplings or not incomplete.any():
            return self.means
        near = self.mixture.likeliest_means(self.network.units[0], np.asarray(visible))
        return [np.where(incomplete, *pair) for pair in zip(near, self.means, strict=True)]

    def rough_means(self, visible: Array) -> States:
        """Return hidden means quickly, for use during training."""
        if list(self.network.couplings) == [(0, 1)] and not np.isnan(visible).any():
            return self.hidden_means(visible)
        return mean_field(self.network, visible, self.means, _ROUGH_ITER)[1:]

    def rough_log_weights(self, visible: Array) -> Array:
        """Return unnormalised scores quickly, for use during training."""
        is_incomplete, rng = np.asarray(np.isnan(visible).any(axis=1)), Noise(self.seed)
        complete, incomplete = np.flatnonzero(~is_incomplete), np.flatnonzero(is_incomplete)
        totals = np.empty(len(visible))
        if len(complete):
            posteriors = self.particles(visible[complete], _ROUGH_DRAWS, rng)
            totals[complete] = log_totals(posteriors, len(complete))
        if len(incomplete):
            particles = self._annealed(visible[incomplete], _ROUGH_DRAWS, rng)
            totals[incomplete] = ops.log_sum_exp(particles.log_weights)
        return totals

    def rough_log_partition(self, n_steps: int) -> LogPartition:
        """Return log Z quickly, for use during training."""
        whole = Modes.whole(self.network, self.means, self.variance)
        return Annealer(whole, self.seed).estimate(_QUICK_CHAINS, n_steps)

    def expected_visible(self, layer: int, hidden: Array) -> Array:
        """Return the mean visible readout given one hidden layer, by mean field if need be."""
        network = self.network
        states = [np.tile(means.astype(hidden.dtype), (len(hidden), 1)) for means in self.means]
        if layer:
            states[layer] = hidden
        free = {other: True for other in network.layers[::-1] if other != layer or not layer}
        is_direct = layer == 1 and (0, 0) not in network.couplings
        for _ in range(0 if is_direct else self.n_mean_field_iter):
            sweep(network, states, free, None)
        return network.units[0].expected_readout(network.full_field(0, states))

    def particles(
        self, visible: Array, n_draws: int | None = None, rng: Noise | None = None
    ) -> Iterator[tuple[Array, Particles]]:
        """Yield row numbers and their posterior, with weights that lack the factor 1 / Z.

        Without a `rng`, all rows share the same fixed noise.
        """
        plans, too_large = self._plans(visible)
        yield from self._enumerated(visible, plans)
        n_draws = n_draws or _N_DRAWS
        has_missing = np.isnan(visible[too_large]).any(axis=1)
        # Apart, because the two kinds use the shared noise differently.
        for group in (too_large[has_missing], too_large[~has_missing]):
            for block in ops.blocks(len(group), n_draws * self.network.width):
                noise = rng or Noise(self.seed, shared=True)
                yield group[block], self._annealed(visible[group[block]], n_draws, noise)

    def _plans(
        self, visible: Array, log2_cheaper: int = 0
    ) -> tuple[list[tuple[Array, Any]], Array]:
        """Split rows into groups with a cheap exact sum, and the rest."""
        network, missing = self.network, np.asarray(np.isnan(visible))
        units, complete = network.units[0], Enumeration(network, None)
        most = LOG2_CELLS_PER_ROW - log2_cheaper
        lacking = missing[:, units.starts]
        is_cheap = complete.grid.log2_size == 0 or complete.grid.fits(most)
        left = np.asarray(lacking.any(axis=1) | (not is_cheap))
        plans: list[tuple[Array, Any]] = [(np.flatnonzero(~left), complete)] if is_cheap else []
        if not left.any():
            return plans, np.flatnonzero(left)
        log2_sizes = lacking @ np.where(units.continuous[units.starts], 99, np.log2(units.n_levels))
        log2_cells = log2_sizes + complete.grid.log2_size + np.log2(network.width)
        listed = np.flatnonzero(left & (log2_cells <= most))
        plans += [
            (listed[at], plan) for at, plan in MissingEnumeration.groups(complete, lacking[listed])
        ]
        left[listed] = False
        # Otherwise the missing cells may sum out, given each state of the layer above them.
        rest = np.flatnonzero(left)
        first_width = sum(units.width for units in network.units[1:2])
        if not len(rest) or first_width > most:
            return plans, rest
        for at, pattern in by_pattern(missing[rest]):
            plan = Enumeration(network, pattern if pattern.any() else None)
            if plan.grid.log2_size == 0 or plan.grid.fits(most):
                plans.append((rest[at], plan))
                left[rest[at]] = False
        return plans, np.flatnonzero(left)

    def _enumerated(
        self, visible: Array, plans: list[tuple[Array, Any]]
    ) -> Iterator[tuple[Array, Particles]]:
        for rows, plan in plans:
            for block in ops.blocks(len(rows), plan.size * self.network.width):
                yield rows[block], plan.particles(np.arange(plan.size), visible[rows[block]])

    def _annealed(self, visible: Array, n_draws: int, rng: Noise) -> Particles:
        """Importance-sample each row's posterior, annealing from its mean field."""
        network, missing = self.network, np.isnan(visible)[:, None]
        posterior = self._mean_field(visible)
        # Mean field finds one mode. The less of a row is seen, the broader the start.
        breadth = missing.mean(axis=-1, keepdims=True).clip(0.02)
        means = [
            (1 - breadth) * mean[:, None] + breadth * overall
            for mean, overall in zip(posterior, self.means, strict=True)
        ]
        means[0] = np.where(missing, means[0], self.means[0])
        variance = 1 + breadth * (self.variance - 1)
        if missing.any():
            path = Path.from_means(network, means, variance, missing)
        else:
            path = Path.from_means(network.given(visible[:, None]), means, variance, None)
        states = path.start(visible, n_draws, rng)
        n_steps = int(np.clip(_WORK_PER_ROW / (_N_DRAWS * sweep_cost(network)), 4, 24))
        log_weights = path.log_base_total(states) - np.log(n_draws)
        log_weights = log_weights + path.anneal(states, np.linspace(0, 1, n_steps + 1), rng)
        summed: Selection = dict.fromkeys(network.summable(), True)
        if missing.any():
            summed = dict.fromkeys(network.layers[2::2], True)
            if (0, 0) not in network.couplings:
                summed[0] = missing
        states[0] = np.broadcast_to(states[0], (*log_weights.shape, visible.shape[1]))
        return Particles(
            log_weights, states, network.units, summed, lambda layer: network.field(layer, states)
        )

    def sample(self, given: Array, n_samples: int, rng: Noise, n_sweeps: int) -> Array:
        """Draw the NaN cells of a (1, units) row: exactly if cheap, else by chains."""
        missing = np.isnan(given[0])
        plan = Enumeration(self.network, missing)
        if not plan.grid.fits(self.log2_cells_once - 2):
            modes, expected = self.modes(None if missing.all() else given, rng, MOST_LEAK)
            modes = replace(modes, network=modes.network.coloured())
            return sampling.draw(modes, expected, n_samples, n_sweeps, rng, self.workers)
        log_weights = np.concatenate(list(plan.log_weights(given)), axis=1)
        drawn = plan.particles(rng.choose(log_weights, n_samples)[0], given)
        visible = np.broadcast_to(drawn.states[0], (1, n_samples, len(missing))).copy()
        if 0 in plan.summed:
            field = np.broadcast_to(drawn.field(0), visible.shape)
            update(self.network.units[0], field, visible, plan.summed[0], rng)
        return visible[0]

    def posterior_states(self, visible: Array, rng: Noise) -> States:
        """Return the rows with a Gibbs draw of their hidden units and missing cells."""
        network, missing = self.network, np.isnan(visible)
        free = network.free(None) | ({0: missing} if missing.any() else {})
        one_sweep_is_exact = list(free) == network.summable()
        n_iter = 0 if one_sweep_is_exact else self.n_mean_field_iter
        states = mean_field(network, visible.copy(), self._start(visible), n_iter)
        for _ in range(max(1, n_iter)):
            sweep(network, states, free, rng)
        return states

    def gibbs(self, visible: Array, n_steps: int, rng: Noise) -> States:
        """Run Gibbs chains from the given rows, and return where they end."""
        states = self.posterior_states(visible, rng)
        for _ in range(n_steps):
            sweep(self.network, states, self.network.free(), rng)
        return states

    @classmethod
    def without_data(cls, network: Network, n_mean_field_iter: int, seed: int) -> "Machine":
        """Take the means from short Gibbs runs, begun at the biases and at random."""
        rng = Noise(seed)
        states = [np.zeros((256, units.width), network.dtype) for units in network.units]
        halves = (np.arange(256) % 2).astype(network.dtype)[:, None]
        start = replace(network, biases=[halves * bias for bias in network.biases], couplings={})
        sweep(start, states, network.free(), rng)
        for _ in range(20):
            sweep(network, states, network.free(), rng)
        means = [
            units.smoothed(state.mean(axis=0), len(state))
            for units, state in zip(network.units, states, strict=True)
        ]
        return cls(network, means, states[0].var(axis=0), n_mean_field_iter, seed)
